"""Edges between points that lie close together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.edges import Pairs, distinct_pairs
from typedflow.data.rows import Rows
from typedflow.schema.errors import DataError
from typedflow.support.memory import machine_memory

# An edge with its features, in a sample and in a batch, and what finding it takes meanwhile.
_EDGE_BYTES = 100
_PROBED_POINTS = 2048
_ROUNDING, _MOST_SLACK = 4e-7, 1e-3


def nearest_others(points: NDArray[np.float64], count: int) -> Rows:
    """`[points, count]`, nearest first. There must be more than `count` points."""
    from scipy.spatial import KDTree

    nearest = np.asarray(KDTree(points).query(points, count + 1)[1], np.int64)
    # Among points at one place, a point need not be found first, or at all.
    others = nearest != np.arange(len(points))[:, None]
    others[others.all(axis=1), -1] = False
    return np.reshape(nearest[others], (-1, count))


def nearest_pairs(positions: NDArray[Any], count: int) -> Pairs:
    """Joins each point to so many of its nearest, or to all where there are fewer."""
    points, order = _in_space_order(positions)
    if (count := min(count, len(points) - 1)) < 1:
        return Pairs(np.empty((2, 0), np.int32))
    _require_room(2 * count * len(points), len(points), '"nearest"')
    return distinct_pairs(order[nearest_others(points, count)], order[:, None])


def pairs_within(positions: NDArray[Any], radius: float) -> Pairs:
    from scipy.spatial import KDTree

    points, order = _in_space_order(positions)
    tree = KDTree(points)
    # A radius that equals a grid's spacing must reach every neighbour, however float32 has rounded it.
    radius += min(_ROUNDING * np.abs(points).max(initial=0), _MOST_SLACK * radius)
    if len(points) ** 2 * _EDGE_BYTES > machine_memory():
        probed = points[np.random.default_rng(0).integers(len(points), size=_PROBED_POINTS)]
        degree = int(KDTree(probed).count_neighbors(tree, radius)) / _PROBED_POINTS - 1
        _require_room(degree * len(points), len(points), '"radius", which is in the units of the positions')
    return distinct_pairs(*order[tree.query_pairs(radius, output_type="ndarray").T])


def _in_space_order(positions: NDArray[Any]) -> tuple[NDArray[np.float64], Rows]:
    """So the rows' order, which a store may shuffle, does not decide between equally near points."""
    if not np.isfinite(positions).all():
        raise DataError("holds NaN or infinity, so its points have no neighbours.")
    order = np.lexsort(positions.T)
    return positions[order].astype(np.float64), order


def _require_room(edges: float, points: int, setting: str) -> None:
    if edges * _EDGE_BYTES > machine_memory():
        raise DataError(
            f"would have about {edges:,.0f} edges, {edges / points:,.0f} for each of its {points:,} rows, "
            f"which exceeds this machine's memory. Lower {setting}, or draw fewer rows."
        )
