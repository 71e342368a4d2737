"""The edges of cells of any kind, and their facets: a solid's faces, a polygon's sides, a line's ends."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType

from typedflow.data.geometry.cells import Floats, Indices, cell_lists, ratio, sums
from typedflow.data.geometry.lists import Lists
from typedflow.schema.errors import DataError


class Facets(NamedTuple):
    """Facets that have equally many corners, each with its cell."""

    cells: Indices
    corners: Indices
    """`[facets, corners]`, round the rim."""
    dimension: int
    is_cell: bool = False

    def only(self, chosen: NDArray[np.bool]) -> "Facets":
        return self._replace(cells=self.cells[chosen], corners=self.corners[chosen])


class _Shape(NamedTuple):
    """A kind of cell, by the places of its points in it."""

    dimension: int
    edges: list[tuple[int, int]]
    facets: list[list[int]]
    corners: list[int]


class CellParts:
    def __init__(self, data: pyvista.DataSet) -> None:
        self._grid = grid = data.cast_to_unstructured_grid()
        self._groups: list[tuple[Indices, Indices, _Shape]] = []
        self._polyhedra = np.flatnonzero(grid.celltypes == CellType.POLYHEDRON) if grid.n_cells else ()
        if not grid.n_cells:
            return
        points = Lists(*cell_lists(grid.GetCells()))
        labels: Indices = points.sizes.astype(np.int64) * 256 + grid.celltypes
        if (degrees := grid.GetCellData().GetHigherOrderDegrees()) is not None:
            labels = labels * 2**16 + np.asarray(degrees, np.int64)[:, :2] @ [256, 1]
        labels[(points.sizes == 0) | (grid.celltypes == CellType.POLYHEDRON)] = 0
        for label in np.unique(labels[labels > 0]):
            cells = np.flatnonzero(labels == label)
            self._groups.append(
                (cells, points[cells].members.reshape(len(cells), -1), _shape_of(grid.GetCell(cells[0])))
            )

    def edges(self) -> Indices:
        """`[2, edges]`, as often as cells have them. A curved edge is the path through its points."""
        parts = [points[:, shape.edges].reshape(-1, 2).T for _, points, shape in self._groups if shape.edges]
        for corners in (each.corners for each in self._polyhedron_faces()):
            parts.append(np.stack([corners.ravel(), np.roll(corners, -1, axis=1).ravel()]))
        return np.concatenate([np.empty((2, 0), np.int64), *parts], axis=1)

    def facets(self) -> Iterator[Facets]:
        for cells, points, shape in self._groups:
            for facet in shape.facets:
                yield Facets(cells, points[:, facet], shape.dimension - 1)
        yield from self._polyhedron_faces()

    def as_facets(self) -> Iterator[Facets]:
        """The cells themselves, where they could be the facets of others."""
        for cells, points, shape in self._groups:
            if shape.dimension < 3:
                yield Facets(cells, points[:, shape.corners], shape.dimension, is_cell=True)

    def uses(self) -> Indices:
        """How often the cells name each point."""
        return np.bincount(cell_lists(self._grid.GetCells())[1], minlength=self._grid.n_points)

    def middles(self) -> Floats:
        """The mean of each cell's points."""
        lists = Lists(*cell_lists(self._grid.GetCells()))
        return ratio(sums(lists.owners, self._grid.points[lists.members], len(lists)), lists.sizes[:, None])

    def _polyhedron_faces(self) -> Iterator[Facets]:
        if not len(self._polyhedra):
            return
        numbers = Lists(*cell_lists(self._grid.GetPolyhedronFaceLocations()))
        faces = Lists(*cell_lists(self._grid.GetPolyhedronFaces()))[numbers.members]
        for size in np.unique(faces.sizes):
            alike = np.flatnonzero(faces.sizes == size)
            yield Facets(numbers.owners[alike], faces[alike].members.reshape(-1, size), 2)


def _shape_of(cell: Any) -> _Shape:
    kind, count, dimension = cell.GetCellType(), cell.GetNumberOfPoints(), cell.GetCellDimension()
    places = list(range(count))
    if kind == CellType.CONVEX_POINT_SET:
        raise DataError("has convex point sets, which do not list their edges. Export them as polyhedra.")
    if dimension == 0:
        return _Shape(0, [], [], places)
    if kind == CellType.POLY_LINE:
        return _Shape(1, list(pairwise(places)), [[each] for each in places], places)
    if dimension == 1:
        return _Shape(1, _along(places), [[0], [1]], [0, 1])
    if kind == CellType.TRIANGLE_STRIP:
        sides = [*pairwise(places), *zip(places, places[2:], strict=False)]
        return _Shape(2, sides, [list(each) for each in sides], places)
    for place in places:
        cell.GetPointIds().SetId(place, place)
    lines = [_points_of(cell.GetEdge(each)) for each in range(cell.GetNumberOfEdges())]
    edges = [pair for line in lines for pair in _along(line)]
    if inner := sorted(set(places).difference(*lines)):
        edges += _to_nearest(cell, inner)
    if dimension == 2:
        return _Shape(2, edges, [line[:2] for line in lines], _rim(cell))
    return _Shape(3, edges, [_rim(cell.GetFace(each)) for each in range(cell.GetNumberOfFaces())], [])


def _points_of(cell: Any) -> list[int]:
    return [cell.GetPointId(at) for at in range(cell.GetNumberOfPoints())]


def _along(line: list[int]) -> list[tuple[int, int]]:
    """VTK lists a line's ends, and then the points between them."""
    return list(pairwise([line[0], *line[2:], line[1]]))


def _rim(polygon: Any) -> list[int]:
    """The corners come first. Those of a pixel go row by row."""
    corners = _points_of(polygon)[: polygon.GetNumberOfEdges()]
    return [corners[at] for at in (0, 1, 3, 2)] if polygon.GetCellType() == CellType.PIXEL else corners


def _to_nearest(cell: Any, inner: list[int]) -> list[tuple[int, int]]:
    """A point inside a curved cell or its face lies on no edge. It joins the next ones in the unit cell."""
    places = np.reshape(cell.GetParametricCoords(), (-1, 3))
    if cell.GetNumberOfEdges() == 3 * (cell.GetCellDimension() - 1):
        # This makes a unit triangle or tetrahedron regular.
        places = np.column_stack([places, 1 - places.sum(axis=1)])
    distances = np.linalg.norm(places[inner, None] - places, axis=2)
    distances[range(len(inner)), inner] = np.inf
    nearest = np.argwhere(distances < 1.01 * distances.min(axis=1, keepdims=True))
    return [(inner[at], other) for at, other in nearest.tolist()]
