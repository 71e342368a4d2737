"""PLY files. VTK's reader rounds points to float32, drops most properties, and crashes on a cut file.

Each property that is a number is an array, in the file's precision. As in ParaView, `nx ny nz` are also
`Normals`, `red green blue` are `RGB`, and `u v` are `TCoords`. A file that holds more or less than it
declares is refused. The tests compare points, faces and arrays with VTK's reading of files that it wrote.
"""

import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.faults import damaged, file_head, unreadable
from typedflow.data.formats.mesh import Piece, put
from typedflow.data.formats.meshes.blocks import distinct_names
from typedflow.data.formats.meshes.building import polygons
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.text_files import PADDING, numbers, whole_numbers
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists, spans
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# The arrays that ParaView makes of several properties. The first that an element has is taken.
_VECTORS = [
    ("Normals", "nx ny nz"),
    *(("TCoords", parts) for parts in ("u v", "texture_u texture_v", "s t")),
    *(("RGBA", f"{kind}red {kind}green {kind}blue {kind}alpha") for kind in ("", "diffuse_")),
    *(("RGB", f"{kind}red {kind}green {kind}blue") for kind in ("", "diffuse_")),
]


class _Property(NamedTuple):
    name: str
    kind: np.dtype[Any]
    length_kind: np.dtype[Any] | None
    """For a list, the type of its length."""


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


class _ElementValues(NamedTuple):
    columns: dict[str, NDArray[Any]]
    lists: dict[str, tuple[Indices, NDArray[Any]]]
    """The length of each row's list, and the members of all."""


class PlyReader(MeshReader):
    revision = 1

    def _read(self) -> list[Piece]:
        tables = self._tables()
        vertices, faces = (tables.get(name, _ElementValues({}, {})) for name in ("vertex", "face"))
        if not {"x", "y", "z"} <= set(vertices.columns):
            raise DataError(f'{self.path}: has no element "vertex" with x, y and z. Export it as a mesh.')
        if "tristrips" in tables:
            raise DataError(f"{self.path}: has triangle strips, which are not read. Export it with faces.")
        points = np.stack([vertices.columns.pop(axis) for axis in "xyz"], axis=1)
        corners = faces.lists.get("vertex_indices") or faces.lists.get("vertex_index")
        sizes, members = corners or (np.empty(0, np.int64), np.empty(0, np.int64))
        if not sizes.all():
            raise damaged(self.path, "a face has no corners")
        points = points if points.dtype.kind == "f" else points.astype(np.float64)
        data = polygons(self.path, points, Lists.of_sizes(sizes, whole_numbers(self.path, members)))
        places: dict[Association, _ElementValues] = {
            "point": vertices,
            "cell": faces if corners else _ElementValues({}, {}),
        }
        for at, table in places.items():
            arrays = dict(table.columns)
            for name, parts in _VECTORS:
                if name not in arrays and set(parts.split()) <= set(arrays):
                    arrays[name] = np.stack([arrays[part] for part in parts.split()], axis=1)
                    # u and v may be a velocity, so each is still there for a source that names it.
                    for part in set(parts.split()) - set(self.options.wanted or ()):
                        del arrays[part]
            for name, values in arrays.items():
                if len(values):
                    put(data, at, name, values)
        return [Piece("", data)]

    def _tables(self) -> dict[str, _ElementValues]:
        if not file_head(self.path).removeprefix(BOM_UTF8).startswith(b"ply"):
            raise unreadable(self.path, "a PLY file")
        content = self.path.read_bytes()
        if not (end := re.search(rb"[\r\n]end_header[ \t]*(\r\n|\n|\r|\Z)", content)):
            raise damaged(self.path, "its header has no end")
        form, elements = _header(self.path, content[: end.start()].decode(errors="replace"))
        is_text = form == "ascii"
        body = _Body(
            self.path,
            numbers(self.path, content, end.end()).data if is_text else memoryview(content)[end.end() :],
            is_text,
        )
        tables = {element.name: body.table(element) for element in elements if element.rows}
        if body.has_more():
            raise damaged(self.path, "it holds more than its header declares")
        return tables


def _header(path: Path, text: str) -> tuple[str, list[_Element]]:
    form, elements = "", list[_Element]()
    for line in text.splitlines():
        try:
            match line.split():
                case ["format", given, *_]:
                    form = given
                case ["element", name, rows, *_] if rows.isdecimal():
                    elements.append(_Element(name, int(rows), []))
                case ["property", "list", length, kind, name, *_]:
                    elements[-1].properties.append(_Property(name, _dtype(kind, form), _dtype(length, form)))
                case ["property", kind, name, *_]:
                    elements[-1].properties.append(_Property(name, _dtype(kind, form), None))
                case ["element" | "property", *_]:
                    raise LookupError
        except (LookupError, TypeError):
            raise DataError(f"{unreadable(path, 'a PLY file')} Its header has {quoted(line[:80])}.") from None
    return form, elements


def _dtype(name: str, form: str) -> np.dtype[Any]:
    if (kind := np.dtype(_TYPES.get(name, name))).kind not in "iuf":
        raise TypeError
    return np.dtype(_ORDERS[form] + kind.str[1:])


class _Body:
    """The bytes after the header. Text has become float64, so that both forms are read alike."""

    def __init__(self, path: Path, content: memoryview, is_text: bool) -> None:
        self._path = path
        self._bytes = np.frombuffer(content, np.uint8)
        self._is_text = is_text
        self._at = 0

    def has_more(self) -> bool:
        rest = self._bytes[self._at :].tobytes()
        return bool(rest if self._is_text else rest.strip(PADDING))

    def table(self, element: _Element) -> _ElementValues:
        table, starts = _ElementValues({}, {}), self._starts(element)
        names = distinct_names([each.name for each in element.properties])
        for name, (_, kind, length_kind) in zip(names, element.properties, strict=True):
            if length_kind is None:
                table.columns[name] = self._values(starts, kind)
                starts = starts + self._stored(kind).itemsize
                continue
            sizes, step = self._values(starts, length_kind).astype(np.int64), self._stored(kind).itemsize
            starts = starts + self._stored(length_kind).itemsize
            table.lists[name] = (
                sizes,
                self._values(starts.repeat(sizes) + step * spans(0 * sizes, sizes), kind),
            )
            starts = starts + step * sizes
        return table

    def _stored(self, kind: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(np.float64) if self._is_text else kind

    def _everywhere(self, kind: np.dtype[Any]) -> NDArray[Any]:
        """The value that starts at each byte."""
        stored = self._stored(kind)
        return np.ndarray(max(len(self._bytes) - stored.itemsize + 1, 0), stored, self._bytes.data, strides=1)

    def _values(self, starts: Indices, kind: np.dtype[Any]) -> NDArray[Any]:
        values = self._everywhere(kind)[starts]
        if self._is_text and kind.kind != "f":
            return whole_numbers(self._path, values)
        with np.errstate(over="ignore"):
            return values.astype(kind.newbyteorder("="), copy=False)

    def _starts(self, element: _Element) -> Indices:
        """Where each row starts. All but the length of its lists is known from the header."""
        cut = damaged(self._path, f"it ends within the {element.rows:,} rows of {quoted(element.name)}")
        lists, gap = [], 0
        for _, kind, length_kind in element.properties:
            if length_kind is None:
                gap += self._stored(kind).itemsize
            else:
                lists.append((gap, self._everywhere(length_kind), self._stored(kind).itemsize))
                gap = self._stored(length_kind).itemsize
        if element.rows * max(gap + sum(each[0] for each in lists), 1) > len(self._bytes) - self._at:
            raise cut
        starts, at, places = [], self._at, list[tuple[int, NDArray[Any], int]]()
        try:
            for row in range(element.rows):
                starts.append(at)
                for before, lengths, step in lists:
                    if (length := int(lengths[at := at + before])) < 0:
                        raise cut
                    if not row:
                        places.append((at, lengths, length))
                    at += step * length
                at += gap
                # Mostly every row is as long as the first, and then none need be visited.
                if not row and self._is_regular(width := at - self._at, element.rows, places):
                    start, self._at = self._at, self._at + width * element.rows
                    return start + width * np.arange(element.rows)
        except (IndexError, ValueError, OverflowError):
            raise cut from None
        if at > len(self._bytes):
            raise cut
        self._at = at
        return np.array(starts)

    def _is_regular(self, width: int, rows: int, lists: list[tuple[int, NDArray[Any], int]]) -> bool:
        """Whether each list has the same length in all rows. It is given by its place in the first."""
        end = self._at + width * rows
        return end <= len(self._bytes) and all(
            (held[at:end:width] == length).all() for at, held, length in lists
        )
