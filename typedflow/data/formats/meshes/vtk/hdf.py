"""VTKHDF files."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from vtkmodules.vtkIOHDF import vtkHDFReader

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.hdf5 import member, open_hdf5, require_whole, with_linked_files
from typedflow.data.formats.meshes.vtk.reader import VtkReader, with_file_name
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# Each count of a group, and the array whose rows it counts.
_COUNTS = {"NumberOfPoints": "Points", "NumberOfCells": "Offsets", "NumberOfConnectivityIds": "Connectivity"}


class VtkHdfReader(VtkReader):
    def files(self) -> list[Path]:
        return with_linked_files(self.path)

    def _check(self, file: Path) -> None:
        if file == self.path:
            with open_hdf5(file) as opened:
                if not isinstance(root := member(opened, "VTKHDF"), h5py.Group):
                    raise DataError(
                        f'{file}: has no group "VTKHDF". Plain HDF5 is read from a name that ends in .h5.'
                    )
                self._check_group(root, in_time=False)

    def _check_group(self, group: Any, in_time: bool) -> None:
        """VTK allocates what the counts declare, drops the rows past them, and takes unwritten ones for 0."""
        in_time = in_time or "Steps" in group
        counts = {}
        for count, array in _COUNTS.items():
            if count in group and array in group:
                given = np.ravel(group[count]).tolist() or [0]
                # Steps may share their rows.
                counts[count] = max(given) if in_time else sum(given)
                if min(given) < 0 or counts[count] > len(group[array]):
                    raise damaged(
                        self.path,
                        f"its {count} is {counts[count]:,}, and {array} has {len(group[array]):,} rows",
                    )
        if "WholeExtent" in group.attrs:
            extent = np.reshape(group.attrs["WholeExtent"], (3, 2)).tolist()
            require_room(self.path, "its points", 12 * math.prod(last - first + 1 for first, last in extent))
        for count, data in (("NumberOfPoints", "PointData"), ("NumberOfCells", "CellData")):
            for name, values in group.get(data, {}).items() if count in counts and not in_time else ():
                if len(values) != counts[count]:
                    raise damaged(
                        self.path,
                        f"{quoted(name)} has {len(values):,} rows, and its {count} is {counts[count]:,}",
                    )
        for name in group:
            # The assembly only links to the blocks.
            node = None if name in ("Assembly", "Steps") else member(group, name)
            if isinstance(node, h5py.Group):
                self._check_group(node, in_time)
            elif isinstance(node, h5py.Dataset):
                require_whole(node)

    def _vtk_reader(self) -> Any:
        return with_file_name(vtkHDFReader(), self.path)

    @property
    def _kind(self) -> str:
        return "a VTKHDF file"
