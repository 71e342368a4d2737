"""The stages of the plan: pick each draw's rows, read every key at them, and name the point sets."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure, per_thread
from typedflow.core.runtime.lazy import edited
from typedflow.core.stage import derived
from typedflow.schema.axes import Axis, Origin
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.draws import (
    drawn_axis,
    extent_after,
    least_and_size,
    on_rows,
    point_set,
    size_of,
)
from typedflow.schema.nodes import ANYTHING, Array, Record, arrays_in
from typedflow.schema.paths import Level, levels_of, path_of
from typedflow.schema.records import require_free, tensors_at
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.stages import PointSampling
from typedflow.stages.rows import Rows, borrow, form_at, gather, shared_rows
from typedflow.surrogate.steps import SELECT_ADVICE


class Draw(NamedTuple):
    """One draw from a domain. A sample holds its `Picked` rows under `key` while they are needed."""

    prefix: str
    size: int | None
    count_asked: object = None

    @property
    def key(self) -> str:
        return f"{self.prefix}_rows"

    @property
    def stage_name(self) -> str:
        # Seeds hash this name.
        return f"PointSampling_{self.prefix}"

    def axis(self, edge: Edge) -> Axis:
        maker = path_of([*levels_of(edge.path)[:-1], Level(self.stage_name)])
        return replace(drawn_axis([self.key], self.size, edge), maker=maker)


class RowBorrower:
    """A pipeline that may use views of a mapped file, and so copy a sample's rows only once."""

    @abstractmethod
    def _keeps_rows_to_itself(self) -> bool:
        """Whether only the plan's own stages see the rows, until a collator has copied them."""


def _may_borrow() -> bool:
    """Whether the running pipeline may use such views. Its lists may be edited, so each call asks anew."""
    call = per_thread.call
    runner = call.frames[-2][0].stage if call.frames[1:] else None
    # A watcher, such as `inspect`, hands out what each stage gave.
    is_watched = call.modes is not None and call.scratch.watcher is not None
    return isinstance(runner, RowBorrower) and not is_watched and runner._keeps_rows_to_itself()


class Picked:
    """The rows that a draw has picked, before any key is read at them."""

    # Debug mode remembers its verdict on a record only if no member has a `__dict__` to look into.
    __slots__ = ("rows",)

    def __init__(self, rows: Rows | slice) -> None:
        self.rows = rows

    @property
    def count(self) -> int:
        rows = self.rows
        return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)

    def read(self, sample: AnyRecord, keys: Iterable[str]) -> dict[str, Tensor]:
        rows = self.rows
        if isinstance(rows, slice) and _may_borrow():
            return borrow(sample, keys, rows)
        return gather(sample, keys, rows)

    @property
    def numbers(self) -> Rows:
        rows = self.rows
        return np.arange(rows.start, rows.stop, dtype=np.int64) if isinstance(rows, slice) else rows


class PickRows(PointSampling):
    """Draws as `PointSampling` does, but only adds the row numbers to the sample, and reads no values."""

    writes_through_torch_only = True

    def __init__(self, prefix: str, items: Collection[str], *arguments: Any, **keywords: Any) -> None:
        super().__init__(items, *arguments, **keywords)
        self.draw = Draw(
            prefix, size_of(least_and_size(self.num_points, self.when_short)[1]), self.num_points
        )
        self.name, self.key = self.draw.stage_name, self.draw.key

    def __call__(self, sample: AnyRecord, /) -> Any:
        rows = self._drawn_rows(sample)
        picked = Picked(slice(0, shared_rows(sample, self.items)) if rows is None else rows)
        return edited(sample, {self.key: picked})

    def _declared_contract(self) -> Contract:
        keys = (*self.items, *filter(None, [self.weights]))
        return Edits((_Picks(keys, self.num_points, self.when_short, self.key),), on_tensors=True)


@dataclass(frozen=True)
class _Picks(Effect):
    items: tuple[str, ...]
    count: object
    when_short: str
    key: str

    def use(self, record: Record) -> KeyUse:
        return KeyUse(self.items, adds=(self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        point_set(record, self.items, least_and_size(self.count, self.when_short)[0], edge)
        require_free(record, [self.key])
        return record.edited({self.key: ANYTHING})


class KeysAtDraws(NamedTuple):
    """Keys whose values are at the rows of some draws, one draw after the other."""

    draws: tuple[Draw, ...]
    sources: Mapping[str, str]
    """For each such key, the sample's key whose values it takes."""


class _Rearranging(KeyStage[()]):
    def __init__(self, parts: Sequence[KeysAtDraws], drops: Collection[str]) -> None:
        super().__init__()
        self.parts, self.drops = tuple(parts), tuple(drops)

    def _declared_contract(self) -> Contract:
        return Edits((_Rearranges(self.parts, self.drops),), on_tensors=True)


class ReadRows(_Rearranging):
    """Takes each part's keys at its rows. Of a file, little more than those is read."""

    writes_through_torch_only = True

    def __call__(self, sample: AnyRecord, /) -> Any:
        read: dict[str, Tensor] = {}
        for keys, sources in self._reads:
            picked = sample[keys[0]]
            if len(keys) > 1:
                picked = Picked(np.concatenate([sample[key].numbers for key in keys]))
            values = picked.read(sample, sources.values())
            for key, source in sources.items():
                read[key] = values[source]
        return edited(sample, read, self.drops)

    @derived
    def _reads(self) -> list[tuple[list[str], Mapping[str, str]]]:
        return [([draw.key for draw in draws], sources) for draws, sources in self.parts]


class NameSets(_Rearranging):
    """Splits the keys that were `read` for several draws together, and names each point set's share."""

    writes_through_torch_only = True

    def __init__(
        self, parts: Sequence[KeysAtDraws], drops: Collection[str], read: Sequence[KeysAtDraws]
    ) -> None:
        super().__init__(parts, drops)
        self.read = tuple(read)

    def __call__(self, sample: AnyRecord, /) -> Any:
        named = {}
        for (draw,), sources in self.parts:
            for key, source in sources.items():
                holders, at = self._places[draw.key, source]
                sizes = [each.size or sample[each.key].count for each in holders]
                if form_at(sample, source).shape[:1] != (sum(sizes),):
                    raise failure(
                        f"a step left {quoted(source)} with the shape {list(sample[source].shape)}, but a "
                        f"RowWise stage must keep all {sum(sizes)} rows. {SELECT_ADVICE}"
                    )
                start = sum(sizes[:at])
                named[key] = sample[source][start : start + sizes[at]] if sizes[1:] else sample[source]
        return edited(sample, named, self.drops)

    @derived
    def _places(self) -> dict[tuple[str, str], tuple[tuple[Draw, ...], int]]:
        """For a draw and a key, the draws whose rows the key has, and which of them this one is."""
        return {
            (draw.key, key): (draws, at)
            for draws, keys in self.read
            for at, draw in enumerate(draws)
            for key in keys
        }


@dataclass(frozen=True)
class _Rearranges(Effect):
    parts: tuple[KeysAtDraws, ...]
    drops: tuple[str, ...]

    def use(self, record: Record) -> KeyUse:
        sources = {key: source for part in self.parts for key, source in part.sources.items()}
        return KeyUse(tuple(sources.values()), adds=tuple(key for key in sources if key != sources[key]))

    def apply(self, record: Record, edge: Edge) -> Record:
        given: dict[str, Array] = {}
        for draws, sources in self.parts:
            joined = "_and_".join(draw.axis(edge).name for draw in draws)
            rows = edge.new_axis(joined, Origin.DRAWN) if draws[1:] else draws[0].axis(edge)
            arrays = tensors_at(record, sources.values(), edge)
            if not draws[1:]:
                came = [each.rows for each in arrays.values()]
                rows = replace(rows, extent=extent_after(came, draws[0].count_asked))
            # Keys that were read at this draw alone are on its axis already, and a graph's edges index it.
            known = [each.rows for each in arrays.values()]
            known += [each.index.axis for each in arrays_in(record) if each.index]
            rows = next((each for each in known if each and each.maker == rows.maker), rows)
            given |= on_rows(rows, {key: arrays[source] for key, source in sources.items()})
        require_free(record, [key for key in self.use(record).adds if key not in self.drops])
        return record.edited(given, dict.fromkeys(self.drops, f"taken into the point sets by {edge.path}"))
