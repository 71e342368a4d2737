"""Values that come straight from a pipeline, such as the variable of `for batch in loader`.

The tags on a value's type cannot be believed, since `x = x[:, :2]` keeps them. So a value is followed back to
the pipeline that gave it, and counts only if nothing can have changed it on the way.
"""

from typing import NamedTuple

from mypy import nodes, types
from mypy.nodes import CallExpr, Context, Expression, FuncItem, RefExpr
from mypy.types import get_proper_type

from typedflow.mypy import names
from typedflow.mypy.memory.variables import Assignment, variable_of
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import value_of
from typedflow.mypy.translate.declarations import arguments_for, stage_type
from typedflow.mypy.translate.models import is_model
from typedflow.mypy.translate.stages import recall
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.mypy.unverified import lacks_source
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import OBJECT, Record

# They give the items of their first argument. The last names suffice, as tqdm has no types.
_PASSING_ON = frozenset({"iter", "list", "islice", "cycle", "tqdm"})
# The position and the name of the parameter that takes the pipeline.
_LOADERS = {names.LOADER: (1, "pipeline"), names.DATA_LOADER: (6, "collate_fn")}


class PipelineOutput(NamedTuple):
    """A pipeline's record, or with `key` one of its values."""

    pipeline: str
    record: Record
    # The expression that gives the record. The rows of two records have nothing in common.
    origin: Expression
    key: str | None = None


def output_in(value: Expression, function: FuncItem | None, site: Site) -> PipelineOutput | None:
    match value:
        case nodes.NameExpr():
            return _variable(value, function, site)
        case nodes.IndexExpr() if (whole := output_in(value.base, function, site)) and whole.key is None:
            key = value_of(value.index, site)
            return whole._replace(key=key) if isinstance(key, str) and key in whole.record.fields else None
        case CallExpr(callee=RefExpr(fullname=names.TO_DEVICE)) if batch := argument_of(value, 0, "batch"):
            return output_in(batch, function, site)
        case CallExpr(callee=RefExpr(fullname="builtins.next"), args=[iterator]):
            item = items_of(iterator, site)
            return item._replace(origin=value) if item else None
        case CallExpr() if (stage := stage_type(site.type_of(value.callee))) and stage.type.has_base(
            names.PROCESSOR
        ):
            return output_of(value.callee, value, site)
    return None


def _variable(reference: nodes.NameExpr, function: FuncItem | None, site: Site) -> PipelineOutput | None:
    if iterable := site.variables.iterable_of(reference):
        return items_of(iterable, site)
    assignment = assigned_to(reference, function, site)
    if assignment is None or (given := assignment.iterable or assignment.value) is None:
        return None
    scope = assignment.place.function
    output = items_of(given, site) if assignment.iterable else output_in(given, scope, site)
    return None if output is None or is_changed(reference, function, site) else output


def assigned_to(reference: Expression, function: FuncItem | None, site: Site) -> Assignment | None:
    """The assignment that counts where a variable is read. A parameter has one without a value."""
    assignment = site.variables.assignment_of(reference, function)
    if assignment is not None and (given := assignment.iterable or assignment.value):
        if assignment.place.function is function and assignment.end > (reference.line, reference.column):
            return None
        site.depend_on_names_in(given)
    return assignment


def is_changed(reference: Expression, function: FuncItem | None, site: Site) -> bool:
    """Whether what a variable holds may have been written to since it was assigned."""
    writes = [*site.variables.writes_to(reference), *_handed_over(reference, site)]
    return site.variables.assignment_of(reference, function, writes) is None


def _handed_over(reference: Expression, site: Site) -> list[Context]:
    """The places where a function gets the record as a plain dict, only to do something to it."""
    variable = variable_of(reference)
    return [
        argument
        for call in site.variables.commands
        for argument, kind in zip(call.args, call.arg_kinds, strict=True)
        if argument is not reference and variable_of(argument) == variable and not kind.is_star()
        if not _keeps_types(call.callee, site)
    ]


def _keeps_types(callee: Expression, site: Site) -> bool:
    if isinstance(callee, RefExpr) and callee.fullname.startswith(
        ("builtins.", "typing.", "logging.", "typedflow.")
    ):
        return True
    # Afresh, since the type that mypy has noted for a call may be a relaxed one.
    typ = get_proper_type(site.type_of(callee, site.instance(OBJECT)))
    if not isinstance(typ, types.CallableType):
        return is_model(typ) or stage_type(typ) is not None
    return any(isinstance(get_proper_type(each), types.TypedDictType) for each in typ.arg_types)


def items_of(iterable: Expression, site: Site) -> PipelineOutput | None:
    """What a loader, or a pipeline's `transform`, gives item by item."""
    origin = site.origin_of(iterable)
    if isinstance(origin, CallExpr) and isinstance(
        callee := origin.callee, nodes.NameExpr | nodes.MemberExpr
    ):
        if callee.name in _PASSING_ON and origin.arg_kinds[:1] == [nodes.ARG_POS]:
            return items_of(origin.args[0], site)
        if callee.name == "transform" and isinstance(callee, nodes.MemberExpr):
            return output_of(callee.expr, iterable, site)
        pipeline = argument_of(origin, *_LOADERS[callee.fullname]) if callee.fullname in _LOADERS else None
        if pipeline and stage_type(site.type_of(pipeline)):
            return output_of(pipeline, iterable, site)
    loader = get_proper_type(site.type_of(origin))
    if not isinstance(loader, types.Instance) or site.variables.is_reassigned(origin):
        return None
    batch = next(map(schema_of, arguments_for(loader, names.LOADER)), None)
    return PipelineOutput(loader.type.name, batch, iterable) if isinstance(batch, Record) else None


def output_of(
    pipeline: Expression, origin: Expression, site: Site, typ: types.Type | None = None
) -> PipelineOutput | None:
    typ = typ or site.type_of(pipeline)
    facts = recall(pipeline, typ, site) if stage_type(typ) else None
    if facts is None or facts.is_broken or lacks_source(facts.parts[0].contract):
        return None
    try:
        end = facts.chain_end()
    except WiringError:
        return None
    is_record = isinstance(end.output, Record) and not end.output.ports
    return (
        PipelineOutput(end.last.name, end.output, origin)
        if is_record and isinstance(end.output, Record) and end.last
        else None
    )


def argument_of(call: CallExpr, position: int, name: str) -> Expression | None:
    if name in call.arg_names:
        return call.args[call.arg_names.index(name)]
    return call.args[position] if call.arg_kinds[: position + 1] == [nodes.ARG_POS] * (position + 1) else None
