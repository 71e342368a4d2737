"""The open files, and when each is read again."""

import asyncio
import re
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from typedflow.analysis.project import PYTHON, YAML
from typedflow.lsp.answers import Position, Problem, Reading, Slot, Span
from typedflow.lsp.translation import Translation
from typedflow.lsp.worker import Worker, WorkerError

MAX_CHARACTERS = 1 << 20
CRASH = "typedflow-crash"

# A pause in typing, after which the file is read; and a longer one, after which the other open files are.
_PAUSE_SECONDS = 0.1
_REST_SECONDS = 2.0
_LINE_END = re.compile(r"\r\n?")


class Session:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self.worker = Worker()
        self._turn = asyncio.Lock()
        # Of the present texts. An edit may change what any file means, so it voids them all.
        self._readings: dict[str, Reading] = {}
        self._refresh: asyncio.Task[None] | None = None

    def texts(self) -> dict[str, str]:
        documents = self._server.workspace.text_documents.values()
        return {
            each.uri: _LINE_END.sub("\n", each.source)
            for each in documents
            if (path := _path_of(each.uri)) and path.suffix.lower() in (*PYTHON, *YAML)
        }

    def translation(self, uri: str) -> Translation:
        return Translation(uri, self.texts().get(uri, ""), self._server.workspace.position_codec)

    def changed(self, uri: str | None) -> None:
        """After an edit to an open file, or with None to some file on the disk."""
        self._readings = {}
        if self._refresh:
            self._refresh.cancel()
        self._refresh = asyncio.create_task(self._read_all(uri))

    async def _read_all(self, edited: str | None) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        if edited:
            await self.reading(edited)
        if others := [uri for uri in self.texts() if uri not in self._readings]:
            await asyncio.sleep(_REST_SECONDS if edited else 0)
            for uri in others:
                await self.reading(uri)
            self._ask_for_new_hints()
            if edited:
                # The worker keeps the imports of the file that it read last, and this one is being edited.
                self._readings.pop(edited, None)
                await self.reading(edited)

    def _ask_for_new_hints(self) -> None:
        workspace = self._server.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self._server.workspace_inlay_hint_refresh(None)

    async def reading(self, uri: str) -> Reading:
        # A request that is cancelled must not free the worker while it is still at work.
        return await asyncio.shield(self._reading(uri, self._readings))

    async def _reading(self, uri: str, readings: dict[str, Reading]) -> Reading:
        if uri in readings:
            return readings[uri]
        async with self._turn:
            if readings is not self._readings or uri not in self.texts():
                return Reading()
            if uri not in readings:
                try:
                    readings[uri] = await self._ask("read", uri)
                except WorkerError as error:
                    start = Position(0, 0)
                    message = f"this file is not checked: {error}"
                    readings[uri] = Reading([Problem(Span(start, start), CRASH, message, "warning")])
                if readings is self._readings:
                    self._publish(uri, readings[uri].problems)
            return readings[uri] if readings is self._readings else Reading()

    async def slot(self, uri: str, cursor: Position) -> Slot | None:
        known = self._readings.get(uri)
        return (known and known.slot_at(cursor)) or await asyncio.shield(
            self._slot(uri, cursor, self._readings)
        )

    async def _slot(self, uri: str, cursor: Position, readings: dict[str, Reading]) -> Slot | None:
        async with self._turn:
            if readings is not self._readings or uri not in self.texts():
                return None
            try:
                slot: Slot | None = await self._ask("complete", uri, cursor)
            except WorkerError:
                return None
            return slot

    async def _ask(self, method: str, uri: str, *more: object) -> Any:
        buffers = {path: text for each, text in self.texts().items() if (path := _path_of(each))}
        path = _path_of(uri)
        assert path is not None
        if len(buffers[path]) > MAX_CHARACTERS:
            raise WorkerError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
        buffers = {each: text for each, text in buffers.items() if len(text) <= MAX_CHARACTERS}
        return await asyncio.to_thread(self.worker.ask, self._root_of(path), method, path, buffers, *more)

    def _root_of(self, file: Path) -> Path:
        """The nearest folder that has a pyproject.toml or is open in the editor, else the file's own."""
        workspace = self._server.workspace
        opened = {_path_of(each) for each in (*workspace.folders, workspace.root_uri or "")}
        folders = [each for each in file.parents if each.is_dir()]
        return next(
            (each for each in folders if each in opened or (each / "pyproject.toml").is_file()), folders[0]
        )

    def _publish(self, uri: str, problems: list[Problem]) -> None:
        version = self._server.workspace.get_text_document(uri).version
        diagnostics = list(map(self.translation(uri).diagnostic, problems))
        self._server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )

    def closed(self, uri: str) -> None:
        self._publish(uri, [])
        self.changed(None)


def _path_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None
