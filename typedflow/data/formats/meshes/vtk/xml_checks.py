"""Comparing what a VTK XML file declares with what it holds. VTK allocates first, and drops any excess."""

import base64
import binascii
import math
import mmap
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.meshes.text_files import numbers
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_TAG = re.compile(rb"""<(\w+)((?:[^>"']|"[^"]*"|'[^']*')*+)>""")
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)
_LISTS = ("Cells", "Verts", "Lines", "Strips", "Polys")
_DATA = ("PointData", "CellData")
_CHUNK_BYTES = 1 << 22

Attributes = dict[str, str]


class _DataArray(NamedTuple):
    piece: int
    section: str
    attributes: Attributes
    start: int
    """Where the text after its tag starts."""

    @property
    def name(self) -> str:
        return self.attributes.get("Name", self.section)


class XmlContent:
    def __init__(self, path: Path, content: mmap.mmap) -> None:
        self._path = path
        self._content = content
        self._root: Attributes = {}
        self._whole: str | None = None
        self._pieces: list[Attributes] = []
        self._arrays: list[_DataArray] = []
        self._appended = 0, "raw"
        section = ""
        for tag, attributes, end in self._tags():
            if tag == "VTKFile":
                self._root = attributes
            elif tag == "Piece":
                self._pieces.append(attributes)
            elif tag in ("DataArray", "Array"):
                self._arrays.append(_DataArray(len(self._pieces) - 1, section, attributes, end))
            elif tag in (*_LISTS, *_DATA, "Points", "Coordinates", "FieldData"):
                section = tag
            elif tag == "AppendedData":
                self._appended = content.find(b"_", end) + 1, attributes.get("encoding", "raw")
                break
            self._whole = attributes.get("WholeExtent", self._whole)

    @property
    def has_text(self) -> bool:
        return any(each.attributes.get("format") == "ascii" for each in self._arrays)

    @property
    def part_sizes(self) -> list[int]:
        """The points of each of the pieces that VTK appends. Those of a structured file it lays together."""
        return [] if self._whole else [self._points_and_cells(each)[0] for each in self._pieces]

    def checked(self, is_read: Callable[[str], bool]) -> dict[str, DataError]:
        """Refuses what VTK could crash on, and returns the faults of the arrays that it would misread."""
        refused = self._unlike_the_first_piece(is_read) | self._ambiguous()
        for array in self._arrays:
            if array.section in _DATA and not is_read(array.name):
                continue
            if not (bits := re.fullmatch(r"(?:U?Int|Float)(\d+)", array.attributes.get("type", ""))):
                continue
            size, rows = max(int(bits[1]) // 8, 1), self._rows(array)
            declared = (rows or 0) * self._count(array.attributes, "NumberOfComponents", 1)
            if not declared or (held := self._held(array, size, declared)) is None:
                continue
            fault = damaged(
                self._path, f"{quoted(array.name)} has {held:,} values, and must have {declared:,}"
            )
            if held < declared or (held > declared and array.section == "Points"):
                raise fault
            require_room(self._path, quoted(array.name), declared * size)
            if held > declared and array.section in _DATA:
                refused[array.name] = fault
            elif array.name == "offsets" and array.attributes.get("format") == "ascii":
                self._check_last_offset(array)
            elif array.section in _DATA and (beyond := self._beyond_its_type(array)):
                refused[array.name] = beyond
        for piece in self._pieces:
            require_room(self._path, "its points", 12 * self._points_and_cells(piece)[0])
        return refused

    def _tags(self) -> Iterator[tuple[str, Attributes, int]]:
        # No XML parser takes raw appended data, and this passes over the values at the speed of memory.
        at = 0
        while (at := self._content.find(b"<", at)) >= 0:
            if self._content[at : at + 4] == b"<!--":
                at = max(self._content.find(b"-->", at), at + 1)
            elif tag := _TAG.match(self._content, at):
                found = _ATTRIBUTE.findall(tag[2].decode(errors="replace"))
                yield tag[1].decode(), {key: value for key, _, value in found}, (at := tag.end())
            else:
                at += 1

    def _ambiguous(self) -> dict[str, DataError]:
        """VTK takes one of two arrays of a name, and makes up those that a piece lacks."""
        pieces: dict[tuple[str, str, str | None], list[int]] = {}
        for each in self._arrays:
            if each.section in _DATA:
                key = each.section, each.name, each.attributes.get("TimeStep")
                pieces.setdefault(key, []).append(each.piece)
        refused = {}
        for (section, name, _), found in pieces.items():
            sizes = (self._points_and_cells(piece)[section == "CellData"] for piece in self._pieces)
            if len(set(found)) < len(found):
                refused[name] = duplicate_array(self._path, name)
            elif any(size and number not in found for number, size in enumerate(sizes)):
                refused[name] = DataError(
                    f"{self._path}: one of its pieces has no {quoted(name)}. Export it again."
                )
        return refused

    def _unlike_the_first_piece(self, is_read: Callable[[str], bool]) -> dict[str, DataError]:
        """VTK makes the arrays of the first piece, and fills them in turn with the bytes of the others'."""
        firsts: dict[tuple[str, str], tuple[object, ...]] = {}
        places, refused = dict[tuple[int, str], dict[str, int]](), {}
        for each in self._arrays:
            is_points = each.section == "Points"
            if (is_points or (each.section in _DATA and is_read(each.name))) and self._rows(each):
                name = "" if is_points else each.name
                earlier = places.setdefault((each.piece, each.section), {})
                width = self._count(each.attributes, "NumberOfComponents", 1)
                form = earlier.setdefault(name, len(earlier)), each.attributes.get("type"), width
                if firsts.setdefault((each.section, name), form) != form:
                    refused[name] = DataError(
                        f"{self._path}: its pieces differ in the type, the width or the place among the "
                        f"arrays of {quoted(name) if name else 'the points'}. Export them alike."
                    )
        if "" in refused:
            raise refused[""]
        return refused

    def _beyond_its_type(self, array: _DataArray) -> DataError | None:
        """In text, VTK lets bytes and unsigned numbers wrap round."""
        kind = array.attributes["type"]
        if array.attributes.get("format") != "ascii" or not re.fullmatch(r"Int8|UInt(8|16|32|64)", kind):
            return None
        values, limits = (
            numbers(self._path, self._content[array.start : self._end(array)]),
            np.iinfo(kind.lower()),
        )
        beyond = values[(values < limits.min) | (values > limits.max)]
        return (
            damaged(self._path, f"{quoted(array.name)} has {beyond[0]:g}, which is no {kind}")
            if len(beyond)
            else None
        )

    def _count(self, attributes: Attributes, key: str, default: int = 0) -> int:
        if not (given := attributes.get(key, "").strip().removeprefix("+") or str(default)).isdecimal():
            raise damaged(self._path, f"its {key} is {quoted(given[:40])}")
        return int(given)

    def _bounds(self, extent: str) -> list[tuple[int, int]]:
        if len(ends := [int(each) for each in re.findall(r"-?\d+", extent)]) != 6:
            raise damaged(self._path, f"it has the extent {quoted(extent[:80])}")
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _points_and_cells(self, piece: Attributes) -> tuple[int, int]:
        if self._whole is None:
            lists = _LISTS[:1] if self._root.get("type") == "UnstructuredGrid" else _LISTS[1:]
            return self._count(piece, "NumberOfPoints"), sum(
                self._count(piece, f"NumberOf{each}") for each in lists
            )
        shape = [max(last - first + 1, 0) for first, last in self._bounds(piece.get("Extent", self._whole))]
        return math.prod(shape), math.prod(max(size - 1, min(size, 1)) for size in shape)

    def _rows(self, array: _DataArray) -> int | None:
        if array.section == "FieldData" or array.piece < 0:
            return self._count(array.attributes, "NumberOfTuples")
        piece = self._pieces[array.piece]
        if array.section in _LISTS:
            return (
                self._count(piece, f"NumberOf{array.section}") if array.name in ("offsets", "types") else None
            )
        return (
            None
            if array.section == "Coordinates"
            else self._points_and_cells(piece)[array.section == "CellData"]
        )

    def _held(self, array: _DataArray, size: int, declared: int) -> int | None:
        """The number of values, or None if that cannot be told."""
        form, start, encoding = array.attributes.get("format"), array.start, "base64"
        if form == "ascii":
            return self._words(array)
        if form == "appended":
            start, encoding = self._appended[0] + self._count(array.attributes, "offset"), self._appended[1]
        word = 8 if self._root.get("header_type") == "UInt64" else 4
        order: Literal["big", "little"] = "big" if self._root.get("byte_order") == "BigEndian" else "little"
        head = self._content[start : start + 256]
        words = 3 if self._root.get("compressor") else 1
        try:
            head = (
                head
                if encoding == "raw"
                else base64.b64decode(head.lstrip()[: math.ceil(word * words / 3) * 4])
            )
        except binascii.Error:
            return None
        if len(head) < word * words:
            return 0 if start >= len(self._content) else None
        first, block, last = (int.from_bytes(head[at * word : (at + 1) * word], order) for at in range(3))
        if words == 3:
            return (max(first - 1, 0) * block + (last or block)) // size if first else 0
        # Some writers count the header too, or the characters of base64.
        needed = declared * size
        first = needed if first in (needed + word, math.ceil(needed / 3) * 4) else first
        return min(first, self._bytes_left(start, word, encoding)) // size

    def _bytes_left(self, start: int, word: int, encoding: str) -> int:
        """After an array's header. Past the end of the file, VTK keeps what it found in memory."""
        left = len(self._content) - start
        if encoding == "raw":
            return left - word
        padding = self._content[start : start + math.ceil(word / 3) * 4].count(b"=")
        return left // 4 * 3 - word - padding

    def _end(self, array: _DataArray) -> int:
        return end if (end := self._content.find(b"<", array.start)) >= 0 else len(self._content)

    def _words(self, array: _DataArray) -> int | None:
        count, end = 0, self._end(array)
        for start in range(array.start, end, _CHUNK_BYTES):
            filled = np.frombuffer(self._content[start - 1 : min(start + _CHUNK_BYTES, end)], np.uint8) > ord(
                " "
            )
            filled[0] &= start > array.start
            count += int(np.count_nonzero(filled[1:] > filled[:-1]))
        # VTK stops at the first character that fits no number, which it notices for all values but the last.
        number = rb"[-+]?\d+" if "Int" in array.attributes["type"] else rb"[^,]+"
        if count and not re.fullmatch(number, last := self._last_word(array)):
            shown, kind = quoted(last.decode(errors="replace")), array.attributes["type"]
            raise damaged(self._path, f"{quoted(array.name)} has {shown}, which is no {kind}")
        # The values may follow a nested tag.
        return count if count or self._content[end : end + 2] == b"</" else None

    def _last_word(self, array: _DataArray) -> bytes:
        end = self._end(array)
        return b"".join(self._content[max(array.start, end - 4096) : end].split()[-1:]) or b"0"

    def _check_last_offset(self, offsets: _DataArray) -> None:
        # No array of so few bytes holds more, however it is compressed.
        if (last := float(self._last_word(offsets))) > len(self._content) * 1024:
            raise damaged(self._path, f"its cells have {last:,.0f} corners, which is more than it can hold")

    def require_whole_extent(self) -> None:
        """VTK leaves what no piece covers as it found the memory."""
        if self._whole is None or not self._pieces:
            return
        whole = self._bounds(self._whole)
        shape = [max(last - first + 1, 0) for first, last in whole]
        require_room(self._path, "its points", 12 * math.prod(shape))
        extents = [self._bounds(piece.get("Extent", self._whole)) for piece in self._pieces]
        if whole in extents:
            return
        covered = np.zeros(shape if all(shape) else (0, 0, 0), bool)
        for extent in extents:
            if all(low <= high for low, high in extent):
                pairs = list(zip(extent, whole, strict=True))
                if any(low < first or high > last for (low, high), (first, last) in pairs):
                    raise damaged(self._path, "a piece reaches beyond its WholeExtent")
                covered[tuple(slice(low - first, high - first + 1) for (low, high), (first, _) in pairs)] = (
                    True
                )
        if not covered.all():
            raise DataError(
                f"{self._path}: holds only a part of its WholeExtent. Name the file that lists all pieces, "
                "or export it again."
            )


def duplicate_array(path: Path, name: str) -> DataError:
    return DataError(f"{path}: has two arrays called {quoted(name)}. Export it with a name for each.")
