"""The parts of an EnSight geometry, in the Gold format or that of EnSight 6."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType
from vtkmodules.vtkCommonDataModel import vtkDataSetAttributes as Flags

from typedflow.data.config.dataset import Association
from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.mesh import GHOST_TYPE, put
from typedflow.data.formats.meshes.building import Cells, require_points, structured, unstructured
from typedflow.data.formats.meshes.ensight.streams import EnSightStream
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# VTK's type and the number of nodes of each kind of element; 0 for those that list their own sizes.
ELEMENTS = {
    "point": (CellType.VERTEX, 1),
    "bar2": (CellType.LINE, 2),
    "bar3": (CellType.QUADRATIC_EDGE, 3),
    "tria3": (CellType.TRIANGLE, 3),
    "tria6": (CellType.QUADRATIC_TRIANGLE, 6),
    "quad4": (CellType.QUAD, 4),
    "quad8": (CellType.QUADRATIC_QUAD, 8),
    "tetra4": (CellType.TETRA, 4),
    "tetra10": (CellType.QUADRATIC_TETRA, 10),
    "pyramid5": (CellType.PYRAMID, 5),
    "pyramid13": (CellType.QUADRATIC_PYRAMID, 13),
    "penta6": (CellType.WEDGE, 6),
    "penta15": (CellType.QUADRATIC_WEDGE, 15),
    "hexa8": (CellType.HEXAHEDRON, 8),
    "hexa20": (CellType.QUADRATIC_HEXAHEDRON, 20),
    "nsided": (CellType.POLYGON, 0),
    "nfaced": (CellType.POLYHEDRON, 0),
}
NODE_IDS = "Node Ids"


@dataclass
class GeometryPart:
    name: str
    data: pyvista.DataSet
    sections: list[tuple[str, Cells]] = field(default_factory=list)
    """The cells of an unstructured part, under the names that the files of variables repeat."""
    nodes: Indices | None = None
    """In EnSight 6, its points' places among those that all unstructured parts draw on."""


class GeometryFile:
    def __init__(
        self, stream: EnSightStream, is_gold: bool, cells_from: "GeometryFile | None" = None
    ) -> None:
        self.parts: dict[int, GeometryPart] = {}
        self.is_gold = is_gold
        self.shared_points: NDArray[Any] = np.empty((0, 3), np.float32)
        self._stream = stream
        self._cells_from = cells_from
        stream.line(), stream.line()
        self._node_ids, element_ids = self._id_setting("node"), self._id_setting("element")
        self._lists: dict[Association, bool] = {
            "point": self._node_ids in ("given", "ignore"),
            "cell": element_ids in ("given", "ignore"),
        }
        self._next()
        if self._at("extents"):
            stream.floats(6)
            self._next()
        if not is_gold and self._at("coordinates"):
            self._ids, self.shared_points = stream.numbered(
                stream.count(), 3, self._lists["point"], whole=False
            )
            self._id_order = np.argsort(self._ids)
            self._next()
        while self._at("part"):
            if (number := part_number(stream, self._words, is_gold)) in self.parts:
                raise damaged(stream.path, f"it has two parts of the number {number}")
            name = stream.line()
            self._next()
            self.parts[number] = self._block(name) if self._at("block") else self._unstructured(name, number)
        require_end(stream, self._words)

    def _next(self) -> None:
        self._words = self._stream.keywords()

    def _at(self, keyword: str) -> bool:
        return self._words[:1] == [keyword]

    def _id_setting(self, of: str) -> str:
        if len(words := self._stream.keywords()) < 3 or words[0] != of:
            raise damaged(self._stream.path, f'it lacks the line "{of} id"')
        return words[2]

    def _unstructured(self, name: str, number: int) -> GeometryPart:
        stream, points, ids, nodes = self._stream, self.shared_points, None, None
        if self.is_gold and not self._words:
            raise damaged(stream.path, f"it ends before the points of the part {quoted(name)}")
        if self.is_gold and self._at("coordinates"):
            count = stream.count()
            ids = stream.integers(count) if self._lists["point"] else None
            points = self._points(count)
            self._next()
        sections = []
        while self._words and self._words[0].removeprefix("g_") in ELEMENTS:
            sections.append((self._words[0], self._cells(*ELEMENTS[self._words[0].removeprefix("g_")])))
            self._next()
        if not sections and self._cells_from and number in self._cells_from.parts:
            sections, nodes = self._cells_from.parts[number].sections, self._cells_from.parts[number].nodes
        elif not self.is_gold:
            nodes = np.unique(np.concatenate([np.empty(0, int), *(cells.members for _, cells in sections)]))
            sections = [
                (key, each._replace(members=nodes.searchsorted(each.members))) for key, each in sections
            ]
        if nodes is not None:
            require_points(stream.path, nodes, len(points))
            points = points[nodes]
        data = unstructured(stream.path, points, [cells for _, cells in sections])
        if ids is not None:
            put(data, "point", NODE_IDS, ids)
        if any(ghosts := [key.startswith("g_") for key, _ in sections]):
            _flag(
                data, "cell", np.repeat(ghosts, [cells.number for _, cells in sections]), Flags.DUPLICATECELL
            )
        return GeometryPart(name, data, sections, nodes)

    def _points(self, count: int) -> NDArray[np.float32]:
        return np.ascontiguousarray(self._stream.floats(3 * count).reshape(3, count).T)

    def _cells(self, kind: CellType, corners: int) -> Cells:
        stream, count = self._stream, self._stream.count()
        if not self.is_gold and corners:
            members: Indices = stream.numbered(count, corners, self._lists["cell"], whole=True)[1]
            return _regular(kind, self._places(members) if self._node_ids == "given" else members - 1)
        stream.integers(count * self._lists["cell"])
        if corners:
            return _regular(kind, stream.integers(count * corners).reshape(count, corners) - 1)
        faces = stream.counts(count) if kind == CellType.POLYHEDRON else None
        sizes = stream.counts(count if faces is None else int(faces.sum()))
        return Cells(kind, sizes, stream.integers(int(sizes.sum())) - 1, faces)

    def _places(self, ids: Indices) -> Indices:
        """The cells of EnSight 6 name their nodes by id."""
        if not (len(self.shared_points) and np.isin(ids, self._ids).all()):
            return np.full_like(ids, -1)
        return np.asarray(self._id_order[self._ids.searchsorted(ids, sorter=self._id_order)])

    def _block(self, name: str) -> GeometryPart:
        stream, options = self._stream, self._words
        shape = stream.counts(3).tolist()
        if "range" in options:
            shape = [max(last - first + 1, 0) for first, last in stream.counts(6).reshape(3, 2).tolist()]
        data: pyvista.DataSet
        if not (count := math.prod(shape)):
            data = pyvista.PolyData()
        elif "uniform" in options:
            require_room(stream.path, f"the part {quoted(name)}", 24 * count)
            origin, spacing = stream.floats(6).reshape(2, 3).tolist()
            data = pyvista.ImageData(dimensions=shape, origin=origin)
            data.SetSpacing(spacing)
        elif "rectilinear" in options:
            require_room(stream.path, f"the part {quoted(name)}", 24 * count)
            data = pyvista.RectilinearGrid(*(stream.floats(size) for size in shape))
        else:
            data = structured(self._points(count), shape)
        if "iblanked" in options:
            _flag(data, "point", stream.integers(count) == 0, Flags.HIDDENPOINT)
        self._next()
        if self._at("ghost_flags"):
            _flag(data, "cell", stream.integers(data.n_cells) != 0, Flags.DUPLICATECELL)
            self._next()
        if self._at("node_ids"):
            put(data, "point", NODE_IDS, stream.integers(count))
            self._next()
        if self._at("element_ids"):
            put(data, "cell", "Element Ids", stream.integers(data.n_cells))
            self._next()
        return GeometryPart(name, data)


def particles(stream: EnSightStream) -> GeometryPart:
    stream.line()
    if stream.keywords() != ["particle", "coordinates"]:
        raise damaged(stream.path, 'it lacks the line "particle coordinates"')
    ids, points = stream.numbered(stream.count(), 3, ids=True, whole=False)
    data = unstructured(stream.path, points, [Cells.regular(CellType.VERTEX, np.arange(len(ids))[:, None])])
    put(data, "point", NODE_IDS, ids)
    return GeometryPart("measured particles", data)


def part_number(stream: EnSightStream, words: list[str], is_gold: bool) -> int:
    if is_gold:
        return stream.part_number()
    if len(words) < 2 or not words[1].isdecimal():
        raise damaged(stream.path, "a part has no number")
    return int(words[1])


def require_end(stream: EnSightStream, words: list[str]) -> None:
    if words and words != ["end", "time", "step"]:
        raise DataError(
            f"{stream.path}: has {quoted(' '.join(words)[:40])} where a part or a section must start. "
            "If it is cut short, or was written for another geometry, export the case again."
        )


def _regular(kind: CellType, corners: Indices) -> Cells:
    """A curved line has its middle node second, where VTK has it last."""
    return Cells.regular(kind, corners[:, [0, 2, 1]] if kind == CellType.QUADRATIC_EDGE else corners)


def _flag(data: pyvista.DataSet, at: Association, chosen: NDArray[np.bool], flag: int) -> None:
    if chosen.any():
        put(data, at, GHOST_TYPE, (chosen * flag).astype(np.uint8))
