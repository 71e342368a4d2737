"""Calls that make a single stage: its class, `source`, `@stage` and `.named`."""

from dataclasses import replace

from mypy import types
from mypy.erasetype import erase_typevars
from mypy.nodes import (
    ARG_NAMED,
    ARG_POS,
    CallExpr,
    Context,
    DictExpr,
    Expression,
    IndexExpr,
    MemberExpr,
    TempNode,
    TypeInfo,
)
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Instance, Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.declarations import as_stage, declared_by, with_signature
from typedflow.mypy.hints import hinted_schema, hinted_type
from typedflow.mypy.literals import UNSEEN, value_of
from typedflow.mypy.memory import recall, remember
from typedflow.mypy.restoration import ANY
from typedflow.mypy.seen import Seen
from typedflow.mypy.signatures import initializer_of
from typedflow.mypy.site import Site
from typedflow.mypy.translation import schema_of
from typedflow.schema.contracts import Edits, Gathers, Maps
from typedflow.schema.edges import Step, trace
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import ANYTHING, Record, Schema, Unknown


class Call:
    """The arguments of a call, by the names of their parameters."""

    def __init__(self, ctx: FunctionContext, site: Site) -> None:
        self._site = site
        given = zip(ctx.callee_arg_names, ctx.args, ctx.arg_kinds, strict=True)
        self._given = {name: (args, kinds) for name, args, kinds in given}
        # A stage keeps an argument under its parameter's name, where it can be changed.
        self.edited = site.bindings.edited_attributes(ctx.context)
        self.has_type_arguments = isinstance(ctx.context, CallExpr) and isinstance(
            ctx.context.callee, IndexExpr
        )

    def passes(self, parameter: str) -> bool:
        return bool(self._given.get(parameter, ((), ()))[0])

    def expression(self, parameter: str) -> Expression | None:
        """None if it is not passed, or is among unpacked arguments."""
        args, kinds = self._given.get(parameter, ([], []))
        return args[0] if kinds in ([ARG_POS], [ARG_NAMED]) else None

    def value(self, parameter: str, default: object = UNSEEN) -> object:
        if parameter in self.edited:
            return UNSEEN
        if (expression := self.expression(parameter)) is not None:
            return value_of(expression, self._site)
        return default if parameter in self._given and not self.passes(parameter) else UNSEEN

    def schema(self, parameter: str) -> Schema:
        """Of an argument that is an annotation."""
        hint = self.expression(parameter)
        return hinted_schema(hint, self._site) if hint else ANYTHING

    def name(self, default: str, parameter: str = "name") -> tuple[str, bool]:
        """The stage's name, and whether that is certain."""
        name = self.value(parameter, None) if parameter in self._given else None
        return name if isinstance(name, str) else default, name is not UNSEEN


def construct(ctx: FunctionContext, site: Site) -> Type:
    stage = as_stage(ctx.default_return_type)
    if stage is None:
        return ctx.default_return_type
    info, call = stage.type, Call(ctx, site)
    initializer = initializer_of(info)
    seen = declared_by(stage, call.value) if _keeps_arguments(info) else declared_by(stage)
    if initializer.fullname == names.PARTITION:
        seen = _partition(call)
    elif initializer.fullname == names.STAGE:
        seen = _with_signature(seen, info, call, site)
    name, is_literal = call.name(info.name)
    is_ours = initializer.fullname.startswith("typedflow.")
    knows_name = (
        is_literal
        and is_ours
        and all("name" not in base.names for base in info.mro if base.fullname != names.STAGE)
    )
    seen = replace(seen, parts=(Step(name, seen.contract),), knows_name=knows_name)
    return remember(_on_its_own(seen, ctx.context, site), stage, ctx.context, site)


def _on_its_own(seen: Seen, at: Context, site: Site) -> Seen:
    """Some effects are wrong whatever comes in, such as two keys renamed to one."""
    try:
        if isinstance(seen.contract, Edits | Gathers):
            trace(seen.step)
    except WiringError as error:
        site.report_error(error, at)
        return Seen.broken(seen.name)
    return seen


def _keeps_arguments(info: TypeInfo) -> bool:
    """A subclass's `__init__` may hand other keys to the class that declares the effects."""
    markers = (names.KEY_STAGE, names.KEY_COLLATOR)
    declarer = next(
        (each for each in info.mro if any(base.type.fullname in markers for base in each.bases)), info
    )
    initializer = initializer_of(info)
    return initializer in declarer.mro or initializer.names["__init__"].plugin_generated


def _partition(call: Call) -> Seen:
    item, ports = call.schema("type_"), call.value("partition_names")
    if isinstance(ports, tuple) and all(isinstance(port, str) for port in ports):
        return Seen.single("", Maps(item, Record(dict.fromkeys(ports, item), ports=True)))
    return Seen.single(
        "", Maps(item, Unknown("the names of the partitions are not literals")), knows_ports=False
    )


def _with_signature(seen: Seen, info: TypeInfo, call: Call, site: Site) -> Seen:
    wants, gives = (
        call.schema(parameter) if call.passes(parameter) else None
        for parameter in ("input_type", "output_type")
    )
    output = call.expression("output_type")
    gives_dict = output is not None and isinstance(site.origin_of(output), DictExpr)
    return with_signature(seen, info, wants, gives, gives_dict)


def source(ctx: FunctionContext, site: Site) -> Type:
    stage = as_stage(ctx.default_return_type)
    if stage is None or ctx.arg_kinds[0] != [ARG_POS]:
        return ctx.default_return_type
    declared = hinted_type(ctx.args[0][0], site) or stage.args[0]
    name, knows_name = Call(ctx, site).name("source")
    seen = Seen.single(name, Maps(schema_of(declared), schema_of(declared)), knows_name)
    replaced = site.bindings.is_replaced_later(ctx.context)
    return remember(
        seen, stage.copy_modified(args=[declared, ANY if replaced else declared]), ctx.context, site
    )


def decorate(ctx: FunctionContext, site: Site) -> Type:
    stage = as_stage(ctx.default_return_type)
    function = get_proper_type(ctx.arg_types[0][0]) if ctx.arg_types[0] else None
    if stage is None or not isinstance(function, types.CallableType) or not function.arg_types:
        return ctx.default_return_type
    ends = [function.arg_types[0], function.ret_type]
    wants, gives = (schema_of(end, function.variables) for end in ends)
    name = (function.name or "stage").partition(" of ")[0]
    own_variables = {variable.id for variable in function.variables}
    stage = stage.copy_modified(args=[erase_typevars(end, own_variables) for end in ends])
    owner = name if isinstance(ctx.args[0][0], TempNode) else None
    return remember(Seen.single(name, Maps(wants, gives), owner is not None), stage, ctx.context, site, owner)


def receiver_of(ctx: MethodContext) -> Expression | None:
    callee = ctx.context.callee if isinstance(ctx.context, CallExpr) else None
    return callee.expr if isinstance(callee, MemberExpr) else None


def named(ctx: MethodContext, site: Site) -> Type:
    stage, receiver = get_proper_type(ctx.default_return_type), receiver_of(ctx)
    seen = recall(receiver, ctx.type, site)
    if seen is None or not isinstance(stage, Instance) or not ctx.args[0] or site.is_union(receiver):
        return stage
    name = value_of(ctx.args[0][0], site)
    step = Step(name if isinstance(name, str) else seen.name, seen.contract)
    return remember(
        replace(seen, parts=(step,), knows_name=isinstance(name, str), end=None), stage, ctx.context, site
    )
