"""Lists of numbers that differ in length, such as the corners of faces, as two arrays."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from typedflow.data.geometry.cells import Indices


class Lists:
    def __init__(self, offsets: Indices, members: Indices) -> None:
        """`offsets` has where each list starts among `members`, and then their end."""
        self.offsets = offsets
        self.members = members

    @staticmethod
    def of_sizes(sizes: Indices, members: Indices) -> "Lists":
        return Lists(np.concatenate([[0], sizes.cumsum()]), members)

    @staticmethod
    def joined(parts: Sequence["Lists"]) -> "Lists":
        if len(parts) == 1:
            return parts[0]
        sizes, members = zip(*((each.sizes, each.members) for each in parts), strict=True)
        return Lists.of_sizes(np.concatenate(sizes), np.concatenate(members))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, chosen: Indices) -> "Lists":
        return Lists.of_sizes(self.sizes[chosen], self.members[self.places(chosen)])

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> Indices:
        """The list of each member."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def following(self) -> Indices:
        """The place of the next member, if each list is a ring."""
        places = np.arange(1, len(self.members) + 1)
        places[self.offsets[1:] - 1] = self.offsets[:-1]
        return places

    def places(self, chosen: Indices) -> Indices:
        """Where the members of some lists lie."""
        return spans(self.offsets[chosen], self.sizes[chosen])

    def turned(self, is_turned: NDArray[np.bool_]) -> "Lists":
        """With some of the lists backwards. That winds a face the other way."""
        places = np.arange(len(self.members))
        mirrored = (self.offsets[:-1] + self.offsets[1:] - 1).repeat(self.sizes) - places
        return Lists(self.offsets, self.members[np.where(is_turned.repeat(self.sizes), mirrored, places)])

    def united(self, counts: Indices) -> "Lists":
        """For each run of so many lists, their distinct members in rising order. None may be negative."""
        owners, bound = (
            np.arange(len(counts)).repeat(counts).repeat(self.sizes),
            self.members.max(initial=0) + 1,
        )
        pairs = np.sort(owners * bound + self.members)
        owners, members = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], bound)
        return Lists.of_sizes(np.bincount(owners, minlength=len(counts)), members)


def spans(starts: Indices, sizes: Indices) -> Indices:
    """The ranges that begin at `starts`, one after the other."""
    return np.asarray(np.arange(sizes.sum()) + (starts - (sizes.cumsum() - sizes)).repeat(sizes))


def rings(edges: Indices, counts: Indices) -> Indices | None:
    """The corners of polygons of so many `[edges, 2]` each, or None unless each is one closed loop.

    All are walked round at once, in the direction of their first edges.
    """
    ends, polygons = edges.ravel(), np.arange(len(counts)).repeat(2 * counts)
    first, second = np.lexsort((ends, polygons)).reshape(-1, 2).T
    meeting = np.empty(len(ends), np.int64)
    meeting[first], meeting[second] = second, first
    starts = counts.cumsum() - counts
    walked, at, going = np.empty(len(edges), np.int64), 2 * starts, np.arange(len(counts))
    for step in range(counts.max(initial=0)):
        at, going = at[counts[going] > step], going[counts[going] > step]
        walked[starts[going] + step] = at
        # The two ends of an edge differ in the last bit of their places.
        at = meeting[at ^ 1]
    is_closed = (ends[first] == ends[second]).all() and np.bincount(walked // 2).max(initial=0) <= 1
    return ends[walked] if is_closed else None
