"""The steps that keep a grid a grid: crops, strides and mirrors. A config tells them of its `grid`."""

import copy
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited, peek
from typedflow.core.selection import Select, Selection, ShortensAxes
from typedflow.data.config.axes import SPACE
from typedflow.schema.axes import Origin
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects.frames import Turns
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import ANY_TENSOR, ON_ROWS, Array, Record
from typedflow.schema.records import after_rows, tensors_at
from typedflow.schema.selection import Selects
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.grid import Grid
from typedflow.stages.case_values import CaseSpec
from typedflow.stages.frames import AxisName, RandomMirror, Turn, Turning, shifted
from typedflow.stages.rows import Rows, array_at, gather, grid_shape_at
from typedflow.support.lattices import directions
from typedflow.support.numbers import as_whole_number

# One number for all axes, one for each, or some by the axes' names.
PerAxis: TypeAlias = int | Sequence[int] | Mapping[str, int]

# As a share of the mean spacing, how far a point may lie from the mirror image of its counterpart.
_ASYMMETRY = 0.01


class GridSlice(Select[Any], ShortensAxes):
    """Keeps evenly spaced points along each axis. Of a file, little more than those is read."""

    writes_through_torch_only = True
    grid: Grid | None = None
    # The names of the attributes that are given per axis.
    _per_axis: tuple[str, ...]

    @abstractmethod
    def _kept(self, axis: str, size: int) -> range:
        """The positions that are kept along an axis. How many they are depends on its size alone."""

    @abstractmethod
    def moves_middle(self, axis: str) -> bool:
        """Whether what it keeps of an axis may lie more to one side."""

    def for_spec(self, spec: CaseSpec) -> Self:
        if spec.grid is None:
            raise ConfigError(
                f'{self.name} works on a grid. Add a section such as "grid: {{domain: volume}}".'
            )
        twin = copy.copy(self)
        twin.grid = spec.grid
        for argument in self._per_axis:
            setattr(twin, argument, _by_axis(getattr(self, argument), argument, spec.grid.axes))
        return twin

    def rows(self, sample: AnyRecord, /) -> Rows:
        shape = grid_shape_at(self._grid, sample)
        return _rows_at(list(map(self._kept, self._grid.axes, shape)), shape)

    def _applied(self, selection: Selection, sample: AnyRecord) -> dict[str, Any]:
        grid = self._grid
        sizes = [len(each) for each in map(self._kept, grid.axes, grid_shape_at(grid, sample))]
        on_rows = [key for key, axes in selection.axes.items() if axes == (0,) and _is_tensor(sample, key)]
        others = selection._replace(
            axes={key: at for key, at in selection.axes.items() if key not in on_rows}
        )
        picked = gather(sample, on_rows, selection.rows)
        return edited(others.applied(sample), {**picked, grid.shape_key: torch.tensor(sizes)})

    @property
    def _grid(self) -> Grid:
        if self.grid is None:
            raise ConfigError(f'{self.name} runs under a config\'s "transforms" or "augmentations" only.')
        return self.grid

    def _declared_contract(self) -> Contract:
        if self.grid is None:
            return Edits(())
        return Selects(Record({self.grid.position_key: ON_ROWS, self.grid.shape_key: ANY_TENSOR}))

    def _too_small(self, axis: str, size: int, wanted: str) -> Exception:
        return failure(f"the grid has {size} points along {quoted(axis)}, too few for {wanted}.")


class GridCrop(GridSlice):
    """Keeps a box of a grid's points.

    Args:
        start: The first place that is kept: one number for all axes, a list, or some by name, as {x: 8}.
        stop: The first that is left out after those. Negative places count from the end, as in a slice.
    """

    _per_axis = ("start", "stop")

    def __init__(
        self, start: PerAxis | None = None, stop: PerAxis | None = None, *, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        if start is None and stop is None:
            raise ConfigError(f'{self.name} needs "start" or "stop". Add one.')
        self.start = {} if start is None else _checked(start, "start")
        self.stop = {} if stop is None else _checked(stop, "stop")

    def _kept(self, axis: str, size: int) -> range:
        start, stop = self.start.get(axis, 0), self.stop.get(axis, size)
        if max(abs(start), abs(stop)) > size or not (kept := range(size)[start:stop]):
            raise self._too_small(axis, size, f"a crop from {start} to {stop}")
        return kept

    def size_before(self, axis: str, size: int) -> int:
        return size + sum(abs(int(each.get(axis, 0))) for each in (self.start, self.stop))

    def moves_middle(self, axis: str) -> bool:
        return bool(self.start.get(axis, 0) != -self.stop.get(axis, 0))


class RandomGridCrop(GridSlice):
    """Keeps a box of a grid's points, at a random place.

    Args:
        size: Its points along each axis: one number for all axes, a list, or some by name, as {x: 64}.
        seed: Takes the place of the pipeline's seed.
    """

    augments = True
    _per_axis = ("size",)

    def __init__(self, size: PerAxis, seed: int | None = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.size = _checked(size, "size", least=1)
        self.seed = seed

    def _kept(self, axis: str, size: int) -> range:
        if (wanted := self.size.get(axis, size)) > size:
            raise self._too_small(axis, size, f"a crop of {wanted}")
        start = int(self.rng().integers(size - wanted + 1))
        return range(start, start + wanted)

    def size_before(self, axis: str, size: int) -> int:
        return max(size, int(self.size.get(axis, 0)))

    def moves_middle(self, axis: str) -> bool:
        return axis in self.size


class GridStride(GridSlice):
    """Keeps every so many of a grid's points, from the first on.

    Args:
        step: The distance between two of them: one number for all axes, a list, or some by name, as {x: 2}.
    """

    _per_axis = ("step",)

    def __init__(self, step: PerAxis, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.step = _checked(step, "step", least=1)

    def _kept(self, axis: str, size: int) -> range:
        return range(0, size, self.step.get(axis, 1))

    def size_before(self, axis: str, size: int) -> int:
        return size * int(self.step.get(axis, 1))

    def moves_middle(self, axis: str) -> bool:
        return int(self.step.get(axis, 1)) > 1


class GridMirror(Turning):
    """What `RandomMirror` is in a config with a grid. The mirror is the plane through the grid's middle.

    The grid's rows are reversed along one axis, so its points stay where they were. `domains` has the domain
    of each key that is known; any other follows if it has as many rows.
    """

    writes_through_torch_only = True
    about_origin = False

    def __init__(
        self,
        mirror: RandomMirror,
        spec: CaseSpec,
        domains: Mapping[str, str | None],
        before: Sequence[object] = (),
    ) -> None:
        """`before` has the augmentations that come first."""
        assert spec.grid is not None
        self._named = mirror.axis
        mirror = _by_coordinate(mirror, spec.grid.axes, spec.dimensions).for_spec(spec)
        super().__init__(mirror.axis, mirror.seed, mirror.kinds, mirror.name)
        self.grid, self.domains = spec.grid, dict(domains)
        self.augments, self._mirror, self._settled = mirror.augments, mirror, True
        self._column = SPACE.index(self.axis)
        self._along = directions(spec.grid.axes, spec.dimensions)[self._column]
        if self._along is not None:
            self._require_middle_kept(spec.grid.axes[self._along], before)

    def _require_middle_kept(self, axis: str, before: Sequence[object]) -> None:
        for step in before:
            if isinstance(step, GridSlice) and step.moves_middle(axis):
                raise ConfigError(
                    f"{self.name} reverses the grid about its middle, which {step.name} before it moves "
                    f"along {quoted(axis)}, so values would lie at other positions than their own. "
                    "List the mirror first."
                )

    def __call__(self, sample: AnyRecord, /) -> Any:
        position, shape = self.grid.position_key, grid_shape_at(self.grid, sample)
        points = array_at(sample, position).reshape(*shape, -1)
        offset = self._offset(points)
        if (turn := self._draw(points.shape[-1])) is None:
            return edited(sample, {})
        spans = [range(size)[:: -1 if at == self._along else 1] for at, size in enumerate(shape)]
        followers = [
            key for key in sample if key != position and self._follows(sample, key, math.prod(shape))
        ]
        kinds = {key: kind for key, kind in self._kinds_of(sample).items() if key != position}
        turned = self._turned(edited(sample, gather(sample, followers, _rows_at(spans, shape))), turn, kinds)
        moved = [key for key, kind in kinds.items() if kind == "position"]
        return edited(turned, {key: shifted(turned[key], offset, key) for key in moved})

    def _follows(self, sample: AnyRecord, key: str, rows: int) -> bool:
        if key in self.domains:
            return self.domains[key] == self.grid.domain
        return tuple(getattr(peek(sample, key), "shape", ())[:1]) == (rows,)

    def _offset(self, points: NDArray[Any]) -> list[float]:
        """What brings the grid's image in the plane through the origin back onto the grid."""
        other = points if self._along is None else np.flip(points, self._along)
        low, high = float(points[..., self._column].min()), float(points[..., self._column].max())
        apart = other - points
        apart[..., self._column] = low + high - other[..., self._column] - points[..., self._column]
        spacing = (high - low) / (1 if self._along is None else points.shape[self._along])
        rounding = 8 * np.finfo(points.dtype).eps * abs(points).max()
        if not abs(apart).max() <= max(_ASYMMETRY * spacing, rounding):
            along = "" if self._along is None else f" along its axis {quoted(self.grid.axes[self._along])}"
            raise failure(
                f"the grid is not its own mirror image in {quoted(self._named)} when it is reversed{along}: "
                "it is unevenly spaced or curved, or that coordinate runs along another axis. Remove the "
                'mirror, or remove "grid" to take the rows as points.'
            )
        return [(low + high) * (column == self._column) for column in range(points.shape[-1])]

    def _draw(self, dimensions: int) -> Turn | None:
        return self._mirror._draw(dimensions)

    def _outcomes(self, dimensions: int) -> list[tuple[float, Turn]]:
        return self._mirror._outcomes(dimensions)

    def _declared_contract(self) -> Contract:
        keys = tuple(key for key, domain in self.domains.items() if domain == self.grid.domain)
        return Edits((_Mirrors(self.kinds, self.grid, keys),))


@dataclass(frozen=True)
class _Mirrors(Turns[Any]):
    grid: Grid
    on_grid: tuple[str, ...]

    def use(self, record: Record) -> KeyUse:
        turned = super().use(record)
        picks = tuple(key for key in self.on_grid if key not in turned.changes)
        return turned._replace(reads=(self.grid.position_key, self.grid.shape_key), picks=picks)

    def apply(self, record: Record, edge: Edge) -> Record:
        record = super().apply(record, edge)
        rows = tensors_at(record, [self.grid.position_key], edge)[self.grid.position_key].rows
        if rows is None or not rows.name:
            return record
        mirrored = replace(edge.new_axis("mirrored", Origin.DRAWN), extent="whole")
        moved = {
            key: each.changed(shape=(mirrored, *after_rows(each)))
            for key, each in record.fields.items()
            if isinstance(each, Array) and each.rows == rows
        }
        return replace(record.edited(moved), optional=record.optional)


def _by_coordinate(mirror: RandomMirror, axes: Sequence[str], dimensions: int) -> RandomMirror:
    """A grid's own names count, as for a crop: on the axes "y z", y is the first of two coordinates."""
    if len(axes) != dimensions or dimensions > len(SPACE):
        return mirror
    column, twin = SPACE.index(mirror.axis), copy.copy(mirror)
    if mirror.axis in axes:
        twin.axis = get_args(AxisName)[axes.index(mirror.axis)]
    elif column < dimensions and axes[column] in SPACE:
        cause = f"{mirror.name}: the grid has no axis {quoted(mirror.axis)}. Its axes are {listed(axes)}."
        raise ConfigError(cause)._at("axis")
    return twin


def _is_tensor(sample: AnyRecord, key: str) -> bool:
    return isinstance(getattr(peek(sample, key), "dtype", None), torch.dtype)


def _rows_at(spans: Sequence[range], shape: Sequence[int]) -> Rows:
    rows = np.zeros((), np.int64)
    for span, size in zip(spans, shape, strict=True):
        rows = np.add.outer(rows * size, np.arange(span.start, span.stop, span.step))
    return rows.ravel()


def _checked(given: PerAxis, argument: str, least: int | None = None) -> Any:
    """The argument with each number as an int. `for_spec` later makes it a dict by the axes' names."""

    def number(value: object) -> int:
        if (whole := as_whole_number(value, written=True)) is None or (least is not None and whole < least):
            wanted = "whole numbers" if least is None else f"whole numbers of {least} or more"
            raise ConfigError(f"{argument} takes {wanted}, not {quoted(value)}.")._at(argument)
        return whole

    if isinstance(given, Mapping):
        return {axis: number(each) for axis, each in given.items()}
    return [*map(number, given)] if isinstance(given, list | tuple) else number(given)


def _by_axis(given: PerAxis, argument: str, axes: Sequence[str]) -> dict[str, int]:
    if isinstance(given, int):
        return dict.fromkeys(axes, given)
    if not isinstance(given, Mapping):
        if len(given) != len(axes):
            cause = f"{argument} has {len(given)} numbers, but the grid has the axes {listed(axes)}."
            raise ConfigError(cause)._at(argument)
        return dict(zip(axes, given, strict=True))
    for axis in given:
        if axis not in axes:
            fix = did_you_mean(str(axis), axes) or f" Its axes are {listed(axes)}."
            error = ConfigError(f"{argument}: the grid has no axis {quoted(axis)}.{fix}")
            raise error._at(argument, word=str(axis), among=axes)
    return dict(given)
