"""What can go wrong with positions: a third axis, another order, and float32."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.errors import DataError, warn
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField

# As shares of a mesh's size or of a field's largest value: what a solver's noise and text files account for.
_FLAT = 1e-6
_SAME_PLACE = 1e-5
_NOISE = 1e-12
_FLOAT32_STEP = float(np.finfo(np.float32).eps)
# The share of its range that rounding may take from a field.
_ROUNDING = {"position": 1e-5, "other": 1e-2}
_COARSE = 1e-3
_SAMPLED_ROWS = 1024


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


def check_same_places(first: NDArray[Any], second: NDArray[Any], sources: str) -> None:
    """Refuse the rows of two sources if they are the same points in another order. Warn if others."""
    width = min(first.shape[1], second.shape[1])
    first, second = first[:, :width], second[:, :width]
    slack = _SAME_PLACE * np.ptp(first, axis=0).max() + _FLOAT32_STEP * np.abs(first).max()
    apart = (np.abs(first - second) > slack).any(axis=1)
    if not apart.any():
        return
    if _same_points(first, second, slack):
        raise DataError(
            f"{sources} have the same points in another order, so {apart.sum():,} of {len(apart):,} rows "
            "would get the values of other points. Take the domain's fields from one file."
        )
    warn(
        f"{sources} are paired row by row, but their points are not in the same places. "
        "Unless one is a moved or scaled copy of the other, take the domain's fields from one file."
    )


def warn_of_rounding(values: NDArray[Any], key: str, field: SampleField) -> None:
    """Warn if float32 cannot hold what tells a field's rows apart."""
    if values.dtype.itemsize < (8 if values.dtype.kind == "f" else 4):
        return
    if values.dtype.kind != "f":
        large = max(int(values.max()), -int(values.min())) > 1 / _FLOAT32_STEP
        lost = large and bool((values.astype(np.float32).astype(np.float64) != values).any())
    elif field.domain is None:
        return
    else:
        share = _ROUNDING["position" if field.role == "position" else "other"]
        # A few rows span no more than all of them, so they clear most fields at little cost.
        few = values[:: len(values) // _SAMPLED_ROWS + 1]
        lost = _may_lose(few, share) and _loses(values, share)
    if lost:
        remedy = (
            'Set "dataset.origin" to a point near the body, which is subtracted on reading.'
            if field.role == "position"
            else 'Subtract a reference value in the files, as "dataset.origin" does for positions.'
        )
        warn(f"{quoted(key)} loses precision as float32: its values are large and close together. {remedy}")


def warn_of_rounded_points(points: NDArray[Any], key: str) -> None:
    """Warn if a mesh's points came as float32 from so far away that they have lost its shape."""
    if points.dtype != np.float32 or not _may_lose(points[:: len(points) // _SAMPLED_ROWS + 1], _COARSE):
        return
    if np.ptp(points, axis=0).any() and _may_lose(points, _COARSE):
        warn(
            f"{quoted(key)} has lost precision: its file, or VTK's reader of it, holds float32 far from "
            'the origin, which "dataset.origin" cannot undo. Export it near the origin, or as VTK XML in '
            "float64."
        )


def _may_lose(values: NDArray[Any], share: float) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.abs(values).max() * _FLOAT32_STEP > share * np.ptp(values, axis=0).max())


def _loses(values: NDArray[Any], share: float) -> bool:
    spread = np.ptp(values, axis=0).max()
    # A constant with noise in its last digits has nothing to lose.
    if spread <= 1e-9 * np.abs(values).max():
        return False
    with np.errstate(over="ignore"):
        return bool(np.inf > np.abs(values.astype(np.float32) - values).max() > share * spread)


def _same_points(first: NDArray[Any], second: NDArray[Any], slack: float) -> bool:
    """In any order. Sorted along each axis and one slanted line, rounding cannot change who meets whom."""
    lines = np.column_stack([np.eye(first.shape[1]), np.sqrt(np.arange(2, first.shape[1] + 2)) / 5])
    return all(
        (np.abs(np.sort(first @ line) - np.sort(second @ line)) <= 2 * slack).all() for line in lines.T
    )
