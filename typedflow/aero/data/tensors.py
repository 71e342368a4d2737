"""Bringing a case's arrays to the one form that samples have, and checking them against the spec."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.aero.data.formats.arrays import MAP_FROM_BYTES
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField

_CHUNK_ROWS = 1 << 16


def as_field(value: object, field: SampleField, origin: object) -> Tensor:
    """`value` as float32 `[rows, width]`, or `[width]` for conditioning; uncopied if it is float32."""
    tensor = as_float32(value, origin)
    shape = list(tensor.shape)
    if field.domain is None:
        if tensor.numel() == field.width == max(shape, default=1):
            return tensor.reshape(field.width)
        wanted = f"[{field.width}]"
    else:
        if tensor.ndim == 1 and field.width == 1:
            tensor = tensor.unsqueeze(1)
        if tensor.ndim == 2 and tensor.shape[1] == field.width:
            if not len(tensor):
                raise DataError(f"{origin} has no rows. Export the case again, or leave it out.")
            return tensor
        wanted = f"[rows, {field.width}]"
    transposed = len(shape) == 2 and shape[0] == field.width
    fix = "Transpose it" if transposed else "Name another array, or correct the width in the data spec"
    raise DataError(f"{origin} has shape {shape}, but the data spec asks for {wanted}. {fix}.")


def as_float32(value: object, origin: object) -> Tensor:
    if not isinstance(value, Tensor):
        value = torch.from_numpy(_float32_array(value, origin))
    if value.is_complex() or value.is_quantized or value.is_meta or value.layout != torch.strided:
        raise DataError(f"{origin} is not a dense tensor of real numbers. Save it as one.")
    tensor = value.detach().to("cpu", torch.float32)
    # Reordering a large column-major array would read all of its file.
    return tensor.contiguous() if tensor.nbytes < MAP_FROM_BYTES else tensor


def _float32_array(value: object, origin: object) -> NDArray[np.float32]:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "fiub":
        held = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise DataError(f"{origin} holds {held}, not an array of real numbers. Save it as one.")
    shareable = array.flags.writeable and array.flags.aligned and min(array.strides, default=0) >= 0
    if array.dtype == np.float32 and shareable:
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C")


def check_rows(case: str, tensors: Mapping[str, Tensor], fields: Mapping[str, SampleField]) -> None:
    first_of: dict[str, str] = {}
    for key, tensor in tensors.items():
        if (domain := fields[key].domain) is None:
            continue
        first = first_of.setdefault(domain, key)
        if len(tensor) != len(tensors[first]):
            raise DataError(
                f"case {quoted(case)}, key {quoted(key)}: has {len(tensor)} rows, but {quoted(first)} has "
                f"{len(tensors[first])}. Take a domain's fields from one mesh, all at its points or all at "
                'its cells ("at: cell").'
            )


def row_chunks(tensor: Tensor) -> Iterator[NDArray[np.float32]]:
    """A field in pieces of bounded size; a conditioning vector is one row."""
    rows = np.atleast_2d(tensor.numpy())
    for start in range(0, len(rows), _CHUNK_ROWS):
        yield rows[start : start + _CHUNK_ROWS]


def check_finite(tensor: Tensor) -> None:
    for number, chunk in enumerate(row_chunks(tensor)):
        if not (finite := np.isfinite(chunk)).all():
            row, column = np.argwhere(~finite)[0]
            value = "NaN" if np.isnan(chunk[row, column]) else "infinity (or a value too large for float32)"
            raise DataError(
                f"{value} in row {number * _CHUNK_ROWS + row}, column {column}. "
                "Repair the case, or leave it out."
            )
