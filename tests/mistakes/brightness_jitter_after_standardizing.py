"""An augmentation that clips to the range of pixel values runs after standardization, and so erases
everything darker than the mean. After a report to the TensorFlow Model Garden."""

from typing import TypedDict

from jaxtyping import Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, Patch, source
from typedflow.stages import MomentNormalization


class Photo(TypedDict):
    image: Float32[Tensor, "3 32 32"]  # from 0 to 255


class Brightness(Patch[Photo, Photo]):
    augments = True

    def apply(self, sample: Photo) -> Photo:
        gain = float(self.rng().uniform(0.8, 1.2))
        return {"image": (sample["image"] * gain).clamp(0, 255)}


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(8, 10))

    def forward(self, image: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, "batch 10"]:
        return self.head(self.features(image).mean(dim=(2, 3)))


def standardize():
    return MomentNormalization("image", mean=[124.0, 116.0, 104.0], std=[58.0, 57.0, 57.0], dim=-3)


def wrong():
    return MultiStagePipeline([source(Photo) >> standardize() >> Brightness()]) >> Classifier()


def right():
    return MultiStagePipeline([source(Photo) >> Brightness() >> standardize()]) >> Classifier()
