"""Values that an exception holds on to, and takes along in a pickle if they are small enough."""

import io
import math
import pickle
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from typedflow.core.runtime.lazy import Lazy, LazyRecord
from typedflow.core.runtime.snapshots import versions_of
from typedflow.core.translate.values import is_ndarray, is_tensor

Value = TypeVar("Value")

MAX_PARCEL_BYTES = 16 * 2**20


class Lost(Exception):
    """Why a parcel is empty, as the end of a sentence about its value."""


class Parcel(Generic[Value]):
    """It refers to its value, and copies nothing. Pickling and unpickling it never fail.

    Args:
        value: What it holds.
        tensors: Those in it that must stay as they are now.
    """

    def __init__(self, value: Value, tensors: Sequence[Any] = ()) -> None:
        self._held = [value]
        self._tensors = list(tensors)
        self._versions = versions_of(self._tensors)
        # The value's pickle, or why it has none.
        self._packed: bytes | str | None = None

    def open(self) -> Value:
        if versions_of(self._tensors) != self._versions:
            raise Lost("has been changed in place since")
        if self._held:
            return self._held[0]
        if not isinstance(self._packed, bytes):
            raise Lost(self._packed)
        try:
            value: Value = pickle.loads(self._packed)
        except Exception as error:
            raise Lost(f"does not unpickle here ({type(error).__name__}: {error})") from error
        return value

    def get(self) -> Value | None:
        try:
            return self.open()
        except Lost:
            return None

    def __getstate__(self) -> dict[str, Any]:
        # An error is pickled several times on its way out of a worker.
        if self._packed is None:
            self._packed = self._pack()
        return {"_held": [], "_tensors": [], "_versions": [], "_packed": self._packed}

    def _pack(self) -> bytes | str:
        stream = _Bounded()
        try:
            _Weighing(stream).dump(self.open())
        except Lost as lost:
            return str(lost)
        except Exception as error:
            return f"does not pickle ({type(error).__name__}: {error})"
        return stream.getvalue()


class _Bounded(io.BytesIO):
    def require_room(self, size: int) -> None:
        if self.tell() + size > MAX_PARCEL_BYTES:
            raise Lost(f"takes more than the {MAX_PARCEL_BYTES >> 20} MiB that a pickled error carries of it")

    def write(self, data: Any, /) -> int:
        self.require_room(memoryview(data).nbytes)
        return super().write(data)


class _Weighing(pickle.Pickler):
    """Gives up before it would read a large field from its file, or copy a large array."""

    def __init__(self, stream: _Bounded) -> None:
        super().__init__(stream)
        self._stream = stream

    def reducer_override(self, value: Any) -> Any:
        if type(value) is LazyRecord:
            unread = [each for each in dict.values(value) if isinstance(each, Lazy)]
            self._stream.require_room(sum(math.prod(each.shape) * each.dtype.itemsize for each in unread))
        elif is_ndarray(value):
            self._stream.require_room(value.nbytes)
        elif is_tensor(value) and not value.is_sparse:
            self._stream.require_room(value.untyped_storage().nbytes())
        return NotImplemented
