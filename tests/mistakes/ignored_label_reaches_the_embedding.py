"""Decoder inputs are made from labels that were padded with -100, so the embedding fails once the targets
of a batch differ enough in length. After a report to Transformers."""

from typing import TypedDict

from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn
from torch.nn import functional as F

from typedflow import MultiStagePipeline, computed
from typedflow.stages import PadCollator

VOCABULARY, PAD, START, IGNORE = 256, 0, 1, -100


class Pair(TypedDict):
    input_ids: Int64[Tensor, "source_tokens"]
    labels: Int64[Tensor, "target_tokens"]


@computed("decoder_ids")
def shift_only(labels: Int64[Tensor, "b t"]) -> Int64[Tensor, "b t"]:
    return F.pad(labels[:, :-1], (1, 0), value=START)


@computed("decoder_ids")
def shift_and_unmask(labels: Int64[Tensor, "b t"]) -> Int64[Tensor, "b t"]:
    ids = F.pad(labels[:, :-1], (1, 0), value=START)
    return ids.masked_fill(ids == IGNORE, PAD)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 16, padding_idx=PAD)
        self.decoder = nn.GRU(16, 16, batch_first=True)
        self.head = nn.Linear(16, VOCABULARY)

    def forward(
        self,
        input_ids: Int64[Tensor, "b s"],
        mask: Bool[Tensor, "b s"],
        decoder_ids: Int64[Tensor, "b t"],
        labels: Int64[Tensor, "b t"],
    ) -> Float[Tensor, ""]:
        context = (self.embed(input_ids) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        states, _ = self.decoder(self.embed(decoder_ids), context[None])
        return F.cross_entropy(self.head(states).transpose(1, 2), labels, ignore_index=IGNORE)


def build(shift):
    collators = [PadCollator(["input_ids"], "mask", value=PAD), PadCollator(["labels"], None, value=IGNORE)]
    return MultiStagePipeline([], collators, [shift], input_type=Pair) >> Translator()


def wrong():
    return build(shift_only)


def right():
    return build(shift_and_unmask)
