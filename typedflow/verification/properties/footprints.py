"""Where in an output a change to one block of an input shows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.axes import Axis
from typedflow.schema.messages import Path
from typedflow.verification.arrays import Numbers

LEAST_ROWS = 8
# Resampling may move a row by one, and a sequence may be shifted against its targets.
_LEAST_MISPLACED = 3
# Shares of the largest change: above the first it shows clearly, and below the second it may be a spill.
_CLEAR, _SPILL = 0.5, 0.25
# A change that covers more of an axis says nothing of where its rows went.
_MOST_COVERED = 0.7
# Shares of the smaller of two extents: so much apart is another order, and so much in common the same.
_APART, _IN_COMMON = 0.25, 0.75
# If more of the changed entries move alike, they were filled with one value and not moved.
_MOST_ALIKE = 0.6


class Extent(NamedTuple):
    """The entries of some axes at which the change shows: clearly, and at all."""

    # The identity of each axis, or None if it has no name.
    axes: tuple[object, ...]
    clear: NDArray[np.bool_]
    faint: NDArray[np.bool_]

    def agree_with(self, other: "Extent", least_misplaced: int) -> bool | None:
        """None if they cannot be compared, or neither agree nor clearly differ."""
        fewer, more = sorted(int(each.clear.sum()) for each in (self, other))
        if (
            self.axes != other.axes
            or self.clear.shape != other.clear.shape
            or more > _MOST_COVERED * self.clear.size
        ):
            return None
        # A blur or an erased patch makes the extent of one lie within that of the other.
        misplaced = min((self.clear & ~other.faint).sum(), (other.clear & ~self.faint).sum())
        if misplaced >= max(least_misplaced, _APART * fewer) and more <= (1 + self.clear.ndim) * fewer:
            return False
        return True if fewer and (self.clear & other.clear).sum() >= _IN_COMMON * fewer else None


class Footprint(NamedTuple):
    # Along the axis on which the change is narrowest, and over all long axes.
    line: Extent
    area: Extent

    @property
    def is_span(self) -> bool:
        """Whether it is one unbroken part of a sequence, whose end may lead to its beginning."""
        marked = self.area.clear
        return marked.ndim == 1 and bool((marked & ~np.roll(marked, 1)).sum() == 1)

    def agrees_with(self, other: "Footprint", fewest_rows: int) -> bool | None:
        """An axis that had `fewest_rows` before it was enlarged is no more exact than one of those."""
        coarseness = max(len(self.line.clear) // fewest_rows, 1)
        # Two turns of a picture may cover the same rows, but not the same pixels.
        two_lines = 2 * coarseness * self.area.clear.size // min(self.area.clear.shape)
        if self.area.clear.ndim > 1 and self.area.agree_with(other.area, two_lines) is False:
            return False
        return self.line.agree_with(other.line, _LEAST_MISPLACED * coarseness)


def footprints(
    usual: dict[Path, Numbers], changed: list[dict[Path, Numbers]], axes: dict[Path, tuple[Axis, ...]]
) -> dict[Path, Footprint | None]:
    """For each output that has changed. None where the change has no place.

    The first of `changed` is for the whole block. Any others come in pairs, for two halves of it. A row that
    has moved shows in each pair, unlike one that a rank, a running sum or rounding has changed by chance.
    """
    found: dict[Path, Footprint | None] = {}
    for path, before in usual.items():
        if any(path not in each or each[path].shape != before.shape for each in changed):
            found[path] = None
            continue
        changes = np.stack([np.abs(each[path] - before) for each in changed])
        if changes.any():
            has_place = path in axes and max(before.shape, default=0) >= LEAST_ROWS and changes[0].any()
            is_finite = np.isfinite(changes).all()
            found[path] = (
                _footprint(changes / changes[0].max(), axes[path]) if has_place and is_finite else None
            )
    return found


def _footprint(changes: Numbers, axes: tuple[Axis, ...]) -> Footprint:
    def extent(*kept: int) -> Extent:
        strengths = changes.max(axis=tuple(1 + at for at in range(len(axes)) if at not in kept))
        # A mean or a scale of the whole spreads a little of each change over all rows.
        is_sharp = not ((strengths > _SPILL) & (strengths <= _CLEAR)).any()
        faint = strengths > (_CLEAR if is_sharp else 0)
        clear = (strengths[0] > _CLEAR) & (faint[1::2] | faint[2::2]).all(axis=0)
        if len(strengths) > 1 and _move_as_one(strengths[:, clear]):
            clear[...] = False
        names = tuple(axes[at].identity if axes[at].name else None for at in kept)
        return Extent(names, clear, faint.any(axis=0))

    long = [at for at, size in enumerate(changes.shape[1:]) if size >= LEAST_ROWS]
    return Footprint(min(map(extent, long), key=lambda each: each.clear.mean()), extent(*long))


def _move_as_one(strengths: Numbers) -> bool:
    """Whether most entries change alike in every run, as those do that are filled with one mean."""
    counts = (
        np.unique((strengths / strengths[0]).round(1), axis=1, return_counts=True)[1]
        if strengths.size
        else [0]
    )
    return bool(max(counts) > _MOST_ALIKE * strengths.shape[1])
