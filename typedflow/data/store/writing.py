"""Writing a store's .npy files in pieces, so that neither a mapped source nor a trajectory is held whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from typedflow.data.config.axes import ROW, TIME
from typedflow.data.edges import among, both_ways
from typedflow.data.stamps import Stamper
from typedflow.data.store.record import EDGE_AXES, StoredFile
from typedflow.schema.errors import DataError
from typedflow.support.files import atomic_path

_CHUNK_ROWS = 1 << 16


class FieldWriter:
    """Takes a field as samples have it, whole or in runs of steps, and lays it out as its `axes` say."""

    file: StoredFile
    """Known once values have been added."""

    def __init__(self, path: Path, stream: IO[bytes], axes: tuple[str, ...], steps: int) -> None:
        self._name, self._stream, self.axes, self._steps = path.name, stream, axes, steps
        self.stamper = Stamper()

    def add(self, values: NDArray[Any], order: NDArray[Any] | None = None) -> None:
        """Row i of the file is row `order[i]` of the values' domain."""
        self.stamper.add(values)
        if self.axes[:2] == (TIME, ROW):
            values = values.swapaxes(0, 1)
        if order is not None and self.axes == EDGE_AXES:
            values = both_ways(among(values, order.astype(np.int64)))
        if not self._stream.tell():
            self.file = self._begin(values)
        if order is not None and ROW in self.axes:
            for step in values if TIME in self.axes else [values]:
                self._write(np.ascontiguousarray(step), order)
        else:
            self._write(values, None)

    def _begin(self, values: NDArray[Any]) -> StoredFile:
        shape = (self._steps, *values.shape[1:]) if TIME in self.axes else values.shape
        dtype = values.dtype.newbyteorder("<").str
        npy.write_array_header_1_0(self._stream, {"descr": dtype, "fortran_order": False, "shape": shape})
        return StoredFile(file=self._name, dtype=dtype, shape=shape, offset=self._stream.tell())

    def _write(self, values: NDArray[Any], order: NDArray[Any] | None) -> None:
        dtype = values.dtype.newbyteorder("<")
        for start in range(0, len(values), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            rows = values[chunk] if order is None else values.take(order[chunk], 0, None, "clip")
            self._stream.write(rows.astype(dtype, order="C", copy=False).data)


@contextmanager
def writing(path: Path, axes: tuple[str, ...], steps: int = 0) -> Iterator[FieldWriter]:
    """Through a stream and no mapping, so that a full disk is reported as one."""
    with atomic_path(path) as partial_file, partial_file.open("wb") as stream:
        yield (writer := FieldWriter(path, stream, axes, steps))
        if (written := stream.tell()) != writer.file.size:
            raise DataError(
                f"{path.name} got {written:,} bytes, but its shape {list(writer.file.shape)} needs "
                f"{writer.file.size:,}. If the source has changed meanwhile, convert it again."
            )
