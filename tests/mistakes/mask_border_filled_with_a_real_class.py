"""Small images are padded to a square, and the mask's new border gets class 0 instead of the ignored label,
so the loss counts it. After a report to NVIDIA's semantic-segmentation."""

from dataclasses import dataclass
from typing import TypedDict

from jaxtyping import Float, Float32, Int64
from torch import Tensor, nn
from torch.nn import functional as F

from typedflow import MultiStagePipeline, Processor
from typedflow.stages import DefaultCollator

IGNORE = 65


class Scene(TypedDict):
    image: Float32[Tensor, "3 h w"]
    mask: Int64[Tensor, "h w"]


class Square(TypedDict):
    image: Float32[Tensor, "3 {self.size} {self.size}"]
    mask: Int64[Tensor, "{self.size} {self.size}"]


@dataclass
class CropOrPad(Processor[Scene, Square]):
    size: int
    fill: int = 0

    def __call__(self, sample: Scene) -> Square:
        image = sample["image"][:, : self.size, : self.size]
        mask = sample["mask"][: self.size, : self.size]
        border = (0, self.size - mask.shape[1], 0, self.size - mask.shape[0])
        return {"image": F.pad(image, border), "mask": F.pad(mask, border, value=self.fill)}


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 65, 1))

    def forward(self, image: Float[Tensor, "b 3 h w"], mask: Int64[Tensor, "b h w"]) -> Float[Tensor, ""]:
        return F.cross_entropy(self.layers(image), mask, ignore_index=IGNORE)


def build(fit):
    return MultiStagePipeline([fit], [DefaultCollator(["image", "mask"])], input_type=Scene) >> Segmenter()


def wrong():
    return build(CropOrPad(64))


def right():
    return build(CropOrPad(64, fill=IGNORE))
