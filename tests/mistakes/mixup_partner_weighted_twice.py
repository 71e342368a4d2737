"""Mixup scales the batch first and takes the partners from the scaled batch, so the images' weights no
longer match those of the targets. After a report to timm."""

from typing import TypedDict

from jaxtyping import Float32
from torch import Tensor

from typedflow import MultiStagePipeline, Patch, source
from typedflow.stages import DefaultCollator


class Example(TypedDict):
    image: Float32[Tensor, "3 16 16"]
    target: Float32[Tensor, "10"]


class Batch(TypedDict):
    image: Float32[Tensor, "batch 3 h w"]
    target: Float32[Tensor, "batch classes"]


class Mixup(Patch[Batch, Batch]):
    augments = True

    def blend_images(self, image: Tensor, share: float) -> Tensor:
        mixed = image * share
        return mixed.add_(image.flip(0), alpha=1 - share)

    def apply(self, batch: Batch) -> Batch:
        share = float(self.rng().beta(1.0, 1.0))
        target = share * batch["target"] + (1 - share) * batch["target"].flip(0)
        return {"image": self.blend_images(batch["image"], share), "target": target}


class MixupFromScaled(Mixup):
    def blend_images(self, image: Tensor, share: float) -> Tensor:
        mixed = image * share
        return mixed.add_(mixed.flip(0), alpha=1 - share)


def wrong():
    return MultiStagePipeline([source(Example)], [DefaultCollator(("image", "target"))], [MixupFromScaled()])


def right():
    return MultiStagePipeline([source(Example)], [DefaultCollator(("image", "target"))], [Mixup()])
