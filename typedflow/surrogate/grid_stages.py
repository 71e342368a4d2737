"""A grid in the plan: it is rows all the way, and gets its shape just before the samples are stacked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from typedflow.core.collate import DefaultCollator
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited, peek
from typedflow.core.tape import TapeEntry
from typedflow.data.fields import Field
from typedflow.data.rows import is_marked_shuffled
from typedflow.schema.axes import named
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.draws import point_set
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.nodes import Array, Record, fields_in
from typedflow.schema.records import after_rows, values_at
from typedflow.schema.selection import Selects
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.specs.grid import Grid
from typedflow.stages.frames import Turning
from typedflow.stages.grids import GridMirror, GridSlice
from typedflow.stages.rows import grid_shape_at, shared_rows, tensor_at
from typedflow.surrogate.steps import Placement, Steps

AS_POINTS = 'remove "grid" to take the rows as points'


class CheckGrid(KeyStage[()]):
    """Refuses a sample whose rows are not a grid's. It comes first, as a step would hide a shuffled store."""

    _passes_through = True

    def __init__(self, grid: Grid, keys: Collection[str]) -> None:
        super().__init__()
        self.grid, self.keys = grid, tuple(keys)

    def __call__(self, sample: AnyRecord, /) -> Any:
        for key in self.keys:
            value = peek(sample, key)
            if (
                value.shuffled
                if isinstance(value, Field)
                else value is not None and is_marked_shuffled(value)
            ):
                raise failure(
                    f"the rows of {quoted(key)} come from a shuffled store, but a grid needs them in their "
                    f"order. Convert the cases again with this config, or {AS_POINTS}."
                )
        grid_shape_at(self.grid, sample)
        return sample

    def _declared_contract(self) -> Contract:
        return Edits(())


class ShapeGrid(KeyStage[()]):
    """Gives views of `items` in the grid's shape. Those in `timed` have an axis of time steps."""

    writes_through_torch_only = True

    def __init__(self, grid: Grid, items: Collection[str], timed: Collection[str]) -> None:
        super().__init__()
        self.grid, self.items, self.timed = grid, tuple(items), tuple(timed)

    def __call__(self, sample: AnyRecord, /) -> Any:
        shape = grid_shape_at(self.grid, sample)
        shared_rows(sample, self.items)
        shaped = {key: self.grid.shaped(sample[key], shape) for key in self.items}
        return edited(sample, shaped, [self.grid.shape_key])

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The record with its keys on the grid as rows again, and with the grid's shape beside them."""
        forms = {key: self._form(key, tensor_at(record, key)) for key in self.items if key in record}
        if len({shape for _, shape in forms.values()}) > 1:
            found = ", ".join(f"{quoted(key)} {list(record[key].shape)}" for key in forms)
            raise CheckError(f"These keys do not lie on one grid: {found}. {self._layout()}")
        undone = {key: self.grid.as_rows(record[key], len(cases)) for key, (cases, _) in forms.items()}
        for cases, shape in list(forms.values())[:1]:
            undone[self.grid.shape_key] = torch.tensor(shape).expand(*cases, -1)
        return edited(record, undone)

    def _undo(self, record: AnyRecord, edge: Edge) -> AnyRecord:
        undone = self.inverse(record)
        came = fields_in(edge.produced)
        for key in (key for key in self.items if key in record):
            width = each.shape[-1].size if isinstance(each := came.get(key), Array) and each.shape else None
            if width not in (None, undone[key].shape[-1]):
                raise CheckError(
                    f"{quoted(key)} has the shape {list(record[key].shape)}, but its width is {width}. "
                    f"{self._layout(key)}"
                )
        return undone

    def shaped_again(self, record: AnyRecord, keys: Iterable[str]) -> dict[str, Any]:
        """A record that `inverse` has made rows of, with `keys` in the grid's shape."""
        if (shape := self.sizes_in(record)) is None:
            return dict(record)
        start = record[self.grid.shape_key].ndim - 1
        shaped = {
            key: self.grid.shaped(record[key], shape, start).contiguous() for key in keys if key in record
        }
        return edited(record, shaped, [self.grid.shape_key])

    def sizes_in(self, record: AnyRecord) -> list[int] | None:
        """The grid's shape in a record that `inverse` has made rows of, if it has a key on the grid."""
        sizes = record.get(self.grid.shape_key)
        return None if sizes is None else sizes.flatten()[-len(self.grid.axes) :].tolist()

    def as_rows(self, batch: AnyRecord, keys: Iterable[str]) -> dict[str, Any]:
        """A batch, with `keys` as rows."""
        return edited(batch, {key: self.grid.as_rows(batch[key], 1) for key in keys if key in batch})

    def _form(self, key: str, value: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The sizes of the batch axis, if there is one, and of the grid's axes."""
        count = len(self.grid.axes)
        start = value.ndim - count - 1 - (key in self.timed)
        if start not in (0, 1):
            raise CheckError(f"{quoted(key)} has the shape {list(value.shape)}. {self._layout(key)}")
        sizes = value.shape if self.grid.channels_first else value.shape[:-1]
        return tuple(value.shape[:start]), tuple(sizes[-count:])

    def _layout(self, key: str = "") -> str:
        names = self.grid.in_order("width", ["time"] * (key in self.timed))
        return f"A batch of the grid is [batch, {', '.join(names)}]."

    def _declared_contract(self) -> Contract:
        return Edits((_Shapes(self.grid, self.items),), on_tensors=True)


@dataclass(frozen=True)
class _Shapes(Effect):
    grid: Grid
    items: tuple[str, ...]

    def use(self, record: Record) -> KeyUse:
        return KeyUse((*self.items, self.grid.shape_key), self.items, drops=(self.grid.shape_key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        values_at(record, [self.grid.shape_key], edge)
        axes, shaped = [named(name) for name in self.grid.axes], {}
        for key, array in point_set(record, self.items, None, edge).items():
            *steps, width = after_rows(array)
            shape = (width, *steps, *axes) if self.grid.channels_first else (*steps, *axes, width)
            shaped[key] = array.changed(shape=None if any(each.variadic for each in shape) else shape)
        return record.edited(shaped, {self.grid.shape_key: f"made the shape of the grid by {edge.path}"})


class GridCollator(DefaultCollator):
    """Stacks what `ShapeGrid` has shaped, into contiguous tensors."""

    def __init__(self, grid: Grid, items: Collection[str]) -> None:
        super().__init__(items)
        self.grid = grid

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        sizes = slice(1, None) if self.grid.channels_first else slice(-1)
        shapes = {tensor_at(each, self.grid.position_key).shape[sizes]: None for each in samples}
        if len(shapes) > 1:
            first, second, *_ = (" by ".join(map(str, each)) for each in shapes)
            raise failure(
                f"the grid of {quoted(self.grid.domain)} is {first} in one case and {second} in another, and "
                "a batch has one shape. Use a batch size of 1, or crop them to one size with RandomGridCrop."
            )
        return {key: each.contiguous() for key, each in super().__call__(samples).items()}


def require_kept_grid(tape: Iterable[TapeEntry], steps: Steps, placement: Placement) -> None:
    """Refuse the stages after which a grid's rows would no longer be its points, in their order."""
    assert steps.grid is not None
    places = {stage: step.place for stage, step in placement.steps_by_stage().items()}
    for entry in takewhile(lambda each: not isinstance(each.stage, ShapeGrid), tape):
        if error := _fault(entry, steps.grid, steps.keys.domains):
            raise error._at(*places.get(id(entry.stage), ()))


def _fault(entry: TapeEntry, grid: Grid, domains: Mapping[str, str | None]) -> ConfigError | None:
    """Why a stage cannot run on the rows of a grid."""
    stage, contract, domain = entry.stage, entry.stage._contract, quoted(grid.domain)
    if isinstance(stage, GridSlice | GridMirror):
        return None
    if isinstance(stage, Turning) and grid.position_key in entry.use.changes:
        return ConfigError(
            f"{stage.name} would turn the points of the grid {domain} away from its axes, while the arrays "
            f'stay as they are. Use {{stage: RandomMirror}} under "augmentations", or {AS_POINTS}.'
        )
    picked = [contract.leader] if isinstance(contract, Selects) else entry.use.picks
    if any(domains.get(key) == grid.domain for key in picked):
        return ConfigError(
            f"{stage.name} picks rows of {domain}, which would then be no grid. Use GridCrop or GridStride, "
            f"give a mask as a feature, or {AS_POINTS}."
        )
    return None
