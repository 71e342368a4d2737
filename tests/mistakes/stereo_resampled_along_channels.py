"""A resampler that works on the last axis runs before the downmix, so it shrinks the channels and the
audio keeps its old rate. After a report to MLX-VLM."""

from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Float32
from torch import Tensor

from typedflow import MultiStagePipeline, stage
from typedflow.stages import PadCollator


class Recording(TypedDict):
    audio: Float32[Tensor, "samples channels"]  # at 48 kHz


class Speech(TypedDict):
    waveform: Float32[Tensor, "frames"]  # at 16 kHz


def to_third_rate(signal: Tensor) -> Tensor:
    rows = signal.reshape(-1, 1, signal.shape[-1])
    return F.avg_pool1d(rows, 3, ceil_mode=True).reshape(*signal.shape[:-1], -1)


@stage
def resample_then_downmix(sample: Recording) -> Speech:
    return {"waveform": to_third_rate(sample["audio"]).mean(dim=1)}


@stage
def downmix_then_resample(sample: Recording) -> Speech:
    return {"waveform": to_third_rate(sample["audio"].mean(dim=1))}


def wrong():
    return MultiStagePipeline([resample_then_downmix], [PadCollator(["waveform"], "mask")])


def right():
    return MultiStagePipeline([downmix_then_resample], [PadCollator(["waveform"], "mask")])
