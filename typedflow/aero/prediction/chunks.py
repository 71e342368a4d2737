"""Cutting the point sets that carry the targets into chunks, which between them hold every row once."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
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

_IDLE_QUERIES = 16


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
        if first >= self.count and self.points.role == "query":
            # Queries do not affect each other, so a few will do.
            self.sizes = [min(self.size, _IDLE_QUERIES)]
            self._start, self._end = 0, self.sizes[0]
            self.current = slice(self._start, self._end)
            return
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

    def space(self, whole: Tensor) -> Tensor:
        """Room for values at the current rows: their own places in `whole`, where those are in one piece."""
        return (
            whole[self.current]
            if isinstance(self.current, slice)
            else whole.new_empty(len(self.current), whole.shape[1])
        )

    def put(self, values: Tensor, whole: Tensor) -> None:
        """Write values for the current rows to their places among all rows."""
        if not isinstance(self.current, slice):
            whole.index_copy_(0, torch.from_numpy(self.current[: self.distinct]), values[: self.distinct])
        elif values.data_ptr() != whole[self.current].data_ptr():
            whole[self.current] = values

    def taken(self, record: AnyRecord, keys: Collection[str]) -> dict[str, Any]:
        if isinstance(self.current, slice):
            return {key: record[key][self.current] for key in keys}
        return gather(record, keys, self.current)


_picked = ContextVar[tuple[Mapping[str, Chunks], Collection[str]]]("picked")


@contextmanager
def picking(chunks: Mapping[str, Chunks], empty: Collection[str]) -> Iterator[None]:
    """Tell the pickers of each domain's chunks, and of the keys that stand there without rows."""
    token = _picked.set((chunks, empty))
    try:
        yield
    finally:
        _picked.reset(token)


class ChunkPicker(KeyStage[()]):
    """Takes the current rows of each domain's `keys`, in place of a draw."""

    def __init__(self, keys: Mapping[str, Sequence[str]]) -> None:
        super().__init__(name="Chunks")
        self.keys = keys

    def __call__(self, sample: AnyRecord, /) -> Any:
        picked, (domains, empty) = dict(sample), _picked.get()
        for domain, chunks in domains.items():
            present = [key for key in self.keys[domain] if key not in empty]
            if (rows := shared_rows(sample, present)) != chunks.rows:
                raise failure(
                    f"a stage before this one left {rows} of {chunks.rows} rows, but all must be predicted."
                )
            picked.update(chunks.taken(sample, present))
        return picked

    def part_of(self, case: AnyRecord) -> AnyRecord:
        """The positions and the targets that a case, under its own keys, has at the current rows."""
        part = dict(case)
        for domain, chunks in _picked.get()[0].items():
            part.update(chunks.taken(case, case.keys() & {f"{domain}_position", *chunks.points.outputs}))
        return part

    def _declared_contract(self) -> Contract:
        return Edits(tuple(Filters(tuple(keys), None) for keys in self.keys.values()))


def _spreading_stride(rows: int) -> int:
    """A step that visits every row once, and spreads any run of visits evenly."""
    stride = round(rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, rows) != 1:
        stride += 1
    return stride
