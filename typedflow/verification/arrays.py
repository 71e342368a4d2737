"""The arrays in a value, by their paths: their axes, their numbers, and copies with other numbers."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typedflow.core.runtime.snapshots import Snapshot
from typedflow.core.translate.values import is_array, is_ndarray, is_tensor
from typedflow.schema.axes import Axis
from typedflow.schema.messages import Path
from typedflow.schema.nodes import MAX_NESTING, Array, Instance, Record, Schema, Tuple, Union
from typedflow.support.nested import map_members, members_of
from typedflow.verification.schema_parts import constructor_fields

Numbers: TypeAlias = NDArray[Any]


def arrays_by_path(value: Any) -> dict[Path, Any]:
    """The tensors and arrays that hold numbers."""
    return {
        path: array
        for path, array in Snapshot(value).arrays
        if (array.dtype.kind in "biufc" if is_ndarray(array) else not (array.is_meta or array.is_nested))
    }


def shapes_by_path(value: Any) -> dict[Path, tuple[int, ...]]:
    return {path: tuple(each.shape) for path, each in arrays_by_path(value).items()}


def numbers_by_path(value: Any) -> dict[Path, Numbers]:
    """The numbers of a value's arrays and floats, in double precision."""
    floats = {path: np.asarray(number) for path, number in Snapshot(value).floats}
    return floats | {path: numbers_of(array) for path, array in arrays_by_path(value).items()}


def numbers_of(array: Any) -> Numbers:
    if is_ndarray(array):
        return np.array(array, np.result_type(array.dtype, np.float64))
    dense = array.detach().cpu().to_dense()
    return np.array((dense.cdouble() if dense.is_complex() else dense.double()).numpy(force=True))


def array_like(array: Any, numbers: Numbers) -> Any:
    """The numbers as an array of that library, dtype and device."""
    if is_ndarray(array):
        return np.asarray(numbers).astype(array.dtype)
    import torch

    return torch.from_numpy(np.array(numbers)).to(array.device, array.dtype)


def dtype_name(array: Any) -> str:
    return str(array.dtype).rpartition(".")[2]


def is_float(array: Any) -> bool:
    return bool(array.is_floating_point() if is_tensor(array) else array.dtype.kind == "f")


def is_integer(array: Any) -> bool:
    return dtype_name(array).startswith(("int", "uint"))


def rounding_of(array: Any) -> float:
    """The share of its largest value by which an array may differ when its sums are made in another order."""
    return 5e-2 if dtype_name(array) in ("float16", "bfloat16") else 1e-4


def other_numbers(array: Any, share: float = 1, seed: int = 0) -> Numbers:
    """Numbers that all differ from the array's own.

    A float moves by half of itself. With a `share` below 1, it moves by half that share of the largest float.
    """
    numbers = numbers_of(array)
    if is_float(array):
        moves = np.random.default_rng(seed).choice([-0.5, 0.5], numbers.shape)
        return np.asarray(
            numbers + share * moves * (np.abs(numbers).max(initial=0) if share < 1 else numbers)
        )
    # Whole numbers stay among those that are there, which the stage is known to take.
    low, high = (numbers.min(), numbers.max()) if numbers.size else (0, 1)
    if low == high:
        low, high = (low - 1, high) if low > 0 else (low, high + 1)
    return np.where(numbers == high, low, high)


def with_arrays(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """A copy of a value in which each array is changed."""
    if is_array(value):
        return change(path, value)
    keys = iter(members_of(value) or ())
    if len(path) >= MAX_NESTING:
        return value
    return map_members(value, lambda member: with_arrays(member, change, (*path, next(keys))))


def replaced(value: Any, path: Path, numbers: Numbers) -> Any:
    return with_arrays(value, lambda at, array: array_like(array, numbers) if at == path else array)


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that takes a part of one axis."""
    return (*[slice(None)] * axis, part)


def declared_arrays(schema: Schema, value: Any) -> dict[Path, Array]:
    """What a type says of each array in a value."""
    return {path: found for path in arrays_by_path(value) for found in _declared_at(schema, path)}


def _declared_at(schema: Schema, path: Path) -> Iterator[Array]:
    key, rest = (path[0], path[1:]) if path else (None, ())
    match schema:
        case Array() if not path:
            yield schema
        case Union():
            for member in reversed(schema.members):
                yield from _declared_at(member, path)
        case Record() if isinstance(key, str) and key in schema.fields:
            yield from _declared_at(schema.fields[key], rest)
        case Tuple(repeated=None) if isinstance(key, int) and key < len(schema.items):
            yield from _declared_at(schema.items[key], rest)
        case Instance() if path and (fields := constructor_fields(schema)):
            yield from _declared_at(fields, ([*fields.fields][key], *rest) if isinstance(key, int) else path)
        case Instance(args=args) if path and args:
            yield from _declared_at(args[-1], rest)


def declared_axes(schema: Schema, value: Any) -> dict[Path, tuple[Axis, ...]]:
    """One axis for each dimension of each array whose shape the type gives."""
    arrays, found = arrays_by_path(value), {}
    for path, declared in declared_arrays(schema, value).items():
        shape = declared.shape or ()
        spread = arrays[path].ndim - len(shape) + 1
        axes = tuple(each for axis in shape for each in ([Axis()] * spread if axis.variadic else [axis]))
        if declared.shape is not None and len(axes) == arrays[path].ndim:
            found[path] = axes
    return found


def difference(got: Numbers, wanted: Numbers, share: float, slack: float = 0) -> str | None:
    """How `got` differs from `wanted`, in words; None if they agree to a share of the largest value."""
    if got.shape != wanted.shape:
        return f"with the shape {list(got.shape)} in place of {list(wanted.shape)}"
    largest = np.abs(wanted).max(initial=0, where=np.isfinite(wanted))
    close = np.isclose(got, wanted, 0, share * largest + slack, equal_nan=True)
    if close.all():
        return None
    at = np.unravel_index(np.argmax(np.where(close, -1, np.abs(got - wanted))), got.shape)
    return f"with {got[at]:.4g} in place of {wanted[at]:.4g}"


def first_difference(got: Any, wanted: Any, share: float = 0) -> tuple[Path, str] | None:
    """Where two results first differ in their numbers, and how."""
    ours = numbers_by_path(got)
    for path, theirs in numbers_by_path(wanted).items():
        if path in ours and (fault := difference(ours[path], theirs, share)):
            return path, fault
    return None
