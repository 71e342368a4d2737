"""Answers in the protocol's terms. It counts columns in the units that the editor has chosen."""

from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from typedflow.analysis.findings import UNVERIFIED
from typedflow.lsp.answers import Completion, Fix, Hint, Hover, Position, Problem, Span
from typedflow.schema.wording import quoted

SOURCE = "typedflow"
# Some editors send it as a character of the first line. No answer counts it.
BOM = "\ufeff"
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_KINDS = {
    "key": types.CompletionItemKind.Field,
    "setting": types.CompletionItemKind.Property,
    "step": types.CompletionItemKind.Class,
    "value": types.CompletionItemKind.EnumMember,
}


class Translation:
    def __init__(self, uri: str, text: str, codec: PositionCodec) -> None:
        self._uri, self._lines, self._codec = uri, text.split("\n"), codec
        self._marks = {0: len(BOM)} if text.startswith(BOM) else {}

    def cursor(self, position: types.Position) -> Position:
        if (line := position.line) >= len(self._lines):
            return Position(len(self._lines) - 1, len(self._lines[-1]))
        units = accumulate(map(self._codec.client_num_units, self._lines[line]))
        return Position(
            line, max(sum(each <= position.character for each in units) - self._marks.get(line, 0), 0)
        )

    def _position(self, position: Position) -> types.Position:
        line = min(position.line, len(self._lines) - 1)
        head = self._lines[line][: position.column + self._marks.get(line, 0)]
        return types.Position(line, self._codec.client_num_units(head))

    def _range(self, span: Span) -> types.Range:
        return types.Range(self._position(span.start), self._position(span.end))

    def diagnostic(self, problem: Problem) -> types.Diagnostic:
        return types.Diagnostic(
            range=self._range(problem.span),
            message=problem.message,
            severity=types.DiagnosticSeverity.Hint
            if problem.code == UNVERIFIED
            else _SEVERITIES[problem.severity],
            code=problem.code,
            source=SOURCE,
        )

    def item(self, completion: Completion, span: Span) -> types.CompletionItem:
        text = completion.label if completion.text is None else completion.text
        return types.CompletionItem(
            label=completion.label,
            label_details=types.CompletionItemLabelDetails(description=completion.detail),
            kind=_KINDS[completion.kind],
            detail=completion.detail,
            documentation=_markdown(completion.about) if completion.about else None,
            text_edit=types.TextEdit(self._range(span), text),
        )

    def hover(self, hover: Hover) -> types.Hover:
        return types.Hover(_markdown(hover.markdown), self._range(hover.span))

    def hint(self, hint: Hint) -> types.InlayHint:
        return types.InlayHint(
            position=self._position(hint.position),
            label=hint.label,
            tooltip=_markdown(hint.markdown),
            padding_left=True,
        )

    def action(self, fix: Fix, problem: Problem) -> types.CodeAction:
        return types.CodeAction(
            title=f"Change to {quoted(fix.meant)}",
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[self.diagnostic(problem)],
            is_preferred=True,
            edit=types.WorkspaceEdit(changes={self._uri: [types.TextEdit(self._range(fix.span), fix.text)]}),
        )


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)
