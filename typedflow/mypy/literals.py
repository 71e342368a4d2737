"""The values of constructor arguments, where they are written as literals or are `Final`."""

from mypy import nodes
from mypy.nodes import Expression
from mypy.types import Instance, LiteralType, NoneType, TupleType, Type, UnpackType, get_proper_type

from typedflow.mypy.site import Site
from typedflow.schema.effects.base import Unseen

UNSEEN = Unseen.VALUE

_CONVERSIONS = {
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
            name in _CONVERSIONS
        ):
            return _collected(_CONVERSIONS[name], value_of(origin.args[0], site))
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
