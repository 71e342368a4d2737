"""The room for a random crop is computed with the wrong sign, so every crop is the clip's beginning.
After a report to BYOL-A."""

from dataclasses import dataclass
from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, Processor


class Clip(TypedDict):
    waveform: Float32[Tensor, "samples"]


class Window(TypedDict):
    waveform: Float32[Tensor, "{self.length}"]


@dataclass
class RandomCrop(Processor[Clip, Window]):
    length: int

    def room(self, samples: int) -> int:
        return samples - self.length

    def __call__(self, sample: Clip) -> Window:
        waveform = F.pad(sample["waveform"], (0, max(0, self.length - len(sample["waveform"]))))
        room = self.room(len(waveform))
        start = int(self.rng().integers(room + 1)) if room > 0 else 0
        return {"waveform": waveform[start : start + self.length]}


class BackwardsRandomCrop(RandomCrop):
    def room(self, samples: int) -> int:
        return self.length - samples


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(1, 8, 16, stride=8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1)
        )

    def forward(self, waveform: Float[Tensor, "batch samples"]) -> Float[Tensor, "batch 8"]:
        return self.layers(waveform[:, None]).mean(dim=2)


def wrong():
    return MultiStagePipeline([BackwardsRandomCrop(400)]) >> Encoder()


def right():
    return MultiStagePipeline([RandomCrop(400)]) >> Encoder()
