"""The statements of a syntax tree. mypy's own traverser is compiled, and cannot be subclassed."""

from collections.abc import Iterator
from typing import NamedTuple

from mypy import nodes
from mypy.nodes import FuncItem, Statement


class PlacedStatement(NamedTuple):
    statement: Statement
    block: list[Statement]
    function: FuncItem | None


def statements(block: list[Statement], function: FuncItem | None = None) -> Iterator[PlacedStatement]:
    for statement in block:
        yield PlacedStatement(statement, block, function)
        inner: list[nodes.Block | None] = []
        match statement:
            case nodes.IfStmt():
                inner = [*statement.body, statement.else_body]
            case nodes.ForStmt() | nodes.WhileStmt():
                inner = [statement.body, statement.else_body]
            case nodes.TryStmt():
                inner = [statement.body, *statement.handlers, statement.else_body, statement.finally_body]
            case nodes.WithStmt():
                inner = [statement.body]
            case nodes.MatchStmt():
                inner = [*statement.bodies]
            case nodes.ClassDef():
                inner = [statement.defs]
            case nodes.FuncDef():
                yield from statements(statement.body.body, statement)
            case nodes.Decorator():
                yield from statements([statement.func], function)
            case nodes.OverloadedFuncDef():
                parts = [*statement.items, *filter(None, [statement.impl])]
                yield from statements([*dict.fromkeys(parts)], function)
        for each in inner:
            if each is not None and not each.is_unreachable:
                yield from statements(each.body, function)
