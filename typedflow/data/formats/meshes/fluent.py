"""Fluent's case and data files."""

from pathlib import Path

from typedflow.data.formats.hdf5 import open_hdf5
from typedflow.data.formats.meshes.reader import MeshReader


class FluentReader(MeshReader):
    def files(self) -> list[Path]:
        results = self.path.with_name(self.path.name[: -len("cas.h5")] + "dat.h5")
        return [self.path, results] if results.exists() else [self.path]

    def _check(self, file: Path) -> None:
        """VTK takes a damaged file of results for none."""
        with open_hdf5(file):
            pass
