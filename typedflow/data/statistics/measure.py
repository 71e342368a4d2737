"""Measuring the statistics of a data set's training split."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from torch import Tensor

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.config.dataset import Association
from typedflow.data.config.measured import FieldSummary, Measured
from typedflow.data.config.protocol import DataConfig, required_keys
from typedflow.data.config.statistics import DatasetStatistics, PositionScaling, moment_keys
from typedflow.data.copies import Identity, identify, refuse_copies
from typedflow.data.faults import naming
from typedflow.data.names import natural_order
from typedflow.data.own_dataset import OwnDataset
from typedflow.data.sources import Source, open_source
from typedflow.data.splits import cases_of, held_out_cases
from typedflow.data.statistics.belonging import summary
from typedflow.data.statistics.moments import Moments
from typedflow.data.statistics.ranges import ranges_of
from typedflow.data.statistics.scales import refuse_odd_scales
from typedflow.data.tensors import check_finite
from typedflow.data.work import Progress, map_cases, no_progress, refuse_bad_cases
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import spec_fields

_NOTABLE_STRETCH = 1.5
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
    as_read: dict[str, Moments]
    """Of the positions, before the transforms."""
    associations: dict[str, Association]
    identity: Identity


def measure(
    config: DataConfig,
    *,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    dataset: OwnDataset | None = None,
) -> Measurement:
    """The statistics of every field of the spec that the training cases have, after the config's transforms.

    It refuses a copy of a held-out case, and a case that would set the scale of all.

    Args:
        config: The data spec, the transforms, and the cases with their splits.
        workers: Local processes; 0 works in this one.
        scheduler: The address of a Dask scheduler to work on instead.
        progress: Wraps the results as they come, given a description and their number.
        dataset: Your own data set, in place of the config's files. All its cases are measured, but for
            those that the config's splits hold out.
    """
    source, splits, names = open_source(config, dataset)
    cases, fields = cases_of(splits, "train"), spec_fields(config.data_specs)
    totals: _Totals = {}
    found: dict[str, _Case] = {}
    having = Counter[str]()
    held_out = held_out_cases(splits)
    visited = list(dict.fromkeys([*cases, *held_out]))
    identities, faults = {}, {}
    # Merging in the cases' order makes the last bit independent of the workers.
    with map_cases(
        partial(_visit, config, source, frozenset(held_out)), visited, workers, scheduler
    ) as results:
        for result, case in zip(progress(results, "Measuring", len(visited)), visited, strict=True):
            if isinstance(result, DataError):
                faults[case] = result
                continue
            if not isinstance(result, _Case):
                identities[case] = result
                continue
            found[case], identities[case] = result, result.identity
            having.update({key for key, _ in result.moments})
            for name, moments in result.moments.items():
                totals[name] = totals[name].merged(moments) if name in totals else moments
    refuse_bad_cases(faults)
    refuse_copies(config, splits, identities)
    refuse_odd_scales(config, {case: each.moments for case, each in found.items()})
    warn_of_odd_cases({case: each.associations for case, each in found.items()})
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
    summaries = {case: each.summaries for case, each in found.items()}
    left_out = natural_order(set(names).difference(splits["all"]).union(held_out))
    ranges = ranges_of(
        fields, [each.moments for each in found.values()], [each.as_read for each in found.values()]
    )
    measured = Measured.of(summaries, config.describe_transforms(), config.data_specs.units, left_out, ranges)
    statistics = DatasetStatistics(**values, position_scaling=_scaling(config), measured=measured)
    statistics._scaling_is_open = config.position_scaling is None
    remarks = [
        *_constant_channels("the positions", positions),
        *(remark for key in keys for remark in _constant_channels(quoted(key), totals[key, False])),
        *(f"Only {having[key]} of the cases have {quoted(key)}." for key in keys if having[key] < len(cases)),
        *(_stretch(positions) if statistics.scaling == "per_axis" else ()),
    ]
    return Measurement(statistics, len(cases), remarks)


def _scaling(config: DataConfig) -> PositionScaling:
    """A model that was trained with the config's statistics needs new ones to scale as those do."""
    earlier = config.dataset_statistics
    return config.position_scaling or (earlier.scaling if earlier else "isotropic")


def _visit(config: DataConfig, source: Source, held_out: frozenset[str], case: str) -> _Case | Identity:
    keys = required_keys(config)
    if case not in held_out:
        read = source.read(case)
        measured = _measured(config, case, dict(read.tensors), read.fingerprints)
        return _Case(*measured, read.associations, identify(source, case, keys, read.tensors))
    try:
        return identify(source, case, keys, None)
    except (DataError, OSError, LookupError):
        # It may lack its targets. A case that cannot be read is no copy of one that can.
        return ()


def _measured(
    config: DataConfig, case: str, read: dict[str, Tensor], digests: Mapping[str, str]
) -> tuple[_Totals, dict[str, FieldSummary], dict[str, Moments]]:
    fields = spec_fields(config.data_specs)
    as_read = {key: Moments.of_field(tensor) for key, tensor in read.items()}
    try:
        tensors = config._transformed(read)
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
    summaries = {key: summary(as_read[key], digests.get(key, "")) for key in read}
    return moments, summaries, {key: as_read[key] for key in read if fields[key].role == "position"}


def _constant_channels(what: str, moments: Moments) -> Iterator[str]:
    for channel in moments.constant_channels:
        yield f"Channel {channel} of {what} is constant, at {moments.low[channel]:g}. Its spread counts as 1."


def _stretch(positions: Moments) -> Iterator[str]:
    sides = positions.high - positions.low
    if sides.any() and (ratio := sides.max() / sides[sides > 0].min()) > _NOTABLE_STRETCH:
        yield (
            f"Scaling each axis by its own bounds stretches shapes {ratio:.1f} times. "
            'For a new model, "position_scaling: isotropic" keeps them.'
        )
