"""What measuring a data set shows besides its statistics."""

from collections.abc import Iterator

from typedflow.data.statistics.moments import Moments

_NOTABLE_STRETCH = 1.5


def constant_channels(what: str, moments: Moments) -> Iterator[str]:
    for channel in moments.constant_channels:
        yield f"Channel {channel} of {what} is constant, at {moments.low[channel]:g}. Its spread counts as 1."


def stretch(positions: Moments) -> Iterator[str]:
    sides = positions.high - positions.low
    if sides.any() and (ratio := sides.max() / sides[sides > 0].min()) > _NOTABLE_STRETCH:
        yield (
            f"Scaling each axis by its own bounds stretches shapes {ratio:.1f} times. "
            'For a new model, "position_scaling: isotropic" keeps them.'
        )
