"""Collators for samples whose rows are joined or padded rather than stacked."""

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from typedflow.core.collate import require_alike, require_samples
from typedflow.core.records import AnyRecord, KeyCollator
from typedflow.core.runtime.call import failure
from typedflow.schema.effects import Concatenates, Default, Offsets, Pads
from typedflow.schema.wording import quoted
from typedflow.stages.rows import checked_keys, shared_rows, tensor_at


def _parts(samples: Sequence[AnyRecord], key: str) -> list[Tensor]:
    """The tensors under a key, which may differ in their rows only."""
    require_samples(samples)
    parts = [tensor_at(sample, key) for sample in samples]
    require_alike(parts, key, first_axis=1)
    return parts


class ConcatSparseTensorCollator(
    KeyCollator[
        Concatenates[
            Literal["items"],
            Default[Literal["create_batch_idx"], Literal[False]],
            Default[Literal["batch_idx_key"], Literal["batch_idx"]],
        ]
    ]
):
    """Joins the rows of all samples. With `create_batch_idx`, an int64 index gives each row's sample."""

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


class SparseTensorOffsetCollator(KeyCollator[Offsets[Literal["item"], Literal["offset_key"]]]):
    """Joins indices into the rows of `offset_key`, adding the rows of the samples before."""

    def __init__(self, item: str, offset_key: str, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.item = item
        self.offset_key = offset_key

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        parts = _parts(samples, self.item)
        if parts[0].is_floating_point() or parts[0].dtype is torch.bool:
            raise failure(f"{quoted(self.item)} is {parts[0].dtype}, but indices must be integers.")
        rows = [shared_rows(sample, [self.offset_key]) for sample in samples]
        joined = torch.cat(parts)
        starts = np.array([*accumulate(rows[:-1], initial=0)], np.int64)
        offsets = starts.repeat([part.numel() for part in parts]).reshape(joined.shape)
        return {self.item: joined + torch.from_numpy(offsets).to(joined.device)}


class FieldDecoderCollator(KeyCollator[Pads[Literal["position_item"], Literal["target_items"]]]):
    """Pads positions with zeros and joins targets.

    The flat `unbatch_mask_<position_item>` marks the real rows; it is None if nothing was padded.
    """

    def __init__(self, position_item: str, target_items: Collection[str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.position_item = position_item
        self.target_items = checked_keys(target_items, "target_items", True)

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        rows = [shared_rows(sample, (self.position_item, *self.target_items)) for sample in samples]
        padded = torch.nn.utils.rnn.pad_sequence(_parts(samples, self.position_item), batch_first=True)
        mask = None
        if min(rows) < max(rows):
            mask = (torch.arange(max(rows)) < torch.tensor(rows).unsqueeze(1)).flatten().to(padded.device)
        targets = {key: torch.cat(_parts(samples, key)) for key in self.target_items}
        return {self.position_item: padded, **targets, f"unbatch_mask_{self.position_item}": mask}
