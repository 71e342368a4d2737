"""The lists of `MultiStagePipeline(...)`, and the batch that they make."""

from dataclasses import replace

from mypy import nodes
from mypy.nodes import Context, Expression
from mypy.plugin import FunctionContext
from mypy.types import Type

from typedflow.mypy import codes, names
from typedflow.mypy.features.declared import check_declared
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import Arguments
from typedflow.mypy.translate.declarations import arguments_for, not_a_stage, stage_type
from typedflow.mypy.translate.from_schema import ANY
from typedflow.mypy.translate.stages import inferred, recall, remember
from typedflow.mypy.unverified import awaits_source, report_edges, report_unfed
from typedflow.schema.composites import Batching, numbered
from typedflow.schema.contracts import Gathers, Maps, Untyped
from typedflow.schema.edges import Slot, trace
from typedflow.schema.effects import Stacks
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import ANYTHING, Schema

_LISTS = (("sample_processors", "preprocessors"), ("collators",), ("batch_processors", "postprocessors"))
_DEFAULT_COLLATOR = Facts.single("DefaultCollator", Gathers((Stacks(None, None),)))
_HIDDEN = Facts.single("a computed list", Untyped())

_Member = tuple[Facts, Context]


def construct(ctx: FunctionContext, site: Site) -> Type:
    """The call of the class, or `super().__init__(...)` in a subclass."""
    call, stage = Arguments(ctx, site), stage_type(ctx.default_return_type)
    before, collators, after = (_listed(call, parameters, ctx.context, site) for parameters in _LISTS)
    lists = before, collators or [(_DEFAULT_COLLATOR, ctx.context)], after
    name, knows_name = call.name(stage.type.name if stage else "MultiStagePipeline")
    members = [member for each in lists for member in each]
    facts, batch = _checked(Slot(name, _contract(lists, _sample(call))), members, ctx.context, site)
    facts = replace(facts, knows_name=knows_name)
    if stage is None or any(parameters[0] in call.edited for parameters in _LISTS):
        return ctx.default_return_type
    if call.has_type_arguments or stage.type.fullname not in names.MULTI_STAGES:
        check_declared(facts, stage, ctx.context, site)
        return remember(facts, stage, ctx.context, site)
    if not call.passes("input_type") and before and isinstance(before[0][0].parts[0].contract, Maps):
        first = stage_type(site.type_of(before[0][1])) if isinstance(before[0][1], Expression) else None
        stage = stage.copy_modified(args=[arguments_for(first, names.STAGE)[0] if first else ANY, ANY])
    return inferred(facts, stage, batch, ANY, ctx.context, site)


def _sample(call: Arguments) -> Schema | None:
    is_given = call.passes("input_type") and not _is_none(call.expression("input_type"))
    return call.schema("input_type") if is_given else None


def _is_none(expression: Expression | None) -> bool:
    return isinstance(expression, nodes.NameExpr) and expression.fullname == "builtins.None"


def _contract(lists: tuple[list[_Member], ...], sample: Schema | None) -> Batching:
    numbering: dict[str, int] = {}
    before, collators, after = (
        tuple(replace(facts.slot, name=numbered([facts.name], numbering)[0]) for facts, _ in members)
        for members in lists
    )
    return Batching(before, collators, after, sample)


def _checked(slot: Slot, members: list[_Member], at: Context, site: Site) -> tuple[Facts, Schema]:
    try:
        edge = trace(slot)
    except WiringError as error:
        site.report_error(error, at if error.wire is None else members[error.wire][1])
        return replace(Facts.broken(slot.name), knows_ports=True), ANYTHING
    for inner, (facts, where) in zip(edge.inner, members, strict=True):
        report_unfed([inner], [facts.slot], where, site)
    is_broken = any(facts.is_broken for facts, _ in members)
    if site.lists_unverified and not is_broken and not awaits_source(slot.contract, at, site):
        for inner, (facts, where) in zip(edge.inner, members, strict=True):
            report_edges([inner], facts, where, site)
    return Facts((slot,), is_broken=is_broken), edge.output


def _listed(call: Arguments, parameters: tuple[str, ...], at: Context, site: Site) -> list[_Member]:
    members: list[_Member] = []
    for parameter in filter(call.passes, parameters):
        given = call.expression(parameter)
        members += [(_HIDDEN, at)] if given is None else _members(given, site)
    return members


def _members(stages: Expression, site: Site) -> list[_Member]:
    match origin := site.origin_of(stages):
        case nodes.ListExpr() | nodes.TupleExpr():
            return [member for item in origin.items for member in _item(item, site)]
        case nodes.OpExpr(op="+"):
            return _members(origin.left, site) + _members(origin.right, site)
    return [] if _is_none(origin) else [(_HIDDEN, stages)]


def _item(item: Expression, site: Site) -> list[_Member]:
    if isinstance(item, nodes.StarExpr):
        return _members(item.expr, site)
    typ = site.type_of(item)
    if reason := not_a_stage(typ):
        site.report(reason, item, codes.BY_NAME["typedflow-type"])
        return [(Facts.broken("a mistake"), item)]
    return [(recall(item, typ, site) or Facts.single("an unknown stage", Untyped()), item)]
