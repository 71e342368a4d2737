"""Whether the leaves of two values are the same, so that a stage has changed nothing."""

import math
from collections.abc import Sequence
from typing import Any

from typedflow.core.runtime.equality import is_equal
from typedflow.core.runtime.lazy import Lazy
from typedflow.core.runtime.leaves import leaves_of


def is_same(first: object, second: object) -> bool:
    """Whether two values have equal leaves under equal keys."""
    one, other = leaves_of(first), leaves_of(second)
    return one.keys() == other.keys() and all(same_leaves(one[key], other[key]) for key in one)


def same_leaves(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(same_leaf, first, second))


def same_leaf(first: Any, second: Any) -> bool:
    """NaN equals NaN. Values that cannot be compared differ."""
    if first is second:
        return True
    try:
        if any(getattr(first, each, None) != getattr(second, each, None) for each in ("shape", "dtype")):
            return False
        first, second = (each.read() if isinstance(each, Lazy) else each for each in (first, second))
        if type(first) is type(second) and not _compares_values(type(first)):
            return is_same(vars(first), vars(second))
        if isinstance(first, float) and isinstance(second, float):
            return first == second or (math.isnan(first) and math.isnan(second))
        return is_equal(first, second)
    except Exception:
        return False


def _compares_values(cls: type) -> bool:
    return any("__eq__" in vars(base) for base in cls.__mro__[:-1])
