"""The attributes that a shape may take a size from, as in "3 {self.size} {self.size}".

An attribute counts only where it is certainly a constant, or a parameter that the constructor keeps as it is.
That is read from the class's code, which mypy's cache lacks, and so kept as a hidden member.
"""

import json
from collections.abc import Callable, Iterator

from mypy import nodes
from mypy.nodes import Expression, FuncDef, TypeInfo
from mypy.plugin import ClassDefContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import LiteralType, get_proper_type

from typedflow.mypy.internals import add_hidden_member
from typedflow.mypy.statements import PlacedStatement, statements
from typedflow.mypy.translate.initializers import initializer_of

ATTRIBUTES_MEMBER = "__typedflow attributes"

# How an attribute gets its value: "field" in the class's body, "init" in the constructor, or "other".
# Then the parameter that it comes from, and its constant or default value.
_Source = tuple[str, str | None, int | None]
_OTHER: _Source = ("other", None, None)


def keep_attributes(ctx: ClassDefContext) -> None:
    sources: dict[str, _Source] = {}
    for place in statements(ctx.cls.defs.body):
        for name, source in _assigned(place):
            # The body of a class may declare what its constructor assigns.
            is_first = name not in sources or (sources[name][0], source[0]) == ("field", "init")
            sources[name] = source if is_first else _OTHER
    text = LiteralType(json.dumps(sources), ctx.api.named_type("builtins.str"))
    add_hidden_member(ctx.cls.info, ATTRIBUTES_MEMBER, text)


def _assigned(place: PlacedStatement) -> Iterator[tuple[str, _Source]]:
    statement, function = place.statement, place.function
    match statement:
        case nodes.AssignmentStmt(lvalues=[nodes.NameExpr(name=name)]) if function is None:
            yield name, ("field", name, _integer(statement.rvalue))
        case nodes.AssignmentStmt(lvalues=[nodes.MemberExpr(expr=nodes.NameExpr(name="self"), name=name)]):
            is_certain = (
                isinstance(function, FuncDef)
                and function.name == "__init__"
                and place.block is function.body.body
            )
            yield (
                name,
                _kept(statement.rvalue, function) if is_certain and isinstance(function, FuncDef) else _OTHER,
            )
        case _:
            yield from (
                (each.name, _OTHER) for each in _targets(statement) if isinstance(each, nodes.MemberExpr)
            )


def _kept(value: Expression, initializer: FuncDef) -> _Source:
    if not isinstance(value, nodes.NameExpr):
        return "init", None, _integer(value)
    targets = (each for place in statements(initializer.body.body) for each in _targets(place.statement))
    if any(isinstance(each, nodes.NameExpr) and each.name == value.name for each in targets):
        return _OTHER
    parameter = next((each for each in initializer.arguments if each.variable.name == value.name), None)
    return ("init", value.name, _integer(parameter.initializer)) if parameter else _OTHER


def _targets(statement: nodes.Statement) -> list[Expression]:
    if isinstance(statement, nodes.AssignmentStmt):
        return [part for target in statement.lvalues for part in get_subexpressions(target)]
    return [statement.lvalue] if isinstance(statement, nodes.OperatorAssignmentStmt) else []


def _integer(value: Expression | None) -> int | None:
    return value.value if isinstance(value, nodes.IntExpr) else None


def attribute_of(info: TypeInfo, argument: Callable[[str, object], object], name: str) -> object:
    """`argument(parameter, default)` gives what the stage was made with."""
    initializer = initializer_of(info)
    found = [(base, *source) for base in info.mro if (source := _sources(base).get(name))]
    assigned = [each for each in found if each[1] != "field"]
    if not found or len(assigned) > 1:
        return None
    owner, kind, parameter, default = (assigned or found)[0]
    if kind == "field":
        # A dataclass makes a parameter of each field.
        parameter = parameter if "dataclass" in owner.metadata else None
        is_direct = parameter is None or initializer.names["__init__"].plugin_generated
    else:
        is_direct = owner is initializer
    value = argument(parameter, default) if parameter else default
    return value if is_direct else None


def _sources(info: TypeInfo) -> dict[str, _Source]:
    symbol = info.names.get(ATTRIBUTES_MEMBER)
    text = get_proper_type(symbol.type) if symbol else None
    sources: dict[str, _Source] = json.loads(str(text.value)) if isinstance(text, LiteralType) else {}
    return sources
