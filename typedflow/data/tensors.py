"""Bringing a case's arrays to the one form that samples have, and checking them against the spec."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.runtime.lazy import Lazy
from typedflow.data.faults import naming, require_room
from typedflow.data.mapped_rows import MAP_FROM_BYTES
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField

_CHUNK_ROWS = 1 << 16
_TRANSPOSE = 'Transpose it with "transpose: true"'
_MEANT = 'If its rows are the points, write "transpose: false".'


def as_field(value: object, field: SampleField, label: object) -> NDArray[Any]:
    """`value` as `[rows, width]`, or `[width]` for conditioning; uncopied if it has the field's dtype."""
    array = as_float32(value, label) if field.dtype == "float32" else as_int64(value, label)
    shape = list(array.shape)
    if field.domain is None:
        if array.size == field.width == max(shape, default=1):
            return array.reshape(field.width)
        wanted = f"[{field.width}]"
    else:
        if array.ndim == 1 and field.width == 1:
            array = array[:, None]
        if array.ndim == 2 and array.shape[1] == field.width:
            if not len(array):
                raise DataError(f"{label} has no rows. Export the case again, or leave it out.")
            return array
        wanted = f"[rows, {field.width}]"
    if field.domain is not None and _has_a_column_for_each_point(shape) and shape[0] > field.width:
        raise DataError(
            f"{label} has shape {shape}, but the data spec asks for {wanted}. {_TRANSPOSE}, so that its "
            f'{shape[1]:,} columns are the rows, and then choose among the {shape[0]} with "columns".'
        )
    transposed = len(shape) == 2 and shape[0] == field.width
    wider = len(shape) == 2 and shape[1] > field.width and (field.domain is not None or shape[0] == 1)
    wider &= field.domain is None or not _has_a_column_for_each_point(shape)
    other = f'Take some with "columns: {list(range(field.width))}"' if wider else "Name another array"
    fix = _TRANSPOSE if transposed else f"{other}, or correct the width in the data spec"
    raise DataError(f"{label} has shape {shape}, but the data spec asks for {wanted}. {fix}.")


def _has_a_column_for_each_point(shape: Sequence[int]) -> bool:
    """Whether an array is too wide and short to be taken for points by channels without a word."""
    return len(shape) == 2 and shape[1] > max(4 * shape[0], 32)


def vector_of(parts: Sequence[NDArray[Any]], field: SampleField, label: object) -> NDArray[Any]:
    """One vector of its parts, each a column or several."""
    if len(parts) == 1:
        return parts[0]
    shapes = [list(part.shape) for part in parts]
    if field.domain is None and all(part.size == max(part.shape, default=1) for part in parts):
        return np.concatenate([part.ravel() for part in parts])
    if all(part.ndim in (1, 2) for part in parts) and len({len(part) for part in parts}) == 1:
        return np.column_stack(parts)
    raise DataError(f"{label} have the shapes {shapes}, and cannot be the parts of one vector.")


def picked(
    values: NDArray[Any],
    columns: Sequence[int],
    field: SampleField,
    label: object,
    rows_are_points: bool = False,
) -> NDArray[Any]:
    if field.domain is not None and not rows_are_points and _has_a_column_for_each_point(values.shape):
        raise DataError(
            f'{label} has shape {list(values.shape)}, so "columns" would give {len(values)} points. '
            f"{_TRANSPOSE} if it has {values.shape[1]:,}. {_MEANT}"
        )
    table = values[:, None] if values.ndim == 1 and field.domain is not None else np.atleast_1d(values)
    if max(columns) >= table.shape[-1]:
        raise DataError(
            f'{label} has shape {list(values.shape)}, and no column {max(columns)}. "columns" count from 0.'
        )
    return np.take(table, columns, axis=-1)


def as_float32(value: object, label: object) -> NDArray[np.float32]:
    """An array that a tensor can share."""
    array = real_array(value, label)
    flags = array.flags
    # Reordering a large column-major array would read all of its file.
    is_ordered = flags.c_contiguous or array.nbytes >= MAP_FROM_BYTES
    if array.dtype == np.float32 and flags.behaved and is_ordered and min(array.strides, default=0) >= 0:
        return array
    if array.nbytes >= MAP_FROM_BYTES:
        require_room(Path(str(label)), "its values as float32", 4 * array.size)
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C")


def as_int64(value: object, label: object) -> NDArray[np.int64]:
    """Many formats keep whole numbers as floats."""
    array = real_array(value, label)
    if array.dtype == np.int64 and array.flags.behaved and array.flags.c_contiguous:
        return array
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64, order="C")
    if (changed := (whole != array) | ((whole < 0) != (array < 0))).any():
        raise DataError(
            f"{label} holds {array[changed][0]:g}, which is no whole number of 64 bits. Name another array, "
            'or remove the key from "dtypes".'
        )
    return whole


def real_array(value: object, label: object) -> NDArray[Any]:
    """`value` as an array of real numbers, uncopied and unrounded."""
    if isinstance(value, Tensor):
        if value.is_complex() or value.is_quantized or value.is_meta or value.layout != torch.strided:
            raise DataError(f"{label} is not a dense tensor of real numbers. Save it as one.")
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "fiub":
        held = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise DataError(f"{label} holds {held}, not an array of real numbers. Save it as one.")
    return array


def check_rows(case: str, tensors: Mapping[str, Tensor | Lazy], fields: Mapping[str, SampleField]) -> None:
    first_of: dict[str, str] = {}
    for key, tensor in tensors.items():
        if (domain := fields[key].domain) is None:
            continue
        first = first_of.setdefault(domain, key)
        if (rows := tensor.shape[0]) != (expected := tensors[first].shape[0]):
            with naming(case, key):
                raise DataError(
                    f"has {rows} rows, but {quoted(first)} has {expected}. Take a domain's fields from one "
                    'mesh, all at its points or all at its cells ("at: cell").'
                )


def row_chunks(tensor: Tensor) -> Iterator[NDArray[np.float32]]:
    """A field in pieces of bounded size, step by step if it has steps; a conditioning vector is one row."""
    values = np.atleast_2d(tensor.numpy())
    for rows in values.swapaxes(0, 1) if values.ndim == 3 else [values]:
        for start in range(0, len(rows), _CHUNK_ROWS):
            yield rows[start : start + _CHUNK_ROWS]


def check_finite(tensor: Tensor, steps: Sequence[int] | None = None) -> None:
    """`steps` are the numbers of those on its axis of time, if it has one."""
    if not tensor.is_floating_point():
        return
    if tensor.ndim == 3:
        for at, step in enumerate(steps or range(tensor.shape[1])):
            _check_rows_finite(tensor[:, at], f"step {step}, ")
    else:
        _check_rows_finite(tensor, "")


def _check_rows_finite(tensor: Tensor, step: str) -> None:
    for number, chunk in enumerate(row_chunks(tensor)):
        if not (finite := np.isfinite(chunk)).all():
            row, column = np.argwhere(~finite)[0]
            value = "NaN" if np.isnan(chunk[row, column]) else "infinity (or a value too large for float32)"
            raise DataError(
                f"{value} in {step}row {number * _CHUNK_ROWS + row}, column {column}. "
                "Repair the case, or leave it out."
            )


def check_finite_fields(case: str, sample: Mapping[str, object], steps: Sequence[int] | None = None) -> None:
    for key, value in sample.items():
        if isinstance(value, Tensor):
            with naming(case, key):
                check_finite(value, steps)
