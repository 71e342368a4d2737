"""Comparing what a legacy VTK file declares with its size. VTK takes the memory before it reads."""

import math
import mmap
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.meshes.text_files import numbers
from typedflow.data.formats.meshes.vtk.xml_checks import duplicate_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_TYPE = rb"(?i:(?:unsigned_|signed_)?(?:char|short|int|long)|bit|float|double|string|vtk\w+)\b"
_WIDTHS = {b"SCALARS": 1, b"VECTORS": 3, b"NORMALS": 3, b"TENSORS": 9, b"TENSORS6": 6}
_FORMS = (
    rb"(?P<list>(?i:CELLS|VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS)) +(?P<cells>-?\d+) +(?P<length>-?\d+)",
    rb"(?P<counted>(?i:POINTS|[XYZ]_COORDINATES|CELL_TYPES|POINT_DATA|CELL_DATA|FIELD +\S+))"
    rb" +(?P<count>-?\d+)(?! +\d+ +%s)(?: +(?P<count_type>%s))?" % (_TYPE, _TYPE),
    rb"(?i:DIMENSIONS)(?P<shape>(?: +\d+){3})",
    rb"(?P<role>(?i:%s)) +(?P<name>\S+) +(?P<type>%s)(?: +(?P<width>\d+)(?= *\r?\n))?"
    % (b"|".join(_WIDTHS), _TYPE),
    rb"(?P<array>\S++) +(?P<components>-?\d++) +(?P<tuples>-?\d++) +(?P<array_type>%s)" % _TYPE,
)
_HEADING = rb"[ \t]*+(?:%s)(?!\S)[ \t\r]*+" % b"|".join(_FORMS)
_HERE, _NEXT = re.compile(_HEADING), re.compile(rb"\n" + _HEADING)
_EMPTY = re.compile(rb" 0 " + _TYPE)
# The fewest bytes that a value takes in any version.
_BYTES = {b"double": 8, b"vtktypeint64": 8, b"float": 4, b"int": 4, b"vtkidtype": 4, b"bit": 1 / 8}


def checked_legacy(path: Path, content: mmap.mmap, is_text: bool) -> dict[str, DataError]:
    """Refuses what VTK could crash on, and returns the faults of the arrays that it would misread."""
    at, rows, section = content.find(b"\n", content.find(b"\n") + 1), 0, b""
    seen, refused, typed = set[tuple[bytes, bytes]](), {}, dict[bytes, int]()
    while at >= 0 and (found := (not is_text and _HERE.match(content, at)) or _NEXT.search(content, at)):
        line, start = quoted(found[0].decode(errors="replace").strip()[:80]), found.end()
        keyword = (found["list"] or found["counted"] or b"").upper()
        counts = [
            int(each) for each in found.group("cells", "length", "count", "components", "tuples") if each
        ]
        if min(counts, default=0) < 0 or found["components"] == b"0":
            raise damaged(path, f"its line {line} has a count that cannot be")
        values = (
            math.prod(counts)
            if found["array"]
            else max(counts, default=0) * (3 if keyword == b"POINTS" else 1)
        )
        if found["shape"]:
            require_room(path, "its points", 12 * math.prod(map(int, found["shape"].split())))
        elif found["role"]:
            values = rows * int(found["width"] or _WIDTHS[found["role"].upper()])
        elif keyword in (b"POINT_DATA", b"CELL_DATA"):
            section, rows, values = keyword, values, 0
        kind = (found["count_type"] or found["type"] or found["array_type"] or b"int").lower()
        if (at := start + int(values * (1 if is_text else _BYTES.get(kind, 1)))) > len(content):
            raise damaged(path, f"it ends before the values of {line}")
        if keyword.startswith(b"FIELD"):
            at = start
        elif found["list"]:
            if not (has_offsets := b"OFFSETS" in content[start : start + 16].upper()):
                _check_list(path, content, start + (not is_text), counts, is_text)
            typed[keyword] = max(counts[0] - has_offsets, 0)
        elif keyword == b"CELL_TYPES":
            typed[keyword] = values
        elif name := found["name"] or found["array"]:
            if (section, name) in seen:
                refused[unquote(name)] = duplicate_array(path, unquote(name))
            seen.add((section, name))
    if typed.get(b"CELLS", 0) != typed.get(b"CELL_TYPES", 0):
        raise damaged(path, "its CELLS and its CELL_TYPES differ in number")
    return refused


def without_empty_arrays(text: bytes) -> bytes:
    """VTK 9.7 crashes on an array of a field that has no rows."""
    return re.sub(rb"\n\S+ \d+" + _EMPTY.pattern, b"\nNULL_ARRAY", text) if _EMPTY.search(text) else text


def _check_list(path: Path, content: mmap.mmap, start: int, counts: list[int], is_text: bool) -> None:
    """Before version 5, each cell starts with its size, which VTK follows past the end of the list."""
    cells, length = counts
    if is_text:
        letter = re.compile(rb"[A-Za-z]").search(content, start)
        values = numbers(path, content[start : letter.start() if letter else None])
    else:
        values = np.frombuffer(content[start : start + 4 * length].ljust(4 * length, b"\xff"), ">i4")
    found = at = 0
    if len(values) == length > 0 and values[0] >= 0 and length == cells * (step := int(values[0]) + 1):
        found, at = (cells, length) if (values[::step] == values[0]).all() else (0, 0)
    sizes = values[: length if at < length else 0].astype(np.int64).data
    while at < len(sizes) and sizes[at] >= 0:
        found, at = found + 1, at + sizes[at] + 1
    if (found, at) != (cells, length):
        raise damaged(path, f"its list of {length:,} numbers does not hold {cells:,} cells")
