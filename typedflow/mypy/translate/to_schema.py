"""mypy's types, translated into the schema as core/translate/to_schema.py translates annotations."""

import re
from collections.abc import Callable, Collection, Sequence

from mypy import types
from mypy.nodes import TypeInfo
from mypy.types import Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.memory.tags import ArrayTag, marks_on
from typedflow.schema import dtypes, nodes
from typedflow.schema.axes import parse_shape
from typedflow.schema.errors import InvalidTypeSignatureError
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
    Unknown,
    Variable,
)
from typedflow.schema.sizes import filled

# The value of an attribute of a stage, for "{self.size}"; None where it is not known.
Attributes = Callable[[str], object]

_ABSTRACT = """AsyncGenerator AsyncIterable AsyncIterator Awaitable Collection Container Coroutine Generator
    Hashable ItemsView Iterable Iterator KeysView Mapping MutableMapping MutableSequence MutableSet
    Reversible Sequence Sized ValuesView"""
# Where a class lives at run time, if the stubs put it elsewhere.
RUNTIME_NAMES = {
    **{f"typing.{name}": f"collections.abc.{name}" for name in _ABSTRACT.split()},
    "typing.AbstractSet": "collections.abc.Set",
    "torch._tensor.Tensor": nodes.TENSOR.name,
    "types.NoneType": nodes.NONE,
}
_CALLABLE = Class("collections.abc.Callable", frozenset({nodes.OBJECT}), structural=True)
_TYPE = Class("builtins.type", frozenset({nodes.OBJECT, _CALLABLE.name}))
# It bounds the search through a recursive alias.
_SEARCH_DEPTH = 4
# The stubs write float32 as floating[_32Bit].
_NUMPY_STEMS = {"floating": "float", "integer": "", "signedinteger": "int", "unsignedinteger": "uint"}


def no_attributes(name: str) -> object:
    return None


def schema_of(
    typ: Type, variables: Collection[types.TypeVarLikeType] = (), attributes: Attributes = no_attributes
) -> Schema:
    """`variables` are those that a generic stage binds afresh on each edge."""
    return _Translator({variable.id for variable in variables}, attributes).translate(typ, ())


def says_more(typ: Type, depth: int = 0) -> bool:
    """Whether the fit rule may see more in it than mypy does: it holds a record, a shape or a mark."""
    parts: Sequence[Type] = ()
    match proper := get_proper_type(typ):
        case types.TypedDictType():
            return True
        case types.Instance():
            if proper.extra_attrs and (ArrayTag.of(proper) or marks_on(proper)):
                return True
            parts = proper.args
        case types.UnionType() | types.TupleType():
            parts = proper.items
        case types.CallableType():
            parts = (*proper.arg_types, proper.ret_type)
    return depth < _SEARCH_DEPTH and any(says_more(part, depth + 1) for part in parts)


def is_unannotated(typ: Type) -> bool:
    proper = get_proper_type(typ)
    return isinstance(proper, types.AnyType) and proper.type_of_any == types.TypeOfAny.unannotated


def is_nameless(typ: Type) -> bool:
    """Whether it is a TypedDict that no class declares."""
    proper = get_proper_type(typ)
    return isinstance(proper, types.TypedDictType) and (
        proper.is_anonymous() or proper.fallback.type.fullname == names.INFERRED
    )


def class_of(info: TypeInfo) -> Class:
    name = _runtime_name(info)
    # Python's numbers belong to `numbers.Real` and the like only by registration, which mypy does not see.
    structural = info.is_protocol or info.module_name == "numbers"
    return nodes.ARRAYS.get(name) or Class(name, frozenset(map(_runtime_name, info.mro)), structural)


def _runtime_name(info: TypeInfo) -> str:
    return RUNTIME_NAMES.get(info.fullname) or re.sub(r"@\d+", "", info.fullname)


class _Translator:
    def __init__(self, variables: Collection[types.TypeVarId], attributes: Attributes) -> None:
        self._attributes = attributes
        self._variables = variables
        self._parts = 0

    def translate(self, typ: Type, within: tuple[Type, ...]) -> Schema:
        self._parts += 1
        if len(within) > MAX_NESTING or self._parts > MAX_TYPE_PARTS:
            return Unknown("its type is too large")
        if isinstance(typ, types.TypeAliasType) and typ.alias and typ.is_recursive and typ in within:
            return Unknown(f"{typ.alias.name} is recursive")

        def inner(part: Type) -> Schema:
            return self.translate(part, (*within, typ))

        match proper := get_proper_type(typ):
            case types.AnyType():
                return nodes.ANYTHING
            case types.NoneType():
                return Instance(nodes.NONE_TYPE)
            case types.UninhabitedType():
                return nodes.ANYTHING if proper.ambiguous else nodes.Union(())
            case types.UnionType():
                return nodes.union(map(inner, proper.items))
            case types.LiteralType():
                return Constant(proper.value, Instance(class_of(proper.fallback.type)))
            case types.TypeVarType() if proper.id in self._variables:
                bound = nodes.union(map(inner, proper.values or [proper.upper_bound]))
                is_free = isinstance(bound, Instance) and bound.cls.name == nodes.OBJECT
                return Variable(proper.name, nodes.ANYTHING if is_free else bound)
            case types.TypedDictType():
                # The cache sorts the keys, so they are sorted here too.
                fields = {key: inner(proper.items[key]) for key in sorted(proper.items)}
                info = None if is_nameless(proper) else proper.fallback.type
                name, hint = (_runtime_name(info).rpartition(".")[2], info.fullname) if info else ("", None)
                optional = frozenset(fields.keys() - proper.required_keys)
                # mypy makes an anonymous one of the keys that several records share.
                return Record(fields, optional, open=proper.is_anonymous(), name=name, hint=hint)
            case types.TupleType() if proper.partial_fallback.type.fullname != nodes.TUPLE.name:
                return inner(proper.partial_fallback)
            case types.TupleType():
                return _tuple(proper, inner)
            case types.TypeType():
                return Instance(_TYPE)
            case types.FunctionLike():
                return Instance(_TYPE if proper.is_type_obj() else _CALLABLE)
            case types.Instance() if proper.type.fallback_to_any:
                return Unknown(f"a base class of {proper.type.name} is not known")
            case types.Instance() if proper.type.is_newtype and isinstance(
                base := inner(proper.type.bases[0]), Array | Record
            ):
                return base
            case types.Instance():
                plain = _array(proper, self._attributes) or Instance(
                    class_of(proper.type), tuple(map(inner, proper.args))
                )
                return _marked(plain, marks_on(proper))
        return Unknown(f"the type {proper} is not known here")


def _tuple(typ: types.TupleType, inner: Callable[[Type], Schema]) -> Schema:
    items, at = list(typ.items), types.find_unpack_in_list(typ.items)
    if at is not None:
        unpacked = items[at]
        repeated = _first_argument(unpacked.type) if isinstance(unpacked, types.UnpackType) else None
        if repeated is None:
            return Unknown(f"the items of {typ} are not known here")
        items[at] = repeated
    return Tuple(tuple(map(inner, items)), at)


def _marked(schema: Schema, marks: tuple[object, ...]) -> Schema:
    unread = next((mark for mark in marks if isinstance(mark, Unknown)), None)
    return unread or (nodes.marked(schema, marks) if marks else schema)


def _array(instance: types.Instance, attributes: Attributes) -> Array | Unknown | None:
    cls, tag = class_of(instance.type), ArrayTag.of(instance)
    # To jaxtyping, Float[float, ""] is float.
    if tag is not None and instance.type.module_name != "builtins":
        sets = [each for name in tag.dtypes if (each := dtypes.BY_NAME[name]) is not None]
        try:
            shape = None if tag.shape is None else parse_shape(filled(tag.shape, attributes))
        except InvalidTypeSignatureError as error:
            return Unknown(str(error))
        return Array(cls, frozenset.intersection(*sets) if sets else None, shape)
    if nodes.is_array_class(cls):
        return Array(cls, _numpy_dtypes(instance.args[1]) if len(instance.args) == 2 else None)
    return None


def _numpy_dtypes(dtype: Type) -> dtypes.DTypes | None:
    scalar = _first_argument(dtype)
    if not isinstance(scalar, types.Instance):
        return None
    name, width = scalar.type.name, _first_argument(scalar)
    if name in _NUMPY_STEMS and not isinstance(width, types.AnyType):
        name = _NUMPY_STEMS[name] + width.type.name.strip("_Bit") if isinstance(width, types.Instance) else ""
    return dtypes.of_numpy_scalar(name)


def _first_argument(typ: Type) -> types.ProperType | None:
    proper = get_proper_type(typ)
    return get_proper_type(proper.args[0]) if isinstance(proper, types.Instance) and proper.args else None
