"""Stacking samples key by key, which is what a collator does unless it is told otherwise."""

import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from typedflow.core.runtime.call import failure, value_at
from typedflow.core.translate.values import is_ndarray
from typedflow.schema.wording import quoted
from typedflow.support.numbers import plain


def stacked_records(
    samples: Sequence[Mapping[str, Any]], keys: Collection[str] | None = None, optional: Collection[str] = ()
) -> dict[str, Any]:
    """`keys`, or every key, and those of `optional` that some sample has."""
    require_samples(samples)
    if keys is None:
        keys = {key: None for sample in samples for key in sample}
    present = [key for key in optional if any(key in sample for sample in samples)]
    return {key: _stacked([value_at(sample, key) for sample in samples], key) for key in (*keys, *present)}


def require_samples(samples: Sequence[object]) -> None:
    if not samples:
        raise failure("there are no samples to collate.")


def _stacked(values: list[Any], key: str) -> Any:
    import torch

    if all(is_ndarray(each) and each.dtype.kind in "biufc" for each in values):
        values = [torch.from_numpy(each.astype(each.dtype.newbyteorder("="), order="C")) for each in values]
    if all(isinstance(each, torch.Tensor) for each in values):
        require_alike(values, key)
        return torch.stack(values)
    if all(isinstance(plain(each), numbers.Real) for each in values):
        exact = all(isinstance(plain(each), int) for each in values)
        return torch.tensor([plain(each) for each in values], dtype=None if exact else torch.float32)
    if all(isinstance(each, Mapping) for each in values):
        return stacked_records(values)
    return values


def require_alike(tensors: Sequence[Any], key: str, first_axis: int = 0) -> None:
    """The tensors must agree in dtype, and in their axes from `first_axis` on."""
    first = tensors[0]
    for other in tensors:
        if other.dtype != first.dtype:
            raise failure(f"{quoted(key)} is {first.dtype} in one sample and {other.dtype} in another.")
        if other.dim() < first_axis:
            raise failure(f"{quoted(key)} is a scalar, but must have rows.")
        if other.shape != first.shape and other.shape[first_axis:] != first.shape[first_axis:]:
            shapes = f"the shape {list(first.shape)} in one sample and {list(other.shape)} in another"
            fix = " Use a batch size of 1, or sample all cases to one size, with `when_short: repeat`."
            raise failure(f"{quoted(key)} has {shapes}.{fix if other.shape[1:] == first.shape[1:] else ''}")
