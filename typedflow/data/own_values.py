"""Bringing what a user's own data set gives to the form that samples have."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from typedflow.data.edges import ends_of, rows_fault, undirected
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats
from typedflow.data.precision import as_own_field
from typedflow.data.tensors import as_float32, as_int64, check_rows, real_array
from typedflow.data.timelines import checked_times
from typedflow.schema.errors import DataError
from typedflow.schema.wording import counted, quoted
from typedflow.specs.fields import TIME_STEP, SampleField
from typedflow.specs.grid import shape_fault


def own_tensors(
    case: str, values: Mapping[str, object], fields: Mapping[str, SampleField], label: str
) -> dict[str, Tensor]:
    """An output in time may have any number of steps: a window's, or a whole trajectory's.

    `label` says where a value came from, and may name its `{key}`.
    """
    in_time, tensors = any(field.time_steps for field in fields.values()), {}
    for key, value in values.items():
        with naming(case, key):
            tensors[key] = _tensor(value, fields[key], in_time, label.format(key=key))
    check_rows(case, tensors, fields)
    rows = {fields[key].domain: len(tensor) for key, tensor in tensors.items()}
    steps = {key: each.shape[-2] for key, each in tensors.items() if has_steps(each, fields[key])}
    for key, tensor in tensors.items():
        with naming(case, key):
            if (domain := fields[key].describes) and domain in rows:
                _check_structure(tensor, fields[key], rows[domain])
                if fields[key].role == "edges":
                    tensors[key] = torch.from_numpy(undirected(tensor.numpy()))
            if key in steps and steps[key] != steps[first := next(iter(steps))]:
                raise DataError(
                    f"has {steps[key]} steps, but {quoted(first)} has {steps[first]}. Give all fields the "
                    "same steps."
                )
    return tensors


def has_steps(tensor: Tensor, field: SampleField) -> bool:
    """Whether a tensor, as a data set gives it, has an axis of time steps."""
    return not field.is_structure and tensor.ndim == (2 if field.domain is None else 3)


def times_of(case: str, tensors: Mapping[str, Tensor], fields: Mapping[str, SampleField]) -> Floats:
    """A trajectory's times start at 0. Without `time_step`, its steps are counted."""
    count = next((each.shape[-2] for key, each in tensors.items() if has_steps(each, fields[key])), 1)
    lengths = tensors[TIME_STEP].double().numpy() if TIME_STEP in tensors else np.ones(count - 1)
    with naming(case, TIME_STEP):
        if len(lengths) != count - 1:
            raise DataError(
                f"has {counted(len(lengths), 'length')}, but {count} steps have {count - 1} between them. "
                "Give the differences of the times."
            )
        return checked_times(np.concatenate([[0], lengths.cumsum()]), "the data set's value")


def _tensor(value: object, field: SampleField, in_time: bool, label: str) -> Tensor:
    if not in_time and not field.is_structure:
        return as_own_field(value, field, label)
    array, rank = real_array(value, label), 2 if field.domain is None else 3
    if field.role == "time_step":
        return torch.from_numpy(as_float32(array.reshape(-1), label))
    if field.role == "edges":
        if array.ndim != 2 or len(array) != 2:
            fix = " Transpose it." * (array.shape[1:] == (2,))
            raise DataError(f"{label} has shape {list(array.shape)}, but edges are [2, edges].{fix}")
        return torch.from_numpy(as_int64(array, label))
    if field.role == "shape" or not (field.time_steps or array.ndim == rank):
        return as_own_field(array, field, label)
    if field.width == 1 and array.ndim == rank - 1:
        array = array[..., None]
    if array.ndim != rank or array.shape[-1] != field.width or not array.size:
        wanted = ", ".join(["rows", "steps", str(field.width)][-rank:])
        raise DataError(
            f"{label} has shape {list(array.shape)}, but a field in time is [{wanted}]. Rows come first, "
            "also for a grid."
        )
    as_rows = field.in_rows()
    tensor = as_own_field(array.reshape(-1, field.width), as_rows, label).reshape(array.shape)
    # One row of values is what a case has throughout.
    return tensor[0] if field.domain is None and not field.time_steps and len(tensor) == 1 else tensor


def _check_structure(tensor: Tensor, field: SampleField, rows: int) -> None:
    domain = field.describes or ""
    if field.role == "shape":
        fault = shape_fault(tensor.tolist(), rows, domain)
    else:
        fault = rows_fault(ends_of(tensor.numpy()), rows, domain)
    if fault:
        raise DataError(fault)
