"""XDMF: a tree of grids in XML, whose arrays lie in it, in HDF5 or in raw files."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.faults import damaged, reading
from typedflow.data.formats.mesh import Piece, size
from typedflow.data.formats.meshes.blocks import block_path, distinct_names
from typedflow.data.formats.meshes.building import (
    Cells,
    in_space,
    unstructured,
)
from typedflow.data.formats.meshes.filling import DIAGONAL_FIRST, Filling
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.xdmf.grids import as_rows, read_grid
from typedflow.data.formats.meshes.xdmf.items import Element
from typedflow.data.geometry.cells import cell_lists
from typedflow.data.geometry.lists import Lists
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_KIND = "an XDMF file"
_CENTRES: dict[str, Association] = {"node": "point", "cell": "cell"}


class XdmfReader(MeshReader):
    revision = 1

    def files(self) -> list[Path]:
        with reading(self.path, _KIND):
            return self._root.files()

    def times(self) -> list[float]:
        return self._times

    @cached_property
    def _root(self) -> Element:
        return Element.root(self.path)

    @cached_property
    def _domain(self) -> Element:
        if len(domains := self._root.all("Domain")) > 1:
            raise self._root.unsupported(f"{len(domains)} domains", "Put the grids into one.")
        return domains[0] if domains else self._root.one("Domain")

    @cached_property
    def _times(self) -> list[float]:
        with reading(self.path, _KIND):
            return sorted(set(_times_below(self._domain)))

    def _read(self) -> list[Piece]:
        with reading(self.path, _KIND):
            return list(self._pieces_below(self._domain, "", len(self._domain.all("Grid")) > 1))

    def _pieces_below(self, parent: Element, path: str, are_named: bool) -> Iterator[Piece]:
        dated = _dated(parent)
        grids = [grid for grid, time in dated if time in (None, self.time)]
        # A time step's only grid goes by its collection's name, so that a block is the same at all times.
        are_named = len(grids) > 1 if _is_temporal(parent) else are_named
        names = distinct_names([grid.get("Name") for grid in grids])
        for grid, name in zip(grids, names, strict=True):
            block, kind = block_path(path, name * are_named), grid.kind("GridType", default="uniform")
            if kind in ("collection", "tree"):
                yield from self._pieces_below(grid, block, True)
            elif kind == "uniform":
                yield from self._grid_pieces(grid, block)
            else:
                raise grid.unsupported(f"the type {quoted(kind)}")

    def _grid_pieces(self, grid: Element, block: str) -> Iterator[Piece]:
        data, shape = read_grid(grid)
        subsets = grid.all("Set")
        yield self._piece(grid, block_path(block, "Data" * bool(subsets)), data, shape)
        for name, subset in zip(distinct_names([each.get("Name") for each in subsets]), subsets, strict=True):
            if at := _CENTRES.get(subset.kind("SetType", "Type")):
                yield self._piece(subset, block_path(block, name), _subset(data, subset, at), [], at)

    def _piece(
        self,
        owner: Element,
        block: str,
        data: pyvista.DataSet,
        shape: list[int],
        only: Association | None = None,
    ) -> Piece:
        filling, seen = Filling(block, data, self.options.wanted), set[tuple[str, Association | None]]()

        def read(attribute: Element, name: str, at: Association | None) -> NDArray[Any]:
            if (name, at) in seen:
                raise DataError(f"{owner.file}: {owner} has two attributes {quoted(name)}. Rename one.")
            seen.add((name, at))
            if at is None:
                return attribute.one("DataItem").values().ravel().astype(np.float64)
            return _as_field(_rows(attribute, data, shape, at), attribute)

        for attribute in owner.all("Attribute"):
            name, centre = attribute.get("Name"), attribute.kind("Center", default="node")
            is_per_cell = _is_function(attribute) and attribute.get("ElementDegree") == "0"
            at = (
                None if centre == "grid" else only or _CENTRES.get(centre, "cell" if is_per_cell else "point")
            )
            if name:
                filling.offer(name, at, partial(read, attribute, name, at))
        return filling.piece


def _is_temporal(grid: Element) -> bool:
    return grid.kind("CollectionType") == "temporal"


def _times_below(parent: Element) -> Iterator[float]:
    for grid, time in _dated(parent):
        yield from () if time is None else [time]
        yield from _times_below(grid)


def _dated(parent: Element) -> list[tuple[Element, float | None]]:
    """A collection's grids with their times, which it or they may state. Without any, they count from 0."""
    grids = parent.all("Grid")
    times = [_own_time(grid) for grid in grids]
    for listing in parent.all("Time") if _is_temporal(parent) else ():
        if (kind := listing.kind("TimeType", "Type")) in ("list", "hyperslab"):
            given = listing.one("DataItem").values().astype(np.float64).ravel().tolist()
            if kind == "hyperslab":
                given = [given[0] + step * given[1] for step in range(min(int(given[2]), len(grids)))]
            if len(given) < len(grids):
                raise damaged(parent.file, f"{parent} has {len(grids)} grids, and {len(given)} times")
            times = [*given[: len(grids)]]
    if _is_temporal(parent) and len(grids) > 1 and set(times) == {None}:
        is_dated_below = any(True for grid in grids for _ in _times_below(grid))
        times = times if is_dated_below else [float(step) for step in range(len(grids))]
    return list(zip(grids, times, strict=True))


def _own_time(grid: Element) -> float | None:
    for time in grid.all("Time"):
        if time.kind("TimeType", "Type", default="single") == "single":
            return float(time.get("Value") or time.one("DataItem").values().item())
    return None


def _is_function(attribute: Element) -> bool:
    return attribute.kind("ItemType") == "finiteelementfunction"


def _rows(attribute: Element, data: pyvista.DataSet, shape: list[int], at: Association) -> NDArray[Any]:
    if _is_function(attribute):
        return _function_values(attribute, data)
    if (centre := attribute.kind("Center", default="node")) not in _CENTRES:
        raise attribute.unsupported(f"values at {quoted(centre)}", "Export them at nodes or cells.")
    sizes = [max(each - (at == "cell"), 1) for each in shape] or [size(data, at)]
    return as_rows(attribute.one("DataItem").values(), sizes, attribute, f"{at}s")


def _as_field(rows: NDArray[Any], attribute: Element) -> NDArray[Any]:
    kind, width = attribute.kind("AttributeType", "Type"), rows.shape[1]
    if kind == "tensor6" and width != 6:
        raise damaged(attribute.file, f"{attribute} has {width} components for a Tensor6")
    if kind == "tensor6":
        return rows[:, DIAGONAL_FIRST]
    return in_space(rows) if (kind, width) == ("vector", 2) else rows


def _function_values(attribute: Element, data: pyvista.DataSet) -> NDArray[Any]:
    """The values of a FEniCS checkpoint, which lists each cell's degrees of freedom by component."""
    family, degree, cell = (attribute.get(f"Element{part}") for part in ("Family", "Degree", "Cell"))
    is_linear = (family, degree) == ("CG", "1") and cell in ("interval", "triangle", "tetrahedron")
    if not is_linear and (family, degree) not in (("DG", "0"), ("DQ", "0")):
        raise DataError(
            f"{attribute.file}: {quoted(attribute.get('Name'))} is a {family}{degree} function on {cell} "
            "cells, whose numbers are not one value for each point or cell. Write it with XDMFFile.write, "
            "or interpolate it to CG1 or DG0."
        )
    listing, stored = attribute.all("DataItem")[:2]
    places, values = listing.indices().ravel(), stored.values().ravel()
    corners = cell_lists(data.cast_to_unstructured_grid().GetCells())[1]
    holders = len(corners) if is_linear else data.n_cells
    if places.size % holders or not 0 <= places.min() <= places.max() < len(values):
        raise damaged(attribute.file, f"the degrees of freedom of {attribute} do not fit its grid")
    if not is_linear:
        return values[places.reshape(data.n_cells, -1)]
    by_cell = places.reshape(data.n_cells, -1, len(corners) // data.n_cells).transpose(0, 2, 1)
    at_points = np.full((data.n_points, by_cell.shape[2]), -1)
    at_points[corners] = at_corners = by_cell.reshape(len(corners), -1)
    if (at_points[corners] != at_corners).any() or (at_points < 0).any():
        raise DataError(
            f"{attribute.file}: the cells of {attribute} do not give each point one value. "
            "Write it with XDMFFile.write."
        )
    return np.asarray(values[at_points])


def _subset(data: pyvista.DataSet, subset: Element, at: Association) -> pyvista.DataSet:
    """A set's points or cells, in the order of its attributes."""
    chosen = subset.one("DataItem").indices().ravel()
    if chosen.size and not 0 <= chosen.min() <= chosen.max() < size(data, at):
        raise damaged(subset.file, f"{subset} names a {at} that its grid lacks")
    if at == "point":
        return pyvista.PolyData(np.asarray(data.points)[chosen])
    grid = data.cast_to_unstructured_grid()
    if (grid.celltypes[chosen] == pyvista.CellType.POLYHEDRON).any():
        raise subset.unsupported("polyhedra")
    cells = Lists(*cell_lists(grid.GetCells()))[chosen]
    used, own = np.unique(cells.members, return_inverse=True)
    section = Cells(grid.celltypes[chosen], cells.sizes, own)
    return unstructured(subset.file, np.asarray(grid.points)[used], [section])
