"""The process in which mypy runs, so that neither its crash nor its hang ends the server."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from typedflow.schema.errors import TypedflowError

# Where a project's imports cannot be narrowed down, a first run reads all of torch.
PATIENCE_SECONDS = 300
# -P keeps the user's modules from standing in for the standard library's.
_COMMAND = (sys.executable, "-P", "-m", __name__)


class WorkerError(TypedflowError):
    """The worker has failed on a request. The next request starts another."""


class Worker:
    """The server's end. It takes one request at a time."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="typedflow-lsp-")

    def ask(self, root: Path, method: str, *arguments: object) -> Any:
        """Call a method of the `Analyst` of the project at `root`."""
        if self._process is None or self._process.poll() is not None:
            command = [*_COMMAND, self._scratch.name]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump((root, method, arguments), process.stdin)
            process.stdin.flush()
            answer, fault = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._stop()
            raise WorkerError(f"mypy's process ended with status {process.returncode}.") from None
        finally:
            watchdog.cancel()
        if fault:
            raise WorkerError(fault)
        return answer

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()

    def _stop(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            process.kill()
            with suppress(OSError, ValueError):
                process.communicate()


def private_streams() -> tuple[BinaryIO, BinaryIO]:
    """Standard input and output for a protocol alone. Whatever is printed from now on goes to the log."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return streams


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
    requests, answers = private_streams()
    from typedflow.analysis.checker import tune_interpreter
    from typedflow.lsp.analyst import Analyst
    from typedflow.lsp.python.resident import ResidentBuild

    tune_interpreter()
    # mypy keeps the modules of its latest run in globals, so there is room for one project only.
    current: tuple[Path, Analyst] | None = None
    runs = 0
    with suppress(EOFError, BrokenPipeError):
        while True:
            root, method, arguments = pickle.load(requests)
            try:
                os.chdir(root)
                if current is None or current[0] != root:
                    current = root, Analyst(Path(scratch))
                reply = getattr(current[1], method)(*arguments), ""
            # mypy exits when it crashes, and when its config is wrong.
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                current, reply = None, (None, _cause(error))
            pickle.dump(reply, answers)
            answers.flush()
            if runs != (runs := ResidentBuild.runs):
                _set_aside_what_lasts()


if __name__ == "__main__":
    _serve(sys.argv[1])
    # The server has ended, and may have been killed before it could remove these copies of the user's text.
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    # Freeing mypy's syntax trees one by one would take seconds.
    os._exit(0)
