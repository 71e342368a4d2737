"""Positions are counted from the edge of a left-padded batch, so a prompt's result depends on the longest
prompt beside it. After a report to OpenRLHF."""

from collections.abc import Sequence
from typing import TypedDict

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int64, UInt8
from torch import Tensor, nn

from typedflow import Collator, MultiStagePipeline, computed, source


class Prompt(TypedDict):
    ids: UInt8[Tensor, "t"]


class Padded(TypedDict):
    ids: Int64[Tensor, "batch longest"]
    mask: Bool[Tensor, "batch longest"]


class PadLeft(Collator[Prompt, Padded]):
    def __call__(self, samples: Sequence[Prompt]) -> Padded:
        lengths = torch.tensor([len(sample["ids"]) for sample in samples])
        longest = int(lengths.max())
        ids = [F.pad(sample["ids"].long(), (longest - len(sample["ids"]), 0)) for sample in samples]
        return {"ids": torch.stack(ids), "mask": torch.arange(longest) >= longest - lengths[:, None]}


@computed("positions")
def count_columns(mask: Bool[Tensor, "batch t"]) -> Int64[Tensor, "batch t"]:
    return torch.arange(mask.shape[1]).repeat(len(mask), 1)


@computed("positions")
def count_tokens(mask: Bool[Tensor, "batch t"]) -> Int64[Tensor, "batch t"]:
    return (mask.cumsum(dim=1) - 1).clamp(min=0)


class NextByte(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.place = nn.Embedding(256, 16), nn.Embedding(2048, 16)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.head = nn.Linear(16, 256)

    def forward(
        self, ids: Int64[Tensor, "b t"], positions: Int64[Tensor, "b t"], mask: Bool[Tensor, "b t"]
    ) -> Float[Tensor, "b 256"]:
        hidden = self.token(ids) + self.place(positions)
        last, _ = self.attention(hidden[:, -1:], hidden, hidden, key_padding_mask=~mask)
        return self.head(last[:, 0])


def wrong():
    return MultiStagePipeline([source(Prompt)], [PadLeft()], [count_columns]) >> NextByte()


def right():
    return MultiStagePipeline([source(Prompt)], [PadLeft()], [count_tokens]) >> NextByte()
