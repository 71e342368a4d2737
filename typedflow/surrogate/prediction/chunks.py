"""Cutting the point sets that carry the targets into chunks, which between them hold every row."""

import math

import numpy as np
import torch
from torch import Tensor

from typedflow.stages.rows import Rows
from typedflow.surrogate.point_sets import PointSet

_IDLE_QUERIES = 16


class Chunks:
    """The chunks of one point set. One that has fewer than `least` rows is filled up with the next rows.

    All have `size` rows but the last, which takes the rest, unless they are `even`.
    """

    def __init__(self, points: PointSet, rows: int, size: int, least: int = 0, even: bool = False) -> None:
        self.points, self.rows, self.size, self.least = points, rows, size, least
        self.count = math.ceil(rows / size)
        self._starts = [*(at * rows // self.count if even else at * size for at in range(self.count)), rows]
        # Neighbours in a file are neighbours in space, but a model's inputs should cover the whole mesh.
        self._stride = _spreading_stride(rows) if points.role == "input" and self.count > 1 else 1
        # Evenly spread rows would have other neighbours than those of a draw.
        self._order = np.random.default_rng(0).permutation(rows) if points.edges and self.count > 1 else None
        self.current: slice | Rows = slice(0, 0)
        # The rows of each current chunk, and how many of those are new.
        self.sizes: list[int] = []
        self.fresh: list[int] = []

    def select(self, first: int, stop: int) -> None:
        """Make these chunks the current rows. A set that is done starts over, as the model needs its keys."""
        if first >= self.count and self.points.role == "query":
            # Queries do not affect each other, so a few will do.
            self.sizes = [min(self.size, _IDLE_QUERIES)]
            self.current = slice(0, self.sizes[0])
            return
        numbers = range(first, stop) if first < self.count else [first % self.count]
        self.fresh = [self._starts[number + 1] - self._starts[number] for number in numbers]
        self.sizes = [max(each, self.least) for each in self.fresh]
        start = self._starts[numbers[0]]
        end = start + sum(self.sizes)
        if self._order is not None:
            self.current = self._order[np.arange(start, end) % self.rows]
        elif self._stride == 1 and end <= self.rows:
            self.current = slice(start, end)
        else:
            self.current = np.arange(start, end, dtype=np.int64) * self._stride % self.rows

    def space(self, whole: Tensor, rows: int) -> Tensor:
        """Room for values at the current rows: their own places in `whole`, where those are in one piece."""
        if isinstance(self.current, slice) and rows == sum(self.sizes):
            return whole[self.current]
        return whole.new_empty(rows, *whole.shape[1:])

    def put(self, values: Tensor, whole: Tensor) -> None:
        """Write values for the current rows to their places among all rows."""
        if not isinstance(self.current, slice):
            fresh = sum(self.fresh)
            whole.index_copy_(0, torch.from_numpy(self.current[:fresh]), values[:fresh])
        elif values.data_ptr() != whole[self.current].data_ptr():
            whole[self.current] = values


def _spreading_stride(rows: int) -> int:
    """A stride that visits every row once, and spreads any run of visits evenly."""
    stride = round(rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, rows) != 1:
        stride += 1
    return stride
