"""Stages that draw points."""

from collections.abc import Collection
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import torch

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.statistics import Counter
from typedflow.schema.effects import Default, DrawsAnchors, DrawsIndices, DrawsUpTo
from typedflow.schema.effects.anchors import keys_in_role
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.stages.keys import with_new_keys
from typedflow.stages.rows import Count, Rows, checked_count, checked_keys, draw, shared_rows, take

WhenShort: TypeAlias = Literal["error", "all", "repeat"]


class PointSampling(
    KeyStage[
        DrawsUpTo[Literal["items"], Literal["num_points"], Default[Literal["when_short"], Literal["error"]]]
    ]
):
    """One uniform draw without replacement, in random order, applied to all items.

    `num_points="all"` keeps every row, in order. With too few rows, `when_short` raises an error,
    keeps all rows, or repeats them as evenly as possible.
    """

    def __init__(
        self,
        items: Collection[str],
        num_points: Count,
        seed: int | None = None,
        *,
        when_short: WhenShort = "error",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if when_short not in get_args(WhenShort):
            raise ConfigError(f"when_short must be one of {listed(get_args(WhenShort))}, not {when_short!r}.")
        self.items = checked_keys(items, "items")
        self.num_points = checked_count(num_points, "num_points")
        self.seed = seed
        self.when_short = when_short

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows = shared_rows(sample, self.items)
        sampled = dict(sample)
        if self.num_points != "all":
            chosen = self._chosen(rows, self.num_points)
            for key in self.items:
                sampled[key] = take(sample[key], chosen)
        elif not rows:
            raise _too_few(self.items[0], rows, 1)
        return sampled

    def _chosen(self, rows: int, count: int) -> Rows:
        if rows >= count:
            return draw(self.rng(), rows, count)
        if self.when_short == "error" or not rows:
            raise _too_few(self.items[0], rows, count, ', or set when_short to "all" or "repeat"')
        self._set_stats([Counter("short_samples", 1)])
        if self.when_short == "all":
            return draw(self.rng(), rows, rows)
        whole = np.tile(np.arange(rows, dtype=np.int64), count // rows)
        return self.rng().permutation(np.concatenate([whole, draw(self.rng(), rows, count % rows)]))


class AnchorPointSampling(
    KeyStage[
        DrawsAnchors[
            Literal["items"], Literal["num_points"], Default[Literal["keep_queries"], Literal[False]]
        ]
    ]
):
    """Adds one draw as `<domain>_anchor_<field>`, and the other rows as `<domain>_query_<field>` if kept."""

    def __init__(
        self,
        items: Collection[str],
        num_points: Count,
        keep_queries: bool = False,
        seed: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.items = checked_keys(items, "items")
        self.num_points = checked_count(num_points, "num_points")
        self.keep_queries = keep_queries
        self.seed = seed
        self._anchor_keys = keys_in_role(self.items, "anchor")
        self._query_keys = keys_in_role(self.items, "query")

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows = shared_rows(sample, self.items)
        anchors = _exactly(self, self.items[0], rows, self.num_points)
        added = {new: take(sample[key], anchors) for key, new in self._anchor_keys.items()}
        if self.keep_queries:
            others = np.delete(np.arange(rows, dtype=np.int64), anchors)
            added |= {new: take(sample[key], others) for key, new in self._query_keys.items()}
        return with_new_keys(sample, added)


class SupernodeSampling(
    KeyStage[
        DrawsIndices[
            Literal["item"],
            Literal["num_supernodes"],
            Default[Literal["supernode_idx_key"], Literal["supernode_idx"]],
            Default[Literal["items_at_supernodes"], None],
        ]
    ]
):
    """Adds distinct indices into the rows of `item`, and `supernode_<key>` for `items_at_supernodes`."""

    def __init__(
        self,
        item: str,
        num_supernodes: Count,
        supernode_idx_key: str = "supernode_idx",
        items_at_supernodes: Collection[str] | None = None,
        seed: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.item = item
        self.num_supernodes = checked_count(num_supernodes, "num_supernodes")
        self.supernode_idx_key = supernode_idx_key
        self.items_at_supernodes = checked_keys(items_at_supernodes or (), "items_at_supernodes", True)
        self.seed = seed

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows = shared_rows(sample, (self.item, *self.items_at_supernodes))
        chosen = _exactly(self, self.item, rows, self.num_supernodes)
        added = {f"supernode_{key}": take(sample[key], chosen) for key in self.items_at_supernodes}
        indices, cloud = torch.from_numpy(chosen), sample[self.item]
        added[self.supernode_idx_key] = indices if cloud.is_cpu else indices.to(cloud.device)
        return with_new_keys(sample, added)


def _exactly(stage: AnchorPointSampling | SupernodeSampling, key: str, rows: int, count: Count) -> Rows:
    least = 1 if count == "all" else count
    if rows < least:
        raise _too_few(key, rows, least)
    return np.arange(rows, dtype=np.int64) if count == "all" else draw(stage.rng(), rows, count)


def _too_few(key: str, rows: int, count: int, alternative: str = "") -> CheckError:
    if not rows:
        return failure(f"{quoted(key)} has no rows to draw from.")
    return failure(
        f"{count} points are asked for, but {quoted(key)} has {rows} rows. Ask for fewer{alternative}."
    )
