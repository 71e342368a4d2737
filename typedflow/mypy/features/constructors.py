"""Calls that make a single stage: its class, `source`, `@stage`, `@computed` and `.named`."""

from dataclasses import replace

from mypy import types
from mypy.erasetype import erase_typevars
from mypy.nodes import ARG_POS, Context, DictExpr, Expression, TempNode, TypeInfo
from mypy.plugin import FunctionContext, MethodContext
from mypy.subtypes import is_subtype
from mypy.types import Instance, Type, get_proper_type

from typedflow.mypy import codes, names
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import Arguments, annotation_type, receiver_of, value_of
from typedflow.mypy.translate.declarations import declared_by, not_a_stage, stage_type, with_signature
from typedflow.mypy.translate.from_schema import ANY
from typedflow.mypy.translate.initializers import initializer_of
from typedflow.mypy.translate.stages import recall, remember
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.schema.contracts import Edits, Gathers, Maps, Patches, Untyped, samples_of
from typedflow.schema.edges import Slot, trace
from typedflow.schema.effects import Drops
from typedflow.schema.effects.base import Obscured
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import Record, Unknown

# No real function's name starts so.
KEYED_DECORATOR = "typedflow computed "
_UNSEEN_PARTITIONS = "the argument `partition_names` is not a literal. Write it out, or as a `Final` tuple"
_ITS_NAME = "<the name of the function>"


def construct(ctx: FunctionContext, site: Site) -> Type:
    stage = stage_type(ctx.default_return_type)
    if stage is None:
        return ctx.default_return_type
    info, call = stage.type, Arguments(ctx, site)
    initializer = initializer_of(info)
    facts = declared_by(stage, call.value) if keeps_arguments(info) else declared_by(stage)
    if initializer.fullname == names.PARTITION:
        facts = _partition(call)
    elif initializer.fullname == names.WHEN:
        facts = _conditional(call, site)
    elif initializer.fullname == names.AERO and call.passes("sample") and call.passes("batch"):
        facts = Facts.single("", Maps(samples_of(call.schema("sample")), call.schema("batch"), collates=True))
    elif initializer.fullname == names.STAGE:
        facts = _with_signature(facts, info, call, site)
    name, is_literal = call.name(info.name)
    is_ours = initializer.fullname.startswith("typedflow.")
    knows_name = (
        is_literal
        and is_ours
        and all("name" not in base.names for base in info.mro if base.fullname != names.STAGE)
    )
    facts = replace(facts, parts=(Slot(name, facts.contract),), knows_name=knows_name)
    try:
        facts = _on_its_own(facts, ctx.context, site)
    except (AttributeError, TypeError, ValueError):
        # An effect was given a value of the wrong class, which mypy reports by itself.
        if _has_right_classes(ctx, initializer):
            raise
        facts = Facts.broken(name)
    return remember(facts, stage, ctx.context, site)


def _has_right_classes(ctx: FunctionContext, initializer: TypeInfo) -> bool:
    signature = get_proper_type(initializer.names["__init__"].type)
    if not isinstance(signature, types.CallableType):
        return True
    formals = dict(zip(signature.arg_names, signature.arg_types, strict=True))
    given = zip(ctx.callee_arg_names, ctx.arg_types, strict=True)
    return all(
        is_subtype(each, erase_typevars(formals.get(name, ANY)))
        for name, actuals in given
        for each in actuals
    )


def _on_its_own(facts: Facts, at: Context, site: Site) -> Facts:
    """Some effects are wrong whatever comes in, such as two keys renamed to one."""
    # mypy may come by several times.
    earlier = site.made.get(at) if isinstance(at, Expression) else None
    if earlier is not None and earlier.contract == facts.contract:
        return facts
    try:
        if isinstance(facts.contract, Edits | Gathers):
            trace(facts.slot)
    except WiringError as error:
        site.report_error(error, at)
        return Facts.broken(facts.name)
    return facts


def keeps_arguments(info: TypeInfo) -> bool:
    """A subclass's `__init__` may hand other keys to the class that declares the effects."""
    markers = (names.KEY_STAGE, names.KEY_COLLATOR)
    declarer = next(
        (each for each in info.mro if any(base.type.fullname in markers for base in each.bases)), info
    )
    initializer = initializer_of(info)
    is_ours = initializer.fullname.startswith("typedflow.")
    return is_ours or initializer in declarer.mro or initializer.names["__init__"].plugin_generated


def _partition(call: Arguments) -> Facts:
    item, ports = call.schema("type_"), call.value("partition_names")
    if isinstance(ports, tuple) and all(isinstance(port, str) for port in ports):
        return Facts.single("", Maps(item, Record(dict.fromkeys(ports, item), ports=True), passes=True))
    return Facts.single("", Maps(item, Unknown(_UNSEEN_PARTITIONS)), knows_ports=False)


def _conditional(call: Arguments, site: Site) -> Facts:
    from typedflow.schema.conditional import Conditional

    given, holds = call.expression("stage"), call.value("condition")
    if given and (reason := not_a_stage(site.type_of(given))):
        site.report(reason, given, codes.BY_NAME["typedflow-type"])
    inner = recall(given, site.type_of(given), site) if given else None
    inner = inner or Facts.single("an unknown stage", Untyped())
    contract = Conditional((inner.slot,), holds if isinstance(holds, bool) else None)
    return replace(Facts.single("", contract), is_broken=inner.is_broken)


def _with_signature(facts: Facts, info: TypeInfo, call: Arguments, site: Site) -> Facts:
    wants, gives = (
        call.schema(parameter) if call.passes(parameter) else None
        for parameter in ("input_type", "output_type")
    )
    output = call.expression("output_type")
    gives_dict = output is not None and isinstance(site.origin_of(output), DictExpr)
    return with_signature(facts, info, wants, gives, gives_dict)


def source(ctx: FunctionContext, site: Site) -> Type:
    stage = stage_type(ctx.default_return_type)
    if stage is None or ctx.arg_kinds[0] != [ARG_POS]:
        return ctx.default_return_type
    declared = annotation_type(ctx.args[0][0], site) or stage.args[0]
    name, knows_name = Arguments(ctx, site).name("source")
    facts = Facts.single(name, Maps(schema_of(declared), schema_of(declared), passes=True), knows_name)
    replaced = site.variables.is_replaced_later(ctx.context)
    return remember(
        facts, stage.copy_modified(args=[declared, ANY if replaced else declared]), ctx.context, site
    )


def decorate(ctx: FunctionContext, site: Site) -> Type:
    stage = stage_type(ctx.default_return_type)
    function = get_proper_type(ctx.arg_types[0][0]) if ctx.arg_types[0] else None
    if stage is None or not isinstance(function, types.CallableType) or not function.arg_types:
        return ctx.default_return_type
    ends = [function.arg_types[0], function.ret_type]
    wants, gives = (schema_of(end, function.variables) for end in ends)
    name = (function.name or "stage").partition(" of ")[0]
    own_variables = {variable.id for variable in function.variables}
    stage = stage.copy_modified(args=[erase_typevars(end, own_variables) for end in ends])
    owner = name if isinstance(ctx.args[0][0], TempNode) else None
    return remember(
        Facts.single(name, Maps(wants, gives), owner is not None), stage, ctx.context, site, owner
    )


def compute(ctx: FunctionContext, site: Site, key: str = _ITS_NAME) -> Type:
    """`@computed`, and both calls of `@computed("key")`. An empty key is one that is no literal."""
    given = ctx.args[0][0] if ctx.args and ctx.args[0] else None
    result = get_proper_type(ctx.default_return_type)
    if isinstance(result, types.CallableType):
        # mypy asks for the hook of the second call by the name of this type, which so carries the key.
        written = _ITS_NAME if given is None else value_of(given, site)
        return result.with_name(KEYED_DECORATOR + (written if isinstance(written, str) else ""))
    stage, function = stage_type(result), get_proper_type(ctx.arg_types[0][0]) if given else None
    if stage is None or not isinstance(function, types.CallableType):
        return ctx.default_return_type
    name = (function.name or "computed").partition(" of ")[0]
    key = (name if function.name else "") if key == _ITS_NAME else key
    parameters = [each for each in function.formal_arguments() if each.name]
    needs = Record(
        {str(each.name): schema_of(each.typ, function.variables) for each in parameters},
        frozenset(str(each.name) for each in parameters if not each.required),
    )
    value = schema_of(function.ret_type, function.variables)
    contract = Patches(needs, Record({key: value})) if key else Edits((Obscured(Drops, "key"),))
    owner = name if isinstance(given, TempNode) else None
    return remember(Facts.single(name, contract, function.name is not None), stage, ctx.context, site, owner)


def named(ctx: MethodContext, site: Site) -> Type:
    stage, receiver = get_proper_type(ctx.default_return_type), receiver_of(ctx)
    facts = recall(receiver, ctx.type, site)
    if facts is None or not isinstance(stage, Instance) or not ctx.args[0] or site.is_union(receiver):
        return stage
    name = value_of(ctx.args[0][0], site)
    slot = Slot(name if isinstance(name, str) else facts.name, facts.contract)
    return remember(
        replace(facts, parts=(slot,), knows_name=isinstance(name, str), end=None), stage, ctx.context, site
    )
