"""What a data set knows of the tensors that it read, and work that is done once for a whole case."""

import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.translate.values import as_ndarray
from typedflow.support.mapped_rows import FileVersion

Result = TypeVar("Result")

REMEMBERED_BYTES = 256 << 20
_ENTRY_BYTES = 1 << 10
_PIECE_ROWS = 1 << 16


class Provenance(NamedTuple):
    shuffled: bool
    """Whether the rows stand in random order."""
    mapped: bool = False
    """Whether reading a row may mean reading the disk."""
    file: Hashable = None
    """Equal for all tensors that were read from one field of one unchanged file."""
    recorded: Sequence[Sequence[float]] | None = None
    """The first row, and the least and the greatest value of each column, as a store has them."""
    raw_file: FileVersion | None = None
    """The mapped file, if it ends with the tensor's bytes."""


# By the tensor's id. An attribute of the tensor would end up in the files that users save.
_known: dict[int, tuple[weakref.ref[Tensor], Hashable, Provenance]] = {}


def note_provenance(tensor: Tensor, provenance: Provenance) -> None:
    key, forget = id(tensor), _known.pop
    _known[key] = weakref.ref(tensor, lambda _: forget(key, None)), _state(tensor), provenance


def provenance_of(tensor: Tensor) -> Provenance | None:
    """None for a tensor that no data set read, for a copy or a view, and after torch wrote to it."""
    known = _known.get(id(tensor))
    return known[2] if known and known[1] == _state(tensor) else None


def _state(tensor: Tensor) -> Hashable:
    """Changes when torch writes to a tensor, or gives it other memory."""
    return 0 if tensor.is_inference() else tensor._version, tensor.data_ptr(), tensor.nbytes


class _Identity:
    """A key that stands for one tensor without keeping it alive."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._id = weakref.ref(tensor), id(tensor)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._tensor() is other._tensor() is not None


class _Results:
    """The results that were used last, up to `REMEMBERED_BYTES`."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                known: Result = self._entries[key][0]
                return known
        result = compute()
        with self._lock:
            if key not in self._entries:
                self._entries[key] = result, (size := _ENTRY_BYTES + _size_of(result))
                self._bytes += size
            while self._bytes > REMEMBERED_BYTES:
                self._bytes -= self._entries.popitem(last=False)[1][1]
        return result


def _size_of(value: object) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_size_of, value))
    return value.nbytes if isinstance(value, np.ndarray | Tensor) else sys.getsizeof(value)


_results = _Results()
if sys.platform != "win32":
    # A worker may be forked while another thread holds the lock.
    os.register_at_fork(after_in_child=lambda: setattr(_results, "_lock", threading.Lock()))


def once(compute: Callable[[Tensor], Result], tensor: Tensor) -> Result:
    """`compute(tensor)`, which a process works out once for each field of a case. Leave the result as is."""
    if not tensor.ndim or tensor.requires_grad:
        return compute(tensor)
    known = provenance_of(tensor)
    source = known.file if known and known.file else (_Identity(tensor), _state(tensor))
    # torch does not count writes through NumPy. The first rows show those that go to a whole field.
    state = tensor.shape, repr(tensor[:4].tolist())
    return _results.get((compute, source, state), lambda: compute(tensor))


def bounds(tensor: Tensor) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The least and the greatest value of each column. For a store's field, they cost no reading."""
    known = provenance_of(tensor)
    if known and known.recorded and tensor[0].tolist() == known.recorded[0]:
        return np.array(known.recorded[1]), np.array(known.recorded[2])
    return once(column_bounds, tensor)


def column_bounds(tensor: Tensor) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What `bounds` gives, worked out anew."""
    lows, highs = [], []
    for start in range(0, len(tensor), _PIECE_ROWS):
        piece = tensor[start : start + _PIECE_ROWS].detach()
        piece = piece.reshape(len(piece), -1)
        array = as_ndarray(piece)
        # Along the first axis of narrow rows, NumPy is many times slower.
        columns = np.ascontiguousarray((piece.cpu().double().numpy() if array is None else array).T)
        lows.append(columns.min(1))
        highs.append(columns.max(1))
    return np.min(lows, 0).astype(np.float64), np.max(highs, 0).astype(np.float64)
