"""Cutting the point sets that carry the targets into chunks, which between them hold every row once."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedflow.aero.point_sets import PointSet
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract
from typedflow.schema.effects import Filters
from typedflow.stages.rows import Rows, gather, shared_rows


class Chunks:
    """The chunks of one point set. One that is smaller than `least` is filled up with repeats."""

    def __init__(self, points: PointSet, rows: int, size: int, least: int = 0) -> None:
        self.points, self.rows, self.size, self.least = points, rows, size, least
        self.count = math.ceil(rows / size)
        # Neighbours in a file are neighbours in space, but a model's inputs should cover the whole mesh.
        self._stride = _spreading_stride(rows) if points.role == "input" and self.count > 1 else 1
        self.current: slice | Rows = slice(0, 0)
        self.sizes: list[int] = []
        self._start = self._end = 0

    def select(self, first: int, stop: int) -> None:
        """Make these chunks the current rows. A set that is done goes round, as the model needs its keys."""
        numbers = range(first, stop) if first < self.count else [first % self.count]
        self.sizes = [max(min(self.size, self.rows - number * self.size), self.least) for number in numbers]
        start, end = numbers[0] * self.size, min((numbers[-1] + 1) * self.size, self.rows)
        self._start, self._end = start, end
        if self._stride == 1 and end - start >= self.least:
            self.current = slice(start, end)
        else:
            self.current = np.resize(
                np.arange(start, end, dtype=np.int64) * self._stride % self.rows, sum(self.sizes)
            )

    @property
    def distinct(self) -> int:
        """How many rows are current, not counting repeats."""
        return self._end - self._start

    @property
    def batch_keys(self) -> tuple[str, ...]:
        """The keys that a batch has on these rows."""
        points = self.points
        return (
            points.position_key,
            points.packed_key,
            *(f"{key}_target" for key in points.outputs),
            *points.auxiliary,
        )

    def put(self, values: Tensor, into: Tensor) -> None:
        """Write values for the current rows to their places among all rows."""
        if isinstance(self.current, slice):
            into[self.current] = values
        else:
            into.index_copy_(0, torch.from_numpy(self.current[: self.distinct]), values[: self.distinct])

    def taken(self, record: AnyRecord, keys: Collection[str]) -> dict[str, Any]:
        if isinstance(self.current, slice):
            return {key: record[key][self.current] for key in keys}
        return gather(record, keys, self.current)


class ChunkPicker(KeyStage[()]):
    """Takes the current rows of each set's keys. It belongs to one call of `predict`."""

    def __init__(self, keys: Mapping[Chunks, Sequence[str]]) -> None:
        super().__init__(name="Chunks")
        self.keys = keys
        # Targets that the case lacks, and that stand there without rows.
        self.empty: Collection[str] = ()

    def __call__(self, sample: AnyRecord, /) -> Any:
        picked = dict(sample)
        for chunks, keys in self.keys.items():
            present = [key for key in keys if key not in self.empty]
            if (rows := shared_rows(sample, present)) != chunks.rows:
                raise failure(
                    f"a stage before this one left {rows} of {chunks.rows} rows, but all must be predicted."
                )
            picked.update(chunks.taken(sample, present))
        return picked

    def _declared_contract(self) -> Contract:
        return Edits(tuple(Filters(tuple(keys), None) for keys in self.keys.values()))


def _spreading_stride(rows: int) -> int:
    """A step that visits every row once, and spreads any run of visits evenly."""
    stride = round(rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, rows) != 1:
        stride += 1
    return stride
