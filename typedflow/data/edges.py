"""A graph's edges as int64 `[2, E]`: each in both directions, once, and none from a row to itself."""

from collections.abc import Sequence
from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typedflow.data.rows import Rows
from typedflow.schema.wording import quoted

EdgeIndex: TypeAlias = NDArray[np.int64]
Pairs = NewType("Pairs", NDArray[np.integer[Any]])
"""Each edge once, as `[2, E / 2]` with the lower row first, in rising order. It is the form to remember."""


def distinct_pairs(first: NDArray[Any], second: NDArray[Any]) -> Pairs:
    """The edges from `first` to `second`, which may come in either direction and any number of times."""
    low, high = np.minimum(first, second).ravel(), np.maximum(first, second).ravel()
    bound = int(high.max(initial=0)) + 1
    codes = np.sort(_codes(low, high, bound)[low != high])
    is_new = np.ones(len(codes), bool)
    is_new[1:] = codes[1:] != codes[:-1]
    return Pairs(np.array(np.divmod(codes[is_new], bound), np.int32 if bound < 2**31 else np.int64))


def both_ways(pairs: Pairs) -> EdgeIndex:
    return np.concatenate([pairs, pairs[::-1]], axis=1, dtype=np.int64)


def is_undirected(edges: EdgeIndex) -> bool:
    """Whether edges, of which none names a negative row, are as this module gives them, in any order."""
    bound, half = int(edges.max(initial=0)) + 1, edges.shape[1] // 2
    # What `both_ways` has made needs no sorting.
    if np.array_equal(edges[:, :half], edges[::-1, half:]):
        low, high = edges[:, :half]
        if (low < high).all() and _rises(_codes(low, high, bound)):
            return True
    first, second = edges
    there = _codes(first, second, bound)
    if not _rises(there) and not _rises(there := np.sort(there)):
        return False
    return np.array_equal(there, np.sort(_codes(second, first, bound))) and not (first == second).any()


def undirected(edges: EdgeIndex) -> EdgeIndex:
    """A user's edges may lack a direction, come twice or be loops. If none does, they keep their order."""
    return edges if is_undirected(edges) else both_ways(distinct_pairs(*edges))


def ends_of(edges: NDArray[Any]) -> tuple[int, int]:
    """The least and the greatest row that they name."""
    return int(edges.min(initial=0)), int(edges.max(initial=-1))


def rows_fault(ends: tuple[int, int], rows: int, domain: str) -> str | None:
    """Why edges with these `ends` are not those of a domain's rows."""
    low, high = ends
    if low >= 0 and high < rows:
        return None
    return (
        f"names the row {low if low < 0 else high}, but {quoted(f'{domain}_position')} has the rows 0 to "
        f"{rows - 1}. Count from 0, and give the edges of these very rows."
    )


def among(edges: NDArray[Any], rows: Rows) -> Pairs:
    """The edges between some rows, which are numbered by their places. Each copy of a row has its edges."""
    bound = int(max(edges.max(initial=0), rows.max(initial=0))) + 1
    copies = np.bincount(rows, minlength=bound)
    is_kept = copies > 0
    ends = edges[:, is_kept[edges[0]] & is_kept[edges[1]]]
    places, starts = rows.argsort(), copies.cumsum() - copies
    if copies.max() <= 1:
        return distinct_pairs(*places[starts[ends]])
    for side in (0, 1):
        counts = copies[ends[side]]
        ends = ends.repeat(counts, axis=1)
        ordinals = np.arange(ends.shape[1]) - (counts.cumsum() - counts).repeat(counts)
        ends[side] = places[starts[ends[side]] + ordinals]
    return distinct_pairs(*ends)


def grid_pairs(shape: Sequence[int]) -> Pairs:
    """Between the points of a grid that follow each other on an axis. The last axis runs fastest."""
    rows = np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)
    lines = [rows.swapaxes(0, axis) for axis in range(len(shape))]
    return distinct_pairs(
        np.concatenate([each[:-1] for each in lines], axis=None),
        np.concatenate([each[1:] for each in lines], axis=None),
    )


def _codes(first: NDArray[Any], second: NDArray[Any], bound: int) -> NDArray[Any]:
    """One number for each edge. Those of 32 bits are sorted twice as fast."""
    kind = np.uint32 if bound < 2**16 else np.uint64
    codes: NDArray[Any] = first.astype(kind)
    codes *= kind(bound)
    codes += second.astype(kind)
    return codes


def _rises(codes: NDArray[Any]) -> bool:
    return bool((codes[1:] > codes[:-1]).all())
