"""Measuring the statistics of a data set's training split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.config.measured import Measured
from typedflow.data.config.protocol import DataConfig
from typedflow.data.config.statistics import DatasetStatistics, PositionScaling, delta_stem, moment_keys
from typedflow.data.copies import refuse_copies, refuse_pieces
from typedflow.data.names import natural_order
from typedflow.data.own_dataset import OwnDataset
from typedflow.data.sources import FileSource, Source, open_source
from typedflow.data.splits import Splits, cases_of, held_out_cases
from typedflow.data.stamps import stamp_of
from typedflow.data.statistics.belonging import summarize_cases
from typedflow.data.statistics.moments import Moments
from typedflow.data.statistics.ranges import ranges_of
from typedflow.data.statistics.scales import refuse_odd_scales
from typedflow.data.statistics.tally import Quantity
from typedflow.data.statistics.visit import MeasuredCase, MeasuringVisitor
from typedflow.data.timelines import require_even
from typedflow.data.work import Progress, map_cases, no_progress, refuse_bad_cases
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import scalable_keys

_NOTABLE_STRETCH = 1.5
_NEVER_CHANGES = "never changes in time. If it is given, such as a material's, make it a feature."


@dataclass(frozen=True)
class Measurement:
    """What `measure` found."""

    statistics: DatasetStatistics
    """The result, which `statistics.save(path)` writes."""
    cases: int
    """The number of training cases that were measured."""
    remarks: list[str]
    """Constant channels, fields that some cases lack, and how far scaling each axis stretches shapes."""


def measure(
    config: DataConfig,
    *,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    dataset: OwnDataset | None = None,
) -> Measurement:
    """Measure the statistics of the training split, as `typedflow stats` does.

    It covers every float field of the spec that the cases have, in float64 and after the config's transforms.
    The result is the same, bit for bit, for any number of workers. Unless the config states a
    `position_scaling`, positions are scaled as by the config's statistics, or else as `isotropic`.

    Each time step of a trajectory counts once, however many windows have it, and outputs also get the
    moments of their changes over one `stride`. Changes within the first history are never a target, and are
    left out. Transforms see each window, as in training, which takes longer. Of a key that they change, a
    time step counts as the first window that has it leaves it, and an input counts at each window's present.

    Args:
        config: The data spec, the transforms, and the cases with their splits.
        workers: Local processes; 0 works in this one.
        scheduler: The address of a Dask scheduler to work on instead.
        progress: A function `(results, description, total)` that wraps the results, as for a progress bar.
        dataset: Your own data set, in place of the config's files. All its cases are measured, but for
            those that the config's splits hold out.

    Returns:
        The `statistics`, the number of `cases`, and `remarks` to show to the user.

    Raises:
        DataError: A case cannot be read, holds NaN or infinity, is a copy of a held-out case, or seems to be
            in other units than the rest.
    """
    source, splits, names = open_source(config, dataset)
    cases, held_out = cases_of(splits, "train"), held_out_cases(splits)
    visited, visits, faults = list(dict.fromkeys([*cases, *held_out])), {}, {}
    with map_cases(
        MeasuringVisitor(config, source, frozenset(held_out)).visit, visited, workers, scheduler
    ) as results:
        for result, case in zip(progress(results, "Measuring", len(visited)), visited, strict=True):
            if isinstance(result, DataError):
                faults[case] = result
            else:
                visits[case] = result
    refuse_bad_cases(faults)
    found = {case: visits[case] for case in cases}
    _refuse_leaks(config, splits, visits)
    _refuse_unlike_cases(config, found)
    fields, totals = config.case_fields(), _totals(found.values())
    positions = reduce(
        Moments.merged, (totals[key]["plain"] for key in totals if fields[key].role == "position")
    )
    keys = [key for key in scalable_keys(fields) if key in totals]
    values = {"raw_pos_min": positions.low.tolist(), "raw_pos_max": positions.high.tolist()}
    for key in keys:
        for quantity, moments in totals[key].items():
            stem = delta_stem(key) if quantity == "delta" else key
            mean_key, std_key = moment_keys(stem, quantity == "logscale")
            values |= {mean_key: moments.mean.tolist(), std_key: moments.std.tolist()}
    left_out = natural_order(set(names).difference(splits["all"]).union(held_out))
    measured = _measured(config, source, found, left_out)
    statistics = DatasetStatistics(**values, position_scaling=_scaling(config), measured=measured)
    statistics._scaling_is_open = config.position_scaling is None
    having = Counter(key for each in found.values() for key in each.tallies)
    remarks = [
        *_constant_channels("the positions", positions),
        *(remark for key in keys for remark in _remarks_on(config, key, totals[key])),
        *(f"Only {having[key]} of the cases have {quoted(key)}." for key in keys if having[key] < len(cases)),
        *(_stretch(positions) if statistics.scaling == "per_axis" else ()),
    ]
    return Measurement(statistics, len(cases), remarks)


def _refuse_leaks(config: DataConfig, splits: Splits, visits: Mapping[str, MeasuredCase]) -> None:
    steady = {case: each.identity for case, each in visits.items()}
    courses = {case: each.digests for case, each in visits.items() if each.digests is not None}
    whole = {case: (*steady[case], stamp_of(each.tolist())) for case, each in courses.items()}
    refuse_copies(config, splits, steady | whole)
    refuse_pieces(config, splits, courses, steady)


def _refuse_unlike_cases(config: DataConfig, found: Mapping[str, MeasuredCase]) -> None:
    if config.time and not config.time.uneven_steps:
        require_even({case: each.times for case, each in found.items() if each.times is not None})
    telling = {
        case: {
            (key, quantity == "logscale"): moments
            for key, tally in each.tallies.items()
            for quantity, moments in tally.telling.items()
        }
        for case, each in found.items()
    }
    refuse_odd_scales(config, telling)
    warn_of_odd_cases({case: each.associations for case, each in found.items()})


def _totals(visits: Iterable[MeasuredCase]) -> dict[str, dict[Quantity, Moments]]:
    """Merging in the cases' order makes the last bit independent of the workers."""
    totals: dict[str, dict[Quantity, Moments]] = {}
    for visit in visits:
        for key, tally in visit.tallies.items():
            known = totals.setdefault(key, {})
            for quantity, moments in tally.moments.items():
                known[quantity] = known[quantity].merged(moments) if quantity in known else moments
    return totals


def _measured(
    config: DataConfig, source: Source, found: Mapping[str, MeasuredCase], left_out: list[str]
) -> Measured:
    as_read = {case: each.as_read for case, each in found.items()}
    layout = source.layout if isinstance(source, FileSource) else None
    fingerprints = {case: each.fingerprints for case, each in found.items()}
    cases, together = summarize_cases(as_read, fingerprints, layout)
    ranges = ranges_of(config.case_fields(), [each.tallies for each in found.values()], as_read.values())
    transforms, units = config.describe_transforms(), config.data_specs.units
    return Measured.of(cases, transforms, units, left_out, ranges, config.time, together)


def _scaling(config: DataConfig) -> PositionScaling:
    """A model that was trained with the config's statistics needs new ones to scale as those do."""
    earlier = config.dataset_statistics
    return config.position_scaling or (earlier.scaling if earlier else "isotropic")


def _remarks_on(config: DataConfig, key: str, totals: Mapping[Quantity, Moments]) -> Iterator[str]:
    yield from _constant_channels(quoted(key), totals["plain"])
    if config.time and config.time.target == "delta" and "delta" in totals:
        deltas = totals["delta"]
        for channel in sorted({*deltas.constant_channels} - {*totals["plain"].constant_channels}):
            course = (
                f"changes by {delta:g} in every step." if (delta := deltas.low[channel]) else _NEVER_CHANGES
            )
            yield f"Channel {channel} of {quoted(key)} {course}"


def _constant_channels(what: str, moments: Moments) -> Iterator[str]:
    for channel in moments.constant_channels:
        value = moments.low[channel] + 0  # Not "-0".
        yield f"Channel {channel} of {what} is constant, at {value:g}. Its spread counts as 1."


def _stretch(positions: Moments) -> Iterator[str]:
    sides = positions.high - positions.low
    if sides.any() and (ratio := sides.max() / sides[sides > 0].min()) > _NOTABLE_STRETCH:
        yield (
            f"Scaling each axis by its own bounds stretches shapes {ratio:.1f} times. "
            'For a new model, "position_scaling: isotropic" keeps them.'
        )
