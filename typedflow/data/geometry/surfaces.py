"""Normals, areas and signed distances from a surface mesh, or from a curve in a 2-D case."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.formats.protocol import FluidSide
from typedflow.data.geometry.cells import (
    Floats,
    Indices,
    cell_lists,
    simplices,
    sums,
    unit,
    vector_areas,
)
from typedflow.data.geometry.inside import enclosed
from typedflow.data.geometry.orientation import facing_outwards
from typedflow.schema.errors import DataError
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Deriving fields from a mesh"):
    import igl
    import pyvista

# Nearer than this share of the body's size, rounding to float32 decides the direction to the surface.
ON_SURFACE = 1e-6


class Surface:
    """A mesh as triangles that face outwards. A curve in the xy plane is drawn out along z into a band."""

    def __init__(self, data: pyvista.DataSet) -> None:
        if not np.isfinite(data.points).all():
            raise DataError("has NaN or infinity among its points. Export the mesh again.")
        self._grid = data.cast_to_unstructured_grid()
        corners, self._cells = simplices(self._grid)
        # Exports repeat the points on the seams of their patches, which would part the surface there.
        points, _, self._merged = igl.remove_duplicate_vertices(np.array(data.points, np.float64), 0)
        self._merged_count = len(points)
        corners = self._merged[corners]
        proper = (corners != np.roll(corners, 1, axis=1)).all(axis=1)
        corners, self._cells = corners[proper], self._cells[proper]
        if not len(corners):
            raise DataError("has no faces or lines to derive from. Name the surface mesh.")
        # A point that no face uses must not widen the body.
        unused = np.bincount(corners.ravel(), minlength=len(points)) == 0
        points[unused] = points[corners[0, 0]]
        self._middle = (points.min(axis=0) + points.max(axis=0)) / 2
        points = points - self._middle
        self._is_curve, height = corners.shape[1] == 2, 1.0
        if self._is_curve:
            if np.abs(points[:, 2]).max() > ON_SURFACE * np.ptp(points):
                raise DataError("has lines outside one xy plane. Name a surface mesh.")
            points, corners, height = _band(points * [1, 1, 0], corners)
            self._cells = np.tile(self._cells, 2)
        self._points = points
        self._triangles, self._copies = self._wound(corners)
        self._vector_areas = vector_areas(points, self._triangles) / height
        if not self._vector_areas.any():
            raise DataError("has only faces without area. Export the mesh again.")

    @property
    def fluid_side(self) -> FluidSide:
        return "undeclared"

    def normals(self, at: Association) -> Floats:
        """Unit normals; at a point, the mean of its faces' by area."""
        if at == "cell":
            return unit(sums(self._cells, self._vector_areas[self._copies], self._grid.n_cells))
        corners = self._triangles.ravel() % self._merged_count
        return unit(sums(corners, self._vector_areas.repeat(3, axis=0), self._merged_count))[self._merged]

    def areas(self, at: Association) -> Floats:
        """Areas, or lengths on a curve. A cell shares its area equally among its points."""
        of_cells = self._cell_areas()
        if at == "cell":
            return of_cells
        offsets, members = cell_lists(self._grid.GetCells())
        counts = np.diff(offsets)
        return sums(members, (of_cells / counts.clip(1)[:, None]).repeat(counts, axis=0), self._grid.n_points)

    def distances(self, positions: Floats) -> tuple[Floats, Floats]:
        """The distances to the surface, negative inside it, and the unit vectors along which they grow."""
        width = positions.shape[1]
        placed = np.zeros((len(positions), 3))
        # Positions in a plane lie halfway up the surface.
        placed[:, :width] = positions - self._middle[:width]
        if self._is_curve:
            placed[:, 2] = 0
        solid, tree = self._tree
        triangles = self._triangles[solid]
        squares, faces, nearest = tree.squared_distance(self._points, triangles, placed)
        signs = np.where(self._is_inside(placed, placed - nearest, solid[faces]), -1.0, 1.0)[:, None]
        distances, directions = np.sqrt(squares)[:, None], (placed - nearest) * signs
        on_surface = distances[:, 0] < ON_SURFACE * np.linalg.norm(np.ptp(self._points, axis=0))
        directions[on_surface] = self._vector_areas[solid[faces[on_surface]]]
        if self._is_curve:
            directions[:, 2] = 0
        return distances * signs, unit(directions)

    def _wound(self, corners: Indices) -> tuple[Indices, Indices]:
        """Triangles that face outwards, and which of them stands for each of those given."""
        # Each of a doubled face's copies is wound like the one that is kept.
        _, kept, copies = igl.unique_simplices(corners)
        triangles, self._rim = facing_outwards(self._points, corners[kept])
        return triangles, copies

    def _cell_areas(self) -> Floats:
        sizes = np.linalg.norm(self._vector_areas, axis=1, keepdims=True)
        return sums(self._cells, sizes[self._copies], self._grid.n_cells)

    def _is_inside(self, positions: Floats, offsets: Floats, nearest: Indices) -> NDArray[np.bool_]:
        """`offsets` lead from the `nearest` triangles to the positions."""
        return enclosed(self._points, self._triangles[self._tree[0]], self._rim, positions)

    @cached_property
    def _tree(self) -> tuple[Indices, igl.AABB]:
        """The triangles that have an area, and a search tree of them."""
        solid = np.flatnonzero(self._vector_areas.any(axis=1))
        tree = igl.AABB()
        tree.init(self._points, self._triangles[solid])
        return solid, tree


def _band(points: Floats, segments: Indices) -> tuple[Floats, Indices, float]:
    # Each copy of a doubled segment must be cut along the same diagonal.
    start, end = segments.T
    height = float(np.linalg.norm(points[end] - points[start], axis=1).mean())
    lift, above = np.array([0, 0, height / 2]), len(points)
    rising = (start < end)[:, None]
    lower = np.where(rising, np.stack([start, end, end + above], 1), np.stack([start, end, start + above], 1))
    upper = np.where(
        rising,
        np.stack([start, end + above, start + above], 1),
        np.stack([end, end + above, start + above], 1),
    )
    return np.concatenate([points - lift, points + lift]), np.concatenate([lower, upper]), height
