"""The points and cells of an XDMF grid."""

import math
from itertools import groupby
from typing import Any

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.meshes.building import (
    Cells,
    in_space,
    structured,
    unstructured,
)
from typedflow.data.formats.meshes.xdmf.items import Element, merges
from typedflow.data.geometry.lists import spans
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# By its number in a mixed topology: a type's names, VTK's type, and its points if their number is fixed.
_TYPES = {
    1: ("polyvertex", CellType.POLY_VERTEX, 0),
    2: ("polyline", CellType.POLY_LINE, 0),
    3: ("polygon", CellType.POLYGON, 0),
    4: ("triangle", CellType.TRIANGLE, 3),
    5: ("quadrilateral", CellType.QUAD, 4),
    6: ("tetrahedron", CellType.TETRA, 4),
    7: ("pyramid", CellType.PYRAMID, 5),
    8: ("wedge", CellType.WEDGE, 6),
    9: ("hexahedron", CellType.HEXAHEDRON, 8),
    34: ("edge_3", CellType.QUADRATIC_EDGE, 3),
    35: ("quadrilateral_9 quad_9", CellType.BIQUADRATIC_QUAD, 9),
    36: ("triangle_6 tri_6", CellType.QUADRATIC_TRIANGLE, 6),
    37: ("quadrilateral_8 quad_8", CellType.QUADRATIC_QUAD, 8),
    38: ("tetrahedron_10 tet_10", CellType.QUADRATIC_TETRA, 10),
    39: ("pyramid_13", CellType.QUADRATIC_PYRAMID, 13),
    40: ("wedge_15", CellType.QUADRATIC_WEDGE, 15),
    41: ("wedge_18", CellType.BIQUADRATIC_QUADRATIC_WEDGE, 18),
    48: ("hexahedron_20 hex_20", CellType.QUADRATIC_HEXAHEDRON, 20),
    49: ("hexahedron_24 hex_24", CellType.BIQUADRATIC_QUADRATIC_HEXAHEDRON, 24),
    50: ("hexahedron_27 hex_27", CellType.TRIQUADRATIC_HEXAHEDRON, 27),
}
_NAMED = {name: (kind, size) for names, kind, size in _TYPES.values() for name in names.split()}
_POLYHEDRON = 16
_STRUCTURED = [f"{axes}d{kind}mesh" for axes in "23" for kind in ("s", "rect", "corect")]


def read_grid(grid: Element) -> tuple[pyvista.DataSet, list[int]]:
    """The mesh and, if it is structured, the number of its points along each axis, the slowest first."""
    topology, geometry = grid.one("Topology"), grid.one("Geometry")
    form = geometry.kind("GeometryType", "Type", default="xyz")
    if topology.kind("TopologyType", "Type") not in _STRUCTURED:
        points = _points(geometry, form, [])
        return unstructured(grid.file, points, _cells(topology, len(points))), []
    shape = topology.integers("Dimensions", "NumberOfElements")
    require_room(grid.file, f"the points of {topology}", 24 * math.prod(shape))
    sizes = [*shape[::-1], 1, 1][:3]
    if not form.startswith(("vx", "origin")):
        return structured(_points(geometry, form, shape), sizes), shape
    given = [item.values().astype(np.float64).ravel() for item in geometry.all("DataItem")]
    if form.startswith("vx"):
        axes = [*given, np.zeros(1)][:3]
        if (found := [len(axis) for axis in axes]) != sizes:
            raise damaged(
                grid.file, f"{geometry} has {found} points along x, y and z, and its topology {sizes}"
            )
        return pyvista.RectilinearGrid(*axes), shape
    # Origin and spacing are listed as the Dimensions are, z first. A plane that has three lies across x.
    origin, spacing = ([*each[::-1], fill][:3] for each, fill in zip(given, (0, 1), strict=True))
    sizes = [1, *shape[::-1]] if (len(shape), len(given[0])) == (2, 3) else sizes
    return pyvista.ImageData(dimensions=sizes, origin=origin, spacing=spacing), shape


def as_rows(values: NDArray[Any], shape: list[int], owner: Element, of: str) -> NDArray[Any]:
    """An array as `[rows, width]`. Its first axes must be `shape`, merged or divided."""
    rows = math.prod(shape)
    whole = [*shape, values.size // max(rows, 1)]
    if not (merges(values.shape, whole) or merges(whole, values.shape)):
        raise DataError(
            f"{owner.file}: {owner} has the shape {list(values.shape)}, but its grid has {shape} {of}. "
            f"Store it with the {of} first, and the components last."
        )
    return values.reshape(rows, whole[-1]).astype(values.dtype.newbyteorder("="), copy=False)


def _points(geometry: Element, form: str, shape: list[int]) -> NDArray[Any]:
    if form not in ("xyz", "xy", "x_y_z", "x_y"):
        raise geometry.unsupported(f"the type {quoted(form)} with this topology")
    items, width = [each.values() for each in geometry.all("DataItem")], len(form.replace("_", ""))
    each_width = 1 if "_" in form else width
    if len(items) * each_width != width:
        raise damaged(geometry.file, f"{geometry} has {len(items)} arrays for the type {form.upper()}")
    parts = [as_rows(each, shape or [items[0].size // each_width], geometry, "points") for each in items]
    if (found := sum(part.shape[1] for part in parts)) != width:
        raise damaged(geometry.file, f"{geometry} has {found} coordinates for the type {form.upper()}")
    return in_space(np.hstack(parts, dtype=np.float32 if parts[0].dtype == np.float32 else np.float64))


def _cells(topology: Element, points: int) -> list[Cells]:
    name, items = topology.kind("TopologyType", "Type"), topology.all("DataItem")
    declared = math.prod(topology.integers("NumberOfElements", "Dimensions") or [0])
    if name not in (*_NAMED, "mixed") or topology.get("Order"):
        raise topology.unsupported(f"the type {quoted(name)}" if not topology.get("Order") else "an Order")
    base = int(topology.get("BaseOffset", default="0"))
    if name == "mixed":
        cells = _mixed(topology.one("DataItem").indices().ravel(), topology)
    else:
        kind, size = _NAMED[name]
        # Without a list, each cell takes the next points.
        members = items[0].indices() if items else np.arange(points) + base
        size = (
            size or int(topology.get("NodesPerElement", default="0")) or _usual_size(name, members, declared)
        )
        members = members if items or not declared else members[: declared * size]
        cells = [Cells.regular(kind, as_rows(members, [members.size // size], topology, "cells"))]
        if cells[0].members.size != cells[0].number * size:
            raise damaged(topology.file, f"{topology} has {members.size:,} points for cells of {size}")
        # Some writers give the shape of the list as the topology's Dimensions.
        declared = cells[0].number if topology.integers("Dimensions")[1:] == [size] else declared
    if declared and (found := sum(each.number for each in cells)) != declared:
        raise damaged(topology.file, f"{topology} declares {declared:,} cells, and lists {found:,}")
    return [each._replace(members=each.members - base) for each in cells]


def _usual_size(name: str, members: NDArray[Any], cells: int) -> int:
    if cells and members.size >= cells:
        return members.size // cells
    return members.shape[-1] if members.ndim > 1 else {"polyvertex": 1, "polyline": 2}.get(name, members.size)


def _mixed(stream: NDArray[Any], topology: Element) -> list[Cells]:
    """Each cell is its type, its size if that may vary, and its points. A polyhedron lists sized faces."""
    numbers, at = stream.tolist(), 0
    cells: list[tuple[int, list[tuple[int, int]]]] = []
    ended = damaged(topology.file, f"the list of {topology} ends within a cell")
    while at < len(numbers):
        if (code := numbers[at]) not in _TYPES and code != _POLYHEDRON:
            raise topology.unsupported(f"a cell of the type {code}")
        fixed, lists = _TYPES[code][2] if code in _TYPES else 0, []
        if at + 1 == len(numbers):
            raise ended
        count, at = (numbers[at + 1], at + 2) if code == _POLYHEDRON else (1, at + 1)
        for _ in range(count):
            size, at = (fixed, at) if fixed or at >= len(numbers) else (numbers[at], at + 1)
            if size < 1 or at + size > len(numbers):
                raise ended
            lists.append((at, size))
            at += size
        cells.append((_TYPES[code][1] if code in _TYPES else CellType.POLYHEDRON, lists))
    runs = []
    for is_solid, grouped in groupby(cells, lambda cell: cell[0] == CellType.POLYHEDRON):
        run = list(grouped)
        starts, sizes = np.array([each for _, lists in run for each in lists]).T
        kinds = np.array([kind for kind, _ in run], np.uint8)
        faces = np.array([len(lists) for _, lists in run]) if is_solid else None
        runs.append(Cells(kinds, sizes, stream[spans(starts, sizes)], faces))
    return runs
