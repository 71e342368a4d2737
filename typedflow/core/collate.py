"""The default collator, which `MultiStagePipeline` uses when given none."""

import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from typedflow.core.records import AnyRecord, KeyCollator, value_at
from typedflow.core.runtime.call import failure
from typedflow.core.translate.values import is_ndarray
from typedflow.schema.effects import Default, Stacks
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.wording import quoted
from typedflow.support.numbers import plain


class DefaultCollator(
    KeyCollator[Stacks[Default[Literal["items"], None], Default[Literal["optional_items"], None]]]
):
    """Stacks `items`, or every key, on a new first axis, and `optional_items` where the samples have them.

    Numbers become tensors, records are stacked key by key, and anything else is kept in a list.
    """

    def __init__(
        self,
        items: Collection[str] | None = None,
        optional_items: Collection[str] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.items = None if items is None else key_tuple(items)
        self.optional_items = key_tuple(optional_items)

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        require_samples(samples)
        keys = _every_key(samples) if self.items is None else self.items
        optional = [key for key in self.optional_items if any(key in sample for sample in samples)]
        return {
            key: _stacked([value_at(sample, key) for sample in samples], key) for key in (*keys, *optional)
        }


def require_samples(samples: Sequence[object]) -> None:
    if not samples:
        raise failure("there are no samples to collate.")


def _every_key(records: Sequence[AnyRecord]) -> Collection[str]:
    return {key: None for record in records for key in record}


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
        return {
            inner: _stacked([value_at(each, inner) for each in values], inner) for inner in _every_key(values)
        }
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
