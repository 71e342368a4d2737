"""OpenFOAM cases, reconstructed or decomposed."""

import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from vtkmodules.vtkIOParallel import vtkPOpenFOAMReader

from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.reader import MeshReader, named
from typedflow.data.formats.protocol import BlockKind, files_below
from typedflow.schema.errors import DataError

_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)


class OpenFoamReader(MeshReader):
    """`path` is an empty .foam file in the case's folder, or its system/controlDict."""

    def times(self) -> list[float]:
        # A parallel run leaves only time 0 in the case's own folder until it is reconstructed.
        return sorted(
            {
                time
                for folder in (self._case, *self._processors[:1], *self._collated)
                for time in _time_folders(folder)
            }
        )

    def is_unsolved(self) -> bool:
        times = self.times()
        return self.options.time in (None, "last") and len(times) == 1 and times[0] in (0, self._start_time())

    def block_kinds(self) -> dict[str, BlockKind]:
        folder = self._processors[0] if self._is_decomposed else self._case
        entry = re.compile(rb"(\S+)\s*\{[^{}]*?\btype\s+(\w+)")
        texts = (_COMMENT.sub(b"", path.read_bytes()) for path in folder.glob("constant/**/boundary"))
        types = {name.decode(): kind for text in texts for name, kind in entry.findall(text)}
        return {
            block: "wall" if types[name] in (b"wall", b"mappedWall") else "boundary"
            for block in self._blocks
            if (name := block.rpartition("/")[2]) in types
        }

    def _start_time(self) -> float | None:
        """The time that the run starts from, where its settings give a number."""
        try:
            settings = _COMMENT.sub(b"", (self._case / "system" / "controlDict").read_bytes())
            found = dict(re.findall(rb"\b(startFrom|startTime)\s+([^\s;]+)\s*;", settings))
            return float(found[b"startTime"]) if found[b"startFrom"] == b"startTime" else None
        except (OSError, KeyError, ValueError):
            return None

    def files(self) -> list[Path]:
        found = [self.path]
        for folder in self._processors if self._is_decomposed else [self._case]:
            found += files_below(folder / "constant")
            for time, results in _time_folders(folder).items():
                if time == self.time:
                    found += files_below(results)
                elif time < (self.time or 0):
                    # A mesh that has moved lies in the folder of the time at which it last changed.
                    meshes = (*results.glob("polyMesh"), *results.glob("*/polyMesh"))
                    found += (file for mesh in meshes for file in files_below(mesh))
        return found

    @cached_property
    def _informed(self) -> Any:
        if self._is_decomposed:
            self._check_processors()
        folder = self._processors[0] if self._is_decomposed else self._case
        if not any(folder.glob("*/polyMesh/faces*")) and not any(folder.glob("*/*/polyMesh/faces*")):
            raise DataError(f"{self.path}: {folder} has no mesh in constant/polyMesh. Copy that folder too.")
        reader = named(vtkPOpenFOAMReader(), self.path)
        reader.SetCaseType(reader.DECOMPOSED_CASE if self._is_decomposed else reader.RECONSTRUCTED_CASE)
        reader.SkipZeroTimeOff()
        reader.CreateCellToPointOff()
        with self._guarded():
            reader.UpdateInformation()
            reader.EnableAllPatchArrays()
        return reader

    def _read(self) -> list[Piece]:
        return self._pieces_from(self._informed, self._leave_unwanted(self._informed))

    def _check_processors(self) -> None:
        """VTK would leave out a part of the mesh, or take it from another time."""
        if not self._processors or self.time not in _time_folders(self._processors[0]):
            raise DataError(
                f"{self.path}: time {self.time:g} is only in collated form, which cannot be read. "
                "Run reconstructPar."
            )
        boundaries = (path for each in self._processors for path in each.glob("constant/polyMesh/boundary"))
        neighbours = {
            int(n) for path in boundaries for n in re.findall(rb"neighbProcNo\s+(\d+)", path.read_bytes())
        }
        for number in sorted({*range(len(self._processors)), *neighbours}):
            folder = self._case / f"processor{number}"
            if not folder.is_dir() or self.time not in _time_folders(folder):
                raise DataError(
                    f"{self.path}: {folder} is missing, or lacks time {self.time:g}. "
                    'Copy it, or choose another "time".'
                )

    @property
    def _collated(self) -> list[Path]:
        return sorted(folder for folder in self._case.glob("processors*") if folder.is_dir())

    @cached_property
    def _case(self) -> Path:
        return self.path.parent if self.path.suffix else self.path.parent.parent

    @cached_property
    def _processors(self) -> list[Path]:
        return sorted(folder for folder in self._case.glob("processor[0-9]*") if folder.is_dir())

    @cached_property
    def _is_decomposed(self) -> bool:
        return self.time is not None and self.time not in _time_folders(self._case)


def _time_folders(folder: Path) -> dict[float, Path]:
    found = {}
    for path in sorted(folder.iterdir()):
        try:
            time = float(path.name)
        except ValueError:
            continue
        if math.isfinite(time) and "_" not in path.name and path.is_dir():
            found[time] = path
    return found
