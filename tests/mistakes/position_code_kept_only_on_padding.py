"""The positional code is multiplied by the mask that is true on padding, so real phonemes get no position
at all. After a report to SpeechBrain."""

from typing import TypedDict

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor, nn

from typedflow import MultiStagePipeline, source
from typedflow.stages import PadCollator


class Utterance(TypedDict):
    phonemes: UInt8[Tensor, "t"]


class PhonemeEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(256, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def positioned(self, padding: Tensor) -> Tensor:
        return ~padding

    def forward(
        self, phonemes: UInt8[Tensor, "batch t"], mask: Bool[Tensor, "batch t"]
    ) -> Float[Tensor, "batch t 16"]:
        padding = ~mask
        angles = torch.arange(mask.shape[1])[:, None] * torch.logspace(0, -3, 8)
        code = torch.cat([angles.sin(), angles.cos()], dim=1) * self.positioned(padding)[..., None]
        return self.layer(self.embed(phonemes.long()) + code, src_key_padding_mask=padding)


class InvertedPhonemeEncoder(PhonemeEncoder):
    def positioned(self, padding: Tensor) -> Tensor:
        return padding


def batches():
    return MultiStagePipeline([source(Utterance)], [PadCollator(["phonemes"], "mask")])


def wrong():
    return batches() >> InvertedPhonemeEncoder()


def right():
    return batches() >> PhonemeEncoder()
