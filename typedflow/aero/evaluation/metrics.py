"""The measures of an error, in double precision."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self, TypedDict, cast, get_args

import numpy as np
import torch
from torch import Tensor

from typedflow.data.formats.protocol import Floats

Metric = Literal["relative_l2", "mae", "rmse", "max_error"]
METRICS: tuple[Metric, ...] = get_args(Metric)

# So many rows are held in double precision at once.
_BLOCK_ROWS = 1 << 16
_TIMES_LARGER = 10


class Errors(TypedDict):
    relative_l2: float
    mae: float
    rmse: float
    max_error: float


class Sums(NamedTuple):
    """For each time step, the totals over its rows from which the metrics follow. A steady case has one."""

    weight: Floats
    absolute: Floats
    squared: Floats
    true_squared: Floats
    largest: Floats

    @classmethod
    def of(cls, predicted: Tensor, true: Tensor, weights: Tensor | None = None) -> Self:
        """Of `[rows, time steps, width]` values, with weights of width 1. Each component counts as a value.

        NaN gives infinity, which no mean passes over and no sorting takes for small.
        """
        rows, steps, width = true.shape
        weights = (torch.ones(()) if weights is None else weights).expand(rows, steps, 1)
        totals, largest = torch.zeros(4, steps).double(), torch.zeros(steps).double()
        size = max(1, _BLOCK_ROWS // steps)
        for blocks in zip(*(torch.split(each, size) for each in (predicted, true, weights)), strict=True):
            given, wanted, weight = (each.double() for each in blocks)
            error = (given - wanted).abs()
            for total, values in zip(totals, (width, error, error.square(), wanted.square()), strict=True):
                total += (weight * values).sum((0, 2))
            largest = largest.maximum(error.amax((0, 2)))
        broken = ~largest.isfinite()
        totals[1:3, broken] = largest[broken] = math.inf
        return cls(*torch.cat([totals, largest[None]]).numpy())

    @classmethod
    def joined(cls, runs: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*runs, strict=True)))

    def by_step(self) -> dict[Metric, Floats]:
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = np.where(self.squared, np.sqrt(self.squared / self.true_squared), 0)
        return {
            "relative_l2": relative,
            "mae": self.absolute / self.weight,
            "rmse": np.sqrt(self.squared / self.weight),
            "max_error": self.largest,
        }

    def errors(self) -> Errors:
        """The metrics over all rows of all time steps."""
        whole = Sums(*np.sum(self, axis=1, keepdims=True))._replace(largest=self.largest.max(keepdims=True))
        return cast(Errors, {metric: each.item() for metric, each in whole.by_step().items()})

    def divergence(self) -> int | None:
        """The first time step, from 1, whose error is infinite, or dwarfs the truth and the first error."""
        rmse = self.by_step()["rmse"]
        scale = max(np.sqrt(self.true_squared / self.weight).max(), rmse[0])
        steps = np.flatnonzero(np.isinf(rmse) | (rmse > _TIMES_LARGER * (scale or math.inf)))
        return int(steps[0]) + 1 if len(steps) else None


def r_squared(predicted: Floats, true: Floats) -> float:
    """The share of the true values' variance that is explained. It is NaN if they are all equal."""
    if not np.isfinite(predicted).all():
        return -math.inf
    if not np.ptp(true):
        return math.nan
    return float(1 - np.square(predicted - true).sum() / np.square(true - true.mean()).sum())
