"""The switches for debug checks and for profiling. They hold for the whole process."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_VARIABLE = "TYPEDFLOW_DEBUG"


class Modes(NamedTuple):
    debug: bool = False
    profile: bool = False


class _Switches:
    def __init__(self) -> None:
        self._inherited = os.environ.get(_VARIABLE)
        setting = (self._inherited or "").strip().lower()
        self._base = Modes(debug=setting not in ("", "0", "false", "no", "off"))
        # Blocks in different threads may end in any order, so each is removed by its own token.
        self._blocks: dict[object, tuple[str, bool]] = {}
        self._lock = threading.Lock()
        # None while all are off, which is the one test that an unchecked call pays for.
        self.active: Modes | None = self._base if any(self._base) else None

    @contextmanager
    def set(self, switch: str, value: bool) -> Iterator[None]:
        token = object()
        with self._lock:
            self._blocks[token] = (switch, value)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                del self._blocks[token]
                self._apply()

    def _apply(self) -> None:
        modes = self._base._replace(**dict(self._blocks.values()))
        self.active = modes if any(modes) else None
        # Spawned workers inherit nothing but the environment.
        value = self._inherited if modes.debug == self._base.debug else str(int(modes.debug))
        if value is None:
            os.environ.pop(_VARIABLE, None)
        else:
            os.environ[_VARIABLE] = value


switches = _Switches()


def current_modes() -> Modes:
    return switches.active or Modes()


@contextmanager
def debug(enabled: bool = True) -> Iterator[None]:
    """Check every value on every edge, in this process and in the workers that start within the block."""
    with switches.set("debug", enabled):
        yield


@contextmanager
def profile(enabled: bool = True) -> Iterator[None]:
    """Add a `Timing` for each stage to the statistics of every call within the block."""
    with switches.set("profile", enabled):
        yield
