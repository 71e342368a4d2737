"""The process in which mypy runs, so that neither its crash nor its hang ends the server."""

import gc
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

from typedflow.schema.errors import TypedflowError
from typedflow.support.companion import Companion, Crash, private_streams, serve

# Where a project's imports cannot be narrowed down, a first run reads all of torch.
PATIENCE_SECONDS = 300


class WorkerError(TypedflowError):
    """The worker has failed on a request. The next request starts another."""


class Worker:
    """The server's end. It takes one request at a time."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="typedflow-lsp-")
        self._companion = Companion(__name__, self._scratch.name)

    def ask(self, root: Path, method: str, *arguments: object) -> Any:
        """Call a method of the `Analyst` of the project at `root`."""
        try:
            answer, fault = self._companion.ask((root, method, arguments), PATIENCE_SECONDS)
        except Crash as crash:
            raise WorkerError(f"mypy's process ended with {crash}.") from None
        if fault:
            raise WorkerError(fault)
        return answer

    def close(self) -> None:
        self._companion.stop()
        self._scratch.cleanup()


def _cause(error: BaseException) -> str:
    if not isinstance(error, SystemExit):
        return f"{type(error).__name__}: {error}"
    return error.code if isinstance(error.code, str) else "mypy has crashed. The server's log says where."


def _set_aside_what_lasts() -> None:
    """Free the build before, and spare each later collection the search through this one."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _serve(scratch: str) -> None:
    streams = private_streams()
    from typedflow.analysis.checker import tune_interpreter
    from typedflow.lsp.analyst import Analyst
    from typedflow.lsp.python.resident_build import ResidentBuild

    tune_interpreter()
    # mypy keeps the modules of its latest run in globals, so there is room for one project only.
    current: tuple[Path, Analyst] | None = None
    runs = 0

    def answer(root: Path, method: str, arguments: tuple[object, ...]) -> tuple[object, str]:
        nonlocal current
        try:
            os.chdir(root)
            if current is None or current[0] != root:
                current = root, Analyst(Path(scratch))
            return getattr(current[1], method)(*arguments), ""
        # mypy exits when it crashes, and when its config is wrong.
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            current = None
            return None, _cause(error)

    for _ in serve(answer, *streams):
        if runs != (runs := ResidentBuild.runs):
            _set_aside_what_lasts()


if __name__ == "__main__":
    _serve(sys.argv[1])
    # The server has ended, and may have been killed before it could remove these copies of the user's text.
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    # Freeing mypy's syntax trees one by one would take seconds.
    os._exit(0)
