"""Drawing rows in proportion to their weights, without going through every row."""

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

# A large case has one entry for a group of rows, so that the tables of many cases stay in memory.
_ENTRIES = 1 << 15
_LARGEST_GROUP = 64


class _Table(NamedTuple):
    group: int
    totals: NDArray[np.float64]
    """The weight of each group of rows."""
    drawable: int
    """The number of rows whose weight is not zero."""


class Weights(NamedTuple):
    values: NDArray[Any]
    table: _Table

    def draw(self, rng: np.random.Generator, count: int) -> Rows:
        """`count` rows in random order. Each comes as often as its share says, rounded up or down.

        The weights lie end to end, and evenly spaced marks pick the rows. The groups lie in a random order,
        and each begins at a random row, so that the spacing cannot fall in step with a regular mesh.
        """
        size, totals, _ = self.table
        order = rng.permutation(len(totals))
        ends = totals[order].cumsum()
        marks = np.minimum((np.arange(count) + rng.random()) * (ends[-1] / count), np.nextafter(ends[-1], 0))
        places = ends.searchsorted(marks, "right")
        # Sorted by their groups, the marks read a file from front to back.
        by_group = order[places].argsort()
        places, groups = places[by_group], order[places[by_group]]
        within = self._running_sums(groups)
        # A group's place in the order is as random as a draw of its own.
        start = within[np.arange(count), places % size]
        along = (start + ends[places] - marks[by_group]) % within[:, -1]
        return rng.permutation(groups * size + (within > along[:, None]).argmax(axis=1))

    def _running_sums(self, groups: Rows) -> NDArray[np.float64]:
        """For each of these groups, the weight up to and with each of its rows."""
        size = self.table.group
        whole, rest = _grouped(self.values, size)
        within = whole[np.minimum(groups, len(whole) - 1)].astype(np.float64)
        within[groups == len(whole)] = np.pad(rest, (0, size - len(rest)))
        return within.cumsum(axis=1, out=within)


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
    return _Table(size, totals, int(np.count_nonzero(values)))
