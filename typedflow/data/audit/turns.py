"""Cases that are like the others once their axes are swapped or their signs flipped.

Another family of shapes is far from the rest too, but no such turn brings it among them.
"""

from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from typedflow.data.audit.circumstances import Circumstances
from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import FEWEST_CASES, Gap, few, stand_apart
from typedflow.data.audit.sketch import MEDIAN, SAMPLED_ROWS, Indices, sampled_rows
from typedflow.data.formats.protocol import Floats

_REFERENCES = 40
# A mirror image is also what the other sign of an angle gives, so few cases do not show that it is rare.
_FEWEST_FOR_MIRROR = 8
_FEWEST_FOR_FAMILIES = 20


class Turn(NamedTuple):
    order: tuple[int, ...]
    signs: tuple[int, ...]

    @classmethod
    def none(cls, width: int) -> "Turn":
        return cls(tuple(range(width)), (1,) * width)

    @property
    def moved(self) -> list[int]:
        return [at for at, source in enumerate(self.order) if at != source]

    @property
    def flipped(self) -> list[int]:
        return sorted(source for source, sign in zip(self.order, self.signs, strict=True) if sign < 0)

    def negates(self, cohort: Cohort) -> bool:
        """Whether it is a field's other sign convention."""
        return cohort.field.role != "position" and not self.moved and len(self.flipped) == len(self.order)

    def finding(self, cohort: Cohort, row: int, witness: str = "") -> CaseFinding:
        names = " and ".join(map(cohort.channel, self.moved or self.flipped))
        is_shape = cohort.field.role == "position"
        if self.moved:
            change = f"{names} swapped" if len(self.moved) == 2 else "its axes in another order"
            question = "Was it exported with other axes?"
        elif self.negates(cohort):
            change, question = "its sign flipped", "Has it another convention?"
        else:
            change = f"{names} reversed"
            question = "Is it mirrored or turned round?" if is_shape else "Is a sign flipped?"
        message = f"It is like the others only with {change}{witness}. {question}"
        return cohort.finding(row, "axes" if self.moved or is_shape else "sign", message)


class Profile(NamedTuple):
    """Numbers of about 1, as `[cases, channels, numbers]`."""

    even: Floats
    """Those that a flip of their channel leaves as they are."""
    odd: Floats

    @classmethod
    def of(cls, cohort: Cohort, from_zero: bool = True) -> "Profile":
        """How the values are distributed, whatever their scale."""
        upper, lower = cohort.quantiles[..., :MEDIAN:-1], cohort.quantiles[..., :MEDIAN]
        median = cohort.quantiles[..., MEDIAN, None]
        if cohort.field.role == "position":
            # Unlike quantiles, bounds do not depend on where a mesh is fine.
            upper = np.dstack([cohort.high, cohort.high, upper[..., 1:]])
            lower = np.dstack([cohort.low, cohort.low, lower[..., 1:]])
        middles = np.dstack([(upper + lower) / 2, median]) - median * (not from_zero)
        widths = (upper - lower) / 2
        scale = lengths(np.dstack([widths, middles]).reshape(len(cohort), -1))[:, None, None]
        return cls(*(each / np.where(scale > 0, scale, 1) for each in (widths, middles)))

    def with_odd(self, numbers: Floats) -> "Profile":
        return Profile(self.even, np.dstack([self.odd, numbers]))

    def turned(self, rows: Indices, turn: Turn) -> Floats:
        odd = self.odd[rows][:, turn.order] * np.array(turn.signs)[:, None]
        return np.dstack([self.even[rows][:, turn.order], odd]).reshape(len(odd), -1)


def turned_cases(cohort: Cohort, around: Circumstances, profile: Profile, least: float) -> dict[int, Turn]:
    """By row, the simplest turn that takes a case at least `least` nearer, and right among the others."""
    if (count := len(cohort)) < FEWEST_CASES:
        return {}
    others = min(count, _REFERENCES) - 1
    # The distance to half of the cases finds a mistake that many share, and to a few, one in a small family.
    found = _turned_among(cohort, profile, least, rank=(others - 1) // 2)
    if count >= _FEWEST_FOR_FAMILIES:
        found = _turned_among(cohort, profile, least, rank=others // 7) | found
    mirrored = [row for row, turn in found.items() if not (turn.moved or turn.negates(cohort))]
    if count < _FEWEST_FOR_MIRROR or len(mirrored) > max(few(count), count // 6):
        found = {row: turn for row, turn in found.items() if row not in mirrored}
    explained = around.explains(cohort, np.isin(np.arange(count), list(found)))
    is_rare = 3 * len(found) <= count
    return {row: turn for row, turn in found.items() if is_rare and (turn.moved or not explained[row])}


def _turned_among(cohort: Cohort, profile: Profile, least: float, rank: int) -> dict[int, Turn]:
    (same, *turns), count = _turns(cohort), len(cohort)
    chosen = sampled_rows(count, _REFERENCES)
    references = profile.turned(chosen, same)

    def distances(rows: Indices, turn: Turn) -> Floats:
        to_all = np.where(rows[:, None] == chosen, np.inf, cdist(profile.turned(rows, turn), references))
        return np.asarray(np.partition(to_all, rank, axis=1)[:, rank])

    before = distances(np.arange(count), same)
    # The others must agree. A few cases, or a few rows, may do so by chance.
    usual = float(np.quantile(before, 0.55, method="lower"))
    noise = np.where(cohort.rows > 2, 1.5 / np.sqrt(np.minimum(cohort.rows, SAMPLED_ROWS)), np.inf)
    rows = np.flatnonzero(before > np.maximum((2.5 + 18 / count) * usual, least + noise))
    if not len(rows):
        return {}
    after = np.array([distances(rows, each) for each in turns])
    best, gains = after.min(axis=0), np.zeros(count)
    gains[rows] = before[rows] - best
    # Cases that are not quite far enough to be tried show whether the far ones are only the end of a sweep.
    gains = np.maximum(gains, np.minimum(before, np.quantile(np.delete(before, rows), 0.9)) - usual)
    is_apart = stand_apart(gains, Gap(least, per_range=1.5, doubt=least, family=0))[rows]
    fits = is_apart & (best < before[rows] / 2.5) & (best < (1.7 + 4 / count) * usual + 0.02)
    simplest = (after <= 1.25 * best + least / 4).argmax(axis=0)
    return {int(rows[at]): turns[simplest[at]] for at in np.flatnonzero(fits)}


def _turns(cohort: Cohort) -> list[Turn]:
    """The simplest first."""
    return sorted(
        _all_turns(cohort.field.width),
        key=lambda each: (len(each.moved), 0.5 if each.negates(cohort) else len(each.flipped)),
    )


def _all_turns(width: int) -> Iterator[Turn]:
    """Wider fields are no vectors, and are only negated."""
    if width > 3:
        return (Turn(tuple(range(width)), (sign,) * width) for sign in (1, -1))
    return (Turn(*each) for each in product(permutations(range(width)), product((1, -1), repeat=width)))
