"""The checks of a domain's positions."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from typedflow.data import causes
from typedflow.data.audit.circumstances import Circumstances
from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import Gap, Mask, centred, few, logarithm, stand_apart
from typedflow.data.audit.sketch import CELLS_PER_AXIS, sampled_rows
from typedflow.data.audit.turns import Profile, Turn, turned_cases
from typedflow.data.causes import shown_number
from typedflow.data.formats.protocol import Floats
from typedflow.schema.wording import quoted

# A model at a fifth of the size is a design, and 25.4 is the least factor between common units but feet.
_SIZE = Gap(math.log(2), per_range=0.6, doubt=6, family=math.log(18))
_SHIFT = Gap(0.15, per_range=1, doubt=3, family=math.asinh(3))
_SHIFT_OF_TWIN = _SHIFT._replace(doubt=1.5, family=0.4)
_LOST_EXTENT = Gap(0.12, per_range=0.8, doubt=2)
_HOLE = Gap(0.015, per_range=1, doubt=0.3, family=0.05)
# A cell that would get fewer rows may be empty by chance.
_ROWS_TO_EXPECT = 8
_CAP = Gap(0.25, per_range=0.5, doubt=0.5, family=0)
_STRETCH = Gap(0.08, per_range=1, doubt=1, family=0)
_ASPECT = Gap(0.12, per_range=0.5, doubt=2, family=0)
_TILT = Gap(0.2, per_range=1, doubt=1.5)
_OPENING = Gap(0.3, per_range=0.7, doubt=1, family=0)
_ROWS_TO_SPAN = 30
_MOST_COMPARED = 200
# By the number of axes. Fewer points leave openings between them.
_ROWS_TO_CLOSE = {2: 60, 3: 600}


def find_odd_sizes(cohort: Cohort, _: Circumstances) -> Iterator[CaseFinding]:
    usual = float(np.median(cohort.size))
    for row in np.flatnonzero(stand_apart(logarithm(cohort.size), _SIZE, _SIZE)):
        ratio = cohort.size[row] / usual
        fact = f"Its size is {causes.as_multiple(ratio)} the usual {shown_number(usual)}."
        yield cohort.finding(row, "scale", f"{fact} {causes.of_size(ratio)}")


def find_swapped_axes(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    # Where the bodies stand anywhere, only their shapes tell.
    for from_zero in (False, True):
        yield from _blamed(cohort, turned_cases(cohort, around, Profile.of(cohort, from_zero), least=0.15))


def find_swapped_extents(cohort: Cohort, _: Circumstances) -> Iterator[CaseFinding]:
    """A body about the origin may show no more than that it is high where the others are wide."""
    for first, second in combinations(range(cohort.field.width), 2):
        ratios = np.subtract(*_proportions(cohort).T[[first, second]])
        odd = stand_apart(ratios, _ASPECT, _ASPECT) & (cohort.rows > _ROWS_TO_SPAN)
        odd &= np.abs(ratios + np.median(ratios)) < 0.5 * np.abs(np.median(ratios))
        order = list(range(cohort.field.width))
        order[first], order[second] = second, first
        turn = Turn(tuple(order), (1,) * len(order))
        if 3 * odd.sum() <= len(cohort):
            yield from _blamed(cohort, dict.fromkeys(np.flatnonzero(odd).tolist(), turn), within=1.3)


def find_tilts(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    for (first, second), tilt in _tilts(cohort).items():
        odd = stand_apart(tilt, _TILT, _TILT) & (np.abs(tilt) > 5 / np.sqrt(cohort.rows))
        for row in np.flatnonzero(odd & ~around.explains(cohort, odd)):
            plane = f"{cohort.channel(first)} and {cohort.channel(second)}"
            yield cohort.finding(row, "axes", f"It lies askew in {plane}, unlike the others. Is it turned?")


def find_turns_by_fields(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """A body that is nearly symmetric shows its direction by where its values are high."""
    for key, each in around.cohorts.items():
        if (each.field.domain, each.field.width, each.field.role) == (cohort.field.domain, 1, "output"):
            slopes = cohort.beside(each, each.slopes[:, 0] / np.where(each.std > 0, each.std, np.nan))
            known = np.isfinite(slopes.sum(axis=1))
            if known.any() and (part := cohort.only(known)):
                even, odd = Profile.of(part, from_zero=False).with_odd(slopes[known])
                # Another family of shapes has other fields too, and mostly another size.
                size = np.broadcast_to(0.2 * np.nan_to_num(logarithm(part.size))[:, None], part.mean.shape)
                profile = Profile(np.dstack([even, size]), odd)
                turns = turned_cases(part, around, profile, least=0.25)
                yield from _blamed(part, turns, f", to judge by {quoted(key)}")


def _blamed(
    cohort: Cohort, turns: dict[int, Turn], witness: str = "", within: float = 1.6
) -> Iterator[CaseFinding]:
    """Once turned, the extents must be `within` a factor of another case's. A wing is no turned body."""
    proportions = _proportions(cohort)
    others = np.delete(proportions, list(turns), axis=0)
    others = others[sampled_rows(len(others), _MOST_COMPARED)]
    for row, turn in turns.items():
        if np.abs(others - proportions[row, turn.order]).max(axis=1).min() < math.log(within):
            yield turn.finding(cohort, row, witness)


def find_shifts(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    size = np.maximum(cohort.size, np.median(cohort.size))
    # Two families of shapes may have two origins.
    is_twin = lengths(cohort.extents - np.median(cohort.extents, axis=0)) < 0.25 * size
    low, high = (each - np.median(each, axis=0) for each in (cohort.low, cohort.high))
    # Both ends move in a shift, and only one where a body is longer or cut.
    moves = np.where(low * high > 0, np.where(abs(low) < abs(high), low, high), 0)
    shares = np.arcsinh(lengths(moves) / np.where(size > 0, size, np.nan))
    odd = stand_apart(shares, _SHIFT) | (stand_apart(shares, _SHIFT_OF_TWIN) & is_twin)
    for row in np.flatnonzero(odd & ~around.explains(cohort, odd)):
        axis = int(np.abs(moves[row]).argmax())
        fact = (
            f"It lies {shown_number((low + high)[row, axis] / 2)} from the others in {cohort.channel(axis)}."
        )
        yield cohort.finding(row, "offset", f"{fact} Has it another origin?")


def find_openings(cohort: Cohort, _: Circumstances) -> Iterator[CaseFinding]:
    """A line through a closed surface meets it twice, and through a cut one, once."""
    if (axes := cohort.field.width) not in _ROWS_TO_CLOSE:
        return
    side, open_lines, odd = CELLS_PER_AXIS[axes], np.zeros(len(cohort)), np.zeros(len(cohort), bool)
    grid, inner = cohort.occupancy.reshape(-1, *[side] * axes), [slice(1, -1)] * (axes - 1)
    for axis in range(1, axes + 1):
        lines = np.moveaxis(grid, axis, -1)[:, *inner].reshape(len(cohort), -1, side)
        filled = lines > 0
        spans = side - filled.argmax(axis=2) - filled[..., ::-1].argmax(axis=2)
        open_lines += ((spans <= 2) | ~filled.any(axis=2)).mean(axis=1)
        # Few points leave single lines open, but not a whole side.
        for cap in (lines[..., : side // 3], lines[..., -side // 3 :]):
            shares = cap.sum(axis=(1, 2))
            expected = np.quantile(shares, 0.3, method="lower")
            is_bare = (shares < expected / 10) & (expected * cohort.rows > 2 * _ROWS_TO_EXPECT)
            odd |= is_bare & stand_apart(
                np.where(is_bare, 0, shares / max(expected, 1e-9)).clip(max=1), None, _CAP
            )
    by_chance = axes * np.exp(-cohort.rows / _ROWS_TO_CLOSE[axes])
    odd |= stand_apart(np.maximum(open_lines - np.median(open_lines) - by_chance, 0), _OPENING)
    # The space between two bodies is no opening. Whether it is usual is for `find_gaps` to say.
    odd &= cohort.gaps.max(axis=1) < cohort.size / side
    for row in np.flatnonzero(odd & _are_twins(cohort, odd)):
        fact = _lost_end(cohort, row) or "It is open on one side, where the others are closed."
        yield _missing_part(cohort, row, fact)


def find_holes(cohort: Cohort, _: Circumstances) -> Iterator[CaseFinding]:
    """The grid spans each case's own bounds, so a longer body fills the same cells."""
    shares = cohort.occupancy
    expected = np.quantile(shares, 0.3, axis=0, method="lower")
    is_empty = (shares < expected / 20) & (np.outer(cohort.rows, expected) > _ROWS_TO_EXPECT)
    lacking = is_empty @ expected
    # Another shape also has points where the others have none.
    is_part = shares @ (np.quantile(shares, 0.6, axis=0) == 0) < lacking / 3
    odd = stand_apart(lacking, _HOLE)
    # Where sound cases differ in the cells that they fill, a few more tell nothing. Turned ones do so.
    for tilt in _tilts(cohort).values():
        odd &= lacking > np.quantile(np.abs(tilt) - 2 / np.sqrt(cohort.rows), 0.7)
        # A lost corner tilts a body too, but by less.
        odd &= lacking > np.abs(tilt) / 2
    mean = shares[~odd].mean(axis=0)
    is_unfilled = (shares[~odd] < mean / 20) & (np.outer(cohort.rows[~odd], mean) > _ROWS_TO_EXPECT)
    odd &= lacking > 2 * mean @ (is_unfilled.mean(axis=0) > 0.1)
    for row in np.flatnonzero(odd & is_part & _are_twins(cohort, odd)):
        fact = (
            _lost_end(cohort, row) or f"It has no points where the others have {lacking[row]:.0%} of theirs."
        )
        yield _missing_part(cohort, row, fact)


def find_gaps(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """A stretch that is gone all round the body, which may be shorter than two cells of the grid."""
    is_thick = cohort.extents > 1e-3 * cohort.size[:, None]
    for axis, shares in enumerate((cohort.gaps / np.where(is_thick, cohort.extents, np.nan)).T):
        # The planes of a coarse grid lie so far apart.
        odd = stand_apart(shares, _STRETCH) & (shares > 2 / np.cbrt(cohort.rows))
        for row in np.flatnonzero(odd & _are_twins(cohort, odd) & ~around.explains(cohort, odd)):
            fact = f"It has no points on {shares[row]:.0%} of its length in {cohort.channel(axis)}."
            yield _missing_part(cohort, row, fact)


def find_cuts(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """A half of a volume or of a plate fills its bounds as the whole does."""
    usual = np.median(cohort.extents, axis=0)
    odd = np.zeros(len(cohort), bool)
    for axis in np.flatnonzero(usual > 1e-3 * usual.max()):
        # In proportion to the other axes, as a smaller body is no cut one.
        others = np.delete(cohort.extents, axis, axis=1).max(axis=1, initial=0)
        scale = np.where(others > 0, others / max(np.median(others), 1e-30), 1) * usual[axis]
        for end in (cohort.low, -cohort.high):
            odd |= stand_apart(end[:, axis] / usual[axis], _LOST_EXTENT) & stand_apart(
                end[:, axis] / scale, _LOST_EXTENT
            )
    for row in np.flatnonzero(odd & ~around.explains(cohort, odd)) if odd.sum() <= few(len(cohort)) else ():
        if fact := _lost_end(cohort, row):
            yield _missing_part(cohort, row, fact)


def _missing_part(cohort: Cohort, row: np.integer, fact: str) -> CaseFinding:
    return cohort.finding(row, "missing", f"{fact} Is a part missing?")


def _tilts(cohort: Cohort) -> dict[tuple[int, int], Floats]:
    """In a body that lies askew, one coordinate goes with another. By pair of axes, less the usual."""
    is_thick = cohort.std > 1e-4 * cohort.spread[:, None]
    correlations = cohort.slopes / np.where(is_thick, cohort.std, np.inf)[..., None] * is_thick[:, None]
    return {pair: centred(correlations[:, *pair]) for pair in combinations(range(cohort.field.width), 2)}


def _proportions(cohort: Cohort) -> Floats:
    shares: Floats = cohort.extents / cohort.size.clip(min=1e-30)[:, None]
    return np.asarray(np.log(shares.clip(min=1e-3)))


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
        f"{shown_number(start[axis])} to {shown_number(end[axis])}"
        for start, end in ((cohort.low[row], cohort.high[row]), (low, high))
    )
    return f"It spans {own} in {cohort.channel(axis)}, and the others {usual}."
