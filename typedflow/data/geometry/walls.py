"""A surface whose file says on which side of each face the fluid is.

Its signed distance is negative only outside the fluid and behind the nearest of the chosen faces. A face's
area is the solver's: the length of its vector area, even if it is warped.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.formats.protocol import FluidSide
from typedflow.data.geometry.cells import Floats, Indices, cell_lists, polygon_areas, sums, unit, vector_areas
from typedflow.data.geometry.lists import Lists
from typedflow.data.geometry.orientation import facing_outwards
from typedflow.data.geometry.surfaces import ON_SURFACE, Surface
from typedflow.schema.errors import DataError
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Deriving fields from a mesh"):
    import igl
    import pyvista

# So much of a wall must have its fluid on one side. A shape does not tell that of every sliver.
_ONE_SIDED = 0.99
# A wall whose vector areas add up to more of its area is an open sheet. Half a pipe has 0.64.
_OPEN = 0.7


class FluidWall(Surface):
    """Polygons that are wound out of a fluid. Outwards means into the fluid, also in a duct."""

    def __init__(self, data: pyvista.DataSet, hulls: Sequence[Callable[[], pyvista.PolyData]]) -> None:
        """`hulls` give the whole boundary of the fluid, wound likewise."""
        self._hulls = hulls
        self._faces = -polygon_areas(
            np.array(data.points, np.float64), data.cast_to_unstructured_grid().GetCells()
        )
        super().__init__(data)

    @cached_property
    def fluid_side(self) -> FluidSide:
        """It is unclear for a floor, which encloses nothing, and for a body together with its tunnel."""
        plain = ~self._is_baffle()[self._cells]
        triangles, areas = self._triangles[plain], self._vector_areas[plain]
        sizes = np.linalg.norm(areas, axis=1)
        if np.linalg.norm(areas.sum(axis=0)) >= _OPEN * sizes.sum():
            return "unclear"

        def is_turned_round(given: Indices) -> bool:
            outwards = vector_areas(self._points, facing_outwards(self._points, given)[0])
            turned = (outwards * vector_areas(self._points, given)).sum(axis=1) < 0
            # A car has little of its tunnel's area, but many of the faces.
            return bool(min(turned.mean(), sizes[turned].sum() / sizes.sum()) >= _ONE_SIDED)

        if is_turned_round(triangles[:, ::-1]):
            return "outside"
        return "inside" if is_turned_round(triangles) else "unclear"

    def normals(self, at: Association) -> Floats:
        """Each side of a baffle counts only for its own points, and not for others in the same place."""
        if at == "cell":
            return unit(self._faces)
        faces, is_baffle = Lists(*cell_lists(self._grid.GetCells())), self._is_baffle()
        plain = ~is_baffle[self._cells]
        areas = self._vector_areas[plain].repeat(3, axis=0)
        shared = sums(self._triangles[plain].ravel(), areas, self._merged_count)[self._merged]
        sides = faces[np.flatnonzero(is_baffle)]
        areas = self._faces[is_baffle][sides.owners]
        own = sums(sides.members, areas, len(shared))
        sizes = np.bincount(sides.members, np.linalg.norm(areas, axis=1), len(shared))
        if (np.linalg.norm(own + shared, axis=1) < ON_SURFACE * sizes).any():
            raise DataError(
                'the two sides of a baffle share their points, which so have no normal. Set "at" to "cell".'
            )
        return unit(own + shared)

    def _wound(self, corners: Indices) -> tuple[Indices, Indices]:
        given = sums(self._cells, vector_areas(self._points, corners), len(self._faces))
        is_turned = (given * self._faces).sum(axis=1, keepdims=True)[self._cells] < 0
        return np.where(is_turned, corners[:, ::-1], corners), np.arange(len(corners))

    def _cell_areas(self) -> Floats:
        # With the solver's own area, the force on a warped face is the solver's too.
        return np.asarray(np.linalg.norm(self._faces, axis=1, keepdims=True))

    def _is_inside(self, positions: Floats, offsets: Floats, nearest: Indices) -> NDArray[np.bool_]:
        """Behind the wall, and not in the fluid, which may reach around the wall's rim."""
        # What lies straight in front of its nearest face needs no further search.
        inside: NDArray[np.bool_] = (unit(offsets) * unit(self._vector_areas)[nearest]).sum(axis=1) < 1 - 1e-9
        for hull in self._hulls if inside.any() else ():
            inside[inside] = ~_holds(hull(), positions[inside] + self._middle)
        if inside.any():
            solid = self._tree[0]
            # A baffle has no back.
            backed = self._triangles[solid[~self._is_baffle()[self._cells[solid]]]]
            inside[inside] = are_behind(self._points, backed, positions[inside])
        return inside

    def _is_baffle(self) -> NDArray[np.bool_]:
        """Which faces have the same corners as another."""
        offsets, members = cell_lists(self._grid.GetCells())
        marks = np.random.default_rng(0).integers(2**64, size=self._merged_count, dtype=np.uint64)
        totals = np.add.reduceat(marks[self._merged[members]], offsets[:-1])
        _, alike, counts = np.unique(totals, return_inverse=True, return_counts=True)
        return np.asarray(counts[alike] > 1)


def are_behind(points: Floats, triangles: Indices, positions: Floats) -> NDArray[np.bool_]:
    """Which positions lie behind the triangle, the edge or the corner that is nearest to them."""
    if not (len(triangles) and len(positions)):
        return np.zeros(len(positions), bool)
    by_normals = igl.SignedDistanceType.SIGNED_DISTANCE_TYPE_PSEUDONORMAL
    return np.asarray(igl.signed_distance(positions, points, triangles, by_normals)[0] < 0)


def _holds(hull: pyvista.PolyData, positions: Floats) -> NDArray[np.bool_]:
    """Which positions lie within a closed surface, or on it."""
    points, faces = np.array(hull.points, np.float64), Lists(*cell_lists(hull.GetPolys()))
    fans = faces.members[
        np.stack([faces.offsets[faces.owners], np.arange(len(faces.members)), faces.following], 1)
    ]
    fans = fans[(fans[:, 0] != fans[:, 1]) & (fans[:, 0] != fans[:, 2])].astype(np.int64)
    # Moved and scaled, since the fast winding number works in float32.
    middle, size = points.mean(axis=0), np.ptp(points, axis=0).max()
    points, positions = (points - middle) / size, (positions - middle) / size
    held = np.zeros(len(positions), bool)
    if len(positions):
        held = igl.fast_winding_number(points, fans, positions) > 0.5
    if not held.all():
        held[~held] = igl.point_mesh_squared_distance(positions[~held], points, fans)[0] < ON_SURFACE**2
    return held
