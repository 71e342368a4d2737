"""Clouds of unequal size are filled up with zeros, which a max-pooling network sees as real points at the
origin; repeating points would change nothing. After a report to pointnet.pytorch."""

from typing import TypedDict

import torch
from jaxtyping import Float, Float32
from torch import Tensor, nn

from typedflow import Collator, MultiStagePipeline
from typedflow.stages import PadCollator


class Cloud(TypedDict):
    position: Float32[Tensor, "points 3"]


class Clouds(TypedDict):
    position: Float32[Tensor, "batch longest 3"]


class RepeatToLongest(Collator[Cloud, Clouds]):
    def __call__(self, samples: list[Cloud]) -> Clouds:
        clouds = [sample["position"] for sample in samples]
        rows = torch.arange(max(len(cloud) for cloud in clouds))
        return {"position": torch.stack([cloud[rows % len(cloud)] for cloud in clouds])}


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 32))
        self.head = nn.Linear(32, 16)

    def forward(self, position: Float[Tensor, "b n 3"]) -> Float[Tensor, "b 16"]:
        return self.head(self.encode(position).amax(dim=1))


def wrong():
    return MultiStagePipeline([], [PadCollator(["position"], None)], input_type=Cloud) >> PointNet()


def right():
    return MultiStagePipeline([], [RepeatToLongest()], input_type=Cloud) >> PointNet()
