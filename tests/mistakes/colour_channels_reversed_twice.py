"""The decoder already turns BGR into RGB, and a later step reverses the channels again, so training sees
BGR. After a report to BEDLAM."""

from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float32, UInt8
from torch import Tensor

from typedflow import computed, source, stage
from typedflow.stages import MomentNormalization


class Raw(TypedDict):
    bgr: UInt8[np.ndarray, "h w 3"]


class Picture(TypedDict):
    image: Float32[Tensor, "3 h w"]


@stage
def decode(sample: Raw) -> Picture:
    rgb = np.ascontiguousarray(sample["bgr"][..., ::-1])
    return {"image": torch.from_numpy(rgb).permute(2, 0, 1).float() / 255}


@computed("image")
def to_rgb(image: Float32[Tensor, "3 h w"]) -> Float32[Tensor, "3 h w"]:
    return image.flip(0)


def imagenet():
    return MomentNormalization("image", mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225], dim=-3)


def wrong():
    return source(Raw) >> decode >> to_rgb >> imagenet()


def right():
    return source(Raw) >> decode >> imagenet()
