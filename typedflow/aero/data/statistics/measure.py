"""Measuring the statistics of a data set's training split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.statistics import DatasetStatistics, moment_keys
from typedflow.aero.data.cases import cases_of, dataset_section, find_cases
from typedflow.aero.data.layout import Layout
from typedflow.aero.data.reader import CaseReader
from typedflow.aero.data.statistics.moments import Moments
from typedflow.aero.data.tensors import row_chunks
from typedflow.aero.data.work import Progress, map_cases, no_progress
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField

# By sample key, and whether on log scale.
_Totals = dict[tuple[str, bool], Moments]


@dataclass(frozen=True)
class Measurement:
    statistics: DatasetStatistics
    cases: int
    remarks: list[str]
    """Constant channels, and fields that some cases lack."""


def measure(
    config: AeroConfig, *, workers: int = 0, scheduler: str | None = None, progress: Progress = no_progress
) -> Measurement:
    """The statistics of every field of the spec that the training cases have."""
    cases = cases_of(find_cases(dataset_section(config)), "train")
    layout = Layout.of(config, cases)
    totals: _Totals = {}
    having = Counter[str]()
    # Merging in the cases' order makes the last bit independent of the workers.
    with map_cases(
        partial(_measure_case, layout, config.sample_fields()), cases, workers, scheduler
    ) as results:
        for found in progress(results, "Measuring", len(cases)):
            having.update({key for key, _ in found})
            for name, moments in found.items():
                totals[name] = totals[name].merged(moments) if name in totals else moments
    positions = reduce(
        Moments.merged, (each for (key, _), each in totals.items() if layout.fields[key].role == "position")
    )
    keys = [key for key, field in layout.fields.items() if key in having and field.role != "position"]
    values = {"raw_pos_min": positions.low.tolist(), "raw_pos_max": positions.high.tolist()}
    for key in keys:
        for logscale in (False, True):
            moments = totals[key, logscale]
            values.update(
                zip(moment_keys(key, logscale), (moments.mean.tolist(), moments.std.tolist()), strict=True)
            )
    remarks = [
        *_constant("the positions", positions),
        *(remark for key in keys for remark in _constant(quoted(key), totals[key, False])),
        *(f"Only {having[key]} of the cases have {quoted(key)}." for key in keys if having[key] < len(cases)),
    ]
    return Measurement(DatasetStatistics.model_validate(values), len(cases), remarks)


def _measure_case(layout: Layout, needed: dict[str, SampleField], case: str) -> _Totals:
    tensors = CaseReader(layout, case, layout.keys_to_keep(case, needed)).read(finite=True)
    return {
        (key, logscale): reduce(Moments.merged, (Moments.of(rows, logscale) for rows in row_chunks(tensor)))
        for key, tensor in tensors.items()
        for logscale in ((False,) if layout.fields[key].role == "position" else (False, True))
    }


def _constant(what: str, moments: Moments) -> Iterator[str]:
    for channel in moments.constant_channels:
        yield f"Channel {channel} of {what} is constant, at {moments.low[channel]:g}. Its spread counts as 1."
