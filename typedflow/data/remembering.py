"""What the process remembers of results that take a pass over a case."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

REMEMBERED_BYTES = 256 << 20
_LEAST_ENTRY_BYTES = 1 << 14

# The results that were used last, each with its size. A lock would not survive a fork.
_results: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()


def remembered(facts: Hashable, compute: Callable[[], Result]) -> Result:
    """An array, or a tuple of arrays and numbers, that follows from the `facts`. Leave it as it is."""
    known = _results.pop(facts, None)
    result: Result = known[0] if known else compute()
    parts: tuple[object, ...] = result if isinstance(result, tuple) else (result,)
    size = sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
    _results[facts] = result, max(size, _LEAST_ENTRY_BYTES)
    excess = 0 if known else sum(size for _, size in list(_results.values())) - REMEMBERED_BYTES
    while excess > 0 and _results:
        excess -= _results.popitem(last=False)[1][1]
    return result
