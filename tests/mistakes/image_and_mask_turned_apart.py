"""The image and its segmentation each draw their own random rotation, so most pairs no longer match.
After a report to MONAI."""

from typing import TypedDict

import numpy as np
from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import Patch, source


class Tile(TypedDict):
    image: Float32[Tensor, "1 side side"]
    segmentation: Int64[Tensor, "side side"]


class TurnEach(Patch[Tile, Tile]):
    augments = True

    def turn(self, values: Tensor, rng: np.random.Generator) -> Tensor:
        return values.rot90(int(rng.integers(4)), dims=(-2, -1))

    def apply(self, sample: Tile) -> Tile:
        rng = self.rng()
        return {
            "image": self.turn(sample["image"], rng),
            "segmentation": self.turn(sample["segmentation"], rng),
        }


class TurnBoth(Patch[Tile, Tile]):
    augments = True

    def apply(self, sample: Tile) -> Tile:
        quarters = int(self.rng().integers(4))
        return {
            "image": sample["image"].rot90(quarters, dims=(-2, -1)),
            "segmentation": sample["segmentation"].rot90(quarters, dims=(-2, -1)),
        }


def wrong():
    return source(Tile) >> TurnEach()


def right():
    return source(Tile) >> TurnBoth()
