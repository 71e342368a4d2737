"""A copy of a stage as it was before its first call, which shares the tables and models that it holds."""

import copy
import inspect
import math
from collections import deque
from typing import Any

from typedflow.core.adapters import is_module
from typedflow.core.runtime.copies import private_copy
from typedflow.core.translate.values import is_array
from typedflow.support.nested import map_members
from typedflow.support.tracebacks import PACKAGE

# What has more entries is a table to look things up in, and no note of earlier items.
_MOST_ENTRIES = 4096
_MOST_DEPTH = 3


def unused_copy(stage: Any) -> Any:
    """None if it cannot be copied."""
    twin = _with_own_attributes(stage, 0)
    return None if twin is stage else twin


def _with_own_attributes(value: Any, depth: int) -> Any:
    # The copy of such an object would close a file that the original still needs.
    if hasattr(value, "__del__"):
        return value
    try:
        twin = copy.copy(value)
        if twin is not value and vars(twin) is not vars(value):
            vars(twin).update({name: _own(each, depth + 1) for name, each in vars(twin).items()})
    except Exception:
        return value
    return twin


def _own(value: Any, depth: int) -> Any:
    if is_array(value):
        return private_copy(value) if math.prod(value.shape) <= _MOST_ENTRIES else value
    if depth > _MOST_DEPTH:
        return value
    if isinstance(value, dict | list | tuple | set | deque):
        if len(value) > _MOST_ENTRIES:
            return value
        return map_members(copy.copy(value), lambda each: _own(each, depth + 1))
    is_ours = type(value).__module__.partition(".")[0] == PACKAGE.name
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    is_shared = is_ours or is_code or is_module(value) or not hasattr(value, "__dict__")
    return value if is_shared else _with_own_attributes(value, depth)
