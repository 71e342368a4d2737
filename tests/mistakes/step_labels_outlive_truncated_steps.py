"""A solution has one label for each step marker; truncation cuts markers off and keeps their labels, so
later labels in the batch slip. After a report to OpenRLHF."""

from typing import TypedDict

from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import MultiStagePipeline, stage
from typedflow.stages import ConcatSparseTensorCollator, PadCollator

MAX_LENGTH, MARKER = 32, 1


class Solution(TypedDict):
    ids: Int64[Tensor, "t"]
    step_labels: Float32[Tensor, "steps"]  # one for each marker in the ids


class Shortened(TypedDict):
    ids: Int64[Tensor, "kept"]
    step_labels: Float32[Tensor, "kept_steps"]


@stage
def truncate_ids(sample: Solution) -> Shortened:
    ids = sample["ids"][:MAX_LENGTH]
    return {"ids": ids, "step_labels": sample["step_labels"]}


@stage
def truncate_both(sample: Solution) -> Shortened:
    ids = sample["ids"][:MAX_LENGTH]
    return {"ids": ids, "step_labels": sample["step_labels"][: int((ids == MARKER).sum())]}


def batches(truncate):
    return MultiStagePipeline(
        [truncate], [PadCollator(["ids"], "mask"), ConcatSparseTensorCollator(["step_labels"])]
    )


def wrong():
    return batches(truncate_ids)


def right():
    return batches(truncate_both)
