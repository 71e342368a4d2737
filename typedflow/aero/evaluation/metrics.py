"""The measures of an error, in double precision."""

import math
from typing import Literal, TypedDict, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Metric = Literal["relative_l2", "mae", "rmse", "max_error"]
METRICS: tuple[Metric, ...] = get_args(Metric)

# So many rows are held in double precision at once.
_BLOCK_ROWS = 1 << 16


class Errors(TypedDict):
    relative_l2: float
    mae: float
    rmse: float
    max_error: float


def errors_of(predicted: Tensor, true: Tensor, weights: Tensor | None = None) -> Errors:
    """Of `[rows, width]` values, with `[rows, 1]` weights. Each component counts as a value.

    NaN gives infinity, which no mean passes over and no sorting takes for small.
    """
    weights = torch.ones(1, 1).expand(len(true), 1) if weights is None else weights
    count = absolute = squared = size = largest = 0.0
    for blocks in zip(*(torch.split(each, _BLOCK_ROWS) for each in (predicted, true, weights)), strict=True):
        given, wanted, weight = (each.double() for each in blocks)
        error = (given - wanted).abs()
        if not error.isfinite().all():
            return Errors(relative_l2=math.inf, mae=math.inf, rmse=math.inf, max_error=math.inf)
        count += float(weight.sum()) * true.shape[1]
        absolute += float((weight * error).sum())
        squared += float((weight * error.square()).sum())
        size += float((weight * wanted.square()).sum())
        largest = max(largest, float(error.max()))
    relative = math.sqrt(squared / size) if size else math.inf if squared else 0.0
    return Errors(
        relative_l2=relative, mae=absolute / count, rmse=math.sqrt(squared / count), max_error=largest
    )


def r_squared(predicted: NDArray[np.float64], true: NDArray[np.float64]) -> float:
    """The share of the true values' variance that is explained. It is NaN if they are all equal."""
    if not np.isfinite(predicted).all():
        return -math.inf
    if not np.ptp(true):
        return math.nan
    return float(1 - np.square(predicted - true).sum() / np.square(true - true.mean()).sum())
