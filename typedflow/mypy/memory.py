"""How what is known of a stage gets from the expression that makes it to the places that use it.

mypy merges types that differ only in their tags, and keeps one type for a variable whatever it is
assigned. So a tag alone is never believed. Within a module, a variable is followed back to its value.
Across modules, the tag names the one variable that it was made for, and counts only when read from there.
"""

from dataclasses import replace
from functools import lru_cache

from mypy import types
from mypy.lookup import lookup_fully_qualified
from mypy.nodes import LDEF, AssignmentStmt, Context, Expression, MemberExpr, NameExpr, RefExpr, Var
from mypy.plugin import FunctionContext
from mypy.types import Instance, Type, get_proper_type

from typedflow.mypy import codec, names, probes
from typedflow.mypy.declarations import as_stage, blurred, declared_by
from typedflow.mypy.doubts import report_untyped_follower
from typedflow.mypy.seen import Seen
from typedflow.mypy.site import Site
from typedflow.mypy.tags import STAGE, guarded, tag_of, tagged
from typedflow.schema.contracts import Maps, Untyped
from typedflow.schema.edges import Step
from typedflow.schema.nodes import ANYTHING, Unknown


def remember(seen: Seen, stage: Instance, made_by: Context, site: Site, owner: str | None = None) -> Instance:
    """The type for an expression that makes a stage."""
    if isinstance(made_by, Expression) and owner is None:
        if "name" in site.bindings.edited_attributes(made_by):
            seen = replace(seen, knows_name=False)
        site.made[made_by] = seen
        report_untyped_follower(seen, made_by, site)
        shared = next((each for each in site.bindings.targets_of(made_by) if each.kind != LDEF), None)
        if shared and not site.bindings.is_reassigned(shared):
            owner = shared.name
            probes.probe_shared(site.bindings.place_of(shared), site.instance("builtins.function"))
    lines = (
        [owner, codec.encode(replace(seen, parts=(), end=None)), *map(_encoded, seen.parts)] if owner else []
    )
    # Without type arguments, there is nothing that mypy could have mixed up.
    return tagged(stage, STAGE, "\n".join(lines), site.string) if lines or stage.args else stage


def guard_variables(ctx: FunctionContext, site: Site) -> Type:
    """Keep `one if flag else other` in some module from wiping a tag that the next module would read."""
    statement = site.bindings.assignments_and_returns.get((ctx.context.line, ctx.context.column))
    for target in statement.lvalues if isinstance(statement, AssignmentStmt) else ():
        variable = target.node if isinstance(target, RefExpr) else None
        if (
            isinstance(variable, Var)
            and isinstance(stage := get_proper_type(variable.type), Instance)
            and tag_of(stage, STAGE)
        ):
            variable.type = guarded(stage, lookup_fully_qualified(names.COPIED, site.checker.modules))
    return ctx.default_return_type


@lru_cache(maxsize=4096)
def _encoded(step: Step) -> str:
    return codec.encode(step)


def recall(expression: Expression | None, typ: Type, site: Site) -> Seen | None:
    """What is known of an operand; None if it is neither a stage nor a callable."""
    stage = as_stage(typ)
    if stage is None:
        return _callable(expression, get_proper_type(typ))
    origin = expression and site.origin_of(expression)
    if origin in site.made and origin is not None:
        return site.made[origin]
    tag = tag_of(stage, STAGE)
    if isinstance(origin, RefExpr) and site.bindings.is_reassigned(origin) and stage.args:
        return _reassigned(declared_by(stage), origin)
    if tag is None:
        return declared_by(stage)
    owner, *lines = tag.split("\n")
    if owner and owner == _name_of(origin):
        return _decoded(lines)
    return (
        blurred(declared_by(stage))
        if stage.type.fullname in names.KINDS or stage.args
        else declared_by(stage)
    )


def _decoded(lines: list[str]) -> Seen:
    seen, *parts = map(codec.decode, lines)
    assert isinstance(seen, Seen)
    return replace(seen, parts=tuple(part for part in parts if isinstance(part, Step)))


def _name_of(expression: Expression | None) -> str | None:
    if not isinstance(expression, NameExpr | MemberExpr):
        return None
    return expression.node.name if expression.node else expression.name


def _reassigned(seen: Seen, variable: RefExpr) -> Seen:
    contract = Maps(ANYTHING, Unknown(f"{_name_of(variable)} is assigned more than once"))
    knows_ports = seen.knows_ports and seen.contract.ports is None
    return Seen.single(_name_of(variable) or seen.name, contract, knows_ports=knows_ports)


def _callable(expression: Expression | None, typ: types.ProperType) -> Seen | None:
    if isinstance(typ, types.FunctionLike):
        return Seen.single(_name_of(expression) or "lambda", Untyped())
    if isinstance(typ, Instance) and typ.type.has_readable_member("__call__"):
        return Seen.single(typ.type.name, Untyped())
    return None
