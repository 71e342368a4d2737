"""A mesh as the content of a file that ParaView opens."""

from pathlib import Path
from typing import Any

import pyvista
from vtkmodules import vtkIOXML
from vtkmodules.vtkIOLegacy import vtkDataSetWriter

from typedflow.data.formats.meshes.vtk.fault_log import vtk_messages
from typedflow.data.formats.meshes.vtk.xml_files import XML_KINDS
from typedflow.schema.errors import DataError


def writable(data: pyvista.DataSet) -> tuple[pyvista.DataSet, str]:
    """`data` as a kind that an XML file can hold, and that file's suffix."""
    for suffix, kind in XML_KINDS.items():
        if data.IsA(f"vtk{kind}"):
            return data, suffix
    return data.cast_to_unstructured_grid(), ".vtu"


def is_written_as_read(source: Path) -> bool:
    return source.suffix.lower() in (*XML_KINDS, ".vtk")


def mesh_bytes(data: pyvista.DataSet, suffix: str, comment: str) -> bytes:
    """Left to write files, VTK crashes on a full disk. Saving the mesh again drops `comment`."""
    legacy = suffix.lower() == ".vtk"
    writer: Any = (
        vtkDataSetWriter() if legacy else getattr(vtkIOXML, f"vtkXML{XML_KINDS[suffix.lower()]}Writer")()
    )
    if legacy:
        writer.SetFileTypeToBinary()
        writer.SetHeader(comment)
    else:
        writer.SetHeaderTypeToUInt64()
        # ParaView 5.11 cannot parse appended data, which is the default, where it uses expat 2.6 or later.
        writer.SetDataModeToBinary()
    writer.SetInputData(data)
    writer.WriteToOutputStringOn()
    with vtk_messages() as window:
        succeeded = writer.Write()
    if not succeeded:
        raise DataError(f"VTK could not write the mesh: {window.GetOutput().strip()}")
    content: str | bytes = writer.GetOutputStdString() if legacy else writer.GetOutputString()
    content = content.encode() if isinstance(content, str) else content
    return content if legacy else content.replace(b"<VTKFile", f"<!--{comment}-->\n<VTKFile".encode(), 1)
