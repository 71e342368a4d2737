"""Moving a batch to a device."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from typedflow.core.translate.values import is_tensor

if TYPE_CHECKING:
    import torch

Batch = TypeVar("Batch")


def to_device(batch: Batch, device: "torch.device | str | int", *, non_blocking: bool = False) -> Batch:
    """A batch of the same type with its tensors on `device`. The given one stays as it is.

    Args:
        batch: A tensor, or dicts, lists, tuples and dataclasses that hold some. Other values pass unchanged.
        device: Where the tensors go.
        non_blocking: As for `Tensor.to`.

    >>> import torch
    >>> to_device({"x": torch.zeros(2), "name": "car"}, "meta")
    {'x': tensor(..., device='meta', size=(2,)), 'name': 'car'}
    """

    def moved(value: Any) -> Any:
        if is_tensor(value):
            return value.to(device, non_blocking=non_blocking)
        if isinstance(value, dict):
            twin = copy.copy(value)
            twin.update({key: moved(each) for key, each in value.items()})
            return twin
        if isinstance(value, Mapping):
            kind: Any = type(value)
            return kind({key: moved(each) for key, each in value.items()})
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))([moved(each) for each in value])
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            # Not through the constructor, which may convert its arguments or leave fields out.
            instance = copy.copy(value)
            for field in dataclasses.fields(value):
                if hasattr(value, field.name):
                    object.__setattr__(instance, field.name, moved(getattr(value, field.name)))
            return instance
        return value

    result: Batch = moved(batch)
    return result
