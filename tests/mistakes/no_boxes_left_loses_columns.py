"""The boxes that survive a filter are gathered in a list, which becomes a tensor without its four columns
when none survives. After a report to IceVision."""

from typing import TypedDict

import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import computed, source, stage

MIN_SIDE = 2.0


class Targets(TypedDict):
    boxes: Float32[Tensor, "objects 4"]
    labels: Int64[Tensor, "objects"]


class Kept(TypedDict):
    boxes: Float32[Tensor, "kept 4"]
    labels: Int64[Tensor, "kept"]


def large_enough(sample: Targets) -> tuple[list[list[float]], list[int]]:
    pairs = zip(sample["boxes"].tolist(), sample["labels"].tolist(), strict=True)
    kept = [(box, label) for box, label in pairs if min(box[2] - box[0], box[3] - box[1]) >= MIN_SIDE]
    return [box for box, _ in kept], [label for _, label in kept]


@stage
def drop_slivers_as_listed(sample: Targets) -> Kept:
    boxes, labels = large_enough(sample)
    return {"boxes": torch.tensor(boxes), "labels": torch.tensor(labels, dtype=torch.int64)}


@stage
def drop_slivers(sample: Targets) -> Kept:
    boxes, labels = large_enough(sample)
    return {"boxes": torch.tensor(boxes).reshape(-1, 4), "labels": torch.tensor(labels, dtype=torch.int64)}


@computed
def centres(boxes: Float32[Tensor, "n 4"]) -> Float32[Tensor, "n 2"]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def wrong():
    return source(Targets) >> drop_slivers_as_listed >> centres


def right():
    return source(Targets) >> drop_slivers >> centres
