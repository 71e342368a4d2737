"""Stages that shift and scale, and undo it."""

import math
from collections.abc import Collection, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.effects import Default, Scales
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages.rows import checked_keys, tensor_at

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

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype is torch.float32 and (array := as_ndarray(x)) is not None:
            return torch.from_numpy(self._forward_flat(array.reshape(-1)).reshape(array.shape))
        shift, spread = self._like(x)
        return ((x - shift) / spread).reshape(x.shape).to(x.dtype)

    def _forward_flat(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        result, (shift, spread) = np.empty_like(values), self._blocks
        for start in range(0, len(values), len(shift)):
            part = result[start : start + len(shift)]
            np.subtract(values[start : start + len(part)], shift[: len(part)], part)
            part /= spread[: len(part)]
        return result

    def backward(self, y: Tensor) -> Tensor:
        shift, spread = self._like(y)
        return (y * spread + shift).reshape(y.shape)

    def _like(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Half precision cannot hold a pressure in pascals.
        dtype = torch.promote_types(x.dtype, torch.float32)
        shift, spread = (
            torch.tensor(each, dtype=dtype, device=x.device) for each in (self._shift, self._spread)
        )
        return shift, spread

    def operand(self, record: AnyRecord, key: str) -> Tensor:
        x = tensor_at(record, key)
        if not x.is_floating_point():
            raise failure(f"{quoted(key)} is {x.dtype}, but only floats can be normalized.")
        if self._width > 1 and x.shape[-1:] != (self._width,):
            raise failure(
                f"{quoted(key)} has the shape {list(x.shape)}, but its statistics have {self._width} "
                "channels. Give one value, or one for each channel."
            )
        return x


def _require_same_width(stage: str, **given: Sequence[float]) -> None:
    if len({len(each) for each in given.values()} - {1}) > 1:
        widths = " and ".join(f"{len(each)} for {name}" for name, each in given.items())
        raise ConfigError(f"{stage} got values for different numbers of channels: {widths}.")


class MomentNormalization(
    KeyStage[
        Scales[Literal["item"], Default[Literal["mean"], None]],
        Scales[Literal["item"], Default[Literal["std"], None]],
        Scales[Literal["item"], Default[Literal["logmean"], None]],
        Scales[Literal["item"], Default[Literal["logstd"], None]],
    ]
):
    """`(x - mean) / std`; with `logscale`, of `sign(x) * log1p(abs(x))` and with the log moments."""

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
    ) -> None:
        super().__init__(name=name)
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
        self._affine = _Affine(shift, spread)

    def __call__(self, sample: AnyRecord, /) -> Any:
        x = self._affine.operand(sample, self.item)
        return {**sample, self.item: self._affine.forward(x.sign() * x.abs().log1p() if self.logscale else x)}

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The item in physical units, if it is there, and in at least single precision."""
        if self.item not in record:
            return dict(record)
        x = self._affine.backward(self._affine.operand(record, self.item))
        return {**record, self.item: x.sign() * x.abs().expm1() if self.logscale else x}


class PositionNormalization(
    KeyStage[
        Scales[Literal["items"], Literal["raw_pos_min"]], Scales[Literal["items"], Literal["raw_pos_max"]]
    ]
):
    """`(x - raw_pos_min) / (raw_pos_max - raw_pos_min) * scale`, with one bound or one for each axis."""

    def __init__(
        self,
        items: Collection[str],
        raw_pos_min: Channels,
        raw_pos_max: Channels,
        scale: float = 1000,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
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
        self._affine = _Affine(self.raw_pos_min, ranges.tolist(), scale)

    def __call__(self, sample: AnyRecord, /) -> Any:
        affine = self._affine
        return {**sample, **{key: affine.forward(affine.operand(sample, key)) for key in self.items}}

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The items that are there, in physical units and in at least single precision."""
        affine, present = self._affine, [key for key in self.items if key in record]
        return {**record, **{key: affine.backward(affine.operand(record, key)) for key in present}}


class BatchMomentNormalization(MomentNormalization):
    """`MomentNormalization` on a batch."""


class BatchPositionNormalization(PositionNormalization):
    """`PositionNormalization` on a batch."""
