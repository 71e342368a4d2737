"""The requests that the server answers."""

from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from typedflow.lsp.answers import Span
from typedflow.lsp.session import Session
from typedflow.lsp.translation import SOURCE
from typedflow.support.companion import private_streams


def serve() -> None:
    """Speak the protocol on standard input and output, until the editor has done."""
    server = LanguageServer(SOURCE, version("typedflow"), types.TextDocumentSyncKind.Full)
    session = Session(server)
    _follow_edits(server, session)
    _answer_requests(server, session)
    try:
        server.start_io(*private_streams())
    finally:
        session.close()


def _follow_edits(server: LanguageServer, session: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def edited(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
        session.edited(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        session.closed(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def saved(params: object) -> None:
        session.disk_changed()


def _answer_requests(server: LanguageServer, session: Session) -> None:
    @server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=['"', "'"]))
    async def complete(params: types.CompletionParams) -> types.CompletionList | None:
        translation = session.translation(uri := params.text_document.uri)
        completable = await session.completable(uri, translation.cursor(params.position))
        return completable and types.CompletionList(
            False, [translation.item(each, completable.span) for each in completable.completions]
        )

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        translation = session.translation(uri := params.text_document.uri)
        found = (await session.reading(uri)).hover_at(translation.cursor(params.position))
        return found and translation.hover(found)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        translation = session.translation(uri := params.text_document.uri)
        shown = Span(translation.cursor(params.range.start), translation.cursor(params.range.end))
        return [
            translation.hint(each)
            for each in (await session.reading(uri)).hints
            if shown.holds(each.position)
        ]

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
    async def fixes(params: types.CodeActionParams) -> list[types.CodeAction]:
        translation = session.translation(uri := params.text_document.uri)
        lines = range(params.range.start.line, params.range.end.line + 1)
        return [
            translation.action(fix, problem)
            for problem in (await session.reading(uri)).problems
            for fix in problem.fixes
            if any(
                each.start.line <= lines[-1] and lines[0] <= each.end.line
                for each in (problem.span, fix.span)
            )
        ]
