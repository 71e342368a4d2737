"""VTK's own formats: XML, whole or in pieces and blocks; legacy; and VTKHDF."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from vtkmodules import vtkIOXML
from vtkmodules.vtkIOLegacy import vtkDataSetReader

from typedflow.data.faults import file_head, reading
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.reader import ANY_WARNING, MeshReader, named
from typedflow.data.formats.meshes.text_files import extended, refuse_fortran_numbers, start_of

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
    ".vtpd": "PartitionedDataSet",
    ".vtpc": "PartitionedDataSetCollection",
}


XML_SUFFIXES = XML_KINDS | _PARTITIONED | _COMPOSITE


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
        file_head(file)
        if re.search(rb"format=.ascii", start_of(file).partition(b"<AppendedData")[0]):
            refuse_fortran_numbers(file)

    def _vtk_reader(self) -> Any:
        kind = XML_SUFFIXES[self.path.suffix.lower()]
        return named(getattr(vtkIOXML, f"vtkXML{kind}Reader")(), self.path)

    def _read(self) -> list[Piece]:
        if self.path.suffix.lower() in (".pvtu", ".pvtp"):
            # VTK's own merging sees only the arrays that this file lists, and trusts each piece to have them.
            files = self.files()[1:]
            for file in files:
                self._check_present(file)
            return [piece for file in files for piece in XmlReader(file, self.options)._read()]
        # The reader of a composite file does not tell which block has which array.
        composite = self.path.suffix.lower() in _COMPOSITE
        return self._pieces_from(self._informed, {} if composite else self._leave_unwanted(self._informed))


class LegacyReader(MeshReader):
    fatal_warnings = ANY_WARNING

    def _vtk_reader(self) -> Any:
        reader = vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
        return named(reader, self.path)

    def _read(self) -> list[Piece]:
        reader = self._informed
        if not re.match(rb".*\n.*\n\s*ASCII", start_of(self.path, 1024), re.IGNORECASE):
            return self._pieces_from(reader)
        refuse_fortran_numbers(self.path, first_line=3)
        # VTK fills up an array that the end of the file cuts short. Text in place of a number it reports.
        with extended(self.path, b"\nFIELD end 0\n") as copy:
            pieces = self._pieces_from(named(self._vtk_reader(), copy))
        # In a file without point or cell data, the appended section takes the place of the field data.
        has_arrays = any(len(piece.data.point_data) + len(piece.data.cell_data) for piece in pieces)
        return pieces if has_arrays else self._pieces_from(reader)


class VtkHdfReader(MeshReader):
    def files(self) -> list[Path]:
        from typedflow.data.formats.hdf5 import with_linked_files

        return with_linked_files(self.path)

    def _vtk_reader(self) -> Any:
        from vtkmodules.vtkIOHDF import vtkHDFReader

        return named(vtkHDFReader(), self.path)

    @property
    def _kind(self) -> str:
        return "a VTKHDF file (plain HDF5 is read from a name that ends in .h5)"


def xml_elements(path: Path) -> list[ElementTree.Element]:
    file_head(path)
    with reading(path, f"a {path.suffix.lower()} file"):
        return list(ElementTree.parse(path).iter())
