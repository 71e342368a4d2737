"""VTK's legacy files."""

import re
import tempfile
from pathlib import Path
from typing import Any

from vtkmodules.vtkIOLegacy import vtkDataSetReader

from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.text_files import mapped
from typedflow.data.formats.meshes.vtk.fortran import refuse_fortran_numbers
from typedflow.data.formats.meshes.vtk.legacy_checks import checked_legacy, without_empty_arrays
from typedflow.data.formats.meshes.vtk.reader import ANY_WARNING, VtkReader, with_file_name, without_refused


class LegacyReader(VtkReader):
    fatal_warnings = ANY_WARNING

    def _vtk_reader(self) -> Any:
        reader = vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
        return with_file_name(reader, self.path)

    def _check(self, file: Path) -> None:
        with mapped(file) as content:
            self._is_text = bool(re.match(rb".*\n.*\n\s*ASCII", content[:1024], re.IGNORECASE))
            self._refused = checked_legacy(file, content, self._is_text)

    def _read(self) -> list[Piece]:
        reader = self._informed
        return without_refused(
            self._from_text() if self._is_text else self._pieces_from(reader), self._refused
        )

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
            return self._pieces_from(with_file_name(self._vtk_reader(), copy))
