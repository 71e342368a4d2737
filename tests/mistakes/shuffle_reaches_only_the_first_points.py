"""The permutation is drawn over the number of points to keep, not the number there are, so every draw holds
the same first rows of the object. After a report to GDRNPP."""

from dataclasses import dataclass
from typing import TypedDict

import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor

from typedflow import MultiStagePipeline, Select
from typedflow.stages import PadCollator


class Shape(TypedDict):
    position: Float32[Tensor, "points 3"]
    colour: Float32[Tensor, "points 3"]


class HasPosition(TypedDict):
    position: Float[Tensor, "n 3"]


@dataclass
class ShuffleHead(Select[HasPosition]):
    count: int

    def rows(self, sample: HasPosition) -> Int64[Tensor, "k"]:
        keep = min(self.count, len(sample["position"]))
        return torch.from_numpy(self.rng().permutation(keep)[:keep])


@dataclass
class DrawPoints(Select[HasPosition]):
    count: int

    def rows(self, sample: HasPosition) -> Int64[Tensor, "k"]:
        keep = min(self.count, len(sample["position"]))
        return torch.from_numpy(self.rng().permutation(len(sample["position"]))[:keep])


def build(draw):
    return MultiStagePipeline([draw], [PadCollator(["position", "colour"], "mask")], input_type=Shape)


def wrong():
    return build(ShuffleHead(128))


def right():
    return build(DrawPoints(128))
