"""Sending a batch out of a worker."""

import pickle
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor

# Sharing a tensor costs a connection and a file descriptor; up to this size, copying it is cheaper.
MAX_COPIED_BYTES = 256 * 1024

_NUMPY_DTYPES = frozenset({torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.bool})


@dataclass(frozen=True)
class Packed:
    """Unpickles as what was packed."""

    pickled: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.pickled,)


class _Pickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        if (
            type(value) is Tensor
            and value.is_cpu
            and value.layout is torch.strided
            and value.dtype in _NUMPY_DTYPES
            and not (value.requires_grad or value.is_nested)
            and value.nbytes <= MAX_COPIED_BYTES
        ):
            return _tensor_of, (value.numpy(force=True),)
        return NotImplemented


def _tensor_of(array: Any) -> Tensor:
    # The copy is torch's own memory: aligned, and resizable like that of any other batch.
    return torch.from_numpy(array).clone()


def packed(value: object) -> Packed:
    # The queue would pickle in a thread of its own, where a failure is only printed and the loader hangs.
    try:
        return Packed(bytes(_Pickler.dumps(value)))
    except Exception as error:
        error.add_note(
            "While sending a batch out of a worker. It must pickle, and its large tensors must fit into "
            "shared memory (/dev/shm); num_workers=0 needs neither."
        )
        raise
