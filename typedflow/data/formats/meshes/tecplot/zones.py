"""The values and the cells of a Tecplot zone."""

import math
import re
from functools import cached_property

import numpy as np
import pyvista
from pyvista import CellType

from typedflow.data.config.dataset import Association
from typedflow.data.formats.meshes.building import Cells, structured, unstructured
from typedflow.data.formats.meshes.tecplot.records import ZoneRecord
from typedflow.data.formats.meshes.text_files import numbers, whole_numbers
from typedflow.data.formats.protocol import Floats
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists, rings
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_ELEMENTS = {
    "LINESEG": (CellType.LINE, 2),
    "TRIANGLE": (CellType.TRIANGLE, 3),
    "QUADRILATERAL": (CellType.QUAD, 4),
    "TETRAHEDRON": (CellType.TETRA, 4),
    "BRICK": (CellType.HEXAHEDRON, 8),
}


class ZoneData:
    """A zone's values and cells. They are parsed when needed, since most zones may be of other times."""

    def __init__(self, zone: ZoneRecord, text: bytes, earlier: list["ZoneData"]) -> None:
        self.zone = zone
        self._text = text
        self._earlier = earlier
        self._taken = 0
        self._packing = zone.word("DATAPACKING", "F")
        self._element = (zone.word("ZONETYPE") or zone.word("ET")).removeprefix("FE")
        if not self._element:
            self._element = "POINT" if self._packing.startswith("FE") else "ORDERED"

    @property
    def is_volume(self) -> bool:
        if self._element == "ORDERED":
            return min(self._shape) > 1
        return self._element in ("TETRAHEDRON", "BRICK", "POLYHEDRON")

    @cached_property
    def locations(self) -> list[Association]:
        zone = self.zone
        given = dict(zone.sets("VARLOCATION")) or dict(
            enumerate(re.findall(r"\w+", zone.word("VARLOCATION")))
        )
        found: list[Association] = [
            "cell" if given.get(place) == "CELLCENTERED" else "point" for place in range(len(zone.variables))
        ]
        for place, source in self._shared.items():
            found[place] = source._origin(place).locations[place]
        return found

    @property
    def values(self) -> dict[int, Floats]:
        """The values by the variable's place. A passive variable has none."""
        return self._content[0]

    def grid(self, points: Floats) -> pyvista.DataSet:
        if self._element == "ORDERED":
            return structured(points, self._shape)
        return unstructured(self.zone.path, points, self._content[1])

    def rows(self, at: Association) -> int:
        if self._element == "ORDERED":
            return math.prod(size if at == "point" else max(size - 1, 1) for size in self._shape)
        # The oldest headers count with I and J.
        if at == "point" or self._element == "POINT":
            return self.zone.count("NODES", "N", "I")
        return self.zone.count("ELEMENTS", "E", "J")

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        # A list of points need not say how long it is.
        rest = len(self._numbers) // max(len(self._own), 1) if not self.zone.word("I", "J", "K") else 1
        return tuple(self.zone.count(axis, default=rest if axis == "I" else 1) for axis in "IJK")

    @cached_property
    def _numbers(self) -> Floats:
        return numbers(self.zone.path, self._text, self.zone.start, self.zone.end)

    @cached_property
    def _shared(self) -> dict[int, "ZoneData"]:
        repeated = (int(each) - 1 for each in re.findall(r"\d+", self.zone.word("D")))
        given = [*self.zone.sets("VARSHARELIST"), *((place, "") for place in repeated)]
        shared = {place: self._source(number) for place, number in given}
        for place, source in shared.items():
            if not 0 <= place < min(len(source.zone.variables), len(self.zone.variables)):
                raise self.zone.fault(f"shares the variable {place + 1}, which does not exist")
        return shared

    @cached_property
    def _own(self) -> list[int]:
        absent = {*self._shared, *dict(self.zone.sets("PASSIVEVARLIST"))}
        return [place for place in range(len(self.zone.variables)) if place not in absent]

    def _source(self, number: str) -> "ZoneData":
        """An earlier zone, by default the last."""
        place = int(number) if number.isdigit() else self.zone.number - 1
        if not 0 < place < self.zone.number:
            raise self.zone.fault(f"shares data with zone {place}, which does not come before it")
        return self._earlier[place - 1]

    @cached_property
    def _content(self) -> tuple[dict[int, Floats], list[Cells]]:
        zone, self._taken = self.zone, 0
        if zone.word("NV"):
            raise zone.unsupported("a variable that numbers its nodes (NV)")
        if self._is_by_point():
            table = self._take(self.rows("point") * len(self._own)).reshape(
                self.rows("point"), len(self._own)
            )
            values = dict(zip(self._own, table.T, strict=True))
        else:
            values = {place: self._take(self.rows(self.locations[place])) for place in self._own}
        for place, source in self._shared.items():
            if (held := source._origin(place).values.get(place)) is not None:
                if len(held) != self.rows(self.locations[place]):
                    raise zone.fault("shares a variable with a zone of another size")
                values[place] = held
        cells = self._cells()
        # Only the links to other zones may follow.
        links = ("FACENEIGHBORCONNECTIONS", "NUMCONNECTEDBOUNDARYFACES")
        if (extra := len(self._numbers) - self._taken) and not any(
            zone.count(key, default=0) for key in links
        ):
            raise zone.fault(f"has {extra:,} more numbers than its header declares")
        return values, cells

    def _origin(self, place: int) -> "ZoneData":
        """The zone that holds a variable, which thousands of time steps may hand on."""
        source = self
        while place in source._shared:
            source = source._shared[place]
        return source

    def _is_by_point(self) -> bool:
        zone, packing = self.zone, self._packing.removeprefix("FE")
        has_cell_data = any(self.locations[place] == "cell" for place in self._own)
        if packing not in ("", "POINT", "BLOCK"):
            raise zone.unsupported(f"the packing {quoted(packing)}")
        if packing == "POINT" and has_cell_data:
            raise zone.fault("has cell-centred variables, which packing by POINT cannot hold")
        if packing == "BLOCK" or (not packing and (has_cell_data or self._element.startswith("POLY"))):
            return False
        # Tecplot's versions differ in the default packing, and a zone without a size has no count to fail.
        is_sized = self._element != "ORDERED" or zone.word("I", "J", "K")
        if (packing and is_sized) or len(self._own) < 2 or self._has_lines_for_each_point(packing):
            return True
        lacking = "I=" if packing else "DATAPACKING=POINT or DATAPACKING=BLOCK"
        raise DataError(
            f"{zone.path}: the zone {quoted(zone.title)} does not declare the order of its values, and its "
            f"lines are not rows of {len(self._own)} numbers with decimal points. Add {lacking}."
        )

    def _has_lines_for_each_point(self, packing: str) -> bool:
        """Whether each point's values end with a line. One number to a line shows no packing."""
        zone, width = self.zone, len(self._own)
        text = self._text[zone.start : zone.end].replace(b",", b" ")
        ends = np.cumsum([0, *(len(line.split()) for line in text.splitlines())])
        # Words are quicker to count, but comments, repeats and numbers that touch are not one number each.
        if b"#" in text or b"*" in text or ends[-1] != len(self._numbers):
            ends = np.cumsum([0, *(len(numbers(zone.path, line)) for line in text.splitlines())])
        rows = np.arange(width, min(self.rows("point") * width, ends[-1]) + 1, width)
        return bool(np.isin(rows, ends).all() and (packing or 1 not in ends))

    def _take(self, count: int) -> Floats:
        if (end := self._taken + count) > len(self._numbers):
            raise self.zone.fault(f"has {len(self._numbers):,} numbers, and needs at least {end:,}")
        taken, self._taken = self._numbers[self._taken : end], end
        return taken

    def _take_whole(self, count: int) -> Indices:
        return whole_numbers(self.zone.path, self._take(count))

    @cached_property
    def _cells_from(self) -> "ZoneData | None":
        number = self.zone.word("CONNECTIVITYSHAREZONE")
        return self._source(number) if number.strip("0") or "FECONNECT" in self.zone.word("D") else None

    def _cells(self) -> list[Cells]:
        if self._element == "ORDERED":
            return []
        count = self.rows("cell")
        if source := self._cells_from:
            while source._cells_from:
                source = source._cells_from
            if sum(each.number for each in source._content[1]) != count:
                raise self.zone.fault("shares its cells with a zone of another size")
            return source._content[1]
        if self._element in _ELEMENTS:
            kind, corners = _ELEMENTS[self._element]
            return [Cells.regular(kind, self._take_whole(count * corners).reshape(count, corners) - 1)]
        if self._element == "POINT":
            if self._taken < len(self._numbers) and self.zone.word("ELEMENTS", "E", "J"):
                raise DataError(
                    f"{self.zone.path}: the zone {quoted(self.zone.title)} does not name the type of its "
                    "cells. Add it to its header, as in ET=TRIANGLE."
                )
            return [Cells.regular(CellType.VERTEX, np.arange(count)[:, None])]
        if self._element not in ("POLYGON", "POLYHEDRON"):
            raise self.zone.unsupported(f"elements of the type {quoted(self._element)}")
        faces = self.zone.count("FACES")
        sizes = self._take_whole(faces) if self._element == "POLYHEDRON" else None
        if sizes is not None and sizes.min(initial=3) < 3:
            raise self.zone.fault("has a face of fewer than three nodes")
        nodes = self._take_whole(2 * faces if sizes is None else int(sizes.sum())) - 1
        # The cell on the left of each face, and then on the right. Those of other zones are negative.
        cells = self._take_whole(2 * faces) - 1
        sides = np.flatnonzero(cells >= 0)
        sides = sides[np.argsort(cells[sides], kind="stable")]
        if cells.max(initial=-1) != count - 1 or count > len(sides):
            raise self.zone.fault(f"declares {count:,} elements, and its faces name others")
        if (counts := np.bincount(cells[sides])).min(initial=3) < 3:
            raise self.zone.fault("has an element of fewer than three faces")
        if sizes is not None:
            # By the right hand, a face looks into the cell on its right.
            return [
                Cells.polyhedra(Lists.of_sizes(sizes, nodes)[sides % faces].turned(sides >= faces), counts)
            ]
        edges = nodes.reshape(faces, 2)
        if (loops := rings(np.concatenate([edges, edges[:, ::-1]])[sides], counts)) is None:
            raise self.zone.unsupported("a polygon whose edges are not one closed loop")
        return [Cells(CellType.POLYGON, counts, loops)]
