"""Private copies for untyped stages, which may write in place."""

import copy
from typing import Any

from typedflow.core.translate.values import is_ndarray, is_tensor
from typedflow.support.nested import SCALARS, map_members


def private_copy(value: Any) -> Any:
    """A copy that shares no memory with the value, nor between any two of its own parts."""
    if type(value) in SCALARS:
        return value
    if is_tensor(value):
        return value.clone()
    if is_ndarray(value) and not value.dtype.hasobject:
        return value.copy()
    if isinstance(value, dict) or type(value) in (list, tuple):
        return map_members(value, private_copy)
    return copy.deepcopy(value)


def unaliased(value: Any) -> Any:
    """A copy in which no two keys share memory, of what one untyped stage hands the next as its own."""
    if not isinstance(value, dict):
        return private_copy(value)
    seen: set[int] = set()
    twin = copy.copy(value)
    for key, each in value.items():
        memory = each.untyped_storage().data_ptr() if is_tensor(each) and not each.is_sparse else None
        if memory is None or memory in seen:
            twin[key] = private_copy(each)
        else:
            seen.add(memory)
    return twin
