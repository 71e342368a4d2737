"""The contract that a stage's type declares: in its type parameters, its markers or its method."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mypy import types
from mypy.maptype import map_instance_to_supertype
from mypy.nodes import Decorator, FuncDef, TypeInfo
from mypy.types import Instance, Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.translate.arguments import UNSEEN, value_in
from typedflow.mypy.translate.attributes import attribute_of
from typedflow.mypy.translate.initializers import initializer_of, signature_of
from typedflow.mypy.translate.to_schema import Attributes, is_nameless, is_unannotated, schema_of
from typedflow.schema import effects, nodes
from typedflow.schema.contracts import Edits, Gathers, Maps, Patches, Untyped
from typedflow.schema.edges import Contract
from typedflow.schema.effects.base import Argument, Declaration, Effect, Obscured
from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.nodes import Record, Schema, Unknown
from typedflow.schema.selection import Selects

# The value that a constructor's parameter was given, for its name and its declared default.
ValueOf = Callable[[str, object], object]

_EFFECTS = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in vars(effects).values()
    if isinstance(kind, type) and issubclass(kind, Effect)
}
_IN_CONSTRUCTOR = Unknown("a constructor may declare its type")
_OMITTED = (types.TypeOfAny.from_omitted_generics, types.TypeOfAny.from_error)


def stage_type(typ: Type | None) -> Instance | None:
    proper = get_proper_type(typ)
    if isinstance(proper, types.TypeVarType):
        return stage_type(proper.upper_bound)
    return proper if isinstance(proper, Instance) and proper.type.has_base(names.STAGE) else None


def not_a_stage(typ: Type) -> str | None:
    """Why a value of this type is certainly no stage, nor a callable that could stand for one."""
    match proper := get_proper_type(typ):
        case types.FunctionLike() if proper.is_type_obj() and (cls := proper.type_object()).has_base(
            names.STAGE
        ):
            return f"{cls.name} is a class, not a stage. Make one, as in {cls.name}()."
        case Instance(type=cls) if cls.fullname != nodes.OBJECT and not cls.fallback_to_any:
            is_usable = cls.has_base(names.STAGE) or cls.has_readable_member("__call__")
            return None if is_usable else f"A {cls.name} is neither a stage nor a callable."
        case types.NoneType():
            return "None is neither a stage nor a callable."
    return None


def arguments_for(stage: Instance, base: str) -> tuple[Type, ...]:
    """The type arguments that a stage gives one of its bases; none if that is no base of it."""
    info = next((info for info in stage.type.mro if info.fullname == base), None)
    return () if info is None else map_instance_to_supertype(stage, info).args


def kind_of(info: TypeInfo) -> tuple[str, str]:
    """The base whose first two arguments are a stage's input and output, and the method that it asks for."""
    kinds = ((names.PATCH, "apply"), (names.PROCESSOR, "__call__"), (names.PIPELINE, "transform"))
    return next((kind for kind in kinds if info.has_base(kind[0])), (names.STAGE, "transform"))


def method_of(info: TypeInfo) -> FuncDef | None:
    """The method that the stage's author has written, if it is annotated."""
    symbol = info.get("rows" if info.has_base(names.SELECT) else kind_of(info)[1])
    method = symbol.node.func if symbol and isinstance(symbol.node, Decorator) else symbol and symbol.node
    if not isinstance(method, FuncDef) or method.info.fullname in names.KINDS:
        return None
    return method if isinstance(method.type, types.CallableType) and len(method.type.arg_types) > 1 else None


def _is_omitted(typ: Type) -> bool:
    proper = get_proper_type(typ)
    return isinstance(proper, types.AnyType) and proper.type_of_any in _OMITTED


def declared_by(stage: Instance, value_of: ValueOf = lambda parameter, default: UNSEEN) -> Facts:
    info, on_tensors = stage.type, stage.type.has_base(names.ON_TENSORS)
    contract: Contract
    if info.has_base(names.KEY_STAGE):
        contract = Edits(effects_of(declarations_of(stage), value_of), on_tensors)
    elif info.has_base(names.KEY_COLLATOR):
        contract = Gathers(effects_of(declarations_of(stage), value_of), on_tensors)
    elif info.has_base(names.SELECT):
        contract = _selects(stage, partial(attribute_of, info, value_of))
    elif info.has_base(names.SAMPLE_PROCESSOR) or info.has_base(names.BATCH_PROCESSOR):
        contract = Untyped(on_records=True, on_samples=info.has_base(names.SAMPLE_PROCESSOR))
    else:
        takes, gives = signature_of(info)
        return with_signature(
            _typed(_left_generic(stage), partial(attribute_of, info, value_of)),
            info,
            None if takes is None else schema_of(takes),
            None if gives is None else schema_of(gives),
            gives is not None and is_nameless(gives),
        )
    return Facts.single(info.name, contract)


def with_signature(
    facts: Facts, info: TypeInfo, wants: Schema | None, gives: Schema | None, gives_dict: bool
) -> Facts:
    """The types that are passed to `Stage.__init__` take the place of the declared ones."""
    contract = Maps(nodes.ANYTHING, nodes.ANYTHING) if facts.contract == Untyped() else facts.contract
    if not isinstance(contract, Maps) or (wants is None and gives is None):
        return facts
    contract = replace(contract, wants=wants or contract.wants)
    if gives is None:
        return Facts.single(facts.name, contract, knows_ports=facts.knows_ports)
    is_single = info.has_base(names.PROCESSOR)
    if gives_dict and not is_single and isinstance(gives, Record):
        gives = replace(gives, ports=True)
    knows_ports = is_single or not isinstance(gives, Unknown | nodes.Anything)
    return Facts.single(facts.name, replace(contract, gives=gives), knows_ports=knows_ports)


def _left_generic(stage: Instance) -> Instance:
    """A generic stage keeps the variables that nothing has filled: each edge fills them."""
    if stage.type.fullname in names.KINDS or len(stage.args) != len(stage.type.defn.type_vars):
        return stage
    unfilled = types.AnyType | types.UninhabitedType
    args = [
        variable
        if isinstance(variable, types.TypeVarType) and isinstance(get_proper_type(arg), unfilled)
        else arg
        for variable, arg in zip(stage.type.defn.type_vars, stage.args, strict=True)
    ]
    return stage if stage.type.has_base(names.COMPOSITE) else stage.copy_modified(args=args)


def _typed(stage: Instance, attributes: Attributes) -> Facts:
    info = stage.type
    kind, _ = kind_of(info)
    first, second, *rest = arguments_for(stage, kind)
    variables = list(info.defn.type_vars)
    if _is_omitted(second):
        method = method_of(info)
        if info.has_base(names.COLLATOR) and (contract := _plain_collator(info, method)):
            return Facts.single(info.name, contract)
        if method is None or not isinstance(method.type, types.CallableType):
            untyped = Patches(nodes.ANYTHING, nodes.ANYTHING) if kind == names.PATCH else Untyped()
            return Facts.single(info.name, untyped, knows_ports=info.has_base(names.PROCESSOR))
        first, second, variables = method.type.arg_types[1], method.type.ret_type, list(method.type.variables)
        second = _element_of(second) if kind == names.PIPELINE else second
    wants, gives = (schema_of(end, variables, attributes) for end in (first, second))
    if kind != names.PATCH and not initializer_of(info).fullname.startswith("typedflow."):
        # A `dict` or an `object` may stand for the signature that the constructor passes on.
        if isinstance(wants, nodes.Instance) and nodes.MAPPING.name in wants.cls.lineage:
            wants = _IN_CONSTRUCTOR
        if isinstance(gives, nodes.Instance) and gives.cls.name == nodes.OBJECT:
            gives = _IN_CONSTRUCTOR
    resamples = frozenset(_strings(arguments_for(stage, names.RESAMPLES)))
    if kind == names.PATCH:
        return Facts.single(info.name, Patches(wants, gives, _strings(rest), resamples))
    if kind == names.STAGE:
        gives = _ports(gives, info.name)
    knows_ports = kind == names.PROCESSOR or not isinstance(gives, Unknown | nodes.Anything)
    maps = Maps(wants, gives, resamples, collates=info.has_base(names.COLLATOR))
    return Facts.single(info.name, maps, knows_ports=knows_ports)


def _selects(stage: Instance, attributes: Attributes) -> Selects:
    (needs,), method = arguments_for(stage, names.SELECT), method_of(stage.type)
    returns: Schema = nodes.ANYTHING
    if method is not None and isinstance(method.type, types.CallableType):
        needs = method.type.arg_types[1] if _is_omitted(needs) else needs
        returns = schema_of(method.type.ret_type, attributes=attributes)
    resamples = frozenset(_strings(arguments_for(stage, names.RESAMPLES)))
    return Selects(schema_of(needs, stage.type.defn.type_vars, attributes), resamples, returns)


def _plain_collator(info: TypeInfo, method: FuncDef | None) -> Contract | None:
    """A collator without type arguments stacks every key, or is untyped if it is written for plain dicts."""
    definer = info.get_containing_type_info("__call__")
    if definer is not None and definer.fullname == names.COLLATOR:
        return Gathers((effects.Stacks(None, None),))
    if method is None or not isinstance(method.type, types.CallableType):
        return None
    samples, batch = schema_of(method.type.arg_types[1]), schema_of(method.type.ret_type)
    sample = samples.args[0] if isinstance(samples, nodes.Instance) and samples.args else None
    return (
        Untyped()
        if _is_plain_dict(sample) and (_is_plain_dict(batch) or is_unannotated(method.type.ret_type))
        else None
    )


def _is_plain_dict(schema: Schema | None) -> bool:
    return isinstance(schema, nodes.Instance) and schema.cls.name in (
        nodes.DICT.name,
        "collections.abc.MutableMapping",
    )


def _element_of(container: Type) -> Type:
    proper = get_proper_type(container)
    is_list = isinstance(proper, Instance) and proper.type.fullname == nodes.LIST.name
    return (
        proper.args[0]
        if is_list and isinstance(proper, Instance)
        else types.AnyType(types.TypeOfAny.special_form)
    )


def _ports(result: Schema, stage: str) -> Schema:
    if not isinstance(result, Record):
        return Unknown(f"the outputs of {stage} are not declared")
    streams = {
        key: value.args[0] if isinstance(value, nodes.Instance) and value.args else nodes.ANYTHING
        for key, value in result.fields.items()
    }
    return Record(streams, ports=True)


def without_shapes(facts: Facts) -> Facts:
    """For a type that mypy may have made of several stages', keeping one's shapes and the keys of all."""

    def vague(schema: Schema) -> Schema:
        if isinstance(schema, Record) and not schema.name and not schema.ports:
            schema = replace(schema, open=True)
        return (
            nodes.Array(schema.cls) if isinstance(schema, nodes.Array) else nodes.map_children(schema, vague)
        )

    if not isinstance(contract := facts.contract, Maps):
        return facts
    contract = replace(contract, wants=vague(contract.wants), gives=vague(contract.gives))
    return Facts.single(facts.name, contract, knows_ports=facts.knows_ports)


def _literals(typ: Type) -> tuple[object, ...]:
    return tuple(map(value_in, types.flatten_nested_unions([typ])))


def _strings(literals: Sequence[Type]) -> tuple[str, ...]:
    return tuple(value for typ in literals for value in _literals(typ) if isinstance(value, str))


def declarations_of(stage: Instance) -> tuple[Declaration, ...]:
    """The effects of a key stage or a key collator. One of a third party's own is `Obscured`."""
    markers = (*arguments_for(stage, names.KEY_STAGE), *arguments_for(stage, names.KEY_COLLATOR))
    return tuple(
        Declaration(_EFFECTS.get(marker.type.fullname, Obscured), tuple(map(_argument, marker.args)))
        if isinstance(marker, Instance)
        else Declaration(Obscured, ())
        for marker in map(get_proper_type, markers)
    )


def effects_of(declarations: Sequence[Declaration], value_of: ValueOf) -> tuple[Effect, ...]:
    return tuple(_effect(each, value_of) for each in declarations)


def _effect(declaration: Declaration, value_of: ValueOf) -> Effect:
    # An effect of a third party's own is code, which the plugin does not run. The build refuses a wrong one.
    if declaration.kind is not Obscured:
        with suppress(InvalidTypeSignatureError):
            return declaration.bind(value_of)
    return Obscured(effects.Drops)


def _argument(typ: Type) -> Argument:
    proper = get_proper_type(typ)
    marker = proper.type.fullname if isinstance(proper, Instance) else None
    parts = proper.args if marker in (names.CONST, names.DEFAULT) and isinstance(proper, Instance) else (typ,)
    values = [each[0] if len(each) == 1 else each for each in map(_literals, parts)]
    if marker == names.CONST:
        return Argument(None, values[0])
    return Argument(values[0], *values[1:]) if isinstance(values[0], str) else Argument(None)
