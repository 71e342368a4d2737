"""Drawing and gathering rows, at a cost that follows the rows drawn and not the mesh."""

from collections.abc import Collection, Iterable
from typing import Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure, value_at
from typedflow.core.runtime.lazy import Lazy, peek
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages import provenance
from typedflow.stages.provenance import provenance_of
from typedflow.support.mapped_rows import MappedArray, read_rows
from typedflow.support.numbers import as_whole_number

Count: TypeAlias = int | Literal["all"]
Rows: TypeAlias = NDArray[np.int64]


def checked_keys(keys: Collection[str], argument: str, may_be_empty: bool = False) -> tuple[str, ...]:
    found = key_tuple(keys)
    if not all(isinstance(key, str) for key in found) or not (found or may_be_empty):
        raise ConfigError(f"{argument} must be a collection of keys, not {keys!r}.")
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


def form_at(record: AnyRecord, key: str) -> Tensor | Lazy:
    """What has the `shape` and the `dtype` of a key's tensor. It reads nothing."""
    value = peek(record, key)
    return value if type(value) is Tensor or isinstance(value, Lazy) else tensor_at(record, key)


def bounds(record: AnyRecord, key: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The least and the greatest value of each column."""
    return provenance.bounds(tensor_at(record, key))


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
    """`blocks` for the rows of a shuffled store, and 0, an exact draw, for rows of unknown order."""
    if not blocks:
        return 0
    known = {key: found for key in keys if (found := provenance_of(record[key]))}
    for key, each in known.items():
        if not each.shuffled:
            raise failure(
                f"it draws {blocks} runs of rows, but {quoted(key)} is not shuffled, so a run is one patch "
                'of the mesh. Read a store made by `typedflow convert --shuffle`, or remove "draw_blocks".'
            )
    return blocks if known else 0


def gather(record: AnyRecord, keys: Iterable[str], rows: Rows | slice) -> dict[str, Tensor]:
    """The same rows of several keys. Of files, little more is read. A slice may share a tensor's memory."""
    if isinstance(rows, slice):
        return {key: record[key][rows] for key in keys}
    gathered, mapped = {}, {}
    for key in keys:
        gathered[key] = tensor = record[key]
        known = provenance_of(tensor)
        if known and known.mapped and len(rows) and tensor.is_contiguous() and not tensor.requires_grad:
            mapped[key] = MappedArray(tensor.numpy(), known.raw_file)
        else:
            gathered[key] = take(tensor, rows)
    if mapped:
        gathered.update(zip(mapped, map(torch.from_numpy, read_rows([*mapped.values()], rows)), strict=True))
    return gathered


def take(tensor: Tensor, rows: Rows) -> Tensor:
    array = as_ndarray(tensor)
    if array is None:
        return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device))
    if array.flags.c_contiguous:
        # The rows are in range, and clipping is cheaper than checking.
        return torch.from_numpy(array.take(rows, 0, None, "clip"))
    # `take` would first copy the whole of a strided array.
    if array.strides[0]:
        return torch.from_numpy(np.ascontiguousarray(array[rows]))
    constant = np.empty((len(rows), *array.shape[1:]), array.dtype)
    constant[:] = array[0]
    return torch.from_numpy(constant)
