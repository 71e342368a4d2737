"""What is written on an edge, in every format."""

import enum
from typing import NamedTuple

from typedflow.schema.messages import show
from typedflow.schema.nodes import Instance, Record, Schema
from typedflow.schema.wording import counted, quoted

_UNDECLARED = "any undeclared keys"


class Change(enum.Enum):
    """What the stage before an edge has done to a key. The value is the sign that shows it."""

    NONE = ""
    ADDED = "+"
    CHANGED = "~"
    REMOVED = "-"


class Row(NamedTuple):
    change: Change
    key: str
    type: str
    # Further columns, where a picture shows values.
    values: tuple[str, ...] = ()
    stands_out: bool = False


class Label(NamedTuple):
    # The type on one line; empty for a record that has no name.
    title: str = ""
    rows: tuple[Row, ...] = ()
    # What the rows leave out.
    remark: str = ""
    # What is wrong with the values, in lines.
    alarm: tuple[str, ...] = ()


def printable(text: str) -> str:
    """The text on one line, with escapes in place of the characters that cannot be seen."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def label_of(schema: Schema, before: Schema | None = None) -> Label:
    """A type in full, or the keys in which it differs from the record `before` it."""
    record = _record_in(schema)
    if record is None:
        return Label(show(schema))
    title = show(schema) if record.name else "" if record is schema else _container_of_records(schema)
    if isinstance(before, Record) and record is schema and _continues(before, record):
        return _differences(title, before, record)
    rows = tuple(_row(Change.NONE, key, record) for key in record.fields)
    return Label(title, rows, _UNDECLARED if record.open else "" if rows else "no keys")


def _record_in(schema: Schema) -> Record | None:
    """The record itself, or the one that a container such as `list[Sample]` holds."""
    inner = schema.args[0] if isinstance(schema, Instance) and len(schema.args) == 1 else schema
    return inner if isinstance(inner, Record) else None


def _container_of_records(schema: Schema) -> str:
    return f"{show(schema).partition('[')[0]} of records"


def _kept(before: Record, after: Record) -> set[str]:
    return {
        key
        for key, value in after.fields.items()
        if before.fields.get(key) == value and (key in before.optional) == (key in after.optional)
    }


def _continues(before: Record, after: Record) -> bool:
    """Whether it is the same record, edited, rather than another."""
    return bool(before.fields) and (before.fields.keys() <= after.fields.keys() or bool(_kept(before, after)))


def _differences(title: str, before: Record, after: Record) -> Label:
    kept = _kept(before, after)
    rows = [Row(Change.REMOVED, _key(key), "") for key in before.fields if key not in after.fields]
    rows += [
        _row(Change.CHANGED if key in before.fields else Change.ADDED, key, after)
        for key in after.fields
        if key not in kept
    ]
    others = counted(len(kept), "other key") if rows else "the same keys"
    remarks = [others] * bool(kept) + [_UNDECLARED] * after.open
    return Label(title, tuple(rows), ", and ".join(remarks))


def _row(change: Change, key: str, record: Record) -> Row:
    return Row(change, _key(key) + "?" * (key in record.optional), show(record.fields[key]))


def _key(key: str) -> str:
    return key if key.isidentifier() else quoted(key)
