"""Decoded photos are taken to be RGB, so the rare grey or transparent one breaks the batch. After reports
to Deep Lake and OCR_tablenet."""

from typing import TypedDict

from jaxtyping import Float, Float32, UInt8
from torch import Tensor, nn
from torch.nn import functional as F

from typedflow import MultiStagePipeline, computed
from typedflow.stages import DefaultCollator, MomentNormalization


class Photo(TypedDict):
    image: UInt8[Tensor, "channels h w"]  # as decoded: grey, grey with alpha, RGB or RGBA


@computed("image")
def to_rgb(image: UInt8[Tensor, "c h w"]) -> UInt8[Tensor, "3 h w"]:
    return image[:3] if len(image) >= 3 else image[:1].repeat(3, 1, 1)


@computed("image")
def thumbnail(image: UInt8[Tensor, "c h w"]) -> Float32[Tensor, "c 32 32"]:
    return F.interpolate(image[None].float() / 255, (32, 32), mode="bilinear", antialias=True)[0]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2), nn.ReLU())
        self.head = nn.Linear(8, 10)

    def forward(self, image: Float[Tensor, "b 3 h w"]) -> Float[Tensor, "b 10"]:
        return self.head(self.stem(image).mean(dim=(2, 3)))


def build(*decode):
    normalize = MomentNormalization("image", mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225], dim=-3)
    batches = MultiStagePipeline([*decode, normalize], [DefaultCollator(["image"])], input_type=Photo)
    return batches >> Classifier()


def wrong():
    return build(thumbnail)


def right():
    return build(to_rgb, thumbnail)
