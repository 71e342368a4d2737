"""CGNS files."""

from pathlib import Path
from typing import Any

import pyvista

from typedflow.data.formats.hdf5 import with_linked_files
from typedflow.data.formats.meshes.reader import MeshReader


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
