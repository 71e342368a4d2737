"""Frames are already channels first, but the normalization indexes the last axis, so it changes three pixel
columns instead of three colours. After a report to VPS."""

from typing import TypedDict

from jaxtyping import Float, Float32, UInt8
from torch import Tensor

from typedflow import computed, source

STATISTICS = ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))


class Clip(TypedDict):
    frames: UInt8[Tensor, "t h w 3"]


@computed("frames")
def to_float(frames: UInt8[Tensor, "t h w 3"]) -> Float32[Tensor, "t 3 h w"]:
    return frames.permute(0, 3, 1, 2).float() / 255


@computed("frames")
def standardize_last(frames: Float[Tensor, "t 3 h w"]) -> Float[Tensor, "t 3 h w"]:
    result = frames.clone()
    for colour, (mean, std) in enumerate(STATISTICS):
        result[..., colour] = (frames[..., colour] - mean) / std
    return result


@computed("frames")
def standardize(frames: Float[Tensor, "t 3 h w"]) -> Float[Tensor, "t 3 h w"]:
    result = frames.clone()
    for colour, (mean, std) in enumerate(STATISTICS):
        result[:, colour] = (frames[:, colour] - mean) / std
    return result


def wrong():
    return source(Clip) >> to_float >> standardize_last


def right():
    return source(Clip) >> to_float >> standardize
