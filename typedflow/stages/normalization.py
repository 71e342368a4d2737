"""Stages that shift and scale, and undo it."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.core.stage import derived
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.edges import Edge
from typedflow.schema.effects import Default, HasChannels, Normalizes, OnTensors, Unmarks
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Array, Schema, fields_in
from typedflow.schema.wording import quoted
from typedflow.stages.rows import checked_keys, tensor_at
from typedflow.support.numbers import whole_number

_BLOCK_VALUES = 12_288

Channels: TypeAlias = float | Sequence[float] | NDArray[Any] | Tensor


def _channels(values: Channels, argument: str) -> tuple[float, ...]:
    try:
        numbers = tuple(torch.as_tensor(values, dtype=torch.float64).flatten().tolist())
    except (TypeError, ValueError, RuntimeError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ConfigError(f"{argument} must be one finite number, or one for each channel, not {values!r}.")
    return numbers


class _Affine:
    """`(x - shift) / spread * scale` for each channel, where a spread of zero counts as 1."""

    def __init__(self, shift: Sequence[float], spread: Sequence[float], scale: float = 1.0) -> None:
        self._width = max(len(shift), len(spread))
        self._shift = list(shift)
        self._spread = [(each or 1.0) / scale for each in spread]
        # Broadcast over rows of three, NumPy is eight times slower than along one long row.
        block = self._width * max(1, _BLOCK_VALUES // self._width)
        self._blocks = [np.resize(np.array(each, np.float32), block) for each in (self._shift, self._spread)]

    def forward(self, x: Tensor, dim: int) -> Tensor:
        if (result := self._along_one_row(x, dim, (np.subtract, np.divide), self._blocks)) is not None:
            return result
        shift, spread = self._like(x, dim)
        return ((x - shift) / spread).reshape(x.shape).to(x.dtype)

    def backward(self, y: Tensor, dim: int) -> Tensor:
        if (result := self._along_one_row(y, dim, (np.multiply, np.add), self._blocks[::-1])) is not None:
            return result
        shift, spread = self._like(y, dim)
        return (y * spread + shift).reshape(y.shape)

    def _along_one_row(
        self, x: Tensor, dim: int, operations: tuple[np.ufunc, np.ufunc], blocks: list[NDArray[np.float32]]
    ) -> Tensor | None:
        """Two operations in turn, each with its block of numbers; None if NumPy cannot do them."""
        interleaved = dim == -1 or self._width == 1 or dim == x.dim() - 1
        if not interleaved or x.dtype is not torch.float32 or (array := as_ndarray(x)) is None:
            return None
        # A window's time steps may lie one after the other in memory. A grid's views need that order kept.
        if is_time_major := array.ndim == 3 and array.swapaxes(0, 1).flags.c_contiguous:
            array = array.swapaxes(0, 1)
        values, length = array.reshape(-1), len(blocks[0])
        result = np.empty_like(values)
        for start in range(0, len(values), length):
            part = result[start : start + length]
            operations[0](values[start : start + length], blocks[0][: len(part)], part)
            operations[1](part, blocks[1][: len(part)], part)
        shaped = result.reshape(array.shape)
        return torch.from_numpy(shaped.swapaxes(0, 1) if is_time_major else shaped)

    def _like(self, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        # Half precision cannot hold a pressure in pascals.
        dtype = torch.promote_types(x.dtype, torch.float32)
        shape = [-1] + [1] * (x.dim() - 1 - dim % x.dim() if self._width > 1 else 0)
        shift, spread = (
            torch.tensor(each, dtype=dtype, device=x.device).reshape(shape)
            for each in (self._shift, self._spread)
        )
        return shift, spread

    def has_channels(self, x: Tensor, dim: int) -> bool:
        return self._width == 1 or x.shape[dim : dim + 1 or None] == (self._width,)

    def operand(self, record: AnyRecord, key: str, dim: int) -> Tensor:
        x = tensor_at(record, key)
        if not x.is_floating_point():
            raise failure(f"{quoted(key)} is {x.dtype}, but only floats can be normalized.")
        if not self.has_channels(x, dim):
            fix = " `dim=` names the axis of the channels." if self._width in x.shape else ""
            raise failure(
                f"{quoted(key)} has the shape {list(x.shape)}, but its statistics have {self._width} "
                f"channels. Give one value, or one for each channel.{fix}"
            )
        return x

    def undo_stacked(
        self,
        stage: "MomentNormalization | PositionNormalization",
        keys: Iterable[str],
        record: AnyRecord,
        edge: Edge,
    ) -> AnyRecord:
        """A stage's `inverse`, where a collator may have put an axis before the one that `dim` counts to."""
        dim, fields = stage.dim, fields_in(edge.produced)
        present = [key for key in keys if key in record and dim >= 0 and self._width > 1]
        places = {key: self._place(key, tensor_at(record, key), dim, fields.get(key)) for key in present}
        moved = {key: at for key, at in places.items() if at != dim}
        undone = stage.inverse({**record, **{key: record[key].movedim(at, dim) for key, at in moved.items()}})
        return {**undone, **{key: undone[key].movedim(dim, at) for key, at in moved.items()}}

    def _place(self, key: str, x: Tensor, dim: int, came: Schema | None) -> int:
        if isinstance(came, Array) and came.shape and not any(axis.variadic for axis in came.shape):
            return dim + max(0, x.dim() - len(came.shape))
        places = [at for at in (dim, dim + 1) if self.has_channels(x, at)]
        if len(places) > 1:
            raise failure(
                f"{quoted(key)} has the shape {list(x.shape)}, so dim={dim} may count a batch axis or not. "
                "Count from the end, with a negative `dim`, or declare the input's type."
            )
        return places[0] if places else dim


def _require_same_width(stage: str, **given: Sequence[float]) -> None:
    if len({len(each) for each in given.values()} - {1}) > 1:
        widths = " and ".join(f"{len(each)} for {name}" for name, each in given.items())
        raise ConfigError(f"{stage} got values for different numbers of channels: {widths}.")


_Dim: TypeAlias = Default[Literal["dim"], Literal[-1]]
_Again: TypeAlias = Default[Literal["again"], Literal[False]]


class MomentNormalization(
    KeyStage[
        HasChannels[Literal["item"], Default[Literal["mean"], None], _Dim],
        HasChannels[Literal["item"], Default[Literal["std"], None], _Dim],
        HasChannels[Literal["item"], Default[Literal["logmean"], None], _Dim],
        HasChannels[Literal["item"], Default[Literal["logstd"], None], _Dim],
        Unmarks[Literal["item"], _Again],
        Normalizes[Literal["item"]],
    ],
    OnTensors,
):
    """Normalizes one key by a mean and a standard deviation.

    The result is `(x - mean) / std`, and is marked `Normalized()`. A standard deviation of zero counts as 1.
    Each of the four statistics is one number, or one for each channel.

    Args:
        item: The key of a float tensor.
        mean: The mean.
        std: The standard deviation.
        logmean: The mean of `sign(x) * log1p(abs(x))`.
        logstd: The standard deviation of `sign(x) * log1p(abs(x))`.
        logscale: Normalize `sign(x) * log1p(abs(x))`, by `logmean` and `logstd`.
        name: The stage's name.
        dim: The axis of the channels. Count it from the end, as in `dim=-3` for `"3 h w"`: the stage's own
            `inverse` then serves samples and batches alike.
        again: Accept values that are normalized already, which is otherwise an error.

    >>> MomentNormalization("p", mean=10, std=2)({"p": torch.tensor([8.0, 14.0])})
    {'p': tensor([-1.,  2.])}
    """

    def __init__(
        self,
        item: str,
        mean: Channels | None = None,
        std: Channels | None = None,
        logmean: Channels | None = None,
        logstd: Channels | None = None,
        logscale: bool = False,
        *,
        name: str | None = None,
        dim: int = -1,
        again: bool = False,
    ) -> None:
        super().__init__(name=name)
        self.dim = whole_number("dim", dim, None)
        self.again = bool(again)
        self.item = item
        self.logscale = logscale
        self.mean = None if mean is None else _channels(mean, "mean")
        self.std = None if std is None else _channels(std, "std")
        self.logmean = None if logmean is None else _channels(logmean, "logmean")
        self.logstd = None if logstd is None else _channels(logstd, "logstd")
        shift, spread = (self.logmean, self.logstd) if logscale else (self.mean, self.std)
        if shift is None or spread is None:
            needed = "logmean and logstd with logscale" if logscale else "mean and std"
            raise ConfigError(f"{self.name} needs {needed}, for {quoted(item)}.")
        if min(spread) < 0:
            raise ConfigError(f"The standard deviation of {quoted(item)} is negative: {list(spread)}.")
        _require_same_width(f"{self.name} of {quoted(item)}", mean=shift, std=spread)

    @derived
    def _affine(self) -> _Affine:
        shift, spread = (self.logmean, self.logstd) if self.logscale else (self.mean, self.std)
        return _Affine(shift or (), spread or ())

    def __call__(self, sample: AnyRecord, /) -> Any:
        affine, dim, normalized = self._affine, self.dim, edited(sample, {})
        for key in key_tuple(self.item):
            x = affine.operand(sample, key, dim)
            normalized[key] = affine.forward(x.sign() * x.abs().log1p() if self.logscale else x, dim)
        return normalized

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The record with the item in physical units, if it is there, and in at least single precision."""
        affine, dim, physical = self._affine, self.dim, dict(record)
        for key in record.keys() & key_tuple(self.item):
            x = affine.backward(affine.operand(record, key, dim), dim)
            physical[key] = x.sign() * x.abs().expm1() if self.logscale else x
        return physical

    def _undo(self, record: AnyRecord, edge: Edge) -> AnyRecord:
        return self._affine.undo_stacked(self, key_tuple(self.item), record, edge)


class PositionNormalization(
    KeyStage[
        HasChannels[Literal["items"], Literal["raw_pos_min"], _Dim],
        HasChannels[Literal["items"], Literal["raw_pos_max"], _Dim],
        Unmarks[Literal["items"], _Again],
        Normalizes[Literal["items"]],
    ],
    OnTensors,
):
    """Scales positions from given bounds to the range from 0 to `scale`.

    The result is `(x - raw_pos_min) / (raw_pos_max - raw_pos_min) * scale`, and is marked `Normalized()`. A
    range of zero counts as 1.

    Args:
        items: The keys of float tensors.
        raw_pos_min: The lower bound: one number, or one for each coordinate.
        raw_pos_max: The upper bound, in the same form.
        scale: What the upper bound becomes.
        name: The stage's name.
        dim: The axis of the coordinates. Count it from the end: the stage's own `inverse` then serves samples
            and batches alike.
        again: Accept values that are normalized already, which is otherwise an error.

    >>> PositionNormalization(["x"], 0, 4, scale=1)({"x": torch.tensor([[1.0, 2.0]])})
    {'x': tensor([[0.2500, 0.5000]])}
    """

    def __init__(
        self,
        items: Collection[str],
        raw_pos_min: Channels,
        raw_pos_max: Channels,
        scale: float = 1000,
        *,
        name: str | None = None,
        dim: int = -1,
        again: bool = False,
    ) -> None:
        super().__init__(name=name)
        self.dim = whole_number("dim", dim, None)
        self.again = bool(again)
        self.items = checked_keys(items, "items")
        self.raw_pos_min = _channels(raw_pos_min, "raw_pos_min")
        self.raw_pos_max = _channels(raw_pos_max, "raw_pos_max")
        self.scale = scale
        _require_same_width(self.name, raw_pos_min=self.raw_pos_min, raw_pos_max=self.raw_pos_max)
        ranges = np.subtract(self.raw_pos_max, self.raw_pos_min)
        if ranges.min() < 0 or not scale > 0:
            raise ConfigError(
                f"{self.name} needs raw_pos_min {list(self.raw_pos_min)} to be at most "
                f"raw_pos_max {list(self.raw_pos_max)}, and scale {scale} to be positive."
            )

    @property
    def normalized_range(self) -> tuple[float, float]:
        """Where `inspect` expects the results, in place of near 0 with a spread of 1."""
        return 0, self.scale

    @derived
    def _affine(self) -> _Affine:
        return _Affine(self.raw_pos_min, np.subtract(self.raw_pos_max, self.raw_pos_min).tolist(), self.scale)

    def __call__(self, sample: AnyRecord, /) -> Any:
        affine, dim = self._affine, self.dim
        return edited(
            sample, {key: affine.forward(affine.operand(sample, key, dim), dim) for key in self.items}
        )

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The record with the items that are there in physical units, and in at least single precision."""
        affine, dim, present = self._affine, self.dim, [key for key in self.items if key in record]
        return {**record, **{key: affine.backward(affine.operand(record, key, dim), dim) for key in present}}

    def _undo(self, record: AnyRecord, edge: Edge) -> AnyRecord:
        return self._affine.undo_stacked(self, self.items, record, edge)


class BatchMomentNormalization(MomentNormalization):
    """Normalizes one key of a batch, with the arguments of `MomentNormalization`."""


class BatchPositionNormalization(PositionNormalization):
    """Scales the positions of a batch, with the arguments of `PositionNormalization`."""
