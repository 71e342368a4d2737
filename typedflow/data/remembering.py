"""What the process remembers of results that take a pass over a case, or over a file's index."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from typedflow.data.stamps import file_stamp
from typedflow.support.lru import Lru

Result = TypeVar("Result")

_LEAST_ENTRY_BYTES = 1 << 14

# Each result in a tuple, as it may be None.
_results: Lru[Hashable, tuple[Any]] = Lru(256 << 20)


def remembered(facts: Hashable, compute: Callable[[], Result]) -> Result:
    """`compute()`, which follows from the `facts`. Leave it as it is."""
    if (known := _results.get(facts)) is None:
        _results.put(facts, known := (compute(),), max(held_bytes(known), _LEAST_ENTRY_BYTES))
    result: Result = known[0]
    return result


def remembered_of(path: Path, question: Hashable, answer: Callable[[], Result]) -> Result:
    """`answer()`, or what that gave while the file was as it is now."""
    return remembered((path, file_stamp(path.stat()), question), answer)


def held_bytes(value: object) -> int:
    """The bytes of all arrays in a value."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return value.nbytes + held_bytes(value.ravel().tolist())
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, Tensor):
        return value.numel() * value.element_size()
    if isinstance(value, Mapping):
        return held_bytes([*value.values()])
    return sum(map(held_bytes, value)) if isinstance(value, tuple | list) else 0
