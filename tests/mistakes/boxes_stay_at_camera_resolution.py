"""The image is resized before the boxes are made relative to it, though the boxes are still in pixels of
the original. After a report to Udacity's nd013-c1-vision-starter."""

from typing import Annotated, TypedDict

from jaxtyping import Float, Float32
from torch import Tensor
from torch.nn import functional as F

from typedflow import MultiStagePipeline, Unit, computed
from typedflow.stages import DefaultCollator, PadCollator


class Frame(TypedDict):
    image: Float32[Tensor, "3 h w"]
    boxes: Annotated[Float32[Tensor, "objects 4"], Unit("px")]


@computed("image")
def resize(image: Float[Tensor, "3 h w"]) -> Float[Tensor, "3 64 64"]:
    return F.interpolate(image[None], (64, 64), mode="bilinear")[0]


@computed("boxes")
def make_relative(
    image: Float[Tensor, "3 h w"], boxes: Annotated[Float[Tensor, "n 4"], Unit("px")]
) -> Float[Tensor, "n 4"]:
    _, height, width = image.shape
    return boxes / boxes.new_tensor([width, height, width, height])


def build(*steps):
    collators = [DefaultCollator(["image"]), PadCollator(["boxes"], "is_box")]
    return MultiStagePipeline(list(steps), collators, input_type=Frame)


def wrong():
    return build(resize, make_relative)


def right():
    return build(make_relative, resize)
