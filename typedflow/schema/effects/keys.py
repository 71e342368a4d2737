"""Effects that read, add, move and join keys without drawing rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import ClassVar, Generic

from typedflow.schema import dtypes
from typedflow.schema.axes import Axis, Origin, Shape, extent_of, filter_among
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import Effect, First, Fourth, Keys, Second, Third, effect, key_tuple
from typedflow.schema.marks import Columns, Unit
from typedflow.schema.messages import mixed_forms, mixed_indices
from typedflow.schema.nodes import (
    ANY_TENSOR,
    ANYTHING,
    ON_ROWS,
    TENSOR,
    Array,
    IndexInto,
    Record,
    Schema,
    union,
)
from typedflow.schema.paths import place_at
from typedflow.schema.records import (
    handed_on,
    in_its_class,
    plain_class,
    require_free,
    require_sample,
    tensors_at,
    values_at,
)
from typedflow.schema.shapes import same_axis
from typedflow.schema.uses import KeyUse, writing
from typedflow.schema.wording import quoted


@effect
class Needs(Effect, Generic[First]):
    """`Needs[items]`: the stage reads the keys, which must be there.

    They keep their types and marks. If their values come to mean something else, declare `Changes` instead.
    """

    items: Keys

    def use(self, record: Record) -> KeyUse:
        return KeyUse(key_tuple(self.items))

    def apply(self, record: Record, edge: Edge) -> Record:
        values_at(record, key_tuple(self.items), edge)
        return record

    @classmethod
    def blindly(cls, record: Record) -> Record:
        return record


@effect
class Adds(Effect, Generic[First, Second, Third, Fourth]):
    """`Adds[key, width, size, rows_of]`: adds a float32 matrix where `key` is absent.

    It has `width` columns, and either `size` rows or those of the key `rows_of`, as from `DefaultTensor`.
    """

    key: str
    width: int | None
    size: int | None
    rows_of: str | None
    dispensable: ClassVar = ("width", "size")
    key_fields: ClassVar = ("rows_of",)

    def use(self, record: Record) -> KeyUse:
        return KeyUse(key_tuple(self.rows_of), fills=(self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        require_sample(record)
        rows, cls = Axis(size=self.size), TENSOR
        wanted = {self.key: Array(TENSOR, dtypes.FLOAT32, (Axis("n", self.size), Axis(size=self.width)))}
        if self.rows_of is not None and self.size is None:
            wanted[self.rows_of] = ON_ROWS
            matching = tensors_at(record, [self.rows_of], edge, ON_ROWS)[self.rows_of]
            rows, cls = matching.rows or rows, plain_class(matching)
        if self.key in record.fields:
            fields = {key: in_its_class(each, record, key, edge) for key, each in wanted.items()}
            edge.require(record, Record(fields, frozenset(wanted)))
        edge.note_unfed(record, Record(wanted, frozenset([self.key])), others_pass=True)
        # The default stands in for the sample's own values, so it means what they are declared to.
        like = declared if isinstance(declared := record.fields.get(self.key), Array) else ANY_TENSOR
        made = like.changed(
            cls=cls if like is ANY_TENSOR else plain_class(like),
            dtypes=dtypes.FLOAT32,
            shape=(rows, Axis(size=self.width)),
            index=None,
        )
        return record.edited({self.key: made})


@effect
class Drops(Effect, Generic[First]):
    """`Drops[items]`: removes the keys, which must be there."""

    items: Keys

    def use(self, record: Record) -> KeyUse:
        return KeyUse(key_tuple(self.items), drops=key_tuple(self.items))

    def apply(self, record: Record, edge: Edge) -> Record:
        keys = handed_on(record, key_tuple(self.items), edge)
        return record.edited({}, dict.fromkeys(keys, f"dropped by {edge.stage}"))


@effect
class Copies(Effect, Generic[First]):
    """`Copies[key_map]`: puts the value of each key under a second, free one."""

    key_map: Mapping[str, str]
    key_fields: ClassVar = ("key_map",)

    def use(self, record: Record) -> KeyUse:
        return KeyUse(tuple(self.key_map), moves=tuple(self.key_map.items()))

    def apply(self, record: Record, edge: Edge) -> Record:
        values = handed_on(record, self.key_map, edge)
        require_free(record, self.key_map.values())
        return record.edited({target: values[source] for source, target in self.key_map.items()})


@effect
class Renames(Effect, Generic[First]):
    """`Renames[key_map]`: gives each key a new, free name. All move at once, so two may swap."""

    key_map: Mapping[str, str]
    key_fields: ClassVar = ("key_map",)

    def use(self, record: Record) -> KeyUse:
        return _moving(self.key_map.items())

    def apply(self, record: Record, edge: Edge) -> Record:
        return _moved(record, list(self.key_map.items()), edge)


@effect
class Overwrites(Effect, Generic[First]):
    """`Overwrites[key_map]`: renames the keys that are there, over any key that has the new name."""

    key_map: Mapping[str, str]
    key_fields: ClassVar = ("key_map",)

    def use(self, record: Record) -> KeyUse:
        return _moving(move for move in self.key_map.items() if move[0] in record.fields)

    def apply(self, record: Record, edge: Edge) -> Record:
        sources = Record(dict.fromkeys(self.key_map, ANYTHING), frozenset(self.key_map))
        edge.note_unfed(record, sources, others_pass=True)
        moves = {
            source: target
            for source, target in self.key_map.items()
            if source in record.fields or (record.open and source not in record.gone)
        }
        replaced = (record.fields.keys() - moves.keys()).intersection(moves.values())
        free = replace(record, optional=record.optional - moves.keys()).edited(
            {}, dict.fromkeys(replaced, "")
        )
        moved = _moved(free, list(moves.items()), edge)
        maybe = {moves[source] for source in record.optional & moves.keys()}
        either = {key: union([record.fields[key], moved.fields[key]]) for key in sorted(maybe & replaced)}
        return replace(moved.edited(either), optional=moved.optional | (maybe - (replaced - record.optional)))


@effect
class Replaces(Effect, Generic[First, Second]):
    """`Replaces[source, targets]`: moves the value of one key to several free ones."""

    source: str
    targets: Keys
    key_fields: ClassVar = ("source",)

    def use(self, record: Record) -> KeyUse:
        return _moving((self.source, target) for target in key_tuple(self.targets))

    def apply(self, record: Record, edge: Edge) -> Record:
        return _moved(record, [(self.source, target) for target in key_tuple(self.targets)], edge)


def _moving(pairs: Iterable[tuple[str, str]]) -> KeyUse:
    moves = tuple(pairs)
    return KeyUse(tuple(dict(moves)), moves=moves, drops=tuple(dict(moves)))


def _moved(record: Record, moves: list[tuple[str, str]], edge: Edge) -> Record:
    new_keys = dict(moves)
    values = handed_on(record, new_keys, edge)
    stage = edge.stage
    rest = record.edited({}, {source: f"renamed to {quoted(target)} by {stage}" for source, target in moves})
    require_free(rest, [target for _, target in moves])
    moved = rest.edited({target: values[source] for source, target in moves})

    def following(value: Schema) -> Schema:
        if isinstance(value, Array) and value.index and value.index.key in new_keys:
            return value.changed(index=replace(value.index, key=new_keys[value.index.key]))
        return value

    fields = {key: following(value) for key, value in moved.fields.items()}
    carried = {target: record.conditional[source] for source, target in moves if source in record.conditional}
    return replace(moved, fields=fields, conditional={**moved.conditional, **carried})


@effect
class Joins(Effect, Generic[First, Second, Third]):
    """`Joins[items, target, dim]`: joins tensors into the key `target`, as `ConcatTensor` does.

    Their sizes along `dim` add up. Joined along the last axis, the result is marked `Columns`.
    """

    items: Keys
    target: str
    dim: int | None
    dispensable: ClassVar = ("dim",)

    def use(self, record: Record) -> KeyUse:
        return writing(key_tuple(self.items), [self.target])

    def apply(self, record: Record, edge: Edge) -> Record:
        keys = key_tuple(self.items)
        by_key = tensors_at(record, keys, edge)
        arrays = [by_key[key] for key in keys]
        if self.target not in keys:
            require_free(record, [self.target])
        shape = None if self.dim is None else self._shape(record, arrays, self.dim, edge)
        index, columns = self._index(record, by_key), self._columns(arrays, shape)
        joined = Array(plain_class(*arrays), _promoted(arrays), shape, index, columns=columns)
        units = {array.unit for array in arrays}
        if len(units) == 1:
            joined = joined.changed(unit=arrays[0].unit, marked_by=arrays[0].marked_by)
        elif all(isinstance(unit, Unit) for unit in units):
            joined = joined.changed(unit=Unit())
        return record.edited({self.target: self._with_delta(joined, record, by_key)})

    def _with_delta(self, joined: Array, record: Record, arrays: Mapping[str, Array]) -> Array:
        """Deltas may stand beside states, and the whole is then neither. They cannot follow them in time."""
        keys = {array.is_delta: key for key, array in arrays.items()}
        if True not in keys or len(keys) == 1:
            said = {array.delta_mark for array in arrays.values()}
            return joined.changed(delta_mark=said.pop() if len(said) == 1 else None)
        shape = arrays[keys[True]].shape
        if False in keys and shape and joined.shape and self.dim is not None and shape[self.dim].is_time:
            raise mixed_forms(keys[True], keys[False], record)
        return joined.changed(unit=None)

    def _index(self, record: Record, arrays: Mapping[str, Array]) -> IndexInto | None:
        """Indices into different rows may stand side by side, as the two ends of edges do, but not mix."""
        indices = {key: array.index for key, array in arrays.items() if array.index}
        if not indices or len(indices) < len(arrays) or self.dim is None:
            return None
        (first, index), *others = indices.items()
        verdicts = {key: same_axis(index.axis, other.axis) for key, other in others}
        shape = arrays[first].shape or ()
        is_end = not -len(shape) <= self.dim < len(shape) or shape[self.dim].size == 1
        for key, same in verdicts.items():
            if same is False and not is_end:
                raise mixed_indices(first, key, record)
        return replace(index, was_read=True) if all(verdicts.values()) else None

    def _columns(self, arrays: list[Array], shape: Shape | None) -> Columns | None:
        if self.dim is None or not arrays:
            return None
        if self.dim == -1 or self.dim == (1 if shape is None else len(shape) - 1):
            return Columns(*key_tuple(self.items))
        return arrays[0].columns if len({array.columns for array in arrays}) == 1 else None

    def _shape(self, record: Record, arrays: list[Array], dim: int, edge: Edge) -> Shape | None:
        # Ending or starting with a variadic axis lets the fit rule align them whatever their rank.
        outer = tuple(Axis(f"axis{at}") for at in range(dim if dim >= 0 else -dim - 1))
        rest = Axis("rest" if dim >= 0 else "rows", variadic=True)
        pattern = (*outer, Axis(), rest) if dim >= 0 else (rest, Axis(), *outer)
        tensors_at(record, key_tuple(self.items), edge, Array(TENSOR, shape=pattern))
        shapes = [array.shape for array in arrays if array.shape is not None]
        if not shapes or len(shapes) < len(arrays):
            return None
        if any(axis.variadic for shape in shapes for axis in (shape[: dim + 1] if dim >= 0 else shape[dim:])):
            return None
        parts = [shape[dim] for shape in shapes]
        sizes = [part.size for part in parts if part.size is not None]
        size = sum(sizes) if len(sizes) == len(parts) else None
        at = dim % len(shapes[0])
        return (
            *shapes[0][:at],
            _joined_axis(parts, size, 0 < at == len(shapes[0]) - 1),
            *shapes[0][at + 1 :],
        )


def _joined_axis(parts: list[Axis], size: int | None, is_width: bool) -> Axis:
    if len(parts) == 1:
        return parts[0]
    if is_width or not all(part.name for part in parts):
        return Axis(size=size)
    # The same point sets joined in the same order are the same rows, whichever stage joins them.
    makers = " and ".join(place_at(part.maker) or "the input" for part in parts)
    exact = all(part.origin is not Origin.LOOSE for part in parts)
    name = "_and_".join(part.name for part in parts)
    serial = sum(part.serial << (8 * at) for at, part in enumerate(parts))
    origin = Origin.JOINED if exact else Origin.LOOSE
    joined = Axis(name, size, origin=origin, maker=makers, serial=serial)
    return replace(joined, filtered_by=filter_among(parts), extent=extent_of(parts))


def _promoted(arrays: list[Array]) -> dtypes.DTypes | None:
    known = [array.dtypes for array in arrays if array.dtypes is not None]
    if len(known) < len(arrays):
        return None
    every = frozenset[str]().union(*known)
    if any(each <= dtypes.FLOAT for each in known):
        every -= dtypes.INTEGER | dtypes.BOOL
    # The widest dtype that one of the tensors is certain to have wins.
    for wide in ("float64", "float32"):
        if {wide} in known and every <= dtypes.FLOAT and (wide == "float64" or "float64" not in every):
            return frozenset({wide})
    return every | dtypes.FLOAT32 if every >= {"float16", "bfloat16"} else every
