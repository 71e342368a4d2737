"""Cutting a long example at its end can leave only the prompt, whose labels are all ignored, and the loss
becomes NaN. After a report to Colossal-AI."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int64, UInt8
from torch import Tensor, nn

from typedflow import MultiStagePipeline, Processor
from typedflow.stages import PadCollator

MAX_LENGTH, IGNORE = 48, -100


class Turn(TypedDict):
    prompt: UInt8[Tensor, "p"]
    answer: UInt8[Tensor, "a"]


class Example(TypedDict):
    ids: Int64[Tensor, "t"]
    labels: Int64[Tensor, "t"]


@dataclass
class Splice(Processor[Turn, Example]):
    keep: Literal["start", "end"]

    def __call__(self, sample: Turn) -> Example:
        prompt, answer = sample["prompt"].long(), sample["answer"].long()
        ids, labels = torch.cat([prompt, answer]), torch.cat([torch.full_like(prompt, IGNORE), answer])
        window = slice(MAX_LENGTH) if self.keep == "start" else slice(-MAX_LENGTH, None)
        return {"ids": ids[window], "labels": labels[window]}


class ByteModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(256, 16), nn.Linear(16, 256)
        self.recur = nn.GRU(16, 16, batch_first=True)

    def forward(self, ids: Int64[Tensor, "batch t"], labels: Int64[Tensor, "batch t"]) -> Float[Tensor, ""]:
        logits = self.head(self.recur(self.embed(ids))[0])
        return F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:], ignore_index=IGNORE)


def batches(splice):
    return MultiStagePipeline(
        [splice], [PadCollator(["ids"], "mask"), PadCollator(["labels"], None, value=IGNORE)]
    )


def wrong():
    return batches(Splice(keep="start")) >> ByteModel()


def right():
    return batches(Splice(keep="end")) >> ByteModel()
