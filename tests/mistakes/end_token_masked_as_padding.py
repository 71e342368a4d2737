"""Padding reuses the end-of-text id and labels are ignored by that id, so the model is never taught to
stop. After a report to Transformers."""

from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Bool, Int64
from torch import Tensor

from typedflow import MultiStagePipeline, computed, source
from typedflow.stages import PadCollator

END, IGNORE = 2, -100


class Text(TypedDict):
    ids: Int64[Tensor, "t"]


@computed("ids")
def append_end(ids: Int64[Tensor, "t"]) -> Int64[Tensor, "t+1"]:
    return F.pad(ids, (0, 1), value=END)


@computed("labels")
def labels_by_id(ids: Int64[Tensor, "batch t"]) -> Int64[Tensor, "batch t"]:
    return ids.masked_fill(ids == END, IGNORE)


@computed("labels")
def labels_by_mask(ids: Int64[Tensor, "batch t"], mask: Bool[Tensor, "batch t"]) -> Int64[Tensor, "batch t"]:
    return ids.masked_fill(~mask, IGNORE)


def batches(labels):
    return MultiStagePipeline(
        [source(Text) >> append_end], [PadCollator(["ids"], "mask", value=END)], [labels]
    )


def wrong():
    return batches(labels_by_id)


def right():
    return batches(labels_by_mask)
