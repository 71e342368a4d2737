"""A domain's several draws as one small case, on which row-wise steps run once, and apart again."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from typedflow.aero.config.counts import Count
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.core.stage import derived
from typedflow.schema.axes import Origin
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Drops, Effect
from typedflow.schema.errors import CheckError
from typedflow.schema.nodes import Record
from typedflow.schema.records import after_rows, tensors_at
from typedflow.schema.wording import quoted
from typedflow.stages.rows import shared_rows


class Part(NamedTuple):
    """One of a domain's draws."""

    prefix: str
    rows: Count
    # The sample's keys that it has in the end, and its names for them. The position is first.
    kept: dict[str, str]
    # The sample's keys that it draws, for itself or for the steps.
    drawn: tuple[str, ...] = ()

    @property
    def drawn_keys(self) -> dict[str, str]:
        """Where they stand until the draws are joined, unless it is the first."""
        return {key: f"{key}_at_{self.prefix}" for key in self.drawn}


class JoinDraws(KeyStage[()]):
    """Puts the rows of all draws under the sample's own keys, one draw after the other."""

    def __init__(self, parts: Sequence[Part], *, name: str | None = None) -> None:
        super().__init__(name=name)
        first, *others = parts
        self.sources = {key: [key] for key in first.drawn}
        for part in others:
            for key, source in part.drawn_keys.items():
                self.sources.setdefault(key, []).append(source)

    def __call__(self, sample: AnyRecord, /) -> Any:
        joined = edited(sample, {})
        for key, sources in self.sources.items():
            pieces = [joined.pop(source) for source in sources]
            joined[key] = torch.cat(pieces) if pieces[1:] else pieces[0]
        return joined

    def _declared_contract(self) -> Contract:
        alike: dict[tuple[str, ...], dict[str, str]] = {}
        for key, sources in self.sources.items():
            alike.setdefault(tuple(each.removeprefix(key) for each in sources), {})[key] = key
        copies = [source for key, sources in self.sources.items() for source in sources if source != key]
        return Edits((Drops(copies), *(_OnNewRows(keys, "joined_points") for keys in alike.values())))


class SplitDraws(KeyStage[()]):
    """Gives each draw its rows back."""

    def __init__(self, parts: Sequence[Part], when_short: str, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.parts = parts
        self.when_short = when_short

    def __call__(self, sample: AnyRecord, /) -> Any:
        sizes = self._sizes(shared_rows(sample, [next(iter(self.parts[0].kept))]))
        split = edited(sample, {})
        for key, holders in self._holders.items():
            if (rows := shared_rows(sample, [key])) != sum(sizes[at] for at in holders):
                raise _lost_rows(key, rows)
            for at, piece in zip(
                holders, sample[key].split_with_sizes([sizes[at] for at in holders]), strict=True
            ):
                if key in self.parts[at].kept:
                    split[self.parts[at].kept[key]] = piece
        return split

    @derived
    def _holders(self) -> dict[str, list[int]]:
        """The draws whose rows each key has. A key that a step made has those of all."""
        return {
            key: [at for at, each in enumerate(self.parts) if key in each.drawn] or [*range(len(self.parts))]
            for part in self.parts
            for key in part.kept
        }

    def _sizes(self, total: int) -> list[int]:
        """The rows of each draw. They depend on the case's rows only, which their total gives away."""
        sizes = self._sizes_for(total)
        if sum(sizes) != total:
            sizes = self._sizes_for(
                bisect_left(range(total), total, key=lambda rows: sum(self._sizes_for(rows)))
            )
        if sum(sizes) != total:
            raise _lost_rows(next(iter(self.parts[0].kept)), total)
        return sizes

    def _sizes_for(self, rows: int) -> list[int]:
        counts = [rows if part.rows == "all" else part.rows for part in self.parts]
        return [min(count, rows) for count in counts] if self.when_short == "all" else counts

    def _declared_contract(self) -> Contract:
        effects = []
        # The first part keeps the sample's own keys, so the others take theirs before it does.
        for part in reversed(self.parts):
            size = None if part.rows == "all" or self.when_short == "all" else part.rows
            name = f"{part.prefix}_points" if part.prefix.isidentifier() else "drawn_points"
            effects.append(_OnNewRows(part.kept, name, size))
        return Edits(tuple(effects))


@dataclass(frozen=True)
class _OnNewRows(Effect):
    """The values of some keys come under others, or the same, on the rows of one new point set."""

    key_map: Mapping[str, str]
    axis: str
    size: int | None = None

    def apply(self, record: Record, edge: Edge) -> Record:
        rows = edge.new_axis(self.axis, Origin.DRAWN, self.size)
        arrays = {key: tensors_at(record, [key], edge)[key] for key in self.key_map}
        return record.edited(
            {
                self.key_map[key]: array.changed(shape=(rows, *after_rows(array)))
                for key, array in arrays.items()
            }
        )


def _lost_rows(key: str, rows: int) -> CheckError:
    return failure(f"a step left {rows} rows of {quoted(key)}, but a RowWise stage must keep every row.")
