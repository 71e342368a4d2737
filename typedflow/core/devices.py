"""Moving a batch to a device."""

import copy
import inspect
from typing import TYPE_CHECKING, Any, TypeVar

from typedflow.core.adapters import is_module
from typedflow.core.translate.values import is_tensor
from typedflow.support.nested import map_nested

if TYPE_CHECKING:
    import torch

Batch = TypeVar("Batch")


def to_device(batch: Batch, device: "torch.device | str | int", *, non_blocking: bool = False) -> Batch:
    """A batch of the same type with its tensors on `device`. The given one stays as it is.

    Args:
        batch: A tensor, an object with a method `to`, or dicts, lists, tuples and dataclasses that hold some.
            Other values pass unchanged.
        device: Where the tensors go.
        non_blocking: As for `Tensor.to`.

    >>> import torch
    >>> to_device({"x": torch.zeros(2), "name": "car"}, "meta")
    {'x': tensor(..., device='meta', size=(2,)), 'name': 'car'}
    """
    moved: Batch = map_nested(batch, _moves_itself, lambda value: _moved(value, device, non_blocking))
    return moved


def _moves_itself(value: object) -> bool:
    # An array with units has a `to` as well, which converts those.
    return is_tensor(value) or (
        callable(getattr(type(value), "to", None)) and not hasattr(value, "__array_ufunc__")
    )


def _moved(value: Any, device: object, non_blocking: bool) -> object:
    if is_tensor(value):
        return value.to(device, non_blocking=non_blocking)
    # Many such methods move their object in place, and a shallow copy of a module would share its weights.
    twin = copy.deepcopy(value) if is_module(value) else copy.copy(value)
    options = {"non_blocking": True} if non_blocking and _takes_non_blocking(twin.to) else {}
    moved = twin.to(device, **options)
    return twin if moved is None else moved


def _takes_non_blocking(method: Any) -> bool:
    try:
        inspect.signature(method).bind_partial(non_blocking=True)
    except (TypeError, ValueError):
        return False
    return True
