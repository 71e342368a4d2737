"""Reading rows of mapped arrays, so that little more than those rows comes from the disk."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typedflow.data.stamps import file_stamp
from typedflow.schema.errors import DataError
from typedflow.support.mapping import PAGE_BYTES, announce, announce_sweep

_Rows: TypeAlias = NDArray[np.int64]
# The first row of a run, and the start and stop of its place in the result.
_Run: TypeAlias = tuple[int, int, int]

# From this mean length on, rows are read as runs.
_LEAST_RUN = 16
# Asking for one page costs as much as reading this many in a sweep.
_SPARSE_PAGES = 5


class MappedFile(NamedTuple):
    """A file as it was when it was mapped."""

    path: str
    status: os.stat_result
    is_raw: bool
    """Whether it ends with the bytes of its one array."""

    def require_unchanged(self, descriptor: int | None = None) -> None:
        """A mapping outlasts a file that is replaced or deleted, but not one that is written to."""
        try:
            now = os.stat(self.path if descriptor is None else descriptor)  # noqa: PTH116
        except OSError:
            return
        if os.path.samestat(now, self.status) and file_stamp(now) != file_stamp(self.status):
            raise self.changed()

    def changed(self) -> DataError:
        return DataError(
            f"{self.path}: was written to after its sample was taken from the data set, and before these "
            'values were read. Take the sample again, or set "dataset.mmap: false" to read all at once.'
        )


class MappedArray(NamedTuple):
    array: NDArray[Any]
    file: MappedFile


def read_rows(arrays: Sequence[MappedArray], rows: _Rows | slice) -> list[NDArray[Any]]:
    """Copies of `array[rows]`. All are announced before any is read, which keeps the disk busy."""
    runs = _runs_of(rows, len(arrays[0].array))
    with ExitStack() as files:
        descriptors = [files.enter_context(_guarded(each.file)) for each in arrays]
        if not runs:
            every = np.arange(*rows.indices(len(arrays[0].array))) if isinstance(rows, slice) else rows
            return _read_scattered([each.array for each in arrays], every)
        readers = [_RunReader(*pair, runs) for pair in zip(arrays, descriptors, strict=True)]
        return [reader.finish() for reader in readers]


@contextmanager
def _guarded(file: MappedFile) -> Iterator[int | None]:
    """Around a read: a descriptor of the file, if it is raw and still in its place."""
    descriptor = None
    try:
        if file.is_raw and sys.platform == "linux":
            with suppress(OSError):
                descriptor = os.open(file.path, os.O_RDONLY)
        is_same = descriptor is not None and os.path.samestat(os.fstat(descriptor), file.status)
        file.require_unchanged(descriptor)
        yield descriptor if is_same else None
        file.require_unchanged(descriptor)
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _runs_of(rows: _Rows | slice, total: int) -> list[_Run]:
    """Empty for rows that are scattered."""
    if isinstance(rows, slice):
        span = range(total)[rows]
        return [(span.start, 0, len(span))] if span and span.step == 1 else []
    breaks = np.flatnonzero(rows[1:] - rows[:-1] != 1)
    if (len(breaks) + 1) * _LEAST_RUN > len(rows):
        return []
    firsts = [0, *(breaks + 1).tolist()]
    return list(zip(rows[firsts].tolist(), firsts, [*firsts[1:], len(rows)], strict=True))


def _read_scattered(arrays: Sequence[NDArray[Any]], rows: _Rows) -> list[NDArray[Any]]:
    # Nearly ascending is enough for a disk, and NumPy sorts 16-bit numbers in linear time.
    order = (rows >> max(0, len(arrays[0]).bit_length() - 16)).astype(np.uint16).argsort(kind="stable")
    ascending, back = rows[order], np.empty_like(order)
    back[order] = np.arange(len(rows))
    for array in filter(_is_row_major, arrays):
        if len(rows) * _SPARSE_PAGES * PAGE_BYTES < array.nbytes:
            _announce(array, ascending, 1)
        else:
            announce_sweep(array.ctypes.data, array.nbytes)
    # `take` would first copy the whole of a strided array.
    taken = (
        each.take(ascending, 0, None, "clip") if _is_row_major(each) else each[ascending] for each in arrays
    )
    return [each.take(back, 0, None, "clip") for each in taken]


class _RunReader:
    """Runs of an array's rows, on their way into a new array.

    Mapping a run's pages costs three times as much as copying them, so a raw file is read directly.
    """

    def __init__(self, mapped: MappedArray, descriptor: int | None, runs: list[_Run]) -> None:
        array, self._file = mapped
        self._array = array
        self._result = np.empty((runs[-1][2], *array.shape[1:]), array.dtype)
        self._descriptor = descriptor if _is_row_major(array) else None
        # Some builds of Python lack the flag that reads only what is in memory.
        no_wait = getattr(os, "RWF_NOWAIT", None)
        self._unread = self._read_file(runs, no_wait) if no_wait else runs
        if self._unread and _is_row_major(array):
            starts, firsts, stops = np.array(self._unread).T
            _announce(array, starts, stops - firsts)

    def finish(self) -> NDArray[Any]:
        if rest := self._read_file(self._unread, 0):
            self._file.require_unchanged()
        for start, first, stop in rest:
            self._result[first:stop] = self._array[start : start + stop - first]
        return self._result

    def _read_file(self, runs: list[_Run], flags: int) -> list[_Run]:
        """Go on for as long as the file gives whole runs, and return the rest."""
        if sys.platform != "linux" or self._descriptor is None or not runs:
            return runs
        descriptor, offset = self._descriptor, self._file.status.st_size - self._array.nbytes
        width, target, done = self._result[0].nbytes, self._result.data.cast("B"), 0
        with suppress(OSError):
            for start, first, stop in runs:
                piece = target[first * width : stop * width]
                if os.preadv(descriptor, [piece], offset + start * width, flags) < len(piece):
                    break
                done += 1
        return runs[done:]


def _is_row_major(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous


def _announce(array: NDArray[Any], starts: _Rows, lengths: _Rows | int) -> None:
    first = starts * array.strides[0] + array.ctypes.data
    pages = first & -PAGE_BYTES
    announce(pages.tolist(), (first - pages + lengths * array.strides[0]).tolist())
