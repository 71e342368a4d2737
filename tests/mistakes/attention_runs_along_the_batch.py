"""An encoder layer that expects the sequence first gets the batch first, so records attend to each other
instead of to their own fields. After a report to TabFormer."""

from typing import TypedDict

from jaxtyping import Float, Int64, UInt8
from torch import Tensor, nn

from typedflow import MultiStagePipeline, computed, source


class Transaction(TypedDict):
    fields: UInt8[Tensor, "12"]


@computed
def tokens(fields: UInt8[Tensor, "t"]) -> Int64[Tensor, "t"]:
    return fields.long()


class FieldEncoder(nn.Module):
    def __init__(self, batch_first: bool):
        super().__init__()
        self.embed = nn.Embedding(256, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=batch_first)

    def forward(self, tokens: Int64[Tensor, "batch t"]) -> Float[Tensor, "batch t 16"]:
        return self.layer(self.embed(tokens))


def wrong():
    return MultiStagePipeline([source(Transaction) >> tokens]) >> FieldEncoder(batch_first=False)


def right():
    return MultiStagePipeline([source(Transaction) >> tokens]) >> FieldEncoder(batch_first=True)
