"""Arrays whose axes a source names: the part that a case and some time steps need, as rows."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.axes import CASE, CHANNEL, ROW, TIME, grid_axes_among, grid_order
from typedflow.data.config.dataset import FieldSource
from typedflow.data.formats.protocol import Reader
from typedflow.data.tensors import real_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import counted, listed, quoted


class LaidRows(NamedTuple):
    """`values` is `[steps * rows, channels]`, one step after the other."""

    values: NDArray[Any]
    grid: tuple[int, ...]
    """The sizes of the grid's axes; none for plain rows."""


class NamedArray(NamedTuple):
    file: Reader
    name: str | None
    axes: tuple[str, ...]

    @classmethod
    def all_of(cls, file: Reader, key: str, source: FieldSource) -> list[Self]:
        """The parts of a key's vector. In a case's own file of several arrays, the key is the name."""
        if file.associations:
            raise DataError(f'{file.path}: is a mesh, whose arrays have a row for each point. Remove "axes".')
        is_named = not (source.array or source.file) and any(each.name for each in file.arrays())
        return [cls(file, name, source.axes) for name in source.arrays or [key if is_named else None]]

    def times(self, name: str, case: int | None, count: int) -> NDArray[np.float64]:
        """Its times from another array of its file, which may have a row of them for each case."""
        times = self._replace(name=name, axes=(CASE, TIME))
        shape = self.file.shape(name)
        if math.prod(shape) == count == max(shape, default=1):
            whole = self.file.part(name, (slice(None),) * len(shape), check=len)
            return real_array(whole, name).ravel().astype(np.float64)
        if CASE in self.axes and shape[1:] == (count,):
            return times.read(case, range(count), ()).values.ravel().astype(np.float64)
        raise DataError(
            f"{times._label} has shape {list(shape)}, but {self._label} has {count} steps. "
            'Correct "times", or remove it to count evenly spaced steps as 0, 1, 2.'
        )

    def sizes(self) -> dict[str, int]:
        """The size of each axis, by its name. It reads no values, where the format allows."""
        shape = self.file.shape(self.name, len(self.axes))
        self._require_rank(shape)
        return dict(zip(self.axes, shape, strict=True))

    def read(self, case: int | None, steps: range, grid: Sequence[str]) -> LaidRows:
        """One case at some time steps, as a view where possible. `grid` is the order of the grid's axes."""
        chosen = {CASE: range(case or 0, (case or 0) + 1), TIME: steps}
        spans = [chosen.get(axis) for axis in self.axes]
        index = tuple(
            slice(None) if span is None else slice(span.start, span.stop, span.step) for span in spans
        )
        values = real_array(self.file.part(self.name, index, self._require_rank), self._label)
        for axis, span, size in zip(self.axes, spans, values.shape, strict=True):
            if span is not None and size != len(span):
                raise DataError(
                    f"{self._label} has no {axis} {span[-1]} any more. Open the data set again, and leave "
                    "its files as they are while it is read."
                )
        rank = {name: at for at, name in enumerate((CASE, TIME, ROW, *grid, CHANNEL))}
        order = sorted(range(values.ndim), key=lambda at: rank[self.axes[at]])
        sizes = [(self.axes[at], values.shape[at]) for at in order]
        channels = math.prod(size for axis, size in sizes if axis == CHANNEL)
        rows = math.prod(size for axis, size in sizes if axis != CHANNEL)
        return LaidRows(
            values.transpose(order).reshape(rows, channels), tuple(n for axis, n in sizes if axis in grid)
        )

    @property
    def _label(self) -> str:
        return f"{quoted(self.name)} of {self.file.path}" if self.name else str(self.file.path)

    def _require_rank(self, shape: Sequence[int]) -> None:
        if len(shape) != len(self.axes):
            raise DataError(
                f'{self._label} has shape {list(shape)}, but "axes" has {counted(len(self.axes), "name")}: '
                f'"{" ".join(self.axes)}". Name each axis, even one of size 1.'
            )


def lines_among(arrays: Sequence[NamedArray]) -> list[NamedArray]:
    """The arrays, if each is one line of coordinates along an axis of a grid. Otherwise none."""
    first, grid = arrays[0], grid_axes_among(arrays[0].axes)
    rank = len(first.axes) - len(grid) + 1
    if not len(arrays) == len(grid) > 1 or len(first.file.shape(first.name, rank)) != rank:
        return []
    if grid != (ordered := grid_order([grid])):
        raise DataError(
            f"{first.file.path}: each of these arrays is one line of coordinates, which has no order of "
            f'axes. List the lines as {listed(ordered)}, and name the "axes" in that order too.'
        )
    return [
        array._replace(axes=tuple(each for each in first.axes if each == axis or each not in grid))
        for array, axis in zip(arrays, grid, strict=True)
    ]


def spanned(lines: Sequence[NamedArray], case: int | None, steps: range, grid: Sequence[str]) -> LaidRows:
    """The points of the grid that such lines span."""
    columns = []
    for line in lines:
        values, count = line.read(case, steps, grid).values, len(steps) if TIME in line.axes else 1
        columns.append(values.reshape(count, *(-1 if axis in line.axes else 1 for axis in grid)))
    points = np.stack(np.broadcast_arrays(*columns), axis=-1)
    return LaidRows(points.reshape(-1, len(lines)), points.shape[1:-1])


@lru_cache(maxsize=4)
def evenly_spaced(grid: tuple[int, ...]) -> NDArray[np.float32]:
    """A grid's points, from 0 to 1 along each axis. Leave the result as it is."""
    lines = [np.linspace(0, 1, size).astype(np.float32) for size in grid]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(grid))
