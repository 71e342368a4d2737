"""Reading in a process apart, since a bad file can crash the libraries that parse meshes and HDF5.

The process is started, not forked, since a fork of a process with threads can deadlock.
"""

import atexit
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from typedflow.data.faults import naming
from typedflow.data.formats import reader_for
from typedflow.data.layout import Layout
from typedflow.schema.errors import DataError, TypedflowError, TypedflowWarning
from typedflow.schema.wording import quoted
from typedflow.support.companion import Companion, Crash, private_streams, serve
from typedflow.support.transport import Reply, attempt, received

Result = TypeVar("Result")


class _Isolated(Companion):
    def __init__(self) -> None:
        # What the libraries print about a bad file is noise beside the error that names it.
        paths = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        super().__init__(__name__, env=os.environ | paths, stderr=subprocess.DEVNULL)
        self._layout: Layout | None = None
        self._holds = False

    def hold(self, layout: Layout) -> bool:
        """Send the other process a layout, which it keeps from case to case with its memos.

        False for a layout with a class that only this process has, such as a script's own kind of spec.
        """
        if not (self.is_running and self._layout is layout):
            try:
                self._holds = self.ask((pickle.dumps(layout),))
            except (pickle.PicklingError, AttributeError):
                return False
            except Crash as crash:
                raise TypedflowError(
                    f"The process that reads meshes has not started ({crash}). "
                    f"To see why, run `{sys.executable} -m {__name__}`."
                ) from None
            self._layout = layout
        return self._holds


# Starting one takes seconds, so they are kept: as many as threads have read at once.
_idle: list[_Isolated] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


def read_safely(
    read: Callable[[Layout, str, list[str]], Result], layout: Layout, case: str, keys: list[str]
) -> Result:
    """`read(layout, case, keys)`, a function of typedflow's. If it crashes, that is the case's DataError."""
    if not (files := _files_that_may_crash(layout, case, keys)):
        return read(layout, case, keys)
    try:
        companion = _idle.pop()
    except IndexError:
        companion = _Isolated()
    try:
        if not companion.hold(layout):
            return read(layout, case, keys)
        reply: Result | Reply[Result] = companion.ask((read, case, keys))
    except Crash as crash:
        raise DataError(
            f"case {quoted(case)}: reading {' and '.join(files)} has crashed ({crash}). A file may declare "
            "more than this machine's memory holds, or be cut short. Export the case again, or leave it out."
        ) from None
    finally:
        _idle.append(companion)
    return received(reply)


def _files_that_may_crash(layout: Layout, case: str, keys: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for key in keys:
        with naming(case, key):
            path = None if layout.source(key).table else layout.find(case, key)
        if path and reader_for(path).may_crash:
            found[str(path)] = None
    return list(found)


@atexit.register
def _stop_all() -> None:
    while _idle:
        _idle.pop().stop()


def _serve() -> None:
    # The asking process has the user's filters.
    warnings.simplefilter("always", TypedflowWarning)
    held: list[Layout] = []

    def answer(first: bytes | Callable[..., object], *arguments: object) -> Reply[object] | bool:
        if not isinstance(first, bytes):
            return attempt(lambda: first(*held, *arguments))
        held.clear()
        with suppress(AttributeError, ImportError):
            held.append(pickle.loads(first))
        return bool(held)

    for _ in serve(answer, *private_streams()):
        pass


if __name__ == "__main__":
    _serve()
