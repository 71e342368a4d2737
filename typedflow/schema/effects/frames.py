"""Effects of the stages that move a case in space, or change its scale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes
from typedflow.schema.axes import Axis, fixed
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, Second, Third, key_tuple
from typedflow.schema.marks import Normalized, Unit
from typedflow.schema.messages import Mismatch, other_unit
from typedflow.schema.nodes import TENSOR, Array, Record, Schema
from typedflow.schema.records import require_free, require_sample, tensors_at
from typedflow.schema.wording import quoted

# Where `Center` leaves the point that it moved to the origin. It belongs to the frame before, so stays put.
CENTER = "center"
KINDS_ADVICE = 'Say under `kinds` whether it is a "vector", a "pseudovector", a "position" or a "scalar".'

_FLOATS = Array(TENSOR, dtypes.FLOAT)


def kinds_among(keys: Iterable[str], declared: Mapping[str, str] | None) -> dict[str, str]:
    """The kinds of those keys that have one. Positions are known by their name."""
    declared = {CENTER: "scalar", **(declared or {})}
    return {
        key: declared.get(key, "position")
        for key in keys
        if key in declared or key.rpartition("_")[2] == "position"
    }


def _width(value: Schema) -> int | None:
    return value.shape[-1].size if isinstance(value, Array) and value.shape else None


def _require_physical(key: str, value: Schema | None) -> None:
    """Normalized values are shifted, and scaled axis by axis, so they cannot be turned or divided."""
    if isinstance(value, Array) and value.unit == Normalized():
        raise other_unit(value, value.changed(unit=Unit()), (key,))


@dataclass(frozen=True)
class Turns(Effect, Generic[First]):
    """Positions, vectors and pseudovectors turn together, so any float as wide as they are needs a kind."""

    kinds: Mapping[str, str] | None

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        kinds = kinds_among(record.fields, self.kinds)
        widths = {_width(record.fields[key]) for key, kind in kinds.items() if kind == "position"} - {None}
        for key, value in record.fields.items():
            is_float = isinstance(value, Array) and (value.dtypes or dtypes.FLOAT) & dtypes.FLOAT
            if is_float and key not in kinds and _width(value) in widths:
                headline = f"{quoted(key)} is as wide as the positions, but of no declared kind"
                raise Mismatch("type", headline, "to know whether it turns", [((key,), value)], KINDS_ADVICE)
            if kinds.get(key, "scalar") != "scalar":
                _require_physical(key, value)
        return record

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return record


@dataclass(frozen=True)
class FindsCenter(Effect, Generic[First, Second]):
    """One point of the space of the positions `of` is added under `key`."""

    of: str
    key: str

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        points = tensors_at(record, [self.of], edge, _FLOATS.changed(shape=(Axis(), Axis())))[self.of]
        require_free(record, [self.key])
        return record.edited({self.key: points.changed(shape=(Axis(size=_width(points)),), columns=None)})


@dataclass(frozen=True)
class Divides(Effect, Generic[First, Second, Third]):
    """Floats are divided by the case's one value under `by`, which leaves them the unit "1"."""

    items: Keys
    by: str
    missing_ok: bool | None
    dispensable: ClassVar = ("missing_ok",)

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        tensors_at(record, [self.by], edge, _FLOATS.changed(shape=(fixed(1),)))
        keys = [key for key in key_tuple(self.items) if key in record.fields or self.missing_ok is False]
        present = replace(record, optional=frozenset()) if self.missing_ok else record
        divided = tensors_at(present, keys, edge, _FLOATS)
        for key in (*divided, self.by):
            _require_physical(key, record.fields.get(key))
        edited = record.edited(
            {key: each.changed(unit=Unit("1"), marked_by=edge.path) for key, each in divided.items()}
        )
        return replace(edited, optional=record.optional)
