"""Stages that draw points."""

from collections.abc import Collection
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import torch

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.core.statistics import Counter
from typedflow.schema.effects import Default, Draws, DrawsAnchors, DrawsIndices, OnTensors
from typedflow.schema.effects.anchors import keys_in_role
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.stages.keys import with_new_keys
from typedflow.stages.rows import (
    Count,
    Rows,
    checked_count,
    checked_keys,
    draw,
    form_at,
    gather,
    shared_rows,
    usable_blocks,
)
from typedflow.stages.weights import Weights, weights_at
from typedflow.support.numbers import whole_number

WhenShort: TypeAlias = Literal["error", "all", "repeat"]
_WhenShort: TypeAlias = Default[Literal["when_short"], Literal["error"]]


class _TakesCount:
    """How a sampler reads its count of rows. The samplers of `typedflow.compat` override both members."""

    # Whether "all" gives the rows in random order.
    _shuffles_all = False

    def _checked_count(self, count: Count, argument: str) -> Count:
        return checked_count(count, argument)


class PointSampling(
    KeyStage[Draws[Literal["items"], Literal["num_points"], _WhenShort, Default[Literal["weights"], None]]],
    OnTensors,
    _TakesCount,
):
    """Draws the same random rows from several keys.

    The rows come in random order, and the keys become a new point set. Without `weights` the draw is uniform,
    and takes no row twice.

    Args:
        items: The keys of tensors with the same rows.
        num_points: How many rows to draw. `"all"` keeps every row, in order.
        seed: Fixes the draws, together with the sample's `index` and `epoch` and the stage's name.
        when_short: What to do with too few rows: raise an `"error"`, keep `"all"` of them, or `"repeat"` them
            as evenly as possible. The statistic `short_samples` counts such samples.
        name: The stage's name.
        weights: The key of one weight for each row. A row then comes as often as its share says, rounded up
            or down at random, so a heavy one repeats. A row of weight 0 counts as absent.
        blocks: Draw this many runs of consecutive rows, which are faster to read. That needs a store made by
            `typedflow convert --shuffle`. A weighted draw ignores it.

    >>> PointSampling(["x"], 4)({"x": torch.rand(100, 3)})["x"].shape
    torch.Size([4, 3])
    """

    def __init__(
        self,
        items: Collection[str],
        num_points: Count,
        seed: int | None = None,
        *,
        when_short: WhenShort = "error",
        name: str | None = None,
        weights: str | None = None,
        blocks: int = 0,
    ) -> None:
        super().__init__(name=name)
        if not isinstance(weights, str | None):
            raise ConfigError(f"weights must be the key of the weights, not a {type(weights).__name__}.")
        self.when_short = _checked_policy(when_short)
        self.items = checked_keys(items, "items")
        self.num_points = self._checked_count(num_points, "num_points")
        self.seed = seed
        self.weights = weights
        self.blocks = whole_number("blocks", blocks)

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows = self._drawn_rows(sample)
        return edited(sample, {} if rows is None else gather(sample, self.items, rows))

    def _drawn_rows(self, sample: AnyRecord) -> Rows | None:
        """The row numbers of this call's draw, or None for every row in order."""
        items, count = self.items, self.num_points
        rows = shared_rows(sample, items if self.weights is None else (*items, self.weights))
        if not rows:
            raise _too_few(items[0], rows, 1)
        if count == "all":
            return draw(self.rng(), rows, rows) if self._shuffles_all else None
        if self.weights is not None:
            return self._weighted(weights_at(sample, self.weights), self.weights, count)
        if rows >= count:
            return draw(self.rng(), rows, count, usable_blocks(sample, items, self.blocks))
        return _short_draw(self, items[0], rows, count)

    def _weighted(self, weights: Weights, key: str, count: int) -> Rows:
        if (rows := weights.table.drawable) < count:
            _note_short(self, key, rows, count, "rows above zero")
            if self.when_short == "all":
                return np.flatnonzero(weights.values)[draw(self.rng(), rows, rows)]
        return weights.draw(self.rng(), count)


class AnchorPointSampling(
    KeyStage[
        DrawsAnchors[
            Literal["items"], Literal["num_points"], Default[Literal["keep_queries"], Literal[False]]
        ]
    ],
    OnTensors,
    _TakesCount,
):
    """Adds one random draw of several keys as anchors, and keeps the keys themselves.

    Each `<domain>_<field>` is drawn into `<domain>_anchor_<field>`. The draw is uniform, and takes no row
    twice. A sample with too few rows is an error.

    Args:
        items: The keys of tensors with the same rows.
        num_points: How many rows to draw, or `"all"`.
        keep_queries: Also add the rows that were not drawn, as `<domain>_query_<field>`.
        seed: Fixes the draws, as for `PointSampling`.
        name: The stage's name.

    >>> sorted(AnchorPointSampling(["surface_position"], 4)({"surface_position": torch.rand(9, 3)}))
    ['surface_anchor_position', 'surface_position']
    """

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
        self.num_points = self._checked_count(num_points, "num_points")
        self.keep_queries = keep_queries
        self.seed = seed
        self._anchor_keys = keys_in_role(self.items, "anchor")
        self._query_keys = keys_in_role(self.items, "query")

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows = shared_rows(sample, self.items)
        anchors = _exactly(self, self.items[0], rows, self.num_points)
        added = {self._anchor_keys[key]: each for key, each in gather(sample, self.items, anchors).items()}
        if self.keep_queries:
            queries = gather(sample, self.items, np.delete(np.arange(rows, dtype=np.int64), anchors))
            added |= {self._query_keys[key]: each for key, each in queries.items()}
        return with_new_keys(sample, added)


class SupernodeSampling(
    KeyStage[
        DrawsIndices[
            Literal["item"],
            Literal["num_supernodes"],
            Default[Literal["supernode_idx_key"], Literal["supernode_idx"]],
            Default[Literal["items_at_supernodes"], None],
            _WhenShort,
        ]
    ],
    OnTensors,
    _TakesCount,
):
    """Adds random row numbers of a point set, to serve as its supernodes.

    The numbers are int64, and distinct unless `when_short` repeats them. They go stale if the point set is
    resampled afterwards, so put this stage after the draws. Batch them with `SparseTensorOffsetCollator`.

    Args:
        item: The key whose rows they point to.
        num_supernodes: How many to draw, or `"all"`.
        supernode_idx_key: The key of the row numbers.
        items_at_supernodes: Keys whose values at those rows are added as `supernode_<key>`.
        seed: Fixes the draws, as for `PointSampling`.
        name: The stage's name.
        when_short: What to do with too few rows: raise an `"error"`, take `"all"` of them, or `"repeat"` them
            as evenly as possible.

    >>> SupernodeSampling("x", 4)({"x": torch.rand(100, 3)})["supernode_idx"].shape
    torch.Size([4])
    """

    def __init__(
        self,
        item: str,
        num_supernodes: Count,
        supernode_idx_key: str = "supernode_idx",
        items_at_supernodes: Collection[str] | None = None,
        seed: int | None = None,
        *,
        name: str | None = None,
        when_short: WhenShort = "error",
    ) -> None:
        super().__init__(name=name)
        self.item = item
        self.num_supernodes = self._checked_count(num_supernodes, "num_supernodes")
        self.supernode_idx_key = supernode_idx_key
        self.items_at_supernodes = checked_keys(items_at_supernodes or (), "items_at_supernodes", True)
        self.seed = seed
        self.when_short = _checked_policy(when_short)

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows, count = shared_rows(sample, (self.item, *self.items_at_supernodes)), self.num_supernodes
        if count != "all" and 0 < rows < count:
            chosen = _short_draw(self, self.item, rows, count)
        else:
            chosen = _exactly(self, self.item, rows, count)
        gathered = gather(sample, self.items_at_supernodes, chosen) if self.items_at_supernodes else {}
        added = {f"supernode_{key}": each for key, each in gathered.items()}
        indices, cloud = torch.from_numpy(chosen), form_at(sample, self.item)
        added[self.supernode_idx_key] = indices if cloud.is_cpu else indices.to(cloud.device)
        return with_new_keys(sample, added)


def _checked_policy(when_short: WhenShort) -> WhenShort:
    if when_short not in get_args(WhenShort):
        raise ConfigError(f"when_short must be one of {listed(get_args(WhenShort))}, not {when_short!r}.")
    return when_short


def _exactly(stage: AnchorPointSampling | SupernodeSampling, key: str, rows: int, count: Count) -> Rows:
    least = 1 if count == "all" else count
    if rows < least:
        raise _too_few(key, rows, least)
    if count == "all" and not stage._shuffles_all:
        return np.arange(rows, dtype=np.int64)
    return draw(stage.rng(), rows, rows if count == "all" else count)


def _note_short(
    stage: PointSampling | SupernodeSampling, key: str, rows: int, count: int, noun: str = "rows"
) -> None:
    if stage.when_short == "error":
        raise _too_few(key, rows, count, ', or set when_short to "all" or "repeat"', noun)
    stage._set_stats([Counter("short_samples", 1)])


def _short_draw(stage: PointSampling | SupernodeSampling, key: str, rows: int, count: int) -> Rows:
    _note_short(stage, key, rows, count)
    if stage.when_short == "all":
        return draw(stage.rng(), rows, rows)
    whole = np.tile(np.arange(rows, dtype=np.int64), count // rows)
    return stage.rng().permutation(np.concatenate([whole, draw(stage.rng(), rows, count % rows)]))


def _too_few(key: str, rows: int, count: int, alternative: str = "", noun: str = "rows") -> CheckError:
    if not rows:
        return failure(f"{quoted(key)} has no rows to draw from.")
    return failure(
        f"{count} points are asked for, but {quoted(key)} has {rows} {noun}. Ask for fewer{alternative}."
    )
