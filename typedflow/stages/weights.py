"""Drawing rows in proportion to their weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure
from typedflow.schema.wording import quoted
from typedflow.stages.provenance import once
from typedflow.stages.rows import Rows, tensor_at

# After so many rounds of draws with repeats, the rows that are drawn already hold most of the weight.
_ROUNDS = 4


class Weights(NamedTuple):
    """The running sum of a case's weights, in which a draw looks its rows up."""

    sums: NDArray[np.float64]
    drawable: int
    """The number of rows whose weight is not zero."""

    def rows(self) -> Rows:
        return np.flatnonzero(np.diff(self.sums, prepend=0))

    def draw(self, rng: np.random.Generator, count: int) -> Rows:
        """`count` distinct rows, each picked by weight among those that are left, in random order."""
        chosen: Rows = np.empty(0, np.int64)
        for _ in range(_ROUNDS):
            # Picking among all rows and skipping repeats is the same as picking among those left.
            spots = rng.random(count + count // 8 + 8) * self.sums[-1]
            picked = np.concatenate([chosen, self._rows_at(spots)])
            chosen = picked[np.sort(np.unique(picked, return_index=True)[1])[:count]]
            if len(chosen) == count:
                return rng.permutation(chosen)
        left = np.setdiff1d(self.rows(), chosen)
        # Each row waits a random time whose rate is its weight, and the first to arrive are taken.
        waits = rng.standard_exponential(len(left)) / np.diff(self.sums, prepend=0)[left]
        return rng.permutation(np.concatenate([chosen, left[waits.argsort()[: count - len(chosen)]]]))

    def _rows_at(self, spots: NDArray[np.float64]) -> Rows:
        # In ascending order, each search finds most of its way in the cache.
        order, rows = spots.argsort(), np.empty(len(spots), np.int64)
        rows[order] = self.sums.searchsorted(spots[order], "right")
        return rows


def weights_at(record: AnyRecord, key: str) -> Weights:
    tensor = tensor_at(record, key)
    if tensor.numel() != len(tensor):
        raise failure(f"{quoted(key)} has the shape {list(tensor.shape)}, but weights are one for each row.")
    weights = once(_summed, tensor)
    if weights is None:
        raise failure(f"the weights in {quoted(key)} must be finite and not negative, and not all zero.")
    return weights


def _summed(tensor: Tensor) -> Weights | None:
    values = tensor.detach().cpu().double().numpy().reshape(-1)
    if not (values.size and values.min() >= 0 and 0 < values.max() < np.inf):
        return None
    sums = np.cumsum(values / values.max())
    return Weights(sums, int(np.count_nonzero(np.diff(sums, prepend=0))))
