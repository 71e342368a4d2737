"""Dropping the rows whose values are out of bounds."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.statistics import Counter
from typedflow.schema.effects import Default, Filters
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages.rows import checked_keys, shared_rows, take


class DropOutliers(KeyStage[Filters[Literal["item"], Default[Literal["affected_items"], None]]]):
    """Keeps the rows where every channel of `item` is within the inclusive bounds; NaN is within none.

    Quantiles are those of each channel in the sample at hand. `affected_items` keep the same rows.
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
            raise ConfigError(f"{self.name}: min_value {min_value} is above max_value {max_value}.")
        if not 0 <= (min_quantile or 0) <= (1 if max_quantile is None else max_quantile) <= 1:
            raise ConfigError(f"{self.name} needs 0 <= min_quantile <= max_quantile <= 1.")
        self.item = item
        self.affected_items = checked_keys(affected_items or (), "affected_items", True)
        self.min_value, self.max_value = min_value, max_value
        self.min_quantile, self.max_quantile = min_quantile, max_quantile

    def __call__(self, sample: AnyRecord, /) -> Any:
        keys = (self.item, *self.affected_items)
        rows = shared_rows(sample, keys)
        kept = self._rows_within(sample[self.item].detach().cpu().reshape(rows, -1)) if rows else []
        if not len(kept):
            raise failure(f"none of the {rows} rows of {quoted(self.item)} is within the bounds. Widen them.")
        self._set_stats([Counter("rows_dropped", rows - len(kept))])
        return {**sample, **{key: take(sample[key], np.asarray(kept)) for key in keys}}

    def _rows_within(self, values: Any) -> Any:
        # Bounds are compared in the tensor's own precision, where 0.1 equals a stored 0.1.
        within = values == values
        if self.min_value is not None:
            within &= values >= self.min_value
        if self.max_value is not None:
            within &= values <= self.max_value
        keep = within.numpy()
        if keep.any() and (self.min_quantile is not None or self.max_quantile is not None):
            exact = values.double().numpy()
            quantiles = [self.min_quantile or 0, 1 if self.max_quantile is None else self.max_quantile]
            lowest, highest = np.nanquantile(exact, quantiles, axis=0)
            keep &= (exact >= lowest) & (exact <= highest)
        return np.flatnonzero(keep.all(axis=1))
