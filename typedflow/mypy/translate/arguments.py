"""The arguments of a call: values that are literals or `Final`, and annotations as in `source(Sample)`."""

from mypy import nodes, types
from mypy.nodes import ARG_NAMED, ARG_POS, CallExpr, DictExpr, Expression, IndexExpr, MemberExpr, RefExpr, Var
from mypy.plugin import FunctionContext, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import Instance, LiteralType, NoneType, TupleType, Type, UnpackType, get_proper_type

from typedflow.mypy.site import Site
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.schema.effects.base import Unseen
from typedflow.schema.nodes import ANYTHING, Record, Schema, Unknown

UNSEEN = Unseen.VALUE

CONVERSIONS = {
    "builtins.tuple": tuple,
    "builtins.list": tuple,
    "builtins.set": frozenset,
    "builtins.frozenset": frozenset,
    "builtins.sorted": sorted,
}


def value_of(expression: Expression, site: Site) -> object:
    """Sequences become tuples and sets frozensets, with `UNSEEN` for each part that is no literal."""
    match origin := site.origin_of(expression):
        case nodes.StrExpr(value=value) | nodes.IntExpr(value=value) | nodes.FloatExpr(value=value):
            return value
        case nodes.TupleExpr() | nodes.ListExpr():
            return _items(origin.items, site)
        case nodes.SetExpr():
            return _collected(frozenset, _items(origin.items, site))
        case nodes.DictExpr():
            return _mapping(origin, site)
        case nodes.OpExpr(op="+" | "|"):
            return _joined(value_of(origin.left, site), origin.op, value_of(origin.right, site))
        case nodes.CallExpr(callee=nodes.RefExpr(fullname=name), arg_kinds=[nodes.ARG_POS]) if (
            name in CONVERSIONS
        ):
            return _collected(CONVERSIONS[name], value_of(origin.args[0], site))
    return value_in(site.type_of(origin))


def value_in(typ: Type) -> object:
    """The one value that a type allows."""
    match proper := get_proper_type(typ):
        case Instance(last_known_value=LiteralType() as literal):
            return value_in(literal)
        case LiteralType() if proper.fallback.type.fullname in (
            "builtins.str",
            "builtins.int",
            "builtins.bool",
        ):
            return proper.value
        case NoneType():
            return None
        case TupleType() if not any(isinstance(item, UnpackType) for item in proper.items):
            return tuple(map(value_in, proper.items))
    return UNSEEN


def _items(items: list[Expression], site: Site) -> object:
    values: list[object] = []
    for item in items:
        if not isinstance(item, nodes.StarExpr):
            values.append(value_of(item, site))
        elif isinstance(several := value_of(item.expr, site), tuple):
            values += several
        else:
            return UNSEEN
    return tuple(values)


def _mapping(display: nodes.DictExpr, site: Site) -> object:
    mapping: dict[str, object] = {}
    for key_expression, value_expression in display.items:
        value = value_of(value_expression, site)
        if key_expression is None and isinstance(value, dict):
            mapping.update(value)
        elif key_expression is not None and isinstance(key := value_of(key_expression, site), str):
            mapping[key] = value
        else:
            return UNSEEN
    return mapping


def _collected(kind: object, values: object) -> object:
    if not isinstance(values, tuple | dict | frozenset) or not all(isinstance(each, str) for each in values):
        return UNSEEN
    if kind is tuple:
        # The order of a set differs between processes.
        return UNSEEN if isinstance(values, frozenset) else tuple(values)
    return tuple(sorted(values)) if kind is sorted else frozenset(values)


def _joined(left: object, operator: str, right: object) -> object:
    match left, operator, right:
        case (str(), "+", str()) | (int(), "+", int()) | (tuple(), "+", tuple()):
            return left + right  # type: ignore[operator]
        case (frozenset(), "|", frozenset()) | (dict(), "|", dict()):
            return left | right  # type: ignore[operator]
    return UNSEEN


def annotation_type(expression: Expression, site: Site) -> types.Type | None:
    if any(map(_is_untyped_variable, get_subexpressions(expression))):
        return None
    with site.checker.msg.filter_errors():
        return site.checker.expr_checker.try_parse_as_type_expression(expression)


def annotation_schema(expression: Expression, site: Site) -> Schema:
    """An annotation, or a dict from names to annotations."""
    origin = site.origin_of(expression)
    if isinstance(origin, DictExpr):
        fields = {key and value_of(key, site): annotation_schema(value, site) for key, value in origin.items}
        if all(isinstance(key, str) for key in fields):
            return Record({str(key): value for key, value in fields.items()})
    elif (typ := annotation_type(expression, site)) is not None:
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


class Arguments:
    """The arguments of a call, by the names of their parameters."""

    def __init__(self, ctx: FunctionContext, site: Site) -> None:
        self._site = site
        given = zip(ctx.callee_arg_names, ctx.args, ctx.arg_kinds, strict=True)
        self._given = {name: (args, kinds) for name, args, kinds in given}
        # A stage keeps an argument under its parameter's name, where it can be changed.
        self.edited = site.variables.edited_attributes(ctx.context)
        self.has_type_arguments = isinstance(ctx.context, CallExpr) and isinstance(
            ctx.context.callee, IndexExpr
        )

    def passes(self, parameter: str) -> bool:
        return bool(self._given.get(parameter, ((), ()))[0])

    def expression(self, parameter: str) -> Expression | None:
        """None if it is not passed, or is among unpacked arguments."""
        args, kinds = self._given.get(parameter, ([], []))
        return args[0] if kinds in ([ARG_POS], [ARG_NAMED]) else None

    def value(self, parameter: str, default: object = UNSEEN) -> object:
        if parameter in self.edited:
            return UNSEEN
        if (expression := self.expression(parameter)) is not None:
            return value_of(expression, self._site)
        return default if parameter in self._given and not self.passes(parameter) else UNSEEN

    def schema(self, parameter: str) -> Schema:
        """Of an argument that is an annotation."""
        hint = self.expression(parameter)
        return annotation_schema(hint, self._site) if hint else ANYTHING

    def name(self, default: str, parameter: str = "name") -> tuple[str, bool]:
        """The stage's name, and whether that is certain."""
        name = self.value(parameter, None) if parameter in self._given else None
        return name if isinstance(name, str) else default, name is not UNSEEN


def receiver_of(ctx: MethodContext) -> Expression | None:
    callee = ctx.context.callee if isinstance(ctx.context, CallExpr) else None
    return callee.expr if isinstance(callee, MemberExpr) else None
