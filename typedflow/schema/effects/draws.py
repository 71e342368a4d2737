"""Effects that pick rows, and so make new point sets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Generic

from typedflow.schema.axes import ANY_AXES, DRAWN_FROM, Axis, Origin
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, Second, Third, key_tuple
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import ANY_TENSOR, TENSOR, Array, Record
from typedflow.schema.records import after_rows, require_sample, tensors_at


def point_set(record: Record, keys: Iterable[str], count: object, edge: Edge) -> dict[str, Array]:
    """The tensors of one point set, which must have `count` rows if that is a number."""
    require_sample(record)
    arrays = tensors_at(record, keys, edge, ANY_TENSOR.changed(shape=(DRAWN_FROM, ANY_AXES)))
    for key, array in arrays.items():
        if isinstance(count, int) and array.rows and array.rows.size is not None and array.rows.size < count:
            fix = "Ask for fewer."
            raise Mismatch("rows", "there are too few rows", f"{count} rows", [((key,), array)], fix)
    return arrays


def drawn_axis(keys: Iterable[str], count: object, edge: Edge) -> Axis:
    """New rows, named after the first key without its last word: `wall_points` for `wall_heat`."""
    stem = next(iter(keys), "").rpartition("_")[0]
    name = stem if stem.isidentifier() and not stem.startswith("_") else "drawn"
    return edge.new_axis(f"{name}_points", Origin.DRAWN, count if isinstance(count, int) else None)


def on_rows(rows: Axis, arrays: Mapping[str, Array]) -> dict[str, Array]:
    # Picking rows of a subclass, such as a Parameter, gives a plain tensor.
    return {key: array.changed(cls=TENSOR, shape=(rows, *after_rows(array))) for key, array in arrays.items()}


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
            key: value.changed(shape=(Axis(), *after_rows(value)), index=None)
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
    return record.edited(on_rows(drawn_axis(keys, size, edge), point_set(record, keys, least, edge)))
