"""Which points of a mesh an edge joins, and which cells a facet. Points at one place count as one."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from typedflow.data.edges import Pairs, distinct_pairs
from typedflow.data.geometry.cell_parts import CellParts, Facets
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.seams import seam_among
from typedflow.schema.errors import DataError

OTHER_EDGES = 'Write "edges: {nearest: 8}" under "graph", or give the edges in a file of their own.'
# Of the shortest edge. Blocks that are written one by one round their common points differently.
_SAME_PLACE = 1e-3
# Of the way to the second nearest point. A patch may have another precision than its volume.
_SAME_POINT = 0.1


class _Keyed(NamedTuple):
    """Facets, each with 128 bits that depend on the set of its corners alone."""

    facets: list[Facets]
    cells: Indices
    keys: NDArray[np.uint64]


class Connectivity:
    def __init__(self, data: pyvista.DataSet) -> None:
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
        return _components(tree.query_pairs(reach, output_type="ndarray").T, len(self._points))

    def place_pairs(self) -> Pairs:
        self._require_edges()
        pairs = distinct_pairs(*self.places[self._edges])
        # A point in the middle of another cell's edge is joined by those of its own cells.
        if (bodies := _components(pairs, self.places.max() + 1)).any():
            facets = self._shared(self._keyed(self._parts.facets(), self.places))[1]
            self._require_no_seam(facets, bodies, within_bodies=False)
        return pairs

    def cell_pairs(self) -> Pairs:
        """A cell that is itself a facet of another, as a patch's face is, counts as that one's neighbour."""
        self._require_edges()
        pairs, facets = self._shared(self._all_facets)
        bodies = _components(self.places[self._edges], self.places.max() + 1)
        self._require_no_seam([each for each in facets if not each.is_cell], bodies, within_bodies=True)
        return pairs

    def points_on(self, patch: pyvista.DataSet) -> NDArray[np.bool]:
        return np.isin(self.places, self._places_of(patch))

    def cells_on(self, patch: pyvista.DataSet) -> NDArray[np.bool]:
        """Those that are among the patch's cells, or have one for a facet."""
        own, found = self._all_facets, np.zeros(self._cell_count, bool)
        wanted = self._keyed(CellParts(patch).as_facets(), self._places_of(patch)).keys
        found[own.cells[np.isin(own.keys[0], wanted[0]) & np.isin(own.keys[1], wanted[1])]] = True
        return found

    def _places_of(self, other: pyvista.DataSet) -> Indices:
        """Those of another mesh's points. The number after the last stands for none."""
        distances, nearest = map(np.asarray, self._tree.query(other.points, 2))
        return np.where(distances[:, 0] <= _SAME_POINT * distances[:, 1], nearest[:, 0], self._tree.n)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points[np.unique(self.places, return_index=True)[1]])

    @cached_property
    def _all_facets(self) -> _Keyed:
        return self._keyed([*self._parts.facets(), *self._parts.as_facets()], self.places)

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

    def _shared(self, keyed: _Keyed) -> tuple[Pairs, list[Facets]]:
        """The cells that share a facet, and the facets that only one cell has."""
        order = keyed.keys[0].argsort()
        keys, is_alone, parts = keyed.keys[:, order], np.ones(len(order), bool), [np.empty((2, 0), np.int64)]
        # More than two cells share a side where sheets meet.
        at, gap = np.flatnonzero(keys[0, 1:] == keys[0, :-1]), 1
        while len(at):
            same = at[keys[1, at] == keys[1, at + gap]]
            is_alone[twins := order[np.stack([same, same + gap])]] = False
            parts.append(keyed.cells[twins])
            at, gap = at[at + gap + 1 < len(order)], gap + 1
            at = at[keys[0, at] == keys[0, at + gap]]
        masks = np.split(is_alone, np.cumsum([len(each.cells) for each in keyed.facets]))
        alone = [each.only(mask) for each, mask in zip(keyed.facets, masks, strict=False)]
        return distinct_pairs(*np.concatenate(parts, axis=1)), alone

    def _require_edges(self) -> None:
        if not self._edges.size:
            raise DataError(f"has points, but no cells that join them. {OTHER_EDGES}")

    def _require_no_seam(self, alone: list[Facets], bodies: Indices, within_bodies: bool) -> None:
        place = seam_among(alone, self._points, self._parts.middles(), bodies[self.places], within_bodies)
        if place is not None:
            raise DataError(
                f"near ({', '.join(f'{each:.6g}' for each in place)}), cells touch without sharing their "
                f"points, so the mesh does not tell which are neighbours. {OTHER_EDGES}"
            )


def _components(pairs: Indices, count: int) -> Indices:
    links = coo_array((np.ones(pairs.shape[1], bool), (pairs[0], pairs[1])), shape=(count, count))
    return connected_components(links, directed=False)[1]
