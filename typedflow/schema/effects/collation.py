"""Effects of collators: each makes a part of the batch from the schema of one sample."""

from dataclasses import replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes, messages, nodes
from typedflow.schema.axes import ANY_AXES, BATCH, Axis, Origin, all_rows, around, filter_among, padded_rows
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Keys, More, Second, Third, effect, key_tuple
from typedflow.schema.effects.draws import EDGES
from typedflow.schema.indices import keys_on, require_all_live
from typedflow.schema.messages import Path
from typedflow.schema.nodes import (
    ANY_TENSOR,
    ANYTHING,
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
from typedflow.schema.records import (
    after_rows,
    in_its_class,
    plain_class,
    require_free,
    tensors_at,
    values_at,
)

_HAS_ROWS = Array(TENSOR, shape=(Axis(), ANY_AXES))
_SCALARS = {"builtins.bool": dtypes.BOOL, "builtins.int": dtypes.INT64, "builtins.float": dtypes.FLOAT32}


def _require_equal(path: Path, array: Array, free: int | None = None) -> None:
    """Refuse an axis that a filter has made unequal, but for the one that the collator joins or pads."""
    for at, axis in enumerate(array.shape or ()):
        if at != free and (stage := filter_among([axis])):
            raise messages.unequal_rows(path, array, stage, is_first_axis=at == 0, stacks=free is None)


def require_offsets(part: Record, batch: Record, sample: Record) -> None:
    """Refuse indices in a part of a batch that count from 0 in each sample, if their rows are joined."""
    for key, value in sorted(part.fields.items()):
        for index in (array.index for array in nodes.arrays_in(value) if array.index):
            if index.lacks_offsets and keys_on(batch, all_rows(index.axis)):
                holders = [each for each in keys_on(sample, index.axis) if each != key] or [key]
                rows_of = index.key if index.key in holders else holders[0]
                raise messages.without_offsets(key, sample.fields.get(key, value), rows_of)


def _stacked(value: Schema, path: Path, equal_rows: bool) -> Schema:
    match value:
        case Array(cls=cls) if cls in (TENSOR, nodes.NDARRAY, nodes.SOME_ARRAY):
            if not equal_rows:
                _require_equal(path, value)
            return value.changed(cls=TENSOR, shape=None if value.shape is None else (BATCH, *value.shape))
        case Constant():
            return _stacked(value.fallback, path, equal_rows)
        case Instance(cls=cls) if cls.name in _SCALARS:
            return Array(TENSOR, _SCALARS[cls.name], (BATCH,))
        case Instance(cls=cls) if cls.name == nodes.STR.name:
            return Instance(nodes.LIST, (value,))
        case Record():
            require_all_live(value)
            fields = {
                key: _stacked(value.fields[key], (*path, key), equal_rows) for key in sorted(value.fields)
            }
            return Record({key: fields[key] for key in value.fields}, value.optional, value.open)
    return Unknown("how it is collated depends on its values")


def _padded(key: str, array: Array, rows: Axis) -> Array:
    _require_equal((key,), array, 0)
    return array.changed(cls=plain_class(array), shape=(BATCH, rows, *after_rows(array)))


def _has_shape_of_edges(array: Array) -> bool:
    match array.shape:
        case (Axis(size=2), Axis(size=count, variadic=False)):
            return count is None or count > 2
    return False


def _concatenated(key: str, array: Array, dim: int | None = 0) -> Array:
    shape = array.shape or ()
    if dim in (0, -2) and len(shape) == 2 and (shape[1].name, shape[1].origin) == (EDGES, Origin.DRAWN):
        raise messages.edges_as_rows(key, array)
    index = array.index and replace(array.index, lacks_offsets=True)
    joined = array.changed(cls=plain_class(array), index=index)
    if dim == 0:
        _require_equal((key,), array, 0)
        return joined.changed(shape=(all_rows(array.rows), *after_rows(array)))
    if dim is None or not shape or any(axis.variadic for axis in shape):
        return joined.changed(shape=None)
    _require_equal((key,), array, at := dim % len(shape))
    return joined.changed(shape=(*shape[:at], all_rows(shape[at]), *shape[at + 1 :]))


@effect
class Stacks(Effect, Generic[First, Second, *More]):
    """`Stacks[items, optional, equal_rows]`: a collator stacks keys, as `DefaultCollator` does.

    `items` of `None` stands for all keys, and the `optional` ones may be missing. Rows that a filter has
    picked are refused, unless `equal_rows` is true; that argument may be left out. With a true fourth
    argument, `None` for `items` stacks only the optional keys, if there are any.
    """

    items: Keys
    optional: Keys
    equal_rows: bool | None = False
    optional_alone: bool = False

    dispensable: ClassVar = ("equal_rows",)
    key_fields: ClassVar = ("items", "optional")

    def apply(self, record: Record, edge: Edge) -> Record:
        batch = _stacked(self._taken(record, edge), (), self.equal_rows is not False)
        assert isinstance(batch, Record)
        return batch

    def _taken(self, record: Record, edge: Edge) -> Record:
        if self.items is None and not (self.optional_alone and self.optional):
            return record
        values = values_at(record, key_tuple(self.items), edge)
        extra = [key for key in key_tuple(self.optional) if key not in values]
        wanted = Record(dict.fromkeys([*values, *extra], ANYTHING), frozenset(extra))
        edge.note_unfed(record, wanted, others_pass=True)
        present = {key: record.fields[key] for key in extra if key in record.fields}
        is_open = record.open and len(present) < len(extra)
        return Record({**values, **present}, record.optional.intersection(present), is_open)


@effect
class Concatenates(Effect, Generic[First, Second, Third]):
    """`Concatenates[items, indexed, index_key]`: a collator joins the rows of all samples.

    If `indexed` is true, `index_key` gives each row's sample, as from `ConcatSparseTensorCollator`.
    """

    items: Keys
    indexed: bool
    index_key: str

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, key_tuple(self.items), edge, ON_ROWS if self.indexed else _HAS_ROWS)
        batch = Record({key: _concatenated(key, array) for key, array in arrays.items()})
        if not self.indexed:
            # Nothing tells whose rows a drawn index points to. A declared one may point into a shared table.
            for key, array in arrays.items():
                if array.index and array.index.key:
                    raise messages.without_offsets(key, array, array.index.key)
            return batch
        require_free(batch, [self.index_key])
        rows = all_rows(next((array.rows for array in arrays.values()), None))
        cls = plain_class(*arrays.values())
        return batch.edited({self.index_key: Array(cls, dtypes.INT64, (rows,), IndexInto(BATCH))})


@effect
class Offsets(Effect, Generic[First, Second, *More]):
    """`Offsets[item, rows_of, dim]`: a collator makes indices point into the joined rows of `rows_of`.

    It joins them along `dim`, as `SparseTensorOffsetCollator` does. `dim` may be left out, and is then 0.
    """

    item: str
    rows_of: str
    dim: int | None = 0

    dispensable: ClassVar = ("dim",)
    key_fields: ClassVar = ("item", "rows_of")

    def apply(self, record: Record, edge: Edge) -> Record:
        indices = ANY_TENSOR.changed(
            dtypes=dtypes.INTEGER, shape=around(Axis(), self.dim or 0), index=IndexInto(Axis("n"))
        )
        wanted = {self.rows_of: ON_ROWS, self.item: indices}
        edge.require(record, Record({key: in_its_class(wanted[key], record, key, edge) for key in wanted}))
        arrays = tensors_at(record, (self.item, self.rows_of), replace(edge, unverified=[]))
        rows = all_rows(arrays[self.rows_of].rows)
        index = IndexInto(rows, self.rows_of) if rows.name else None
        joined = _concatenated(self.item, arrays[self.item], self.dim)
        if self.dim == 0 and _has_shape_of_edges(arrays[self.item]):
            raise messages.edges_as_rows(self.item, arrays[self.item], self.rows_of)
        return Record({self.item: joined.changed(dtypes=dtypes.INT64, index=index)})


@effect
class Pads(Effect, Generic[First, Second]):
    """`Pads[position, targets]`: a collator pads, joins and masks as `FieldDecoderCollator` does."""

    position: str
    targets: Keys
    key_fields: ClassVar = ("position", "targets")

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, (self.position, *key_tuple(self.targets)), edge, ON_ROWS)
        position = arrays.pop(self.position)
        rows = position.rows
        padded = rows if rows and rows.size is not None else edge.new_axis("padded", Origin.BATCHED)
        mask = Array(plain_class(position), dtypes.BOOL, (edge.new_axis("batch_padded", Origin.BATCHED),))
        return Record(
            {
                self.position: _padded(self.position, position, padded),
                **{key: _concatenated(key, array) for key, array in arrays.items()},
                f"unbatch_mask_{self.position}": nodes.union([mask, Instance(nodes.NONE_TYPE)]),
            }
        )


@effect
class PadsWithMask(Effect, Generic[First, Second]):
    """`PadsWithMask[items, mask_key]`: a collator pads rows and masks them, as `PadCollator` does."""

    items: Keys
    mask_key: str | None

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, key_tuple(self.items), edge, ON_ROWS)
        rows = next((array.rows for array in arrays.values() if array.rows), Axis())
        if rows.name.isidentifier() and rows.size is None:
            rows = padded_rows(rows)
        elif rows.size is None:
            rows = edge.new_axis("padded", Origin.BATCHED)
        batch = Record({key: _padded(key, array, rows) for key, array in arrays.items()})
        if self.mask_key is None:
            return batch
        require_free(batch, [self.mask_key])
        return batch.edited({self.mask_key: Array(plain_class(*arrays.values()), dtypes.BOOL, (BATCH, rows))})
