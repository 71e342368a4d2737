"""An augmentation written for sixteen-bit audio casts its mixture to integers although the audio lies
between -1 and 1, which leaves silence. After a report to Ego4D TalkNet."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float32
from torch import Tensor

from typedflow import Patch, source


class Pair(TypedDict):
    speech: Float32[np.ndarray, "samples"]  # between -1 and 1
    noise: Float32[np.ndarray, "noise_samples"]


class Mixed(TypedDict):
    waveform: Float32[Tensor, "samples"]


@dataclass
class Overlap(Patch[Pair, Mixed]):
    dtype: str
    augments = True

    def apply(self, sample: Pair) -> Mixed:
        speech = sample["speech"]
        noise = np.resize(sample["noise"], len(speech))
        ratio = 10 ** (self.rng().uniform(0, 15) / 10)
        gain = np.sqrt(np.mean(speech**2) / (ratio * np.mean(noise**2) + 1e-8))
        mixture = (speech + gain * noise).astype(self.dtype)
        return {"waveform": torch.from_numpy(mixture).float()}


def wrong():
    return source(Pair) >> Overlap("int16")


def right():
    return source(Pair) >> Overlap("float32")
