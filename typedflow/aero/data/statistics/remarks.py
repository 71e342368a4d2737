"""What measuring a data set shows besides its statistics."""

import statistics
from collections.abc import Iterator, Mapping

from typedflow.aero.data.statistics.moments import Moments
from typedflow.schema.errors import warn
from typedflow.schema.wording import listed, quoted

# Below the 39 inches of a metre, and above the differences within a family of shapes.
_OTHER_UNIT = 30
_NOTABLE_STRETCH = 1.5


def constant_channels(what: str, moments: Moments) -> Iterator[str]:
    for channel in moments.constant_channels:
        yield f"Channel {channel} of {what} is constant, at {moments.low[channel]:g}. Its spread counts as 1."


def stretch(positions: Moments) -> Iterator[str]:
    sides = positions.high - positions.low
    if sides.any() and (ratio := sides.max() / sides[sides > 0].min()) > _NOTABLE_STRETCH:
        yield (
            f"Scaling each axis by its own bounds stretches shapes {ratio:.1f} times. "
            '"position_scaling: isotropic" keeps them.'
        )


def warn_of_odd_sizes(sizes: Mapping[str, Mapping[str, float]]) -> None:
    """`sizes` has the longest side of each domain, by case."""
    fix = "Are they in the same unit of length?"
    for domain in dict.fromkeys(domain for each in sizes.values() for domain in each):
        found = {case: each[domain] for case, each in sizes.items() if each.get(domain)}
        usual = statistics.median_low(found.values()) if found else 0.0
        if odd := [case for case in found if not 1 / _OTHER_UNIT < found[case] / usual < _OTHER_UNIT]:
            like = next(case for case in found if found[case] == usual)
            warn(
                f"The domain {quoted(domain)} of {listed(odd)} is {found[odd[0]] / usual:.3g} times as large "
                f"as that of other cases, such as {quoted(like)}. {fix}"
            )
    # A far field may be any number of times larger than its body, but not the other way round.
    ratios = {
        case: each.get("surface", 0) / each["volume"] for case, each in sizes.items() if each.get("volume")
    }
    if odd := [case for case in ratios if ratios[case] > _OTHER_UNIT]:
        warn(f"The surface of {listed(odd)} is {ratios[odd[0]]:.3g} times as large as the volume. {fix}")
