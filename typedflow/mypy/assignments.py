"""A pipeline that is assigned or returned as one with other dtypes or shapes."""

from mypy import nodes
from mypy.nodes import Context, Expression
from mypy.plugin import FunctionContext
from mypy.subtypes import is_subtype
from mypy.types import Instance, Type
from mypy.types_utils import remove_optional

from typedflow.mypy import names
from typedflow.mypy.declarations import as_stage, declared_by
from typedflow.mypy.memory import recall
from typedflow.mypy.seen import Seen
from typedflow.mypy.site import Site
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Step, connect
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import ANYTHING

_DECLARED_INPUT = "the declared input"
_DECLARED_OUTPUT = "the declared output"


def check_statement(ctx: FunctionContext, site: Site) -> Type:
    statement = site.bindings.assignments_and_returns.get((ctx.context.line, ctx.context.column))
    if isinstance(statement, nodes.AssignmentStmt) and statement.type:
        _check_value(statement.rvalue, statement.type, site)
    elif isinstance(statement, nodes.ReturnStmt) and statement.expr:
        function, returns = site.checker.scope.current_function(), site.checker.return_types[-1]
        if function and function.is_coroutine and not function.is_generator:
            returns = site.checker.get_coroutine_return_type(returns)
        _check_value(statement.expr, returns, site)
    return ctx.default_return_type


def _check_value(value: Expression, annotation: Type, site: Site) -> None:
    declared = as_stage(remove_optional(annotation))
    if declared is None or declared.type.fullname not in names.KINDS:
        return
    if isinstance(value, nodes.ConditionalExpr):
        _check_value(value.if_expr, annotation, site)
        _check_value(value.else_expr, annotation, site)
        return
    typ = site.type_of(value, annotation)
    # What is no subtype, mypy reports by itself.
    if as_stage(typ) and is_subtype(typ, declared) and (seen := recall(value, typ, site)):
        check_declared(seen, declared, value, site)


def check_declared(seen: Seen, declared: Instance, at: Context, site: Site) -> None:
    """The stage must take the declared input, and what it makes of that must fit the declared output."""
    promised = declared_by(declared).contract
    if not isinstance(promised, Maps) or seen.is_broken:
        return
    try:
        output = connect(promised.wants, _DECLARED_INPUT, seen.step).output
        if (promised.ports is None) == (seen.contract.ports is None):
            connect(output, seen.name, Step(_DECLARED_OUTPUT, Maps(promised.gives, ANYTHING)))
    except WiringError as error:
        site.report_error(error, at)
