"""How the facts of a stage get from the expression that makes it to the places that use it.

mypy merges types that differ only in their tags, and keeps one type for a variable whatever it is
assigned. So a tag alone is never believed. Within a module, a variable is followed back to its value.
Across modules, the tag names the one variable that it was made for, and counts only when read from there.
"""

from dataclasses import replace
from functools import lru_cache

from mypy import types
from mypy.lookup import lookup_fully_qualified
from mypy.nodes import LDEF, AssignmentStmt, CallExpr, Context, Expression, MemberExpr, NameExpr, RefExpr, Var
from mypy.plugin import FunctionContext
from mypy.subtypes import is_subtype
from mypy.types import Instance, Type, get_proper_type
from mypy.types_utils import remove_optional

from typedflow.mypy import names
from typedflow.mypy.internals import probe_shared
from typedflow.mypy.memory import codec
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.memory.tags import STAGE_TAG, guarded, tag_of, tagged
from typedflow.mypy.site import Site
from typedflow.mypy.translate.declarations import declared_by, stage_type, without_shapes
from typedflow.mypy.translate.from_schema import ANY, type_for
from typedflow.mypy.translate.models import attributes_of, contract_of, forward_of, is_model
from typedflow.mypy.unverified import report_untyped_operands
from typedflow.schema.contracts import Maps, Untyped
from typedflow.schema.edges import Slot
from typedflow.schema.fit import fit
from typedflow.schema.nodes import ANYTHING, Schema, Unknown


def remember(
    facts: Facts, stage: Instance, made_by: Context, site: Site, owner: str | None = None
) -> Instance:
    """The type for an expression that makes a stage."""
    if isinstance(made_by, Expression) and owner is None:
        if "name" in site.variables.edited_attributes(made_by):
            facts = replace(facts, knows_name=False)
        site.made[made_by] = facts
        report_untyped_operands(facts, made_by, site)
        shared = next((each for each in site.variables.targets_of(made_by) if each.kind != LDEF), None)
        if shared and not site.variables.is_reassigned(shared):
            owner = shared.name
            probe_shared(site.variables.place_of(shared), site.instance("builtins.function"))
    lines = []
    if owner:
        lines = [owner, codec.encode(replace(facts, parts=(), end=None)), *map(_encoded, facts.parts)]
    # Without type arguments, there is nothing that mypy could have mixed up.
    return tagged(stage, STAGE_TAG, "\n".join(lines), site.string) if lines or stage.args else stage


def guard_variables(ctx: FunctionContext, site: Site) -> Type:
    """Keep `one if flag else other` in some module from wiping a tag that the next module would read."""
    statement = site.variables.assignments_and_returns.get((ctx.context.line, ctx.context.column))
    for target in statement.lvalues if isinstance(statement, AssignmentStmt) else ():
        variable = target.node if isinstance(target, RefExpr) else None
        if (
            isinstance(variable, Var)
            and isinstance(stage := get_proper_type(variable.type), Instance)
            and tag_of(stage, STAGE_TAG)
        ):
            variable.type = guarded(stage, lookup_fully_qualified(names.COPIED, site.checker.modules))
    return ctx.default_return_type


@lru_cache(maxsize=4096)
def _encoded(slot: Slot) -> str:
    return codec.encode(slot)


def recall(expression: Expression | None, typ: Type, site: Site) -> Facts | None:
    """What is known of an operand; None if it is neither a stage nor a callable."""
    facts = _known_of(expression, typ, site)
    if expression and facts:
        site.operands.append((expression, facts))
    return facts


def _known_of(expression: Expression | None, typ: Type, site: Site) -> Facts | None:
    stage = stage_type(typ)
    if stage is None:
        return _callable(expression, get_proper_type(typ), site)
    origin = expression and site.origin_of(expression)
    if origin in site.made and origin is not None:
        return site.made[origin]
    callee = origin.callee if isinstance(origin, CallExpr) else None
    if isinstance(callee, MemberExpr) and callee.name == "for_evaluation" and stage.type.has_base(names.AERO):
        # Augmentations change no type.
        return recall(callee.expr, site.type_of(callee.expr), site)
    tag = tag_of(stage, STAGE_TAG)
    if isinstance(origin, RefExpr) and site.variables.is_reassigned(origin) and stage.args:
        return _reassigned(declared_by(stage), origin)
    if tag is None:
        return (
            _by_its_factory(declared_by(stage), origin)
            if stage.type.fullname in names.KINDS
            else declared_by(stage)
        )
    owner, *lines = tag.split("\n")
    if owner and owner == _name_of(origin):
        return _decoded(lines)
    return (
        without_shapes(declared_by(stage))
        if stage.type.fullname in names.KINDS or stage.args
        else declared_by(stage)
    )


def _by_its_factory(facts: Facts, origin: Expression | None) -> Facts:
    """A stage that is known only as a `Processor[A, B]` is named for the function that declares it so."""
    factory = _name_of(origin.callee) if isinstance(origin, CallExpr) else None
    return replace(facts, parts=(Slot(f"{factory}()", facts.contract),)) if factory else facts


def _decoded(lines: list[str]) -> Facts:
    facts, *parts = map(codec.decode, lines)
    assert isinstance(facts, Facts)
    return replace(facts, parts=tuple(part for part in parts if isinstance(part, Slot)))


def _name_of(expression: Expression | None) -> str | None:
    if not isinstance(expression, NameExpr | MemberExpr):
        return None
    return expression.node.name if expression.node else expression.name


def _reassigned(facts: Facts, variable: RefExpr) -> Facts:
    contract = Maps(ANYTHING, Unknown(f"{_name_of(variable)} is assigned more than once"))
    knows_ports = facts.knows_ports and facts.contract.ports is None
    return Facts.single(_name_of(variable) or facts.name, contract, knows_ports=knows_ports)


def _callable(expression: Expression | None, typ: types.ProperType, site: Site) -> Facts | None:
    if isinstance(typ, types.FunctionLike):
        return Facts.single(_name_of(expression) or "lambda", Untyped())
    if isinstance(typ, Instance) and is_model(typ) and (forward := forward_of(typ, site)):
        return Facts.single(typ.type.name, contract_of(forward, attributes_of(expression, typ, site)))
    if isinstance(typ, Instance) and typ.type.has_readable_member("__call__"):
        return Facts.single(typ.type.name, Untyped())
    return None


def inferred(
    facts: Facts, vague: Instance, output: Schema, declared: Type, at: Context, site: Site
) -> Instance:
    """`vague` has the input as its first argument, and gets the output as its second."""
    vague = vague.copy_modified(args=[vague.args[0], ANY])
    precise = vague.copy_modified(args=[vague.args[0], type_for(output, site, declared)])
    # From a precise type, mypy would refuse the next pipeline that goes into the same variable or list.
    replaced = site.variables.is_replaced_later(at)
    return remember(
        facts, vague if replaced or _only_mypy_objects(precise, output, site) else precise, at, site
    )


def _only_mypy_objects(precise: Instance, output: Schema, site: Site) -> bool:
    """Whether the output fits what is expected here, though not by mypy's stricter rules for TypedDicts."""
    context = site.checker.type_context[-1]
    expected = stage_type(context and remove_optional(context))
    if expected is None or is_subtype(precise, expected):
        return False
    contract = declared_by(expected).contract
    return isinstance(contract, Maps) and fit(output, contract.gives).mismatch is None
