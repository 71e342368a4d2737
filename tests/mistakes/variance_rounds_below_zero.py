"""The variance is taken as the mean square less the squared mean, which rounds below zero for an almost
uniform field and makes every value NaN. After a report to DeepMind's MeshGraphNets."""

from typing import TypedDict

from jaxtyping import Float, Float32
from torch import Tensor

from typedflow import MultiStagePipeline, computed
from typedflow.stages import ConcatSparseTensorCollator


class State(TypedDict):
    position: Float32[Tensor, "nodes 2"]
    concentration: Float32[Tensor, "nodes 1"]


@computed("concentration")
def standardize_by_sums(concentration: Float[Tensor, "n 1"]) -> Float[Tensor, "n 1"]:
    mean = concentration.mean(dim=0)
    variance = concentration.square().mean(dim=0) - mean.square()
    return (concentration - mean) / variance.sqrt().clamp(min=1e-4)


@computed("concentration")
def standardize(concentration: Float[Tensor, "n 1"]) -> Float[Tensor, "n 1"]:
    mean = concentration.mean(dim=0)
    variance = (concentration - mean).square().mean(dim=0)
    return (concentration - mean) / variance.sqrt().clamp(min=1e-4)


def build(scale):
    join = ConcatSparseTensorCollator(["position", "concentration"], create_batch_idx=True)
    return MultiStagePipeline([scale], [join], input_type=State)


def wrong():
    return build(standardize_by_sums)


def right():
    return build(standardize)
