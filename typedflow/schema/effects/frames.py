"""Effects of the stages that move a case in space, or change its scale."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes
from typedflow.schema.axes import Axis, fixed
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, More, Second, Third, effect, key_tuple
from typedflow.schema.marks import KindName, Normalized, Unit
from typedflow.schema.messages import Mismatch, other_unit
from typedflow.schema.nodes import FLOAT_TENSOR, Array, Record, Schema, fields_in
from typedflow.schema.records import require_free, require_sample, tensors_at, values_at
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted

# Where `Center` leaves the point that it moved to the origin. It belongs to the frame before, so stays put.
CENTER = "center"
KINDS_ADVICE = (
    'Say under `kinds` whether it is a "vector", a "pseudovector", a "tensor", a "symmetric_tensor", '
    'a "position" or a "scalar", or mark its type with Kind(...).'
)


def marked_kinds(record: Schema) -> dict[str, KindName]:
    fields = fields_in(record)
    return {key: each.kind.name for key, each in fields.items() if isinstance(each, Array) and each.kind}


def kinds_among(keys: Iterable[str], declared: Mapping[str, str] | None) -> dict[str, str]:
    """The kinds of those keys that have one. Where none is declared, a key is a position by its name."""
    declared = {CENTER: "scalar", **(declared or {})}
    return {
        key: declared.get(key, "position")
        for key in keys
        if key in declared or key.rpartition("_")[2] == "position"
    }


def _kinds_in(record: Record, given: Mapping[str, str] | None) -> dict[str, str]:
    """A stage's own argument outweighs the marks."""
    return kinds_among((*record.fields, *(given or ())), {**marked_kinds(record), **(given or {})})


def channels_of_kind(kind: str, dimensions: int) -> int:
    """The channels of one value of a kind."""
    counts = {"scalar": 1, "tensor": dimensions**2, "symmetric_tensor": dimensions * (dimensions + 1) // 2}
    return counts.get(kind, dimensions)


def is_width_of(width: int, kind: str, dimensions: int) -> bool:
    """Whether so many channels are one value of a kind, or several one after the other, as in a history."""
    if kind == "position":
        return width == dimensions
    if (kind, dimensions) == ("pseudovector", 2):
        # In a plane, it is the one component that points out of it.
        return width in (1, 2)
    return width % channels_of_kind(kind, dimensions) == 0


def could_turn(width: int, dimensions: int, flat: bool = False) -> bool:
    """Whether so many channels could be vectors or tensors. A `flat` array's one axis may be its rows."""
    sizes = [channels_of_kind(kind, dimensions) for kind in ("vector", "tensor", "symmetric_tensor")]
    return width in sizes if flat else width > 0 and any(width % size == 0 for size in sizes if size)


def lacks_kind(key: str, like_positions: bool) -> str:
    width = "as wide as the positions" if like_positions else "as wide as a tensor or several vectors"
    return f"{quoted(key)} is {width}, but of no declared kind"


def _width(value: Schema) -> int | None:
    return value.shape[-1].size if isinstance(value, Array) and value.shape else None


def _could_turn_with(positions: list[Schema], array: Array) -> bool:
    if (width := _width(array)) is None or not (array.dtypes or dtypes.FLOAT) & dtypes.FLOAT:
        return False
    flat = len(array.shape or ()) == 1
    if flat and any(isinstance(each, Array) and each.rows == array.rows for each in positions):
        return any(width == _width(each) for each in positions)
    return any(could_turn(width, dimensions, flat) for each in positions if (dimensions := _width(each)))


def _require_physical(key: str, value: Schema | None) -> None:
    """Normalized values are shifted, and scaled axis by axis, so they cannot be turned or divided."""
    if isinstance(value, Array) and value.unit == Normalized():
        raise other_unit(value, value.changed(unit=Unit()), (key,))


@effect
class Turns(Effect, Generic[First]):
    """`Turns[kinds]`: positions, vectors and tensors turn, as under `RandomRotation`.

    So each float key that could hold one needs a kind, from a mark or from the dict `kinds`.
    """

    kinds: Mapping[str, str] | None
    key_fields: ClassVar = ("kinds",)

    def use(self, record: Record) -> KeyUse:
        kinds = _kinds_in(record, self.kinds)
        return KeyUse(changes=tuple(key for key, kind in kinds.items() if kind != "scalar"), by_key=True)

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        kinds = _kinds_in(record, self.kinds)
        positions = [value for key, value in record.fields.items() if kinds.get(key) == "position"]
        for key, value in record.fields.items():
            if key not in kinds and isinstance(value, Array) and _could_turn_with(positions, value):
                headline = lacks_kind(key, _width(value) in map(_width, positions))
                raise Mismatch("type", headline, "to know whether it turns", [((key,), value)], KINDS_ADVICE)
            if kinds.get(key, "scalar") != "scalar":
                _require_physical(key, value)
        return record

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return record


@effect
class Shifts(Effect, Generic[First, *More]):
    """`Shifts[kinds, by]`: all positions move by one offset, as under `RandomTranslation`.

    The dict `kinds` may declare more keys as positions. `by`, which may be left out, is the key of the
    offset.
    """

    kinds: Mapping[str, str] | None
    by: str | None = None

    dispensable: ClassVar = ("kinds",)
    key_fields: ClassVar = ("kinds", "by")

    def use(self, record: Record) -> KeyUse:
        kinds = _kinds_in(record, self.kinds)
        positions = tuple(key for key, kind in kinds.items() if kind == "position")
        return KeyUse(key_tuple(self.by), positions, by_key=True)

    def apply(self, record: Record, edge: Edge) -> Record:
        values_at(record, key_tuple(self.by), edge)
        return record


@effect
class FindsCenter(Effect, Generic[First, Second]):
    """`FindsCenter[of, key]`: adds one point under `key`, as wide as the positions `of`, as `Center` does."""

    of: str
    key: str
    key_fields: ClassVar = ("of",)

    def use(self, record: Record) -> KeyUse:
        return KeyUse((self.of,), adds=(self.key,), by_key=True)

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        points = tensors_at(record, [self.of], edge, FLOAT_TENSOR.changed(shape=(Axis(), Axis())))[self.of]
        require_free(record, [self.key])
        return record.edited(
            {self.key: points.changed(shape=(Axis(size=_width(points)),), columns=None, kind=None)}
        )


@effect
class Divides(Effect, Generic[First, Second, Third]):
    """`Divides[items, by, missing_ok]`: floats are divided by the key `by`, and get the unit `"1"`.

    The arguments mean what they do to `Nondimensionalize`.
    """

    items: Keys
    by: str
    missing_ok: bool | None
    dispensable: ClassVar = ("missing_ok",)
    key_fields: ClassVar = ("items", "by")

    def use(self, record: Record) -> KeyUse:
        items = key_tuple(self.items)
        return KeyUse((self.by, *(() if self.missing_ok else items)), items, by_key=True)

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        tensors_at(record, [self.by], edge, FLOAT_TENSOR.changed(shape=(fixed(1),)))
        keys = [key for key in key_tuple(self.items) if key in record.fields or self.missing_ok is False]
        present = replace(record, optional=frozenset()) if self.missing_ok else record
        divided = tensors_at(present, keys, edge, FLOAT_TENSOR)
        for key in (*divided, self.by):
            _require_physical(key, record.fields.get(key))
        edited = record.edited(
            {key: each.changed(unit=Unit("1"), marked_by=edge.path) for key, each in divided.items()}
        )
        return replace(edited, optional=record.optional)
