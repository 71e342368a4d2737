"""A guess at what the axes of arrays count, from the names that their file gives or else from their sizes."""

import math
import re
from collections.abc import Mapping, Sequence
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
    """For a file's main array, or None if some axis can count nothing.

    Args:
        shape: The array's.
        known: The sizes of "row", "time", "x", "y" and "z", where coordinates show them.
        others: The shapes of the other arrays.
        has_cases: Whether it is likely to hold several cases.
        choices: The user's.
    """
    names: dict[int, str] = {}

    def free() -> list[int]:
        return [at for at in range(len(shape)) if at not in names]

    for name in (*reversed(SPACE), ROW, TIME):
        # Some solvers list one time more than they save.
        sizes = {known[name], known[name] - (name == TIME)} if name in known else ()
        if fitting := [at for at in free() if shape[at] in sizes and shape[at] > 1]:
            names[fitting[-1]] = name
    is_placed = bool(set(names.values()) - {TIME})
    names |= {at: CHANNEL for at in free() if shape[at] == 1 and (at or not has_cases)}
    if (last := len(shape) - 1) in free()[1 - is_placed :] and last and shape[last] <= _USUAL_CHANNELS:
        names[last] = CHANNEL
    if not is_placed:
        runs = [list(run) for _, run in groupby(free(), shape.__getitem__)]
        square = max(runs, key=len, default=[])[-len(SPACE) :]
        if is_placed := len(square) > 1 and shape[square[0]] > _USUAL_CHANNELS:
            names |= dict(zip(square, SPACE, strict=False))
    spare = len(free()) - (not is_placed)
    # With its times and places known, a long first axis can count nothing else.
    has_cases |= is_placed and TIME in names.values() and 0 in free() and shape[0] > _USUAL_CHANNELS
    if has_cases and spare > bool(choices.time and TIME not in names.values()):
        names[free()[0]] = CASE
    if len(left := free()) > (not is_placed) and shape[left[0]] <= _USUAL_CHANNELS and not choices.time:
        names[left[0]] = CHANNEL
    if len(left := free()) > (not is_placed) and TIME not in names.values():
        # An initial state or a coefficient has the trajectory's shape without its time.
        lacked = [at for at in left if shape[:at] + shape[at + 1 :] in others and shape[at] > 2]
        is_likely = (lacked or is_placed or len(left) >= len(SPACE)) and choices.time is None
        if is_likely or choices.time or (is_placed and bool(known)) or len(left) > len(SPACE):
            names[(lacked or left)[0]] = TIME
    if not known.keys() & {ROW, *SPACE} & {*names.values()}:
        spatial = sorted([*free(), *(at for at, name in names.items() if name in SPACE)])
        if not is_placed or TIME not in names.values():
            names |= dict(zip(spatial, SPACE, strict=False))
    names |= {at: CHANNEL for at in free() if shape[at] <= _MOST_CHANNELS}
    return None if free() else tuple(names[at] for at in range(len(shape)))


def axes_beside(shape: Shape, main: Mapping[str, int]) -> Names | None:
    """For an array beside the main one, whose axes have these sizes. Any that it shares are in order."""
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
