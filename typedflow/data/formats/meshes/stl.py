"""STL files. VTK reads 1,5 as 1, and a text file that it cannot parse as a binary one.

Refused are a file that holds less than it declares, and facets that are not three corners of three finite
numbers. The tests compare points and faces with VTK's reading of files that it wrote.
"""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyvista
from numpy.typing import NDArray
from vtkmodules.vtkFiltersCore import vtkCleanPolyData

from typedflow.data.faults import damaged, file_head, unreadable
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.blocks import chosen_blocks, distinct_names
from typedflow.data.formats.meshes.building import polygons
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.text_files import PADDING, numbers
from typedflow.data.geometry.lists import Lists
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_STL_HEADER_BYTES = 84
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


class StlReader(MeshReader):
    revision = 1

    def _chosen(self, patterns: Sequence[str]) -> tuple[str, ...]:
        """The solids of a text file are one surface, unless `block` chooses among them."""
        return chosen_blocks(self.path, list(self._solids), patterns) if patterns else tuple(self._solids)

    def _pieces_of(self, chosen: tuple[str, ...]) -> list[Piece]:
        return self.pieces if len(chosen) == len(self._solids) else [self._surface(chosen)]

    def _read(self) -> list[Piece]:
        return [self._surface(list(self._solids))]

    def _surface(self, solids: Sequence[str]) -> Piece:
        """Equal corners are one point, and a triangle with two of those is left out."""
        corners = np.concatenate([self._solids[name] for name in solids])
        if not np.isfinite(corners).all():
            raise DataError(f"{self.path}: a triangle has a corner at NaN or infinity. Export it again.")
        merge = vtkCleanPolyData()
        triangles = Lists(np.arange(0, len(corners) + 1, 3), np.arange(len(corners)))
        merge.SetInputData(polygons(self.path, corners, triangles))
        merge.ConvertPolysToLinesOff()
        merge.ConvertLinesToPointsOff()
        merge.Update()
        return Piece("", pyvista.wrap(merge.GetOutput()), is_soup=True)

    @cached_property
    def _solids(self) -> dict[str, NDArray[np.float32]]:
        """The corners of each solid's triangles, by its name."""
        file_head(self.path)
        content = self.path.read_bytes()
        head, body = content[:_STL_HEADER_BYTES], memoryview(content)[_STL_HEADER_BYTES:]
        declared, held = int.from_bytes(head[80:], "little"), len(body) // _STL_TRIANGLE.itemsize
        # A binary file may start with "solid" too, but the high byte of its count is no character.
        is_text = head[-1] >= ord("\t") and declared != held and b"\0" not in head[80:]
        if is_text or len(head) < _STL_HEADER_BYTES:
            return self._text_solids(content.removeprefix(BOM_UTF8))
        if declared > held and head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise DataError(f"{self.path}: is text in UTF-16. Save it as UTF-8.")
        if declared > held:
            raise damaged(self.path, f"it declares {declared:,} triangles, and holds {held:,}")
        # Some writers pad the file, and some leave the count at 0 or too low.
        is_padded = declared and not bytes(body[declared * _STL_TRIANGLE.itemsize :]).strip(PADDING)
        if declared and not is_padded and len(body) % _STL_TRIANGLE.itemsize:
            raise damaged(self.path, f"more follows the {declared:,} triangles that it declares")
        triangles = np.frombuffer(body, _STL_TRIANGLE, declared if is_padded else held)
        return {"": triangles["corners"].reshape(-1, 3)}

    def _text_solids(self, content: bytes) -> dict[str, NDArray[np.float32]]:
        text = b"\n" + (content if b"\n" in content else content.replace(b"\r", b"\n"))
        lower, names, solids, at = text.lower(), [], [], 0
        if not lower.lstrip().startswith(b"solid"):
            raise unreadable(self.path, "an STL file")
        while start := re.compile(rb"\n[ \t]*solid(.*)").search(lower, at):
            names.append(text[start.start(1) : start.end()].decode(errors="replace").strip())
            if (at := lower.find(b"endsolid", start.end())) < 0:
                raise damaged(self.path, f'the solid {quoted(names[-1])} has no "endsolid"')
            lines = re.compile(rb"vertex[ \t](.*)").findall(lower, start.end(), at)
            # Most corners are written six times, and are parsed once.
            places: dict[bytes, int] = {}
            corners = [places.setdefault(line, len(places)) for line in lines]
            values = numbers(self.path, b"\n".join(places))
            if len(values) != 3 * len(places) or len(lines) != 3 * lower.count(b"endfacet", start.end(), at):
                raise DataError(
                    f"{self.path}: a facet of the solid {quoted(names[-1])} is not three corners of three "
                    "numbers. Export it as triangles, with decimal points."
                )
            with np.errstate(over="ignore"):
                solids.append(values.astype(np.float32).reshape(-1, 3)[corners])
        if not solids or b"facet" in lower[at:].partition(b"\n")[2]:
            raise damaged(self.path, "it has facets outside its solids")
        return dict(zip(distinct_names(names), solids, strict=True))
