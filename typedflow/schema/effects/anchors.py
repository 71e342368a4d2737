"""Effects that draw anchors and supernodes beside a point set, and the keys that those get."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, Generic, TypeAlias

from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Fourth, Keys, More, Second, Third, effect, key_tuple
from typedflow.schema.effects.draws import (
    drawn_axis,
    drawn_from,
    extent_after,
    indexable,
    least_and_size,
    on_rows,
    point_set,
    size_of,
)
from typedflow.schema.nodes import Array, Record
from typedflow.schema.records import plain_class, require_free
from typedflow.schema.uses import KeyUse

Splitter: TypeAlias = Callable[[str], Iterable[str | None]]


def keys_in_role(
    items: Iterable[str], role: str, splitters: Sequence[Splitter | None] = ()
) -> dict[str, str]:
    """Each `<domain>_<field>` to `<domain>_<role>_<field>`.

    The first splitter that finds parts in a key tells its domain, or else a position among the items does.
    """
    items = tuple(items)
    domains = [key.removesuffix("position") for key in items if key.endswith("_position")]

    def renamed(key: str) -> str:
        for split in filter(None, splitters):
            if len(parts := [part for part in split(key) if part]) > 1:
                return "_".join([parts[0], role, *parts[1:]])
        prefix = next((each for each in domains if key.startswith(each)), key[: key.find("_") + 1])
        return f"{prefix}{role}_{key.removeprefix(prefix)}"

    return {key: renamed(key) for key in items}


@effect
class DrawsAnchors(Effect, Generic[First, Second, Third, *More]):
    """`DrawsAnchors[items, count, keep_queries]`: adds the keys that `AnchorPointSampling` does."""

    items: Keys
    count: object
    keep_queries: bool
    # Functions that split a key into its two or three parts.
    in_two: Splitter | None = None
    in_three: Splitter | None = None

    dispensable: ClassVar[tuple[str, ...]] = ("count",)

    def use(self, record: Record) -> KeyUse:
        added = (new for key_map, _ in self._draws() for new in key_map.values())
        return KeyUse(key_tuple(self.items), adds=tuple(added))

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = point_set(record, key_tuple(self.items), self.count, edge)
        for key_map, count in self._draws():
            require_free(record, key_map.values())
            added = {new: arrays[key] for key, new in key_map.items()}
            rows = drawn_from(added, drawn_axis(added, count, edge), count)
            # The queries are the rows that the anchors leave, and so no more whole than those.
            extent = extent_after([each.rows for each in arrays.values()], self.count)
            record = record.edited(on_rows(replace(rows, extent=extent), added))
        return record

    def _draws(self) -> list[tuple[dict[str, str], object]]:
        return [
            (keys_in_role(key_tuple(self.items), role, (self.in_two, self.in_three)), count)
            for role, count in [("anchor", self.count), *[("query", "all")] * self.keep_queries]
        ]


@effect
class DrawsIndices(Effect, Generic[First, Second, Third, Fourth, *More]):
    """`DrawsIndices[item, count, index_key, gathered, when_short]`: adds what `SupernodeSampling` does.

    `index_key` gets `count` row numbers of `item`, and `supernode_<key>` those rows of each key in
    `gathered`. `when_short` may be left out.
    """

    item: str
    count: object
    index_key: str
    gathered: Keys
    when_short: str | None = "error"

    dispensable: ClassVar[tuple[str, ...]] = ("count", "when_short")
    key_fields: ClassVar = ("item", "gathered")

    @property
    def _key_map(self) -> dict[str, str]:
        return {key: f"supernode_{key}" for key in key_tuple(self.gathered)}

    def use(self, record: Record) -> KeyUse:
        return KeyUse((self.item, *self._key_map), adds=(self.index_key, *self._key_map.values()))

    def apply(self, record: Record, edge: Edge) -> Record:
        key_map, (least, size) = self._key_map, least_and_size(self.count, self.when_short)
        arrays = point_set(record, (self.item, *key_map), least, edge)
        require_free(record, (self.index_key, *key_map.values()))
        record, index = indexable(record, self.item, arrays[self.item], edge)
        nodes = edge.new_axis("supernodes", Origin.DRAWN, size_of(size))
        nodes = drawn_from(arrays, nodes, self.count, self.when_short)
        gathered = on_rows(nodes, {new: arrays[key] for key, new in key_map.items()})
        index = replace(index, was_read=bool(gathered))
        numbers = Array(plain_class(arrays[self.item]), dtypes.INT64, (nodes,), index)
        return record.edited({self.index_key: numbers, **gathered})
