"""A cross product without an axis takes the first axis of length three, which is the batch when it holds
three meshes. After a report to SoftRas."""

from typing import TypedDict

import torch
import torch.nn.functional as F
from jaxtyping import Float32
from torch import Tensor

from typedflow import MultiStagePipeline, computed, source
from typedflow.stages import DefaultCollator, PadCollator


class View(TypedDict):
    vertices: Float32[Tensor, "v 3"]
    eye: Float32[Tensor, "3"]
    up: Float32[Tensor, "3"]


@computed("side")
def side_on_default_axis(
    eye: Float32[Tensor, "batch 3"], up: Float32[Tensor, "batch 3"]
) -> Float32[Tensor, "batch 3"]:
    return F.normalize(torch.cross(up, -eye), dim=-1)


@computed("side")
def side_on_last_axis(
    eye: Float32[Tensor, "batch 3"], up: Float32[Tensor, "batch 3"]
) -> Float32[Tensor, "batch 3"]:
    return F.normalize(torch.cross(up, -eye, dim=-1), dim=-1)


def cameras(side):
    return MultiStagePipeline(
        [source(View)], [PadCollator(["vertices"], "real"), DefaultCollator(["eye", "up"])], [side]
    )


def wrong():
    return cameras(side_on_default_axis)


def right():
    return cameras(side_on_last_axis)
