"""Tecplot files in text form."""

import re
from pathlib import Path

from vtkmodules.vtkIOGeometry import vtkTecplotReader

from typedflow.data.faults import file_head, unreadable
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.reader import ANY_WARNING, MeshReader, named
from typedflow.data.formats.meshes.text_files import extended, refuse_fortran_numbers

_LAST_TITLE = "end of the file"


class TecplotReader(MeshReader):
    fatal_warnings = ANY_WARNING

    def times(self) -> list[float]:
        """The steps of a transient file are zones, and so blocks."""
        return []

    def _check(self, file: Path) -> None:
        file_head(file)
        # VTK never returns from a file that ends before the first value of its last zone.
        text = file.read_bytes()
        zones = [found.end() for found in re.finditer(rb"(?im)^[ \t]*ZONE\b", text)]
        if not (zones and re.compile(rb"\n\s*[-+.\d]").search(text, zones[-1])):
            raise unreadable(file, self._kind)
        refuse_fortran_numbers(file)

    def _read(self) -> list[Piece]:
        self._check(self.path)
        # VTK fills up a zone that the end of the file cuts short, and then swallows what is appended.
        with extended(self.path, f'\nTITLE="{_LAST_TITLE}"\n'.encode()) as copy:
            pieces = self._pieces_from(reader := named(vtkTecplotReader(), copy))
        if reader.GetDataTitle() != _LAST_TITLE:
            raise unreadable(self.path, self._kind)
        return pieces

    @property
    def _kind(self) -> str:
        return "a Tecplot file in text form"
