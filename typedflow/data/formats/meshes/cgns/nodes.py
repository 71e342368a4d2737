"""The tree of a CGNS file, from either of its two containers: HDF5 and the older ADF."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from typedflow.data.faults import damaged, file_head, reading, require_room
from typedflow.data.formats.hdf5 import (
    member,
    open_hdf5,
    require_linked_file,
    stored_values,
    with_linked_files,
)
from typedflow.data.formats.meshes.text_files import unpadded
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_ADF = b"ADF Database Version "
_ADF_TYPES = {"C1": "i1", "B1": "u1", "LK": "i1", "I4": "i4", "I8": "i8", "U4": "u4", "U8": "u8"}
_ADF_TYPES |= {"R4": "f4", "R8": "f8"}
_ADF_ORDERS: dict[bytes, Literal["little", "big"]] = {b"L": "little", b"B": "big"}


class CgnsNode(ABC):
    """A named and labelled array with children. Its axes are reversed, so that the file's first is last."""

    label: str

    def __init__(self, file: Path, name: str, parent: "CgnsNode | None") -> None:
        self.file = file
        self.name = name
        self.parent = parent

    @abstractmethod
    def value(self) -> NDArray[Any]: ...

    @abstractmethod
    def _children(self) -> Iterator["CgnsNode"]: ...

    @cached_property
    def children(self) -> dict[str, "CgnsNode"]:
        return {child.name: child for child in self._children()}

    @property
    def path(self) -> str:
        return f"{self.parent.path}/{self.name}".lstrip("/") if self.parent else ""

    def __str__(self) -> str:
        return quoted(self.path)

    def __getitem__(self, name: str) -> "CgnsNode":
        if name not in self.children:
            raise damaged(self.file, f"{self} has no {name}")
        return self.children[name]

    def labelled(self, *labels: str) -> list["CgnsNode"]:
        return [child for child in self.children.values() if child.label in labels]

    def first(self, label: str) -> "CgnsNode | None":
        return next(iter(self.labelled(label)), None)

    def inherited(self, label: str) -> "CgnsNode | None":
        """The nearest declaration, here or above."""
        return self.first(label) or (self.parent.inherited(label) if self.parent else None)

    def integers(self) -> NDArray[np.int64]:
        return self.value().astype(np.int64)

    def text(self) -> str:
        return unpadded(self.value().tobytes())

    def texts(self) -> list[str]:
        """A list of names, each of which is padded to 32 characters."""
        value = self.value()
        return [
            unpadded(row.tobytes()) for row in value.reshape(-1, value.shape[-1] if value.ndim > 1 else 32)
        ]


@contextmanager
def open_tree(path: Path) -> Iterator[CgnsNode]:
    if _is_adf(path):
        with reading(path, "a CGNS file"):
            yield _AdfFile(path).root()
    else:
        with open_hdf5(path) as file, reading(path, "a CGNS file"):
            yield _Hdf5Node(path, "", None, file["/"])


def tree_files(path: Path) -> list[Path]:
    """A file, and those that its links lead to."""
    if not _is_adf(path):
        return with_linked_files(path)
    with open_tree(path) as root:
        nodes = [root]
        for node in nodes:
            # A link may lead back up. CGNS nests far less deeply than this.
            nodes.extend(node.children.values() if node.path.count("/") < 12 else ())
        return list(dict.fromkeys(node.file for node in nodes))


def _is_adf(path: Path) -> bool:
    return file_head(path)[4:].startswith(_ADF)


class _Hdf5Node(CgnsNode):
    def __init__(self, file: Path, name: str, parent: CgnsNode | None, group: Any) -> None:
        super().__init__(file, name, parent)
        if " link" in group and (group := member(group, " link")) is None:
            raise damaged(file, f"{self} is a link to a node that it lacks")
        self._group: Any = group
        label = self._group.attrs.get("label", b"")
        self.label = unpadded(label.encode() if isinstance(label, str) else np.asarray(label).tobytes())

    def value(self) -> NDArray[Any]:
        data: Any = member(self._group, " data")
        return np.empty(0, np.int8) if data is None else stored_values(data)

    def _children(self) -> Iterator[CgnsNode]:
        # What starts with a space belongs to the node itself.
        for name in (name for name in self._group if not name.startswith(" ")):
            if hasattr(group := member(self._group, name), "keys"):
                yield _Hdf5Node(self.file, name, self, group)


class _AdfFile:
    """Chunks between tags, which point to each other by the number of a 4 KiB block and a place in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = path.stat().st_size
        self._header = self.read(0, 186)
        if (order := _ADF_ORDERS.get(self._header[100:101])) is None:
            raise DataError(f'{path}: has numbers that are not IEEE\'s. Convert it with "cgnsconvert -h".')
        self.order = order
        self._is_in_hex = self._header[25:26] == b"A"

    def root(self) -> CgnsNode:
        return _AdfNode(self, "", None, self.pointer(self._header, 134))

    def read(self, start: int, size: int, tag: bytes = b"") -> bytes:
        if size < 0 or start + size > self._size:
            raise damaged(self.path, f"it points to byte {start + size:,}, and has {self._size:,}")
        require_room(self.path, "one of its arrays", size)
        with self.path.open("rb") as stream:
            stream.seek(start)
            if not (content := stream.read(size)).startswith(tag):
                raise damaged(self.path, f"it has no tag {quoted(tag.decode())} at byte {start:,}")
        return content

    def number(self, digits: bytes) -> int:
        return int(digits, 16) if self._is_in_hex else int.from_bytes(digits, self.order)

    def pointer(self, chunk: bytes, at: int) -> int:
        return 4096 * self.number(chunk[at : at + 8]) + self.number(chunk[at + 8 : at + 12])


class _AdfNode(CgnsNode):
    def __init__(self, adf: _AdfFile, name: str, parent: CgnsNode | None, start: int) -> None:
        super().__init__(adf.path, name, parent)
        self._adf, self._header = adf, adf.read(start, 246, b"NoDe")
        if unpadded(self._header[96:128]) == "LK":
            other, _, inner = self.text().rpartition(">")
            target: Any = (_AdfFile(require_linked_file(self.file, other)) if other else adf).root()
            for part in filter(None, inner.split("/")):
                target = target._child(part)
            self.file, self._adf, self._header = target.file, target._adf, target._header
        self.label = unpadded(self._header[36:68])

    def value(self) -> NDArray[Any]:
        adf, header = self._adf, self._header
        if (kind := _ADF_TYPES.get(unpadded(header[96:128]))) is None:
            return np.empty(0, np.int8)
        dtype = np.dtype(kind).newbyteorder("<" if adf.order == "little" else ">")
        shape = [adf.number(header[130 + 8 * axis :][:8]) for axis in range(int(header[128:130], 16))]
        count, start = int(header[226:230], 16), adf.pointer(header, 230)
        table = adf.read(start, 16 + 24 * count, b"DCtb") if count > 1 else b""
        starts = [adf.pointer(table, 16 + 24 * each) for each in range(count)] if table else [start][:count]
        ends = [adf.pointer(adf.read(start, 16, b"DaTa"), 4) for start in starts]
        content = b"".join(adf.read(at + 16, end - at - 16) for at, end in zip(starts, ends, strict=True))
        if len(content) < math.prod(shape) * dtype.itemsize:
            raise damaged(self.file, f"{self} has {len(content):,} bytes for the shape {shape}")
        return np.frombuffer(content, dtype, math.prod(shape)).astype(kind).reshape(shape[::-1])

    def _children(self) -> Iterator[CgnsNode]:
        return map(self._child, self._starts)

    def _child(self, name: str) -> CgnsNode:
        if name not in self._starts:
            raise DataError(f"{self.file}: has no {quoted(name)} in {self}, though a link leads there.")
        return _AdfNode(self._adf, name, self, self._starts[name])

    @cached_property
    def _starts(self) -> dict[str, int]:
        adf, count = self._adf, int(self._header[68:76], 16)
        table = adf.read(adf.pointer(self._header, 84), 16 + 44 * count, b"SNTb") if count else b""
        return {
            unpadded(table[at : at + 32]): adf.pointer(table, at + 32) for at in range(16, len(table), 44)
        }
