"""Effects that pick rows, and so make new point sets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes
from typedflow.schema.axes import (
    ANY_AXES,
    DRAWN_FROM,
    Axis,
    Extent,
    Origin,
    extent_of,
    extent_of_some,
    filter_among,
    fixed,
)
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, More, Second, Third, effect, key_tuple
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import ANY_TENSOR, Array, IndexInto, Record
from typedflow.schema.records import after_rows, plain_class, require_free, require_sample, tensors_at
from typedflow.schema.uses import KeyUse

EDGES = "edges"
# The samplers of `typedflow.compat.noether` take this count for "all", and mypy sees only the number.
EVERY_ROW = 1_000_000_000


def size_of(count: object) -> int | None:
    return count if isinstance(count, int) and count != EVERY_ROW else None


def point_set(record: Record, keys: Iterable[str], count: object, edge: Edge) -> dict[str, Array]:
    """The tensors of one point set, which must have `count` rows if that is a number."""
    require_sample(record)
    arrays = tensors_at(record, keys, edge, ANY_TENSOR.changed(shape=(DRAWN_FROM, ANY_AXES)))
    for key, array in arrays.items():
        if array.rows and array.rows.size is not None and array.rows.size < (size_of(count) or 0):
            fix = "Ask for fewer."
            raise Mismatch("rows", "there are too few rows", f"{count} rows", [((key,), array)], fix)
    return arrays


def drawn_axis(keys: Iterable[str], count: object, edge: Edge) -> Axis:
    """New rows, named after the first key without its last word: `wall_points` for `wall_heat`."""
    stem = next(iter(keys), "").rpartition("_")[0]
    name = stem if stem.isidentifier() and not stem.startswith("_") else "drawn"
    return edge.new_axis(f"{name}_points", Origin.DRAWN, size_of(count))


def drawn_from(
    arrays: Mapping[str, Array], drawn: Axis, count: object = "all", when_short: str | None = "error"
) -> Axis:
    """A draw that may keep every row leaves them as unequal as a filter has made them."""
    drawn = replace(drawn, extent=extent_after([array.rows for array in arrays.values()], count))
    if count not in ("all", EVERY_ROW) and when_short != "all":
        return drawn
    return replace(drawn, filtered_by=filter_among(array.rows for array in arrays.values() if array.rows))


def extent_after(rows: Sequence[Axis | None], count: object) -> Extent:
    """The extent after a draw of `count` rows. A count of None is not known."""
    if count in ("all", EVERY_ROW):
        return extent_of(rows)
    may_be_all = count is None or any(axis and axis.size == count for axis in rows)
    return extent_of_some(rows) if may_be_all else "drawn"


def indexable(record: Record, key: str, array: Array, edge: Edge) -> tuple[Record, IndexInto]:
    """What an index into the rows of a key points to, and the record in which those rows have a name."""
    rows = array.rows
    if rows is None or not rows.name:
        # Without a name on its rows, nothing could tell later that the index has gone stale.
        rows = edge.new_axis("rows", Origin.LOOSE, rows.size if rows else None)
        record = record.edited({key: array.changed(shape=(rows, *after_rows(array)))})
    return record, IndexInto(rows, key)


def on_rows(rows: Axis, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        key: array.changed(cls=plain_class(array), shape=(rows, *after_rows(array)))
        for key, array in arrays.items()
    }


@effect
class Draws(Effect, Generic[First, Second, *More]):
    """`Draws[items, count, when_short, weights]`: one draw of `count` rows replaces the rows of all items.

    The last two arguments may be left out, and mean what they do to `PointSampling`. `DrawsUpTo` is another
    name of this effect.
    """

    items: Keys
    count: object
    when_short: str | None = "error"
    weights: str | None = None

    dispensable: ClassVar[tuple[str, ...]] = ("count", "when_short", "weights")
    key_fields: ClassVar = ("items", "weights")

    def use(self, record: Record) -> KeyUse:
        return KeyUse((*key_tuple(self.items), *key_tuple(self.weights)), picks=key_tuple(self.items))

    def apply(self, record: Record, edge: Edge) -> Record:
        if self.weights is not None:
            point_set(record, (*key_tuple(self.items), self.weights), None, edge)
        least, size = least_and_size(self.count, self.when_short)
        arrays = point_set(record, key_tuple(self.items), least, edge)
        rows = drawn_from(arrays, drawn_axis(arrays, size, edge), self.count, self.when_short)
        return record.edited(on_rows(rows, arrays))

    @classmethod
    def blindly(cls, record: Record) -> Record:
        fields = {
            key: value.changed(shape=(Axis(), *after_rows(value)), index=None)
            if isinstance(value, Array) and value.shape
            else value
            for key, value in record.fields.items()
        }
        return replace(record, fields=fields, name="", hint=None)


DrawsUpTo = Draws


def least_and_size(count: object, when_short: str | None) -> tuple[object, object]:
    """The rows that a draw needs, and those that it is certain to give."""
    return count if when_short == "error" else None, count if when_short in ("error", "repeat") else None


@effect
class Filters(Effect, Generic[First, Second]):
    """`Filters[item, affected]`: the values of `item` decide which rows it and the `affected` keys keep.

    Their number then differs between samples, so they cannot be stacked. That stays so through renames,
    joins, formulas such as `n-1`, and draws that may keep all rows.
    """

    item: Keys
    affected: Keys
    key_fields: ClassVar = ("item", "affected")

    def use(self, record: Record) -> KeyUse:
        picks = (*key_tuple(self.item), *key_tuple(self.affected))
        return KeyUse(picks, picks=picks)

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = point_set(record, (*key_tuple(self.item), *key_tuple(self.affected)), None, edge)
        extent = extent_of_some(array.rows for array in arrays.values())
        rows = replace(drawn_axis(arrays, None, edge), filtered_by=edge.path, extent=extent)
        return record.edited(on_rows(rows, arrays))

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return Draws.blindly(record)


@effect
class Connects(Effect, Generic[First, Second, Third]):
    """`Connects[item, degree, key]`: adds edges `[2, rows * degree]`, which index the rows of `item`."""

    item: str
    degree: int | None
    key: str
    dispensable: ClassVar = ("degree",)
    key_fields: ClassVar = ("item",)

    def use(self, record: Record) -> KeyUse:
        return KeyUse((self.item,), adds=(self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        degree = self.degree
        points = point_set(record, [self.item], degree and degree + 1, edge)[self.item]
        tensors_at(record, [self.item], edge, ANY_TENSOR.changed(shape=(Axis(), Axis())))
        require_free(record, [self.key])
        record, index = indexable(record, self.item, points, edge)
        edges = edge.new_axis(EDGES, Origin.DRAWN, degree and index.axis.size and degree * index.axis.size)
        shape = (fixed(2), replace(edges, filtered_by=filter_among([index.axis])))
        return record.edited({self.key: Array(plain_class(points), dtypes.INT64, shape, index)})
