"""Moving a batch to a device."""

from typing import TYPE_CHECKING, TypeVar

from typedflow.core.translate.values import is_tensor
from typedflow.support.nested import map_nested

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
    moved: Batch = map_nested(batch, is_tensor, lambda tensor: tensor.to(device, non_blocking=non_blocking))
    return moved
