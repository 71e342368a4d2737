"""Stages and pipelines that contradict their declared dtypes or shapes, which mypy cannot tell apart."""

from dataclasses import replace

from mypy import nodes
from mypy.nodes import Context, Expression, FuncDef, TypeInfo
from mypy.plugin import FunctionContext
from mypy.server.trigger import make_trigger
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, NoneType, ProperType, Type, get_proper_type
from mypy.types_utils import remove_optional
from mypy.typevars import fill_typevars

from typedflow.mypy import codes, names
from typedflow.mypy.internals import excuse_override
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.attributes import ATTRIBUTES_MEMBER
from typedflow.mypy.translate.declarations import arguments_for, declared_by, kind_of, method_of, stage_type
from typedflow.mypy.translate.initializers import SIGNATURE_MEMBER, initializer_of, signature_of
from typedflow.mypy.translate.outputs import PipelineOutput, items_of
from typedflow.mypy.translate.stages import recall
from typedflow.mypy.translate.to_schema import says_more, schema_of
from typedflow.mypy.unverified import report_edges, report_unfed, report_unverified
from typedflow.schema.contracts import Maps, Patches
from typedflow.schema.edges import Slot, connect
from typedflow.schema.errors import WiringError
from typedflow.schema.fit import fit
from typedflow.schema.nodes import ANYTHING, LIST, Record, Schema, Unknown

_DECLARED_INPUT = "the declared input"
_DECLARED_OUTPUT = "the declared output"


def check_statement(ctx: FunctionContext, site: Site) -> Type:
    statement = site.variables.assignments_and_returns.get((ctx.context.line, ctx.context.column))
    if isinstance(statement, nodes.AssignmentStmt) and statement.type:
        check_value(statement.rvalue, statement.type, site)
    elif isinstance(statement, nodes.ReturnStmt) and statement.expr:
        function, returns = site.checker.scope.current_function(), site.checker.return_types[-1]
        if function and function.is_coroutine and not function.is_generator:
            returns = site.checker.get_coroutine_return_type(returns)
        check_value(statement.expr, returns, site)
    return ctx.default_return_type


def check_value(value: Expression, annotation: Type, site: Site) -> None:
    """A pipeline, a container of them or a loader, against what it is assigned, returned or passed as."""
    wanted = get_proper_type(remove_optional(annotation))
    if (
        isinstance(wanted, Instance)
        and wanted.type.fullname == names.LOADER
        and (batch := items_of(value, site))
    ):
        fit_output(batch, "the declared batch", schema_of(wanted.args[0]), value, site)
    element = _element_of(wanted)
    if element is None and _promise_of(wanted) is None:
        return
    if isinstance(value, nodes.ConditionalExpr):
        check_value(value.if_expr, annotation, site)
        check_value(value.else_expr, annotation, site)
    elif element is not None:
        _check_elements(value, wanted, element, site)
    else:
        typ = site.type_of(value, annotation)
        # What is no subtype, mypy reports by itself.
        if stage_type(typ) and is_subtype(typ, annotation) and (facts := recall(value, typ, site)):
            check_declared(facts, wanted, value, site)


def fit_output(output: PipelineOutput, consumer: str, wanted: Schema, at: Context, site: Site) -> bool:
    """Report on a record that comes straight from a pipeline; say whether there is a verdict either way."""
    try:
        edge = connect(output.record, output.pipeline, Slot(consumer, Maps(wanted, ANYTHING)))
    except WiringError as error:
        site.report_error(error, at)
        return True
    report_unfed([edge], [], at, site)
    if edge.unverified:
        report_unverified(f"{output.pipeline} -> {consumer}", edge.unverified, at, site)
    return not edge.unverified and not edge.inherited


def _promise_of(declared: ProperType) -> Maps | Patches | None:
    if isinstance(declared, CallableType) and declared.arg_kinds == [nodes.ARG_POS]:
        return Maps(schema_of(declared.arg_types[0]), schema_of(declared.ret_type))
    stage = stage_type(declared)
    contract = declared_by(stage).contract if stage and stage.type.fullname in names.KINDS else None
    return contract if isinstance(contract, Maps | Patches) else None


def _element_of(container: ProperType) -> Type | None:
    """The kind of stage that a list, a tuple or a dict is declared to hold."""
    is_standard = isinstance(container, Instance) and container.type.module_name in ("builtins", "typing")
    element = (
        container.args[-1] if isinstance(container, Instance) and is_standard and container.args else None
    )
    return element if element and stage_type(element) and says_more(element) else None


def _check_elements(value: Expression, wanted: ProperType, element: Type, site: Site) -> None:
    match origin := site.origin_of(value):
        case nodes.ListExpr() | nodes.TupleExpr() | nodes.SetExpr():
            items = [
                (item.expr, True) if isinstance(item, nodes.StarExpr) else (item, False)
                for item in origin.items
            ]
        case nodes.DictExpr():
            items = [(item, key is None) for key, item in origin.items]
        case _:
            # An inferred element type has the shapes of just one of the elements.
            variable = origin.node if isinstance(origin, nodes.RefExpr) else None
            is_inferred = isinstance(variable, nodes.Var) and variable.is_inferred
            own = get_proper_type(site.type_of(value))
            held = None if is_inferred else stage_type(_element_of(own))
            if held is not None:
                check_declared(declared_by(held), get_proper_type(element), value, site)
            elif not isinstance(own, NoneType):
                report_unverified("the declared stages", ["they are not written out here"], value, site)
            return
    for item, is_unpacked in items:
        check_value(item, wanted if is_unpacked else element, site)


def check_declared(facts: Facts, declared: ProperType, at: Context, site: Site) -> None:
    """The stage must take the declared input, and what it makes of that must fit the declared output."""
    promised = declared_by(declared).contract if isinstance(declared, Instance) else _promise_of(declared)
    if not isinstance(promised, Maps | Patches) or facts.is_broken:
        return
    takes, gives = promised.takes, promised.gives if isinstance(promised, Maps) else _patched(promised)
    try:
        edges = [connect(takes, _DECLARED_INPUT, facts.slot)]
        if (promised.ports is None) == (facts.contract.ports is None):
            edges.append(connect(edges[0].output, facts.name, Slot(_DECLARED_OUTPUT, Maps(gives, ANYTHING))))
    except WiringError as error:
        site.report_error(error, at)
        return
    # Where `Any` is declared, nothing was asked.
    if takes != ANYTHING and not isinstance(takes, Unknown) and not isinstance(gives, Unknown):
        report_edges(edges[:1], facts, at, site)
        report_edges(edges[1:], Facts.single(_DECLARED_OUTPUT, Maps(gives, ANYTHING)), at, site)


def _patched(patch: Patches) -> Schema:
    """What a patch promises of the keys that it names."""
    if not isinstance(patch.needs, Record) or not isinstance(patch.adds, Record):
        return patch.adds
    after = patch.needs.edited(patch.adds.fields, dict.fromkeys(patch.drops, "dropped"))
    return replace(after, optional=after.optional | patch.adds.optional)


def check_class(ctx: FunctionContext, site: Site) -> Type:
    info = site.checker.scope.active_class()
    stage = fill_typevars(info) if info and info.has_base(names.STAGE) else None
    if isinstance(stage, Instance):
        _track_declarations(stage.type, site)
        method = method_of(stage.type)
        if method is not None and method.info is stage.type and isinstance(method.type, CallableType):
            site.depend_on(method.fullname)
            _compare(stage, method, _taking_any_sequence(stage, method, method.type, site), site)
    return ctx.default_return_type


def _taking_any_sequence(
    stage: Instance, method: FuncDef, signature: CallableType, site: Site
) -> CallableType:
    """Samples come in a list, so a collator may ask for one, though its base takes any sequence."""
    owner, samples, *others = signature.arg_types
    listed = get_proper_type(samples)
    if not stage.type.has_base(names.COLLATOR):
        return signature
    if not isinstance(listed, Instance) or listed.type.fullname != LIST.name:
        excuse_override(site.checker, method, False)
        return signature
    sequence = site.instance("typing.Sequence", *listed.args)
    takes, gives = arguments_for(stage, names.PROCESSOR)
    fits = is_subtype(takes, sequence) and is_subtype(signature.ret_type, gives)
    excuse_override(site.checker, method, fits and signature.min_args <= 2)
    return signature.copy_modified(arg_types=[owner, sequence, *others])


def _track_declarations(info: TypeInfo, site: Site) -> None:
    """To the daemon, a class has not changed when its signature or a TypedDict that it declares has."""
    if site.checker.options.fine_grained_incremental or site.checker.options.cache_fine_grained:
        from mypy.server.deps import get_type_triggers

        declared = [*info.bases, *filter(None, signature_of(info))]
        hidden = [
            f"{initializer_of(info).fullname}.{SIGNATURE_MEMBER}",
            *(f"{base.fullname}.{ATTRIBUTES_MEMBER}" for base in info.mro),
        ]
        for trigger in (
            *map(make_trigger, hidden),
            *(each for typ in declared for each in get_type_triggers(typ, False)),
        ):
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
        output = connect(declared_input, f"the input of {name}", Slot(where, Maps(parameter, result))).output
        connect(output, where, Slot(f"the output of {name}", Maps(declared_output, ANYTHING)))
        # An input and an output share their axis names, which a vaguer parameter would not bind.
        if fit(parameter, declared_input).outcome == "fits" and not stage.type.has_base(names.RESAMPLES):
            promised = Record({"input": declared_input, "output": declared_output})
            both = Record({"input": declared_input, "output": output})
            connect(both, where, Slot(name, Maps(promised, ANYTHING)))
    except WiringError as error:
        site.report(str(error), method, codes.SIGNATURE)
