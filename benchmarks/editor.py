"""`typedflow check` beside plain mypy, and the language server's start, requests and memory.

Times are on the clock, as a user waits for them. Memory is read from Linux's /proc.
"""

import asyncio
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.timing import in_turn, report, time_of

ROOT = Path(__file__).parent.parent
README = "prepare.py"
CONFIG = "configs/naca0012_upt.yaml"
# Each file, and the text that the cursor stands behind.
CURSORS = {
    README: 'PointSampling(("',
    "upt_by_hand.py": 'batch["',
    "image_pipeline.py": 'MomentNormalization("',
    CONFIG: "\nnum_",
}
OTHER = "token_pipeline.py"
COMMANDS = {"typedflow": ("typedflow", "check"), "plain mypy": ("mypy", "--cache-dir=.plain")}
COLD_RUNS = 3
EDITS = 21

_edits = count()


def run(folder: Path, contender: str, file: str) -> None:
    done = subprocess.run([sys.executable, "-m", *COMMANDS[contender], file], cwd=folder, capture_output=True)
    if done.returncode > 1 or done.stderr:
        raise SystemExit(f"{contender} fails on {file}:\n{done.stderr.decode()}")


def cold(folder: Path, contender: str, file: str) -> float:
    for cache in (".mypy_cache", ".plain"):
        shutil.rmtree(folder / cache, ignore_errors=True)
    return time_of(partial(run, folder, contender, file), 1)


def after_an_edit(folder: Path, contender: str, file: str) -> float:
    with (folder / file).open("a") as stream:
        stream.write(f"# edit {next(_edits)}\n")
    return time_of(partial(run, folder, contender, file), 1)


async def seconds(request: Callable[[], Awaitable[object]]) -> float:
    started = time.perf_counter()
    if not await request():
        raise SystemExit("The server has no answer to a request of the benchmark.")
    return time.perf_counter() - started


def peak_megabytes(process: str) -> float:
    """Of a process and those that it has started."""
    tasks = Path("/proc", process, "task").iterdir()
    children = [each for task in tasks for each in (task / "children").read_text().split()]
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc", process, "status").read_text())
    return int(peak) / 1024 + sum(map(peak_megabytes, children))


async def edit_session(folder: Path, file: str) -> str:
    """From starting the server to its first keys, and then a request after each of some edits."""
    started, client = time.perf_counter(), LanguageClient("benchmark", "1")
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: None)
    await client.start_io(sys.executable, "-P", "-m", "typedflow", "lsp")
    await client.initialize_async(
        types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri())
    )
    uri, text = (folder / file).as_uri(), (folder / file).read_text()
    lines = text[: text.index(CURSORS[file]) + len(CURSORS[file])].split("\n")
    document, cursor = types.TextDocumentIdentifier(uri), types.Position(len(lines) - 1, len(lines[-1]))
    complete = partial(client.text_document_completion_async, types.CompletionParams(document, cursor))
    hover = partial(client.text_document_hover_async, types.HoverParams(document, cursor))

    def edit_and_ask(version: int, request: Callable[[], Awaitable[object]]) -> Awaitable[object]:
        change = types.TextDocumentContentChangeWholeDocument(f"{text}# edit {version}\n")
        edited = types.VersionedTextDocumentIdentifier(version + 1, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(edited, [change]))
        return request()

    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "", 0, text)))
    await seconds(complete)
    start, times = time.perf_counter() - started, []
    other = types.TextDocumentItem((folder / OTHER).as_uri(), "", 0, (folder / OTHER).read_text())
    client.text_document_did_open(types.DidOpenTextDocumentParams(other))
    await client.text_document_hover_async(types.HoverParams(types.TextDocumentIdentifier(other.uri), cursor))
    back = await seconds(partial(edit_and_ask, 0, hover))
    for version in range(1, 2 * EDITS):
        times.append(await seconds(partial(edit_and_ask, version, complete if version % 2 else hover)))
    assert client._server is not None
    memory = peak_megabytes(str(client._server.pid))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]
    requests = f"{statistics.median(times):.3f} s (slowest {max(times):.3f} s)"
    return (
        f"first keys {start:.1f} s, an edit {requests}, back from another file {back:.2f} s, {memory:.0f} MB"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
        (example,) = re.findall(rf'title="{README}"\n(.*?)```', (ROOT / "README.md").read_text(), re.DOTALL)
        (folder / README).write_text(example)
        # An installed package has its bytecode, which a checkout may be forbidden to write.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(folder / ".bytecode"))
        for file in (README, "train_surrogate.py"):
            run(folder, "typedflow", file)
            colds = {each: partial(cold, folder, each, file) for each in COMMANDS}
            report(f"A cold check of {file}", in_turn(colds, COLD_RUNS))
            edits = {each: partial(after_an_edit, folder, each, file) for each in COMMANDS}
            report("After an edit", in_turn(edits, EDITS))
        asyncio.run(edit_session(folder, CONFIG))
        for file in CURSORS:
            shutil.rmtree(folder / ".mypy_cache", ignore_errors=True)
            for cache in ("cold", "cached"):
                print(f"The server on {file}, {cache}: {asyncio.run(edit_session(folder, file))}", flush=True)
