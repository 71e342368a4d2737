"""Files that hold one array, or several by name: .npy, .pt and .npz, and the base of HDF5 and Zarr.

An entry of a list of dicts is named by its index, as in "0/p".
"""

import math
import zipfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from typedflow.data.faults import damaged, file_head, reading, require_room
from typedflow.data.formats.arrays import can_be_mapped, load, parsed_header, pickled_objects
from typedflow.data.formats.kept import kept
from typedflow.data.formats.protocol import Index, Reader, ShapeCheck, StoredArray
from typedflow.data.mapped_rows import MAP_FROM_BYTES, MappedFile
from typedflow.data.remembering import held_bytes
from typedflow.data.tensors import real_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted

# Groups are listed only so deep, since a link may lead back to its own group.
_DEEPEST = 8


class EntryReader(Reader):
    """A tree of entries, in which "flow/p" is the entry "p" of "flow"."""

    @abstractmethod
    def _opened(self) -> AbstractContextManager[object]: ...

    def _entries(self, node: object) -> Mapping[str, object] | None:
        """What a node holds by name, or None if it is an array."""
        return node if isinstance(node, Mapping) else None

    def _values(self, node: object) -> object:
        """An array, in a form that outlasts the open file."""
        return node

    def _axis_names(self, node: object) -> tuple[str, ...]:
        return ()

    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]:
        with self._opened() as root:
            return [
                StoredArray(
                    name,
                    math.prod(shape[1:]),
                    shape[0] if shape else 1,
                    None,
                    (*shape,),
                    self._axis_names(node),
                )
                for name, node in self._leaves(root)
                if (shape := self._shape(node)) is not None
            ]

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        with self._opened() as root:
            return self._values(self._array_node(root, name))

    def shape(self, name: str | None, rank: int | None = None) -> tuple[int, ...]:
        with self._opened() as root:
            return self._known_shape(self._array_node(root, name), name)

    def part(self, name: str | None, index: Index, check: ShapeCheck) -> object:
        with self._opened() as root:
            check(self._known_shape(node := self._array_node(root, name), name))
            return self._part(node, name, index)

    def _part(self, node: object, name: str | None, index: Index) -> object:
        """A slice of an array. By default the whole is read, and kept for the next slice."""
        whole = kept(self.path, name, lambda: real_array(self._values(node), self.path))
        return whole[index].copy()

    def _known_shape(self, node: object, name: str | None) -> tuple[int, ...]:
        if (shape := self._shape(node)) is None:
            what = quoted(name) if name else "its content"
            raise DataError(f"{self.path}: {what} is no array of real numbers. Save it as one.")
        return tuple(shape)

    def _array_node(self, root: object, name: str | None) -> object:
        if self._entries(root) is None:
            if name is not None:
                raise DataError(f'{self.path}: holds one unnamed array, not {quoted(name)}. Remove "array".')
            return root
        node = None if name is None else self._find(root, name)
        if node is not None and self._entries(node) is None:
            return node
        names = [name for name, _ in self._leaves(root)]
        if name is None:
            raise DataError(f'{self.path}: holds the entries {listed(names)}. Choose one with "array".')
        raise DataError(
            f"{self.path}: has no {quoted(name)}, only {listed(names)}.{did_you_mean(name, names)}"
        )

    def _find(self, node: object, name: str) -> object:
        entries = self._entries(node) or {}
        if name in entries:
            return entries[name]
        first, _, rest = name.lstrip("/").partition("/")
        if first not in entries:
            return None
        return self._find(entries[first], rest) if rest else entries[first]

    def _leaves(self, node: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, object]]:
        if (entries := self._entries(node)) is None:
            yield "/".join(path), node
        elif len(path) < _DEEPEST:
            for name, child in entries.items():
                yield from self._leaves(child, (*path, str(name)))

    def _shape(self, node: object) -> tuple[int, ...] | None:
        """A node's shape, or None if it is no array of numbers."""
        if getattr(getattr(node, "dtype", None), "kind", "f") not in "fiub":
            return None
        return () if isinstance(node, int | float) else getattr(node, "shape", None)


class ArrayFileReader(EntryReader):
    @contextmanager
    def _opened(self) -> Iterator[object]:
        yield self._content

    @cached_property
    def _content(self) -> object:
        options, status = self.options, self.path.stat()
        arguments = options.mmap, options.verify, options.trust_pt_files
        read = partial(load, self.path, *arguments)
        content = kept(self.path, arguments, read, self._held_bytes) if options.in_parts else read()
        if options.mmap and status.st_size >= MAP_FROM_BYTES:
            # A .npy file ends with the bytes of its one array.
            raw = content if isinstance(content, np.ndarray) else None
            offset = 0 if raw is None else status.st_size - raw.nbytes
            self.mapped_file = MappedFile(str(self.path), status, raw, offset, is_shared=options.in_parts)
        return content

    def _held_bytes(self, content: object) -> int:
        return 0 if self.options.mmap and can_be_mapped(self.path) else held_bytes(content)

    def _part(self, node: object, name: str | None, index: Index) -> object:
        assert isinstance(node, Tensor | np.ndarray)
        part = real_array(self._values(node[index]), self.path)
        return part if self.mapped_file else part.copy()

    def _entries(self, node: object) -> Mapping[str, object] | None:
        if isinstance(node, list | tuple) and node and all(isinstance(each, Mapping) for each in node):
            return {str(number): each for number, each in enumerate(node)}
        return super()._entries(node)

    def _values(self, node: object) -> object:
        # An expanded tensor is saved as its few distinct values.
        if isinstance(node, Tensor):
            require_room(self.path, "its tensor", node.numel() * node.element_size())
        return node


class NpzReader(EntryReader):
    @contextmanager
    def _opened(self) -> Iterator[object]:
        file_head(self.path)
        with reading(self.path, "a .npz file"), zipfile.ZipFile(self.path) as archive:
            # An entry is unpacked only when it is asked for.
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            yield {name.removesuffix(".npy"): zipfile.Path(archive, name) for name in names}

    def _values(self, node: object) -> object:
        assert isinstance(node, zipfile.Path)
        with node.open("rb") as stream:
            head, shape, _, dtype = parsed_header(stream)
            name, size = quoted(node.at.removesuffix(".npy")), math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise pickled_objects(f"{self.path}: {name}")
            require_room(self.path, name, size)
            if (held := node.root.getinfo(node.at).file_size - head) != size:
                raise damaged(self.path, f"{name} has {held:,} bytes, but {list(shape)} takes {size:,}")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)

    def _shape(self, node: object) -> tuple[int, ...] | None:
        assert isinstance(node, zipfile.Path)
        with node.open("rb") as stream:
            _, shape, _, dtype = parsed_header(stream)
        return shape if dtype.kind in "fiub" else None
