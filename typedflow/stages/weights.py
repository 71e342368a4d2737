"""Drawing rows in proportion to their weights, at a cost that follows the rows drawn."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure
from typedflow.data.fields import Field
from typedflow.schema.wording import quoted
from typedflow.stages.rows import Rows, array_at, form_at

# A large case has one entry for a group of rows, so that the tables of many cases stay in memory.
_ENTRIES = 1 << 15
_LARGEST_GROUP = 64


class _Table(NamedTuple):
    group: int
    sums: NDArray[np.float64]
    """The weight before each group of rows, and last that of all."""
    drawable: int
    """The number of rows whose weight is not zero."""


class Weights(NamedTuple):
    values: NDArray[Any]
    table: _Table

    def draw(self, rng: np.random.Generator, count: int) -> Rows:
        """`count` rows in random order. Each comes as often as its share says, rounded up or down.

        This is systematic sampling: the weights lie end to end, and evenly spaced pointers pick the rows. So
        that the spacing cannot resonate with a regular mesh, blocks of groups of rows lie in a random order,
        and each block and each group begins at a random place.
        """
        size, sums, _ = self.table
        groups_per_block = 1 + len(sums) // _ENTRIES
        edges = np.append(sums[:-1:groups_per_block], sums[-1])
        order = rng.permutation(len(edges) - 1)
        ends = np.diff(edges)[order].cumsum()
        pointers = (np.arange(count) + rng.random()) * (ends[-1] / count)
        pointers = np.minimum(pointers, np.nextafter(ends[-1], 0))
        # In the order of their blocks, the pointers read a file from front to back.
        places = ends.searchsorted(pointers, "right")
        by_block = order[places].argsort()
        places, pointers = places[by_block], pointers[by_block]
        blocks = order[places]
        # A block's place in the order is random, so it also says at which group and row to begin.
        first_row, first_group = np.divmod(places, groups_per_block)
        start = sums[np.minimum(blocks * groups_per_block + first_group, len(sums) - 1)]
        low, high = edges[blocks], edges[blocks + 1]
        pointers = low + (start - low + ends[places] - pointers) % (high - low)
        pointers = np.minimum(pointers, np.nextafter(high, 0))
        groups = sums.searchsorted(pointers, "right") - 1
        within = self._running_sums(groups)
        along = (within[np.arange(count), first_row % size] + pointers - sums[groups]) % within[:, -1]
        return rng.permutation(groups * size + (within > along[:, None]).argmax(axis=1))

    def _running_sums(self, groups: Rows) -> NDArray[np.float64]:
        """For each of these groups, the weight up to and with each of its rows."""
        size = self.table.group
        whole, rest = _grouped(self.values, size)
        within = whole[np.minimum(groups, len(whole) - 1)].astype(np.float64)
        within[groups == len(whole)] = np.pad(rest, (0, size - len(rest)))
        return within.cumsum(axis=1, out=within)


def weights_at(record: AnyRecord, key: str) -> Weights:
    form = form_at(record, key)
    if math.prod(form.shape[1:]) != 1:
        raise failure(f"{quoted(key)} has the shape {list(form.shape)}, but weights are one for each row.")
    values = array_at(record, key)
    table = form.compute_once(_table_of) if isinstance(form, Field) else _table_of(values)
    if table is None:
        raise failure(f"the weights in {quoted(key)} must be finite and not negative, and not all zero.")
    return Weights(values.reshape(-1), table)


def _grouped(values: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The whole groups, one to a row, and the values that are left over."""
    end = len(values) - len(values) % size
    return values[:end].reshape(-1, size), values[end:]


def _table_of(weights: NDArray[Any]) -> _Table | None:
    values = weights.reshape(-1)
    if not (least := values.min()) >= 0:
        return None
    size = min(_LARGEST_GROUP, 1 + len(values) // _ENTRIES)
    whole, rest = _grouped(values, size)
    # Along short rows, `einsum` is twice as quick as `sum`.
    totals = np.append(np.einsum("ij->i", whole, dtype=np.float64), rest.sum(dtype=np.float64))
    sums = np.cumulative_sum(totals, include_initial=True)
    drawable = len(values) if least else int(np.count_nonzero(values > 0))
    return _Table(size, sums, drawable) if 0 < sums[-1] < np.inf else None
