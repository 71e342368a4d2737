"""What other solvers export: CGNS, Fluent, XDMF and Tecplot."""

import re
from pathlib import Path
from typing import Any

import pyvista
from vtkmodules.vtkIOGeometry import vtkTecplotReader

from typedflow.data.faults import file_head, unreadable
from typedflow.data.formats.hdf5 import open_hdf5, with_linked_files
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.reader import ANY_WARNING, MeshReader, named
from typedflow.data.formats.meshes.text_files import extended, refuse_fortran_numbers
from typedflow.data.formats.meshes.vtk_files import xml_elements

_LAST_TITLE = "end of the file"


class CgnsReader(MeshReader):
    def files(self) -> list[Path]:
        return with_linked_files(self.path)

    def is_unsolved(self) -> bool:
        """VTK gives the time 0 to a file that has none."""
        return False

    def _vtk_reader(self) -> Any:
        reader = pyvista.CGNSReader(self.path)
        reader.enable_all_bases()
        return reader.reader


class FluentReader(MeshReader):
    def files(self) -> list[Path]:
        results = self.path.with_name(self.path.name[: -len("cas.h5")] + "dat.h5")
        return [self.path, results] if results.exists() else [self.path]

    def _check(self, file: Path) -> None:
        """VTK takes a damaged file of results for none."""
        with open_hdf5(file):
            pass


class XdmfReader(MeshReader):
    def files(self) -> list[Path]:
        documents = [self.path]
        heavy: dict[Path, None] = {}
        for document in documents:
            for element in xml_elements(document) if document.exists() else ():
                included, text = element.get("href"), (element.text or "").strip()
                if included and (path := document.parent / included) not in documents:
                    documents.append(path)
                elif (form := element.get("Format", "").lower()) in ("hdf", "binary") and text:
                    heavy[document.parent / (text.rpartition(":")[0] if form == "hdf" else text)] = None
        return [*documents, *heavy]

    def _check(self, file: Path) -> None:
        if file_head(file).startswith(b"\x89HDF"):
            # VTK's own copy of the library would print pages on a damaged one.
            with open_hdf5(file):
                pass

    def _vtk_reader(self) -> Any:
        # PyVista's reader fails on a file without times.
        from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

        return named(vtkXdmfReader(), self.path)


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
