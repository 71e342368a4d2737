"""The open files, and when each is read again."""

import asyncio
import re
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from typedflow.analysis.findings import CRASH
from typedflow.analysis.project import PYTHON, YAML, settings_file
from typedflow.lsp.answers import FILE_START, Completable, Position, Problem, Reading
from typedflow.lsp.translation import BOM, Translation
from typedflow.lsp.worker import Worker, WorkerError

MAX_CHARACTERS = 1 << 20

# A pause in typing, after which the file is read; and a longer one, after which the other open files are.
_PAUSE_SECONDS = 0.1
_REST_SECONDS = 1.0
_LINE_END = re.compile(r"\r\n?")


class Session:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._worker, self._thread = Worker(), ThreadPoolExecutor(1)
        # By URI, the readings that still hold, and those under way.
        self._readings: dict[str, asyncio.Task[Reading]] = {}
        self._last_edited = ""
        self._refresh: asyncio.Task[None] | None = None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._worker.close()

    def texts(self) -> dict[str, str]:
        documents = self._server.workspace.text_documents.values()
        return {
            each.uri: _LINE_END.sub("\n", each.source)
            for each in documents
            if (path := _path_of(each.uri)) and path.suffix.lower() in (*PYTHON, *YAML)
        }

    def translation(self, uri: str) -> Translation:
        return Translation(uri, self.texts().get(uri, ""), self._server.workspace.position_codec)

    def edited(self, uri: str) -> None:
        """A file has been opened, changed or closed, which may change the files that import it too."""
        path, self._last_edited = _path_of(uri), uri
        self._readings = {
            other: task
            for other, task in self._readings.items()
            if other != uri and task.done() and not task.exception() and path not in task.result().imported
        }
        self._read_soon()

    def closed(self, uri: str) -> None:
        self._publish(uri, [])
        self.edited(uri)

    def disk_changed(self) -> None:
        self._readings = {}
        self._read_soon()

    def _read_soon(self) -> None:
        if self._refresh:
            self._refresh.cancel()
        self._refresh = asyncio.create_task(self._read_all(self._last_edited))

    async def _read_all(self, first: str) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        await self.reading(first)
        if others := [uri for uri in self.texts() if uri not in self._readings]:
            await asyncio.sleep(_REST_SECONDS)
            for uri in others:
                await self.reading(uri)
            # The worker keeps the imports of the file that it read last, and this one is being edited.
            self._readings.pop(first, None)
            await self.reading(first)
        self._ask_for_new_hints()

    def _ask_for_new_hints(self) -> None:
        workspace = self._server.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self._server.workspace_inlay_hint_refresh(None)

    async def reading(self, uri: str) -> Reading:
        """The reading of the text as it is when this is called."""
        if uri not in self.texts():
            return Reading()
        if uri not in self._readings:
            self._readings[uri] = asyncio.create_task(self._read(uri, self._question("read", uri)))
        # Other requests may wait for the same reading when this one is cancelled.
        return await asyncio.shield(self._readings[uri])

    async def _read(self, uri: str, question: Awaitable[Reading | None]) -> Reading:
        try:
            reading = await question or Reading()
        except WorkerError as error:
            reading = Reading([Problem(FILE_START, CRASH, f"this file is not checked: {error}", "warning")])
        if self._readings.get(uri) is asyncio.current_task():
            self._publish(uri, reading.problems)
        return reading

    async def completable(self, uri: str, cursor: Position) -> Completable | None:
        if uri not in self.texts():
            return None
        version = self._server.workspace.get_text_document(uri).version
        if completable := (await self.reading(uri)).completable_at(cursor):
            return completable
        if uri in self.texts() and self._server.workspace.get_text_document(uri).version == version:
            with suppress(WorkerError):
                completable = await self._question("complete", uri, cursor)
        return completable

    def _question(self, method: str, uri: str, *more: object) -> Awaitable[Any]:
        """Ask the worker. The answer is None if the text is edited before the worker gets to it."""
        document = self._server.workspace.get_text_document(uri)
        path, version = Path(document.path), document.version
        buffers = {
            each: text.removeprefix(BOM) for other, text in self.texts().items() if (each := _path_of(other))
        }
        within = {each: text for each, text in buffers.items() if len(text) <= MAX_CHARACTERS}

        def ask(root: Path) -> Any:
            if path not in within:
                raise WorkerError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
            return (
                self._worker.ask(root, method, path, within, *more) if document.version == version else None
            )

        return asyncio.get_running_loop().run_in_executor(self._thread, ask, self._root_of(path))

    def _root_of(self, file: Path) -> Path:
        """The folder of a file's pyproject.toml, as for the commands; else the editor's, or its own."""
        if settings := settings_file(file.parent):
            return settings.parent
        workspace = self._server.workspace
        opened = {_path_of(each) for each in (*workspace.folders, workspace.root_uri or "")}
        folders = [each for each in file.parents if each.is_dir()]
        return next(filter(opened.__contains__, folders), folders[0])

    def _publish(self, uri: str, problems: list[Problem]) -> None:
        version = self._server.workspace.get_text_document(uri).version
        diagnostics = list(map(self.translation(uri).diagnostic, problems))
        self._server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )


def _path_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None
