"""Building a mesh from a file's lists of cells, and refusing lists that VTK would read past."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkGenericCell

from typedflow.data.faults import damaged
from typedflow.data.geometry.cells import Indices, cell_lists
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_OF_FIXED_SIZE = (1, 3, 5, *range(8, 17), *range(21, 36))


class Cells(NamedTuple):
    """Cells of one kind. Polyhedra are lists of faces, and all others are lists of points, from 0."""

    kind: CellType
    sizes: Indices
    """The length of each list."""
    members: Indices
    """The lists, one after the other."""
    faces: Indices | None = None
    """How many of the lists each polyhedron has."""

    @classmethod
    def regular(cls, kind: CellType, corners: Indices) -> "Cells":
        return cls(kind, np.full(len(corners), corners.shape[1]), corners.ravel())

    @property
    def number(self) -> int:
        return len(self.sizes if self.faces is None else self.faces)


def unstructured(path: Path, points: NDArray[Any], sections: Sequence[Cells]) -> pyvista.UnstructuredGrid:
    grid = pyvista.UnstructuredGrid()
    grid.SetPoints(pyvista.vtk_points(points, deep=False))
    if not sections:
        return grid
    for section in sections:
        require_points(path, section.members, len(points))
    as_vtk: Any = numpy_to_vtk
    kinds = as_vtk(np.concatenate([np.full(each.number, each.kind, np.uint8) for each in sections]), True)
    cells = cell_array([_corners(each, len(points)) for each in sections])
    if solids := [(each.sizes, each.members) for each in sections if each.faces is not None]:
        counts = np.concatenate(
            [np.zeros(each.number, int) if each.faces is None else each.faces for each in sections]
        )
        places = cell_array([(counts, np.arange(counts.sum()))])
        grid.SetPolyhedralCells(kinds, cells, places, cell_array(solids))
    else:
        grid.SetCells(kinds, cells)
    return grid


def polygons(path: Path, points: NDArray[Any], sizes: Indices, members: Indices) -> pyvista.PolyData:
    require_points(path, members, len(points))
    surface = pyvista.PolyData()
    surface.SetPoints(pyvista.vtk_points(points, deep=False))
    surface.SetPolys(cell_array([(sizes, members)]))
    return surface


def structured(points: NDArray[Any], shape: Sequence[int]) -> pyvista.StructuredGrid:
    """The first index runs fastest."""
    grid = pyvista.StructuredGrid()
    grid.SetDimensions(*shape)
    grid.SetPoints(pyvista.vtk_points(points, deep=False))
    return grid


def cell_array(lists: Sequence[tuple[Indices, Indices]]) -> vtkCellArray:
    """From the sizes and the members of several runs of lists."""
    sizes, members = zip(*lists, strict=True)
    offsets = np.concatenate([np.zeros(1, np.int64), *sizes]).cumsum()
    as_vtk: Any = numpy_to_vtk
    cells = vtkCellArray()
    cells.SetData(as_vtk(offsets, True), as_vtk(np.concatenate(members, dtype=np.int64), True))
    return cells


def spans(starts: Indices, sizes: Indices) -> Indices:
    """The ranges that begin at `starts`, one after the other."""
    return np.asarray(np.arange(sizes.sum()) + (starts - (sizes.cumsum() - sizes)).repeat(sizes))


def turned_spans(starts: Indices, sizes: Indices, is_turned: NDArray[np.bool_]) -> Indices:
    """As `spans`, with some of the ranges backwards. That winds a face the other way."""
    places = spans(starts, sizes)
    return np.where(is_turned.repeat(sizes), (2 * starts + sizes - 1).repeat(sizes) - places, places)


def require_points(path: Path, members: Indices, count: int) -> None:
    if members.size and (members.min() < 0 or members.max() >= count):
        raise damaged(path, f"a cell names a point that is not among the {count:,} of its mesh")


def check_rows(path: Path, data: Any) -> None:
    """On VTK's own object, since PyVista warns of such arrays when it wraps one."""
    for at, arrays, rows in (
        ("points", data.GetPointData(), data.GetNumberOfPoints()),
        ("cells", data.GetCellData(), data.GetNumberOfCells()),
    ):
        for array in map(arrays.GetAbstractArray, range(arrays.GetNumberOfArrays())):
            if (held := array.GetNumberOfTuples()) != rows:
                raise damaged(path, f"{quoted(array.GetName())} has {held:,} rows for {rows:,} {at}")


def check_cells(path: Path, data: pyvista.DataSet) -> None:
    """VTK's readers pass on any list of cells, and its filters then read memory that is not the mesh's."""
    if isinstance(data, pyvista.PolyData):
        for cells in (data.GetVerts(), data.GetLines(), data.GetPolys(), data.GetStrips()):
            _checked_sizes(path, cells, data.n_points)
    elif isinstance(data, pyvista.UnstructuredGrid) and data.n_cells:
        sizes, kinds = _checked_sizes(path, data.GetCells(), data.n_points), data.celltypes
        if len(kinds) != len(sizes):
            raise damaged(path, f"it has {len(sizes):,} cells, and {len(kinds):,} types of cells")
        if (short := np.flatnonzero(sizes < _least_corners()[kinds])).size:
            kind, size = CellType(kinds[short[0]]).name.lower(), sizes[short[0]]
            raise damaged(path, f"cell {short[0]} is a {kind} of {size} points")
        if (unknown := np.flatnonzero(~_known_kinds()[kinds])).size:
            raise DataError(f"{path}: has cells of the unknown type {kinds[unknown[0]]}. Export it again.")
        if (faces := data.GetPolyhedronFaces()) is not None:
            _checked_sizes(path, faces, data.n_points)
        elif (kinds == CellType.POLYHEDRON).any():
            raise damaged(path, "it has polyhedra without faces")
    elif isinstance(data, pyvista.StructuredGrid) and data.GetPoints() is not None:
        if (held := data.GetPoints().GetNumberOfPoints()) != (declared := np.prod(data.dimensions)):
            raise damaged(path, f"its grid has {declared:,} places, and {held:,} points")
    elif isinstance(data, pyvista.RectilinearGrid) and data.n_points:
        axes = data.GetXCoordinates(), data.GetYCoordinates(), data.GetZCoordinates()
        if (held_axes := tuple(axis.GetNumberOfTuples() for axis in axes)) != data.dimensions:
            raise damaged(path, f"its grid has the shape {data.dimensions}, and its axes {held_axes}")


def _checked_sizes(path: Path, cells: vtkCellArray, points: int) -> Indices:
    offsets, members = cell_lists(cells)
    sizes = np.diff(offsets)
    if sizes.size and (offsets[0] < 0 or sizes.min() < 0 or offsets[-1] > len(members)):
        raise damaged(path, "the offsets of its cells do not fit their list of points")
    require_points(path, members, points)
    return sizes


@cache
def _known_kinds() -> NDArray[np.bool]:
    return np.isin(np.arange(256), list(CellType))


@cache
def _least_corners() -> Indices:
    """By the number of a type of cell."""
    least, cell = np.zeros(256, np.uint8), vtkGenericCell()
    for kind in _OF_FIXED_SIZE:
        cell.SetCellType(kind)
        least[kind] = cell.GetNumberOfPoints()
    return least


def _corners(cells: Cells, points: int) -> tuple[Indices, Indices]:
    """The number of points of each cell, and those points."""
    if cells.faces is None:
        return cells.sizes, cells.members
    owners = np.arange(cells.number).repeat(cells.faces).repeat(cells.sizes)
    pairs = np.sort(owners * points + cells.members)
    owners, members = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], points)
    return np.bincount(owners, minlength=cells.number), members
