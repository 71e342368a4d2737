"""Whether a domain's bounds are far from those of the training cases, and what would explain it."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations, product
from typing import NamedTuple, Self

import numpy as np

from typedflow.data.causes import length_units, shown_vector
from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.formats.protocol import Floats
from typedflow.stages.frames import RandomTranslation, Turning
from typedflow.stages.grids import GridMirror, GridSlice
from typedflow.surrogate.step_keys import ConfigStep

# As shares of the longest side of the training bounds: how far points, and their middle, may lie outside.
_OUTSIDE, _MIDDLE_OUTSIDE = 1.0, 0.25
_TIMES_LARGER = 3
# A part of a domain is small too. So a small one is refused only if it has the shape of a whole one.
_TIMES_SMALLER, _TIMES_SMALLER_IN_ANY_SHAPE = 4, 100
# A box around the body may have the shape of the far field.
_TIMES_SMALLER_THAN_A_VOLUME = 300
_TIMES_ONE_BODY, _TIMES_ONE_VOLUME = 20, 300
_FEWEST_ROWS = 32
# As shares of a case's usual size on an axis, by which its bounds miss those of the training cases.
_FITS, _MISFITS = 0.15, 0.25
_FEW_CASES = 4
_SCALES = np.geomspace(0.6, 1.7, 15)
# How much wider the limits are under an augmentation of unknown reach.
_UNKNOWN_SLACK = 10
# Two rotations less than 40 degrees apart differ by less than this in every entry of their matrices.
_SAME_TURN = 0.65


class Motions(NamedTuple):
    """What the augmentations do to a key."""

    turns: list[Floats]
    """For each augmentation, the matrices that it may draw."""
    shift: Floats
    """The greatest translation along each axis."""
    slack: float
    """The factor by which all limits are widened."""

    @classmethod
    def of(cls, steps: Sequence[ConfigStep], key: str, dimensions: int) -> Self:
        turns, shift, slack = [], np.zeros(dimensions), 1
        for stage, use, is_augmentation, _ in steps:
            # A grid's crop, stride or mirror leaves its points where they were.
            if not is_augmentation or isinstance(stage, GridSlice):
                continue
            if isinstance(stage, GridMirror) and (stage.kinds or {}).get(key) == "position":
                slack = slack if key == stage.grid.position_key else _UNKNOWN_SLACK
            elif isinstance(stage, Turning):
                if (stage.kinds or {}).get(key, "scalar") != "scalar":
                    turns.append(
                        np.array([turn[0] for chance, turn in stage._outcomes(dimensions) if chance])
                    )
            elif isinstance(stage, RandomTranslation):
                shift = shift + np.array(stage.distance) * ((stage.kinds or {}).get(key) == "position")
            elif use.may_change([key]):
                slack = _UNKNOWN_SLACK
        return cls(turns, shift, slack)

    def swept(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Bounds of all that a box can become."""
        low, high = low - self.shift, high + self.shift
        for matrices in self.turns:
            lows, highs = _turned(matrices, low, high)
            low, high = np.minimum(low, lows.min(axis=0)), np.maximum(high, highs.max(axis=0))
        return low, high

    def include_any(self, matrices: Floats) -> bool:
        drawn = np.eye(len(self.shift))[None]
        for step in self.turns:
            products = (step[:, None] @ drawn).reshape(-1, *drawn.shape[1:])
            drawn = products[np.unique((products * 4).round() + 0, axis=0, return_index=True)[1]]
        return any((abs(drawn - each).max(axis=(1, 2)) < _SAME_TURN).any() for each in matrices)


def position_fault(
    low: Floats, high: Floats, rows: int, trained: Range, motions: Motions, is_body: bool
) -> str | None:
    """What is wrong with a domain of these bounds, and the likely cause. A part of a domain passes."""
    least, most = np.array(trained.low), np.array(trained.high)
    if not (most > least).any() or not np.isfinite([low, high]).all():
        return None
    if not isinstance(trained, PositionRange) and trained.cases:
        return _fault_beside_one_case(low, high, rows, trained, motions, is_body)
    cases = _CaseBounds(trained, motions) if isinstance(trained, PositionRange) else None
    floor, ceiling = motions.swept(*(cases.outer if cases else (least, most)))
    longest, middle, size = (ceiling - floor).max(), (low + high) / 2, (high - low).max()
    usual = cases.lengths if cases else ((most - least).max(),) * 2
    is_large = size > _TIMES_LARGER * motions.slack * usual[1]
    is_far = any(
        np.maximum(floor - first, last - ceiling).max() > limit * motions.slack * longest
        for first, last, limit in ((low, high, _OUTSIDE), (middle, middle, _MIDDLE_OUTSIDE))
    )
    is_small = cases and rows >= _FEWEST_ROWS and cases.is_shrunk(low, high, is_body)
    turn = cases.turn_that_fits(low, high) if cases and motions.slack == 1 else None
    if is_large or is_small:
        cause = _unit_cause(size, *usual) + " Or does it reach farther out?" * bool(is_large and not is_body)
    elif turn is not None and not (is_far and (turn.diagonal() != 0).all()):
        cause = _turn_cause(turn)
    elif is_far:
        offset = middle - (least + most) / 2
        offset[abs(offset) < 0.05 * abs(offset).max()] = 0
        cause = f"Has it another origin? Its offset is about {shown_vector(offset)}."
        if size <= usual[0] / 2 or not is_body:
            cause += " Or is it in another unit, such as millimetres?"
        elif turn is not None:
            cause += " Or does it face the other way?"
    else:
        return None
    return _range_fault(low, high, trained, cause)


def _fault_beside_one_case(
    low: Floats, high: Floats, rows: int, trained: Range, motions: Motions, is_body: bool
) -> str | None:
    """One case says nothing of how the cases vary, so only another unit is far from it."""
    size, usual = (high - low).max(), np.subtract(trained.high, trained.low).max()
    limit = (_TIMES_ONE_BODY if is_body else _TIMES_ONE_VOLUME) * motions.slack
    is_small = is_body and rows >= _FEWEST_ROWS and 0 < size < usual / _TIMES_SMALLER_IN_ANY_SHAPE
    if size > limit * usual or is_small:
        return _range_fault(low, high, trained, _unit_cause(size, usual, usual))
    return None


def fault_before_centring(low: Floats, high: Floats, trained: PositionRange, motions: Motions) -> str | None:
    """Centring hides most of a swap of axes. It still shows if all training cases stood in one place."""
    least, greatest = np.array(trained.least_size), np.array(trained.greatest_size)
    if (np.subtract(trained.greatest_low, trained.low) > greatest / 2).any() or motions.slack > 1:
        return None
    if (turn := _CaseBounds(trained, motions).turn_that_fits(low, high)) is None:
        return None
    # A body may also have been moved to just that place, so its proportions must speak for the swap too.
    swapped, given = (
        np.maximum(least - size, size - greatest).clip(0).sum()
        for size in (abs(turn) @ (high - low), high - low)
    )
    return (
        _range_fault(low, high, trained, _turn_cause(turn))
        if given - swapped > 0.01 * greatest.max()
        else None
    )


def _range_fault(low: Floats, high: Floats, trained: Range, cause: str) -> str:
    then = f"{shown_vector(trained.low)} to {shown_vector(trained.high)}"
    return (
        f"spans {shown_vector(low)} to {shown_vector(high)}, far from the training range of {then}. {cause}"
    )


def _turn_cause(turn: Floats) -> str:
    moved = [f"{_axis(row)} as {name}" for name, row in zip("xyz", turn, strict=False) if _axis(row) != name]
    return f"It fits with its {' and its '.join(moved)}. Has it another axis up, or along the flow?"


def _unit_cause(size: float, least: float, greatest: float) -> str:
    ratio = size / np.sqrt(max(least, greatest / 4) * greatest)
    times = max(ratio, 1 / ratio)
    found = f"It is about {times:,.{int(times < 10)}f} times too {'large' if ratio > 1 else 'small'}."
    if units := length_units(ratio, within=2):
        return "{} Is it in {}, where training had {}?".format(found, *units)
    return f"{found} Is it in another unit of length, such as millimetres for metres?"


def _axis(row: Floats) -> str:
    return "-" * bool(row.sum() < 0) + "xyz"[abs(row).argmax()]


def _turned(matrices: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    middle, half = matrices @ ((low + high) / 2), abs(matrices) @ ((high - low) / 2)
    return middle - half, middle + half


@cache
def _axis_turns(dimensions: int) -> Floats:
    """The matrices that swap and reverse axes: the identity, then the smallest rotations, then mirrors."""
    axes = np.eye(dimensions)
    if dimensions > 3:
        return axes[None]
    signs = np.array([*product((1, -1), repeat=dimensions)])[:, :, None]
    turns = [each for order in permutations(axes) for each in np.array(order) * signs]
    return np.array(sorted(turns, key=lambda each: (np.linalg.det(each) < 0, -each.trace())))


class _CaseBounds:
    """The ranges of the training cases' own low ends, high ends and sizes, on each axis."""

    def __init__(self, trained: PositionRange, motions: Motions) -> None:
        self._motions = motions
        least = np.array([trained.low, trained.least_high, trained.least_size])
        most = np.array([trained.greatest_low, trained.high, trained.greatest_size])
        self.lengths = least[2].max(), most[2].max()
        sizes = (least[2] + most[2]) / 2
        self._sizes = np.maximum(sizes, 0.05 * (sizes.max() or 1))
        # The fewer the cases, the less of the true range they show.
        unseen = (most - least) * (3 / trained.cases if trained.cases else 0)
        self._misfit = _MISFITS * max(1, _FEW_CASES / (trained.cases or _FEW_CASES))
        self.outer = least[0] - unseen[0], most[1] + unseen[1]
        unseen[:2] += motions.shift
        self._least, self._most = least - unseen, most + unseen
        self._turns = _axis_turns(len(sizes))

    def is_shrunk(self, low: Floats, high: Floats, is_body: bool) -> bool:
        if not (size := (high - low).max()):
            return False
        times = self.lengths[0] / size / self._motions.slack
        if is_body and times > _TIMES_SMALLER_IN_ANY_SHAPE:
            return True
        # Any part of a line has the shape of the whole.
        if times <= (_TIMES_SMALLER if is_body and len(low) > 1 else _TIMES_SMALLER_THAN_A_VOLUME):
            return False
        return bool(self._misfits(low, high, _SCALES * np.mean(self.lengths) / size).min() < _FITS)

    def turn_that_fits(self, low: Floats, high: Floats) -> Floats | None:
        """A swap or a reversal of axes, if the bounds are like a case's with it, and only with it."""
        beyond = [self._least[0] - low, high - self._most[1], high - low - self._most[2]]
        if (np.array(beyond) / self._sizes).max() < _FITS / 2:
            return None
        for misfits in self._ways_to_compare(low, high):
            fitting = self._turns[misfits < min(_FITS, misfits[0] / 3)]
            if misfits[0] > self._misfit and len(fitting):
                return None if self._motions.include_any(fitting.mT) else fitting[0]
        return None

    def _ways_to_compare(self, low: Floats, high: Floats) -> Iterator[Floats]:
        yield self._misfits(low, high, np.ones(1))
        yield self._misfits(low, high, _SCALES)
        yield self._misfits(low, high, np.ones(1), slice(2, 3))

    def _misfits(self, low: Floats, high: Floats, scales: Floats, parts: slice = slice(3)) -> Floats:
        """For each turn, how far the bounds are from a case's, at the best of the scales."""
        lows, highs = _turned(self._turns, low, high)
        given = np.multiply.outer(scales, np.stack([lows, highs, highs - lows], axis=1))
        apart = np.maximum(self._least - given, given - self._most).clip(0) / self._sizes
        return np.asarray(apart[:, :, parts].max(axis=(2, 3)).min(axis=0))
