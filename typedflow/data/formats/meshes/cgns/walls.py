"""Winding faces out of the zone that they bound. CGNS leaves the winding of boundary faces to each writer."""

from functools import cached_property
from typing import Any

import numpy as np
import pyvista
from pyvista import CellType
from scipy.sparse import csr_array

from typedflow.data.formats.meshes.building import Cells, cell_array
from typedflow.data.formats.protocol import Floats
from typedflow.data.geometry.cells import cell_lists, polygon_areas
from typedflow.data.geometry.lists import Lists

_FLAT = (CellType.TRIANGLE, CellType.QUAD, CellType.POLYGON)


class Fluid:
    """The cells of a 3-D zone."""

    def __init__(self, data: pyvista.DataSet) -> None:
        self._data = data

    def outwards(self, faces: Cells) -> Cells | None:
        """The faces wound out of the zone, or None unless each is a polygon with a cell on just one side."""
        if not np.isin(faces.kind, _FLAT).all():
            return None
        corners = self._incidence(faces.lists)
        shared = (corners @ self._cells_at_points).tocoo()
        is_beside = shared.data == np.diff(corners.indptr)[shared.row]
        if not np.array_equal(shared.row[is_beside], np.arange(faces.number)):
            return None
        inside = self._middles(self._cells[shared.col[is_beside]])
        areas = polygon_areas(self._points, cell_array(faces.lists))
        is_turned = ((self._middles(corners) - inside) * areas).sum(axis=1) < 0
        return faces._replace(members=faces.lists.turned(is_turned).members)

    def hull(self) -> pyvista.PolyData:
        """The zone's whole boundary, wound outwards."""
        return self._hull

    @cached_property
    def _hull(self) -> pyvista.PolyData:
        bare = self._data.copy(deep=False)
        bare.clear_data()
        surface = bare.extract_surface(algorithm="geometry")
        offsets, members = cell_lists(surface.GetPolys())
        faces = Cells(CellType.POLYGON, np.diff(offsets), np.asarray(surface["vtkOriginalPointIds"])[members])
        faces = self.outwards(faces) or faces
        used, own = np.unique(faces.members, return_inverse=True)
        hull = pyvista.PolyData()
        hull.points = self._points[used]
        hull.SetPolys(cell_array(Lists(offsets, own)))
        return hull

    @cached_property
    def _points(self) -> Floats:
        return np.asarray(self._data.points, np.float64)

    @cached_property
    def _cells(self) -> Any:
        return self._incidence(Lists(*cell_lists(self._data.cast_to_unstructured_grid().GetCells())))

    @cached_property
    def _cells_at_points(self) -> Any:
        return self._cells.T.tocsr()

    def _incidence(self, lists: Lists) -> Any:
        """A row for each list, with 1 at each of its points."""
        # Summing the duplicates writes to these.
        parts = np.ones(len(lists.members), np.int16), lists.members.copy(), lists.offsets.copy()
        matrix = csr_array(parts, shape=(len(lists), len(self._points)))
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix

    def _middles(self, incidence: Any) -> Floats:
        return np.asarray(incidence @ self._points / np.diff(incidence.indptr)[:, None])
