"""`>>` beside a value of type `Any`, such as `make() >> model`, about which mypy asks no plugin."""

from mypy import nodes
from mypy.nodes import Expression
from mypy.plugin import FunctionContext, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Instance, Type, get_proper_type

from typedflow.mypy.internals import probe_operand
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.memory.variables import variable_of
from typedflow.mypy.site import Site
from typedflow.mypy.statements import statements
from typedflow.mypy.translate.declarations import stage_type
from typedflow.mypy.translate.models import is_model
from typedflow.mypy.translate.stages import recall
from typedflow.mypy.unverified import (
    AFTER_ANY,
    BEFORE_ANY,
    is_any,
    report_untyped_operands,
    report_unverified,
)
from typedflow.schema.contracts import Untyped
from typedflow.schema.nodes import OBJECT


def gives_any(function: nodes.SymbolNode | None) -> bool:
    if not isinstance(function, nodes.FuncDef | nodes.Decorator):
        return False
    signature = get_proper_type(function.type)
    return is_any(signature.ret_type) if isinstance(signature, CallableType) else signature is None


def make_model(ctx: FunctionContext, site: Site) -> Type:
    model = get_proper_type(ctx.default_return_type)
    if isinstance(model, Instance) and isinstance(ctx.context, Expression):
        report_untyped_operands(Facts.single(model.type.name, Untyped()), ctx.context, site)
    return ctx.default_return_type


def make_any(ctx: FunctionContext | MethodContext, site: Site) -> Type:
    """A call that gives `Any`: an operand itself, or the value of a variable that later is one."""
    call, variables = ctx.context, site.variables
    if not (isinstance(call, Expression) and is_any(ctx.default_return_type)):
        return ctx.default_return_type
    _report(call, site)
    if holders := set(map(variable_of, variables.targets_of(call))):
        for operand in variables.operands:
            if variable_of(operand) in holders:
                _probe(operand, call, site)
    return ctx.default_return_type


def _probe(operand: Expression, call: Expression, site: Site) -> None:
    around = [
        place
        for place in statements(site.checker.tree.defs)
        if place.statement.line <= operand.line <= (place.statement.end_line or operand.line)
        and operand in get_subexpressions(place.statement)
    ]
    # The block of the call is being walked, so only what comes later in it may move.
    if around and around[-1].statement.line > call.line:
        probe_operand(around[-1], operand, site.instance("builtins.function"))


def check_variable(ctx: FunctionContext, site: Site) -> Type:
    for operand in site.variables.operands:
        is_meant = (operand.line, operand.column) == (ctx.context.line, ctx.context.column)
        if is_meant and isinstance(operand, nodes.RefExpr) and is_any(site.type_of(operand)):
            _report(operand, site)
    return ctx.default_return_type


def _report(untyped: Expression, site: Site) -> None:
    """List an operand of type `Any`, but only beside a stage or a model: `>>` also shifts numbers."""
    leader = site.variables.leader_of(untyped)
    if isinstance(leader, nodes.RefExpr) and (facts := _stage_or_model(leader, site)):
        report_unverified(facts.parts[-1].name, [BEFORE_ANY], untyped, site)
    chain = untyped
    while follower := site.variables.follower_of(chain):
        if facts := _stage_or_model(follower, site):
            report_unverified(facts.parts[0].name, [AFTER_ANY], untyped, site)
            return
        chain = site.variables.shift_after(chain)


def _stage_or_model(operand: Expression, site: Site) -> Facts | None:
    typ = site.type_of(operand, site.instance(OBJECT))
    return recall(operand, typ, site) if stage_type(typ) or is_model(typ) else None
