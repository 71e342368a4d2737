"""The colour normalization writes into the array that the data set keeps in memory, so every epoch starts
from the result of the last. After a report to pycls."""

from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float32
from torch import Tensor

from typedflow import computed, source

MEAN, STD = (125.3, 123.0, 113.9), (63.0, 62.1, 66.7)


class Example(TypedDict):
    image: Float32[np.ndarray, "3 h w"]
    label: int


def normalize_planes(planes: np.ndarray) -> Tensor:
    for plane, mean, std in zip(planes, MEAN, STD, strict=True):
        plane -= mean
        plane /= std
    return torch.from_numpy(planes)


@computed("image")
def normalize_stored(image: Float32[np.ndarray, "3 h w"]) -> Float32[Tensor, "3 h w"]:
    return normalize_planes(image)


@computed("image")
def normalize_copy(image: Float32[np.ndarray, "3 h w"]) -> Float32[Tensor, "3 h w"]:
    return normalize_planes(image.copy())


def wrong():
    return source(Example) >> normalize_stored


def right():
    return source(Example) >> normalize_copy
