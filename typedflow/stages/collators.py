"""Collators for samples whose rows are joined or padded rather than stacked."""

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyCollator
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.stacking import require_alike, require_samples
from typedflow.schema.effects import Concatenates, Default, Offsets, OnTensors, Pads, PadsWithMask
from typedflow.schema.wording import quoted
from typedflow.stages.rows import checked_keys, shared_rows, tensor_at
from typedflow.support.numbers import whole_number


def _parts(samples: Sequence[AnyRecord], key: str, dim: int = 0) -> list[Tensor]:
    """The tensors under a key, with the axis `dim` first. They may differ in that axis only."""
    require_samples(samples)
    parts = [tensor_at(sample, key) for sample in samples]
    if dim:
        if not all(-part.dim() <= dim < part.dim() for part in parts):
            raise failure(f"{quoted(key)} has the shape {list(parts[0].shape)}, and so no axis {dim}.")
        parts = [part.movedim(dim, 0) for part in parts]
    require_alike(parts, key, first_axis=1)
    return parts


def _padded(samples: Sequence[AnyRecord], key: str, value: float = 0) -> Tensor:
    parts = _parts(samples, key)
    # torch would turn -100 into 156 for uint8, and 0.5 into 0 for any integer.
    if value and not parts[0].is_floating_point() and torch.tensor(value).to(parts[0].dtype).item() != value:
        raise failure(f"{quoted(key)} is {parts[0].dtype}, which cannot hold the padding {value}.")
    return torch.nn.utils.rnn.pad_sequence(parts, batch_first=True, padding_value=value)


def _real_rows(rows: list[int]) -> Tensor:
    return torch.arange(max(rows)) < torch.tensor(rows).unsqueeze(1)


class ConcatSparseTensorCollator(
    KeyCollator[
        Concatenates[
            Literal["items"],
            Default[Literal["create_batch_idx"], Literal[False]],
            Default[Literal["batch_idx_key"], Literal["batch_idx"]],
        ]
    ],
    OnTensors,
):
    """Collates samples of different sizes by joining their rows, one sample after another.

    It refuses indices into the joined rows, since each sample counts from 0. Collate those with
    `SparseTensorOffsetCollator`.

    Args:
        items: The keys of tensors that may differ in their number of rows only.
        create_batch_idx: Add an int64 index that gives each row's sample. The items then need the same rows.
        batch_idx_key: The key of that index.
        name: The stage's name.

    >>> samples = [{"x": torch.rand(2, 3)}, {"x": torch.rand(1, 3)}]
    >>> ConcatSparseTensorCollator(["x"], True)(samples)["batch_idx"]
    tensor([0, 0, 1])
    """

    def __init__(
        self,
        items: Collection[str],
        create_batch_idx: bool = False,
        batch_idx_key: str = "batch_idx",
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.items = checked_keys(items, "items")
        self.create_batch_idx = create_batch_idx
        self.batch_idx_key = batch_idx_key
        self._check_wiring()

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        batch = {key: torch.cat(_parts(samples, key)) for key in self.items}
        if self.create_batch_idx:
            rows = [shared_rows(sample, self.items) for sample in samples]
            owners = torch.from_numpy(np.arange(len(rows), dtype=np.int64).repeat(rows))
            batch[self.batch_idx_key] = owners.to(batch[self.items[0]].device)
        return batch


class SparseTensorOffsetCollator(
    KeyCollator[Offsets[Literal["item"], Literal["offset_key"], Default[Literal["dim"], Literal[0]]]],
    OnTensors,
):
    """Collates indices or edges so that they point into the joined rows of a batch.

    To each sample's indices it adds the number of rows that `offset_key` has in the samples before. Join
    those rows with `ConcatSparseTensorCollator`.

    Args:
        item: The key of the indices.
        offset_key: The key whose rows they point to.
        name: The stage's name.
        dim: The axis along which the indices are joined. Give 1 for edges of shape `[2, e]`.

    >>> sample = {"x": torch.rand(5, 3), "edges": torch.tensor([[0], [4]])}
    >>> SparseTensorOffsetCollator("edges", "x", dim=1)([sample, sample])["edges"].tolist()
    [[0, 5], [4, 9]]
    """

    def __init__(self, item: str, offset_key: str, *, name: str | None = None, dim: int = 0) -> None:
        super().__init__(name=name)
        self.item = item
        self.offset_key = offset_key
        self.dim = whole_number("dim", dim, None)

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        parts = _parts(samples, self.item, self.dim)
        if parts[0].is_floating_point() or parts[0].dtype is torch.bool:
            raise failure(f"{quoted(self.item)} is {parts[0].dtype}, but indices must be integers.")
        if not self.dim and parts[0].dim() == 2 and all(len(part) == 2 < part.shape[1] for part in parts):
            raise failure(
                f"it joins {quoted(self.item)} along its first axis, but it has the shape of edges, "
                "[2, e]. Give dim=1 to join edges, or dim=-2 if the first axis is meant."
            )
        rows = [shared_rows(sample, [self.offset_key]) for sample in samples]
        joined = torch.cat(parts)
        starts = np.array([*accumulate(rows[:-1], initial=0)], np.int64)
        offsets = starts.repeat([part.numel() for part in parts]).reshape(joined.shape)
        shifted = joined + torch.from_numpy(offsets).to(joined.device)
        return {self.item: shifted.movedim(0, self.dim).contiguous() if self.dim else shifted}


class PadCollator(
    KeyCollator[PadsWithMask[Literal["items"], Default[Literal["mask_key"], Literal["mask"]]]], OnTensors
):
    """Collates tensors of different lengths by padding them to the longest, and adds a mask.

    The padding goes at the end of the first axis. For keys that need another `value`, such as labels, add a
    second `PadCollator` with `mask_key=None`.

    Args:
        items: The keys of tensors that have one length in each sample.
        mask_key: The key of a bool mask of shape `[batch, length]`, which is `True` for real entries. That is
            the opposite of torch's `key_padding_mask`. `None` adds no mask.
        value: What the padding holds.
        name: The stage's name.

    >>> batch = PadCollator(["ids"], "mask")([{"ids": torch.tensor([7, 8])}, {"ids": torch.tensor([9])}])
    >>> batch["ids"].tolist(), batch["mask"].tolist()
    ([[7, 8], [9, 0]], [[True, True], [True, False]])
    """

    def __init__(
        self,
        items: Collection[str],
        mask_key: str | None = "mask",
        *,
        value: float = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.items = checked_keys(items, "items")
        self.mask_key = mask_key
        self.value = value
        self._check_wiring()

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        rows = [shared_rows(sample, self.items) for sample in samples]
        batch = {key: _padded(samples, key, self.value) for key in self.items}
        if self.mask_key is not None:
            batch[self.mask_key] = _real_rows(rows).to(batch[self.items[0]].device)
        return batch


class FieldDecoderCollator(KeyCollator[Pads[Literal["position_item"], Literal["target_items"]]], OnTensors):
    """Collates a decoder's queries: it pads the positions with zeros, and joins the targets.

    It adds `unbatch_mask_<position_item>`, a flat bool mask of the real rows among the padded positions. That
    is `None` if nothing was padded.

    Args:
        position_item: The key of the positions, which become `[batch, longest, coordinates]`.
        target_items: The keys of tensors on the same rows, which become `[all real rows, ...]`.
        name: The stage's name.
    """

    def __init__(self, position_item: str, target_items: Collection[str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.position_item = position_item
        self.target_items = checked_keys(target_items, "target_items", True)

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        rows = [shared_rows(sample, (self.position_item, *self.target_items)) for sample in samples]
        padded = _padded(samples, self.position_item)
        mask = _real_rows(rows).flatten().to(padded.device) if min(rows) < max(rows) else None
        targets = {key: torch.cat(_parts(samples, key)) for key in self.target_items}
        return {self.position_item: padded, **targets, f"unbatch_mask_{self.position_item}": mask}
