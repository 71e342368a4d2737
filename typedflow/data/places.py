"""Where a domain's rows lie: whether in a plane, and whether two files agree on it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# As shares of a mesh's size or of a field's largest value: what a solver's noise and text files account for.
_FLAT = 1e-6
_SAME_PLACE = 1e-5
_NOISE = 1e-12
# Few digits, or a solver's own cell centres, move a point by less than this share of the mesh's size.
_NEARBY = 1e-2


def flattened(values: NDArray[Any], are_positions: bool) -> NDArray[Any]:
    """Without the third component that VTK gives a plane's points and vectors, unless that one matters."""
    if values.shape[1:] != (3,) or not len(values):
        return values
    plane, third = values[:, :2], values[:, 2]
    if not are_positions:
        # NaN in the plane is reported where it is looked for, and not as a wrong width.
        largest = np.abs(plane).max(where=np.isfinite(plane), initial=0)
        return values if (np.abs(third) > _FLAT * largest + _NOISE).any() else plane
    slack = _FLAT * max(np.ptp(plane, axis=0).max(), np.abs(third).max())
    low, high = third <= third.min() + slack, third >= third.max() - slack
    if low.all():
        return plane
    # The points of a mesh that is one cell thick are the same plane twice.
    doubled = (low | high).all() and low.sum() == high.sum() and _same_points(plane[low], plane[high], slack)
    return plane if doubled else values


def check_same_places(
    first: NDArray[Any], second: NDArray[Any], sources: str, domain: str, may_differ: Collection[str]
) -> None:
    """Refuse two sources' rows in another order, or in other places unless the domain `may_differ`."""
    width = min(first.shape[1], second.shape[1])
    first, second = first[:, :width], second[:, :width]
    slack = _slack(first)
    apart = (np.abs(first - second) > slack).any(axis=1)
    if not apart.any():
        return
    if _same_points(first, second, slack):
        raise DataError(
            f"{sources} have the same points in another order, so {apart.sum():,} of {len(apart):,} rows "
            "would get the values of other points. Take the domain's fields from one file and time."
        )
    if domain not in may_differ and not _stay_nearest(first, second, apart):
        raise DataError(
            f"{sources} are paired row by row, but their points are not in the same places. Take the "
            "domain's fields from one file. If one is a moved, scaled or deformed copy of the other, list "
            f'{quoted(domain)} under "dataset.allow_other_places".'
        )


def have_jumped(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether some of equally many rows have moved far enough to be taken for others."""
    if first.shape != second.shape:
        return False
    apart = (np.abs(first - second) > _slack(first)).any(axis=1)
    return bool(apart.any()) and not _stay_nearest(first, second, apart)


def _slack(points: NDArray[Any]) -> float:
    return float(_SAME_PLACE * np.ptp(points, axis=0).max() + np.finfo(np.float32).eps * np.abs(points).max())


def _stay_nearest(first: NDArray[Any], second: NDArray[Any], rows: NDArray[np.bool]) -> bool:
    """Whether each of these rows has moved too little to be taken for another point."""
    from scipy.spatial import KDTree

    moved = np.linalg.norm(first[rows] - second[rows], axis=1)
    if not moved.max() <= _NEARBY * np.ptp(first, axis=0).max():
        return False
    distances, _ = KDTree(np.unique(first, axis=0)).query(first[rows], k=2)
    return bool((moved < np.asarray(distances)[:, 1] / 2).all())


def _same_points(first: NDArray[Any], second: NDArray[Any], slack: float) -> bool:
    """In any order. Sorted along each axis and one slanted line, rounding cannot change who meets whom."""
    lines = np.column_stack([np.eye(first.shape[1]), np.sqrt(np.arange(2, first.shape[1] + 2)) / 5])
    return all(
        (np.abs(np.sort(first @ line) - np.sort(second @ line)) <= 2 * slack).all() for line in lines.T
    )
