"""A second Python process that answers requests, so that a library's crash does not end the first."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from typedflow.support.transport import CopyingPickler


class Crash(Exception):
    """The companion has ended during a request. The next request starts another."""

    def __init__(self, status: int | None) -> None:
        named = {-each: each.name for each in signal.Signals}
        super().__init__(named.get(status or 0, f"status {status}"))


class Companion:
    """The asking end of `python -m module`, which calls `serve`. It takes one request at a time."""

    def __init__(self, module: str, *arguments: str, **options: Any) -> None:
        # -P keeps the user's modules from standing in for the standard library's.
        self._command, self._options = [sys.executable, "-P", "-m", module, *arguments], options
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def ask(self, request: object, patience_seconds: float | None = None) -> Any:
        if self._process is None or not self.is_running:
            self.stop()
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, **self._options)
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        watchdog = threading.Timer(patience_seconds or 0, process.kill)
        watchdog.daemon = True
        if patience_seconds:
            watchdog.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            # Its pipes close before it has a status, by seconds if it has torch to unload.
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            self.stop()
            raise Crash(process.returncode) from None
        except BaseException:
            # After Ctrl-C, its answer would be taken for that of the next request.
            self.stop()
            raise
        finally:
            watchdog.cancel()

    def stop(self) -> None:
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


def serve(answer: Callable[..., object], requests: BinaryIO, answers: BinaryIO) -> Iterator[None]:
    """Answer each request, a tuple of arguments, until the asking process ends. Yields after each."""
    with suppress(EOFError, BrokenPipeError):
        while True:
            CopyingPickler(answers, pickle.HIGHEST_PROTOCOL).dump(answer(*pickle.load(requests)))
            answers.flush()
            yield
