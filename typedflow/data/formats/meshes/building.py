"""Building a mesh from a file's points and its lists of cells."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkCellArray

from typedflow.data.faults import damaged
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists

# The places of VTK's nodes among those of CGNS and Exodus, which list the upright edges before the top's.
CURVED_WEDGE = [*range(9), 12, 13, 14, 9, 10, 11]
CURVED_HEXAHEDRON = [*range(12), 16, 17, 18, 19, 12, 13, 14, 15]

_as_vtk: Any = numpy_to_vtk


class Cells(NamedTuple):
    """Polyhedra, which are lists of faces, or other cells, which are lists of points, from 0."""

    kind: CellType | Indices
    """VTK's type of all cells, or of each."""
    sizes: Indices
    """The length of each list."""
    members: Indices
    """The lists, one after the other."""
    faces: Indices | None = None
    """How many of the lists each polyhedron has."""

    @classmethod
    def regular(cls, kind: CellType, corners: Indices) -> "Cells":
        return cls(kind, np.full(len(corners), corners.shape[1]), corners.ravel())

    @classmethod
    def polyhedra(cls, faces: Lists, counts: Indices) -> "Cells":
        return cls(CellType.POLYHEDRON, faces.sizes, faces.members, counts)

    @property
    def number(self) -> int:
        return len(self.sizes if self.faces is None else self.faces)

    @property
    def lists(self) -> Lists:
        return Lists.of_sizes(self.sizes, self.members)


def unstructured(path: Path, points: NDArray[Any], sections: Sequence[Cells]) -> pyvista.UnstructuredGrid:
    for section in sections:
        require_points(path, section.members, len(points))
    sections = sections or [Cells.regular(CellType.VERTEX, np.empty((0, 1), np.int64))]
    kinds = np.concatenate([np.full(each.number, each.kind, np.uint8) for each in sections])
    corners = [each.lists if each.faces is None else each.lists.united(each.faces) for each in sections]
    if not (solids := [each.lists for each in sections if each.faces is not None]):
        return assembled(points, kinds, Lists.joined(corners))
    counts = [np.zeros(each.number, int) if each.faces is None else each.faces for each in sections]
    return assembled(points, kinds, Lists.joined(corners), (Lists.joined(solids), np.concatenate(counts)))


def assembled(
    points: NDArray[Any], kinds: Indices, corners: Lists, polyhedra: tuple[Lists, Indices] | None = None
) -> pyvista.UnstructuredGrid:
    """A mesh from checked lists. `polyhedra` are their faces, and how many of those each cell has."""
    grid = pyvista.UnstructuredGrid()
    grid.SetPoints(pyvista.vtk_points(points, deep=False))
    if polyhedra is None:
        grid.SetCells(_as_vtk(kinds, True), cell_array(corners))
    else:
        faces, counts = polyhedra
        places = cell_array(Lists.of_sizes(counts, np.arange(len(faces))))
        grid.SetPolyhedralCells(_as_vtk(kinds, True), cell_array(corners), places, cell_array(faces))
    return grid


def polygons(path: Path, points: NDArray[Any], faces: Lists) -> pyvista.PolyData:
    require_points(path, faces.members, len(points))
    surface = pyvista.PolyData()
    surface.SetPoints(pyvista.vtk_points(points, deep=False))
    surface.SetPolys(cell_array(faces))
    return surface


def structured(points: NDArray[Any], shape: Sequence[int]) -> pyvista.StructuredGrid:
    """A structured mesh from points whose first index runs fastest."""
    grid = pyvista.StructuredGrid()
    grid.SetDimensions(*shape)
    grid.SetPoints(pyvista.vtk_points(points, deep=False))
    return grid


def in_space(rows: NDArray[Any]) -> NDArray[Any]:
    """Points or vectors in a plane get a third part of 0."""
    return np.pad(rows, [(0, 0), (0, 3 - rows.shape[1])])


def cell_array(lists: Lists) -> vtkCellArray:
    cells = vtkCellArray()
    cells.SetData(*(_as_vtk(np.asarray(each, np.int64), True) for each in (lists.offsets, lists.members)))
    return cells


def require_points(path: Path, members: Indices, count: int) -> None:
    if members.size and (members.min() < 0 or members.max() >= count):
        raise damaged(path, f"a cell names a point that is not among the {count:,} of its mesh")
