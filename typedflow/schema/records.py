"""Questions that patches and key effects ask of the record on an edge."""

from collections.abc import Iterable
from dataclasses import replace

from typedflow.schema import messages
from typedflow.schema.axes import ANY_AXES, Axis
from typedflow.schema.edges import Edge
from typedflow.schema.nodes import ANY_RECORD, ANY_TENSOR, ANYTHING, Array, Record, Schema, Unknown, axes_in
from typedflow.schema.wording import quoted


def as_record(produced: Schema, edge: Edge) -> Record:
    edge.require(produced, ANY_RECORD)
    if isinstance(produced, Record):
        return replace(produced, ports=False)
    return replace(ANY_RECORD, collated=isinstance(produced, Unknown) and produced.collated)


def values_at(
    record: Record, keys: Iterable[str], edge: Edge, wanted: Schema = ANYTHING
) -> dict[str, Schema]:
    """The schemas under keys that must all be there and fit `wanted`, with its axis names shared."""
    keys = tuple(keys)
    edge.require(record, Record(dict.fromkeys(keys, wanted)))
    return {key: record.fields.get(key, Unknown(f"nothing declares {quoted(key)}")) for key in keys}


def tensors_at(
    record: Record, keys: Iterable[str], edge: Edge, wanted: Array = ANY_TENSOR
) -> dict[str, Array]:
    values = values_at(record, keys, edge, wanted)
    return {key: value if isinstance(value, Array) else ANY_TENSOR for key, value in values.items()}


def after_rows(array: Array) -> tuple[Axis, ...]:
    """The axes of one row."""
    return array.shape[1:] if array.shape and array.rows else (ANY_AXES,)


def require_free(record: Record, keys: Iterable[str]) -> None:
    """The keys must be distinct, and none may be in the record."""
    seen: set[str] = set()
    for key in keys:
        if key in seen or key in record.fields:
            raise messages.taken_key(key, record)
        seen.add(key)


def require_sample(record: Schema) -> None:
    if isinstance(record, Record | Unknown) and record.collated:
        raise messages.after_collator()


def require_live_indices(before: Record, after: Record) -> None:
    """Refuse a stage that resamples the rows which an index passing through it points to."""
    for key, value in after.fields.items():
        if not isinstance(value, Array) or value.index is None or before.fields.get(key) != value:
            continue
        target = value.index
        holders = [name for name in _keys_on(before, target.axis) if name in after.fields and name != key]
        watched = [target.key] if target.key in holders else holders
        if watched and not set(watched) & set(_keys_on(after, target.axis)):
            raise messages.stale_index(key, watched[0], before)


def _keys_on(record: Record, axis: Axis) -> list[str]:
    return sorted(
        key
        for key, value in record.fields.items()
        if axis.name and any(each.identity == axis.identity for each in axes_in(_unindexed(value)))
    )


def _unindexed(schema: Schema) -> Schema:
    return schema.changed(index=None) if isinstance(schema, Array) else schema
