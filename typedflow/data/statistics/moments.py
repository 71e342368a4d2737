"""Means, standard deviations and bounds that stream, and merge in any sharding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from typedflow.data.formats.protocol import Floats

_PIECE_ROWS = 1 << 16


def step_blocks(values: NDArray[np.generic]) -> Iterator[slice]:
    """The steps of `[rows, steps, channels]`, in blocks that the processor's cache holds in float64."""
    length = max(1, _PIECE_ROWS // len(values))
    return (slice(start, start + length) for start in range(0, values.shape[1], length))


@dataclass(frozen=True, eq=False)
class Moments:
    """Of some rows, for each channel; or as `[steps, channels]`, for each step of a trajectory too.

    It keeps squared deviations from the mean: plain sums of squares cancel at pressures such as 101325.
    """

    count: int
    mean: Floats
    squared_deviations: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: NDArray[np.floating], logscale: bool = False) -> Self:
        """Of `[rows, channels]`, or for each step of `[rows, steps, channels]`."""
        pieces = (values[start : start + _PIECE_ROWS] for start in range(0, len(values), _PIECE_ROWS))
        return reduce(cls.merged, (cls._of_piece(rows, logscale) for rows in pieces))

    @classmethod
    def _of_piece(cls, rows: NDArray[np.floating], logscale: bool) -> Self:
        # NumPy sums pairwise, and quickly, only along a contiguous axis.
        channels = np.array(rows.transpose(*range(1, rows.ndim), 0), np.float64, order="C")
        if logscale:
            channels = np.copysign(np.log1p(np.abs(channels)), channels)
        low, high = channels.min(axis=-1), channels.max(axis=-1)
        # Rounding must not give a constant channel a deviation.
        mean = channels.mean(axis=-1).clip(low, high)
        channels -= mean[..., None]
        return cls(len(rows), mean, np.square(channels, out=channels).sum(axis=-1), low, high)

    def at(self, step: int) -> Self:
        arrays = self.mean, self.squared_deviations, self.low, self.high
        return type(self)(self.count, *(each[step].copy() for each in arrays))

    def pooled(self) -> Self:
        """Of all steps together."""
        if len(self.mean) == 1:
            return self.at(0)
        low, high = self.low.min(axis=0), self.high.max(axis=0)
        mean = self.mean.mean(axis=0).clip(low, high)
        deviations = (self.squared_deviations + self.count * (self.mean - mean) ** 2).sum(axis=0)
        return type(self)(self.count * len(self.mean), mean, deviations, low, high)

    def with_count(self, count: int) -> Self:
        """The same distribution, with the weight of so many rows."""
        return replace(self, count=count, squared_deviations=self.squared_deviations * (count / self.count))

    def merged(self, other: Self) -> Self:
        count, shift = self.count + other.count, other.mean - self.mean
        between = shift**2 * (self.count * other.count / count)
        return type(self)(
            count,
            self.mean + shift * (other.count / count),
            self.squared_deviations + other.squared_deviations + between,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    @property
    def std(self) -> Floats:
        """The population standard deviation."""
        return np.sqrt(self.squared_deviations / self.count)

    @property
    def constant_channels(self) -> list[int]:
        return [int(channel) for channel in np.flatnonzero(self.low == self.high)]
