"""Map coordinates in the millions of metres are cast to single precision before the origin is subtracted,
which snaps points to a grid of half a metre. After a report to OpenLiDARViewer."""

from typing import Annotated, TypedDict

from jaxtyping import Float, Float32, Float64
from torch import Tensor

from typedflow import Unit, computed, source


class Survey(TypedDict):
    position: Annotated[Float64[Tensor, "n 3"], Unit("m")]  # easting, northing, height


class Local(TypedDict):
    position: Float32[Tensor, "n 3"]


@computed("position")
def to_single(position: Float[Tensor, "n 3"]) -> Float32[Tensor, "n 3"]:
    return position.float()


@computed("position")
def from_corner(position: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    return position - position.amin(dim=0)


def wrong():
    return (source(Survey) >> to_single >> from_corner).expect(Local)


def right():
    return (source(Survey) >> from_corner >> to_single).expect(Local)
