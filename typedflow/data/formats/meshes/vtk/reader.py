"""Driving one of VTK's readers, whose faults become errors."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pyvista
from vtkmodules.vtkCommonExecutionModel import vtkAlgorithm, vtkStreamingDemandDrivenPipeline

from typedflow.data.config.dataset import ASSOCIATIONS, Association
from typedflow.data.faults import file_head, reading, require_part, unreadable
from typedflow.data.formats.mesh import GHOST_ARRAYS, Piece, attributes
from typedflow.data.formats.meshes.blocks import leaves
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.vtk.cell_checks import check_cells, check_rows
from typedflow.data.formats.meshes.vtk.fault_log import first_fault, vtk_messages
from typedflow.schema.errors import DataError

ANY_WARNING = ""


class VtkReader(MeshReader):
    """A subclass knows a format's other files, and guards against what VTK's reader gets wrong."""

    fatal_warnings: ClassVar[str | None] = None
    """A pattern of the warnings that count as errors. Some readers only warn of a file that ends early."""

    def _vtk_reader(self) -> Any:
        try:
            reader_of: Callable[[Path], Any] = pyvista.get_reader
            return reader_of(self.path).reader
        except ValueError:
            raise DataError(
                f"{self.path}: cannot read this kind of file. Use .npy, .npz, .pt, .h5, .zarr, .csv, "
                "a mesh that PyVista reads, or write a GetitemDataset."
            ) from None

    def _check(self, file: Path) -> None:
        """Refuse one of `files()` that VTK would misread."""
        file_head(file)

    def _read(self) -> list[Piece]:
        return self._pieces_from(self._informed)

    def times(self) -> list[float]:
        if not isinstance(reader := self._informed, vtkAlgorithm):
            return []
        return list(reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS()) or ())

    @cached_property
    def _informed(self) -> Any:
        """VTK's reader, once it knows the times and the arrays' names."""
        for file in self.files():
            require_part(self.path, file)
            self._check(file)
        with self._guarded():
            reader = self._vtk_reader()
            reader.UpdateInformation()
        return reader

    def _pieces_from(self, reader: Any, unread: dict[Association, list[str]] | None = None) -> list[Piece]:
        time = self.time
        with self._guarded():
            reader.Update() if time is None else reader.UpdateTimeStep(time)
            output = reader.GetOutputDataObject(0)
        if output is None:
            raise unreadable(self.path, self._kind)
        pieces = []
        for block, leaf in leaves(output):
            for number in range(output.GetFieldData().GetNumberOfArrays() if leaf is not output else 0):
                shared = output.GetFieldData().GetAbstractArray(number)
                if not leaf.GetFieldData().HasArray(shared.GetName()):
                    leaf.GetFieldData().AddArray(shared)
            check_rows(self.path, leaf)
            check_cells(self.path, data := pyvista.wrap(leaf))
            pieces.append(Piece(block, data, unread or {}))
        return pieces

    def _leave_unwanted(self, reader: Any) -> dict[Association, list[str]]:
        """Tell VTK's reader to skip the arrays that nobody will ask for, and return their names."""
        if (wanted := self.options.wanted) is None:
            return {}
        unread: dict[Association, list[str]] = {}
        selections = reader.GetPointDataArraySelection(), reader.GetCellDataArraySelection()
        for at, selection in zip(ASSOCIATIONS, selections, strict=True):
            names = map(selection.GetArrayName, range(selection.GetNumberOfArrays()))
            unread[at] = [name for name in names if name not in wanted and name not in GHOST_ARRAYS]
            for name in unread[at]:
                selection.DisableArray(name)
        return unread

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with vtk_messages() as window, reading(self.path, self._kind):
            yield
        if (fault := first_fault(window, self.fatal_warnings)) is not None:
            raise DataError(f"{unreadable(self.path, self._kind)} VTK says: {fault}")


def without_refused(pieces: list[Piece], refused: Mapping[str, DataError]) -> list[Piece]:
    """The pieces without the arrays that were misread, which only the keys that need them fail on."""
    kept = []
    for piece in pieces:
        unread = {at: list(piece.unread.get(at, ())) for at in ASSOCIATIONS}
        for at in ASSOCIATIONS:
            for name in filter(attributes(piece.data, at).__contains__, refused):
                attributes(piece.data, at).remove(name)
                unread[at].append(name)
        kept.append(piece._replace(unread=unread, refused={**piece.refused, **refused}))
    return kept


def with_file_name(reader: Any, path: Path) -> Any:
    reader.SetFileName(str(path))
    return reader
