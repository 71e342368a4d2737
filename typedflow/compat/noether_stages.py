"""The built-in stages, made to take what Noether's take.

Each has the name of its typed original, since a stage's name is part of the seed of its draws.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from torch import Tensor

from typedflow import stages
from typedflow.core.records import AnyRecord, KeyCollator, KeyStage
from typedflow.core.runtime.lazy import edited, peek
from typedflow.core.runtime.stacking import stacked_records
from typedflow.schema.effects import Const, Default, DrawsAnchors, OnTensors, Overwrites, Stacks
from typedflow.schema.effects.anchors import Splitter, keys_in_role
from typedflow.schema.effects.draws import EVERY_ROW
from typedflow.schema.errors import ConfigError, warn
from typedflow.schema.wording import listed
from typedflow.stages.normalization import Channels
from typedflow.stages.rows import Count, checked_count, checked_keys
from typedflow.support.numbers import as_whole_number


class _Lenient:
    @classmethod
    def __subclasshook__(cls, other: type, /) -> bool:
        """A typed original counts as one, so that `isinstance` finds the stages of an aero pipeline."""
        is_original = cls.__module__ == __name__ and getattr(stages, cls.__name__) in other.__mro__
        return is_original or NotImplemented


class _LenientCount(_Lenient):
    def _checked_count(self, count: Count, argument: str) -> Count:
        # Noether's evaluation cuts such a draw into chunks, each of which must cover the whole body.
        self._shuffles_all = count == EVERY_ROW
        return "all" if self._shuffles_all else checked_count(count, argument)


class PointSampling(_LenientCount, stages.PointSampling):
    """`typedflow.stages.PointSampling`, where a count of 1000000000 gives every row, in random order."""


class SupernodeSampling(_LenientCount, stages.SupernodeSampling):
    """`typedflow.stages.SupernodeSampling`, where 1000000000 gives every row, shuffled, and 0 gives none."""

    def _checked_count(self, count: Count, argument: str) -> Count:
        return 0 if as_whole_number(count) == 0 else super()._checked_count(count, argument)


class _SplitsKeys(
    KeyStage[
        DrawsAnchors[
            Literal["items"],
            Literal["num_points"],
            Default[Literal["keep_queries"], Literal[False]],
            Default[Literal["to_prefix_and_postfix"], None],
            Default[Literal["to_prefix_midfix_postfix"], None],
        ]
    ],
    OnTensors,
):
    """Declares the effect with the splitters. It replaces the original's, as a stage's first base wins."""


class AnchorPointSampling(_LenientCount, _SplitsKeys, stages.AnchorPointSampling):
    """`typedflow.stages.AnchorPointSampling`, where 1000000000 gives every row, in random order.

    `items`, `num_points`, `keep_queries` and `seed` mean the same as there.

    Args:
        to_prefix_and_postfix: Splits a key into its parts. "anchor" or "query" goes after the first.
        to_prefix_midfix_postfix: The same for three parts. It serves keys that the other does not split.
    """

    def __init__(
        self,
        items: Collection[str],
        num_points: Count,
        keep_queries: bool = False,
        seed: int | None = None,
        *,
        name: str | None = None,
        to_prefix_and_postfix: Splitter | None = None,
        to_prefix_midfix_postfix: Splitter | None = None,
    ) -> None:
        if callable(keep_queries):
            raise ConfigError("Give to_prefix_and_postfix and to_prefix_midfix_postfix by keyword.")
        stages.AnchorPointSampling.__init__(self, items, num_points, keep_queries, seed, name=name)
        self.to_prefix_and_postfix = to_prefix_and_postfix
        self.to_prefix_midfix_postfix = to_prefix_midfix_postfix
        splitters = (to_prefix_and_postfix, to_prefix_midfix_postfix)
        self._anchor_keys = keys_in_role(self.items, "anchor", splitters)
        self._query_keys = keys_in_role(self.items, "query", splitters)


class ConcatTensor(_Lenient, stages.ConcatTensor):
    """`typedflow.stages.ConcatTensor`, which joins a set of items in sorted order, with a warning.

    `items` may be any collection of keys. `target_key` and `dim` mean the same as there.
    """

    def __init__(
        self, items: Collection[str], target_key: str, dim: int = 0, *, name: str | None = None
    ) -> None:
        if isinstance(items, set | frozenset):
            items = checked_keys(items, "items")
            if len(items) > 1:
                warn(
                    f"A set has no order, so {name or self.name} joins {listed(items)}, sorted. A model "
                    "that was trained on another order gets its columns mixed up: give a list."
                )
        super().__init__(items, target_key, dim, name=name)


class DefaultTensor(_Lenient, stages.DefaultTensor):
    """`typedflow.stages.DefaultTensor`, where `size` counts if `matching_item_key` is given too.

    `item_key_name`, `feature_dim` and `default_value` mean the same as there.
    """

    def __init__(
        self,
        item_key_name: str,
        feature_dim: int,
        size: int | None = None,
        matching_item_key: str | None = None,
        default_value: float = 0.0,
        *,
        name: str | None = None,
    ) -> None:
        matching = matching_item_key if size is None else None
        super().__init__(item_key_name, feature_dim, size, matching, default_value, name=name)


class _RenamesPresent(KeyStage[Overwrites[Literal["key_map"]]]):
    key_map: dict[str, str]

    def __call__(self, sample: AnyRecord, /) -> Any:
        moved = {target: peek(sample, source) for source, target in self.key_map.items() if source in sample}
        return edited(sample, moved, self.key_map)


class RenameKeys(_Lenient, _RenamesPresent, stages.RenameKeys):
    """`typedflow.stages.RenameKeys`, which skips an absent key, and replaces one that has the new name."""


class BatchRenameKeys(RenameKeys, stages.BatchRenameKeys):
    """The compatible `RenameKeys`, on a batch."""


class BatchMomentNormalization(_Lenient, stages.BatchMomentNormalization):
    """`typedflow.stages.BatchMomentNormalization`, with one more argument, and `denormalize`.

    `item`, `mean`, `std`, `logmean`, `logstd`, `logscale`, `dim` and `again` mean the same as there.

    Args:
        items: In place of `item`, several keys that share the statistics.
    """

    def __init__(
        self,
        item: str | None = None,
        mean: Channels | None = None,
        std: Channels | None = None,
        logmean: Channels | None = None,
        logstd: Channels | None = None,
        logscale: bool = False,
        *,
        name: str | None = None,
        dim: int = -1,
        items: Collection[str] | None = None,
        again: bool = False,
    ) -> None:
        if (item is None) == (items is None):
            raise ConfigError(f"{name or self.name} needs exactly one of item and items.")
        self.items = checked_keys(items or item or (), "items")
        keys: Any = self.items[0] if len(self.items) == 1 else self.items
        super().__init__(keys, mean, std, logmean, logstd, logscale, name=name, dim=dim, again=again)

    def denormalize(self, key: str, value: Tensor) -> tuple[str, Tensor]:
        """One entry of a batch in physical units. A key that it does not normalize comes back as it is."""
        return key, self.inverse({key: value})[key]


class _StacksListed(
    KeyCollator[
        Stacks[
            Default[Literal["items"], None],
            Default[Literal["optional_items"], None],
            Default[Literal["equal_rows"], Literal[False]],
            Const[Literal[True]],
        ]
    ]
):
    """Declares Noether's stacking. It replaces the original's effect, as a collator's first base wins."""


class DefaultCollator(_Lenient, _StacksListed, stages.DefaultCollator):
    """`typedflow.stages.DefaultCollator`, which stacks only the optional keys if it has no `items`.

    With neither argument it stacks every key, as a batch without keys is of no use.
    """

    writes_through_torch_only = True

    def __call__(self, samples: Sequence[AnyRecord], /) -> Any:
        items = () if self.items is None and self.optional_items else self.items
        return stacked_records(samples, items, self.optional_items)
