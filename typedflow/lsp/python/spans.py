"""Where the parts of mypy's syntax tree stand in the editor's text."""

import re

from mypy import nodes
from mypy.errors import ErrorInfo
from mypy.nodes import Context, Expression

from typedflow.lsp.answers import Position, Span


class SpanFinder:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")

    def span(self, node: Context | ErrorInfo) -> Span:
        start = self._position(node.line, node.column)
        if node.end_line is None or node.end_column is None or node.end_line < 1:
            return Span(start, start._replace(column=len(self._lines[start.line])))
        return Span(start, self._position(node.end_line, node.end_column))

    def _position(self, line: int, offset: int) -> Position:
        """mypy counts lines from 1, and columns in bytes."""
        line = min(max(line, 1), len(self._lines)) - 1
        return Position(line, len(self._lines[line].encode()[: max(offset, 0)].decode(errors="ignore")))

    def text(self, span: Span) -> str:
        lines = self._lines[span.start.line : span.end.line + 1]
        lines[-1] = lines[-1][: span.end.column]
        return "\n".join(lines)[span.start.column :]

    def name(self, expression: Expression) -> Span | None:
        """The word by which an expression is known: of `stages.Center(of="x")`, `Center`."""
        match expression:
            case nodes.NameExpr() | nodes.MemberExpr():
                end = self.span(expression).end
                return Span(end._replace(column=max(end.column - len(expression.name), 0)), end)
            case nodes.CallExpr(callee=inner) | nodes.IndexExpr(base=inner):
                return self.name(inner)
        return None

    def operator(self, shift: nodes.OpExpr) -> Span | None:
        between = Span(self.span(shift.left).end, self.span(shift.right).start)
        for line in range(between.start.line, between.end.line + 1):
            start = between.start.column if line == between.start.line else 0
            if found := re.compile(r"[\s()\\]*(>>)").match(self._lines[line], start):
                return Span(Position(line, found.start(1)), Position(line, found.end(1)))
        return None

    def parameter(self, argument: nodes.Argument) -> Span:
        start = self.span(argument).start
        return Span(start, start._replace(column=start.column + len(argument.variable.name)))

    def content(self, string: nodes.StrExpr) -> tuple[Span, str] | None:
        """What stands between the quotes of a plain string, and its quote."""
        start, end = span = self.span(string)
        found = re.fullmatch(r"""(["'])(?:\\.|(?!\1).)*\1""", self.text(span))
        inside = Span(start._replace(column=start.column + 1), end._replace(column=end.column - 1))
        return (inside, found[1]) if found else None
