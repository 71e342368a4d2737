"""Run-time annotations and classes, translated into the schema."""

import collections.abc
import importlib
import numbers
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, ForwardRef, Literal, NewType, TypeVar, get_args, get_origin

from typing_extensions import NoExtraItems, ReadOnly, TypeAliasType, Unpack, is_typeddict

from typedflow.core.translate.annotations import (
    attribute_hints,
    element_of,
    field_hints,
    free_variables,
    resolved,
)
from typedflow.schema import dtypes, nodes
from typedflow.schema.axes import parse_shape
from typedflow.schema.errors import InvalidTypeSignatureError, LimitError
from typedflow.schema.marks import Indexes
from typedflow.schema.nodes import (
    MAX_NESTING,
    MAX_TYPE_PARTS,
    Array,
    Class,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
)
from typedflow.schema.sizes import filled
from typedflow.schema.wording import quoted

_ABSTRACT = (collections.abc.Sequence, collections.abc.Mapping)
# NumPy's scalars stand in for Python's, as an int does for a float.
_NUMBERS: dict[type, tuple[type, ...]] = {
    int: (int, numbers.Integral),
    float: (float, numbers.Real),
    complex: (complex, numbers.Complex),
}
_ALIASES = (TypeAliasType, getattr(typing, "TypeAliasType", TypeAliasType))
# The libraries whose notes in `Annotated` restrict a value.
_CONSTRAINING = ("beartype", "annotated_types", "pydantic")
_QUALIFIERS = (typing.Required, typing.NotRequired, ReadOnly, typing.Final)


@dataclass(frozen=True)
class Unchecked:
    """A validator for a part of an annotation that the schema has no place for. Debug mode lists it."""

    reason: str


@dataclass(frozen=True)
class NumpyArguments:
    """A validator for the arguments of `np.ndarray[shape, np.dtype[scalar]]`."""

    shape: Schema
    scalars: tuple[type, ...]


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def class_of(cls: type) -> Class:
    return _class_of(cls)


@lru_cache(maxsize=1024)
def _class_of(cls: type) -> Class:
    name = _full_name(cls)
    bases = [*cls.__mro__, *(base for base in _ABSTRACT if issubclass(cls, base))]
    structural = bool(getattr(cls, "_is_protocol", False))
    return nodes.ARRAYS.get(name) or Class(name, frozenset(map(_full_name, bases)), structural, cls)


def python_class(cls: Class) -> type | None:
    """The class itself; None for a NewType, which has none."""
    if cls.handle is not None or cls.name == nodes.NONE:
        return cls.handle or types.NoneType
    module, _, name = cls.name.rpartition(".")
    found = getattr(
        importlib.import_module(module) if cls.name in nodes.ARRAYS else sys.modules.get(module), name, None
    )
    return found if isinstance(found, type) else None


def admitted_classes(schema: Schema) -> tuple[type, ...]:
    """Classes for `isinstance`, one of which every value of the schema has."""
    match schema:
        case Record():
            return (dict, collections.abc.Mapping)
        case Tuple():
            return (tuple,)
        case Constant():
            return admitted_classes(schema.fallback)
        case Variable():
            return admitted_classes(schema.bound)
        case Union():
            return tuple(cls for member in schema.members for cls in admitted_classes(member))
        case Instance() | Array() if not schema.cls.structural and (cls := python_class(schema.cls)):
            return _NUMBERS.get(cls, (cls,))
    return (object,)


def schema_of(hint: object, owner: object = None) -> Schema:
    """`owner` is what `self` means in an axis such as "{self.size}"."""
    return _Translator(owner).translate(hint, ())


def signature_schema(signature: object, owner: object = None, ports: bool = False) -> Schema:
    """An annotation, or a dict from names to annotations, which may stand for named outputs."""
    if isinstance(signature, Mapping):
        fields = {key: schema_of(hint, owner) for key, hint in signature.items()}
        return Record(fields, ports=ports, hint=signature)
    return schema_of(signature, owner)


def fields_of(cls: type) -> Record:
    """The attributes that a dataclass, or any other class, annotates. Its type variables stay free."""
    return _fields_of(cls)


@lru_cache(maxsize=1024)
def _fields_of(cls: type) -> Record:
    return Record({key: schema_of(hint) for key, hint in attribute_hints(cls).items()}, name=cls.__name__)


def elements_of(cls: type) -> tuple[Schema, ...]:
    """The arguments that a class gives the built-in container which it derives from, as in `list[Points]`."""
    for base in (base for each in cls.__mro__ for base in vars(each).get("__orig_bases__", ())):
        if get_origin(base) in (list, dict, set, frozenset, collections.deque, collections.OrderedDict):
            return tuple(schema_of(resolved(arg, cls.__module__)) for arg in get_args(base))
    return ()


def require_signature(signature: object, role: str) -> None:
    named = signature if isinstance(signature, Mapping) else {"": signature}
    for key, hint in named.items():
        if not isinstance(key, str) or not _is_annotation(hint):
            raise InvalidTypeSignatureError(
                f"{role} must be a type annotation, or a dict from strings to annotations, not {signature!r}."
            )


def _is_annotation(hint: object) -> bool:
    special = hint is None or hint is Any or hint is typing.Never or get_origin(hint) is not None
    return special or isinstance(hint, (type, TypeVar, NewType, Record, *_ALIASES))


def bind_variables(schema: Schema, values: Mapping[str, Schema]) -> Schema:
    if isinstance(schema, Variable):
        return _validated(values[schema.name], schema.validators) if schema.name in values else schema
    return nodes.map_children(schema, lambda child: bind_variables(child, values))


class _Translator:
    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._parts = 0

    def translate(self, hint: Any, within: tuple[object, ...]) -> Schema:
        self._parts += 1
        if len(within) > MAX_NESTING or self._parts > MAX_TYPE_PARTS:
            raise LimitError(
                f"A type may nest {MAX_NESTING} deep and have {MAX_TYPE_PARTS:,} parts. This one has more."
            )
        origin, args = get_origin(hint), get_args(hint)
        named = origin or hint
        if (isinstance(named, _ALIASES) or is_typeddict(named)) and hint in within:
            return Unknown(f"{named.__name__} is recursive")

        def inner(part: object) -> Schema:
            return self.translate(part, (*within, hint))

        if origin is None:
            return _shaped(hint, self._owner) or _plain(hint, inner)
        if origin is Annotated:
            return _annotated(self.translate(args[0], within), hint)
        if origin in _QUALIFIERS:
            return self.translate(args[0], within)
        if origin in (typing.Union, types.UnionType):
            return nodes.union(map(inner, args))
        if origin is Literal:
            return nodes.union(inner(None) if each is None else _constant(each) for each in args)
        if isinstance(origin, _ALIASES) and _names_array(origin):
            # A dtype is no schema, so it cannot be bound later. From NumPy 2.5, NDArray is such an alias.
            value, given = origin.__value__, dict(zip(origin.__type_params__, args, strict=False))
            return inner(value[tuple(given.get(each, Any) for each in value.__parameters__)])
        if isinstance(origin, _ALIASES) or is_typeddict(origin):
            parameters = getattr(origin, "__type_params__", ()) or getattr(origin, "__parameters__", ())
            values = {each.__name__: inner(arg) for each, arg in zip(parameters, args, strict=False)}
            return bind_variables(inner(origin), values)
        if isinstance(origin, type):
            return _generic(origin, hint, inner)
        return Unknown(f"{hint} is not supported")


def _names_array(alias: Any) -> bool:
    """Whether an alias passes a type argument on to an array class, perhaps through other aliases."""
    for _ in range(MAX_NESTING):
        value = alias.__value__
        alias = get_origin(value) if getattr(value, "__parameters__", ()) else None
        if not isinstance(alias, _ALIASES):
            break
    return isinstance(alias, type) and nodes.is_array_class(class_of(alias))


def _plain(hint: Any, inner: Callable[[object], Schema]) -> Schema:
    if isinstance(hint, Record):
        return hint
    if hint is Any:
        return nodes.ANYTHING
    if hint is typing.Never or hint is typing.NoReturn:
        return nodes.Union(())
    if isinstance(hint, TypeVar):
        bounds = hint.__constraints__ or ([hint.__bound__] if hint.__bound__ else [Any])
        return Variable(hint.__name__, nodes.union(map(inner, bounds)))
    if isinstance(hint, _ALIASES):
        return inner(resolved(hint.__value__, hint.__module__ or ""))
    if isinstance(hint, NewType):
        base = inner(hint.__supertype__)
        if not isinstance(base, Instance):
            return base
        name = f"{hint.__module__}.{getattr(hint, '__qualname__', '')}"
        return Instance(Class(name, base.cls.lineage | {base.cls.name}), base.args, hint)
    if isinstance(hint, ForwardRef | str):
        return Unknown(f"the annotation {quoted(getattr(hint, '__forward_arg__', hint))} cannot be resolved")
    if is_typeddict(hint):
        return _record(hint, inner)
    if hint is None or isinstance(hint, type):
        return _instance(hint or types.NoneType, hint)
    return Unknown(f"{hint!r} is not a type")


def _instance(cls: type, hint: object) -> Instance | Array:
    found = class_of(cls)
    return Array(found, hint=hint) if nodes.is_array_class(found) else Instance(found, hint=hint)


def _constant(value: object) -> Constant:
    return Constant(value, Instance(class_of(type(value)), hint=type(value)))


def _annotated(schema: Schema, hint: object) -> Schema:
    notes = get_args(hint)[1:]
    if isinstance(schema, Array | Instance) and schema.hint is not None:
        schema = replace(schema, hint=hint)
    constraints = tuple(note for note in notes if type(note).__module__.partition(".")[0] in _CONSTRAINING)
    schema = nodes.marked(schema, notes)
    is_array = any(isinstance(each, Array) for each in nodes.alternatives(schema))
    if any(isinstance(note, Indexes) for note in notes) and not is_array:
        constraints += (Unchecked("Indexes belongs on a tensor or an array"),)
    return _validated(schema, constraints)


def _validated(schema: Schema, validators: tuple[object, ...]) -> Schema:
    if not validators:
        return schema
    # Unions are flattened, so each member carries what holds for them all.
    if isinstance(schema, Union):
        return nodes.union(_validated(member, validators) for member in schema.members)
    return replace(schema, validators=(*schema.validators, *validators))


def _tuple(args: tuple[object, ...], inner: Callable[[object], Schema]) -> Schema:
    items: list[Schema] = []
    repeated = None
    for arg in args:
        unpacked = get_args(arg)[0] if get_origin(arg) in (Unpack, typing.Unpack) else None
        if unpacked is None and not getattr(arg, "__unpacked__", False):
            items.append(inner(arg))
            continue
        match inner(unpacked or types.GenericAlias(tuple, get_args(arg))):
            case Tuple() as part:
                repeated = repeated if part.repeated is None else len(items) + part.repeated
                items += part.items
            case part:
                repeated = len(items)
                items.append(part.args[0] if isinstance(part, Instance) and part.args else nodes.ANYTHING)
    return Tuple(tuple(items), repeated)


def _generic(origin: type, hint: object, inner: Callable[[object], Schema]) -> Schema:
    args, schema = get_args(hint), _instance(origin, hint)
    if isinstance(schema, Array):
        return _numpy_array(schema, *args, inner=inner) if len(args) == 2 else schema
    if origin is tuple and hint is not typing.Tuple and ... not in args:  # noqa: UP006
        return _tuple(args, inner)
    if origin is type or origin.__name__ == "Callable":
        return schema
    return replace(schema, args=tuple(inner(arg) for arg in args if arg is not ...))


def _numpy_array(array: Array, shape: object, dtype: object, *, inner: Callable[[object], Schema]) -> Schema:
    scalar = element_of(dtype)
    members = get_args(scalar) if get_origin(scalar) in (typing.Union, types.UnionType) else (scalar,)
    scalars = tuple(get_origin(each) or each for each in members)
    known = dtypes.of_numpy_scalar(getattr(scalars[0], "__name__", "")) if len(scalars) == 1 else None
    if known or not all(isinstance(each, type) and each is not Any for each in scalars):
        scalars = ()
    array, axes = array.changed(dtypes=known, hint=array.hint), inner(shape)
    # Most arrays are written `NDArray[np.float32]`, all of which the dtypes say.
    if scalars or isinstance(axes, Tuple):
        return _validated(array, (NumpyArguments(axes, scalars),))
    return array


def _shaped(hint: Any, owner: object) -> Array | None:
    jaxtyping = sys.modules.get("jaxtyping")
    if jaxtyping is None or not isinstance(hint, type(jaxtyping.AbstractArray)):
        return None
    admitted = frozenset(map(_dtype_name, hint.dtypes)) if isinstance(hint.dtypes, tuple) else None
    cls = class_of(object if hint.array_type is Any else hint.array_type)
    shape = filled(hint.dim_str, lambda name: getattr(owner, name, None))
    as_written = shape.split() == hint.dim_str.split()
    return Array(cls, admitted, parse_shape(shape), hint=hint if as_written else None)


def _dtype_name(dtype: str | re.Pattern[str]) -> str:
    return dtype.rstrip("_") if isinstance(dtype, str) else dtypes.pattern(dtype)


def _record(hint: Any, inner: Callable[[object], Schema]) -> Schema:
    hints = field_hints(hint)
    optional = frozenset(key for key in hints if _is_optional(hints[key], key in hint.__optional_keys__))
    # Python 3.11 forgets the bases of a TypedDict's base, and with them what their variables stand for.
    own = getattr(hint, "__parameters__", ())
    lost = {
        each.__name__: Unknown(f"{hint.__name__} does not say what {each.__name__} stands for")
        for field in hints.values()
        for each in free_variables(field)
        if each not in own
    }
    record = Record({key: inner(hints[key]) for key in hints}, optional, name=hint.__name__, hint=hint)
    schema = bind_variables(record, lost) if lost else record
    if getattr(hint, "__closed__", None) or getattr(hint, "__extra_items__", NoExtraItems) not in (
        NoExtraItems,
        None,
    ):
        return _validated(schema, (Unchecked("a record may have any other keys"),))
    return schema


def _is_optional(hint: object, by_default: bool) -> bool:
    # Under postponed evaluation, `__optional_keys__` knows nothing of Required and NotRequired.
    if isinstance(hint, ForwardRef):
        text = hint.__forward_arg__
        return "NotRequired[" in text or (by_default and "Required[" not in text)
    while (origin := get_origin(hint)) is Annotated or origin in _QUALIFIERS:
        if origin in (typing.Required, typing.NotRequired):
            return origin is typing.NotRequired
        hint = get_args(hint)[0]
    return by_default
