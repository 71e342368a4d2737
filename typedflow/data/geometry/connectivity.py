"""Which points of a mesh an edge joins, and which cells a facet."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray
from scipy.spatial import KDTree

from typedflow.data.edges import Pairs, distinct_pairs
from typedflow.data.geometry.cell_parts import CellParts, Facets
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists
from typedflow.data.geometry.seams import seam_among
from typedflow.data.geometry.welding import Origins, components, welded
from typedflow.schema.errors import DataError

OTHER_EDGES = 'Write "edges: {nearest: 8}" under "graph", or give the edges in a file of their own.'
# As a share of the shortest edge. Blocks that are written one by one round their common points differently.
_SAME_PLACE = 1e-3
# As a share of the way to the second nearest point. A patch may have another precision than its volume.
_SAME_POINT = 0.1


class _Keyed(NamedTuple):
    """Facets, each with 128 bits that depend on the set of its corners alone."""

    facets: list[Facets]
    cells: Indices
    keys: NDArray[np.uint64]

    def without(self, numbers: Indices) -> list[Facets]:
        is_kept = np.ones(len(self.cells), bool)
        is_kept[numbers] = False
        masks = np.split(is_kept, np.cumsum([len(each.cells) for each in self.facets]))
        return [each.only(mask) for each, mask in zip(self.facets, masks, strict=False)]

    def corners(self) -> Lists:
        sizes = np.repeat(
            [each.corners.shape[1] for each in self.facets], [len(each.cells) for each in self.facets]
        )
        return Lists.of_sizes(sizes, np.concatenate([each.corners.ravel() for each in self.facets]))


class Connectivity:
    def __init__(self, data: pyvista.DataSet, origins: Callable[[], Origins]) -> None:
        self._given_origins = origins
        self._points, self._parts, self._cell_count = (
            np.array(data.points, np.float64),
            CellParts(data),
            data.n_cells,
        )
        if not np.isfinite(self._points).all():
            raise DataError("has points that are NaN or infinite. Export it again.")
        self._edges = distinct_pairs(*self._parts.edges())

    @cached_property
    def places(self) -> Indices:
        """For each point, a number that it shares with those at its place."""
        lengths = np.linalg.norm(self._points[self._edges[0]] - self._points[self._edges[1]], axis=1)
        reach = _SAME_PLACE * lengths[lengths > 0].min() if lengths.any() else 0
        tree = KDTree(self._points, balanced_tree=False, compact_nodes=False)
        return components(tree.query_pairs(reach, output_type="ndarray").T, len(self._points))

    @cached_property
    def nodes(self) -> Indices:
        """For each point, a number that it shares with its copies. The sides of a crack have two."""
        origins, count = self._origins, len(self._points)
        if (
            not origins.parts.any()
            and not origins.is_ghost.any()
            and (origins.numbers == np.arange(count)).all()
        ):
            return np.arange(count)
        nodes, is_in_doubt = welded(origins, self.places, self._facing_corners)
        if is_in_doubt.any():
            raise DataError(
                f"{_near(self._points[is_in_doubt.argmax()])}, blocks or partitions meet at a crack or "
                "a thin wall, and the file does not tell which of their points are one. Export it as one "
                "piece, or give the edges in a file of their own."
            )
        return nodes

    def node_pairs(self) -> Pairs:
        self._require_edges()
        # A point in the middle of another cell's edge is joined by those of its own cells.
        if self._bodies.any():
            keyed = self._keyed(self._parts.facets(), self.nodes)
            self._require_no_seam(keyed.without(_twins(keyed.keys)), within_bodies=False)
        return distinct_pairs(*self.nodes[self._edges])

    def cell_pairs(self) -> Pairs:
        """A cell that is itself a facet of another, as a patch's face is, counts as that one's neighbour."""
        self._require_edges()
        keyed = self._all_facets(self.nodes)
        twins = _twins(keyed.keys)
        self._require_no_seam([each for each in keyed.without(twins) if not each.is_cell], within_bodies=True)
        return distinct_pairs(*keyed.cells[twins])

    def points_on(self, patch: pyvista.DataSet) -> NDArray[np.bool]:
        return np.isin(self.places, self._places_of(patch))

    def cells_on(self, patch: pyvista.DataSet) -> NDArray[np.bool]:
        """Which cells are among the patch's cells, or have one of those as a facet."""
        own, found = self._placed_facets, np.zeros(self._cell_count, bool)
        wanted = self._keyed(CellParts(patch).as_facets(), self._places_of(patch)).keys
        found[own.cells[np.isin(own.keys[0], wanted[0]) & np.isin(own.keys[1], wanted[1])]] = True
        return found

    def _places_of(self, other: pyvista.DataSet) -> Indices:
        """The `places` at which another mesh's points lie. The number after the last stands for none."""
        distances, nearest = map(np.asarray, self._tree.query(other.points, 2))
        return np.where(distances[:, 0] <= _SAME_POINT * distances[:, 1], nearest[:, 0], self._tree.n)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points[np.unique(self.places, return_index=True)[1]])

    @cached_property
    def _origins(self) -> Origins:
        """A part whose cells have no point in common was written cell by cell, whatever its format."""
        origins = self._given_origins()
        is_knit = np.bincount(origins.parts, self._parts.uses() > 1)[origins.parts] > 0
        return origins._replace(numbers=np.where(is_knit | origins.is_declared, origins.numbers, -1))

    @cached_property
    def _bodies(self) -> Indices:
        """For each point, the number of the connected part that it belongs to."""
        return components(self.nodes[self._edges], self.nodes.max() + 1)[self.nodes]

    @cached_property
    def _placed_facets(self) -> _Keyed:
        return self._all_facets(self.places)

    def _all_facets(self, numbers: Indices) -> _Keyed:
        return self._keyed([*self._parts.facets(), *self._parts.as_facets()], numbers)

    def _facing_corners(self) -> Indices:
        keyed, count = self._placed_facets, len(self._points)
        corners, sides = keyed.corners(), []
        for facets in _twins(keyed.keys):
            own = corners[facets]
            firsts = np.unique(own.owners * count + self.places[own.members], return_index=True)[1]
            sides.append(own.members[firsts])
        return np.stack(sides)

    @cached_property
    def _codes(self) -> NDArray[np.uint64]:
        return np.random.default_rng(0).integers(2**64, size=(2, len(self._points) + 1), dtype=np.uint64)

    def _keyed(self, facets: Iterable[Facets], places: Indices) -> _Keyed:
        kept, keys = [], [np.empty((2, 0), np.uint64)]
        for each in facets:
            corners = np.sort(places[each.corners], axis=1)
            # A wedge may be written as a hexahedron that names points twice. Its collapsed face is none.
            is_new = np.diff(corners, axis=1, prepend=-1) > 0
            is_whole = is_new.sum(axis=1) > each.dimension
            kept.append(each.only(is_whole))
            keys.append(np.stack([(codes[corners] * is_new).sum(axis=1)[is_whole] for codes in self._codes]))
        cells = np.concatenate([np.empty(0, np.int64), *(each.cells for each in kept)])
        return _Keyed(kept, cells, np.concatenate(keys, axis=1))

    def _require_edges(self) -> None:
        if not self._edges.size:
            raise DataError(f"has points, but no cells that join them. {OTHER_EDGES}")

    def _require_no_seam(self, alone: list[Facets], within_bodies: bool) -> None:
        alone = self._without_cracks(alone) if alone else alone
        place = seam_among(alone, self._points, self._parts.middles(), self._bodies, within_bodies)
        if place is not None:
            raise DataError(
                f"{_near(place)}, cells touch without sharing their points, so the mesh does not tell which "
                f"are neighbours. {OTHER_EDGES}"
            )

    def _without_cracks(self, alone: list[Facets]) -> list[Facets]:
        """Two facets that lie exactly on each other are the sides of a crack, if they are of one body."""
        keyed = self._keyed(alone, self.places)
        twins, corners = _twins(keyed.keys), keyed.corners()
        first, second = corners.members[corners.offsets[twins]]
        is_in_doubt = (self._bodies[first] != self._bodies[second]) & ~self._origins.is_declared[first]
        if is_in_doubt.any():
            raise DataError(
                f"{_near(self._points[first[is_in_doubt.argmax()]])}, two bodies touch that have points "
                "at the same places, but none in common. If they are one mesh, merge those points, as "
                "PyVista's clean() does. If not, give the edges in a file of their own."
            )
        return keyed.without(twins)


def _near(place: NDArray[np.float64]) -> str:
    return f"near ({', '.join(f'{each:.6g}' for each in place)})"


def _twins(keys: NDArray[np.uint64]) -> Indices:
    """`[2, pairs]` of the facets that have the same key. More than two do where sheets meet."""
    order = keys[0].argsort()
    keys, parts = keys[:, order], [np.empty((2, 0), np.int64)]
    at, gap = np.flatnonzero(keys[0, 1:] == keys[0, :-1]), 1
    while len(at):
        same = at[keys[1, at] == keys[1, at + gap]]
        parts.append(order[np.stack([same, same + gap])])
        at, gap = at[at + gap + 1 < len(order)], gap + 1
        at = at[keys[0, at] == keys[0, at + gap]]
    return np.concatenate(parts, axis=1)
