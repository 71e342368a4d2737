"""A mirrored animal keeps the order of its joints, so the joint called left ear now marks the right one.
After a report to DeepLabCut."""

from dataclasses import dataclass
from typing import TypedDict

import torch
from jaxtyping import Bool, Float32
from torch import Tensor

from typedflow import Patch, source

# nose, left ear, right ear, left paw, right paw, tail
SAME_JOINT = (0, 1, 2, 3, 4, 5)
OPPOSITE_JOINT = (0, 2, 1, 4, 3, 5)


class Pose(TypedDict):
    image: Float32[Tensor, "3 h w"]
    joints: Float32[Tensor, "6 2"]
    visible: Bool[Tensor, "6"]


@dataclass
class Mirror(Patch[Pose, Pose]):
    partners: tuple[int, ...]

    def apply(self, sample: Pose) -> Pose:
        order = list(self.partners)
        x, y = sample["joints"][order].unbind(dim=1)
        last_column = sample["image"].shape[-1] - 1
        return {
            "image": sample["image"].flip(-1),
            "joints": torch.stack([last_column - x, y], dim=1),
            "visible": sample["visible"][order],
        }


def wrong():
    return source(Pose) >> Mirror(SAME_JOINT)


def right():
    return source(Pose) >> Mirror(OPPOSITE_JOINT)
