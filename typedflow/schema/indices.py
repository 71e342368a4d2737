"""What becomes of row numbers when the rows that they point to are resampled."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from typedflow.schema import messages
from typedflow.schema.axes import Axis
from typedflow.schema.nodes import (
    Array,
    IndexInto,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    arrays_in,
    fields_in,
    map_arrays,
)
from typedflow.schema.wording import quoted


def keys_on(record: Record, axis: Axis) -> list[str]:
    return sorted(
        key
        for key, value in record.fields.items()
        if axis.name
        and any(each.identity == axis.identity for array in arrays_in(value) for each in array.shape or ())
    )


def with_stale_indices(before: Record, after: Record, stage: str) -> Record:
    """`after`, with a note on each index that passes through a stage which resamples the rows it points to.

    An index that the pipeline has drawn, and then outdates without any use, is refused at once.
    """
    stale: dict[str, Schema] = {}
    for key, value in after.fields.items():
        came = before.fields.get(key)
        if not (isinstance(value, Array) and isinstance(came, Array)) or value.index != came.index:
            continue
        if (index := value.index) is None or index.outdated:
            continue
        holders = [name for name in keys_on(before, index.axis) if name in after.fields and name != key]
        watched = [index.key] if index.key in holders else holders
        if watched and not set(watched) & set(keys_on(after, index.axis)):
            if index.key and not index.was_read:
                raise messages.stale_index(key, watched[0], before)
            stale[key] = value.changed(index=replace(index, outdated=(stage, watched[0])))
    return replace(after, fields={**after.fields, **stale}) if stale else after


def with_read_indices(output: Record, keys: Collection[str]) -> Record:
    read = {
        key: replace(value, index=replace(value.index, was_read=True))
        for key, value in output.fields.items()
        if key in keys and isinstance(value, Array) and value.index
    }
    return replace(output, fields={**output.fields, **read})


def has_unread_index(schema: Schema) -> bool:
    values = fields_in(schema).values()
    return any(isinstance(each, Array) and each.index and not each.index.was_read for each in values)


def stale_indices(schema: Schema) -> dict[str, IndexInto]:
    """The indices in a record whose rows have been resampled, by key."""
    return {
        key: index
        for key, value in fields_in(schema).items()
        if isinstance(value, Array) and (index := value.index) and index.outdated
    }


def require_live(record: Record, keys: Iterable[str]) -> None:
    """Refuse to read a key that holds a stale index."""
    stale = stale_indices(record)
    if stale and (key := min(stale.keys() & keys, default=None)) is not None:
        raise messages.stale_index_read(key, record.fields[key], stale[key])


def require_all_live(schema: Schema) -> None:
    """Refuse any stale index in a record or a container of records, for a stage that may read any key."""
    match schema:
        case Record(ports=False):
            require_live(schema, schema.fields)
        case Record():
            for stream in schema.fields.values():
                require_all_live(stream)
        case Instance(args=parts) | Tuple(items=parts) | Union(members=parts):
            for part in parts:
                require_all_live(part)


def as_if_live(record: Record) -> Record:
    """The record with its stale indices as plain arrays, for a stage that only moves or drops keys."""
    if not (stale := stale_indices(record)):
        return record
    bare = {key: map_arrays(record.fields[key], lambda array: array.changed(index=None)) for key in stale}
    return replace(record, fields={**record.fields, **bare})


def stale_result(output: Schema, giver: str) -> str | None:
    """Why such an output must not leave a pipeline: nothing would check its caller's use of an index."""
    if not isinstance(output, Record) or not (stale := stale_indices(output)):
        return None
    key = min(stale)
    mismatch = messages.stale_index_read(key, output.fields[key], stale[key])
    return mismatch.describe(f"{giver} -> output", "The result needs")


def stale_result_notes(output: Schema) -> list[str]:
    """For a pipeline that ends in a stale index, and so can only be a part of a longer one."""
    return [
        f"it cannot be called by itself with {quoted(key)} in its output, as {messages.staleness(index)}. "
        f"Renumber it there, or drop it with DropKeys([{quoted(key)}])"
        for key, index in stale_indices(output).items()
    ]
