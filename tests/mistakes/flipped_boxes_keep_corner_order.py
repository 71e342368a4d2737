"""A horizontal flip mirrors both x coordinates of each box without exchanging them, so the left edge ends
up right of the right edge. After a report to Pocket."""

from typing import TypedDict

import torch
from jaxtyping import Float32
from torch import Tensor

from typedflow import Patch, computed, source


class Detection(TypedDict):
    image: Float32[Tensor, "3 h w"]
    boxes: Float32[Tensor, "objects 4"]  # left, top, right, bottom in pixels


class MirrorEachEdge(Patch[Detection, Detection]):
    def apply(self, sample: Detection) -> Detection:
        width = sample["image"].shape[-1]
        x0, y0, x1, y1 = sample["boxes"].unbind(dim=1)
        boxes = torch.stack([width - x0, y0, width - x1, y1], dim=1)
        return {"image": sample["image"].flip(-1), "boxes": boxes}


class MirrorAndExchange(Patch[Detection, Detection]):
    def apply(self, sample: Detection) -> Detection:
        width = sample["image"].shape[-1]
        x0, y0, x1, y1 = sample["boxes"].unbind(dim=1)
        boxes = torch.stack([width - x1, y0, width - x0, y1], dim=1)
        return {"image": sample["image"].flip(-1), "boxes": boxes}


@computed
def area(boxes: Float32[Tensor, "objects 4"]) -> Float32[Tensor, "objects"]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(dim=1)


def wrong():
    return source(Detection) >> MirrorEachEdge() >> area


def right():
    return source(Detection) >> MirrorAndExchange() >> area
