"""Reading rows of mapped arrays, so that little more than those rows comes from the disk."""

import os
import sys
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typedflow.data.rows import Rows, steps_in, take_in_order
from typedflow.data.stamps import file_stamp
from typedflow.schema.errors import DataError
from typedflow.support.mapping import PAGE_BYTES, announce, announce_sweep

# The first row of a run, and the start and stop of its place in the result.
_Run: TypeAlias = tuple[int, int, int]

# Below this size a plain read is quicker than a mapping and its page faults.
MAP_FROM_BYTES = 1 << 18
# From this mean length on, rows are read as runs.
_LEAST_RUN = 16
# Asking for one page costs as much as reading this many in a sweep.
_SPARSE_PAGES = 5


class MappedFile(NamedTuple):
    """A file as it was when it was mapped."""

    path: str
    status: os.stat_result
    content: NDArray[Any] | None = None
    """A contiguous array over its bytes from `offset` on, where that is known."""
    offset: int = 0
    is_shared: bool = False
    """Whether other samples read the same mapping, so that a write to it would reach them."""

    def offset_of(self, array: NDArray[Any]) -> int | None:
        """Where in the file an array starts. None for one that was made of the file's, and lies elsewhere."""
        if array is self.content:
            return self.offset
        if self.content is None:
            return None
        distance = array.ctypes.data - self.content.ctypes.data
        return self.offset + distance if 0 <= distance < self.content.nbytes else None

    def check(self, descriptor: int | None = None) -> bool:
        """Whether it is still in its place. A mapping outlasts that, but not a write, which is an error."""
        try:
            now = os.stat(self.path if descriptor is None else descriptor)  # noqa: PTH116
        except OSError:
            return False
        if (is_there := os.path.samestat(now, self.status)) and file_stamp(now) != file_stamp(self.status):
            raise DataError(
                f"{self.path}: was written to after its sample was taken from the data set, and before these "
                'values were read. Take the sample again, or set "dataset.mmap: false" to read all at once.'
            )
        return is_there


MappedArray: TypeAlias = tuple[NDArray[Any], MappedFile]


def read_rows(arrays: Sequence[MappedArray], rows: Rows | slice) -> list[NDArray[Any]]:
    """Copies of `array[rows]`. All are announced before any is read, which keeps the disk busy."""
    total = len(arrays[0][0])
    runs = _runs_of(rows, total)
    if runs and (results := _read_from_files(arrays, runs)):
        return results
    for _, file in arrays:
        file.check()
    if runs:
        starts, firsts, stops = np.array(runs).T
        for array, _ in arrays:
            _announce(array, starts, stops - firsts)
        results = [take_in_order(array, rows) for array, _ in arrays]
    else:
        numbers = np.arange(*rows.indices(total)) if isinstance(rows, slice) else rows
        results = _read_scattered([array for array, _ in arrays], numbers)
    for _, file in arrays:
        file.check()
    return results


def lend_rows(array: NDArray[Any], file: MappedFile, rows: slice) -> NDArray[Any]:
    """`array[rows]` where it lies, unless it is column-major. The disk is told to read it."""
    if not (blocks := _blocks(lent := array[rows])):
        return read_rows([(array, file)], rows)[0]
    file.check()
    # The steps that a stride passes over stay on the disk.
    for block in [lent] if blocks[1:] and lent.strides[1] == blocks[0].nbytes else blocks:
        first = block.ctypes.data
        announce([first & -PAGE_BYTES], [first % PAGE_BYTES + block.nbytes])
    return lent


def _runs_of(rows: Rows | slice, total: int) -> list[_Run]:
    """Empty for rows that are scattered."""
    if isinstance(rows, slice):
        span = range(total)[rows]
        return [(span.start, 0, len(span))] if span and span.step == 1 else []
    (breaks,) = (rows[1:] - rows[:-1] != 1).nonzero()
    if (len(breaks) + 1) * _LEAST_RUN > len(rows):
        return []
    firsts = [0, *[each + 1 for each in breaks.tolist()]]
    return list(zip(map(rows.item, firsts), firsts, [*firsts[1:], len(rows)], strict=True))


def _read_from_files(arrays: Sequence[MappedArray], runs: list[_Run]) -> list[NDArray[Any]] | None:
    """Mapping a run's pages costs three times as much as copying them. None unless every file can serve."""
    if sys.platform != "linux":
        return None
    reads: list[_FileRead] = []
    announced: list[_FileRead] = []
    try:
        for array, file in arrays:
            offset = file.offset_of(array)
            if offset is None or not (array.flags.c_contiguous or _blocks(array)):
                return None
            reads.append(read := _FileRead(array, file, offset, runs))
            # After one file that is not in memory, the others are not tried.
            if announced or not read.fill(wait=False):
                read.announce()
                announced.append(read)
        is_filled = all(read.fill(wait=True) for read in announced)
        if is_filled and all(read.file.check(read.descriptor) for read in reads):
            return [read.result for read in reads]
    except OSError:
        pass
    finally:
        for read in reads:
            os.close(read.descriptor)
    return None


def _blocks(array: NDArray[Any]) -> list[NDArray[Any]]:
    """The parts of an array that have all rows side by side: itself, a window's steps, or none."""
    if array.flags.c_contiguous:
        return [array]
    return [] if (steps := steps_in(array)) is None else list(steps)


class _FileRead:
    """Runs of a file's rows, on their way into `result`."""

    def __init__(self, array: NDArray[Any], file: MappedFile, offset: int, runs: list[_Run]) -> None:
        count, steps = runs[-1][2], None if array.flags.c_contiguous else array.shape[1]
        filled = np.empty((steps, count, array.shape[2]) if steps else (count, *array.shape[1:]), array.dtype)
        self.file, self.result = file, filled.swapaxes(0, 1) if steps else filled
        target, width = filled.data.cast("B"), array.nbytes // len(array) // (steps or 1)
        self._pieces = [(target[first * width : stop * width],) for _, first, stop in runs]
        self._places = [offset + start * width for start, _, _ in runs]
        for step in range(1, steps or 0):
            part = target[step * count * width :]
            self._pieces += [(part[first * width : stop * width],) for _, first, stop in runs]
            self._places += [place + step * array.strides[1] for place in self._places[: len(runs)]]
        self.descriptor = os.open(file.path, os.O_RDONLY)

    def announce(self) -> None:
        if sys.platform == "linux":
            for (piece,), place in zip(self._pieces, self._places, strict=True):
                os.posix_fadvise(self.descriptor, place, len(piece), os.POSIX_FADV_WILLNEED)

    def fill(self, wait: bool) -> bool:
        """Whether every piece came. Some builds of Python cannot read without waiting."""
        flags = 0 if wait else getattr(os, "RWF_NOWAIT", None)
        if flags is None:
            return False
        try:
            counts = map(os.preadv, repeat(self.descriptor), self._pieces, self._places, repeat(flags))
            return sum(counts) == self.result.nbytes
        except OSError:
            return False


def _read_scattered(arrays: Sequence[NDArray[Any]], rows: Rows) -> list[NDArray[Any]]:
    # Nearly ascending is enough for a disk, and NumPy sorts 16-bit numbers in linear time.
    order = (rows >> max(0, len(arrays[0]).bit_length() - 16)).astype(np.uint16).argsort(kind="stable")
    ascending, back = rows[order], np.empty_like(order)
    back[order] = np.arange(len(rows))
    for array in arrays:
        if len(rows) * _SPARSE_PAGES * PAGE_BYTES < array.nbytes // (len(_blocks(array)) or 1):
            _announce(array, ascending, 1)
        else:
            for block in _blocks(array):
                announce_sweep(block.ctypes.data, block.nbytes)
    return [take_in_order(take_in_order(array, ascending), back) for array in arrays]


def _announce(array: NDArray[Any], starts: Rows, lengths: Rows | int) -> None:
    for block in _blocks(array):
        first = starts * block.strides[0] + block.ctypes.data
        pages = first & -PAGE_BYTES
        announce(pages.tolist(), (first - pages + lengths * block.strides[0]).tolist())
