"""Effects that draw anchors and supernodes beside a point set, and the keys that those get."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Generic, TypeAlias

from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, Fifth, First, Fourth, Keys, Second, Third, effect, key_tuple
from typedflow.schema.effects.draws import drawn_axis, indexable, least_and_size, on_rows, point_set, size_of
from typedflow.schema.nodes import TENSOR, Array, Record
from typedflow.schema.records import require_free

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
class DrawsAnchors(Effect, Generic[First, Second, Third]):
    """`DrawsAnchors[items, count, keep_queries]`: adds the keys that `AnchorPointSampling` does."""

    items: Keys
    count: object
    keep_queries: bool
    dispensable: ClassVar[tuple[str, ...]] = ("count",)

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = point_set(record, key_tuple(self.items), self.count, edge)
        for role, count in [("anchor", self.count), *[("query", None)] * self.keep_queries]:
            key_map = keys_in_role(arrays, role, self._splitters())
            require_free(record, key_map.values())
            added = {new: arrays[key] for key, new in key_map.items()}
            record = record.edited(on_rows(drawn_axis(added, count, edge), added))
        return record

    def _splitters(self) -> Sequence[Splitter | None]:
        return ()


@effect
class DrawsSplitAnchors(DrawsAnchors[First, Second, Third], Generic[First, Second, Third, Fourth, Fifth]):
    """`DrawsAnchors`, where functions may split a key into its two or three parts."""

    in_two: Splitter | None
    in_three: Splitter | None

    def _splitters(self) -> Sequence[Splitter | None]:
        return self.in_two, self.in_three


@effect
class DrawsIndices(Effect, Generic[First, Second, Third, Fourth]):
    """`DrawsIndices[item, count, index_key, gathered]`: adds the keys that `SupernodeSampling` does."""

    item: str
    count: object
    index_key: str
    gathered: Keys
    dispensable: ClassVar[tuple[str, ...]] = ("count",)

    def apply(self, record: Record, edge: Edge) -> Record:
        return self._drawn(record, self.count, self.count, edge)

    def _drawn(self, record: Record, least: object, size: object, edge: Edge) -> Record:
        key_map = {key: f"supernode_{key}" for key in key_tuple(self.gathered)}
        arrays = point_set(record, (self.item, *key_map), least, edge)
        require_free(record, (self.index_key, *key_map.values()))
        record, index = indexable(record, self.item, arrays[self.item], edge)
        nodes = edge.new_axis("supernodes", Origin.DRAWN, size_of(size))
        gathered = on_rows(nodes, {new: arrays[key] for key, new in key_map.items()})
        return record.edited({self.index_key: Array(TENSOR, dtypes.INT64, (nodes,), index), **gathered})


@effect
class DrawsIndicesUpTo(
    DrawsIndices[First, Second, Third, Fourth], Generic[First, Second, Third, Fourth, Fifth]
):
    """`DrawsIndices` with a fifth argument, `when_short`, as in `DrawsUpTo`."""

    when_short: str | None
    dispensable: ClassVar = ("count", "when_short")

    def apply(self, record: Record, edge: Edge) -> Record:
        return self._drawn(record, *least_and_size(self.count, self.when_short), edge)
