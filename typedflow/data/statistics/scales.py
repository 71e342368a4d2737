"""Finding the cases that are on another scale than the rest, as after an export in other units."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import pairwise
from statistics import median_low

import numpy as np

from typedflow.data.config.protocol import DataConfig
from typedflow.data.formats.protocol import Floats
from typedflow.data.statistics.moments import Moments
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import SampleField, spec_fields

# Below the 39 inches of a metre, and above the differences within a family of shapes.
_OTHER_UNIT = 30
# A sweep over decades has cases in between, and a mistake has none.
_GAP = 10
# Pressure goes with the square of the speed, so operating points leave wider gaps than sizes do.
_GAP_IN_VALUES = 40
# A value that a case has once, such as its speed, is judged only from this many cases on.
_FEWEST_VALUES = 5

CaseMoments = Mapping[str, Mapping[tuple[str, bool], Moments]]
"""Each case's moments after the transforms, by key and by whether they are on log scale.

Those of a trajectory are of one time step; see `Tally.telling`.
"""


def refuse_odd_scales(config: DataConfig, cases: CaseMoments) -> None:
    for key, odd, fault in odd_scales(config, cases):
        raise DataError(
            f"{quoted(key)} of {listed(odd)} {fault}. Is it in another unit, or measured from another zero? "
            'Export it again, or name the case under "dataset.exclude". If the difference is real, list '
            f'{quoted(key)} under "uneven_scales", or even it out with a transform such as Nondimensionalize.'
        )


def odd_scales(config: DataConfig, cases: CaseMoments) -> Iterator[tuple[str, list[str], str]]:
    """Each key that cannot be normalized, the cases that are to blame, and how they differ."""
    measured: dict[str, dict[str, Moments]] = {}
    for key, field in spec_fields(config.data_specs).items():
        name = key, key in config.logscale
        found = {case: moments[name] for case, moments in cases.items() if name in moments}
        if found and key not in (*config.unnormalized, *config.uneven_scales):
            measured[key] = found
            faults = _odd_positions(found) if field.role == "position" else _odd_values(found, field)
            yield from ((key, *fault) for fault in faults)
    # A far field may be any number of times larger than its body, but not the other way round.
    for domains in config._enclosed_domains().items():
        keys = [config.data_specs.position_key(domain) for domain in domains]
        inner, outer = (_sizes(measured.get(key, {})) for key in keys)
        if odd := [case for case in outer if inner.get(case, 0) > _OTHER_UNIT * outer[case]]:
            ratio = inner[odd[0]] / outer[odd[0]]
            yield keys[0], odd, f"is {ratio:.3g} times as large as the {domains[1]}"


def _odd_positions(found: Mapping[str, Moments]) -> Iterator[tuple[list[str], str]]:
    sizes = _sizes(found)
    for ratios, word in ((sizes, "large"), ({case: 1 / size for case, size in sizes.items()}, "small")):
        if odd := _far_above(ratios):
            yield odd, _contrast(odd, ratios, f"as {word} as")
    reach = _reach({case: ((each.low + each.high) / 2, each.high - each.low) for case, each in found.items()})
    if odd := _far_above(reach):
        yield odd, _contrast(odd, reach, "as far out as")


def _odd_values(found: Mapping[str, Moments], field: SampleField) -> Iterator[tuple[list[str], str]]:
    if field.domain is None and len(found) < _FEWEST_VALUES:
        return
    magnitudes = {case: float(np.linalg.norm([each.mean, each.std])) for case, each in found.items()}
    magnitudes = {case: magnitude for case, magnitude in magnitudes.items() if magnitude}
    if not magnitudes:
        return
    # Values that a case has once often stand in clusters, and then any other is far from the middle.
    reach = magnitudes
    if field.domain is not None:
        reach = _reach({case: (found[case].mean, found[case].std) for case in magnitudes})
    # Another operating point may lie far from the rest too, but not by orders of magnitude.
    usual = median_low(magnitudes.values())
    odd = [
        case for case in _far_above(reach, _GAP_IN_VALUES) if not 1 / _GAP < magnitudes[case] / usual < _GAP
    ]
    if not odd:
        return
    others = [found[case] for case in found if case not in odd]
    with_them, without = (
        np.linalg.norm(reduce(Moments.merged, each).std) for each in (found.values(), others)
    )
    if with_them > 2 * without:
        yield odd, _contrast(odd, reach, "as far out as") + ", and would set the scale of all"


def _sizes(positions: Mapping[str, Moments]) -> dict[str, float]:
    return {case: size for case, each in positions.items() if (size := float((each.high - each.low).max()))}


def _reach(extents: Mapping[str, tuple[Floats, Floats]]) -> dict[str, float]:
    """How far each case's values lie from the middle of all, given their own middle and their spread."""
    middle = np.quantile([own for own, _ in extents.values()], 0.5, axis=0, method="lower")
    return {case: float(np.linalg.norm([own - middle, spread])) for case, (own, spread) in extents.items()}


def _far_above(scales: Mapping[str, float], gap: float = _GAP) -> list[str]:
    """The cases beyond a gap that lies above the usual case."""
    usual = median_low(scales.values()) if scales else 0.0
    ordered = sorted(scale for scale in scales.values() if scale >= usual > 0)
    for below, above in pairwise(ordered):
        if above > gap * below and above > _OTHER_UNIT * usual:
            return [case for case, scale in scales.items() if scale >= above]
    return []


def _contrast(odd: list[str], scales: Mapping[str, float], comparison: str) -> str:
    usual = median_low(scales.values())
    like = next(case for case in scales if scales[case] == usual)
    return f"is {scales[odd[0]] / usual:,.0f} times {comparison} that of {quoted(like)}"
