"""Lists of numbers that differ in length, such as the corners of faces, as two arrays."""

from functools import cached_property

import numpy as np

from typedflow.data.geometry.cells import Indices


class Lists:
    def __init__(self, offsets: Indices, members: Indices) -> None:
        """`offsets` has where each list starts among `members`, and then their end."""
        self.offsets = offsets
        self.members = members

    @staticmethod
    def of_sizes(sizes: Indices, members: Indices) -> "Lists":
        return Lists(np.concatenate([[0], sizes.cumsum()]), members)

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
        sizes = self.sizes[chosen]
        places: Indices = np.arange(sizes.sum()) + (self.offsets[chosen] + sizes - sizes.cumsum()).repeat(
            sizes
        )
        return places
