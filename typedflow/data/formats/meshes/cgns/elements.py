"""The element sections of an unstructured CGNS zone, as VTK's cells."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyvista import CellType

from typedflow.data.faults import damaged
from typedflow.data.formats.meshes.building import (
    CURVED_HEXAHEDRON,
    CURVED_WEDGE,
    Cells,
)
from typedflow.data.formats.meshes.cgns.nodes import CgnsNode
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists, spans
from typedflow.schema.errors import DataError

_MIXED, _NGON, _NFACE = 20, 22, 23


class _ElementShape(NamedTuple):
    dimension: int
    kind: CellType
    corners: int
    nodes: dict[int, int]
    """How many nodes each of its element types has, by the type's number."""


_SHAPES = (
    _ElementShape(0, CellType.VERTEX, 1, {2: 1}),
    _ElementShape(1, CellType.LINE, 2, {3: 2, 4: 3, 24: 4, 40: 5}),
    _ElementShape(2, CellType.TRIANGLE, 3, {5: 3, 6: 6, 25: 9, 26: 10, 41: 12, 42: 15}),
    _ElementShape(2, CellType.QUAD, 4, {7: 4, 8: 8, 9: 9, 27: 12, 28: 16, 43: 16, 44: 25}),
    _ElementShape(3, CellType.TETRA, 4, {10: 4, 11: 10, 29: 16, 30: 20, 45: 22, 46: 34, 47: 35}),
    _ElementShape(
        3, CellType.PYRAMID, 5, {12: 5, 13: 14, 21: 13, 31: 21, 32: 29, 33: 30, 48: 29, 49: 50, 50: 55}
    ),
    _ElementShape(
        3, CellType.WEDGE, 6, {14: 6, 15: 15, 16: 18, 34: 24, 35: 38, 36: 40, 51: 33, 52: 66, 53: 75}
    ),
    _ElementShape(
        3, CellType.HEXAHEDRON, 8, {17: 8, 18: 20, 19: 27, 37: 32, 38: 56, 39: 64, 54: 44, 55: 98, 56: 125}
    ),
)
_SHAPE_OF = {number: shape for shape in _SHAPES for number in shape.nodes}
_NODES = {number: shape.nodes[number] for number, shape in _SHAPE_OF.items()}
# Curved elements, with the places of VTK's nodes among CGNS's. Any other is drawn through its corners.
_CURVED = {
    4: (CellType.QUADRATIC_EDGE, [*range(3)]),
    6: (CellType.QUADRATIC_TRIANGLE, [*range(6)]),
    8: (CellType.QUADRATIC_QUAD, [*range(8)]),
    9: (CellType.BIQUADRATIC_QUAD, [*range(9)]),
    11: (CellType.QUADRATIC_TETRA, [*range(10)]),
    13: (CellType.QUADRATIC_PYRAMID, [*range(13)]),
    15: (CellType.QUADRATIC_WEDGE, CURVED_WEDGE),
    16: (CellType.BIQUADRATIC_QUADRATIC_WEDGE, [*CURVED_WEDGE, 15, 16, 17]),
    18: (CellType.QUADRATIC_HEXAHEDRON, CURVED_HEXAHEDRON),
    19: (CellType.TRIQUADRATIC_HEXAHEDRON, [*CURVED_HEXAHEDRON, 24, 22, 21, 23, 20, 25, 26]),
    21: (CellType.QUADRATIC_PYRAMID, [*range(13)]),
    24: (CellType.CUBIC_LINE, [*range(4)]),
    26: (CellType.LAGRANGE_TRIANGLE, [*range(10)]),
    28: (CellType.LAGRANGE_QUADRILATERAL, [*range(8), 9, 8, 11, 10, 12, 13, 15, 14]),
    42: (CellType.LAGRANGE_TRIANGLE, [*range(15)]),
}


@dataclass(frozen=True)
class Elements:
    """Elements with their numbers and types. Each is a run of `members`: points or signed faces, from 1."""

    numbers: Indices
    types: Indices
    starts: Indices
    sizes: Indices
    members: Indices

    @classmethod
    def of_zone(cls, zone: CgnsNode) -> "Elements":
        """A zone's elements without the rind, in the order of their numbers."""
        sections = zone.labelled("Elements_t")
        whole = cls._joined([_section(each) for each in sections])
        if not np.diff(np.sort(whole.numbers)).all():
            raise damaged(zone.file, f"the sections of {zone} overlap in their ElementRange")
        polygons = [each for each in sections if each.integers()[0] == _NGON]
        has_parents = polygons and all("ParentElements" in each.children for each in polygons)
        if has_parents and _NFACE not in whole.types:
            whole = cls._joined([whole, _from_parents(polygons, int(whole.numbers.max()) + 1)])
        return whole[np.argsort(whole.numbers, kind="stable")]

    @classmethod
    def _joined(cls, parts: list["Elements"]) -> "Elements":
        shifts = np.cumsum([0, *(len(part.members) for part in parts)])
        columns = [
            (part.numbers, part.types, part.starts + shift, part.sizes, part.members)
            for part, shift in zip(parts, shifts, strict=False)
        ]
        return cls(*map(np.concatenate, zip([np.empty(0, np.int64)] * 5, *columns, strict=True)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Indices) -> "Elements":
        return Elements(
            self.numbers[rows], self.types[rows], self.starts[rows], self.sizes[rows], self.members
        )

    @property
    def dimensions(self) -> Indices:
        table = np.zeros(max(_SHAPE_OF) + 1, np.int8)
        table[[*_SHAPE_OF, _NGON, _NFACE]] = [*(shape.dimension for shape in _SHAPE_OF.values()), 2, 3]
        return table[self.types]

    def points(self) -> Indices:
        """The points of each element, one after the other, counted from 0."""
        return self.members[spans(self.starts, self.sizes)] - 1

    def sides(self) -> Indices:
        """The numbers of the faces of each polyhedron, one after the other."""
        return np.asarray(np.abs(self[self.types == _NFACE].points() + 1))

    def numbered(self, numbers: Indices, file: Path, owner: str) -> "Elements":
        rows = np.searchsorted(self.numbers, numbers)
        if (rows == len(self)).any() or (self.numbers[rows] != numbers).any():
            raise damaged(file, f"{owner} names an element that is none of the zone's faces")
        return self[rows]

    def cells(self, faces: "Elements", file: Path) -> list[Cells]:
        """VTK's cells, in runs of polyhedra and runs of others."""
        changes = np.flatnonzero(np.diff(self.types == _NFACE)) + 1
        runs = (self[rows] for rows in np.split(np.arange(len(self)), changes) if len(rows))
        return [run._polyhedra(faces, file) if run.types[0] == _NFACE else run._by_points() for run in runs]

    def _by_points(self) -> Cells:
        kinds = np.full(len(self), CellType.POLYGON, np.uint8)
        sizes, orders = self.sizes.copy(), {}
        for number in _SHAPE_OF.keys() & np.flatnonzero(np.bincount(self.types)).tolist():
            shape, chosen = _SHAPE_OF[number], self.types == number
            kinds[chosen], orders[number] = _CURVED.get(number, (shape.kind, [*range(shape.corners)]))
            sizes[chosen] = len(orders[number])
        places = spans(self.starts, sizes)
        for number in orders.keys() & _CURVED:
            chosen = self.types == number
            places[chosen.repeat(sizes)] = (self.starts[chosen, None] + orders[number]).ravel()
        return Cells(kinds, sizes, self.members[places] - 1)

    def _polyhedra(self, faces: "Elements", file: Path) -> Cells:
        signed = self.members[spans(self.starts, self.sizes)]
        sides = faces.numbered(np.abs(signed), file, "a polyhedron")
        # A negative face is wound towards the inside of its cell.
        return Cells.polyhedra(Lists.of_sizes(sides.sizes, sides.points()).turned(signed < 0), self.sizes)


def _section(section: CgnsNode) -> Elements:
    kind, (first, last) = int(section.integers()[0]), section["ElementRange"].integers().ravel().tolist()
    members, count = section["ElementConnectivity"].integers().ravel(), last - first + 1
    misfit = damaged(section.file, f"the connectivity of {section} does not fit its {count:,} elements")
    if kind not in (*_NODES, _MIXED, _NGON, _NFACE):
        raise DataError(
            f"{section.file}: {section} has elements of the type {kind}, which CGNS does not define. "
            "Export the mesh with standard elements."
        )
    if not 0 <= count <= len(members):
        raise misfit
    has_offsets = "ElementStartOffset" in section.children
    if kind in _NODES:
        offsets = np.arange(count + 1) * _NODES[kind]
    elif has_offsets:
        offsets = section["ElementStartOffset"].integers().ravel()
    else:
        offsets = _walked(members.tolist(), count, kind == _MIXED)
    sizes = np.diff(offsets)
    if len(sizes) != count or offsets[0] or offsets[-1] != len(members) or (sizes < 1).any():
        raise misfit
    starts, types = offsets[:-1], np.full(count, kind)
    # A mixed element starts with its type. Before CGNS 4, a polygon or polyhedron started with its size.
    if kind == _MIXED or not (kind in _NODES or has_offsets):
        types = members[starts] if kind == _MIXED else types
        starts, sizes = starts + 1, sizes - 1
    if kind == _MIXED and any((sizes[types == each] != _NODES.get(each)).any() for each in np.unique(types)):
        raise misfit
    before, after = rind.integers().ravel() if (rind := section.first("Rind_t")) else (0, 0)
    return Elements(np.arange(first, last + 1), types, starts, sizes, members)[
        np.arange(before, count - after)
    ]


def _walked(members: list[int], count: int, is_mixed: bool) -> Indices:
    offsets = [0]
    while len(offsets) <= count and 0 <= (start := offsets[-1]) < len(members):
        offsets.append(start + 1 + (_NODES.get(members[start], 0) if is_mixed else members[start]))
    return np.array(offsets)


def _from_parents(polygons: list[CgnsNode], first: int) -> Elements:
    """Polyhedra, from the cell on each side of each face."""
    cells, faces = [], []
    for section in polygons:
        sides = section["ParentElements"].integers().reshape(2, -1)
        numbers = section["ElementRange"].integers().ravel()[0] + np.arange(sides.shape[1])
        cells.append(sides[sides > 0])
        faces.append(np.stack([numbers, -numbers])[sides > 0])
    owners = np.concatenate(cells)
    sizes = np.unique(owners, return_counts=True)[1]
    members = np.concatenate(faces)[np.argsort(owners, kind="stable")]
    numbers = first + np.arange(len(sizes))
    return Elements(numbers, np.full(len(sizes), _NFACE), sizes.cumsum() - sizes, sizes, members)
