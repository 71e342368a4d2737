"""Moving a batch to a device."""

import copy
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from typedflow.core.adapters import is_module
from typedflow.core.runtime.leaves import with_leaves
from typedflow.core.translate.values import is_tensor
from typedflow.support.nested import map_nested

if TYPE_CHECKING:
    import torch

Batch = TypeVar("Batch")


def to_device(batch: Batch, device: "torch.device | str | int", *, non_blocking: bool = False) -> Batch:
    """A batch of the same type with its tensors on `device`. The given one stays as it is.

    An object whose own method `to` takes `device` or `*args`, such as a graph or a packed sequence, is copied
    and then moved by that method.

    Args:
        batch: A tensor or such an object, or dicts, lists, tuples and dataclasses that hold some. Other
            values pass unchanged.
        device: Where the tensors go.
        non_blocking: As for `Tensor.to`.

    >>> import torch
    >>> to_device({"x": torch.zeros(2), "name": "car"}, "meta")
    {'x': tensor(..., device='meta', size=(2,)), 'name': 'car'}
    """
    moved: Batch = map_nested(batch, _moves_itself, lambda value: _moved(value, device, non_blocking))
    return moved


def _moves_itself(value: object) -> bool:
    if is_tensor(value):
        return True
    # A quantity with units has a `to` as well, which converts those.
    if not callable(getattr(type(value), "to", None)) or hasattr(value, "__array_ufunc__"):
        return False
    parameters = _parameters_of_to(value)
    return "device" in parameters or any(each.kind is each.VAR_POSITIONAL for each in parameters.values())


def _parameters_of_to(value: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(value.to).parameters
    except (TypeError, ValueError):  # A compiled method may not tell.
        return inspect.signature(lambda *args: None).parameters


def _moved(value: Any, device: object, non_blocking: bool) -> object:
    if is_tensor(value):
        return value.to(device, non_blocking=non_blocking)
    # Many such methods move their object in place.
    twin, parameters = _twin(value, {}), _parameters_of_to(value)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    options = {"non_blocking": True} if non_blocking and (takes_any or "non_blocking" in parameters) else {}
    by_name = "device" in parameters and parameters["device"].kind is not inspect.Parameter.POSITIONAL_ONLY
    moved = twin.to(device=device, **options) if by_name else twin.to(device, **options)
    return twin if moved is None else moved


def _twin(value: Any, done: dict[int, Any]) -> Any:
    """A copy with the same tensors, but with its own containers and its own parts that move themselves."""
    if is_tensor(value) or not _moves_itself(value):
        return value
    if is_module(value):
        # It moves its weights by writing to them.
        return copy.deepcopy(value)
    twin = done[id(value)] = copy.copy(value)

    def own(member: object) -> object:
        return with_leaves(member, lambda leaf: _twin(leaf, done), done)

    # The instance's dict, or a pair of that and its slots.
    state: Any = object.__getstate__(twin)
    for attributes in state if isinstance(state, tuple) else [state]:
        for name, member in list((attributes or {}).items()):
            object.__setattr__(twin, name, own(member))
    if isinstance(twin, dict):
        twin.update({key: own(member) for key, member in twin.items()})
    return twin
