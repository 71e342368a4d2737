"""Watching tensor operations: for an [n] that meets an [n, 1], and for the line of a write in place."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from typedflow.core.translate.values import is_ndarray, is_tensor
from typedflow.support.nested import map_nested

_ELEMENTWISE = re.compile(
    r"_*r?(add|sub(tract)?|mul(tiply)?|(true_?)?div(ide)?|pow(er)?|a(rc)?tan2|hypot|where|maximum|minimum"
    r"|eq|ne|[lg][te]|(not_)?equal|(less|greater)(_equal)?|(logical_|bitwise_)?(and|or)|\w+_loss)_*"
)
_WRITING = frozenset(f"__{name}__" for name in ("setitem", "iadd", "isub", "imul", "itruediv", "ipow"))

# Gets the name of an operation and its array operands, before it runs.
Listener = Callable[[str, list[Any]], None]


def crossed_rows(name: str, operands: Sequence[Any]) -> int | None:
    """The n of an [n] that an elementwise operation broadcasts against an [n, 1], to [n, n]."""
    if not _ELEMENTWISE.fullmatch(name):
        return None
    for column in operands:
        for flat in operands:
            crossed = flat.ndim == 1 and len(flat) > 1 and column.shape == (len(flat), 1)
            # `x[:, None] - x` means all pairs.
            if crossed and _address(column) != _address(flat):
                return len(flat)
    return None


def written_memory(name: str, operands: Sequence[Any]) -> int | None:
    """The memory that an operation of torch's writes to, if it works in place."""
    in_place = name in _WRITING or (name.endswith("_") and not name.endswith("__"))
    return memory_of(operands[0]) if in_place and operands else None


def memory_of(array: Any) -> int | None:
    strided = is_tensor(array) and array.layout is sys.modules["torch"].strided
    return array.untyped_storage().data_ptr() if strided else None


def _address(array: Any) -> object:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def torch_operations(listener: Listener) -> AbstractContextManager[object]:
    """Within the block, tell the listener of each operation on tensors in this thread."""
    if "torch" not in sys.modules:
        return nullcontext()
    from torch.overrides import TorchFunctionMode

    class Listening(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
        ) -> Any:
            listener(getattr(func, "__name__", ""), [each for each in args if is_tensor(each)])
            return func(*args, **(kwargs or {}))

    return Listening()


def with_watched_arrays(value: Any, listener: Listener) -> Any:
    """A copy of a record or an array, whose NumPy arrays tell the listener of their ufuncs."""

    class Watched(np.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            listener(
                ufunc.__name__ if method == "__call__" else "",
                [each for each in inputs if isinstance(each, np.ndarray)],
            )
            if "out" in options:
                options["out"] = tuple(_unwatched(options["out"]))
            result = getattr(ufunc, method)(*_unwatched(inputs), **options)
            return result.view(Watched) if isinstance(result, np.ndarray) else result

    return map_nested(value, is_ndarray, lambda array: array.copy().view(Watched))


def _unwatched(values: Sequence[Any]) -> Iterator[Any]:
    return (np.asarray(each) if isinstance(each, np.ndarray) else each for each in values)
