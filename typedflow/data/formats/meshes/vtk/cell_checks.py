"""Refusing what VTK's readers have passed on, and its filters would read past."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkGenericCell

from typedflow.data.faults import damaged
from typedflow.data.formats.meshes.building import require_points
from typedflow.data.geometry.cells import Indices, cell_lists
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_OF_FIXED_SIZE = (1, 3, 5, *range(8, 17), *range(21, 36))


def check_rows(path: Path, data: Any) -> None:
    """Refuse arrays of the wrong length, in VTK's own object: PyVista would warn of them on wrapping it."""
    for at, arrays, rows in (
        ("points", data.GetPointData(), data.GetNumberOfPoints()),
        ("cells", data.GetCellData(), data.GetNumberOfCells()),
    ):
        for array in map(arrays.GetAbstractArray, range(arrays.GetNumberOfArrays())):
            if (held := array.GetNumberOfTuples()) != rows:
                raise damaged(path, f"{quoted(array.GetName())} has {held:,} rows for {rows:,} {at}")


def check_cells(path: Path, data: pyvista.DataSet) -> None:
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
    """The fewest points that a cell needs, by the number of its type."""
    least, cell = np.zeros(256, np.uint8), vtkGenericCell()
    for kind in _OF_FIXED_SIZE:
        cell.SetCellType(kind)
        least[kind] = cell.GetNumberOfPoints()
    return least
