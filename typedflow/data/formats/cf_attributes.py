"""Packed and missing values, as the CF conventions and netCDF declare them in an array's attributes.

A value is missing if it equals `_FillValue` or one of `missing_value`, or lies outside `valid_range`,
`valid_min` or `valid_max`. The readers add the fill value that netCDF gives an unwritten array, and the one
that xarray gives an array of Zarr 2.

Arrays that xarray wrote as netCDF-4 and as Zarr 2 and 3 were compared once with what xarray reads back.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

PACKING = ("scale_factor", "add_offset")
ATTRIBUTES = (*PACKING, "_FillValue", "missing_value", "valid_range", "valid_min", "valid_max", "_Unsigned")


def unpacked(stored: NDArray[Any], attributes: Mapping[str, object], label: str) -> NDArray[Any]:
    """What the stored numbers stand for, with NaN for those that are missing or outside the valid range."""
    if stored.dtype.kind not in "fiu" or not attributes:
        return stored
    given = {name: _numbers(attributes, name, label) for name in attributes if name != "_Unsigned"}
    if stored.dtype.kind == "i" and attributes.get("_Unsigned") in ("true", b"true"):
        unsigned = stored.dtype.str.replace("i", "u")
        stored = stored.view(unsigned)
        for name in given.keys() - PACKING:
            given[name] = given[name].astype(unsigned) if given[name].dtype.kind == "i" else given[name]
    values = stored
    if given.keys() & PACKING:
        scale, offset = given.get("scale_factor", [1])[0], given.get("add_offset", [0])[0]
        values = np.asarray(stored.astype(np.float64) * scale + offset)
    missing = np.zeros(stored.shape, bool)
    for mark in (*given.get("_FillValue", ()), *given.get("missing_value", ())):
        missing |= stored == _as_stored(mark, stored)
    for name, end, is_beyond in (("valid_min", 0, np.less), ("valid_max", -1, np.greater)):
        if (bounds := given.get(name, given.get("valid_range"))) is not None:
            # A range has the stored type, so floats beside packed integers bound the unpacked values.
            bounded = values if bounds.dtype.kind == "f" and stored.dtype.kind != "f" else stored
            missing |= is_beyond(bounded, _as_stored(bounds[end], stored))
    return np.where(missing, np.nan, values) if missing.any() else values


def _as_stored(number: np.generic, stored: NDArray[Any]) -> np.generic:
    """An attribute of 1e20 in float64 marks the float32 that is nearest to it."""
    with np.errstate(over="ignore"):
        return number.astype(stored.dtype) if stored.dtype.kind == "f" else number


def _numbers(attributes: Mapping[str, object], name: str, label: str) -> NDArray[Any]:
    numbers = np.ravel(np.asarray(attributes[name]))
    try:
        # JSON has NaN only as text.
        numbers = numbers if numbers.dtype.kind in "fiu" else numbers.astype(str).astype(np.float64)
    except ValueError:
        numbers = np.empty(0)
    count = 2 if name == "valid_range" else 1
    if len(numbers) != count and not (name == "missing_value" and len(numbers)):
        raise DataError(
            f"{label} has the attribute {quoted(name)} = {attributes[name]}, where the CF conventions ask "
            f"for {'two numbers' if count == 2 else 'one number'}. Correct it, or remove it."
        )
    return numbers
