"""Effects of collators: each makes a part of the batch from the schema of one sample."""

from dataclasses import dataclass, replace
from typing import Generic

from typedflow.schema import dtypes, nodes
from typedflow.schema.axes import ANY_AXES, BATCH, Axis, Origin
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, Second, Third, key_tuple
from typedflow.schema.nodes import (
    ON_ROWS,
    TENSOR,
    Array,
    Constant,
    IndexInto,
    Instance,
    Record,
    Schema,
    Unknown,
)
from typedflow.schema.records import after_rows, require_free, tensors_at, values_at

_HAS_ROWS = Array(TENSOR, shape=(Axis(), ANY_AXES))
_SCALARS = {"builtins.bool": dtypes.BOOL, "builtins.int": dtypes.INT64, "builtins.float": dtypes.FLOAT32}


def _stacked(value: Schema) -> Schema:
    match value:
        case Array(cls=cls) if cls.name in (TENSOR.name, nodes.NDARRAY.name):
            shape = None if value.shape is None else (BATCH, *value.shape)
            return value.changed(cls=TENSOR, shape=shape, index=None)
        case Constant():
            return _stacked(value.fallback)
        case Instance(cls=cls) if cls.name in _SCALARS:
            return Array(TENSOR, _SCALARS[cls.name], (BATCH,))
        case Instance(cls=cls) if cls.name == nodes.STR.name:
            return Instance(nodes.LIST, (value,))
        case Record():
            return _all_stacked(value)
    return Unknown("how it is collated depends on its values")


def _all_stacked(record: Record) -> Record:
    return Record({key: _stacked(each) for key, each in record.fields.items()}, record.optional, record.open)


def _all_rows(rows: Axis | None) -> Axis:
    """The rows of all samples, one after another: the same axis whichever collator joins them."""
    if rows is None or not rows.name.isidentifier():
        return Axis()
    return replace(rows, name=f"batch_{rows.name}", size=None)


def _under(array: Array, *rows: Axis) -> Array:
    return array.changed(cls=TENSOR, shape=(*rows, *after_rows(array)), index=None)


def _concatenated(array: Array) -> Array:
    return _under(array, _all_rows(array.rows))


@dataclass(frozen=True)
class Stacks(Effect, Generic[First, Second]):
    """The items, or with None every key, gain a first axis; `optional` ones do if they are there."""

    items: Keys
    optional: Keys

    def apply(self, record: Record, edge: Edge) -> Record:
        if self.items is None:
            return _all_stacked(record)
        values = values_at(record, key_tuple(self.items), edge)
        extra = [key for key in key_tuple(self.optional) if key not in values]
        present = {key: record.fields[key] for key in extra if key in record.fields}
        fields = {key: _stacked(value) for key, value in {**values, **present}.items()}
        return Record(
            fields, record.optional.intersection(present), record.open and len(present) < len(extra)
        )


@dataclass(frozen=True)
class Concatenates(Effect, Generic[First, Second, Third]):
    """The rows of all samples are joined; with `indexed`, `index_key` gives each row's sample."""

    items: Keys
    indexed: bool
    index_key: str

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, key_tuple(self.items), edge, ON_ROWS if self.indexed else _HAS_ROWS)
        batch = Record({key: _concatenated(array) for key, array in arrays.items()})
        if not self.indexed:
            return batch
        require_free(batch, [self.index_key])
        rows = _all_rows(next((array.rows for array in arrays.values()), None))
        return batch.edited({self.index_key: Array(TENSOR, dtypes.INT64, (rows,), IndexInto(BATCH))})


@dataclass(frozen=True)
class Offsets(Effect, Generic[First, Second]):
    """Indices into the rows of `rows_of` become indices into those of all samples."""

    item: str
    rows_of: str

    def apply(self, record: Record, edge: Edge) -> Record:
        indices = _HAS_ROWS.changed(dtypes=dtypes.INTEGER, index=IndexInto(Axis("n")))
        edge.require(record, Record({self.rows_of: ON_ROWS, self.item: indices}))
        arrays = tensors_at(record, (self.item, self.rows_of), replace(edge, unverified=[]))
        rows = _all_rows(arrays[self.rows_of].rows)
        index = IndexInto(rows, self.rows_of) if rows.name else None
        return Record({self.item: _concatenated(arrays[self.item]).changed(dtypes=dtypes.INT64, index=index)})


@dataclass(frozen=True)
class Pads(Effect, Generic[First, Second]):
    """Positions are padded to one length, targets joined, and `unbatch_mask_<position>` marks real rows."""

    position: str
    targets: Keys

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, (self.position, *key_tuple(self.targets)), edge, ON_ROWS)
        position = arrays.pop(self.position)
        rows = position.rows
        padded = rows if rows and rows.size is not None else edge.new_axis("padded", Origin.BATCHED)
        mask = Array(TENSOR, dtypes.BOOL, (edge.new_axis("batch_padded", Origin.BATCHED),))
        return Record(
            {
                self.position: _under(position, BATCH, padded),
                **{key: _concatenated(array) for key, array in arrays.items()},
                f"unbatch_mask_{self.position}": nodes.union([mask, Instance(nodes.NONE_TYPE)]),
            }
        )
