"""A user's program, to which the tests add one line at a time."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from jaxtyping import Float, Float32
from torch import Tensor

from typedflow import Collator, Fork, Patch, Pipeline, Processor


class Sample(TypedDict):
    position: Float32[Tensor, "n 3"]
    pressure: Float32[Tensor, "n 1"]


class HasPosition(TypedDict):
    position: Float32[Tensor, "n 3"]


class HasRadius(TypedDict):
    radius: Float[Tensor, "n 1"]


class Inputs(TypedDict):
    radius: Float[Tensor, "n 1"]
    target: Float32[Tensor, "n 1"]


class Batch(TypedDict):
    targets: Float32[Tensor, "batch n 1"]


class Halves(TypedDict):
    front: list[Sample]
    back: list[Sample]


class Radius(Patch[HasPosition, HasRadius]):
    def apply(self, sample: HasPosition) -> HasRadius:
        return {"radius": sample["position"].norm(dim=1, keepdim=True)}


class Prepare(Processor[Sample, Inputs]):
    def __call__(self, item: Sample) -> Inputs:
        return {"radius": item["position"].norm(dim=1, keepdim=True), "target": item["pressure"]}


class Twice(Pipeline[Sample, Sample]):
    def transform(self, item: Sample) -> list[Sample]:
        return [item, item]


class Split(Fork[Sample, Halves]):
    def transform(self, item: Sample) -> Halves:
        return {"front": [item], "back": []}


class Stack(Collator[Inputs, Batch]):
    def __call__(self, samples: Sequence[Inputs]) -> Batch:
        return {"targets": torch.stack([each["target"] for each in samples])}


sample: Sample = {"position": torch.zeros(4, 3), "pressure": torch.zeros(4, 1)}
