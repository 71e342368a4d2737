"""Means, standard deviations and bounds that stream, and merge in any sharding."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.tensors import row_chunks

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Moments:
    """Of some rows, for each channel.

    It keeps squared deviations from the mean: plain sums of squares cancel at pressures such as 101325.
    """

    count: int
    mean: Floats
    squared_deviations: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: NDArray[np.floating], logscale: bool = False) -> Self:
        # NumPy sums pairwise, and quickly, only along a contiguous axis.
        channels = np.array(rows.T, np.float64, order="C")
        if logscale:
            channels = np.copysign(np.log1p(np.abs(channels)), channels)
        low, high = channels.min(axis=1), channels.max(axis=1)
        # Rounding must not give a constant channel a deviation.
        mean = channels.mean(axis=1).clip(low, high)
        channels -= mean[:, None]
        return cls(len(rows), mean, np.square(channels, out=channels).sum(axis=1), low, high)

    @classmethod
    def of_field(cls, field: Tensor, logscale: bool = False) -> Self:
        return reduce(cls.merged, (cls.of(rows, logscale) for rows in row_chunks(field)))

    def merged(self, other: Self) -> Self:
        count, step = self.count + other.count, other.mean - self.mean
        between = step**2 * (self.count * other.count / count)
        return type(self)(
            count,
            self.mean + step * (other.count / count),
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
