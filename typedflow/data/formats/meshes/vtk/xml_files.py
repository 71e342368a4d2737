"""VTK's XML files, whole or in pieces and blocks."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from vtkmodules import vtkIOXML

from typedflow.data.faults import damaged, file_head, reading, require_part
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.text_files import mapped
from typedflow.data.formats.meshes.vtk.fortran import refuse_fortran_numbers
from typedflow.data.formats.meshes.vtk.reader import VtkReader, with_file_name, without_refused
from typedflow.data.formats.meshes.vtk.xml_checks import XmlContent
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


class XmlReader(VtkReader):
    _part_sizes: Sequence[int] = ()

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
            if file == self.path:
                self._part_sizes = content.part_sizes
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
        return with_file_name(getattr(vtkIOXML, f"vtkXML{kind}Reader")(), self.path)

    def _read(self) -> list[Piece]:
        if self.path.suffix.lower() in (".pvtu", ".pvtp"):
            # VTK's own merging sees only the arrays that this file lists, and trusts each piece to have them.
            files = [require_part(self.path, file) for file in self.files()[1:]]
            return [piece for file in files for piece in XmlReader(file, self.options)._read()]
        # The reader of a composite file does not tell which block has which array.
        unread = {} if self._is_composite else self._leave_unwanted(self._informed)
        pieces = without_refused(self._pieces_from(self._informed, unread), self._refused)
        return (
            [each._replace(part_sizes=self._part_sizes) for each in pieces]
            if self._part_sizes[1:]
            else pieces
        )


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
