"""Records, stages and samples that the tests of the core share."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from jaxtyping import Float, Float32
from torch import Tensor

from typedflow import Collator, Patch, Pipeline, Processor, stage

SURFACE = ("surface_position", "surface_pressure")
VOLUME = ("volume_position", "volume_velocity")


class Sample(TypedDict):
    surface_position: Float32[Tensor, "surface 3"]
    surface_normals: Float32[Tensor, "surface 3"]
    surface_pressure: Float32[Tensor, "surface 1"]
    volume_position: Float32[Tensor, "volume 3"]
    volume_velocity: Float32[Tensor, "volume 3"]


class HasPosition(TypedDict):
    surface_position: Float[Tensor, "n 3"]


class HasRadius(TypedDict):
    radius: Float32[Tensor, "n 1"]


class Paired(TypedDict):
    surface_position: Float[Tensor, "n 3"]
    surface_pressure: Float[Tensor, "n 1"]


class Radius(Patch[HasPosition, HasRadius]):
    def apply(self, sample):
        return {"radius": sample["surface_position"].norm(dim=1, keepdim=True)}


class PressureLoss(Processor[Paired, float]):
    def __call__(self, sample):
        return float(sample["surface_pressure"].square().mean())


class Twice(Pipeline[int, int]):
    def transform(self, item):
        return [item, item]


class Roll(Processor[int, float]):
    def __call__(self, item):
        return self.rng().random()


class Total(Collator[int, int]):
    def __call__(self, samples: Sequence[int]):
        return sum(samples)


@stage
def increment(number: int) -> int:
    return number + 1


def between(takes, gives, function=lambda item: item, name="Between"):
    """A processor with the given annotations."""

    class Between(Processor[takes, gives]):
        def __call__(self, item):
            return function(item)

    return Between(name=name)


def consumer(**fields):
    wanted = TypedDict("Wanted", fields)
    return between(wanted, wanted, name="Consumer")


def make_sample(index=0, surface=40, volume=90):
    """Each row holds its own number in the first column, so that draws can be traced."""

    def numbered(rows, width, offset):
        return torch.arange(rows, dtype=torch.float32)[:, None] + offset + torch.arange(width) / 8

    return {
        "surface_position": numbered(surface, 3, 0),
        "surface_normals": numbered(surface, 3, 1000),
        "surface_pressure": numbered(surface, 1, 2000),
        "volume_position": numbered(volume, 3, 3000),
        "volume_velocity": numbered(volume, 3, 4000),
        "index": index,
    }


def same(first, second):
    return first.keys() == second.keys() and all(
        torch.equal(value, second[key]) if isinstance(value, Tensor) else value == second[key]
        for key, value in first.items()
    )
