"""The centres, areas and triangles of a mesh's cells.

VTK's own centres are parametric, and differ between its versions.
The centroid of a polyhedron is exact if every face can be seen from the mean of its corners.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.formats.protocol import Floats as Floats
from typedflow.schema.errors import DataError
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Deriving fields from a mesh"):
    import pyvista
    from pyvista import CellType
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkGenericCell

Indices = NDArray[Any]  # PyVista annotates its indices with a dtype that no array has.
Mask = NDArray[np.bool]

# Cells whose centroid is the mean of their corners.
_SYMMETRIC = (
    CellType.VERTEX,
    CellType.LINE,
    CellType.TRIANGLE,
    CellType.TETRA,
    CellType.PIXEL,
    CellType.VOXEL,
)
_POLYGONS = (CellType.QUAD, CellType.POLYGON)
_SOLIDS = (
    CellType.HEXAHEDRON,
    CellType.WEDGE,
    CellType.PYRAMID,
    CellType.PENTAGONAL_PRISM,
    CellType.HEXAGONAL_PRISM,
)
# So many cells are taken at a time, so that the temporaries stay in the processor's cache.
CHUNK = 4096


def cell_centres(data: pyvista.DataSet) -> Floats:
    """The centroid of each cell. Curved cells and strips have VTK's centre."""
    grid = data.cast_to_unstructured_grid()
    points, kinds = np.array(grid.points.T, np.float64, order="C"), grid.celltypes
    centres = np.zeros((3, grid.n_cells))
    if not np.isin(kinds, (*_SYMMETRIC, *_POLYGONS, *_SOLIDS, CellType.POLYHEDRON)).all():
        centres[:, kinds != CellType.EMPTY_CELL] = grid.cell_centers(vertex=False).points.T
    for cells, corners in _by_size(grid.GetCells(), np.isin(kinds, (*_SYMMETRIC, CellType.POLYHEDRON))):
        centres[:, cells] = points[:, corners].mean(axis=1)
    for cells, corners in _by_size(grid.GetCells(), np.isin(kinds, _POLYGONS)):
        centres[:, cells] = _polygons(points[:, corners])[0]
    for kind in _SOLIDS:
        faces = faces_of(kind)
        for cells, corners in _by_size(grid.GetCells(), kinds == kind):
            placed = points[:, corners]
            middle = placed.mean(axis=1)
            moments = sum((_cone(*_polygons(placed[:, face]), middle) for face in faces), np.zeros(()))
            centres[:, cells] = middle + ratio(moments[:3], moments[3])
    if (kinds == CellType.POLYHEDRON).any():
        centres += _polyhedron_shifts(grid, points, centres)
    return np.ascontiguousarray(centres.T)


def simplices(grid: pyvista.UnstructuredGrid) -> tuple[Indices, Indices]:
    """The corners of the triangles, or else of the line segments, and the cell that each came from."""
    points, kinds = np.array(grid.points, np.float64), np.array(grid.celltypes)
    # VTK cuts a quad along its shorter diagonal, which may lie outside a concave one.
    for cells, corners in _by_size(grid.GetCells(), kinds == CellType.QUAD):
        placed = points.T[:, corners]
        sides = np.roll(placed, -1, axis=1) - placed
        turns = _cross(sides, np.roll(sides, -1, axis=1))
        kinds[cells[((turns * turns.sum(axis=1, keepdims=True)).sum(axis=0) < 0).any(axis=0)]] = (
            CellType.POLYGON
        )
    parts = grid if (kinds == grid.celltypes).all() else pyvista.UnstructuredGrid(grid.cells, kinds, points)
    parts = parts.copy(deep=False)
    parts.clear_data()
    parts.cell_data["cell"] = np.arange(grid.n_cells)
    if (kinds != CellType.TRIANGLE).any():
        parts = parts.triangulate()
    if (parts.celltypes == CellType.TETRA).any():
        raise DataError("is a volume mesh. Name the surface mesh to derive from.")
    offsets, members = cell_lists(parts.GetCells())
    for kind, count in ((CellType.TRIANGLE, 3), (CellType.LINE, 2)):
        if (chosen := parts.celltypes == kind).any():
            return members[offsets[:-1][chosen, None] + np.arange(count)], np.array(parts["cell"])[chosen]
    return np.empty((0, 3), np.int64), np.empty(0, np.int64)


def cell_lists(cells: vtkCellArray) -> tuple[Indices, Indices]:
    """Where each list starts, with the end of the last, and the members of all."""
    as_array: Any = vtk_to_numpy
    return as_array(cells.GetOffsetsArray()), as_array(cells.GetConnectivityArray())


def polygon_areas(points: Floats, polygons: vtkCellArray) -> Floats:
    """Vector areas. That of a warped polygon depends on its rim alone."""
    areas = np.zeros((polygons.GetNumberOfCells(), 3))
    for some, corners in _by_size(polygons, np.ones(len(areas), bool)):
        areas[some] = _polygons(points.T[:, corners])[1].T / 2
    return areas


def vector_areas(points: Floats, triangles: Indices) -> Floats:
    first, second, third = points[triangles.T]
    return np.asarray(np.cross(second - first, third - first) / 2, np.float64)


def sums(groups: Indices, rows: Floats, count: int) -> Floats:
    """The sum of the rows in each of `count` groups."""
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=1, dtype=np.float64)


def unit(vectors: Floats) -> Floats:
    return ratio(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))


def _by_size(lists: vtkCellArray, chosen: NDArray[np.bool_]) -> Iterator[tuple[Indices, Indices]]:
    """Some of the chosen lists that are of one length, and their members as `[length, lists]`."""
    if not chosen.any():
        return
    offsets, members = cell_lists(lists)
    sizes = np.diff(offsets) * chosen
    for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:
        alike = np.flatnonzero(sizes == size)
        for start in range(0, len(alike), CHUNK):
            some = alike[start : start + CHUNK]
            yield some, members[offsets[some] + np.arange(size)[:, None]]


def faces_of(kind: int) -> list[list[int]]:
    """The faces of a kind of cell, wound outwards, by the places of their corners in it."""
    cell: Any = vtkGenericCell()
    cell.SetCellType(kind)
    shape = cell.GetRepresentativeCell()
    for corner in range(shape.GetNumberOfPoints()):
        shape.GetPointIds().SetId(corner, corner)
    faces = (shape.GetFace(face) for face in range(shape.GetNumberOfFaces()))
    return [[face.GetPointId(at) for at in range(face.GetNumberOfPoints())] for face in faces]


def _polygons(corners: Floats) -> tuple[Floats, Floats]:
    """The centroids and the doubled vector areas of polygons given as `[3, corners, polygons]`."""
    middle = corners.mean(axis=1)
    spokes = corners - middle[:, None]
    following = np.roll(spokes, -1, axis=1)
    wedges = _cross(spokes, following)
    areas = wedges.sum(axis=1)
    # In a concave polygon, some wedges count against the others.
    weights = np.einsum("akp,ap->kp", wedges, areas)
    return middle + ratio(
        np.einsum("akp,kp->ap", spokes + following, weights), 3 * weights.sum(axis=0)
    ), areas


def _cone(centroids: Floats, areas: Floats, apex: Floats) -> Floats:
    """The moment about the apex and then the volume, both times 6, however the faces are wound."""
    reach = centroids - apex
    volumes = np.abs((reach * areas).sum(axis=0))
    return np.vstack([0.75 * reach * volumes, volumes])


def _polyhedron_shifts(grid: pyvista.UnstructuredGrid, points: Floats, middles: Floats) -> Floats:
    """From the mean of each polyhedron's corners to its centroid."""
    faces = grid.GetPolyhedronFaces()
    centroids, areas = np.zeros((2, 3, faces.GetNumberOfCells()))
    for some, corners in _by_size(faces, np.ones(faces.GetNumberOfCells(), bool)):
        centroids[:, some], areas[:, some] = _polygons(points[:, corners])
    offsets, members = cell_lists(grid.GetPolyhedronFaceLocations())
    cells = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    cones = _cone(centroids[:, members], areas[:, members], middles[:, cells])
    moments = sums(cells, cones.T, grid.n_cells).T
    return ratio(moments[:3], moments[3])


def _cross(first: Floats, second: Floats) -> Floats:
    """The cross product along the first axis, where `np.cross` is several times slower."""
    (ax, ay, az), (bx, by, bz) = first, second
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def ratio(values: Floats, weights: Floats) -> Floats:
    """`values / weights`, where a weight that is not positive counts as 1."""
    return values / np.where(weights > 0, weights, 1.0)
