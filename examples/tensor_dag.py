"""Tensor stages with a fan-out and a join: a surface feeds two branches, whose results meet as features.

python examples/tensor_dag.py
"""

from collections.abc import Iterator
from typing import TypedDict

import torch
from jaxtyping import Float
from torch import Tensor

from typedflow import DAGPipeline, Input, Output, Processor, debug, load_pipeline


class Surface(TypedDict):
    position: Float[Tensor, "n 3"]
    normal: Float[Tensor, "n 3"]


class Parts(TypedDict):
    centred: Float[Tensor, "n 3"]
    facing: Float[Tensor, "n 1"]


class Centre(Processor[Surface, Float[Tensor, "n 3"]]):
    def __call__(self, item: Surface) -> Float[Tensor, "n 3"]:
        return item["position"] - item["position"].mean(dim=0)


class FacingTheWind(Processor[Surface, Float[Tensor, "n 1"]]):
    """The cosine between each normal and a wind that blows along x."""

    def __call__(self, item: Surface) -> Float[Tensor, "n 1"]:
        return -item["normal"][:, :1]


class JoinFeatures(Processor[Parts, Float[Tensor, "n 4"]]):
    def __call__(self, item: Parts) -> Float[Tensor, "n 4"]:
        return torch.cat([item["centred"], item["facing"]], dim=1)


centre = Centre()
facing = FacingTheWind()
join = JoinFeatures()

# Swap the two branches of the join, and "n 1" meets "n 3": both mypy and this constructor refuse it.
pipeline = DAGPipeline(
    {
        centre: Input(Surface),
        facing: Input(Surface),
        join: {"centred": centre, "facing": facing},
        Output("features"): join,
    }
)


def spheres() -> Iterator[Surface]:
    generator = torch.Generator().manual_seed(0)
    for points in (100, 250):
        normal = torch.nn.functional.normalize(torch.randn(points, 3, generator=generator), dim=1)
        yield {"position": 2 * normal + 5, "normal": normal}


def main() -> None:
    with debug():
        for features in load_pipeline(pipeline, spheres())["features"]:
            print("features:", tuple(features.shape))


if __name__ == "__main__":
    main()
