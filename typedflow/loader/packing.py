"""Sending a batch out of a worker.

Only a few bytes go through torch's pipe, so that each message arrives whole or not at all. Half a message
from a killed worker would block its reader for ever.
"""

import ctypes
import pickle
from multiprocessing.reduction import ForkingPickler
from multiprocessing.sharedctypes import RawArray
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from typedflow.support.transport import Deferred, copied_tensor

# Sharing a tensor costs a connection and a file descriptor; up to this size, copying it is cheaper.
MAX_COPIED_BYTES = 256 * 1024
SLOT_BYTES = 2**20


class _Pickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        return copied_tensor(value, MAX_COPIED_BYTES)


def pack(value: object) -> Deferred:
    # The queue would pickle in a thread of its own, where a failure is only printed and the loader hangs.
    try:
        return Deferred(pickle.loads, (bytes(_Pickler.dumps(value)),))
    except Exception as error:
        error.add_note(
            "While sending a batch out of a worker. It must pickle, and its large tensors must fit into "
            "shared memory (/dev/shm); num_workers=0 needs neither."
        )
        raise


class SharedBuffers:
    """Memory that one set of workers shares with the loader: a slot for each batch that can be under way."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._memory = RawArray(ctypes.c_ubyte, count * SLOT_BYTES)
        self._id = id(self)
        _SLOTS_BY_ID[self._id] = self

    def send(self, number: int, value: object) -> Deferred:
        """Store the pass's `number`th batch in its slot, and give a short message that unpickles as it."""
        pickled = pickle.dumps(value)
        if len(pickled) > SLOT_BYTES:
            # A tensor this large goes through shared memory of its own.
            return pack(Deferred(_from_tensor, (torch.frombuffer(bytearray(pickled), dtype=torch.uint8),)))
        start = number % self._count * SLOT_BYTES
        self._view(start, len(pickled))[:] = pickled
        return Deferred(_from_slot, (self._id, start, len(pickled)))

    def _view(self, start: int, length: int) -> memoryview:
        return memoryview(self._memory).cast("B")[start : start + length]


_SLOTS_BY_ID: WeakValueDictionary[int, SharedBuffers] = WeakValueDictionary()


def _from_slot(slots_id: int, start: int, length: int) -> object:
    return pickle.loads(_SLOTS_BY_ID[slots_id]._view(start, length))


def _from_tensor(shared: Tensor) -> object:
    return pickle.loads(shared.numpy().data)
