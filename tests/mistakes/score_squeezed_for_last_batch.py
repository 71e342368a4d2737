"""A bare squeeze of the anomaly scores also removes the batch axis when the last batch holds one image.
After a report to Anomalib."""

from typing import TypedDict

from jaxtyping import Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, source
from typedflow.stages import MomentNormalization


class Part(TypedDict):
    image: Float32[Tensor, "3 32 32"]


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1))
        self.peak = nn.AdaptiveMaxPool2d(1)

    def forward(self, image: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, "batch"]:
        return self.peak(self.heat(image)).squeeze((1, 2, 3))


class SqueezingDetector(Detector):
    def forward(self, image: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, "batch"]:
        return self.peak(self.heat(image)).squeeze()


def batches():
    return MultiStagePipeline([source(Part) >> MomentNormalization("image", mean=0.45, std=0.22)])


def wrong():
    return batches() >> SqueezingDetector().eval()


def right():
    return batches() >> Detector().eval()
