"""An instance mask is cast to bytes for resizing, so on crowded slides the cells numbered above 255 merge
with others. After a report to Nimbus-Inference."""

from dataclasses import dataclass
from typing import TypedDict

import torch
from jaxtyping import Float32, Int32
from torch import Tensor
from torch.nn import functional as F

from typedflow import MultiStagePipeline, Processor
from typedflow.stages import DefaultCollator


class Slide(TypedDict):
    marker: Float32[Tensor, "1 h w"]
    cells: Int32[Tensor, "h w"]


class Resized(TypedDict):
    marker: Float32[Tensor, "1 {self.size} {self.size}"]
    cells: Int32[Tensor, "{self.size} {self.size}"]


@dataclass
class Resize(Processor[Slide, Resized]):
    size: int
    working_dtype: torch.dtype

    def __call__(self, sample: Slide) -> Resized:
        size = (self.size, self.size)
        marker = F.interpolate(sample["marker"][None], size, mode="bilinear")[0]
        cells = sample["cells"].to(self.working_dtype)[None, None]
        return {"marker": marker, "cells": F.interpolate(cells, size, mode="nearest-exact")[0, 0].int()}


def build(resize):
    return MultiStagePipeline([resize], [DefaultCollator(["marker", "cells"])], input_type=Slide)


def wrong():
    return build(Resize(96, torch.uint8))


def right():
    return build(Resize(96, torch.float32))
