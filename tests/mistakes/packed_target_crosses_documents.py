"""Targets are shifted after the documents are packed into one row, so each document's last token is asked
to predict the first of the next. After a report to torchtune."""

from typing import TypedDict

import torch
from jaxtyping import Int64
from torch import Tensor
from torch.nn import functional as F

from typedflow import Collator, MultiStagePipeline

IGNORE = -100


class Document(TypedDict):
    tokens: Int64[Tensor, "length"]


class Pack(TypedDict):
    tokens: Int64[Tensor, "total"]
    positions: Int64[Tensor, "total"]
    targets: Int64[Tensor, "total"]


def shifted(tokens: Tensor) -> Tensor:
    return F.pad(tokens[1:], (0, 1), value=IGNORE)


class PackThenShift(Collator[Document, Pack]):
    def __call__(self, samples: list[Document]) -> Pack:
        parts = [sample["tokens"] for sample in samples]
        return {
            "tokens": torch.cat(parts),
            "positions": torch.cat([torch.arange(len(part)) for part in parts]),
            "targets": shifted(torch.cat(parts)),
        }


class ShiftThenPack(Collator[Document, Pack]):
    def __call__(self, samples: list[Document]) -> Pack:
        parts = [sample["tokens"] for sample in samples]
        return {
            "tokens": torch.cat(parts),
            "positions": torch.cat([torch.arange(len(part)) for part in parts]),
            "targets": torch.cat([shifted(part) for part in parts]),
        }


def wrong():
    return MultiStagePipeline([], [PackThenShift()], input_type=Document)


def right():
    return MultiStagePipeline([], [ShiftThenPack()], input_type=Document)
