"""XDMF files and the heavy data that they name."""

from pathlib import Path
from typing import Any

from typedflow.data.faults import file_head
from typedflow.data.formats.hdf5 import open_hdf5
from typedflow.data.formats.meshes.reader import MeshReader, named
from typedflow.data.formats.meshes.vtk_files import xml_elements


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
