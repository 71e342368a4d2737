"""Zarr arrays and groups in a folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from typedflow.data.faults import reading
from typedflow.data.formats.entries import EntryReader
from typedflow.data.formats.protocol import files_below
from typedflow.support.extras import needs_extra

with needs_extra("zarr", "Reading Zarr folders"):
    import zarr
    from zarr.storage import LocalStore


class ZarrReader(EntryReader):
    def files(self) -> list[Path]:
        return [self.path, *files_below(self.path)]

    @contextmanager
    def _opened(self) -> Iterator[object]:
        with reading(self.path, "a Zarr folder"):
            yield zarr.open(store=LocalStore(self.path, read_only=True), mode="r")

    def _entries(self, node: object) -> Mapping[str, object] | None:
        return dict(sorted(node.members())) if isinstance(node, zarr.Group) else None

    def _values(self, node: object) -> object:
        return node[...] if isinstance(node, zarr.Array) else node
