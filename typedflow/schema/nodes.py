"""The schema: what run-time annotations and mypy's types both translate into.

`hint` holds the annotation that a node came from, where there is one. No verdict depends on it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeAlias, TypedDict, TypeVar, Unpack

from typedflow.migrations import restore
from typedflow.schema.axes import ANY_AXES, Axis, Extent, Shape
from typedflow.schema.dtypes import FLOAT, DTypes
from typedflow.schema.marks import (
    MARKS,
    Columns,
    Delta,
    Drawn,
    Indexes,
    Kind,
    Mark,
    Named,
    Normalized,
    Spans,
    State,
    Unit,
    ValueMark,
    Whole,
)
from typedflow.schema.wording import quoted

MAX_NESTING = 32
MAX_TYPE_PARTS = 100_000
# The keys that say which sample a record is, and of which epoch.
BOOKKEEPING = ("index", "epoch")


@dataclass(frozen=True)
class Class:
    """A class by its full name. `lineage` names its bases; `handle` is the class itself, at run time."""

    name: str
    lineage: frozenset[str] = field(default=frozenset(), compare=False)
    structural: bool = field(default=False, compare=False)
    handle: type | None = None

    @property
    def short_name(self) -> str:
        return "None" if self.name == NONE else self.name.rpartition(".")[2]


@dataclass(frozen=True, kw_only=True)
class _SchemaBase:
    # Checks of a value that only debug mode can make, such as beartype's `Is[...]`.
    validators: tuple[object, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Anything(_SchemaBase):
    """`Any`: everything fits it, and nothing is known of it."""


@dataclass(frozen=True)
class Unknown(_SchemaBase):
    """A type that could not be seen."""

    reason: str
    # It comes from a collator, so stages that work on the rows of one sample refuse it.
    collated: bool = False
    # It follows an unknown stage, which is listed as unverified for all that it hides.
    clouded: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Instance(_SchemaBase):
    cls: Class
    args: tuple[Schema, ...] = ()
    hint: object = field(default=None, compare=False)


@dataclass(frozen=True)
class Tuple(_SchemaBase):
    """A tuple. The item at `repeated` stands any number of times, as `*tuple[str, ...]` does."""

    items: tuple[Schema, ...]
    repeated: int | None = None

    def spread(self, length: int) -> tuple[Schema, ...] | None:
        """The items of such a tuple of that length, if it can have it."""
        at, times = self.repeated, length - len(self.items) + 1
        if at is None or times < 0:
            return self.items if times == 1 else None
        return (*self.items[:at], *[self.items[at]] * times, *self.items[at + 1 :])


@dataclass(frozen=True)
class Constant(_SchemaBase):
    """One value of a `Literal`."""

    value: object
    fallback: Instance


@dataclass(frozen=True)
class Union(_SchemaBase):
    members: tuple[Schema, ...]


@dataclass(frozen=True)
class Variable(_SchemaBase):
    """A type variable of a generic stage."""

    name: str
    bound: Schema = Anything()


@dataclass(frozen=True)
class IndexInto:
    """The axis whose rows an integer array points to, and the key that it was drawn from, if known."""

    axis: Axis
    key: str | None = None
    # Once those rows are resampled: the path of the stage that did it, and a key that had them.
    outdated: tuple[str, str] | None = None
    # A collator has joined the indices of several samples, each still counted from 0.
    lacks_offsets: bool = False
    # Some stage has read it.
    was_read: bool = field(default=False, compare=False)


class _ArrayChanges(TypedDict, total=False):
    cls: Class
    dtypes: DTypes | None
    shape: Shape | None
    index: IndexInto | None
    hint: object
    unit: Unit | Normalized | None
    columns: Columns | None
    kind: Kind | None
    delta_mark: bool | None
    spans: Spans | None
    marked_by: str


@dataclass(frozen=True)
class Array(_SchemaBase):
    """A tensor or an array. `dtypes` and `shape` are None where they are not declared."""

    cls: Class
    dtypes: DTypes | None = None
    shape: Shape | None = None
    index: IndexInto | None = None
    hint: object = field(default=None, compare=False)
    unit: Unit | Normalized | None = None
    columns: Columns | None = None
    # The path of the key stage that set `unit`.
    marked_by: str = field(default="", compare=False)
    kind: Kind | None = None
    # True for `Delta()` and False for `State()`.
    delta_mark: bool | None = None
    spans: Spans | None = None

    @property
    def is_delta(self) -> bool | None:
        """None if nothing says. Values with a unit, or normalized ones, are states unless they are marked."""
        return bool(self.delta_mark) if self.unit else self.delta_mark

    @property
    def marks(self) -> tuple[ValueMark, ...]:
        form = Delta() if self.delta_mark else State() if self.delta_mark is False and not self.unit else None
        return tuple(mark for mark in (self.unit, form, self.columns, self.kind, self.spans) if mark)

    def unmarked(self) -> Array:
        """Without the marks that other values would lose. Its kind stays."""
        return self.changed(unit=None, delta_mark=None, columns=None, spans=None, marked_by="")

    def axis_marks(self, name_of: Callable[[Axis], str]) -> list[Mark]:
        """The marks that name an axis, under the name that an annotation gives it, if it gives one."""
        shape = self.shape or ()
        # In an annotation, the label of a last axis with a size is no name.
        named = shape[:-1] if shape[1:] and shape[-1].size is not None else shape
        drawn = [
            Drawn(name_of(axis)) for axis in named if axis.extent == "drawn" and axis.name.isidentifier()
        ]
        indexes = [Indexes(name_of(self.index.axis))] if self.index else []
        marks: list[Indexes | Drawn] = [*indexes, *drawn]
        kept = dict.fromkeys(name for axis in shape if axis.keeps_name and (name := name_of(axis)))
        return [*(mark for mark in marks if mark.axis), *([Named(*kept)] if kept else [])]

    @property
    def rows(self) -> Axis | None:
        return self.shape[0] if self.shape and not self.shape[0].variadic else None

    def changed(self, **changes: Unpack[_ArrayChanges]) -> Array:
        """A copy that keeps all that is not named, except the annotation, which no longer describes it."""
        validators = self.validators if "hint" in changes else ()
        changes.setdefault("hint", None)
        return replace(self, validators=validators, **changes)


@dataclass(frozen=True)
class Record(_SchemaBase):
    """A TypedDict, or what key stages have made of one."""

    fields: Mapping[str, Schema]
    optional: frozenset[str] = frozenset()
    # It may have more keys, which nobody has declared.
    open: bool = False
    # It is a batch, so stages that work on the rows of one sample refuse it.
    collated: bool = False
    # Its keys name separate streams: the outputs of a fork, or a dict dependency.
    ports: bool = False
    # What became of the keys that were removed, such as 'renamed to "x" by RenameKeys'.
    gone: Mapping[str, str] = field(default_factory=dict, compare=False)
    name: str = field(default="", compare=False)
    hint: object = field(default=None, compare=False)
    # It follows an unknown stage, which is listed as unverified for all that it hides.
    clouded: bool = field(default=False, compare=False)
    # The keys that a `When` adds if its condition holds, whether it does or not.
    conditional: Mapping[str, Schema] = field(default_factory=dict, compare=False)
    # What it would be if the conditions of the `When` stages just before were otherwise.
    otherwise: tuple[Record, ...] = field(default=(), compare=False, repr=False)
    # The keys of which a patch has made others.
    used: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(frozenset(self.fields))

    __setstate__ = restore

    def edited(self, put: Mapping[str, Schema], removed: Mapping[str, str] | None = None) -> Record:
        """This record without the keys in `removed`, and then with those in `put`, guaranteed."""
        removed = removed or {}
        kept = {key: schema for key, schema in self.fields.items() if key not in removed}
        return Record(
            {**kept, **put},
            self.optional.difference(removed, put),
            self.open,
            self.collated,
            gone={key: fate for key, fate in {**self.gone, **removed}.items() if key not in put},
            conditional={
                key: each for key, each in self.conditional.items() if key not in {**put, **removed}
            },
            used=self.used.difference(removed, put),
        )


class InferredRecord(dict[str, Any]):
    """The class that mypy is given for a `Record` which no TypedDict declares. It has no instances."""


_T = TypeVar("_T")
# To mypy each expansion of this alias is a new object, which keeps the plugin's tags from being wiped.
Copied: TypeAlias = Annotated[_T, "a copy"]

Schema: TypeAlias = Anything | Unknown | Instance | Tuple | Constant | Union | Variable | Array | Record

OBJECT = "builtins.object"
NONE = "builtins.NoneType"


def _builtin(name: str, *abstract: str) -> Class:
    return Class(name, frozenset({OBJECT, *(f"collections.abc.{base}" for base in abstract)}))


_COLLECTION = ("Collection", "Container", "Iterable", "Sized")
# Translators give these classes exactly these names.
TENSOR = _builtin("torch.Tensor", "Sized", "Iterable")
NDARRAY = _builtin("numpy.ndarray", "Sized", "Iterable")
ARRAYS = {TENSOR.name: TENSOR, NDARRAY.name: NDARRAY}
# One of those two: what a key stage that takes both makes of a key that nothing declares.
SOME_ARRAY = _builtin("array", "Sized", "Iterable")
SEQUENCE = _builtin("collections.abc.Sequence", "Reversible", *_COLLECTION)
MAPPING = _builtin("collections.abc.Mapping", *_COLLECTION)
LIST = _builtin("builtins.list", "MutableSequence", "Sequence", "Reversible", *_COLLECTION)
TUPLE = _builtin("builtins.tuple", "Sequence", "Reversible", "Hashable", *_COLLECTION)
DICT = _builtin("builtins.dict", "MutableMapping", "Mapping", *_COLLECTION)
STR = _builtin("builtins.str", "Sequence", "Reversible", "Hashable", *_COLLECTION)
NONE_TYPE = _builtin(NONE, "Hashable")

ANYTHING = Anything()
ANY_RECORD = Record({}, open=True)
ANY_TENSOR = Array(TENSOR)
FLOAT_TENSOR = Array(TENSOR, FLOAT)
# Tensors that are wanted like this under several keys must be of one point set.
ON_ROWS = Array(TENSOR, shape=(Axis("n"), ANY_AXES))


def alternatives(schema: Schema) -> tuple[Schema, ...]:
    """The members of a union, or else the schema alone."""
    return schema.members if isinstance(schema, Union) else (schema,)


def fields_in(schema: Schema) -> Mapping[str, Schema]:
    """The declared keys of a record with their schemas. Any other schema has none."""
    return schema.fields if isinstance(schema, Record) else {}


def union(members: Iterable[Schema]) -> Schema:
    flat: list[Schema] = []
    for member in members:
        for each in alternatives(member):
            if not any(each == other and each.validators == other.validators for other in flat):
                flat.append(each)
    return flat[0] if len(flat) == 1 else Union(tuple(flat))


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    match schema:
        case Record():
            return replace(schema, fields={key: change(value) for key, value in schema.fields.items()})
        case Instance(args=args) if args:
            return replace(schema, args=tuple(map(change, args)))
        case Tuple():
            return replace(schema, items=tuple(map(change, schema.items)))
        case Union():
            return union(map(change, schema.members))
    return schema


def map_arrays(schema: Schema, change: Callable[[Array], Schema]) -> Schema:
    if isinstance(schema, Array):
        return change(schema)
    return map_children(schema, lambda child: map_arrays(child, change))


def marked(schema: Schema, notes: Iterable[object]) -> Schema:
    """`schema` with the marks among the notes of an `Annotated`. Of two that clash, the last wins."""
    for note in notes:
        mark = next((bare() for bare in (Unit, Normalized, Delta, State) if note is bare), note)
        if isinstance(mark, Drawn | Whole):
            schema = _with_extent(schema, mark)
        elif isinstance(mark, Named):
            schema = _with_names(schema, mark)
        elif isinstance(mark, MARKS):
            schema = _with_mark(schema, mark)
    return schema


def _with_extent(schema: Schema, mark: Drawn | Whole) -> Schema:
    if all(axis.name != mark.axis for axis in axes_in(schema)):
        return Unknown(f"its mark {type(mark).__name__}({quoted(mark.axis)}) names none of its axes")
    extent: Extent = "drawn" if isinstance(mark, Drawn) else "whole"

    def change(array: Array) -> Array:
        axes = (
            replace(axis, extent=extent) if axis.name == mark.axis else axis for axis in array.shape or ()
        )
        return replace(array, shape=array.shape and tuple(axes))

    return map_arrays(schema, change)


def _with_names(schema: Schema, mark: Named) -> Schema:
    if not {axis.name or axis.label for axis in axes_in(schema)}.issuperset(mark.axes):
        return Unknown(f"its mark {mark} names an axis that it does not have")

    def kept(axis: Axis) -> Axis:
        name = axis.name or axis.label
        return replace(axis, name=name, keeps_name=True) if name in mark.axes else axis

    return map_arrays(
        schema, lambda array: replace(array, shape=array.shape and tuple(map(kept, array.shape)))
    )


def _with_mark(schema: Schema, mark: Mark) -> Schema:
    match schema, mark:
        case Array(), Indexes():
            return replace(schema, index=IndexInto(Axis(mark.axis)))
        case Array(), Columns():
            return replace(schema, columns=mark)
        case Array(), Spans():
            return replace(schema, spans=mark)
        case Array(), Kind():
            return replace(schema, kind=mark)
        case Array(), Unit() | Normalized():
            return replace(schema, unit=mark)
        case Array(), Delta() | State():
            return replace(schema, delta_mark=isinstance(mark, Delta))
        case Union(), _:
            return union(each if is_none(each) else _with_mark(each, mark) for each in schema.members)
        case _, Indexes():
            return schema
    if any(arrays_in(schema)):
        return map_arrays(schema, lambda array: _with_mark(array, mark))
    return Unknown(f"{mark} is checked on tensors and arrays only")


def arrays_in(schema: Schema) -> Iterator[Array]:
    children: Iterable[Schema] = ()
    match schema:
        case Array():
            yield schema
        case Record():
            children = schema.fields.values()
        case Instance(args=children) | Tuple(items=children) | Union(members=children):
            pass
    for child in children:
        yield from arrays_in(child)


def axes_in(schema: Schema) -> Iterator[Axis]:
    for array in arrays_in(schema):
        yield from array.shape or ()
        if array.index:
            yield array.index.axis


def is_none(schema: Schema) -> bool:
    return isinstance(schema, Instance) and schema.cls.name == NONE


def is_array_class(cls: Class) -> bool:
    return cls.name in ARRAYS or not cls.lineage.isdisjoint(ARRAYS)
