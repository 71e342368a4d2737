"""Zarr arrays and groups in a folder, of version 2 or 3.

A chunk that is cut short or is a broken link is refused. A deleted chunk cannot be told from one that Zarr
left out, and is read as the fill value.
"""

import base64
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from typedflow.data.faults import reading, require_room
from typedflow.data.formats.arrays import pickled_objects
from typedflow.data.formats.cf_attributes import ATTRIBUTES, PACKING, unpacked
from typedflow.data.formats.entries import EntryReader
from typedflow.data.formats.protocol import Index, files_below
from typedflow.data.remembering import remembered_of
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.extras import needs_extra

with needs_extra("zarr", "Reading Zarr folders"):
    import zarr
    from zarr.storage import LocalStore


class ZarrReader(EntryReader):
    revision = 1

    def files(self) -> list[Path]:
        return [self.path, *files_below(self.path)]

    @contextmanager
    def _opened(self) -> Iterator[object]:
        with reading(self.path, "a Zarr folder"):
            store = LocalStore(self.path, read_only=True)
            root = zarr.open(store=store, mode="r")
            # Consolidated metadata is a copy, which stays as it was when an array grows or is packed anew.
            is_group = isinstance(root, zarr.Group)
            yield zarr.open_group(store, mode="r", use_consolidated=False) if is_group else root

    def _entries(self, node: object) -> Mapping[str, object] | None:
        return dict(sorted(node.members())) if isinstance(node, zarr.Group) else None

    def _find(self, node: object, name: str) -> object:
        return node.get(name.strip("/")) if isinstance(node, zarr.Group) else None

    def _axis_names(self, node: object) -> tuple[str, ...]:
        """Version 2 has no names of dimensions, so xarray writes them as an attribute."""
        assert isinstance(node, zarr.Array)
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        if isinstance(names, list | tuple) and len(names) == node.ndim and all(names):
            return tuple(map(str, names))
        return ()

    def _values(self, node: object) -> object:
        return self._part(node, None, ())

    def _part(self, node: object, name: str | None, index: Index) -> object:
        if not isinstance(node, zarr.Array):
            return node
        name = quoted(node.path) if node.path else "its array"
        require_room(self.path, name, np.broadcast_to(False, node.shape)[index].size * node.dtype.itemsize)
        if any(getattr(codec, "codec_id", "") == "pickle" for codec in (*node.filters, *node.compressors)):
            raise pickled_objects(f"{self.path}: {name}")
        folder = self.path / node.path
        if index:
            remembered_of(folder, "links", partial(_require_linked_chunks, folder))
        else:
            _require_linked_chunks(folder)
        return unpacked(np.asarray(node[index or ...]), _attributes(node), f"{self.path}: {name}")


def _require_linked_chunks(folder: Path) -> None:
    """Zarr leaves out the chunks that hold only the fill value, and takes a broken link for one of them."""
    for chunk in folder.rglob("*"):
        if not chunk.exists():
            raise DataError(f"{chunk}: is a link to {chunk.readlink()}, which is missing. Copy that too.")


def _attributes(array: Any) -> dict[str, object]:
    """An array's CF attributes. xarray keeps _FillValue in a way of its own in each version of Zarr."""
    found = {name: array.attrs[name] for name in ATTRIBUTES if array.attrs.get(name) is not None}
    if isinstance(text := found.get("_FillValue"), str):
        with suppress(ValueError, struct.error):
            (found["_FillValue"],) = struct.unpack("<d", base64.b64decode(text, validate=True))
    is_from_xarray = array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs
    # 0 is also what Zarr gives an array whose writer named no fill value.
    if (
        is_from_xarray
        and (fill := array.metadata.fill_value) is not None
        and (fill or found.keys() & PACKING)
    ):
        found.setdefault("_FillValue", fill)
    return found
