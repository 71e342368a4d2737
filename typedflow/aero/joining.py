"""A domain's several draws as one small case, on which row-wise steps run once, and apart again."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from typedflow.aero.config.counts import Count
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract
from typedflow.schema.effects import Copies, DrawsUpTo, Drops, Effect, Filters
from typedflow.schema.wording import quoted
from typedflow.stages.rows import shared_rows


class JoinDraws(KeyStage[()]):
    """Appends the rows of other draws to those under the sample's own keys.

    Each of `key_maps` leads from the own keys to those of one draw, which are removed.
    """

    def __init__(self, key_maps: Sequence[Mapping[str, str]], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.key_maps = key_maps

    def __call__(self, sample: AnyRecord, /) -> Any:
        joined = dict(sample)
        for key in self.key_maps[0]:
            joined[key] = torch.cat([sample[key], *[joined.pop(each[key]) for each in self.key_maps]])
        return joined

    def _declared_contract(self) -> Contract:
        others = [key for each in self.key_maps for key in each.values()]
        return Edits((Drops(others), Filters(tuple(self.key_maps[0]), None)))


class Part(NamedTuple):
    """One of the joined draws, and the key that it gives each of the sample's keys that it keeps."""

    rows: Count
    key_map: dict[str, str]


class SplitDraws(KeyStage[()]):
    """Gives each draw its rows back."""

    def __init__(self, parts: Sequence[Part], when_short: str, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.parts = parts
        self.when_short = when_short

    def __call__(self, sample: AnyRecord, /) -> Any:
        keys = {key: None for part in self.parts for key in part.key_map}
        split, start = dict(sample), 0
        for part, size in zip(self.parts, self._sizes(shared_rows(sample, keys)), strict=True):
            for key, target in part.key_map.items():
                split[target] = sample[key][start : start + size]
            start += size
        return split

    def _sizes(self, total: int) -> list[int]:
        """The rows of each draw. They depend on the case's rows only, which their total gives away."""
        sizes = self._sizes_for(total)
        if sum(sizes) != total:
            sizes = self._sizes_for(
                bisect_left(range(total), total, key=lambda rows: sum(self._sizes_for(rows)))
            )
        if sum(sizes) != total:
            key = quoted(next(iter(self.parts[0].key_map)))
            raise failure(f"a step left {total} rows of {key}, but a RowWise stage must keep every row.")
        return sizes

    def _sizes_for(self, rows: int) -> list[int]:
        counts = [rows if part.rows == "all" else part.rows for part in self.parts]
        return [min(count, rows) for count in counts] if self.when_short == "all" else counts

    def _declared_contract(self) -> Contract:
        effects: list[Effect] = []
        # The first part keeps the sample's own keys, so the others copy theirs before it does.
        for part in reversed(self.parts):
            effects.append(Copies({key: target for key, target in part.key_map.items() if key != target}))
            effects.append(DrawsUpTo(tuple(part.key_map.values()), part.rows, self.when_short))
        return Edits(tuple(effects))
