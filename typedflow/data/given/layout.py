"""Meshes and arrays that stand in for the files of a case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from typedflow.data.config.dataset import ASSOCIATIONS
from typedflow.data.formats.protocol import MeshRows, Reader, ReadOptions, StoredArray
from typedflow.data.layout import Layout


class GivenArray(Reader):
    def __init__(self, path: Path, values: NDArray[Any]) -> None:
        super().__init__(path, ReadOptions())
        self.values = values

    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]:
        return []

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        return self.values


class GivenMesh(Reader):
    """The chosen `rows` of a `source`."""

    associations = ASSOCIATIONS

    def __init__(self, rows: MeshRows, source: Reader) -> None:
        super().__init__(rows.path, ReadOptions())
        self.rows, self.source = rows, source

    def files(self) -> list[Path]:
        return self.source.files()

    def blocks(self) -> list[str]:
        return self.source.blocks()

    def mesh(self, block: Sequence[str] = ()) -> MeshRows:
        return self.rows

    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]:
        return []

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        return self.source.array(name)


@dataclass(frozen=True)
class GivenLayout(Layout):
    """Each source's `file` is a key of `readers`."""

    readers: dict[str, Reader] = field(default_factory=dict)

    def find(self, case: str, key: str) -> Path | None:
        return self.file(case, key) if key in self.sources else None

    def file(self, case: str, key: str) -> Path:
        return Path(self.sources[key].file or "")

    def is_on_grid(self, key: str) -> bool:
        """An array's rows are in the grid's order already."""
        return super().is_on_grid(key) and not isinstance(
            self.readers.get(self.source(key).file or ""), GivenArray
        )

    def relative(self, case: str, path: Path) -> str:
        return path.name

    def open(self, path: Path, options: ReadOptions) -> Reader:
        return self.readers[path.name]
