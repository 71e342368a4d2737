"""Edges between the points of one set."""

from typing import Any, Literal

import numpy as np
import torch

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.data.nearby import nearest_others
from typedflow.schema.effects import Connects, Default, OnTensors
from typedflow.schema.wording import quoted
from typedflow.stages.keys import with_new_keys
from typedflow.stages.rows import tensor_at
from typedflow.support.numbers import whole_number


class KNearestNeighbors(
    KeyStage[Connects[Literal["item"], Literal["k"], Default[Literal["key"], Literal["edge_index"]]]],
    OnTensors,
):
    """Adds edges to each point from its `k` nearest neighbours.

    The edges are int64, of shape `[2, rows * k]`. Row 0 holds the neighbours, nearest first, and row 1 the
    points, as PyTorch Geometric has it. They index the rows of `item`, so draw before this stage.
    `SparseTensorOffsetCollator(key, item, dim=1)` batches them.

    Args:
        item: The key of the positions, `[rows, coordinates]`.
        k: The number of neighbours. A point is not its own neighbour.
        key: The key of the edges.
        name: The stage's name.

    >>> KNearestNeighbors("x", 1)({"x": torch.tensor([[0.0], [1.0], [3.0]])})["edge_index"].tolist()
    [[1, 0, 1], [0, 1, 2]]
    """

    def __init__(self, item: str, k: int, key: str = "edge_index", *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.item = item
        self.k = whole_number("k", k, 1)
        self.key = key
        self._check_wiring()

    def __call__(self, sample: AnyRecord, /) -> Any:
        positions, item, k = tensor_at(sample, self.item), quoted(self.item), self.k
        if positions.dim() != 2 or not positions.shape[1]:
            raise failure(f"{item} has the shape {list(positions.shape)}, but must be [rows, coordinates].")
        if len(positions) <= k:
            raise failure(f"{k} neighbours need {k + 1} points, but {item} has {len(positions)} rows.")
        points = positions.detach().cpu().double().numpy()
        if not np.isfinite(points).all():
            raise failure(f"{item} holds NaN or infinity, so its points have no neighbours.")
        rows = np.arange(len(points), dtype=np.int64)
        edges = torch.from_numpy(np.stack([nearest_others(points, k).ravel(), rows.repeat(k)]))
        return with_new_keys(sample, {self.key: edges.to(positions.device)})
