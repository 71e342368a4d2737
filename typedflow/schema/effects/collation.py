"""Effects of collators: each makes a part of the batch from the schema of one sample."""

from dataclasses import replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes, messages, nodes
from typedflow.schema.axes import ANY_AXES, BATCH, Axis, Origin, around
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, More, Second, Third, effect, key_tuple
from typedflow.schema.effects.draws import EDGES
from typedflow.schema.nodes import (
    ANY_TENSOR,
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


def _concatenated(key: str, array: Array, dim: int | None = 0) -> Array:
    shape = array.shape or ()
    if dim in (0, -2) and len(shape) == 2 and (shape[1].name, shape[1].origin) == (EDGES, Origin.DRAWN):
        raise messages.edges_as_rows(key, array)
    if dim == 0:
        return _under(array, _all_rows(array.rows))
    if dim is None or not shape or any(axis.variadic for axis in shape):
        return array.changed(cls=TENSOR, shape=None, index=None)
    at = dim % len(shape)
    return array.changed(cls=TENSOR, shape=(*shape[:at], _all_rows(shape[at]), *shape[at + 1 :]), index=None)


@effect
class Stacks(Effect, Generic[First, Second]):
    """`Stacks[items, optional]`: the items (None: all), and optional keys if present, gain a first axis."""

    items: Keys
    optional: Keys
    key_fields: ClassVar = ("items", "optional")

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


@effect
class Concatenates(Effect, Generic[First, Second, Third]):
    """`Concatenates[items, indexed, index_key]`: joins rows; if indexed, a key gives each row's sample."""

    items: Keys
    indexed: bool
    index_key: str

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, key_tuple(self.items), edge, ON_ROWS if self.indexed else _HAS_ROWS)
        batch = Record({key: _concatenated(key, array) for key, array in arrays.items()})
        if not self.indexed:
            return batch
        require_free(batch, [self.index_key])
        rows = _all_rows(next((array.rows for array in arrays.values()), None))
        return batch.edited({self.index_key: Array(TENSOR, dtypes.INT64, (rows,), IndexInto(BATCH))})


@effect
class Offsets(Effect, Generic[First, Second, *More]):
    """`Offsets[item, rows_of, dim]`: indices into a key's rows, joined along `dim`, become a batch's."""

    item: str
    rows_of: str
    dim: int | None = 0

    dispensable: ClassVar = ("dim",)
    key_fields: ClassVar = ("item", "rows_of")

    def apply(self, record: Record, edge: Edge) -> Record:
        indices = ANY_TENSOR.changed(
            dtypes=dtypes.INTEGER, shape=around(Axis(), self.dim or 0), index=IndexInto(Axis("n"))
        )
        edge.require(record, Record({self.rows_of: ON_ROWS, self.item: indices}))
        arrays = tensors_at(record, (self.item, self.rows_of), replace(edge, unverified=[]))
        rows = _all_rows(arrays[self.rows_of].rows)
        index = IndexInto(rows, self.rows_of) if rows.name else None
        joined = _concatenated(self.item, arrays[self.item], self.dim)
        return Record({self.item: joined.changed(dtypes=dtypes.INT64, index=index)})


@effect
class Pads(Effect, Generic[First, Second]):
    """`Pads[position, targets]`: pads, joins and masks as `FieldDecoderCollator` does."""

    position: str
    targets: Keys
    key_fields: ClassVar = ("position", "targets")

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, (self.position, *key_tuple(self.targets)), edge, ON_ROWS)
        position = arrays.pop(self.position)
        rows = position.rows
        padded = rows if rows and rows.size is not None else edge.new_axis("padded", Origin.BATCHED)
        mask = Array(TENSOR, dtypes.BOOL, (edge.new_axis("batch_padded", Origin.BATCHED),))
        return Record(
            {
                self.position: _under(position, BATCH, padded),
                **{key: _concatenated(key, array) for key, array in arrays.items()},
                f"unbatch_mask_{self.position}": nodes.union([mask, Instance(nodes.NONE_TYPE)]),
            }
        )


@effect
class PadsWithMask(Effect, Generic[First, Second]):
    """`PadsWithMask[items, mask_key]`: pads rows to the longest; a mask, if named, marks the real ones."""

    items: Keys
    mask_key: str | None

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, key_tuple(self.items), edge, ON_ROWS)
        rows = next((array.rows for array in arrays.values() if array.rows), Axis())
        if rows.name.isidentifier() and rows.size is None:
            # The same rows pad to the same length, whichever collator pads them.
            rows = replace(rows, name=f"padded_{rows.name}")
        elif rows.size is None:
            rows = edge.new_axis("padded", Origin.BATCHED)
        batch = Record({key: _under(array, BATCH, rows) for key, array in arrays.items()})
        if self.mask_key is None:
            return batch
        require_free(batch, [self.mask_key])
        return batch.edited({self.mask_key: Array(TENSOR, dtypes.BOOL, (BATCH, rows))})
