"""Removing isolated nodes leaves the stored node count as it was, so batching shifts the edges of later
graphs too far. After a report to PyTorch Geometric."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import Collator, Indexes, MultiStagePipeline, stage


class Graph(TypedDict):
    x: Float32[Tensor, "n 4"]
    edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("n")]
    num_nodes: int


class Pruned(TypedDict):
    x: Float32[Tensor, "kept 4"]
    edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("kept")]
    num_nodes: int


class Batch(TypedDict):
    x: Float32[Tensor, "nodes 4"]
    edge_index: Annotated[Int64[Tensor, "2 edges"], Indexes("nodes")]


@stage
def prune_keeping_count(graph: Graph) -> Pruned:
    used, edges = graph["edge_index"].unique(return_inverse=True)
    return {"x": graph["x"][used], "edge_index": edges, "num_nodes": graph["num_nodes"]}


@stage
def prune(graph: Graph) -> Pruned:
    used, edges = graph["edge_index"].unique(return_inverse=True)
    return {"x": graph["x"][used], "edge_index": edges, "num_nodes": len(used)}


class Union(Collator[Graph, Batch]):
    def __call__(self, samples: Sequence[Graph]) -> Batch:
        edges, start = [], 0
        for graph in samples:
            edges.append(graph["edge_index"] + start)
            start += graph["num_nodes"]
        return {"x": torch.cat([graph["x"] for graph in samples]), "edge_index": torch.cat(edges, dim=1)}


def wrong():
    return MultiStagePipeline([prune_keeping_count], [Union()])


def right():
    return MultiStagePipeline([prune], [Union()])
