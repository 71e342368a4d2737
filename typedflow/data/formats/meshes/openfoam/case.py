"""The folders of a case: its times, regions and processors, and which files hold at a time."""

import math
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from typedflow.data.formats.meshes.openfoam.dictionaries import FoamFile
from typedflow.data.formats.meshes.openfoam.streams import COMMENT, existing
from typedflow.data.formats.protocol import files_below
from typedflow.schema.errors import DataError

_SOLID_SOLVERS = rb"(?:solid|solidDisplacement|solidEquilibriumDisplacement)(?:Foam)?\s*;"
# Only people write #include, and nobody types more than this.
_TYPED_BYTES = 1 << 20


class FoamCase:
    def __init__(self, path: Path, in_trajectory: bool = False) -> None:
        """`path` is an empty .foam file in the case's folder, or its system/controlDict."""
        self.path, self._in_trajectory = path, in_trajectory
        self.folder = path.parent if path.suffix else path.parent.parent

    def times(self) -> list[float]:
        # A parallel run leaves only time 0 in the case's own folder until it is reconstructed.
        collated = (folder for folder in self.folder.glob("processors*") if folder.is_dir())
        # The second shows a time that the first has lost. Any further one may be left from an earlier run.
        folders = self.folder, *self._processors[:2], *collated
        return sorted({time for folder in folders for time, _ in _time_folders(folder)})

    def start_time(self) -> float | None:
        """The time that the run starts from, where its settings give a number."""
        found = dict(
            re.findall(rb"\b(startFrom|startTime)\s+([^\s;]+)\s*;", self._text("system/controlDict"))
        )
        try:
            return float(found[b"startTime"]) if found[b"startFrom"] == b"startTime" else None
        except (KeyError, ValueError):
            return None

    def is_solid(self, region: str) -> bool:
        """Whether the settings say that a region's cells hold no fluid."""
        solvers = re.escape(region.encode()) if region else rb"(?:application|solver)"
        solids = re.search(rb"\bsolid\s*\d*\s*\(([^)]*)\)", self._text("constant/regionProperties"))
        named = solids is not None and region.encode() in solids[1].split()
        return named or bool(
            re.search(rb"\b%s\s+%s" % (solvers, _SOLID_SOLVERS), self._text("system/controlDict"))
        )

    def states(self, time: float | None) -> list["FolderAtTime"]:
        """The case's own folder at a time, or else each processor's."""
        if (whole := FolderAtTime(self.folder, self.folder, time)).results and not self._keeps_to_processors:
            return [whole]
        parts = {folder: FolderAtTime(self.folder, folder, time) for folder in self._processors}
        if not any(part.results for part in parts.values()):
            raise DataError(
                f"{self.path}: time {time:g} is only in collated form, which cannot be read. "
                "Run reconstructPar."
            )
        for number in range(len(parts)):
            self.require_processor(number, time)
        return list(parts.values())

    def latest_own_results(self) -> "FolderAtTime | None":
        """The last time in the case's own folder, unless that is an initial state."""
        times = [time for time, _ in _time_folders(self.folder)]
        is_solved = times and times[-1] not in (0, self.start_time())
        return FolderAtTime(self.folder, self.folder, times[-1]) if is_solved else None

    def require_processor(self, number: int, time: float | None) -> None:
        folder = self.folder / f"processor{number}"
        if not folder.is_dir() or time not in dict(_time_folders(folder)):
            raise DataError(
                f"{self.path}: {folder} is missing, or lacks time {time:g}. "
                'Copy it, or choose another "time".'
            )

    def files(self, time: float | None) -> list[Path]:
        own = time is None or time in dict(_time_folders(self.folder))
        folders = [self.folder] if own and not self._keeps_to_processors else sorted(self._processors)
        return [
            self.path,
            *(file for each in folders for file in FolderAtTime(self.folder, each, time).files()),
        ]

    @cached_property
    def _keeps_to_processors(self) -> bool:
        """Whether a trajectory takes all times from the processors, whose rows have another order."""
        if not (self._in_trajectory and self._processors):
            return False
        own, parted = (
            {time for time, _ in _time_folders(each)} for each in (self.folder, self._processors[0])
        )
        return own < parted

    @cached_property
    def _processors(self) -> list[Path]:
        found = (each for each in self.folder.iterdir() if re.fullmatch(r"processor\d+", each.name))
        return sorted(filter(Path.is_dir, found), key=lambda each: int(each.name.removeprefix("processor")))

    def _text(self, name: str) -> bytes:
        """Settings call on much that only OpenFOAM can carry out, so they are searched and not parsed."""
        path = self.folder / name
        return COMMENT.sub(b"", path.read_bytes()) if path.is_file() else b""


class FolderAtTime:
    """A case's folder, or a processor's, at one time."""

    def __init__(self, case: Path, folder: Path, time: float | None) -> None:
        self.case = case
        self.folder = folder
        self._time = time
        self._past = [
            (each, path) for each, path in _time_folders(folder) if time is not None and each <= time
        ]

    @cached_property
    def results(self) -> Path | None:
        """The folder of the fields."""
        if self._time is None:
            return self.folder / "constant"
        found = [path for time, path in self._past if time == self._time]
        if len(found) > 1:
            raise DataError(f"{found[0]} and {found[1].name} are the same time. Remove one of them.")
        return found[0] if found else None

    def regions(self) -> list[str]:
        """The names of the regions that have a mesh. That of the default region is empty."""
        named = {path.parent.name for each in self._instances for path in each.glob("*/polyMesh")}
        return [region for region in ("", *sorted(named)) if self._mesh_path(region, "faces")]

    def has_fixed_mesh(self, region: str) -> bool:
        return (path := self._mesh_path(region, "faces")) is not None and self._instances[-1] in path.parents

    def mesh_file(self, region: str, name: str) -> FoamFile:
        if (path := self._mesh_path(region, name)) is None:
            missing = self.folder / "constant" / region / "polyMesh" / name
            raise DataError(f"{missing} is missing. Copy that too.")
        return FoamFile(path, self.case)

    def files(self) -> list[Path]:
        found = files_below(self.folder / "constant")
        for time, folder in sorted(self._past, key=lambda each: each[1]):
            meshes = (*folder.glob("polyMesh"), *folder.glob("*/polyMesh"))
            found += (
                file for each in ([folder] if time == self._time else meshes) for file in files_below(each)
            )
        if self.folder != self.case:
            # Tools write the processors' files, and those are too many to search.
            return found
        fields = (file for file in found if self.results in file.parents[:2] and "polyMesh" not in file.parts)
        return list(dict.fromkeys([*found, *(each for file in fields for each in self._included(file))]))

    def _included(self, path: Path) -> list[Path]:
        if path.stat().st_size < _TYPED_BYTES and re.search(rb"#s?include", path.read_bytes()):
            with suppress(DataError):
                file = FoamFile(path, self.case)
                file.dictionary()
                return file.included
        return []

    @property
    def _instances(self) -> list[Path]:
        """The folders that may hold a mesh's files, the latest first. Each lies where it last changed."""
        return [*(path for _, path in reversed(self._past)), self.folder / "constant"]

    def _mesh_path(self, region: str, name: str) -> Path | None:
        return next(
            filter(None, (existing(each / region / "polyMesh" / name) for each in self._instances)), None
        )


def _time_folders(folder: Path) -> list[tuple[float, Path]]:
    found = []
    for path in folder.iterdir():
        try:
            time = float(path.name)
        except ValueError:
            continue
        if math.isfinite(time) and "_" not in path.name and path.is_dir():
            found.append((time, path))
    return sorted(found)
