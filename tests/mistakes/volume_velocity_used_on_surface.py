"""The friction on a car is computed from the velocity at volume points instead of that at its surface
points, and equal draws hide it. After a report to Transolver."""

from typing import TypedDict

from jaxtyping import Float32
from torch import Tensor

from typedflow import computed, source
from typedflow.stages import DuplicateKeys, PointSampling


class Case(TypedDict):
    surface_normal: Float32[Tensor, "surface 3"]
    surface_velocity: Float32[Tensor, "surface 3"]
    volume_position: Float32[Tensor, "volume 3"]
    volume_velocity: Float32[Tensor, "volume 3"]


@computed
def friction(
    surface_normal: Float32[Tensor, "n 3"], velocity: Float32[Tensor, "n 3"]
) -> Float32[Tensor, "n 3"]:
    across = (velocity * surface_normal).sum(dim=1, keepdim=True) * surface_normal
    return 1.8e-5 * (velocity - across) / 1e-3


def drawn():
    return (
        source(Case)
        >> PointSampling(("surface_normal", "surface_velocity"), 32, when_short="repeat")
        >> PointSampling(("volume_position", "volume_velocity"), 32, when_short="repeat")
    )


def wrong():
    return drawn() >> DuplicateKeys({"volume_velocity": "velocity"}) >> friction


def right():
    return drawn() >> DuplicateKeys({"surface_velocity": "velocity"}) >> friction
