"""Telling a file's version, and giving its variables as entries."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from typedflow.data.faults import file_head, reading
from typedflow.data.formats.entries import EntryReader
from typedflow.data.formats.matlab import older
from typedflow.data.formats.matlab.variables import NumericVariable, Refused
from typedflow.data.formats.protocol import Index, ShapeCheck
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import first_bytes

# The last four bytes of the header, in either byte order. Versions 6 and 7 have the header of version 5.
_VERSIONS = {b"\0\1IM": 5, b"\1\0MI": 5, b"\0\2IM": 7.3, b"\2\0MI": 7.3}


class MatlabReader(EntryReader):
    may_crash = True

    def shape(self, name: str | None, rank: int | None = None) -> tuple[int, ...]:
        shape = super().shape(name)
        return shape if rank is None else _with_rank(shape, rank)

    def part(self, name: str | None, index: Index, check: ShapeCheck) -> object:
        with self._opened() as root:
            node = self._array_node(root, name)
            assert isinstance(node, NumericVariable)
            check(shape := _with_rank(node.shape, len(index)))
            if len(shape) < len(node.shape):
                return node.read(
                    (slice(None), *index) if node.shape[0] == 1 else (*index, slice(None))
                ).ravel()
            own, added = index[: len(node.shape)], index[len(node.shape) :]
            values = node.read(own)
            return values.reshape(values.shape + (1,) * len(added))[(slice(None),) * len(own) + added]

    @contextmanager
    def _opened(self) -> Iterator[object]:
        with reading(self.path, "a MATLAB file"):
            if self._version == 7.3:
                from typedflow.data.formats.matlab.version_73 import opened

                with opened(self.path) as variables:
                    yield variables
            else:
                yield self._older_variables

    @cached_property
    def _older_variables(self) -> object:
        return older.variables(self.path, self._version == 4, self.options.in_parts)

    @cached_property
    def _version(self) -> float:
        # Version 4 has no header, and starts with a small integer.
        if 0 in file_head(self.path)[:4]:
            return 4
        if version := _VERSIONS.get(first_bytes(self.path)[124:128]):
            return version
        raise DataError(
            f"{self.path}: has no header of a MATLAB file. It may be cut short, or be text or plain HDF5, "
            'as from "save -ascii" or from Octave. Save it with "save -v7".'
        )

    def _find(self, node: object, name: str) -> object:
        path = name.strip("/").split("/")
        for depth in range(1, len(path) + 1):
            node = (self._entries(node) or {}).get(path[depth - 1])
            if isinstance(node, Refused):
                raise DataError(f"{self.path}: {quoted('/'.join(path[:depth]))} {node.value}")
        return node

    def _shape(self, node: object) -> tuple[int, ...] | None:
        return node.shape if isinstance(node, NumericVariable) else None

    def _values(self, node: object) -> object:
        assert isinstance(node, NumericVariable)
        values = node.read((slice(None),) * len(node.shape))
        return values.ravel() if node.shape == (1, values.size) else values


def _with_rank(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """MATLAB gives a vector two axes, and drops any further axes of size 1 from the end of a shape."""
    if rank == 1 and len(shape) == 2 and 1 in shape:
        return (math.prod(shape),)
    return shape + (1,) * (rank - len(shape))
