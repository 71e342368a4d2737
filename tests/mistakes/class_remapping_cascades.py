"""Class ids are replaced one after another in the map being rewritten, so a pixel that got a new id can
be replaced a second time. After a report to MMSegmentation."""

from typing import TypedDict

from jaxtyping import Float32, Int64, UInt8
from torch import Tensor

from typedflow import computed, source

TRAIN_IDS = {1: 3, 2: 1, 3: 2, 4: 0}


class Labelled(TypedDict):
    image: Float32[Tensor, "3 h w"]
    classes: UInt8[Tensor, "h w"]


@computed("classes")
def remap_in_turn(classes: UInt8[Tensor, "h w"]) -> Int64[Tensor, "h w"]:
    mapped = classes.long()
    for old, new in TRAIN_IDS.items():
        mapped[mapped == old] = new
    return mapped


@computed("classes")
def remap(classes: UInt8[Tensor, "h w"]) -> Int64[Tensor, "h w"]:
    mapped = classes.long()
    for old, new in TRAIN_IDS.items():
        mapped[classes == old] = new
    return mapped


def wrong():
    return source(Labelled) >> remap_in_turn


def right():
    return source(Labelled) >> remap
