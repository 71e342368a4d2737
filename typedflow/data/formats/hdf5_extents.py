"""Where in an HDF5 file an array's numbers lie, so that they can be read without the library.

HDF5 takes longer to open a file than NumPy takes to read one window from it.
"""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from typedflow.data.formats.protocol import Index

# HDF5 is quicker than Python at joining smaller chunks.
_LEAST_CHUNK_BYTES = 1 << 14


class Hdf5Extent(NamedTuple):
    """An array whose numbers stand in its file as NumPy has them, side by side or in chunks."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk: tuple[int, ...]
    """The shape of a chunk. An array without chunks counts as a single one."""
    offsets: NDArray[np.int64]
    """The byte at which each chunk starts, by its number along each axis."""

    @classmethod
    def of(cls, dataset: h5py.Dataset, path: Path, with_chunks: bool) -> Self | None:
        """A dataset's extent; None if it has gaps, lies in other files, or needs unpacking or converting."""
        shape, dtype = dataset.shape or (), dataset.dtype
        if dtype.kind not in "fiu" or dataset.id.get_type() != h5py.h5t.py_create(dtype):
            return None
        is_here = Path(dataset.file.filename) == path and not (dataset.external or dataset.is_virtual)
        if not is_here or not dataset.id.get_storage_size():
            return None
        if (offset := dataset.id.get_offset()) is not None:
            return cls(shape, dtype, shape, np.full([1] * len(shape), offset))
        offsets = _chunk_offsets(dataset) if with_chunks else None
        return None if offsets is None else cls(shape, dtype, dataset.chunks or (), offsets)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_in_one_piece(self) -> bool:
        return self.chunk == self.shape

    def read(self, path: Path) -> NDArray[Any]:
        """The whole array, which must be in one piece."""
        with path.open("rb", buffering=0) as file:
            file.seek(self.offsets.item())
            return np.ndarray(self.shape, self.dtype, bytearray(file.read(self.size)))

    def part(self, content: NDArray[np.uint8], index: Index) -> NDArray[Any]:
        """A slice from the file's `content`: a view if the array is in one piece, and else a copy."""
        if self.is_in_one_piece:
            return self._chunk_at(content, self.offsets.item())[index]
        spans = [range(size)[each] for size, each in zip(self.shape, index, strict=True)]
        values = np.empty([*map(len, spans)], self.dtype)
        for pieces in product(*map(_pieces, spans, self.chunk)):
            numbers, taken, places = zip(*pieces, strict=True)
            values[places] = self._chunk_at(content, self.offsets.item(numbers))[taken]
        return values

    def _chunk_at(self, content: NDArray[np.uint8], offset: int) -> NDArray[Any]:
        return np.ndarray(self.chunk, self.dtype, content, offset)


def _pieces(span: range, length: int) -> Iterator[tuple[int, slice, slice]]:
    """For each chunk that a span touches along one axis: its number, what it gives, and where that goes."""
    done = 0
    while done < len(span):
        number, start = divmod(span[done], length)
        count = min(len(range(start, length, span.step)), len(span) - done)
        yield number, slice(start, start + count * span.step, span.step), slice(done, done + count)
        done += count


def _chunk_offsets(dataset: h5py.Dataset) -> NDArray[np.int64] | None:
    chunk = dataset.chunks or ()
    if math.prod(chunk) * dataset.dtype.itemsize < _LEAST_CHUNK_BYTES:
        return None
    # Versions of HDF5 differ in whether a chunk's offset counts a user block, and old ones list no chunks.
    is_listed = hasattr(dataset.id, "chunk_iter") and not dataset.file.userblock_size
    if not is_listed or dataset.id.get_create_plist().get_nfilters():
        return None
    # HDF5 2.0 lists chunks under wrong coordinates if several lie along an axis before the one that grows.
    most = dataset.maxshape
    if most.count(None) == 1 and any((most[axis] or 0) > chunk[axis] for axis in range(most.index(None))):
        return None
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    offsets = np.full(-(-np.array(dataset.shape) // chunk), -1)
    numbers = np.array([each.chunk_offset for each in chunks]) // chunk
    if len(chunks) != offsets.size or (numbers >= offsets.shape).any():
        return None
    offsets[tuple(numbers.T)] = [each.byte_offset for each in chunks]
    return offsets if offsets.min() >= 0 else None
