"""The values of an EnSight variable on each part. NaN stands where the file defines none."""

import numpy as np

from typedflow.data.faults import damaged
from typedflow.data.formats.meshes.ensight.parts import (
    ELEMENTS,
    GeometryFile,
    GeometryPart,
    part_number,
    require_end,
)
from typedflow.data.formats.meshes.ensight.streams import EnSightStream, Singles
from typedflow.schema.wording import quoted

# EnSight has xx yy zz xy xz yz.
_SYMMETRIC_ORDER = [0, 1, 2, 3, 5, 4]


def part_values(
    stream: EnSightStream, geometry: GeometryFile, width: int, per_node: bool
) -> dict[int, Singles]:
    """The `[rows, width]` values of each part, by its number."""
    found = {}
    stream.line()
    if per_node and not geometry.is_gold:
        shared = by_row(stream, len(geometry.shared_points), width)
        found = {
            number: shared[part.nodes] for number, part in geometry.parts.items() if part.nodes is not None
        }
    words = stream.keywords()
    while words[:1] == ["part"]:
        if (number := part_number(stream, words, geometry.is_gold)) not in geometry.parts:
            raise damaged(stream.path, f"it has values for a part {number}, which the geometry lacks")
        part, words = geometry.parts[number], stream.keywords()
        rows, places = part.data.n_points if per_node else part.data.n_cells, _places(part)
        if words[:1] in (["coordinates"], ["block"]):
            found[number], words = _by_component(stream, words, rows, width), stream.keywords()
        elif not per_node and words and words[0].removeprefix("g_") in ELEMENTS:
            found[number] = values = np.full((rows, width), np.nan, np.float32)
            while words and words[0].removeprefix("g_") in ELEMENTS:
                start, count = places[words[0]].pop(0) if places.get(words[0]) else (0, 0)
                values[start : start + count] = (
                    _by_component(stream, words, count, width)
                    if geometry.is_gold
                    else by_row(stream, count, width)
                )
                words = stream.keywords()
        elif rows and not words:
            raise damaged(stream.path, f"it ends before the values of the part {quoted(part.name)}")
    require_end(stream, words)
    return {number: each[:, _SYMMETRIC_ORDER] if width == 6 else each for number, each in found.items()}


def by_row(stream: EnSightStream, rows: int, width: int) -> Singles:
    return stream.floats(rows * width).reshape(rows, width)


def _by_component(stream: EnSightStream, words: list[str], rows: int, width: int) -> Singles:
    if "partial" in words:
        defined = stream.integers(stream.count()) - 1
        if defined.min(initial=0) < 0 or defined.max(initial=-1) >= rows:
            raise damaged(stream.path, f"it has a value for a row that is not among the {rows:,} of its part")
        values = np.full((rows, width), np.nan, np.float32)
        values[defined] = by_row(stream, width, len(defined)).T
        return values
    undefined = stream.floats(1) if "undef" in words else None
    values = by_row(stream, width, rows).T
    if undefined is not None:
        # The first component speaks for all.
        values[(values == undefined) | (values[:, :1] == undefined)] = np.nan
    return values


def _places(part: GeometryPart) -> dict[str, list[tuple[int, int]]]:
    """By kind of element, the first cell and the count of each section. A variable has its own order."""
    places: dict[str, list[tuple[int, int]]] = {}
    start = 0
    for key, cells in part.sections:
        places.setdefault(key, []).append((start, cells.number))
        start += cells.number
    return places
