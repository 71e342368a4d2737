"""Both coordinates of oriented box corners are divided by the image's height, which is only right for
square images. After a report to Ultralytics."""

from typing import Annotated, TypedDict

import torch
from jaxtyping import Float, Float32, UInt8
from torch import Tensor

from typedflow import Unit, computed, source


class Aerial(TypedDict):
    image: UInt8[Tensor, "3 h w"]
    corners: Annotated[Float32[Tensor, "boxes 4 2"], Unit("px")]


@computed("relative_corners")
def by_height(
    image: UInt8[Tensor, "3 h w"], corners: Annotated[Float[Tensor, "n 4 2"], Unit("px")]
) -> Float[Tensor, "n 4 2"]:
    x, y = corners.unbind(-1)
    return torch.stack([x / image.shape[1], y / image.shape[1]], dim=-1)


@computed("relative_corners")
def by_extent(
    image: UInt8[Tensor, "3 h w"], corners: Annotated[Float[Tensor, "n 4 2"], Unit("px")]
) -> Float[Tensor, "n 4 2"]:
    x, y = corners.unbind(-1)
    return torch.stack([x / image.shape[2], y / image.shape[1]], dim=-1)


def wrong():
    return source(Aerial) >> by_height


def right():
    return source(Aerial) >> by_extent
