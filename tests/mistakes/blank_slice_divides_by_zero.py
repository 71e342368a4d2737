"""Each slice of a scan is stretched by its own range of intensities, which is zero for a slice of pure
air and fills the network with NaN. After a report to InVesalius."""

from typing import TypedDict

from jaxtyping import Float, Float32, Int16
from torch import Tensor, nn

from typedflow import MultiStagePipeline, computed, source


class Slice(TypedDict):
    scan: Int16[Tensor, "1 32 32"]


@computed("scan")
def stretch_unguarded(scan: Int16[Tensor, "1 h w"]) -> Float32[Tensor, "1 h w"]:
    shifted = scan.float() - scan.min()
    return shifted / shifted.max()


@computed("scan")
def stretch(scan: Int16[Tensor, "1 h w"]) -> Float32[Tensor, "1 h w"]:
    shifted = scan.float() - scan.min()
    return shifted / shifted.max().clamp(min=1)


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 2, 1)
        )

    def forward(self, scan: Float[Tensor, "batch 1 h w"]) -> Float[Tensor, "batch 2 h w"]:
        return self.layers(scan)


def wrong():
    return MultiStagePipeline([source(Slice) >> stretch_unguarded]) >> Segmenter()


def right():
    return MultiStagePipeline([source(Slice) >> stretch]) >> Segmenter()
