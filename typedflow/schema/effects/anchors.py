"""Effects that draw anchors and supernodes beside a point set, and the keys that those get."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Generic

from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Fourth, Keys, Second, Third, key_tuple
from typedflow.schema.effects.draws import drawn_axis, on_rows, point_set
from typedflow.schema.nodes import TENSOR, Array, IndexInto, Record
from typedflow.schema.records import require_free


def keys_in_role(items: Iterable[str], role: str) -> dict[str, str]:
    """Each `<domain>_<field>` to `<domain>_<role>_<field>`. A position among the items tells the domain."""
    items = tuple(items)
    domains = [key.removesuffix("position") for key in items if key.endswith("_position")]

    def renamed(key: str) -> str:
        prefix = next((each for each in domains if key.startswith(each)), key[: key.find("_") + 1])
        return f"{prefix}{role}_{key.removeprefix(prefix)}"

    return {key: renamed(key) for key in items}


@dataclass(frozen=True)
class DrawsAnchors(Effect, Generic[First, Second, Third]):
    """One draw adds `<domain>_anchor_<field>`, and the other rows `<domain>_query_<field>` if kept."""

    items: Keys
    count: object
    keep_queries: bool
    dispensable: ClassVar = ("count",)

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = point_set(record, key_tuple(self.items), self.count, edge)
        for role, count in [("anchor", self.count), *[("query", None)] * self.keep_queries]:
            key_map = keys_in_role(arrays, role)
            require_free(record, key_map.values())
            added = {new: arrays[key] for key, new in key_map.items()}
            record = record.edited(on_rows(drawn_axis(added, count, edge), added))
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
        arrays = point_set(record, (self.item, *key_map), self.count, edge)
        require_free(record, (self.index_key, *key_map.values()))
        cloud = arrays[self.item]
        if cloud.rows is None or not cloud.rows.name:
            # Without a name on its rows, nothing could tell later that the index has gone stale.
            rows = edge.new_axis("rows", Origin.LOOSE, cloud.rows.size if cloud.rows else None)
            record = record.edited(on_rows(rows, {self.item: cloud}))
        else:
            rows = cloud.rows
        nodes = edge.new_axis("supernodes", Origin.DRAWN, self.count if isinstance(self.count, int) else None)
        indices = Array(TENSOR, dtypes.INT64, (nodes,), IndexInto(rows, self.item))
        gathered = on_rows(nodes, {new: arrays[key] for key, new in key_map.items()})
        return record.edited({self.index_key: indices, **gathered})
