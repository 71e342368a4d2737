"""Reading rows of mapped arrays, so that little more than those rows comes from the disk."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typedflow.support.mapping import PAGE_BYTES, announce, announce_sweep, is_unwritten

_Rows: TypeAlias = NDArray[np.int64]
# The first row of a run, and the start and stop of its place in the result.
_Run: TypeAlias = tuple[int, int, int]

# From this mean length on, rows are read as runs.
_LEAST_RUN = 16
# Asking for one page costs as much as reading this many in a sweep.
_SPARSE_PAGES = 5


class FileVersion(NamedTuple):
    path: str
    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "FileVersion":
        return cls(path, status.st_ino, status.st_size, status.st_mtime_ns)


class MappedArray(NamedTuple):
    array: NDArray[Any]
    """Row-major."""
    file: FileVersion | None
    """A file that ends with the array's bytes, if one is known."""


def read_rows(arrays: Sequence[MappedArray], rows: _Rows) -> list[NDArray[Any]]:
    """`array[rows]` for each array. All are announced before any is read, which keeps the disk busy."""
    breaks = np.flatnonzero(rows[1:] - rows[:-1] != 1)
    if (len(breaks) + 1) * _LEAST_RUN <= len(rows):
        firsts = [0, *(breaks + 1).tolist()]
        runs = list(zip(rows[firsts].tolist(), firsts, [*firsts[1:], len(rows)], strict=True))
        with ExitStack() as files:
            readers = [_RunReader(each, runs, files) for each in arrays]
            return [reader.finished() for reader in readers]
    order = rows.argsort()
    ascending, back = rows[order], np.empty_like(order)
    back[order] = np.arange(len(rows))
    for array, _ in arrays:
        if len(rows) * _SPARSE_PAGES * PAGE_BYTES < array.nbytes:
            _announce(array, ascending, 1)
        else:
            announce_sweep(array.ctypes.data, array.nbytes)
    return [array.take(ascending, 0, None, "clip").take(back, 0, None, "clip") for array, _ in arrays]


class _RunReader:
    """Runs of an array's rows, on their way into a new array.

    Mapping a run's pages costs three times as much as copying them. So they are read from the file itself,
    where the array is certain to equal it.
    """

    def __init__(self, mapped: MappedArray, runs: list[_Run], files: ExitStack) -> None:
        self._array = array = mapped.array
        self._result = np.empty((runs[-1][2], *array.shape[1:]), array.dtype)
        self._file, self._offset = _opened(mapped, files)
        self._unread = self._read_file(runs, wait=False)
        if self._unread:
            starts, firsts, stops = np.array(self._unread).T
            _announce(array, starts, stops - firsts)

    def finished(self) -> NDArray[Any]:
        for start, first, stop in self._read_file(self._unread, wait=True):
            self._result[first:stop] = self._array[start : start + stop - first]
        return self._result

    def _read_file(self, runs: list[_Run], wait: bool) -> list[_Run]:
        """Go on for as long as the file gives whole runs, and return the rest."""
        if sys.platform != "linux" or self._file is None or not runs:
            return runs
        file, offset, flags = self._file, self._offset, 0 if wait else os.RWF_NOWAIT
        width, target, done = self._array.strides[0], self._result.data.cast("B"), 0
        with suppress(OSError):
            for start, first, stop in runs:
                piece = target[first * width : stop * width]
                if os.preadv(file, [piece], offset + start * width, flags) < len(piece):
                    break
                done += 1
        return runs[done:]


def _opened(mapped: MappedArray, files: ExitStack) -> tuple[int | None, int]:
    """A descriptor of the array's file and the array's offset in it, unless either of them has changed."""
    array, file = mapped
    if file and is_unwritten(array.ctypes.data, array.nbytes):
        with suppress(OSError):
            descriptor = os.open(file.path, os.O_RDONLY)
            files.callback(os.close, descriptor)
            if FileVersion.of(file.path, os.fstat(descriptor)) == file:
                return descriptor, file.size - array.nbytes
    return None, 0


def _announce(array: NDArray[Any], starts: _Rows, lengths: _Rows | int) -> None:
    first = starts * array.strides[0] + array.ctypes.data
    pages = first & -PAGE_BYTES
    announce(pages.tolist(), (first - pages + lengths * array.strides[0]).tolist())
