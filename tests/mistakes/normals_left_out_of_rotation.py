"""The random rotation turns the vertices of a room and leaves their normals pointing the old way. After a
report to DCM-Net."""

import math
from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float32
from torch import Tensor

from typedflow import Patch, source
from typedflow.stages import ConcatTensor


class HasPosition(TypedDict):
    position: Float32[Tensor, "n 3"]


class Room(TypedDict):
    position: Float32[Tensor, "n 3"]
    normal: Float32[Tensor, "n 3"]


def random_yaw(rng: np.random.Generator) -> Tensor:
    angle = rng.uniform(0, 2 * math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    return torch.tensor([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])


class TurnVertices(Patch[HasPosition, HasPosition]):
    augments = True

    def apply(self, sample: HasPosition) -> HasPosition:
        return {"position": sample["position"] @ random_yaw(self.rng())}


class TurnRoom(Patch[Room, Room]):
    augments = True

    def apply(self, sample: Room) -> Room:
        yaw = random_yaw(self.rng())
        return {"position": sample["position"] @ yaw, "normal": sample["normal"] @ yaw}


def wrong():
    return source(Room) >> TurnVertices() >> ConcatTensor(["position", "normal"], "features", dim=1)


def right():
    return source(Room) >> TurnRoom() >> ConcatTensor(["position", "normal"], "features", dim=1)
