"""Dropping the rows whose values are out of bounds."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.core.statistics import Counter
from typedflow.schema.effects import Default, Filters, OnTensors
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages.rows import Rows, checked_keys, gather, shared_rows

# 0.07 * 100 is a little more than 7, and must not count as 8.
_ROUNDING = 1e-12


class DropOutliers(KeyStage[Filters[Literal["item"], Default[Literal["affected_items"], None]]], OnTensors):
    """Drops the rows in which one key's values are out of bounds.

    A row stays if every channel of `item` is within the bounds, which are inclusive. NaN is within no bounds.
    It is an error if no row is left. The statistic `rows_dropped` counts the others.

    Each sample keeps another number of rows, so they cannot be stacked. Draw a fixed number afterwards, or
    pad or join them.

    Args:
        item: The key whose values decide.
        affected_items: Other keys, which keep the same rows. Together they become a new point set.
        min_value: The least value to keep.
        max_value: The greatest value to keep.
        min_quantile: A lower bound from 0 to 1, as a quantile of each channel in the sample at hand.
        max_quantile: An upper bound of the same kind.
        name: The stage's name.

    >>> DropOutliers("p", max_value=5)({"p": torch.tensor([1.0, 9.0, 5.0])})
    {'p': tensor([1., 5.])}
    """

    def __init__(
        self,
        item: str,
        affected_items: Collection[str] | None = None,
        min_value: float | None = None,
        max_value: float | None = None,
        min_quantile: float | None = None,
        max_quantile: float | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if min_value is max_value is min_quantile is max_quantile is None:
            raise ConfigError(
                f"{self.name} needs one of min_value, max_value, min_quantile and max_quantile."
            )
        if min_value is not None and max_value is not None and min_value > max_value:
            raise ConfigError(f"{self.name}: min_value {min_value} is above max_value {max_value}.")._at(
                "min_value"
            )
        if not 0 <= (min_quantile or 0) <= (1 if max_quantile is None else max_quantile) <= 1:
            raise ConfigError(f"{self.name} needs 0 <= min_quantile <= max_quantile <= 1.")
        self.item = item
        self.affected_items = checked_keys(affected_items or (), "affected_items", True)
        self.min_value, self.max_value = min_value, max_value
        self.min_quantile, self.max_quantile = min_quantile, max_quantile

    def __call__(self, sample: AnyRecord, /) -> Any:
        keys = (self.item, *self.affected_items)
        rows = shared_rows(sample, keys)
        if not rows or not len(kept := self._rows_within(sample[self.item].detach().cpu().reshape(rows, -1))):
            raise failure(f"none of the {rows} rows of {quoted(self.item)} is within the bounds. Widen them.")
        self._set_stats([Counter("rows_dropped", rows - len(kept))])
        return edited(sample, gather(sample, keys, kept))

    def _rows_within(self, tensor: Tensor) -> Rows:
        # Half precision would round a bound by up to 0.4%.
        is_short = tensor.is_floating_point() and tensor.dtype is not torch.float64
        values = (tensor.float() if is_short else tensor).numpy()
        keep = values == values
        if self.min_value is not None:
            keep &= values >= _bound_for(values, self.min_value)
        if self.max_value is not None:
            keep &= values <= _bound_for(values, self.max_value)
        if keep.any(axis=0).all():
            # The nearest value inside a quantile keeps the same rows as the quantile, and is never inf - inf.
            if self.min_quantile:
                keep &= values >= _quantile(values, self.min_quantile - _ROUNDING, "higher")
            if self.max_quantile is not None:
                keep &= values <= _quantile(values, self.max_quantile + _ROUNDING, "lower")
        return np.flatnonzero(keep.all(axis=1))


def _bound_for(values: NDArray[Any], bound: float) -> np.floating[Any]:
    """For float32, the bound as that would store it, so that 0.1 equals a stored 0.1; otherwise exact."""
    is_stored = values.dtype == np.float32 and abs(bound) <= float(np.finfo(np.float32).max)
    return np.float32(bound) if is_stored else np.float64(bound)


def _quantile(values: NDArray[Any], share: float, method: Literal["higher", "lower"]) -> NDArray[Any]:
    return np.asarray(np.nanquantile(values, min(max(share, 0), 1), axis=0, method=method))
