"""Photos of any size to batches for a classifier, with the model as the last edge.

typedflow check examples/image_pipeline.py examples/image_pipeline.py:classify --strict --run
python examples/image_pipeline.py
"""

from typing import Annotated, TypedDict

import torch
from jaxtyping import Float32, UInt8
from torch import Tensor, nn

from typedflow import MultiStagePipeline, Normalized, Patch, When, computed, example
from typedflow.stages import DefaultCollator, MomentNormalization

AUGMENT = True


class Photo(TypedDict):
    pixels: UInt8[Tensor, "h w 3"]
    label: int


class HasImage(TypedDict):
    image: Float32[Tensor, "3 h w"]


@computed
def image(pixels: UInt8[Tensor, "h w 3"]) -> Float32[Tensor, "3 h w"]:
    return pixels.permute(2, 0, 1) / 255


@computed("image")
def square(image: Float32[Tensor, "3 h w"]) -> Float32[Tensor, "3 32 32"]:
    """The largest square in the middle, resized."""
    height, width = image.shape[1:]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    middle = image[None, :, top : top + side, left : left + side]
    resized: Tensor = nn.functional.interpolate(middle, size=32, mode="bilinear", antialias=True)
    return resized[0]


class RandomFlip(Patch[HasImage, HasImage]):
    def apply(self, sample: HasImage) -> HasImage:
        return {"image": sample["image"].flip(2) if self.rng().random() < 0.5 else sample["image"]}


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 16 * 16, 10)
        )

    def forward(
        self, image: Annotated[Float32[Tensor, "b 3 32 32"], Normalized()]
    ) -> Float32[Tensor, "b 10"]:
        logits: Tensor = self.layers(image)
        return logits


batches = MultiStagePipeline(
    [
        image,
        square,
        When(AUGMENT, RandomFlip()),
        MomentNormalization("image", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), dim=0),
    ],
    [DefaultCollator(("image", "label"))],
    input_type=Photo,
    seed=0,
)
# Leave out `square` or the normalizer, and both mypy and this line refuse the model.
classify = batches >> Classifier()


def main() -> None:
    photos = [example(Photo, sizes={"h": 48, "w": 64}), example(Photo, sizes={"h": 90, "w": 40})]
    with torch.no_grad():
        print("logits:", tuple(classify(photos).shape))


if __name__ == "__main__":
    main()
