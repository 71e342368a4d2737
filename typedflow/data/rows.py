"""The rows of an array in memory: taking some, their bounds, and whether their order is random."""

import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Rows: TypeAlias = NDArray[np.int64]
Bounds: TypeAlias = tuple[NDArray[np.float64], NDArray[np.float64]]

# Along the first axis NumPy is quick only on long rows, so it is given this many as one.
_JOINED_ROWS = 256
_PIECE_ROWS = 1 << 16
_WITNESS_ROWS = 64


def take(array: NDArray[Any], rows: Rows | slice) -> NDArray[Any]:
    """A row-major copy of some rows."""
    if isinstance(rows, slice):
        return array[rows].copy()
    if array.flags.c_contiguous:
        # The rows are in range, and clipping is cheaper than checking.
        return array.take(rows, 0, None, "clip")
    # `take` would first copy the whole of a strided array.
    if array.strides[0]:
        return np.ascontiguousarray(array[rows])
    constant = np.empty((len(rows), *array.shape[1:]), array.dtype)
    constant[:] = array[0]
    return constant


def steps_in(array: NDArray[Any]) -> NDArray[Any] | None:
    """`[steps, rows, width]` of a window `[rows, steps, width]` that lies step by step in memory."""
    is_time_major = array.ndim == 3 and array.strides[1] > array.strides[0] and array[:, 0].flags.c_contiguous
    return array.swapaxes(0, 1) if is_time_major else None


def take_in_order(array: NDArray[Any], rows: Rows | slice) -> NDArray[Any]:
    """As `take`, but a window stays step by step. Reordering it would cost several times its reading."""
    if (steps := steps_in(array)) is None:
        return take(array, rows)
    if isinstance(rows, slice):
        return steps[:, rows].copy().swapaxes(0, 1)
    taken = np.empty((len(steps), len(rows), array.shape[2]), array.dtype)
    for step, part in zip(steps, taken, strict=True):
        step.take(rows, 0, part, "clip")
    return taken.swapaxes(0, 1)


def column_bounds(values: NDArray[Any]) -> Bounds:
    extremes = []
    for start in range(0, len(values), _PIECE_ROWS):
        piece = values[start : start + _PIECE_ROWS]
        end = len(piece) - len(piece) % _JOINED_ROWS
        extremes.append(piece[end:].reshape(-1, values[0].size))
        if end:
            joined = piece[:end].reshape(end // _JOINED_ROWS, -1)
            extremes += [each.reshape(_JOINED_ROWS, -1) for each in (joined.min(0), joined.max(0))]
    columns = np.ascontiguousarray(np.concatenate(extremes).T)
    return columns.min(1).astype(np.float64), columns.max(1).astype(np.float64)


def mark_shuffled(tensor: Tensor) -> None:
    """Say that a tensor's rows stand in random order. A pickle keeps the mark, and a derived tensor lacks it.

    The mark is a checksum of rows from all over the tensor, so that sorting in place voids it. torch's count
    of writes would not do: it misses those through NumPy, and a pickle resets it.
    """
    vars(tensor)["shuffled_rows"] = _witness(tensor)


def is_marked_shuffled(tensor: Tensor) -> bool:
    mark = getattr(tensor, "shuffled_rows", None)
    return mark is not None and mark == _witness(tensor)


def _witness(tensor: Tensor) -> int | None:
    """None where the rows are too alike to show a change of their order."""
    spread = tensor.detach()[:: len(tensor) // _WITNESS_ROWS + 1].cpu().double().numpy()
    return zlib.crc32(spread.tobytes()) if (spread != spread[:1]).any() else None
