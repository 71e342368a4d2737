"""Refusing values that float32 cannot tell apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.tensors import as_field, real_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField
from typedflow.support.numbers import FLOAT32_EPSILON

# The shares of its range that rounding may take from a field. Cells are often a thousandth of a mesh's size.
_MOVED = 1e-4
_CHANGED = 1e-2
# Below this share, the body lies so near the origin that another origin would keep few more points apart.
_NEAR = 1e-6
_MERGED_POINTS = 1e-2
_COARSE = 1e-3
_POSITION_NOISE = 1e-13
_VALUE_NOISE = 1e-9
# Values whose range is under this share of their size would keep more digits with an offset.
_FAR = 0.1
_SAMPLED_ROWS = 1024
_SORTED_POINTS = 1 << 16


def check_rounding(values: NDArray[Any], key: str, field: SampleField) -> None:
    """Refuse a file's values if float32 cannot hold what tells them apart."""
    if harm := _harm(values, field):
        remedy = (
            'Set "dataset.origin" to a point near the body, which is subtracted on reading.'
            if field.role == "position"
            else 'Subtract a reference value, by an "offset" of its source.'
        )
        raise DataError(f"{harm} {remedy} {_accepting(key)}")


def lost_share_of_deltas(runs: Sequence[NDArray[Any]]) -> float:
    """What rounding takes from the largest delta in runs of `[steps, rows, width]`, where that is harmful.

    It is 0 if an offset would not help, as for a run that has settled.
    """
    if runs[0].dtype != np.float64 or not (runs := [each for each in runs if len(each) > 1]):
        return 0
    # A few rows change no more than all of them, so they clear most fields at little cost.
    few = _few(runs[0].swapaxes(0, 1))
    if not np.abs(few).max() * FLOAT32_EPSILON > _CHANGED * np.abs(np.diff(few, axis=1)).max():
        return 0
    deltas, rounded = (
        np.concatenate([np.diff(each.astype(dtype), axis=0) for each in runs]) for dtype in ("f8", "f4")
    )
    values = np.concatenate(runs).reshape(-1, deltas.shape[-1])
    size, largest = np.abs(values).max(), np.abs(deltas).max()
    if not (largest > _VALUE_NOISE * size and _spread(values) < _FAR * size):
        return 0
    share = float(np.abs(rounded - deltas).max() / largest)
    return share if share > _CHANGED else 0


def rounded_deltas(key: str, share: float) -> DataError:
    return DataError(
        f"as float32, its deltas change by {100 * share:.3g}% of the largest, since its values lie so far "
        f'from 0. Subtract a reference value, by an "offset" of its source. {_accepting(key)}'
    )


def as_own_field(value: object, field: SampleField, label: str) -> Tensor:
    """`as_field` for a user's own data set, which accepts the rounding by doing it."""
    array = as_field(value, field, label)
    if field.dtype == "float32" and (harm := _harm(real_array(value, label), field)):
        raise DataError(f"{harm} Subtract a reference value in the data set. To accept it, return float32.")
    return torch.from_numpy(array)


def rounded_points(key: str) -> DataError:
    return DataError(
        "the points have lost precision: their file, or VTK's reader of it, holds float32 far from the "
        'origin, which "dataset.origin" cannot undo. Export them near the origin, or in float64 as arrays '
        f"or VTK XML. {_accepting(key)}"
    )


def are_coarse(points: NDArray[Any]) -> bool:
    """Whether points are float32 from so far away that they have lost their shape."""
    if points.dtype.kind != "f" or points.dtype.itemsize != 4 or not points.size:
        return False
    # Two rows clear most meshes, and leave a mapped file unread.
    first, last = points[0].ravel().tolist(), points[-1].ravel().tolist()
    if max(map(abs, first)) * FLOAT32_EPSILON < _COARSE * max(map(abs, map(float.__sub__, first, last))):
        return False
    return _may_lose(_few(points), _COARSE) and _may_lose(points, _COARSE) and bool(_spread(points))


def _accepting(key: str) -> str:
    return f'To accept it, list {quoted(key)} under "dataset.allow_rounding".'


def _harm(values: NDArray[Any], field: SampleField) -> str | None:
    if field.domain is None or values.dtype.itemsize < (8 if values.dtype.kind == "f" else 4):
        return None
    if field.role == "position":
        if (share := _lost_share(values, _MOVED, noise=_POSITION_NOISE)) > _MOVED:
            return f"as float32, points move by {100 * share:.2g}% of the domain's size."
        if _lost_share(_few(values), _NEAR, _POSITION_NOISE) > _NEAR and (
            (merged := _merged_share(values)) > _MERGED_POINTS
        ):
            return f"as float32, {merged:.0%} of the points fall onto others."
    elif values.dtype.kind != "f":
        large = max(int(values.max()), -int(values.min())) > 1 / FLOAT32_EPSILON
        if large and (values.astype(np.float32).astype(np.float64) != values).any():
            return "as float32, its integers change, since they are so large."
    elif (share := _lost_share(values, _CHANGED, noise=_VALUE_NOISE)) > _CHANGED:
        return (
            f"as float32, values change by {100 * share:.3g}% of their range, since they lie so far from 0."
        )
    return None


def _lost_share(values: NDArray[Any], least: float, noise: float) -> float:
    """The largest change by rounding, as a share of the range. One below `least` may count as 0."""
    # A few rows span no more than all of them, so they clear most fields at little cost.
    if not _may_lose(_few(values), least):
        return 0
    # A constant with noise in its last digits has nothing to lose.
    if not (spread := _spread(values)) > noise * np.abs(values).max():
        return 0
    with np.errstate(over="ignore", invalid="ignore"):
        change = float(np.abs(values.astype(np.float32) - values).max())
    return change / spread if np.isfinite(change) else 0


def _merged_share(points: NDArray[Any]) -> float:
    """Of the points that stay apart with an origin among them, the share that does not without."""
    points = points.reshape(len(points), -1)
    if (stride := len(points) // _SORTED_POINTS) > 1:
        # Chosen by their rounded bits, points that merge are in the sample together or not at all.
        bits = np.ascontiguousarray(points, np.float32).view(np.uint32)
        mixed = np.zeros(len(points), np.uint32)
        for column in bits.T:
            mixed = (mixed ^ column) * np.uint32(0x9E3779B1)
        chosen = points[mixed < 2**32 // stride]
        points = chosen if len(chosen) else points
    points = points.astype(np.float64)
    # Along a slanted line each point is one number, which sorts far quicker than rows do.
    line, centre = np.sqrt(np.arange(points.shape[1]) + np.pi), points.mean(axis=0)
    rounded = points.astype(np.float32) - centre, (points - centre).astype(np.float32)
    without, with_origin = (len(np.unique((each * line).sum(axis=1))) for each in rounded)
    return 1 - without / with_origin


def _few(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _SAMPLED_ROWS + 1]


def _spread(values: NDArray[Any]) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.subtract(values.max(axis=0), values.min(axis=0), dtype=np.float64).max())


def _may_lose(values: NDArray[Any], share: float) -> bool:
    return float(np.abs(values).max()) * FLOAT32_EPSILON > share * _spread(values)
