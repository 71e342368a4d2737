"""Normals, areas and signed distances from a surface mesh, or from a curve in a 2-D case."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.config.dataset import Association
from typedflow.aero.data.formats.meshes import Mesh
from typedflow.schema.errors import DataError
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Deriving fields from a mesh"):
    import pyvista
    from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

Floats = NDArray[np.float64]
Indices = NDArray[Any]  # PyVista annotates its indices with a dtype that no array has.

# Nearer than this share of the body's size, rounding to float32 decides the direction to the surface.
_ON_SURFACE = 1e-6


class Surface:
    """A mesh as triangles that face outwards. A curve in the xy plane is drawn out along z into a band."""

    def __init__(self, mesh: Mesh) -> None:
        if not np.isfinite(mesh.data.points).all():
            raise DataError(f"{mesh.path}: has NaN or infinity among its points. Export the mesh again.")
        self._grid = mesh.data.cast_to_unstructured_grid()
        self._grid.clear_data()
        corners, self._cells = _simplices(self._grid, mesh)
        # Exports repeat the points on the seams of their patches, which would part the surface there.
        points, self._merged = np.unique(mesh.positions("point"), axis=0, return_inverse=True)
        self._merged_count = len(points)
        corners = self._merged[corners]
        proper = (corners != np.roll(corners, 1, axis=1)).all(axis=1)
        corners, self._cells = corners[proper], self._cells[proper]
        if not len(corners):
            raise DataError(f"{mesh.path}: has no faces or lines to derive from. Name the surface mesh.")
        self._plane_z: float | None = None
        height = 1.0
        if corners.shape[1] == 2:
            if np.ptp(points[:, 2]):
                raise DataError(f"{mesh.path}: has lines outside one xy plane. Name a surface mesh.")
            self._plane_z = float(points[0, 2])
            points, corners, height = _band(points, corners)
            self._cells = np.tile(self._cells, 2)
        self._triangles = _facing_outwards(points, corners)
        self._vector_areas = _vector_areas(points, self._triangles) / height
        self._faces = pyvista.PolyData.from_regular_faces(points, self._triangles)

    def normals(self, at: Association) -> Floats:
        """Unit normals; at a point, the mean of its faces' by area."""
        if at == "cell":
            return _unit(_sums(self._cells, self._vector_areas, self._grid.n_cells))
        corners = self._triangles.ravel() % self._merged_count
        return _unit(_sums(corners, self._vector_areas.repeat(3, axis=0), self._merged_count))[self._merged]

    def areas(self, at: Association) -> Floats:
        """Areas, or lengths on a curve. A cell shares its area equally among its points."""
        sizes = np.linalg.norm(self._vector_areas, axis=1, keepdims=True)
        of_cells = _sums(self._cells, sizes, self._grid.n_cells)
        if at == "cell":
            return of_cells
        counts = np.diff(_offsets(self._grid))
        shares = (of_cells / counts.clip(1)[:, None]).repeat(counts, axis=0)
        return _sums(self._grid.cell_connectivity, shares, self._grid.n_points)

    def distances(self, positions: Floats) -> tuple[Floats, Floats]:
        """The distances to the surface, negative inside it, and the unit vectors along which they grow."""
        placed = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
        if self._plane_z is not None:
            placed[:, 2] = self._plane_z
        function = vtkImplicitPolyDataDistance()
        function.SetInput(self._faces)
        measure: Any = function.EvaluateFunctionAndGetClosestPoint
        nearest = np.empty_like(placed)
        distances = np.fromiter(map(measure, placed, nearest), np.float64, len(placed))[:, None]
        directions = (placed - nearest) * np.sign(distances)
        on_surface = np.abs(distances[:, 0]) < _ON_SURFACE * self._faces.length
        if on_surface.any():
            directions[on_surface] = self._vector_areas[self._faces.find_closest_cell(placed[on_surface])]
        if self._plane_z is not None:
            directions[:, 2] = 0
        return distances, _unit(directions)


def _simplices(grid: pyvista.UnstructuredGrid, mesh: Mesh) -> tuple[Indices, Indices]:
    """The corners of the triangles, or else of the line segments, and the cell that each came from."""
    grid.cell_data["cell"] = np.arange(grid.n_cells)
    parts = grid.triangulate()
    kinds = parts.celltypes
    if (kinds == pyvista.CellType.TETRA).any():
        raise DataError(f"{mesh.path}: is a volume mesh. Name the surface mesh to derive from.")
    for kind, corners in ((pyvista.CellType.TRIANGLE, 3), (pyvista.CellType.LINE, 2)):
        if (chosen := kinds == kind).any():
            places = _offsets(parts)[:-1][chosen, None] + np.arange(corners)
            return parts.cell_connectivity[places], np.array(parts.cell_data["cell"])[chosen]
    return np.empty((0, 3), np.int64), np.empty(0, np.int64)


def _offsets(grid: pyvista.UnstructuredGrid) -> Indices:
    # PyVista has renamed this property.
    return grid.cell_offsets if hasattr(grid, "cell_offsets") else grid.offset


def _band(points: Floats, segments: Indices) -> tuple[Floats, Indices, float]:
    start, end = segments.T
    height = float(np.linalg.norm(points[end] - points[start], axis=1).mean())
    lift, above = np.array([0, 0, height / 2]), len(points)
    halves = np.stack([start, end, end + above], 1), np.stack([start, end + above, start + above], 1)
    return np.concatenate([points - lift, points + lift]), np.concatenate(halves), height


def _facing_outwards(points: Floats, triangles: Indices) -> Indices:
    """Wind neighbours alike, and turn over what then encloses a negative volume."""
    faces = pyvista.PolyData.from_regular_faces(points, triangles)
    triangles = np.array(
        faces.compute_normals(point_normals=False, non_manifold_traversal=False).regular_faces
    )
    faces.cell_data["triangle"] = np.arange(len(triangles))
    labelled = faces.connectivity(label_regions=True)
    pieces = np.empty(len(triangles), np.int64)
    pieces[labelled.cell_data["triangle"]] = labelled.cell_data["RegionId"]
    count = int(pieces.max()) + 1
    vectors = _vector_areas(points, triangles)
    sizes = np.linalg.norm(vectors, axis=1)
    gaps = np.linalg.norm(_sums(pieces, vectors, count), axis=1)
    # An open patch has no inside of its own, so all open patches are judged together.
    pieces[(gaps > 1e-6 * np.bincount(pieces, sizes))[pieces]] = count
    centres = points[triangles].mean(axis=1)
    volumes = np.bincount(pieces, ((centres - centres.mean(axis=0)) * vectors).sum(axis=1))
    inverted = (volumes < -1e-6 * np.bincount(pieces, sizes) ** 1.5)[pieces]
    return np.where(inverted[:, None], triangles[:, ::-1], triangles)


def _vector_areas(points: Floats, triangles: Indices) -> Floats:
    first, second, third = points[triangles.T]
    return np.asarray(np.cross(second - first, third - first) / 2, np.float64)


def _sums(groups: Indices, rows: Floats, count: int) -> Floats:
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=1, dtype=np.float64)


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1.0)
