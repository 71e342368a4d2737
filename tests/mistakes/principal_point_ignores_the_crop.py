"""A random crop moves the pixels but hands on the camera matrix as it was, so points lifted from the depth
map land in the wrong place. After a report to TemporalStereo."""

from typing import TypedDict

import torch
from jaxtyping import Float, Float32
from torch import Tensor

from typedflow import Patch, computed, source


class View(TypedDict):
    depth: Float32[Tensor, "h w"]
    camera: Float32[Tensor, "3 3"]


class Window(TypedDict):
    depth: Float32[Tensor, "rows columns"]
    camera: Float32[Tensor, "3 3"]


class CropPixels(Patch[View, Window]):
    def apply(self, sample: View) -> Window:
        rng = self.rng()
        top, left = (int(rng.integers(max(size - 32, 0) + 1)) for size in sample["depth"].shape)
        return {"depth": sample["depth"][top : top + 32, left : left + 32], "camera": sample["camera"]}


class CropView(Patch[View, Window]):
    def apply(self, sample: View) -> Window:
        rng = self.rng()
        top, left = (int(rng.integers(max(size - 32, 0) + 1)) for size in sample["depth"].shape)
        camera = sample["camera"].clone()
        camera[:2, 2] -= torch.tensor([left, top])
        return {"depth": sample["depth"][top : top + 32, left : left + 32], "camera": camera}


@computed
def points(depth: Float[Tensor, "h w"], camera: Float[Tensor, "3 3"]) -> Float[Tensor, "h w 3"]:
    v, u = torch.meshgrid(torch.arange(depth.shape[0]), torch.arange(depth.shape[1]), indexing="ij")
    x = (u - camera[0, 2]) / camera[0, 0] * depth
    y = (v - camera[1, 2]) / camera[1, 1] * depth
    return torch.stack([x, y, depth], dim=-1)


def wrong():
    return source(View) >> CropPixels() >> points


def right():
    return source(View) >> CropView() >> points
