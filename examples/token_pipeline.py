"""Token sequences of any length to padded batches, and a language model's loss on them.

typedflow check examples/token_pipeline.py examples/token_pipeline.py:loss --strict --run
python examples/token_pipeline.py
"""

from typing import TypedDict

import torch
from jaxtyping import Bool, Float32, Int64
from torch import Tensor, nn

from typedflow import MultiStagePipeline, computed
from typedflow.stages import PadCollator

VOCABULARY = 100
START, END = 1, 2


class Text(TypedDict):
    ids: Int64[Tensor, "t"]


@computed
def inputs(ids: Int64[Tensor, "t"]) -> Int64[Tensor, "t+1"]:
    return nn.functional.pad(ids, (1, 0), value=START)


@computed
def labels(ids: Int64[Tensor, "t"]) -> Int64[Tensor, "t+1"]:
    return nn.functional.pad(ids, (0, 1), value=END)


class NextTokenLoss(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.recurrent = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, VOCABULARY)

    def forward(
        self, inputs: Int64[Tensor, "b t"], labels: Int64[Tensor, "b t"], mask: Bool[Tensor, "b t"]
    ) -> Float32[Tensor, ""]:
        states, _ = self.recurrent(self.embedding(inputs))
        return nn.functional.cross_entropy(self.head(states[mask]), labels[mask])


batches = MultiStagePipeline([inputs, labels], [PadCollator(("inputs", "labels"), "mask")], input_type=Text)
# Pad "ids" in place of "labels", and the lengths t and t+1 no longer fit one axis.
loss = batches >> NextTokenLoss()


def main() -> None:
    texts: list[Text] = [{"ids": torch.tensor([5, 6, 7])}, {"ids": torch.tensor([8])}]
    print("labels:", batches(texts)["labels"].tolist())
    print(f"loss: {loss(texts):.1f}")


if __name__ == "__main__":
    main()
