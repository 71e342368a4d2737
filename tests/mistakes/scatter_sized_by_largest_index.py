"""Messages are pooled into as many rows as the largest receiver suggests, which is too few when the
batch's last nodes have no edges. After a report to PyTorch Geometric."""

from typing import Annotated, TypedDict

import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor, nn

from typedflow import Indexes, MultiStagePipeline, source
from typedflow.stages import ConcatSparseTensorCollator, SparseTensorOffsetCollator


class Graph(TypedDict):
    node: Float32[Tensor, "n 6"]
    edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("n")]


class EdgeConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.message, self.update = nn.Linear(6, 8), nn.Linear(14, 8)

    def rows(self, node: Tensor, receiver: Tensor) -> int:
        return len(node)

    def forward(self, node: Float[Tensor, "n 6"], edge_index: Int64[Tensor, "2 e"]) -> Float[Tensor, "n 8"]:
        sender, receiver = edge_index
        messages = self.message(node[sender] - node[receiver]).relu()
        pooled = messages.new_zeros(self.rows(node, receiver), 8).index_add(0, receiver, messages)
        return self.update(torch.cat([node, pooled], dim=1))


class InferringEdgeConv(EdgeConv):
    def rows(self, node: Tensor, receiver: Tensor) -> int:
        return int(receiver.max()) + 1


def batches():
    return MultiStagePipeline(
        [source(Graph)],
        [ConcatSparseTensorCollator(["node"]), SparseTensorOffsetCollator("edge_index", "node", dim=1)],
    )


def wrong():
    return batches() >> InferringEdgeConv()


def right():
    return batches() >> EdgeConv()
