"""Logits with the classes before the points are reshaped to one row for each point without a transpose,
which mixes points and classes. After a report to Torch Points3D."""

from typing import TypedDict

import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor, nn

from typedflow import MultiStagePipeline, source
from typedflow.stages import PointSampling


class Cloud(TypedDict):
    position: Float32[Tensor, "points 3"]
    label: Int64[Tensor, "points"]


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.local = nn.Sequential(nn.Conv1d(3, 16, 1), nn.BatchNorm1d(16), nn.ReLU())
        self.head = nn.Conv1d(32, 5, 1)

    def logits(self, position: Tensor) -> Tensor:
        local = self.local(position.transpose(1, 2))
        shape = local.amax(dim=2, keepdim=True).expand_as(local)
        return self.head(torch.cat([local, shape], dim=1))

    def forward(self, position: Float[Tensor, "batch n 3"]) -> Float[Tensor, "batch n 5"]:
        return self.logits(position).transpose(1, 2)


class ReshapingPointNet(PointNet):
    def forward(self, position: Float[Tensor, "batch n 3"]) -> Float[Tensor, "batch n 5"]:
        return self.logits(position).reshape(len(position), -1, 5)


def batches():
    return MultiStagePipeline(
        [source(Cloud) >> PointSampling(("position", "label"), 32, when_short="repeat")]
    )


def wrong():
    return batches() >> ReshapingPointNet()


def right():
    return batches() >> PointNet()
