"""What debug mode expects of a stage's output, given its input."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from typedflow.core.values import REMEMBERED_LAYOUTS, layout_of, observe
from typedflow.schema.contracts import Edits, Gathers, samples_of
from typedflow.schema.edges import Edge
from typedflow.schema.nodes import Array, Record, Schema, map_children


class Promise(NamedTuple):
    output: Schema
    # The keys that are to keep the type that they came with.
    unchanged: frozenset[str] = frozenset()

    def left_to_check(self, item: Any, result: object) -> Schema:
        """The output without those unchanged keys that hold the very value that came in."""
        if not (self.unchanged and isinstance(self.output, Record) and isinstance(result, Mapping)):
            return self.output
        fields = dict(self.output.fields)
        for key in self.unchanged:
            if result.get(key, ...) is item.get(key):
                del fields[key]
        return Record(fields, self.output.optional)


class Promises:
    """The effects of one key stage, applied once to each layout of record that it meets."""

    def __init__(self) -> None:
        self._known: dict[object, Promise] = {}

    def of(self, contract: Edits | Gathers, name: str, record: Mapping[str, object]) -> Promise:
        nested = [observe(each) for each in record.values() if hasattr(each, "keys")]
        layout = (name, *record, *layout_of(record.values()), *nested)
        if (promise := self._known.get(layout)) is None:
            if len(self._known) >= REMEMBERED_LAYOUTS:
                self._known.clear()
            promise = self._known[layout] = _effect_on(record, contract, name)
        return promise


def _effect_on(record: Mapping[str, object], contract: Edits | Gathers, name: str) -> Promise:
    came = {key: observe(value) for key, value in record.items()}
    gathers = isinstance(contract, Gathers)
    produced = samples_of(Record(came)) if gathers else Record(came)
    output = _checkable(contract.apply(produced, Edge("", name, name, produced)), gathers)
    fields = output.fields if isinstance(output, Record) and not gathers else {}
    return Promise(output, frozenset(key for key, each in fields.items() if came.get(key) == each))


def _checkable(schema: Schema, ragged: bool) -> Schema:
    if not isinstance(schema, Array):
        return map_children(schema, lambda child: _checkable(child, ragged))
    if ragged or schema.shape is None:
        return Array(schema.cls, schema.dtypes)
    # Two draws may share a name, and a check binds by name alone.
    shape = tuple(
        replace(axis, name=f"{axis.name}_{axis.serial}") if axis.name else axis for axis in schema.shape
    )
    return replace(schema, shape=shape)
