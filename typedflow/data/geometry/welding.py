"""Which points of a mesh are copies of one, which a format or a cut into parts has made."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from typedflow.data.geometry.cells import Indices, Mask


class Origins(NamedTuple):
    """For each point of a mesh, where it is from."""

    parts: Indices
    """The number of its part. Within one part, the file's own numbers tell which points are one."""
    numbers: Indices
    """The file's number for it, or -1 if that tells nothing, so that its place must."""
    is_declared: Mask
    """Whether those are a solver's numbers for its whole mesh, so that no merge can have left copies."""
    is_ghost: Mask

    def only(self, points: Indices) -> "Origins":
        return Origins._make(each[points] for each in self)


def welded(origins: Origins, places: Indices, facing: Callable[[], Indices]) -> tuple[Indices, Mask]:
    """A number for each point that it shares with its copies, and the points for which that is in doubt.

    Args:
        origins: Where each point is from.
        places: For each point, a number that it shares with those at its place.
        facing: Gives the corners, as `[2, corners]`, at which two facets lie on each other.
    """
    count, is_ghost = len(places), origins.is_ghost
    parts = 2 * origins.parts + is_ghost
    own = _together(origins.parts, np.where(origins.numbers < 0, -1 - places, origins.numbers))
    in_part, at_place = _together(parts, places), _together(places)
    is_shared = _among(places, parts != parts[at_place])
    # A part has two points at one place on the two sides of a crack. Only facets tell which goes with which.
    is_cracked = (
        is_shared & _among(places, own != own[in_part]) & (np.bincount(places, ~is_ghost)[places] > 1)
    )
    is_plain = is_shared & ~is_cracked
    links = [np.stack([np.arange(count), each]) for each in (own, np.where(is_plain, at_place, own))]
    if is_cracked.any():
        first, second = corners = facing()
        links.append(corners[:, is_cracked[first] & (parts[first] != parts[second])])
    nodes = components(np.concatenate(links, axis=1), count)
    closes_crack = ~is_ghost & (own != own[_together(parts, nodes)])
    is_joined = _among(nodes, parts != parts[_together(nodes)])
    is_stranded = ~np.where(is_ghost, is_joined, _among(in_part, is_joined))
    return nodes, is_cracked & (closes_crack | is_stranded)


def components(pairs: Indices, count: int) -> Indices:
    """The number of the connected component of each of `count` nodes, which `[2, links]` pairs join."""
    links = coo_array((np.ones(pairs.shape[1], bool), (pairs[0], pairs[1])), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _together(*labels: Indices) -> Indices:
    """For each point, the first that has all the same labels."""
    order = np.lexsort(labels)
    is_new = np.ones(len(order), bool)
    is_new[1:] = np.any([np.diff(each[order]) != 0 for each in labels], axis=0)
    firsts = np.empty_like(order)
    firsts[order] = order[is_new][is_new.cumsum() - 1]
    return firsts


def _among(groups: Indices, is_so: Mask) -> Mask:
    """For each point, whether any of its group is so."""
    return np.bincount(groups, is_so)[groups] > 0
