"""Drawing rows in proportion to their weights, at a cost that follows the rows drawn."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.wording import quoted
from typedflow.stages.provenance import once
from typedflow.stages.rows import Rows, tensor_at

# After so many rounds of draws with repeats, the rows that are drawn already hold most of the weight.
_ROUNDS = 4
# A large case has one entry for a group of rows, so that the tables of many cases stay in memory.
_ENTRIES = 1 << 15
_LARGEST_GROUP = 64


class _Table(NamedTuple):
    group: int
    sums: NDArray[np.float64]
    """The running sum of the weights, at the end of each group of rows."""
    drawable: int
    """The number of rows whose weight is not zero."""


class Weights(NamedTuple):
    values: NDArray[Any]
    table: _Table

    def draw(self, rng: np.random.Generator, count: int) -> Rows:
        """`count` distinct rows, each picked by weight among those that are left, in random order."""
        chosen: Rows = np.empty(0, np.int64)
        for _ in range(_ROUNDS):
            # Picking among all rows and skipping repeats is the same as picking among those left.
            picked = np.concatenate([chosen, self._picks(rng, count - len(chosen) + count // 16 + 8)])
            chosen = picked[np.sort(np.unique(picked, return_index=True)[1])[:count]]
            if len(chosen) == count:
                return rng.permutation(chosen)
        left = np.setdiff1d(np.flatnonzero(self.values), chosen, assume_unique=True)
        # Each row waits a random time whose rate is its weight, and the first to arrive are taken.
        waits = rng.standard_exponential(len(left)) / self.values[left]
        return rng.permutation(np.concatenate([chosen, left[waits.argsort()[: count - len(chosen)]]]))

    def _picks(self, rng: np.random.Generator, count: int) -> Rows:
        """Independent picks: first a group by its weight, then a row within it."""
        size, sums, _ = self.table
        groups = sums.searchsorted(np.sort(rng.random(count)) * sums[-1], "right")
        whole, rest = _grouped(self.values, size)
        within = whole[np.minimum(groups, len(whole) - 1)].astype(np.float64)
        within[groups == len(whole)] = np.pad(rest, (0, size - len(rest)))
        within.cumsum(axis=1, out=within)
        places = (within > rng.random((count, 1)) * within[:, -1:]).argmax(axis=1)
        # They were sorted only so that a file is read from front to back.
        return rng.permutation(groups * size + places)


def weights_at(record: AnyRecord, key: str) -> Weights:
    tensor = tensor_at(record, key)
    if tensor.numel() != len(tensor):
        raise failure(f"{quoted(key)} has the shape {list(tensor.shape)}, but weights are one for each row.")
    table = once(_table_of, tensor)
    if table is None:
        raise failure(f"the weights in {quoted(key)} must be finite and not negative, and not all zero.")
    return Weights(_values(tensor), table)


def _values(tensor: Tensor) -> NDArray[Any]:
    array = as_ndarray(tensor)
    return (tensor.detach().cpu().double().numpy() if array is None else array).reshape(-1)


def _grouped(values: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The whole groups, one to a row, and the values that are left over."""
    end = len(values) - len(values) % size
    return values[:end].reshape(-1, size), values[end:]


def _table_of(tensor: Tensor) -> _Table | None:
    values = _values(tensor)
    if not (values.min() >= 0 and 0 < values.max() < np.inf):
        return None
    size = min(_LARGEST_GROUP, 1 + len(values) // _ENTRIES)
    whole, rest = _grouped(values, size)
    totals = np.append(whole.sum(axis=1, dtype=np.float64), rest.sum(dtype=np.float64))
    return _Table(size, totals.cumsum(), int(np.count_nonzero(values)))
