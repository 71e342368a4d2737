"""Recognizing trajectories that have time steps in common, by one digest for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.data.splits import Splits, held_out_cases
from typedflow.data.statistics.moments import step_blocks
from typedflow.specs.fields import SampleField

Digests = NDArray[np.uint64]

# Steps that many cases share, as at a common start, must not hide the one case that shares the rest too.
_CANDIDATES = 3
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Overlap(NamedTuple):
    case: str
    other: str
    """Of another split."""
    steps: range
    """From the first to the last of the steps of `case` that `other` has too."""
    other_steps: range
    is_piece: bool
    """Whether they agree wherever both have steps, as two pieces of one run do."""
    sharers: int
    """How many cases have most of those steps."""


def step_digests(
    run: Mapping[str, NDArray[Any]], fields: Mapping[str, SampleField], keys: Sequence[str]
) -> Digests:
    """One digest for each time step of `keys`, whose arrays in `run` are `[rows, steps, channels]`.

    A store shuffles each case differently, so a row is told by its position and not by its number.
    """
    positions = {fields[key].domain: run[key] for key in run if fields[key].role == "position"}
    digests = np.zeros(run[keys[0]].shape[1], np.uint64)
    for key in keys:
        values, points = run[key], positions.get(fields[key].domain, np.zeros((1, 1, 1), np.float32))
        still = _places(points) if points.shape[1] == 1 else None
        for block in step_blocks(values):
            places = _places(points[:, block]) if still is None else still
            for channel in _bits(values[:, block]).T:
                digests[block] = digests[block] * _ODD + (channel * places).sum(axis=1)
    return digests


def overlaps(trajectories: Mapping[str, Digests], splits: Splits, may_overlap: bool) -> Iterator[Overlap]:
    """For each held-out case, where it changes as a case of an earlier split does.

    Equal states alone are no sign, as many cases start or end at rest.
    """
    split_of = held_out_cases(splits) | dict.fromkeys(splits["train"], "")
    cases = sorted((case for case in trajectories if case in split_of), key=split_of.__getitem__)
    if not cases or not split_of[cases[-1]]:
        return
    changes, steps = zip(*(_changes(trajectories[case]) for case in cases), strict=True)
    owners, all_steps = np.repeat(np.arange(len(cases)), [*map(len, steps)]), np.concatenate(steps)
    known, firsts, counts = np.unique(np.concatenate(changes), return_index=True, return_counts=True)
    for case, own_changes, own_steps in zip(cases, changes, steps, strict=True):
        if not split_of[case]:
            continue
        at = known.searchsorted(own_changes)
        places = zip(owners[firsts[at]].tolist(), (all_steps[firsts[at]] - own_steps).tolist(), strict=True)
        apart = {"", *([] if may_overlap else split_of.values())} - {split_of[case]}
        hits = Counter(each for each in places if split_of[cases[each[0]]] in apart)
        for (owner, offset), _ in hits.most_common(_CANDIDATES):
            own, other = trajectories[case], trajectories[cases[owner]]
            both = np.arange(max(0, -offset), min(len(own), len(other) - offset))
            equal = own[both] == other[both + offset]
            first, last = both[equal][[0, -1]].tolist()
            shared = range(first, last + 1), range(first + offset, last + offset + 1)
            sharers = int(np.median(counts[at][owners[firsts[at]] == owner]))
            yield Overlap(case, cases[owner], *shared, bool(equal.all()), sharers)


def _changes(digests: Digests) -> tuple[Digests, NDArray[np.intp]]:
    """A number for each change from one state to another, and the step at which it first happens."""
    steps = np.flatnonzero(digests[1:] != digests[:-1])
    changes, firsts = np.unique(_mixed(digests[steps]) + digests[steps + 1], return_index=True)
    return changes, steps[firsts]


def _places(points: NDArray[Any]) -> Digests:
    """`[steps, rows]`: an odd number for each position."""
    places = np.ones(points.shape[1::-1], np.uint64)
    for coordinate in _bits(points).T:
        places = _mixed(places + coordinate)
    return places | np.uint64(1)


def _mixed(numbers: Digests) -> Digests:
    spread = numbers * _ODD
    return np.asarray((spread ^ (spread >> np.uint64(32))) * _ODD, np.uint64)


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")
