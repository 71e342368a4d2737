"""Whether two values are equal, through their records and lists."""

from collections.abc import Mapping
from typing import Any

from typedflow.core.translate.values import is_ndarray, is_tensor


def is_equal(first: Any, second: Any) -> bool:
    """NaN equals NaN here."""
    if first is second or type(first) is not type(second):
        return first is second
    if is_tensor(first) or is_ndarray(first):
        both_nan = (first != first) & (second != second) if first.shape == second.shape else None
        return both_nan is not None and bool(((first == second) | both_nan).all())
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(is_equal(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(is_equal, first, second))
    return bool(first == second)
