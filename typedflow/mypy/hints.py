"""Annotations that are passed as values, as in `source(Sample)`."""

from mypy import types
from mypy.nodes import DictExpr, Expression, RefExpr, Var
from mypy.server.subexpr import get_subexpressions

from typedflow.mypy.literals import value_of
from typedflow.mypy.site import Site
from typedflow.mypy.translation import schema_of
from typedflow.schema.nodes import Record, Schema, Unknown


def hinted_type(expression: Expression, site: Site) -> types.Type | None:
    if any(map(_is_untyped_variable, get_subexpressions(expression))):
        return None
    with site.checker.msg.filter_errors():
        return site.checker.expr_checker.try_parse_as_type_expression(expression)


def hinted_schema(expression: Expression, site: Site) -> Schema:
    """An annotation, or a dict from names to annotations."""
    origin = site.origin_of(expression)
    if isinstance(origin, DictExpr):
        fields = {key and value_of(key, site): hinted_schema(value, site) for key, value in origin.items}
        if all(isinstance(key, str) for key in fields):
            return Record({str(key): value for key, value in fields.items()})
    elif (typ := hinted_type(expression, site)) is not None:
        return schema_of(typ)
    return Unknown("its type is a variable")


def _is_untyped_variable(part: Expression) -> bool:
    """mypy reads one as the type `Any`, though it may hold any annotation."""
    variable = part.node if isinstance(part, RefExpr) else None
    return (
        isinstance(variable, Var)
        and isinstance(types.get_proper_type(variable.type), types.AnyType)
        and not variable.fullname.startswith(("typing.", "typing_extensions."))
    )
