"""The cases' file formats, behind one reader protocol."""

from pathlib import Path

from typedflow.aero.data.formats.arrays import read_array
from typedflow.aero.data.formats.protocol import Reader
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed

KEY_SUFFIXES = (".npy", ".pt")
MESH_SUFFIXES = (".vtp", ".vtu", ".vtk", ".vts", ".vtr", ".vti", ".stl")


class ArrayReader(Reader):
    def array(self, name: str | None) -> object:
        return read_array(self.path, name)


def reader_for(path: Path) -> type[Reader]:
    if path.suffix.lower() in KEY_SUFFIXES:
        return ArrayReader
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise DataError(f"{path}: cannot read this kind of file. Use {listed(KEY_SUFFIXES + MESH_SUFFIXES)}.")
    from typedflow.aero.data.formats.meshes import MeshReader

    return MeshReader
