"""Reverse edges are added and the edge list is sorted, while the weights are only doubled, so they belong
to other edges. After a report to PyTorch Geometric."""

from typing import Annotated, TypedDict

import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor, nn

from typedflow import Indexes, MultiStagePipeline, Patch
from typedflow.stages import ConcatSparseTensorCollator, SparseTensorOffsetCollator


class Graph(TypedDict):
    nodes: Float32[Tensor, "n 4"]
    edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("n")]
    weight: Float32[Tensor, "e"]


class BothWays(TypedDict):
    edge_index: Annotated[Int64[Tensor, "2 both"], Indexes("n")]
    weight: Float32[Tensor, "both"]


class UndirectedEdges(Patch[Graph, BothWays]):
    def apply(self, sample: Graph) -> BothWays:
        edges = torch.cat([sample["edge_index"], sample["edge_index"].flip(0)], dim=1)
        order = (edges[0] * len(sample["nodes"]) + edges[1]).argsort(stable=True)
        return {"edge_index": edges[:, order], "weight": sample["weight"].repeat(2)}


class UndirectedGraph(Patch[Graph, BothWays]):
    def apply(self, sample: Graph) -> BothWays:
        edges = torch.cat([sample["edge_index"], sample["edge_index"].flip(0)], dim=1)
        order = (edges[0] * len(sample["nodes"]) + edges[1]).argsort(stable=True)
        return {"edge_index": edges[:, order], "weight": sample["weight"].repeat(2)[order]}


class Convolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.message = nn.Linear(4, 8), nn.Linear(4, 8)

    def forward(
        self,
        nodes: Float[Tensor, "n 4"],
        edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("n")],
        weight: Float[Tensor, "e"],
    ) -> Float[Tensor, "n 8"]:
        senders, receivers = edge_index
        return self.own(nodes).index_add(0, receivers, self.message(nodes)[senders] * weight[:, None])


def build(undirected):
    collators = [
        ConcatSparseTensorCollator(["nodes"], create_batch_idx=True),
        ConcatSparseTensorCollator(["weight"], create_batch_idx=False),
        SparseTensorOffsetCollator("edge_index", "nodes", dim=1),
    ]
    return MultiStagePipeline([undirected], collators, input_type=Graph) >> Convolution()


def wrong():
    return build(UndirectedEdges())


def right():
    return build(UndirectedGraph())
