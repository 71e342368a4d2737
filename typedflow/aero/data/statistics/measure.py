"""Measuring the statistics of a data set's training split."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from torch import Tensor

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.dataset import Association
from typedflow.aero.config.measured import FieldSummary, Measured
from typedflow.aero.config.statistics import DatasetStatistics, moment_keys
from typedflow.aero.data.associations import warn_of_odd_cases
from typedflow.aero.data.cases import dataset_section, find_cases
from typedflow.aero.data.faults import naming
from typedflow.aero.data.fingerprint import fingerprints
from typedflow.aero.data.layout import Layout
from typedflow.aero.data.own_dataset import OwnDataset, case_names, own_splits, read_fields
from typedflow.aero.data.reader import CaseReader
from typedflow.aero.data.splits import cases_of
from typedflow.aero.data.statistics.belonging import summary
from typedflow.aero.data.statistics.moments import Moments
from typedflow.aero.data.statistics.remarks import constant_channels, stretch, warn_of_odd_sizes
from typedflow.aero.data.store.reading import StoreView, stored_field
from typedflow.aero.data.tensors import check_finite
from typedflow.aero.data.work import Progress, map_cases, no_progress
from typedflow.aero.steps.transforming import transformed
from typedflow.schema.wording import quoted
from typedflow.specs.fields import spec_fields

# By sample key, and whether on log scale.
_Totals = dict[tuple[str, bool], Moments]


@dataclass(frozen=True)
class Measurement:
    """What `measure` found: the `statistics`, the number of `cases`, and `remarks` for the user."""

    statistics: DatasetStatistics
    cases: int
    remarks: list[str]
    """Constant channels, fields that some cases lack, and how far scaling each axis stretches shapes."""


class _Case(NamedTuple):
    moments: _Totals
    summaries: dict[str, FieldSummary]
    sizes: dict[str, float]
    associations: dict[str, Association]


def measure(
    config: AeroConfig,
    *,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    dataset: OwnDataset | None = None,
) -> Measurement:
    """The statistics of every field of the spec that the training cases have, after the config's transforms.

    Args:
        config: The data spec, the transforms, and the cases with their splits.
        workers: Local processes; 0 works in this one.
        scheduler: The address of a Dask scheduler to work on instead.
        progress: Wraps the results as they come, given a description and their number.
        dataset: Your own data set, in place of the config's files. All its cases are measured, but for
            those that the config's splits hold out.
    """
    cases, measure_case = _training_cases(config, dataset)
    totals: _Totals = {}
    found: dict[str, _Case] = {}
    having = Counter[str]()
    # Merging in the cases' order makes the last bit independent of the workers.
    with map_cases(measure_case, cases, workers, scheduler) as results:
        for result, case in zip(progress(results, "Measuring", len(cases)), cases, strict=True):
            found[case] = result._replace(moments={})
            having.update({key for key, _ in result.moments})
            for name, moments in result.moments.items():
                totals[name] = totals[name].merged(moments) if name in totals else moments
    warn_of_odd_sizes({case: each.sizes for case, each in found.items()})
    warn_of_odd_cases({case: each.associations for case, each in found.items()})
    fields = spec_fields(config.data_specs)
    positions = reduce(
        Moments.merged, (totals[key, log] for key, log in totals if fields[key].role == "position")
    )
    keys = [key for key, field in fields.items() if key in having and field.role != "position"]
    values = {"raw_pos_min": positions.low.tolist(), "raw_pos_max": positions.high.tolist()}
    for key in keys:
        for logscale in (False, True):
            mean_key, std_key = moment_keys(key, logscale)
            values |= {
                mean_key: totals[key, logscale].mean.tolist(),
                std_key: totals[key, logscale].std.tolist(),
            }
    remarks = [
        *constant_channels("the positions", positions),
        *(remark for key in keys for remark in constant_channels(quoted(key), totals[key, False])),
        *(f"Only {having[key]} of the cases have {quoted(key)}." for key in keys if having[key] < len(cases)),
        *(() if config.position_scaling == "isotropic" else stretch(positions)),
    ]
    statistics = DatasetStatistics.model_validate(values)
    summaries = {case: each.summaries for case, each in found.items()}
    statistics._measured = Measured.of(summaries, config.describe_transforms())
    return Measurement(statistics, len(cases), remarks)


def _training_cases(
    config: AeroConfig, dataset: OwnDataset | None
) -> tuple[list[str], Callable[[str], _Case]]:
    if dataset is None:
        cases = cases_of(find_cases(dataset_section(config)), "train")
        layout = Layout.of(config, cases)
        return cases, partial(_measure_files, config, layout, StoreView.of(layout.root))
    names = case_names(dataset)
    cases = cases_of(own_splits(config, names), "train")
    return cases, partial(_measure_own, config, dataset, {name: at for at, name in enumerate(names)})


def _measure_files(config: AeroConfig, layout: Layout, store: StoreView | None, case: str) -> _Case:
    needed = config.sample_fields()
    keys = layout.keys_to_keep(case, needed)
    if record := store and store.record(case):
        keys = [key for key in keys if key in needed or key not in record.outdated]
        for key in keys:
            stored_field(record, layout, case, key)
    reader = CaseReader(layout, case, keys)
    tensors = reader.read(finite=True)
    if store:
        store.require_unchanged(case)
    associations = {domain: mesh.at for domain, mesh in reader.source_meshes().items()}
    measured = _measured(config, case, tensors, fingerprints(layout, case, keys))
    return measured._replace(associations=associations)


def _measure_own(config: AeroConfig, dataset: OwnDataset, places: Mapping[str, int], case: str) -> _Case:
    return _measured(config, case, read_fields(dataset, places[case], config), {})


def _measured(config: AeroConfig, case: str, read: dict[str, Tensor], digests: Mapping[str, str]) -> _Case:
    fields = spec_fields(config.data_specs)
    as_read = {key: Moments.of_field(tensor) for key, tensor in read.items()}
    try:
        tensors = transformed(config, read)
    except Exception as error:
        error.add_note(f"The case is {quoted(case)}.")
        raise
    moments: _Totals = {}
    for key, tensor in tensors.items():
        if key not in fields or fields[key].role == "auxiliary":
            continue
        if tensor is not read.get(key):
            with naming(case, key):
                check_finite(tensor)
        moments[key, False] = as_read[key] if tensor is read.get(key) else Moments.of_field(tensor)
        if fields[key].role != "position":
            moments[key, True] = Moments.of_field(tensor, logscale=True)
    # After the transforms, which may bring the cases to one size.
    places = {
        fields[key].domain: each for (key, _), each in moments.items() if fields[key].role == "position"
    }
    sizes = {domain: float((each.high - each.low).max()) for domain, each in places.items() if domain}
    return _Case(moments, {key: summary(as_read[key], digests.get(key, "")) for key in read}, sizes, {})
