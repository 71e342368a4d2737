"""Voxel numbers come from a cast to integers, which rounds toward zero and merges the cells on both sides
of each axis. After a report to PDAL."""

from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import Select, computed, source

VOXEL = 0.25


class Scan(TypedDict):
    position: Float32[Tensor, "n 3"]
    intensity: Float32[Tensor, "n 1"]


class HasVoxel(TypedDict):
    voxel: Int64[Tensor, "n 3"]


@computed("voxel")
def voxel_by_cast(position: Float32[Tensor, "n 3"]) -> Int64[Tensor, "n 3"]:
    return (position / VOXEL).long()


@computed("voxel")
def voxel_by_floor(position: Float32[Tensor, "n 3"]) -> Int64[Tensor, "n 3"]:
    return (position / VOXEL).floor().long()


class OnePerVoxel(Select[HasVoxel]):
    def rows(self, sample: HasVoxel) -> Tensor:
        _, first = np.unique(sample["voxel"].numpy(), axis=0, return_index=True)
        return torch.from_numpy(first)


def wrong():
    return source(Scan) >> voxel_by_cast >> OnePerVoxel()


def right():
    return source(Scan) >> voxel_by_floor >> OnePerVoxel()
