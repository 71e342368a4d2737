"""Effects that pick rows, and so make new point sets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes
from typedflow.schema.axes import ANY_AXES, Axis, Origin
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Fourth, Keys, Second, Third, key_tuple
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import TENSOR, Array, IndexInto, Record
from typedflow.schema.records import after_rows, require_free, require_sample, tensors_at

_ON_ROWS = Array(TENSOR, shape=(Axis("n"), ANY_AXES))


def keys_in_role(items: Iterable[str], role: str) -> dict[str, str]:
    """Each `<domain>_<field>` to `<domain>_<role>_<field>`. A position among the items tells the domain."""
    items = tuple(items)
    domains = [key.removesuffix("position") for key in items if key.endswith("_position")]

    def renamed(key: str) -> str:
        prefix = next((each for each in domains if key.startswith(each)), key[: key.find("_") + 1])
        return f"{prefix}{role}_{key.removeprefix(prefix)}"

    return {key: renamed(key) for key in items}


def _point_set(record: Record, keys: Iterable[str], count: object, edge: Edge) -> dict[str, Array]:
    """The tensors of one point set, which must have `count` rows if that is a number."""
    require_sample(record)
    arrays = tensors_at(record, keys, edge, _ON_ROWS)
    for key, array in arrays.items():
        if isinstance(count, int) and array.rows and array.rows.size is not None and array.rows.size < count:
            fix = "Ask for fewer."
            raise Mismatch("rows", "there are too few rows", f"{count} rows", [((key,), array)], fix)
    return arrays


def _drawn(keys: Iterable[str], count: object, edge: Edge, role: str = "drawn") -> Axis:
    keys = tuple(keys)
    stem = next((key.removesuffix("_position") for key in keys if key.endswith("_position")), role)
    name = f"{stem}_points" if stem.isidentifier() and not stem.startswith("_") else f"{role}_points"
    return edge.new_axis(name, Origin.DRAWN, count if isinstance(count, int) else None)


def _on(
    rows: Axis, arrays: Mapping[str, Array], key_map: Mapping[str, str] | None = None
) -> dict[str, Array]:
    return {
        key_map[key] if key_map else key: replace(array, shape=(rows, *after_rows(array)), hint=None)
        for key, array in arrays.items()
    }


@dataclass(frozen=True)
class Draws(Effect, Generic[First, Second]):
    """One draw of `count` rows replaces the rows of all items."""

    items: Keys
    count: object
    dispensable: ClassVar[tuple[str, ...]] = ("count",)

    def apply(self, record: Record, edge: Edge) -> Record:
        return _redrawn(record, key_tuple(self.items), self.count, self.count, edge)

    @classmethod
    def blindly(cls, record: Record) -> Record:
        fields = {
            key: replace(value, shape=(Axis(), *after_rows(value)), index=None, hint=None)
            if isinstance(value, Array) and value.shape
            else value
            for key, value in record.fields.items()
        }
        return replace(record, fields=fields, name="", hint=None)


@dataclass(frozen=True)
class DrawsUpTo(Draws[First, Second], Generic[First, Second, Third]):
    """`Draws`, where `when_short` says what too few rows lead to: "error", "all" or "repeat"."""

    when_short: str | None
    dispensable: ClassVar = ("count", "when_short")

    def apply(self, record: Record, edge: Edge) -> Record:
        least = self.count if self.when_short == "error" else None
        size = self.count if self.when_short in ("error", "repeat") else None
        return _redrawn(record, key_tuple(self.items), least, size, edge)


@dataclass(frozen=True)
class Filters(Effect, Generic[First, Second]):
    """The values of `item` decide which rows it and the `affected` items keep."""

    item: Keys
    affected: Keys

    def apply(self, record: Record, edge: Edge) -> Record:
        return _redrawn(record, (*key_tuple(self.item), *key_tuple(self.affected)), None, None, edge)

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return Draws.blindly(record)


def _redrawn(record: Record, keys: tuple[str, ...], least: object, size: object, edge: Edge) -> Record:
    return record.edited(_on(_drawn(keys, size, edge), _point_set(record, keys, least, edge)))


@dataclass(frozen=True)
class DrawsAnchors(Effect, Generic[First, Second, Third]):
    """One draw adds `<domain>_anchor_<field>`, and the other rows `<domain>_query_<field>` if kept."""

    items: Keys
    count: object
    keep_queries: bool
    dispensable: ClassVar = ("count",)

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = _point_set(record, key_tuple(self.items), self.count, edge)
        for role, count in [("anchor", self.count), *[("query", None)] * self.keep_queries]:
            key_map = keys_in_role(arrays, role)
            require_free(record, key_map.values())
            record = record.edited(_on(_drawn(key_map.values(), count, edge, role), arrays, key_map))
        return record


@dataclass(frozen=True)
class DrawsIndices(Effect, Generic[First, Second, Third, Fourth]):
    """`count` indices into the rows of `item`, and `supernode_<key>` for each of `gathered` at them."""

    item: str
    count: object
    index_key: str
    gathered: Keys
    dispensable: ClassVar = ("count",)

    def apply(self, record: Record, edge: Edge) -> Record:
        key_map = {key: f"supernode_{key}" for key in key_tuple(self.gathered)}
        arrays = _point_set(record, (self.item, *key_map), self.count, edge)
        require_free(record, (self.index_key, *key_map.values()))
        cloud = arrays[self.item]
        if cloud.rows is None or not cloud.rows.name:
            # Without a name on its rows, nothing could tell later that the index has gone stale.
            rows = edge.new_axis("rows", Origin.LOOSE, cloud.rows.size if cloud.rows else None)
            record = record.edited(_on(rows, {self.item: cloud}))
        else:
            rows = cloud.rows
        nodes = edge.new_axis("supernodes", Origin.DRAWN, self.count if isinstance(self.count, int) else None)
        indices = Array(TENSOR, dtypes.INT64, (nodes,), IndexInto(rows, self.item))
        return record.edited(
            {self.index_key: indices, **_on(nodes, {key: arrays[key] for key in key_map}, key_map)}
        )
