"""Joining the edges of a batch's graphs, and giving them their features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyCollator
from typedflow.core.runtime.call import failure
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.axes import Axis, fixed
from typedflow.schema.contracts import Gathers
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Offsets
from typedflow.schema.nodes import Array, Record
from typedflow.schema.records import tensors_at
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import edges_key
from typedflow.stages.rows import form_at, tensor_at
from typedflow.surrogate.graph.sample_edges import edges_at
from typedflow.surrogate.missing import Missing
from typedflow.surrogate.point_sets import edge_features_key

# Edges at a time, so that the temporaries stay in the processor's cache.
_PIECE = 8192


class EdgeCollator(KeyCollator[()]):
    """Joins the samples' edges in the batch's row numbers, and makes their features of the positions."""

    writes_through_torch_only = True

    def __init__(self, domain: str) -> None:
        super().__init__()
        self.domain = domain

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        key, positions = (
            edges_key(self.domain),
            [tensor_at(each, f"{self.domain}_position") for each in samples],
        )
        joined = np.empty((2, sum(form_at(each, key).shape[1] for each in samples)), np.int64)
        rows = start = 0
        for sample, points in zip(samples, positions, strict=True):
            own = edges_at(sample, key)
            # As unsigned, a negative number is too large.
            if own.view(np.uint64).max(initial=0) >= len(points):
                raise failure(
                    f"{quoted(key)} names a row beyond the {len(points)} of its sample. A stage that takes "
                    'rows away must be a typedflow.Select among the config\'s "transforms".'
                )
            np.add(own, rows, out=joined[:, start : start + own.shape[1]])
            rows, start = rows + len(points), start + own.shape[1]
        edges = torch.from_numpy(joined).to(positions[0].device)
        return {key: edges, edge_features_key(self.domain): edge_features(torch.cat(positions), edges)}

    def _declared_contract(self) -> Contract:
        key, position = edges_key(self.domain), f"{self.domain}_position"
        return Gathers((_JoinsEdges(key, position, 1, edge_features_key(self.domain)),), on_tensors=True)


def edge_features(positions: Tensor, edges: Tensor) -> Tensor:
    """For each edge, the position of its row 0 less that of its row 1, and then the length of that."""
    points, ends = as_ndarray(positions), as_ndarray(edges)
    if points is not None and ends is not None:
        return torch.from_numpy(_features_by_numpy(points, ends))
    first, second = positions[edges.to(positions.device)]
    return torch.cat([first - second, (first - second).norm(dim=1, keepdim=True)], dim=1)


def with_physical_edge_features(values: dict[str, Any], domain: str) -> dict[str, Any]:
    """For `inverse`: the values, with the edges' features made again from the undone positions."""
    key, needed = edge_features_key(domain), (f"{domain}_position", edges_key(domain))
    if not isinstance(values.get(key), Tensor):
        return values
    positions, edges = map(values.get, needed)
    if type(positions) is Tensor and isinstance(edges, Tensor) and edges.le(len(positions) - 1).all():
        return values | {key: edge_features(positions, edges)}
    reason = f"To undo {quoted(key)}, `inverse` needs {listed(needed)} as the batch has them."
    return values | {key: Missing.of(values[key], key, reason)}


def _features_by_numpy(points: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
    """Points as wide as the features are gathered and subtracted in place, three times as fast as torch."""
    width = points.shape[1] + 1
    wide, ones = np.zeros((len(points), width), points.dtype), np.ones(width, points.dtype)
    for column in range(width - 1):
        wide[:, column] = points[:, column]
    features = np.empty((edges.shape[1], width), points.dtype)
    for start in range(0, len(features), _PIECE):
        (first, second), piece = edges[:, start : start + _PIECE], features[start : start + _PIECE]
        # The rows have been checked, and clipping is cheaper than checking again.
        wide.take(first, 0, piece, "clip")
        piece -= (spare := wide.take(second, 0, None, "clip"))
        piece[:, -1] = np.sqrt(np.square(piece, spare) @ ones)
    return features


@dataclass(frozen=True)
class _JoinsEdges(Offsets[Any, Any]):
    features: str = ""

    def apply(self, record: Record, edge: Edge) -> Record:
        part = super().apply(record, edge)
        edges = part.fields[self.item]
        points = tensors_at(record, [self.rows_of], replace(edge, unverified=[]))[self.rows_of]
        assert isinstance(edges, Array)
        width = points.shape[-1].size if points.shape else None
        shape = edges.shape[-1] if edges.shape else Axis(), Axis() if width is None else fixed(width + 1)
        return part.edited({self.features: points.changed(shape=shape, kind=None, columns=None)})
