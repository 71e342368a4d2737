"""What a stage claims beyond its types: that its inverse undoes it, and that it treats each row by itself."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.snapshots import Snapshot
from typedflow.core.translate.values import is_array, is_ndarray, is_tensor
from typedflow.schema.axes import Origin
from typedflow.schema.errors import CheckError
from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import Array, Record, Schema, axes_in
from typedflow.support.nested import map_nested
from typedflow.verification.places import Place

# An inverse may lose as much as rounding to bytes does. A wrong one is off by far more.
_INVERSE_TOLERANCE = 1e-2
_ROW_TOLERANCE = 1e-3
_ROUNDING_STEPS = 8


class BrokenInverse(CheckError):
    pass


class BrokenRowWise(CheckError):
    pass


class Unrepeatable(Exception):
    """A claim cannot be tested, as the stage gives other values in each call."""


def check_inverse(place: Place, inverse: Callable[[Any], Any], item: Any, result: Any) -> None:
    def undone(value: Any) -> dict[Path, NDArray[Any]]:
        return _arrays(inverse(value))

    restored = undone(private_copy(result))
    # Where the stage loses digits, as in subtracting a large mean, its inverse cannot bring them back.
    blurred = undone(map_nested(private_copy(result), is_array, _rounded_otherwise))
    for path, before in _arrays(item).items():
        if path in restored and path in blurred and not _is_redrawn(place, path):
            blur = np.abs(blurred[path] - restored[path]).max(initial=0, where=np.isfinite(blurred[path]))
            if fault := _difference(restored[path], before, _INVERSE_TOLERANCE, blur):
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
    whole = _arrays(run(item))
    if any(_difference(each, whole[path], 0) for path, each in _arrays(run(item)).items()):
        raise Unrepeatable
    counts = _row_counts(item, place.edge.produced)
    for select in (_first_half_kept, _second_half_kept, _first_kept, *([] if draws else [_fewer_reversed])):
        # For each number of rows: which rows the stage gets, and at which of those to compare.
        selections = {count: select(count) for count in counts}
        for path, part in _arrays(run(_selected(item, selections))).items():
            wanted = whole.get(path, part)
            if wanted.ndim and len(wanted) in selections:
                rows, compared = selections[len(wanted)]
                wanted = wanted[rows]
                if part.shape == wanted.shape:
                    part, wanted = part[compared], wanted[compared]
            if fault := _difference(part, wanted, _ROW_TOLERANCE):
                raise BrokenRowWise(
                    f"{place.name}: it is declared RowWise, but among other rows {show_path(path)} comes out "
                    f"{fault}. Remove RowWise, so that it sees the whole case."
                )


# Whichever row decides a minimum or a maximum, one of these two lacks it.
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


def _row_counts(item: Any, produced: Schema) -> set[int]:
    """The lengths of the named first axes, or else the greatest length."""
    arrays = {path: array for path, array in Snapshot(item).arrays if array.ndim and len(path) < 2}
    fields = produced.fields if isinstance(produced, Record) else {}
    schemas: dict[Path, Schema] = {(key,): each for key, each in fields.items()}
    named = [
        array
        for path, array in arrays.items()
        if isinstance(schema := schemas.get(path), Array) and schema.rows and schema.rows.name
    ]
    # A vector by itself belongs to the whole case, unless there are only vectors.
    tables = [array for array in named if array.ndim > 1] or named
    return set(map(len, tables)) or {max(map(len, arrays.values()), default=0)}


def _selected(item: Any, selections: Mapping[int, tuple[NDArray[np.int64], slice]]) -> Any:
    return map_nested(
        item,
        is_array,
        lambda each: each[selections[len(each)][0]] if each.ndim and len(each) in selections else each,
    )


def _rounded_otherwise(array: Any) -> Any:
    if is_ndarray(array):
        return array * (1 + _ROUNDING_STEPS * np.finfo(array.dtype).eps) if array.dtype.kind == "f" else array
    import torch

    return (
        array * (1 + _ROUNDING_STEPS * torch.finfo(array.dtype).eps) if array.is_floating_point() else array
    )


def _arrays(value: Any) -> dict[Path, NDArray[Any]]:
    """The numbers in a value, in double precision."""

    def found() -> Iterator[tuple[Path, NDArray[Any]]]:
        snapshot = Snapshot(value)
        yield from ((path, np.asarray(number)) for path, number in snapshot.floats)
        for path, array in snapshot.arrays:
            if is_tensor(array):
                dense = array.detach().cpu().to_dense()
                yield path, (dense.cdouble() if dense.is_complex() else dense.double()).numpy(force=True)
            elif array.dtype.kind in "biufc":
                yield path, array.astype(np.result_type(array, np.float64))

    return dict(found())


def _difference(got: NDArray[Any], wanted: NDArray[Any], share: float, slack: float = 0) -> str | None:
    if got.shape != wanted.shape:
        return f"with the shape {list(got.shape)} in place of {list(wanted.shape)}"
    close = np.isclose(got, wanted, 0, share * np.abs(wanted).max(initial=0) + slack, equal_nan=True)
    if close.all():
        return None
    at = np.unravel_index(np.argmax(np.where(close, -1, np.abs(got - wanted))), got.shape)
    return f"with {got[at]:.4g} in place of {wanted[at]:.4g}"
