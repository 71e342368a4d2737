"""Effects that give keys new values of the same dtype and shape, and so decide their marks."""

from collections.abc import Callable, Iterable, Sized
from dataclasses import replace
from typing import ClassVar, Generic

from typedflow.schema import messages
from typedflow.schema.axes import around, fixed
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, Second, Third, effect, key_tuple
from typedflow.schema.effects.keys import Needs
from typedflow.schema.marks import Columns, Normalized, Unit
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import (
    ANY_TENSOR,
    FLOAT_TENSOR,
    Anything,
    Array,
    Record,
    Schema,
    Unknown,
    arrays_in,
    map_arrays,
)
from typedflow.schema.records import plain_class, tensors_at, unseen_array, values_at
from typedflow.schema.uses import KeyUse


def _remarked(
    record: Record, keys: Iterable[str], change: Callable[[Array], Array], unseen: Array = ANY_TENSOR
) -> Record:
    """The record with other marks under some keys; the record itself, name and all, if they are the same."""

    def changed(value: Schema) -> Schema:
        if isinstance(value, Anything | Unknown):
            return tensor if (tensor := change(unseen)).marks else value
        return map_arrays(value, change)

    before = {key: record.fields.get(key, Anything()) for key in keys}
    put = {key: after for key, value in before.items() if (after := changed(value)) != value}
    return replace(record.edited(put), optional=record.optional) if put else record


def _without_unit(array: Array) -> Array:
    return array.changed(unit=None, marked_by="")


@effect
class _Rewrites(Effect):
    items: Keys

    def use(self, record: Record) -> KeyUse:
        return KeyUse(key_tuple(self.items), key_tuple(self.items))


@effect
class Changes(_Rewrites, Generic[First]):
    """`Changes[items]`: the keys get other values of the same dtype and shape, and lose their marks."""

    def apply(self, record: Record, edge: Edge) -> Record:
        return _remarked(record, values_at(record, key_tuple(self.items), edge), Array.unmarked)

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return _remarked(record, record.fields, Array.unmarked)


@effect
class SetsUnit(_Rewrites, Generic[First, Second]):
    """`SetsUnit[items, unit]`: the keys get values in the unit of that name. `None` stands for `Unit()`."""

    unit: str | None

    def apply(self, record: Record, edge: Edge) -> Record:
        keys, unit = values_at(record, key_tuple(self.items), edge), Unit(self.unit or None)
        return _remarked(
            record, keys, lambda array: array.changed(unit=unit, marked_by=edge.path), unseen_array(edge)
        )

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return _remarked(record, record.fields, _without_unit)


@effect
class SetsColumns(_Rewrites, Generic[First, Second]):
    """`SetsColumns[items, columns]`: the last axis of the keys now holds those columns, in that order."""

    columns: Keys

    def apply(self, record: Record, edge: Edge) -> Record:
        keys, names = values_at(record, key_tuple(self.items), edge), key_tuple(self.columns)
        return _remarked(
            record,
            keys,
            lambda array: array.changed(columns=Columns(*names) if names else None),
            unseen_array(edge),
        )

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return _remarked(record, record.fields, lambda array: array.changed(columns=None))


@effect
class Normalizes(_Rewrites, Generic[First]):
    """`Normalizes[items]`: float tensors become `Normalized()`. One that is so already is refused."""

    def apply(self, record: Record, edge: Edge) -> Record:
        values = values_at(record, key_tuple(self.items), edge, FLOAT_TENSOR)
        for key, value in values.items():
            arrays = list(arrays_in(value))
            if arrays and all(array.unit == Normalized() for array in arrays):
                raise messages.normalized_twice(key, value, arrays[0].marked_by)
        return _remarked(
            record,
            values,
            lambda array: array.changed(cls=plain_class(array), unit=Normalized(), marked_by=edge.path),
            unseen_array(edge),
        )

    @classmethod
    def blindly(cls, record: Record) -> Record:
        """Any key may be normalized now, and those that were still are."""
        return _remarked(
            record, record.fields, lambda array: array if array.unit == Normalized() else _without_unit(array)
        )


@effect
class Unmarks(Effect, Generic[First, Second]):
    """`Unmarks[items, wanted]`: if `wanted` is true, the keys lose their `Unit` or `Normalized()`."""

    items: Keys
    wanted: bool | None
    dispensable: ClassVar = ("wanted",)

    def use(self, record: Record) -> KeyUse:
        return KeyUse()

    def apply(self, record: Record, edge: Edge) -> Record:
        return record if self.wanted is False else _remarked(record, key_tuple(self.items), _without_unit)

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return record


@effect
class HasChannels(Needs[First], Generic[First, Second, Third]):
    """`HasChannels[items, statistics, dim]`: the keys need one entry along `dim` for each statistic.

    A single statistic fits any number of channels.
    """

    statistics: object
    dim: int | None
    dispensable: ClassVar = ("statistics", "dim")

    def apply(self, record: Record, edge: Edge) -> Record:
        channels = len(self.statistics) if isinstance(self.statistics, Sized) else 1
        arrays = tensors_at(record, key_tuple(self.items), edge)
        if channels < 2 or self.dim is None:
            return record
        for key, array in arrays.items():
            try:
                tensors_at(record, [key], edge, ANY_TENSOR.changed(shape=around(fixed(channels), self.dim)))
            except Mismatch:
                raise messages.other_channels(key, array, channels, self.dim) from None
        return record


@effect
class Scales(_Rewrites, Generic[First, Second]):
    """`Scales[items, statistics]`: float tensors are scaled, and lose their unit.

    `statistics` is one value, or one for each channel of the last axis.
    """

    statistics: object
    dispensable: ClassVar = ("statistics",)

    def apply(self, record: Record, edge: Edge) -> Record:
        keys = tensors_at(record, key_tuple(self.items), edge, FLOAT_TENSOR)
        HasChannels(self.items, self.statistics, -1).apply(record, edge)
        return _remarked(record, keys, _without_unit)

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return SetsUnit.blindly(record)
