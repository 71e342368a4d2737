"""Where a graph's stages stand among those of a plan."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from typedflow.core.kinds import Collator, Processor
from typedflow.data.config.structure import Neighbours
from typedflow.stages import ConcatSparseTensorCollator
from typedflow.stages.frames import InSpace
from typedflow.surrogate.draws import Draw
from typedflow.surrogate.graph.connecting import MeshEdges, NeighbourEdges
from typedflow.surrogate.graph.joining import EdgeCollator
from typedflow.surrogate.point_sets import PointSet
from typedflow.surrogate.steps import Placement


def with_edges_made(
    reading: Sequence[Processor[Any, Any]], graph: PointSet, draws: Mapping[str, Draw], placement: Placement
) -> list[Processor[Any, Any]]:
    """The stages that read and name the drawn rows, with the one that makes their edges put among them."""
    is_whole = graph.count == "all"
    if not isinstance(graph.edges, Neighbours):
        return [MeshEdges(graph.domain, draws[graph.draw], is_whole), *reading]
    # Turns, mirrors and shifts keep all distances. Before them, a case has the same edges in every epoch.
    at = len(reading)
    for step in reversed(placement.waiting):
        if not (step.is_augmentation and isinstance(step.stage, InSpace)):
            break
        at = reading.index(step.stage)
    return [*reading[:at], NeighbourEdges(graph.domain, graph.edges, is_whole), *reading[at:]]


def graph_collators(graph: PointSet, keys: Sequence[str]) -> Iterator[Collator[Any, Any]]:
    """For the positions, the other `keys` on the graph's rows, and the edges."""
    assert graph.cloud is not None
    yield ConcatSparseTensorCollator((graph.position_key, *keys), True, graph.cloud.batch_idx_key)
    yield EdgeCollator(graph.domain)
