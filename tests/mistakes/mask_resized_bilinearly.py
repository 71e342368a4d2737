"""The class mask is resized with the image's bilinear filter, which invents classes along the borders of
objects. After a report to FCN.tensorflow."""

from dataclasses import dataclass
from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import MultiStagePipeline, Processor
from typedflow.stages import DefaultCollator


class Scene(TypedDict):
    image: Float32[Tensor, "3 h w"]
    mask: Int64[Tensor, "h w"]


class Resized(TypedDict):
    image: Float32[Tensor, "3 32 32"]
    mask: Int64[Tensor, "32 32"]


@dataclass
class Resize(Processor[Scene, Resized]):
    mask_mode: str

    def __call__(self, sample: Scene) -> Resized:
        image = F.interpolate(sample["image"][None], size=(32, 32), mode="bilinear")
        mask = F.interpolate(sample["mask"][None, None].float(), size=(32, 32), mode=self.mask_mode)
        return {"image": image[0], "mask": mask[0, 0].long()}


def wrong():
    return MultiStagePipeline([Resize("bilinear")], [DefaultCollator(("image", "mask"))])


def right():
    return MultiStagePipeline([Resize("nearest")], [DefaultCollator(("image", "mask"))])
