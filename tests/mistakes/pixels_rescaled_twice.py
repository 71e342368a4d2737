"""A shared transform already maps pixels to the range from -1 to 1, and its caller maps them once more,
which leaves a nearly black picture. After a report to FastVideo."""

from typing import TypedDict

from jaxtyping import Float32, UInt8
from torch import Tensor

from typedflow import computed, source
from typedflow.stages import MomentNormalization


class Still(TypedDict):
    pixels: UInt8[Tensor, "3 h w"]


@computed("pixels")
def to_float(pixels: UInt8[Tensor, "3 h w"]) -> Float32[Tensor, "3 h w"]:
    return pixels.float()


@computed("pixels")
def to_signed_range(pixels: Float32[Tensor, "3 h w"]) -> Float32[Tensor, "3 h w"]:
    return pixels / 127.5 - 1


def shared_transform():
    return to_float >> MomentNormalization("pixels", mean=127.5, std=127.5)


def wrong():
    return source(Still) >> shared_transform() >> to_signed_range


def right():
    return source(Still) >> shared_transform()
