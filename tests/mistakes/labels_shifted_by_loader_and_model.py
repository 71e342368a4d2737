"""The labels are moved by one token during preparation and again inside the model, which so learns the
token after the next. After a report to Transformers."""

from typing import TypedDict

from jaxtyping import Float, Int64
from torch import Tensor, nn
from torch.nn import functional as F

from typedflow import MultiStagePipeline, computed
from typedflow.stages import PadCollator

VOCABULARY, IGNORE = 256, -100


class Text(TypedDict):
    input_ids: Int64[Tensor, "tokens"]


@computed("labels")
def next_tokens(input_ids: Int64[Tensor, "t"]) -> Int64[Tensor, "t"]:
    return F.pad(input_ids[1:], (0, 1), value=IGNORE)


@computed("labels")
def same_tokens(input_ids: Int64[Tensor, "t"]) -> Int64[Tensor, "t"]:
    return input_ids.clone()


class CausalModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 16)
        self.rnn = nn.GRU(16, 16, batch_first=True)
        self.head = nn.Linear(16, VOCABULARY)

    def forward(self, input_ids: Int64[Tensor, "b t"], labels: Int64[Tensor, "b t"]) -> Float[Tensor, ""]:
        logits = self.head(self.rnn(self.embed(input_ids))[0])
        return F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), ignore_index=IGNORE)


def build(label):
    collators = [PadCollator(["input_ids"], None), PadCollator(["labels"], None, value=IGNORE)]
    return MultiStagePipeline([label], collators, input_type=Text) >> CausalModel()


def wrong():
    return build(next_tokens)


def right():
    return build(same_tokens)
