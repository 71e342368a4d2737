"""What all mesh formats share: times, blocks, and VTK's faults as errors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyvista
from vtkmodules.vtkCommonExecutionModel import vtkAlgorithm, vtkStreamingDemandDrivenPipeline

from typedflow.data.config.dataset import ASSOCIATIONS, Association
from typedflow.data.faults import file_head, reading, require_part, unreadable
from typedflow.data.formats.mesh import GHOST_ARRAYS, Mesh, Piece, attributes
from typedflow.data.formats.meshes.blocks import chosen_blocks, leaves
from typedflow.data.formats.meshes.cell_checks import check_cells, check_rows
from typedflow.data.formats.meshes.messages import first_fault, vtk_messages
from typedflow.data.formats.protocol import Reader, StoredArray
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted

ANY_WARNING = ""
# Some readers keep their times as float32.
_SAME_TIME = 1e-6


class MeshReader(Reader):
    """A subclass knows a format's other files, and guards against what VTK's reader gets wrong."""

    associations = ASSOCIATIONS
    may_crash = True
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

    def is_unsolved(self) -> bool:
        # Without "last", one step at time 0 is how many solvers export a steady result.
        return self.options.time == "last" and self.times() == [0]

    def blocks(self) -> list[str]:
        return self._blocks if len(self._blocks) > 1 else []

    def mesh(self, block: Sequence[str] = ()) -> Mesh:
        chosen = self._chosen(block)
        if chosen not in self._meshes:
            self._meshes[chosen] = Mesh(self.path, [each for each in self.pieces if each.block in chosen])
        return self._meshes[chosen]

    def _chosen(self, patterns: Sequence[str]) -> tuple[str, ...]:
        return chosen_blocks(self.path, self._blocks, patterns)

    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]:
        mesh = self.mesh(block)
        first, found = mesh.pieces[0].data, []
        for at in ASSOCIATIONS:
            for name in mesh.names(at):
                if all(name in attributes(piece.data, at) for piece in mesh.pieces):
                    values = attributes(first, at)[name]
                    if values.dtype.kind in "fiub":
                        found.append(StoredArray(name, math.prod(values.shape[1:]), mesh.rows(at), at))
        for name, values in first.field_data.items():
            # Readers keep text as single bytes.
            if values.dtype.kind in "fiu" and values.itemsize > 1:
                found.append(StoredArray(name, math.prod(values.shape[1:]), len(values)))
        return found

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        held = [piece.data.field_data for piece in (self.mesh(block).pieces if block else self.pieces)]
        found = [np.array(each[name]) for each in held if name and name in each]
        if not found:
            names = list(dict.fromkeys(name for each in held for name in each))
            raise DataError(
                f"{self.path}: has no field data {quoted(name)}, only {listed(names)}."
                f'{did_you_mean(name, names)} Correct "array".'
            )
        if not all(np.array_equal(found[0], other) for other in found[1:]):
            raise DataError(f'{self.path}: {quoted(name)} differs among {listed(self._blocks)}. Set "block".')
        return found[0]

    @cached_property
    def pieces(self) -> list[Piece]:
        if not (pieces := [piece for piece in self._read() if piece.data.n_points]):
            raise DataError(f"{self.path}: the mesh has no points. Export it again.")
        return pieces

    @cached_property
    def time(self) -> float | None:
        """The time that is read."""
        given, wanted = self.times(), self.options.time
        times = sorted(filter(math.isfinite, given))
        if len(times) < len(given) and wanted in (None, "last"):
            raise DataError(
                f"{self.path}: a step has no time, as when a run stops while it writes. "
                'Set "time" to the number of an earlier one.'
            )
        if wanted == "last" or (wanted is None and len(times) < 2):
            return times[-1] if times else None
        if not times:
            raise DataError(f'{self.path}: has no times. Remove "time".')
        if wanted is not None:
            nearest = min(times, key=lambda time: abs(time - wanted))
            if math.isclose(nearest, wanted, rel_tol=_SAME_TIME):
                return nearest
        shown = [f"{time:.8g}" for time in times]
        choices = ", ".join(shown if len(shown) <= 20 else [*shown[:10], "...", *shown[-10:]])
        cause = "has several times" if wanted is None else f"has no time {wanted:.8g}"
        raise DataError(f'{self.path}: {cause}. Set "time" to "last", or to one of {choices}.')

    @cached_property
    def _blocks(self) -> list[str]:
        return list(dict.fromkeys(piece.block for piece in self.pieces))

    @cached_property
    def _meshes(self) -> dict[tuple[str, ...], Mesh]:
        return {}

    @cached_property
    def _informed(self) -> Any:
        """VTK's reader, once it knows the times and the arrays' names."""
        for file in self.files():
            self._check_present(file)
            self._check(file)
        with self._guarded():
            reader = self._vtk_reader()
            reader.UpdateInformation()
        return reader

    def _check_present(self, file: Path) -> None:
        require_part(self.path, file)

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

    @property
    def _kind(self) -> str:
        return f"a {self.path.suffix.lower() or self.path.name} file"


def withheld(pieces: list[Piece], refused: Mapping[str, DataError]) -> list[Piece]:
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


def named(reader: Any, path: Path) -> Any:
    reader.SetFileName(str(path))
    return reader
