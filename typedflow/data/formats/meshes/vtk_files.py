"""VTK's own formats: XML, whole or in pieces and blocks, and legacy."""

import re
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from vtkmodules import vtkIOXML
from vtkmodules.vtkIOLegacy import vtkDataSetReader

from typedflow.data.faults import damaged, file_head, reading
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.reader import ANY_WARNING, MeshReader, named, withheld
from typedflow.data.formats.meshes.text_files import mapped, refuse_fortran_numbers
from typedflow.data.formats.meshes.vtk_legacy_checks import checked_legacy, without_empty_arrays
from typedflow.data.formats.meshes.vtk_xml_checks import XmlContent
from typedflow.schema.errors import DataError

XML_KINDS = {
    ".vtp": "PolyData",
    ".vtu": "UnstructuredGrid",
    ".vts": "StructuredGrid",
    ".vtr": "RectilinearGrid",
    ".vti": "ImageData",
}
_PARTITIONED = {f".p{suffix[1:]}": f"P{kind}" for suffix, kind in XML_KINDS.items()}
_COMPOSITE = {
    ".vtm": "MultiBlockData",
    ".vtmb": "MultiBlockData",
    ".vtpd": "PartitionedDataSet",
    ".vtpc": "PartitionedDataSetCollection",
}
_XML_SUFFIXES = XML_KINDS | _PARTITIONED | _COMPOSITE
_MOST_BLOCKS = 1 << 20


class XmlReader(MeshReader):
    def files(self) -> list[Path]:
        found = [self.path]
        for file in found:
            if file.suffix.lower() in _PARTITIONED | _COMPOSITE and file.exists():
                names = (element.get("file") or element.get("Source") for element in xml_elements(file))
                known = set(found)
                found.extend(path for name in names if name and (path := file.parent / name) not in known)
        return found

    def _check(self, file: Path) -> None:
        if file.suffix.lower() in _COMPOSITE:
            _check_block_numbers(file)
            return
        wanted = None if self._is_composite else self.options.wanted
        with mapped(file) as text:
            content = XmlContent(file, text)
            if content.has_text:
                refuse_fortran_numbers(file)
            self._refused.update(content.checked(lambda name: wanted is None or name in wanted))
            if file == self.path or not self._has_pieces:
                content.require_whole_extent()

    @cached_property
    def _refused(self) -> dict[str, DataError]:
        return {}

    @property
    def _is_composite(self) -> bool:
        return self.path.suffix.lower() in _COMPOSITE

    @cached_property
    def _has_pieces(self) -> bool:
        return any(file.suffix.lower() in _PARTITIONED for file in self.files())

    def _vtk_reader(self) -> Any:
        kind = _XML_SUFFIXES[self.path.suffix.lower()]
        return named(getattr(vtkIOXML, f"vtkXML{kind}Reader")(), self.path)

    def _read(self) -> list[Piece]:
        if self.path.suffix.lower() in (".pvtu", ".pvtp"):
            # VTK's own merging sees only the arrays that this file lists, and trusts each piece to have them.
            files = self.files()[1:]
            for file in files:
                self._check_present(file)
            return [piece for file in files for piece in XmlReader(file, self.options)._read()]
        # The reader of a composite file does not tell which block has which array.
        unread = {} if self._is_composite else self._leave_unwanted(self._informed)
        return withheld(self._pieces_from(self._informed, unread), self._refused)


class LegacyReader(MeshReader):
    fatal_warnings = ANY_WARNING

    def _vtk_reader(self) -> Any:
        reader = vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
        return named(reader, self.path)

    def _check(self, file: Path) -> None:
        with mapped(file) as content:
            self._is_text = bool(re.match(rb".*\n.*\n\s*ASCII", content[:1024], re.IGNORECASE))
            self._refused = checked_legacy(file, content, self._is_text)

    def _read(self) -> list[Piece]:
        reader = self._informed
        return withheld(self._from_text() if self._is_text else self._pieces_from(reader), self._refused)

    def _from_text(self) -> list[Piece]:
        refuse_fortran_numbers(self.path, first_line=3)
        text = without_empty_arrays(self.path.read_bytes())
        # VTK fills up an array that the end of the file cuts short. Text in place of a number it reports.
        pieces = self._parsed(text + b"\nFIELD end 0\n")
        # In a file without point or cell data, the appended section takes the place of the field data.
        has_arrays = any(len(piece.data.point_data) + len(piece.data.cell_data) for piece in pieces)
        return pieces if has_arrays else self._parsed(text)

    def _parsed(self, text: bytes) -> list[Piece]:
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder) / "mesh.vtk").write_bytes(text)
            return self._pieces_from(named(self._vtk_reader(), copy))


def _check_block_numbers(path: Path) -> None:
    """VTK makes room for the highest number, and keeps one of two blocks that have the same."""
    for parent in xml_elements(path):
        given = [int(number) for each in parent if (number := each.get("index", "").strip()).isdecimal()]
        if max(given, default=0) > _MOST_BLOCKS:
            raise DataError(f"{path}: has a block of the index {max(given):,}. Number the blocks from 0.")
        if len(set(given)) < len(given):
            raise damaged(path, "two of its blocks have the same index")


def xml_elements(path: Path) -> list[ElementTree.Element]:
    file_head(path)
    with reading(path, f"a {path.suffix.lower()} file"):
        return list(ElementTree.parse(path).iter())
