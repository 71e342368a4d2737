"""Height and width reach the resize in the other order, and the convolutional encoder accepts the
transposed size without complaint. After a report to TokenFlow."""

from dataclasses import dataclass
from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, Processor


class Frame(TypedDict):
    frame: Float32[Tensor, "3 h w"]


class Sized(TypedDict):
    frame: Float32[Tensor, "3 rows columns"]


@dataclass
class ResizeWidthFirst(Processor[Frame, Sized]):
    height: int
    width: int

    def __call__(self, sample: Frame) -> Sized:
        return {"frame": F.interpolate(sample["frame"][None], (self.width, self.height), mode="bilinear")[0]}


@dataclass
class Resize(Processor[Frame, Sized]):
    height: int
    width: int

    def __call__(self, sample: Frame) -> Sized:
        return {"frame": F.interpolate(sample["frame"][None], (self.height, self.width), mode="bilinear")[0]}


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.SiLU(), nn.Conv2d(8, 4, 2, stride=2))

    def forward(self, frame: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, "batch 4 h//2 w//2"]:
        return self.layers(frame)


def wrong():
    return MultiStagePipeline([ResizeWidthFirst(height=24, width=40)]) >> Encoder()


def right():
    return MultiStagePipeline([Resize(height=24, width=40)]) >> Encoder()
