"""A guess at what the axes of arrays count, from the names that their file gives or else from their sizes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby

from typedflow.data.config.axes import CASE, CHANNEL, ROW, SPACE, TIME
from typedflow.data.drafting.choices import Choices

Shape = tuple[int, ...]
Names = tuple[str, ...]

_WORDS = {
    TIME: "t|(valid_|lead_)?times?|(time_?)?steps?|nt",
    CASE: "cases?|samples?|batch(es)?|runs?|members?|realizations?|ensemble|number|traj(ector(y|ies))?|sims?",
    ROW: "rows?|n?_?(nodes?|cells?|points?|faces?)|vertex|vertices",
    CHANNEL: "channels?|comp(onents?)?|var(iables?)?|fields?|features?|n?dims?|c",
}
# A vector, with pressure perhaps.
_USUAL_CHANNELS = 4
_MOST_CHANNELS = 32


def meaning_of(dimension: str) -> str:
    """What `axes` calls a dimension of a file."""
    word = re.sub(r"\W+", "_", re.sub(r"(?i)[-_ ]?coord\w*[-_ ]?", "", dimension) or dimension).strip("_")
    if meant := next((name for name, forms in _WORDS.items() if re.fullmatch(forms, word.lower())), None):
        return meant
    if word.lower() in SPACE:
        return word.lower()
    return word if word.isidentifier() and word not in ("history", "horizon") else f"axis_{word}"


def guessed_axes(
    shape: Shape, known: Mapping[str, int], others: Sequence[Shape], has_cases: bool, choices: Choices
) -> Names | None:
    """The axis names of a file's main array, or None if no name fits one of its axes.

    Args:
        shape: The array's shape.
        known: The sizes of "row", "time", "x", "y" and "z", where coordinates show them.
        others: The shapes of the other arrays.
        has_cases: Whether it is likely to hold several cases.
        choices: The user's flags.
    """
    guess = _Guess(shape, known, others, has_cases, choices.time)
    for rule in (
        _name_by_coordinates,
        _name_short_channels,
        _name_square,
        _name_cases,
        _name_leading_channels,
        _name_time,
        _name_remaining_space,
        _name_remaining_channels,
    ):
        rule(guess)
    return None if guess.free else tuple(guess.names[at] for at in range(len(shape)))


@dataclass
class _Guess:
    shape: Shape
    known: Mapping[str, int]
    others: Sequence[Shape]
    has_cases: bool
    wants_time: bool | None
    names: dict[int, str] = field(default_factory=dict)
    """The names that are settled so far, by the axes' places."""

    @property
    def free(self) -> list[int]:
        return [at for at in range(len(self.shape)) if at not in self.names]

    @property
    def has_time(self) -> bool:
        return TIME in self.names.values()

    @property
    def has_space(self) -> bool:
        return not {ROW, *SPACE}.isdisjoint(self.names.values())

    @property
    def spare(self) -> int:
        """How many free axes may count other things. One is kept for space, until that has any."""
        return len(self.free) - (not self.has_space)


def _name_by_coordinates(guess: _Guess) -> None:
    for name in filter(guess.known.__contains__, (*reversed(SPACE), ROW, TIME)):
        # Some solvers list one time more than they save.
        sizes = {guess.known[name], guess.known[name] - (name == TIME)} - {1}
        if fitting := [at for at in guess.free if guess.shape[at] in sizes]:
            guess.names[fitting[-1]] = name


def _name_short_channels(guess: _Guess) -> None:
    """An axis of one entry, unless it may be that of a lone case, and a short last axis."""
    guess.names |= {at: CHANNEL for at in guess.free if guess.shape[at] == 1 and (at or not guess.has_cases)}
    last = len(guess.shape) - 1
    if last and last in guess.free and guess.spare > 0 and guess.shape[last] <= _USUAL_CHANNELS:
        guess.names[last] = CHANNEL


def _name_square(guess: _Guess) -> None:
    """Without coordinates, neighbouring axes of one size are a grid's."""
    runs = [list(run) for _, run in groupby(guess.free, guess.shape.__getitem__)]
    square = max(runs, key=len, default=[])[-len(SPACE) :]
    if not guess.has_space and len(square) > 1 and guess.shape[square[0]] > _USUAL_CHANNELS:
        guess.names |= dict(zip(square, SPACE, strict=False))


def _name_cases(guess: _Guess) -> None:
    # With its times and places known, a long first axis can count nothing else.
    is_evident = guess.has_space and guess.has_time and 0 in guess.free and guess.shape[0] > _USUAL_CHANNELS
    kept_for_time = bool(guess.wants_time and not guess.has_time)
    if (guess.has_cases or is_evident) and guess.spare > kept_for_time:
        guess.names[guess.free[0]] = CASE


def _name_leading_channels(guess: _Guess) -> None:
    if guess.spare > 0 and guess.shape[guess.free[0]] <= _USUAL_CHANNELS and not guess.wants_time:
        guess.names[guess.free[0]] = CHANNEL


def _name_time(guess: _Guess) -> None:
    if guess.spare <= 0 or guess.has_time:
        return
    shape, free = guess.shape, guess.free
    # An initial state or a coefficient has the trajectory's shape without its time.
    lacked = [at for at in free if shape[:at] + shape[at + 1 :] in guess.others and shape[at] > 2]
    is_likely = (lacked or guess.has_space or len(free) >= len(SPACE)) and guess.wants_time is None
    is_no_space = (guess.has_space and bool(guess.known)) or len(free) > len(SPACE)
    if is_likely or is_no_space or guess.wants_time:
        guess.names[(lacked or free)[0]] = TIME


def _name_remaining_space(guess: _Guess) -> None:
    """Unless coordinates, or a square beside the time, have settled which axes are space."""
    has_coordinates = guess.known.keys() & {ROW, *SPACE} & {*guess.names.values()}
    if not has_coordinates and not (guess.has_space and guess.has_time):
        spatial = sorted([*guess.free, *(at for at, name in guess.names.items() if name in SPACE)])
        guess.names |= dict(zip(spatial, SPACE, strict=False))


def _name_remaining_channels(guess: _Guess) -> None:
    guess.names |= {at: CHANNEL for at in guess.free if guess.shape[at] <= _MOST_CHANNELS}


def axes_beside(shape: Shape, main: Mapping[str, int]) -> Names | None:
    """The axis names of an array beside the main one. The axes that they share are in the same order."""
    shared = [name for name in main if name != CHANNEL]
    readings = []
    for count in range(min(len(shape), len(shared)) + 1):
        for own in combinations(range(len(shape)), count):
            for names in combinations(shared, count):
                channels = math.prod(size for at, size in enumerate(shape) if at not in own)
                if [shape[at] for at in own] == [main[name] for name in names] and channels <= _MOST_CHANNELS:
                    named = dict(zip(own, names, strict=True))
                    readings.append(tuple(named.get(at, CHANNEL) for at in range(len(shape))))
    space = set(shared) - {CASE, TIME}
    return max(
        readings, key=lambda each: (space <= {*each}, CASE in each, -each.count(CHANNEL)), default=None
    )
