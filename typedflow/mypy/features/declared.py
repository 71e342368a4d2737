"""Stages and pipelines that contradict their declared dtypes or shapes, which mypy cannot tell apart."""

from mypy import nodes
from mypy.nodes import Context, Expression, FuncDef, TypeInfo
from mypy.plugin import FunctionContext
from mypy.server.deps import get_type_triggers
from mypy.server.trigger import make_trigger
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, Type
from mypy.types_utils import remove_optional
from mypy.typevars import fill_typevars

from typedflow.mypy import codes, names
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.declarations import arguments_for, declared_by, kind_of, method_of, stage_type
from typedflow.mypy.translate.initializers import SIGNATURE_MEMBER, initializer_of, signature_of
from typedflow.mypy.translate.stages import recall
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Step, connect
from typedflow.schema.errors import WiringError
from typedflow.schema.fit import fit
from typedflow.schema.nodes import ANYTHING, Record

_DECLARED_INPUT = "the declared input"
_DECLARED_OUTPUT = "the declared output"


def check_statement(ctx: FunctionContext, site: Site) -> Type:
    statement = site.variables.assignments_and_returns.get((ctx.context.line, ctx.context.column))
    if isinstance(statement, nodes.AssignmentStmt) and statement.type:
        _check_value(statement.rvalue, statement.type, site)
    elif isinstance(statement, nodes.ReturnStmt) and statement.expr:
        function, returns = site.checker.scope.current_function(), site.checker.return_types[-1]
        if function and function.is_coroutine and not function.is_generator:
            returns = site.checker.get_coroutine_return_type(returns)
        _check_value(statement.expr, returns, site)
    return ctx.default_return_type


def _check_value(value: Expression, annotation: Type, site: Site) -> None:
    declared = stage_type(remove_optional(annotation))
    if declared is None or declared.type.fullname not in names.KINDS:
        return
    if isinstance(value, nodes.ConditionalExpr):
        _check_value(value.if_expr, annotation, site)
        _check_value(value.else_expr, annotation, site)
        return
    typ = site.type_of(value, annotation)
    # What is no subtype, mypy reports by itself.
    if stage_type(typ) and is_subtype(typ, declared) and (facts := recall(value, typ, site)):
        check_declared(facts, declared, value, site)


def check_declared(facts: Facts, declared: Instance, at: Context, site: Site) -> None:
    """The stage must take the declared input, and what it makes of that must fit the declared output."""
    promised = declared_by(declared).contract
    if not isinstance(promised, Maps) or facts.is_broken:
        return
    try:
        output = connect(promised.wants, _DECLARED_INPUT, facts.step).output
        if (promised.ports is None) == (facts.contract.ports is None):
            connect(output, facts.name, Step(_DECLARED_OUTPUT, Maps(promised.gives, ANYTHING)))
    except WiringError as error:
        site.report_error(error, at)


def check_class(ctx: FunctionContext, site: Site) -> Type:
    info = site.checker.scope.active_class()
    stage = fill_typevars(info) if info and info.has_base(names.STAGE) else None
    if isinstance(stage, Instance):
        _track_declarations(stage.type, site)
        method = method_of(stage.type)
        if method is not None and method.info is stage.type and isinstance(method.type, CallableType):
            site.add_dependency(make_trigger(method.fullname), site.checker.tscope.current_target())
            _compare(stage, method, method.type, site)
    return ctx.default_return_type


def _track_declarations(info: TypeInfo, site: Site) -> None:
    """To the daemon, a class has not changed when its signature or a TypedDict that it declares has."""
    if site.checker.options.fine_grained_incremental or site.checker.options.cache_fine_grained:
        declared = [*info.bases, *filter(None, signature_of(info))]
        member = make_trigger(f"{initializer_of(info).fullname}.{SIGNATURE_MEMBER}")
        for trigger in (member, *(each for typ in declared for each in get_type_triggers(typ, False))):
            site.add_dependency(trigger, make_trigger(info.fullname))


def _compare(stage: Instance, method: FuncDef, signature: CallableType, site: Site) -> None:
    kind, _ = kind_of(stage.type)
    takes, gives, *_ = arguments_for(stage, names.STAGE if kind == names.PIPELINE else kind)
    if not is_subtype(takes, signature.arg_types[1]) or not is_subtype(signature.ret_type, gives):
        # mypy reports this override by itself.
        return
    variables = [*stage.type.defn.type_vars, *signature.variables]
    declared_input, declared_output, parameter, result = (
        schema_of(typ, variables) for typ in (takes, gives, signature.arg_types[1], signature.ret_type)
    )
    name, where = stage.type.name, f"{stage.type.name}.{method.name}"
    try:
        output = connect(declared_input, f"the input of {name}", Step(where, Maps(parameter, result))).output
        connect(output, where, Step(f"the output of {name}", Maps(declared_output, ANYTHING)))
        # An input and an output share their axis names, which a vaguer parameter would not bind.
        if fit(parameter, declared_input).outcome == "fits" and not stage.type.has_base(names.RESAMPLES):
            promised = Record({"input": declared_input, "output": declared_output})
            both = Record({"input": declared_input, "output": output})
            connect(both, where, Step(name, Maps(promised, ANYTHING)))
    except WiringError as error:
        site.report(str(error), method, codes.SIGNATURE)
