"""The mel stage is not told that the audio has 24 kHz, so it lays its filters out for its default of 16
kHz. After a report to StarGANv2-VC."""

from dataclasses import dataclass
from typing import TypedDict

import torch
from jaxtyping import Float32
from torch import Tensor

from typedflow import MultiStagePipeline, Patch
from typedflow.stages import PadCollator

RATE = 24_000


class Speech(TypedDict):
    wave: Float32[Tensor, "samples"]  # at RATE


class Features(TypedDict):
    mel: Float32[Tensor, "frames {self.bands}"]


@dataclass
class LogMel(Patch[Speech, Features]):
    bands: int
    sample_rate: int = 16_000

    def apply(self, sample: Speech) -> Features:
        window = torch.hann_window(512)
        wave = sample["wave"]
        spectrum = torch.stft(wave, 512, 128, window=window, pad_mode="constant", return_complex=True)
        pitch = 1127 * torch.log1p(torch.linspace(0, self.sample_rate / 2, 257) / 700)
        step = pitch[-1] / (self.bands + 1)
        centres = step * torch.arange(1, self.bands + 1)
        filters = (1 - (pitch[:, None] - centres).abs() / step).clamp(min=0)
        return {"mel": (spectrum.abs().square().T @ filters + 1e-5).log()}


def build(features):
    return MultiStagePipeline([features], [PadCollator(["mel"], "mask")], input_type=Speech)


def wrong():
    return build(LogMel(40))


def right():
    return build(LogMel(40, sample_rate=RATE))
