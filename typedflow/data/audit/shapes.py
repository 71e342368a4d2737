"""The checks of a domain's positions."""

import math
from collections.abc import Iterator

import numpy as np

from typedflow.data.audit import causes
from typedflow.data.audit.causes import number
from typedflow.data.audit.circumstances import Circumstances
from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import Finding
from typedflow.data.audit.outliers import Gap, Mask, apart, centred, few, logarithm
from typedflow.data.audit.sketch import CELLS_PER_AXIS
from typedflow.data.audit.turns import Profile, described, turned_cases
from typedflow.schema.wording import quoted

# A model at a fifth of the size is a design, and 25.4 is the least factor between common units but feet.
_SIZE = Gap(math.log(2), per_range=0.6, doubt=6, family=math.log(18))
_SHIFT = Gap(0.15, per_range=0.7, doubt=3, family=3)
_SHIFT_OF_TWIN = _SHIFT._replace(family=0.5)
_LOST_EXTENT = Gap(0.12, per_range=0.8, doubt=2)
_HOLE = Gap(0.015, per_range=1, doubt=0.3, family=0.05)
# A cell that would get fewer rows may be empty by chance.
_ROWS_TO_EXPECT = 8
_OPENING = Gap(0.3, per_range=0.7, doubt=1, family=0)
# By the number of axes. Fewer points leave openings between them.
_ROWS_TO_CLOSE = {2: 80, 3: 400}


def sizes(cohort: Cohort, _: Circumstances) -> Iterator[Finding]:
    usual = float(np.median(cohort.size))
    for row in np.flatnonzero(apart(logarithm(cohort.size), _SIZE, _SIZE)):
        ratio = cohort.size[row] / usual
        fact = f"Its size is {causes.times(ratio)} the usual {number(usual)}."
        yield cohort.finding(row, "scale", f"{fact} {causes.of_size(ratio)}")


def axes(cohort: Cohort, around: Circumstances) -> Iterator[Finding]:
    # Where the bodies stand anywhere, only their shapes tell.
    for from_zero in (False, True):
        yield from _turned(cohort, around, Profile.of(cohort, from_zero), least=0.15)


def axes_by_fields(cohort: Cohort, around: Circumstances) -> Iterator[Finding]:
    """A body that is nearly symmetric shows its direction by where its values are high."""
    for key, each in around.cohorts.items():
        if (each.field.domain, each.field.width, each.field.role) == (cohort.field.domain, 1, "output"):
            slopes = cohort.beside(each, each.slopes[:, 0] / np.where(each.std > 0, each.std, np.nan))
            known = np.isfinite(slopes.sum(axis=1))
            if known.any() and (part := cohort.only(known)):
                profile = Profile.of(part, from_zero=False).with_odd(slopes[known])
                yield from _turned(part, around, profile, least=0.25, witness=f", to judge by {quoted(key)}")


def _turned(
    cohort: Cohort, around: Circumstances, profile: Profile, least: float, witness: str = ""
) -> Iterator[Finding]:
    turns = turned_cases(profile, least)
    explained = around.explains(cohort, np.isin(np.arange(len(cohort)), list(turns)))
    others = np.delete(cohort.size, list(turns))
    for row, turn in turns.items():
        is_alike = others.min() / 1.5 < cohort.size[row] < 1.5 * others.max()
        if is_alike and (turn.moved or not explained[row]):
            fact = f"It is like the others only with {described(turn, cohort)}{witness}."
            question = "Was it exported with other axes?" if turn.moved else "Is it mirrored or turned round?"
            yield cohort.finding(row, "axes", f"{fact} {question}")


def shifts(cohort: Cohort, around: Circumstances) -> Iterator[Finding]:
    size = np.maximum(cohort.size, np.median(cohort.size))
    # Two families of shapes may have two origins.
    is_twin = lengths(cohort.extents - np.median(cohort.extents, axis=0)) < 0.25 * size
    for axis in range(cohort.field.width):
        low, high = (centred(each[:, axis]) for each in (cohort.low, cohort.high))
        # Both ends move in a shift, and only one where a body is longer or cut.
        shift = np.where(low * high > 0, np.where(abs(low) < abs(high), low, high), 0)
        share = np.arcsinh(shift / size)
        odd = apart(share, _SHIFT, _SHIFT) | (apart(share, _SHIFT_OF_TWIN, _SHIFT_OF_TWIN) & is_twin)
        for row in np.flatnonzero(odd & ~around.explains(cohort, odd)):
            fact = f"It lies {number((low + high)[row] / 2)} from the others in {cohort.channel(axis)}."
            yield cohort.finding(row, "offset", f"{fact} Has it another origin?")


def openings(cohort: Cohort, _: Circumstances) -> Iterator[Finding]:
    """A line through a closed surface meets it twice, and through a cut one, once."""
    if (axes := cohort.field.width) not in _ROWS_TO_CLOSE:
        return
    side = CELLS_PER_AXIS[axes]
    filled, open_lines = cohort.occupancy.reshape(-1, *[side] * axes) > 0, np.zeros(len(cohort))
    for axis in range(1, axes + 1):
        lines = np.moveaxis(filled, axis, -1)[:, *[slice(1, -1)] * (axes - 1)].reshape(len(cohort), -1, side)
        spans = side - lines.argmax(axis=2) - lines[..., ::-1].argmax(axis=2)
        open_lines += ((spans <= 2) | ~lines.any(axis=2)).mean(axis=1)
    open_lines[cohort.rows < _ROWS_TO_CLOSE[axes]] = np.nan
    odd = apart(open_lines, _OPENING)
    for row in np.flatnonzero(odd & _are_twins(cohort, odd)):
        fact = _lost_end(cohort, row) or "It is open on one side, where the others are closed."
        yield cohort.finding(row, "missing", f"{fact} Is a part missing?")


def holes(cohort: Cohort, _: Circumstances) -> Iterator[Finding]:
    """The grid spans each case's own bounds, so a longer body fills the same cells."""
    shares = cohort.occupancy
    expected = np.quantile(shares, 0.3, axis=0, method="lower")
    is_empty = (shares < expected / 20) & (np.outer(cohort.rows, expected) > _ROWS_TO_EXPECT)
    lacking = is_empty @ expected
    # Another shape also has points where the others have none.
    is_part = shares @ (np.quantile(shares, 0.6, axis=0) == 0) < lacking / 3
    odd = apart(lacking, _HOLE)
    for row in np.flatnonzero(odd & is_part & _are_twins(cohort, odd)):
        fact = (
            _lost_end(cohort, row) or f"It has no points where the others have {lacking[row]:.0%} of theirs."
        )
        yield cohort.finding(row, "missing", f"{fact} Is a part missing?")


def cuts(cohort: Cohort, around: Circumstances) -> Iterator[Finding]:
    """A half of a volume or of a plate fills its bounds as the whole does."""
    usual = np.median(cohort.extents, axis=0)
    odd = np.zeros(len(cohort), bool)
    for axis in np.flatnonzero(usual > 1e-3 * usual.max()):
        # In proportion to the other axes, as a smaller body is no cut one.
        others = np.delete(cohort.extents, axis, axis=1).max(axis=1, initial=0)
        scale = np.where(others > 0, others / max(np.median(others), 1e-30), 1) * usual[axis]
        for end in (cohort.low, -cohort.high):
            odd |= apart(end[:, axis] / usual[axis], _LOST_EXTENT) & apart(end[:, axis] / scale, _LOST_EXTENT)
    for row in np.flatnonzero(odd & ~around.explains(cohort, odd)) if odd.sum() <= few(len(cohort)) else ():
        if fact := _lost_end(cohort, row):
            yield cohort.finding(row, "missing", f"{fact} Is a part missing?")


def _are_twins(cohort: Cohort, odd: Mask) -> Mask:
    """Which cases could be a part of one of the others: no larger, and along some axis not much smaller."""
    others, extents = cohort.extents[~odd], cohort.extents
    is_thick = others.max(axis=0) > 1e-3 * others.max()
    is_no_larger = ((extents < 1.3 * others.max(axis=0)) | ~is_thick).all(axis=1)
    return np.asarray(is_no_larger & ((extents > 0.7 * others.min(axis=0)) & is_thick).any(axis=1))


def _lost_end(cohort: Cohort, row: np.integer) -> str | None:
    low, high = np.median(cohort.low, axis=0), np.median(cohort.high, axis=0)
    kept = cohort.extents[row] / np.where(high - low > 1e-3 * (high - low).max(), high - low, np.nan)
    if not (kept < 0.72).any():
        return None
    axis = int(np.nanargmin(kept))
    own, usual = (
        f"{number(start[axis])} to {number(end[axis])}"
        for start, end in ((cohort.low[row], cohort.high[row]), (low, high))
    )
    return f"It spans {own} in {cohort.channel(axis)}, and the others {usual}."
