"""Functional dropout is not told the module's mode, so a molecule's score is still random in evaluation.
After a report to DeepChem."""

from typing import TypedDict

import torch.nn.functional as F
from jaxtyping import Bool, Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, computed, source


class Molecule(TypedDict):
    fingerprint: Bool[Tensor, "64"]


@computed
def bits(fingerprint: Bool[Tensor, "d"]) -> Float32[Tensor, "d"]:
    return fingerprint.float()


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(64, 32), nn.Linear(32, 1)

    def drop(self, hidden: Tensor) -> Tensor:
        return F.dropout(hidden, p=0.3, training=self.training)

    def forward(self, bits: Float[Tensor, "batch 64"]) -> Float[Tensor, "batch 1"]:
        return 1 + 4 * self.out(self.drop(self.hidden(bits).relu())).sigmoid()


class AlwaysDroppingScorer(Scorer):
    def drop(self, hidden: Tensor) -> Tensor:
        return F.dropout(hidden, p=0.3)


def wrong():
    return MultiStagePipeline([source(Molecule) >> bits]) >> AlwaysDroppingScorer().eval()


def right():
    return MultiStagePipeline([source(Molecule) >> bits]) >> Scorer().eval()
