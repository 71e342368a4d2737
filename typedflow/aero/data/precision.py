"""Warning of values that float32 cannot tell apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.errors import warn
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField

_FLOAT32_STEP = float(np.finfo(np.float32).eps)
# The share of its range that rounding may take from a field.
_ROUNDING = {"position": 1e-5, "other": 1e-2}
_COARSE = 1e-3
_SAMPLED_ROWS = 1024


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
