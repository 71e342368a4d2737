"""The flip is taken over from a data set whose x points forward; here y does, so a flipped scan lies behind
the car and the range filter removes it. After a report to Dual-Radar."""

from dataclasses import dataclass
from typing import TypedDict

from jaxtyping import Bool, Float, Float32
from torch import Tensor

from typedflow import MultiStagePipeline, Patch, Select
from typedflow.stages import ConcatSparseTensorCollator


class Scan(TypedDict):
    position: Float32[Tensor, "points 3"]  # x to the right, y forward, z up
    intensity: Float32[Tensor, "points 1"]


class HasPosition(TypedDict):
    position: Float[Tensor, "n 3"]


@dataclass
class RandomFlip(Patch[HasPosition, HasPosition]):
    axis: int
    augments = True

    def apply(self, sample: HasPosition) -> HasPosition:
        position = sample["position"].clone()
        if self.rng().random() < 0.5:
            position[:, self.axis] *= -1
        return {"position": position}


class InRange(Select[HasPosition]):
    def rows(self, sample: HasPosition) -> Bool[Tensor, "n"]:
        x, y, _ = sample["position"].unbind(1)
        return (x.abs() < 40) & (y >= 0) & (y < 70)


def build(flip):
    join = ConcatSparseTensorCollator(["position", "intensity"], create_batch_idx=True)
    return MultiStagePipeline([flip, InRange()], [join], input_type=Scan)


def wrong():
    return build(RandomFlip(axis=1))


def right():
    return build(RandomFlip(axis=0))
