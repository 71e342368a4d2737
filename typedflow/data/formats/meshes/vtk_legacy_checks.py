"""Comparing what a legacy VTK file declares with its size. VTK takes the memory before it reads."""

import math
import mmap
import re
from pathlib import Path

import numpy as np

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.meshes.text_files import numbers
from typedflow.data.formats.meshes.vtk_xml_checks import twice
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_LISTS = ("CELLS", "VERTICES", "LINES", "POLYGONS", "TRIANGLE_STRIPS")
_WIDTHS = {"SCALARS": 1, "VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "TENSORS6": 6}
_COUNTED = ("POINTS", "CELL_TYPES", "X_COORDINATES", "Y_COORDINATES", "Z_COORDINATES")
_KEYWORDS = "|".join(
    (*_LISTS, *_WIDTHS, *_COUNTED, "POINT_DATA", "CELL_DATA", "DIMENSIONS", "FIELD")
).encode()
# The second form is that of an array of a field, whose name may be anything.
_HEADING = rb"[ \t]*+((?i:%s)[ \t].*|\S++ +-?\d++ +-?\d++ +[a-zA-Z_]{3}.*)" % _KEYWORDS
_HERE, _NEXT = re.compile(_HEADING), re.compile(rb"\n" + _HEADING)
# The fewest bytes that a value takes in any version.
_BYTES = {
    "double": 8,
    "vtktypeint64": 8,
    "vtktypeuint64": 8,
    "float": 4,
    "int": 4,
    "vtkidtype": 4,
    "bit": 1 / 8,
}


def checked_legacy(path: Path, content: mmap.mmap, is_text: bool) -> dict[str, DataError]:
    """Refuses what VTK could crash on, and returns the faults of the arrays that it would misread."""
    at, rows, section = content.find(b"\n", content.find(b"\n") + 1), 0, ""
    seen, refused, untyped = set[tuple[str, str]](), {}, 0
    while at >= 0 and (found := (not is_text and _HERE.match(content, at)) or _NEXT.search(content, at)):
        at, line = found.end(), found[1].decode(errors="replace").strip()
        first, *rest = line.split()
        keyword, counts = first.upper(), [int(each) for each in rest[:3] if re.fullmatch(r"-?\d+", each)]
        name, values, kind = None, 0, "int"
        if min(counts, default=0) < 0:
            raise damaged(path, f"its line {quoted(line[:80])} has a negative count")
        if keyword == "DIMENSIONS" and len(counts) == 3:
            require_room(path, "its points", 12 * math.prod(counts))
        elif len(counts) == 2 and len(rest) == 3 and keyword not in _LISTS:
            name, values, kind = first, math.prod(counts), rest[2]
            if not counts[0]:
                raise damaged(path, f"{quoted(name)} has no components")
        elif keyword in ("POINT_DATA", "CELL_DATA") and counts:
            section, rows = keyword, counts[0]
        elif keyword in _WIDTHS and len(rest) > 1:
            width = int(rest[2]) if rest[2:] and rest[2].isdecimal() else _WIDTHS[keyword]
            name, values, kind = rest[0], rows * width, rest[1]
        elif keyword in (*_LISTS, *_COUNTED) and counts:
            values = max(counts) * (3 if keyword == "POINTS" else 1)
            kind = rest[1] if len(rest) > len(counts) else kind
        start, at = at + 1, at + int(values * (1 if is_text else _BYTES.get(kind.lower(), 1)))
        if at > len(content) or (keyword == "FIELD" and sum(counts) > len(content)):
            raise damaged(path, f"it ends before the values of {quoted(line[:80])}")
        if keyword in _LISTS and len(counts) == 2:
            if not (has_offsets := b"OFFSETS" in content[start : start + 16].upper()):
                _check_list(path, content, start, counts, is_text)
            untyped += max(counts[0] - has_offsets, 0) if keyword == "CELLS" else 0
        untyped -= values if keyword == "CELL_TYPES" else 0
        if name and (section, name) in seen:
            refused[name] = twice(path, name)
        seen.add((section, name or ""))
    if untyped:
        raise damaged(path, "its CELLS and its CELL_TYPES differ in number")
    return refused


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
