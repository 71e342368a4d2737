"""The batch is sorted by length for packing, and the final hidden state is never put back, so predictions
belong to other sentences. After a report to text_classification."""

from typing import TypedDict

from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from typedflow import MultiStagePipeline
from typedflow.stages import DefaultCollator, PadCollator


class Sentence(TypedDict):
    ids: Int64[Tensor, "tokens"]
    label: int


class Classifier(nn.Module):
    def __init__(self, restore_order: bool):
        super().__init__()
        self.restore_order = restore_order
        self.embed = nn.Embedding(256, 16)
        self.rnn = nn.GRU(16, 16, batch_first=True)
        self.head = nn.Linear(16, 4)

    def forward(self, ids: Int64[Tensor, "b t"], mask: Bool[Tensor, "b t"]) -> Float[Tensor, "b 4"]:
        lengths, order = mask.sum(dim=1).sort(descending=True, stable=True)
        packed = pack_padded_sequence(self.embed(ids[order]), lengths.cpu(), batch_first=True)
        state = self.rnn(packed)[1][-1]
        if self.restore_order:
            state = state[order.argsort()]
        return self.head(state)


def batches():
    collators = [PadCollator(["ids"], "mask"), DefaultCollator(["label"])]
    return MultiStagePipeline([], collators, input_type=Sentence)


def wrong():
    return batches() >> Classifier(restore_order=False)


def right():
    return batches() >> Classifier(restore_order=True)
