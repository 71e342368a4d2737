"""Stages that make a tensor: a constant one, or one joined from others."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.edges import Edge
from typedflow.schema.effects import Adds, Default, Joins, OnTensors
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Array, fields_in
from typedflow.schema.wording import quoted
from typedflow.stages.keys import with_new_keys
from typedflow.stages.rows import checked_keys, form_at, shared_rows, tensor_at

# Up to this width, joining column by column beats torch.cat, which goes row by row.
_NARROW = 8
_MOST_AXES = 64


class DefaultTensor(
    KeyStage[
        Adds[
            Literal["item_key_name"],
            Literal["feature_dim"],
            Default[Literal["size"], None],
            Default[Literal["matching_item_key"], None],
        ]
    ],
    OnTensors,
):
    """Adds a constant tensor to a sample that lacks the key.

    The tensor is float32, of shape `[rows, feature_dim]`. It is an expanded view, which takes no memory for
    its rows.

    Args:
        item_key_name: The key to add.
        feature_dim: The number of columns.
        size: The number of rows. Give either this or `matching_item_key`.
        matching_item_key: A key whose rows it gets.
        default_value: The constant.
        name: The stage's name.

    >>> DefaultTensor("sdf", 1, matching_item_key="x")({"x": torch.rand(5, 3)})["sdf"].shape
    torch.Size([5, 1])
    """

    def __init__(
        self,
        item_key_name: str,
        feature_dim: int,
        size: int | None = None,
        matching_item_key: str | None = None,
        default_value: float = 0.0,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if (size is None) == (matching_item_key is None):
            raise ConfigError(
                f"{self.name} needs exactly one of size and matching_item_key, to know its rows."
            )
        if feature_dim < 1 or (size is not None and size < 0):
            raise ConfigError(f"{self.name} cannot make a tensor of {size} rows and {feature_dim} columns.")
        self.item_key_name = item_key_name
        self.feature_dim = feature_dim
        self.size = size
        self.matching_item_key = matching_item_key
        self.default_value = default_value

    def __call__(self, sample: AnyRecord, /) -> Any:
        if self.item_key_name in sample:
            return edited(sample, {})
        matching = self.matching_item_key
        rows = self.size or 0 if matching is None else shared_rows(sample, [matching])
        if matching is None or form_at(sample, matching).is_cpu:
            value = np.array(self.default_value, np.float32)
            made = torch.from_numpy(np.ndarray((rows, self.feature_dim), np.float32, value, strides=(0, 0)))
        else:
            made = sample[matching].new_full((), self.default_value, dtype=torch.float32)
            made = made.expand(rows, self.feature_dim)
        return edited(sample, {self.item_key_name: made})


class ConcatTensor(
    KeyStage[Joins[Literal["items"], Literal["target_key"], Default[Literal["dim"], Literal[0]]]], OnTensors
):
    """Joins several tensors of a sample into one, in the order given.

    The parts stay in the sample. A pipeline's `inverse` splits the result again, if the types give the parts'
    sizes.

    Joined along the last axis, the result is marked `Columns(*items)`. It has the unit that all parts have,
    or `Unit()` if their units differ. Deltas beside states are neither, and joining the two in time is
    refused.

    Args:
        items: The keys, in order. A set has no order, and is refused.
        target_key: The key of the result: a free one, or one of the items.
        dim: The axis to join along: 0 joins rows, and 1 the columns of matrices.
        name: The stage's name.

    >>> ConcatTensor(["a", "b"], "ab", dim=1)({"a": torch.rand(5, 1), "b": torch.rand(5, 3)})["ab"].shape
    torch.Size([5, 4])
    """

    def __init__(
        self, items: Collection[str], target_key: str, dim: int = 0, *, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        if isinstance(items, set | frozenset):
            raise ConfigError(
                f"{self.name} joins in the order given, and a set has none. Give a list or a tuple."
            )
        self.items = checked_keys(items if isinstance(items, str) else tuple(items), "items")
        if isinstance(dim, int) and abs(dim) > _MOST_AXES:
            raise ConfigError(f"{self.name}: no tensor has an axis {dim}.")._at("dim")
        self.target_key = target_key
        self.dim = dim

    def __call__(self, sample: AnyRecord, /) -> Any:
        parts = [tensor_at(sample, key) for key in self.items]
        try:
            joined = _joined(parts, self.dim)
        except (IndexError, RuntimeError):
            shapes = ", ".join(f"{quoted(key)} {list(sample[key].shape)}" for key in self.items)
            raise failure(
                f"cannot join {shapes} along axis {self.dim}: their other axes must agree."
            ) from None
        if self.target_key in self.items:
            return edited(sample, {self.target_key: joined})
        return with_new_keys(sample, {self.target_key: joined})

    def _undo(self, record: AnyRecord, edge: Edge) -> AnyRecord:
        """Split the joined tensor, where the schema that reached this stage gives the sizes of its parts."""
        fields = fields_in(edge.produced)
        shapes = [
            part.shape for key in self.items if isinstance(part := fields.get(key), Array) and part.shape
        ]
        sizes = [size for shape in shapes if (size := shape[self.dim].size) is not None]
        if (
            self.target_key not in record
            or len(sizes) < len(self.items)
            or any(axis.variadic for axis in shapes[0])
        ):
            return record
        # Counted from the end, the axis is the same in a sample and in a batch.
        dim, joined = self.dim % len(shapes[0]) - len(shapes[0]), tensor_at(record, self.target_key)
        if joined.shape[dim] != sum(sizes):
            return record
        rest = {key: value for key, value in record.items() if key != self.target_key}
        return {**dict(zip(self.items, torch.split(joined, sizes, dim), strict=True)), **rest}


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    arrays = [array for part in parts if (array := as_ndarray(part)) is not None and array.ndim == 2]
    if (
        dim not in (1, -1)
        or len(arrays) < len(parts)
        or len({(len(each), each.dtype) for each in arrays}) > 1
    ):
        return torch.cat(parts, dim)
    width = sum([array.shape[1] for array in arrays])
    if width > _NARROW:
        return torch.cat(parts, dim)
    joined = np.empty((len(arrays[0]), width), arrays[0].dtype)
    columns, start = joined.T, 0
    for array in arrays:
        for column in array.T:
            columns[start] = column
            start += 1
    return torch.from_numpy(joined)
