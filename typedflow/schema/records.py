"""Questions that patches and key effects ask of the record on an edge."""

from collections.abc import Iterable
from dataclasses import replace

from typedflow.schema import messages
from typedflow.schema.axes import ANY_AXES, Axis
from typedflow.schema.edges import Edge
from typedflow.schema.indices import as_if_live
from typedflow.schema.nodes import (
    ANY_RECORD,
    ANY_TENSOR,
    ANYTHING,
    NDARRAY,
    SOME_ARRAY,
    TENSOR,
    Array,
    Class,
    Record,
    Schema,
    Unknown,
    arrays_in,
    union,
)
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
    edge.require(record, Record({key: in_its_class(wanted, record, key, edge) for key in keys}))
    return {key: record.fields.get(key, Unknown(f"nothing declares {quoted(key)}")) for key in keys}


def handed_on(record: Record, keys: Iterable[str], edge: Edge) -> dict[str, Schema]:
    """As `values_at`, for keys that are moved or dropped unread, and so may hold stale indices."""
    values = values_at(as_if_live(record), keys, edge)
    return {key: record.fields.get(key, value) for key, value in values.items()}


def tensors_at(
    record: Record, keys: Iterable[str], edge: Edge, wanted: Array = ANY_TENSOR
) -> dict[str, Array]:
    values = values_at(record, keys, edge, wanted)
    return {key: value if isinstance(value, Array) else unseen_array(edge) for key, value in values.items()}


def unseen_array(edge: Edge) -> Array:
    """What a key that nothing declares must hold for the stage to run."""
    return ANY_TENSOR if edge.on_tensors else Array(SOME_ARRAY)


def in_its_class(wanted: Schema, record: Record, key: str, edge: Edge) -> Schema:
    """Effects are written for tensors. A stage that takes NumPy arrays too wants the class that a key has."""
    if edge.on_tensors or not isinstance(wanted, Array) or key not in record.fields:
        return wanted
    classes = dict.fromkeys(map(plain_class, arrays_in(record.fields[key])))
    return union(replace(wanted, cls=cls) for cls in classes or [wanted.cls])


def plain_class(*arrays: Array) -> Class:
    """The class of what is made of arrays. An operation on a Parameter, say, gives a plain tensor."""
    bases = {
        next((cls for cls in (NDARRAY, SOME_ARRAY) if cls.name in {each.cls.name, *each.cls.lineage}), TENSOR)
        for each in arrays
    }
    return bases.pop() if len(bases) == 1 else SOME_ARRAY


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
