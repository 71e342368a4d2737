"""Tensors and arrays as values, without importing their libraries."""

import sys
from functools import lru_cache
from typing import Any

from typedflow.core.classes import class_of
from typedflow.schema.axes import fixed
from typedflow.schema.nodes import Array


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_ndarray(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def observed_array(value: Any) -> Array:
    """The schema of one tensor or array, with all its sizes."""
    cls: type = type(value)
    return _observed(cls, value.dtype, value.shape)


@lru_cache(maxsize=4096)
def _observed(cls: type, dtype: object, shape: tuple[int, ...]) -> Array:
    name = getattr(dtype, "name", None) or str(dtype).rpartition(".")[2]
    return Array(class_of(cls), frozenset({name}), tuple(map(fixed, shape)))


def as_ndarray(value: Any) -> Any | None:
    """A NumPy view of the same memory, if there can be one."""
    if not is_tensor(value):
        return value
    try:
        return (value.detach() if value.requires_grad else value).numpy()
    except (RuntimeError, TypeError):
        return None
