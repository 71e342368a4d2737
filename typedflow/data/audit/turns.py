"""Cases that are like the others once their axes are swapped or their signs flipped.

Another family of shapes is far from the rest too, but no such turn brings it any nearer.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.outliers import FEWEST_CASES, Gap, apart, few
from typedflow.data.audit.sketch import MEDIAN, sampled_rows
from typedflow.data.statistics.moments import Floats

_REFERENCES = 40
# A turn of one axis alone is also what the other sign of an angle does.
_FEWEST_FOR_MIRROR = 8


class Turn(NamedTuple):
    order: tuple[int, ...]
    signs: tuple[int, ...]

    @property
    def moved(self) -> list[int]:
        return [at for at, source in enumerate(self.order) if at != source]

    @property
    def flipped(self) -> list[int]:
        return [source for source, sign in zip(self.order, self.signs, strict=True) if sign < 0]

    @property
    def is_negation(self) -> bool:
        return not self.moved and len(self.flipped) == len(self.order)


class Profile(NamedTuple):
    """Numbers of about 1, as `[cases, channels, numbers]`."""

    even: Floats
    """Those that a flip of their channel leaves as they are."""
    odd: Floats

    @classmethod
    def of(cls, cohort: Cohort, from_zero: bool = True) -> "Profile":
        """How the values are distributed, whatever their scale."""
        upper, lower = cohort.quantiles[..., :MEDIAN:-1], cohort.quantiles[..., :MEDIAN]
        middles, widths = (upper + lower) / 2 - cohort.quantiles[..., MEDIAN, None], (upper - lower) / 2
        level = cohort.quantiles[..., MEDIAN, None] * from_zero
        if cohort.field.role == "position":
            # Unlike quantiles, bounds do not depend on where a mesh is fine.
            ends = (cohort.high + cohort.low)[..., None] / 2 - cohort.quantiles[..., MEDIAN, None]
            middles = np.dstack([ends, ends, middles[..., 1:]])
            widths = np.dstack([cohort.extents / 2, cohort.extents / 2, widths[..., 1:]])
        middles = np.dstack([middles + level, level])
        scale = lengths(np.dstack([widths, middles]).reshape(len(cohort), -1))[:, None, None]
        return cls(*(each / np.where(scale > 0, scale, 1) for each in (widths, middles)))

    def with_odd(self, numbers: Floats) -> "Profile":
        return Profile(self.even, np.dstack([self.odd, numbers]))

    def turned(self, rows: Sequence[int] | slice, turn: Turn) -> Floats:
        odd = self.odd[rows][:, turn.order] * np.array(turn.signs)[:, None]
        return np.dstack([self.even[rows][:, turn.order], odd]).reshape(len(odd), -1)


def turned_cases(profile: Profile, least: float) -> dict[int, Turn]:
    """By row, the simplest turn that takes a case at least `least` nearer, and right among the others."""
    count, width, _ = profile.odd.shape
    if count < FEWEST_CASES:
        return {}
    same, *turns = _turns(width)
    given = profile.turned(slice(None), same)
    chosen = sampled_rows(count, _REFERENCES)
    references, found = given[chosen], dict[int, Turn]()
    # The distance to half of the cases finds a mistake that many share, and to a few, one in a small family.
    for rank in {len(chosen) // 2, min(len(chosen) // 2, max(2, len(chosen) // 7))}:
        before = _distances(given, references, rank)
        usual = float(np.median(before))
        rows = np.flatnonzero(before > max(2 * usual, least)).tolist()
        if not rows:
            continue
        # A case that is a reference itself is no longer its own nearest.
        after = np.array([_distances(profile.turned(rows, each), references, rank - 1) for each in turns])
        best, gains = after.min(axis=0), np.zeros(count)
        gains[rows] = before[rows] - best
        is_apart = apart(gains, Gap(least, per_range=0.5, doubt=least, family=0))[rows]
        fits = is_apart & (best < before[rows] / 2.5) & (best < 2.5 * usual + least / 3)
        simplest = (after <= 1.25 * best + least / 4).argmax(axis=0)
        found |= {rows[at]: turns[simplest[at]] for at in np.flatnonzero(fits)}
    mirrored = [row for row, turn in found.items() if not turn.moved and not turn.is_negation]
    if count < _FEWEST_FOR_MIRROR or len(mirrored) > max(few(count), count // 6):
        found = {row: turn for row, turn in found.items() if row not in mirrored}
    return found if 3 * len(found) <= count else {}


def described(turn: Turn, cohort: Cohort) -> str:
    """Such as "y and z swapped"."""
    if turn.moved:
        names = [cohort.channel(each) for each in turn.moved]
        return f"{' and '.join(names)} swapped" if len(names) == 2 else "the axes in another order"
    return " and ".join(map(cohort.channel, sorted(turn.flipped))) + " reversed"


def _turns(width: int) -> Iterator[Turn]:
    """The simplest first. Wider fields are no vectors, and are only negated."""
    same = tuple(range(width))
    yield from (Turn(same, (sign,) * width) for sign in (1, -1) if width > 3)
    if width <= 3:
        turns = [Turn(*each) for each in product(permutations(same), product((1, -1), repeat=width))]
        yield from sorted(
            turns, key=lambda each: (len(each.moved), 0.5 if each.is_negation else len(each.flipped))
        )


def _distances(cases: Floats, references: Floats, rank: int) -> Floats:
    return np.asarray(np.partition(cdist(cases, references), rank, axis=1)[:, rank])
