"""What a stage claims beyond its types: that its inverse undoes it, and that it treats each row by itself."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.snapshots import Snapshot
from typedflow.core.translate.values import is_array, is_ndarray
from typedflow.schema.axes import Origin
from typedflow.schema.errors import CheckError
from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import Array, Record, Schema, axes_in, fields_in
from typedflow.support.nested import map_nested
from typedflow.verification.arrays import declared_axes, difference, numbers_by_path, with_arrays
from typedflow.verification.places import Place

# An inverse may lose as much as rounding to bytes does. A wrong one is off by far more.
_INVERSE_TOLERANCE = 1e-2
_ROW_TOLERANCE = 1e-3
_ROUNDING_ERRORS = 8


class BrokenInverse(CheckError):
    pass


class BrokenRowWise(CheckError):
    pass


class Unrepeatable(Exception):
    """A claim cannot be tested, as the stage gives other values in each call."""


def check_inverse(place: Place, inverse: Callable[[Any], Any], item: Any, result: Any) -> None:
    def inverse_of(value: Any) -> dict[Path, NDArray[Any]]:
        return numbers_by_path(inverse(value))

    restored = inverse_of(private_copy(result))
    # Where the stage loses digits, as in subtracting a large mean, its inverse cannot bring them back.
    blurred = inverse_of(map_nested(private_copy(result), is_array, _rounded_otherwise))
    for path, before in numbers_by_path(item).items():
        if path in restored and path in blurred and not _is_redrawn(place, path):
            blur = np.abs(blurred[path] - restored[path]).max(initial=0, where=np.isfinite(blurred[path]))
            if fault := difference(restored[path], before, _INVERSE_TOLERANCE, blur):
                raise BrokenInverse(
                    f"{place.name}: its inverse does not undo it. {show_path(path)} comes back {fault}."
                )


def _is_redrawn(place: Place, path: Path) -> bool:
    """An inverse undoes what a stage does to values, and not its choice of rows."""
    output = place.edge.output
    for key in path:
        output = output.fields.get(str(key), output) if isinstance(output, Record) else output
    return any(axis.origin is Origin.DRAWN and axis.maker == place.edge.path for axis in axes_in(output))


def check_row_wise(place: Place, item: Any, run: Callable[[Any], Any], draws: bool) -> None:
    """Each row must come out the same among other rows. A stage that `draws` may draw anew for each row."""
    whole = numbers_by_path(run(item))
    if any(difference(each, whole[path], 0) for path, each in numbers_by_path(run(item)).items()):
        raise Unrepeatable
    counts = _row_counts(item, place.edge.produced)
    of_case = _without_rows(place, item, counts)
    for select in (_first_half_kept, _second_half_kept, _first_kept, *([] if draws else [_fewer_reversed])):
        # For each number of rows: which rows the stage gets, and at which of those to compare.
        selections = {count: select(count) for count in counts.values()}
        rows_at = {path: selections[count][0] for path, count in counts.items()}
        for path, part in numbers_by_path(run(_selected(item, rows_at))).items():
            wanted = whole.get(path, part)
            if wanted.ndim and len(wanted) in selections and path not in of_case:
                rows, compared = selections[len(wanted)]
                wanted = wanted[rows]
                if part.shape == wanted.shape:
                    part, wanted = part[compared], wanted[compared]
            if fault := difference(part, wanted, _ROW_TOLERANCE):
                raise BrokenRowWise(
                    f"{place.name}: it is declared RowWise, but among other rows {show_path(path)} comes out "
                    f"{fault}. Remove RowWise, so that it sees the whole case."
                )


# Whichever row decides a minimum or a maximum, one of the two halves lacks it.
def _first_half_kept(count: int) -> tuple[NDArray[np.int64], slice]:
    rows = np.arange(count)
    rows[count // 2 :] = 0
    return rows, slice(count // 2)


def _second_half_kept(count: int) -> tuple[NDArray[np.int64], slice]:
    rows = np.arange(count)
    rows[: count // 2] = count - 1
    return rows, slice(count // 2, None)


def _first_kept(count: int) -> tuple[NDArray[np.int64], slice]:
    """After a weighted draw, one row may stand in both halves."""
    return np.zeros(count, np.int64), slice(1)


def _fewer_reversed(count: int) -> tuple[NDArray[np.int64], slice]:
    return np.arange(count)[::-2].copy(), slice(None)


def _row_counts(item: Any, produced: Schema) -> dict[Path, int]:
    """The lengths of the arrays with a named first axis, or else of the longest."""
    arrays = {path: array for path, array in Snapshot(item).arrays if array.ndim and len(path) < 2}
    declared = declared_axes(produced, item)
    named = {path: declared[path][0] for path in arrays if path in declared and declared[path][0].name}
    # A vector by itself belongs to the whole case, unless there are only vectors.
    rows = {axis.identity for path, axis in named.items() if arrays[path].ndim > 1} or {
        axis.identity for axis in named.values()
    }
    counts = {path: len(arrays[path]) for path, axis in named.items() if axis.identity in rows}
    lengths = set(counts.values()) or {max(map(len, arrays.values()), default=0)}
    # An array without a type goes by its length.
    untyped = (path for path in arrays if not counts or path not in declared)
    return counts | {path: len(arrays[path]) for path in untyped if len(arrays[path]) in lengths}


def _without_rows(place: Place, item: Any, counts: dict[Path, int]) -> set[Path]:
    """The arrays that belong to the whole case, though one may be as long as a point set."""
    output = place.edge.output
    fields = fields_in(output)
    came = declared_axes(place.edge.produced, item)
    rows = {came[path][0].identity for path in counts if path in came and came[path][0].name}
    return {
        (key,)
        for key, each in fields.items()
        if rows and isinstance(each, Array) and each.rows and not each.rows.name and (key,) not in counts
    } | (came.keys() - counts.keys())


def _selected(item: Any, rows_at: dict[Path, NDArray[np.int64]]) -> Any:
    def picked(array: Any, rows: NDArray[np.int64]) -> Any:
        # While it is watched, torch reads a NumPy index value by value.
        return array[rows if is_ndarray(array) else sys.modules["torch"].from_numpy(rows)]

    return with_arrays(item, lambda path, array: picked(array, rows_at[path]) if path in rows_at else array)


def _rounded_otherwise(array: Any) -> Any:
    if is_ndarray(array):
        return (
            array * (1 + _ROUNDING_ERRORS * np.finfo(array.dtype).eps) if array.dtype.kind == "f" else array
        )
    import torch

    return (
        array * (1 + _ROUNDING_ERRORS * torch.finfo(array.dtype).eps) if array.is_floating_point() else array
    )
