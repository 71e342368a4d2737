"""A layer norm over the whole shape standardizes all utterances together, so a loud one changes the scale
of the others. After a report to SpeechBrain."""

from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, computed, source
from typedflow.stages import DefaultCollator


class Utterance(TypedDict):
    wav: Float32[Tensor, "800"]


@computed("wav")
def standardize_all(wav: Float32[Tensor, "batch samples"]) -> Float32[Tensor, "batch samples"]:
    return F.layer_norm(wav, wav.shape)


@computed("wav")
def standardize_each(wav: Float32[Tensor, "batch samples"]) -> Float32[Tensor, "batch samples"]:
    return F.layer_norm(wav, wav.shape[1:])


class Frontend(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(1, 8, 10, stride=5), nn.GELU(), nn.Conv1d(8, 8, 3, stride=2))

    def forward(self, wav: Float[Tensor, "batch samples"]) -> Float[Tensor, "batch frames 8"]:
        return self.layers(wav[:, None]).transpose(1, 2)


def wrong():
    return (
        MultiStagePipeline([source(Utterance)], [DefaultCollator(["wav"])], [standardize_all]) >> Frontend()
    )


def right():
    return (
        MultiStagePipeline([source(Utterance)], [DefaultCollator(["wav"])], [standardize_each]) >> Frontend()
    )
