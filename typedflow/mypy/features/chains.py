"""`>>` and `.expect`."""

from dataclasses import replace
from typing import NamedTuple

from mypy import types
from mypy.nodes import Context, Expression, LambdaExpr, OperatorAssignmentStmt, OpExpr
from mypy.plugin import MethodContext, MethodSigContext
from mypy.types import CallableType, Type, get_proper_type

from typedflow.mypy import codes, names
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import annotation_type, receiver_of
from typedflow.mypy.translate.declarations import arguments_for, not_a_stage, stage_type
from typedflow.mypy.translate.from_schema import ANY
from typedflow.mypy.translate.models import forward_of, is_model
from typedflow.mypy.translate.stages import inferred, recall, remember
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.mypy.unverified import awaits_source, report_edges, report_unfed
from typedflow.schema.composites import ChainEnd
from typedflow.schema.contracts import Maps, Untyped
from typedflow.schema.edges import Slot
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import ANYTHING, OBJECT


class _Operand(NamedTuple):
    expression: Expression | None
    type: Type


def relax(ctx: MethodSigContext, site: Site) -> CallableType:
    """Let any stage through the signature of `>>`, so that the fit rule alone decides."""
    signature = ctx.default_signature
    if len(signature.arg_types) != 1 or not ctx.args[0]:
        return signature
    operand, formal = site.rough_type_of(ctx.args[0][0]), get_proper_type(signature.arg_types[0])
    if _is_generic_code(ctx.type, operand):
        return signature
    if all(map(stage_type, types.flatten_nested_unions([operand]))):
        # One overload is enough; the others are made to take nothing.
        if isinstance(formal, types.Instance) and formal.type.fullname in (names.FORK, OBJECT):
            return signature.copy_modified(arg_types=[site.instance(OBJECT)], ret_type=ANY, variables=[])
        return signature.copy_modified(arg_types=[], arg_kinds=[], arg_names=[])
    takes_record = isinstance(formal, CallableType) and isinstance(
        get_proper_type(formal.arg_types[0]), types.TypedDictType
    )
    if takes_record and isinstance(formal, CallableType) and not isinstance(ctx.args[0][0], LambdaExpr):
        # An untyped processor asks for a dict, which to mypy a TypedDict is not.
        return signature.copy_modified(arg_types=[formal.copy_modified(arg_types=[ANY])])
    return signature


def _is_generic_code(*operands: Type) -> bool:
    """Inside a generic function, mypy follows the type variables better than a schema can."""
    stages = filter(None, map(stage_type, operands))
    return any(stage.type.fullname in names.KINDS and types.has_type_vars(stage) for stage in stages)


def shift(ctx: MethodContext, site: Site) -> Type:
    at = ctx.context
    if not ctx.args or not ctx.args[0]:
        return ctx.default_return_type
    left = (
        at.left
        if isinstance(at, OpExpr)
        else at.lvalue
        if isinstance(at, OperatorAssignmentStmt)
        else receiver_of(ctx)
    )
    right = _Operand(at.right if isinstance(at, OpExpr) else ctx.args[0][0], ctx.arg_types[0][0])
    return _join(_Operand(left, ctx.type), right, ctx, site)


def _join(left: _Operand, right: _Operand, ctx: MethodContext, site: Site) -> Type:
    members = [stage_type(each) for each in types.flatten_nested_unions([right.type])]
    first, second = recall(*left, site), recall(*right, site)
    if first is None or _is_generic_code(left.type, right.type) or (second is None and not all(members)):
        return ctx.default_return_type
    blamed = right.expression or ctx.context
    if reason := not_a_stage(right.type):
        site.report(reason, blamed, codes.BY_NAME["typedflow-type"])
        second = Facts.broken("a mistake")
    facts = link(first, second or Facts.single("one of several stages", Untyped()), ctx.context, blamed, site)
    stages = [stage for stage in (stage_type(left.type), *members) if stage]
    if facts.parts[-1].contract.ports is not None or any(
        each and not each.type.has_base(names.PIPELINE) for each in members
    ):
        kind = names.FORK
    elif all(members) and all(stage.type.has_base(names.PATCH) for stage in stages):
        kind = names.PATCH
    elif all(stage.type.has_base(names.PROCESSOR) for stage in stages):
        kind = names.PROCESSOR
    else:
        kind = names.PIPELINE
    declared = _ends(right.type, site)[1]
    if kind == names.PATCH:
        # Its type parameters name only the keys that it touches, so its output is no argument of it.
        patch = site.instance(kind, _ends(left.type, site)[0], ANY, types.UninhabitedType())
        is_union = site.is_union(left.expression) or site.is_union(right.expression)
        return patch if is_union else remember(facts, patch, ctx.context, site)
    if site.is_union(left.expression) or site.is_union(right.expression):
        # This runs once for each member, so no one run may speak for the expression.
        return site.instance(kind, _ends(left.type, site)[0], ANY)
    assert facts.end is not None
    chain = inferred(
        facts,
        site.instance(kind, _ends(left.type, site)[0], ANY),
        facts.end.output,
        declared,
        ctx.context,
        site,
    )
    return (
        chain
        if facts.knows_ports or kind != names.FORK
        else chain.copy_modified(args=[chain.args[0], declared])
    )


def _ends(typ: Type, site: Site) -> tuple[Type, Type]:
    """The input and the output as mypy has them."""
    if (stage := stage_type(typ)) is None:
        model = get_proper_type(typ)
        forward = forward_of(model, site) if isinstance(model, types.Instance) and is_model(model) else None
        return ANY, forward.ret_type if forward else ANY
    # mypy fills the variables of a generic stage with Never when it has nothing to infer them from.
    args = [ANY if isinstance(get_proper_type(arg), types.UninhabitedType) else arg for arg in stage.args]
    stage = stage.copy_modified(args=args)
    first, second = arguments_for(stage, names.PIPELINE) or arguments_for(stage, names.STAGE)
    return first, second


def expect(ctx: MethodContext, site: Site) -> Type:
    result, receiver = stage_type(ctx.default_return_type), receiver_of(ctx)
    first = recall(receiver, ctx.type, site)
    if result is None or first is None or not ctx.args[0]:
        return ctx.default_return_type
    declared = annotation_type(ctx.args[0][0], site) or result.args[1]
    expected = Facts.single(
        "expect", Maps(schema_of(declared), schema_of(declared), passes=True), knows_name=True
    )
    if isinstance(ctx.context, Expression):
        site.operands.append((ctx.context, expected))
    facts = link(first, expected, ctx.context, ctx.args[0][0], site)
    if site.is_union(receiver):
        return result
    assert facts.end is not None
    chain = inferred(facts, result, facts.end.output, declared, ctx.context, site)
    return chain.copy_modified(args=[chain.args[0], declared]) if types.has_type_vars(declared) else chain


def link(left: Facts, right: Facts, expression: Context, blamed: Context, site: Site) -> Facts:
    """Check the edge between two stages, and report on it."""
    end = _end_of(left, blamed, site)
    try:
        extended, edges = end.extended(right.parts)
    except WiringError as error:
        site.report_error(error, blamed)
        return _resumed(right, end)
    report_unfed(edges, [right.slot], blamed, site)
    if not left.is_broken and not (
        site.lists_unverified and awaits_source(left.parts[0].contract, expression, site)
    ):
        report_edges(edges, right, blamed, site)
    parts, knows_name = (*left.parts, *right.parts), left.knows_name and right.knows_name
    return Facts(parts, knows_name, right.knows_ports, left.is_broken or right.is_broken, extended)


def _end_of(facts: Facts, blamed: Context, site: Site) -> ChainEnd:
    try:
        return facts.chain_end()
    except WiringError as error:
        site.report_error(error, blamed)
        return ChainEnd(ANYTHING, Slot(facts.name, Untyped()))


def _resumed(right: Facts, end: ChainEnd) -> Facts:
    """After a mistake, go on from what the refused stage gives by itself, to find later ones too."""
    unknown = Slot("input", Untyped())
    try:
        after, _ = replace(end, output=ANYTHING, last=unknown).extended(right.parts)
    except WiringError:
        return replace(
            Facts.broken(right.name), end=replace(end, output=ANYTHING, last=Slot(right.name, Untyped()))
        )
    return Facts((unknown, *right.parts), knows_ports=right.knows_ports, is_broken=True, end=after)
