"""Drawing and gathering rows, at a cost that follows the rows drawn and not the mesh."""

from collections.abc import Collection, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure, value_at
from typedflow.core.runtime.lazy import held, peek
from typedflow.core.translate.values import as_ndarray
from typedflow.data.fields import Field, take_rows
from typedflow.data.rows import Bounds, column_bounds, is_marked_shuffled, take
from typedflow.data.rows import Rows as Rows
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.specs.grid import Grid, shape_fault
from typedflow.support.numbers import as_whole_number

Count: TypeAlias = int | Literal["all"]


def grid_shape_at(grid: Grid, sample: AnyRecord) -> list[int]:
    """The sizes of the axes, which must account for every row."""
    shape: list[int] = tensor_at(sample, grid.shape_key).tolist()
    if fault := shape_fault(shape, shared_rows(sample, [grid.position_key]), grid.domain):
        raise failure(f"{quoted(grid.shape_key)} {fault}")
    return shape


def checked_keys(keys: Collection[str], argument: str, may_be_empty: bool = False) -> tuple[str, ...]:
    found = key_tuple(keys)
    if not all(isinstance(key, str) for key in found) or not (found or may_be_empty):
        raise ConfigError(f"{argument} must be a collection of keys, not {keys!r}.")._at(argument)
    return found


def checked_count(count: Count, argument: str) -> Count:
    if (number := as_whole_number(count) or 0) > 0:
        return number
    if count != "all":
        raise ConfigError(f'{argument} must be a positive whole number or "all", not {count!r}.')
    return count


def tensor_at(record: AnyRecord, key: str) -> Tensor:
    value = record.get(key)
    if type(value) is not Tensor and not isinstance(value := value_at(record, key), Tensor):
        raise failure(f"{quoted(key)} is of class {type(value).__name__}, but must be a tensor.")
    return value


def form_at(record: AnyRecord, key: str) -> Tensor | Field:
    """What has the `shape` and the `dtype` of a key's tensor. It reads nothing."""
    value = record.get(key) if type(record) is dict else peek(record, key)
    return value if type(value) is Tensor or isinstance(value, Field) else tensor_at(record, key)


def array_at(record: AnyRecord, key: str) -> NDArray[Any]:
    """A key's values, to be looked at now and not written to. Of a file, only what is looked at is read."""
    form = form_at(record, key)
    if isinstance(form, Field):
        return form.view()
    return form.detach().cpu().double().numpy() if (array := as_ndarray(form)) is None else array


def bounds(record: AnyRecord, key: str) -> Bounds:
    """The least and the greatest value of each column. For a store's field, they cost no reading."""
    form = form_at(record, key)
    return form.bounds() if isinstance(form, Field) else column_bounds(array_at(record, key))


def shared_rows(record: AnyRecord, keys: Iterable[str]) -> int:
    """The number of rows of a point set, whose tensors must all have the same."""
    rows, first = -1, ""
    for key in keys:
        shape = form_at(record, key).shape
        if not shape:
            raise failure(f"{quoted(key)} is a scalar, but must have rows.")
        if rows < 0:
            rows, first = shape[0], key
        elif shape[0] != rows:
            raise failure(
                f"{quoted(first)} has {rows} rows, but {quoted(key)} has {shape[0]}. "
                "The keys of one point set need one row for each point."
            )
    return rows


def draw(rng: np.random.Generator, rows: int, count: int, blocks: int = 0) -> Rows:
    """`count` distinct row numbers, uniformly and in random order; or, for shuffled rows, in runs."""
    if 0 < blocks < count:
        longest = -(-count // blocks)
        if rows // longest >= blocks:
            return _draw_runs(rng, rows, count, blocks, longest)
    return rng.permutation(rows) if count == rows else rng.choice(rows, count, replace=False)


def _draw_runs(rng: np.random.Generator, rows: int, count: int, blocks: int, longest: int) -> Rows:
    # The slots lie on a circle that is turned at random, which makes every row equally likely.
    starts = (rng.choice(rows // longest, blocks, replace=False) * longest + rng.integers(rows)) % rows
    runs = starts[:, None] + np.arange(longest, dtype=np.int64)
    short = blocks * longest - count
    chosen = np.concatenate([runs[:short, :-1], runs[short:]], axis=None) if short else runs.ravel()
    return chosen % rows if starts.max() + longest > rows else chosen


def usable_blocks(record: AnyRecord, keys: Iterable[str], blocks: int) -> int:
    """`blocks` for the rows of a shuffled store. For rows of unknown order 0, which draws row by row."""
    if not blocks:
        return 0
    values, shuffled = held(record), False
    for key in keys:
        if isinstance(values[key], Field) and not values[key].shuffled:
            raise failure(
                f"it draws {blocks} runs of rows, but {quoted(key)} is not shuffled, so a run is one patch "
                'of the mesh. Read a store made by `typedflow convert --shuffle`, or remove "draw_blocks".'
            )
        shuffled = shuffled or isinstance(form := peek(record, key), Field) or is_marked_shuffled(form)
    return blocks if shuffled else 0


def gather(record: AnyRecord, keys: Iterable[str], rows: Rows | slice) -> dict[str, Tensor]:
    """The same rows of several keys. Of files, little more is read. A slice may share a tensor's memory."""
    gathered: dict[str, Any] = {}
    unread: dict[str, Field] = {}
    for key in keys:
        gathered[key] = form = form_at(record, key)
        if isinstance(form, Field):
            unread[key] = form
        elif isinstance(rows, slice):
            gathered[key] = form[rows]
        elif (array := as_ndarray(form)) is None:
            gathered[key] = form.index_select(0, torch.from_numpy(rows).to(form.device))
        else:
            gathered[key] = torch.from_numpy(take(array, rows))
    if unread:
        gathered.update(zip(unread, take_rows([*unread.values()], rows), strict=True))
    return gathered


def borrow(record: AnyRecord, keys: Iterable[str], rows: slice) -> dict[str, Tensor]:
    """As `gather`, but a file's rows stay where they lie until a collator copies them."""
    forms = {key: form_at(record, key) for key in keys}
    return {key: each.lend(rows) if isinstance(each, Field) else each[rows] for key, each in forms.items()}
