"""Reading and writing VTK files. VTK reports faults on the side, and here they become exceptions."""

import re
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from typedflow.aero.config.dataset import ASSOCIATIONS, Association
from typedflow.aero.data.faults import file_head, unreadable
from typedflow.aero.data.formats.protocol import Mesh, Reader
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Reading and writing VTK files"):
    import pyvista
    from vtkmodules import vtkIOXML
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkIOGeometry import vtkSTLReader
    from vtkmodules.vtkIOLegacy import vtkDataSetReader, vtkDataSetWriter

_XML_KINDS = {
    ".vtp": "PolyData",
    ".vtu": "UnstructuredGrid",
    ".vts": "StructuredGrid",
    ".vtr": "RectilinearGrid",
    ".vti": "ImageData",
}
# VTK has one message window for the whole process.
_WINDOW_LOCK = threading.Lock()


class MeshReader(Reader):
    associations = ASSOCIATIONS

    def mesh(self) -> Mesh:
        return self._mesh

    def array(self, name: str | None) -> object:
        held = self._mesh.data.field_data
        if name is None or name not in held:
            raise DataError(
                f'{self.path}: has no field data {quoted(name)}, only {listed(held)}. Correct "array".'
            )
        return np.array(held[name])

    @cached_property
    def _mesh(self) -> Mesh:
        path, suffix = self.path, self.path.suffix.lower()
        file_head(path)
        names: dict[Association, list[str]] = {}
        with _messages() as window:
            if suffix in _XML_KINDS:
                output = _read_xml(path, self.wanted, names)
            else:
                output = _read_legacy(path) if suffix == ".vtk" else _run(vtkSTLReader(), path)
        # The older readers only warn of a file that ends early.
        failed = "ERROR" in window.GetOutput() if suffix in _XML_KINDS else window.GetOutput()
        if failed or output is None:
            raise unreadable(path, f"a {suffix} file")
        data = pyvista.wrap(output)
        if not data.n_points:
            raise DataError(f"{path}: the mesh has no points. Export it again.")
        return Mesh(path, data, names or {"point": data.point_data.keys(), "cell": data.cell_data.keys()})


def mesh_bytes(data: pyvista.DataSet, suffix: str) -> bytes:
    """A mesh as a file's content. Left to write files, VTK crashes on a full disk."""
    legacy = suffix.lower() == ".vtk"
    writer: Any = vtkDataSetWriter() if legacy else _xml_class(suffix, "Writer")()
    if legacy:
        writer.SetFileTypeToBinary()
    else:
        writer.SetHeaderTypeToUInt64()
    writer.SetInputData(data)
    writer.WriteToOutputStringOn()
    with _messages() as window:
        succeeded = writer.Write()
    if not succeeded:
        raise DataError(f"VTK could not write the mesh: {window.GetOutput().strip()}")
    content: str | bytes = writer.GetOutputStdString() if legacy else writer.GetOutputString()
    return content.encode() if isinstance(content, str) else content


def _xml_class(suffix: str, job: str) -> Any:
    return getattr(vtkIOXML, f"vtkXML{_XML_KINDS[suffix.lower()]}{job}")


def _read_xml(path: Path, arrays: Collection[str] | None, names: dict[Association, list[str]]) -> Any:
    reader = _xml_class(path.suffix, "Reader")()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    selections = reader.GetPointDataArraySelection(), reader.GetCellDataArraySelection()
    for at, selection in zip(ASSOCIATIONS, selections, strict=True):
        names[at] = [selection.GetArrayName(number) for number in range(selection.GetNumberOfArrays())]
        for name in names[at]:
            selection.SetArraySetting(name, arrays is None or name in arrays)
    return _run(reader, path)


def _read_legacy(path: Path) -> Any:
    reader = vtkDataSetReader()
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    with path.open("rb") as stream:
        if not re.match(rb".*\n.*\n\s*ASCII", stream.read(1024), re.IGNORECASE):
            return _run(reader, path)
    # VTK fills up an ASCII array that the end of the file cuts short. Text in place of a number it reports.
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder) / "mesh.vtk")
        with copy.open("ab") as appended:
            appended.write(b"\nFIELD end 0\n")
        output = _run(reader, copy)
    # In a file without point or cell data, the appended section takes the place of the field data.
    if output and not output.GetPointData().GetNumberOfArrays() + output.GetCellData().GetNumberOfArrays():
        return _run(reader, path)
    return output


def _run(reader: Any, path: Path) -> Any:
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutputDataObject(0)


@contextmanager
def _messages() -> Iterator[vtkStringOutputWindow]:
    """Collect what VTK would print."""
    with _WINDOW_LOCK:
        window, earlier = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
        verbosity = vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield window
        finally:
            vtkLogger.SetStderrVerbosity(verbosity)
            vtkOutputWindow.SetInstance(earlier)
