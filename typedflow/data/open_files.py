"""The open files of one case."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from typedflow.data.formats.protocol import MeshRows, Reader, ReadOptions
from typedflow.data.layout import Layout
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed


class OpenFiles:
    """Opens each file of a case once, with only the arrays that `keys` need."""

    def __init__(self, layout: Layout, case: str, keys: Sequence[str] = (), verify: bool = False) -> None:
        self.layout = layout
        self.case = case
        self.keys = keys
        self._verify = verify
        self._by_key: dict[str, Reader] = {}
        self._by_file: dict[tuple[Path, object, object], Reader] = {}

    def array_names(self, key: str) -> tuple[str, ...]:
        """A key without a source has its own name in a case's one file."""
        layout = self.layout
        unlisted = layout.case_files and key not in layout.sources and layout.fields[key].role != "position"
        return (key,) if unlisted else layout.source(key).arrays

    def reader(self, key: str) -> Reader:
        if key not in self._by_key:
            self._by_key[key] = self._open(key)
        return self._by_key[key]

    def mesh(self, key: str) -> MeshRows | None:
        return self.reader(key).mesh(self.layout.source(key).block)

    def _open(self, key: str) -> Reader:
        path, source = self.layout.file(self.case, key), self.layout.source(key)
        if (place := (path, source.time, source.decimal)) not in self._by_file:
            mmap, trusted = self.layout.mmap, self.layout.trust_pt_files
            options = ReadOptions(
                source.one_time,
                self._wanted,
                mmap,
                self._verify,
                source.decimal,
                trusted,
            )
            self._by_file[place] = self.layout.open(path, options)
        reader = self._by_file[place]
        stray = [name for name in ("block", "time", "derive") if getattr(source, name) not in (None, ())]
        if stray and not reader.associations:
            raise DataError(f"{path}: is no mesh. {listed(stray)} needs the file of a mesh.")
        if source.transpose and reader.associations:
            raise DataError(f'{path}: is a mesh, whose arrays have a row for each point. Remove "transpose".')
        return reader

    @cached_property
    def _wanted(self) -> set[str]:
        # Distances are derived at positions that need not be among the keys.
        positions = [key for key in self.layout.sources if self.layout.fields[key].role == "position"]
        return {name for key in (*self.keys, *positions) for name in self.array_names(key)}
