"""The switches for debug checks and for profiling. They hold for the whole process."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

_VARIABLE = "TYPEDFLOW_DEBUG"


class Modes(NamedTuple):
    debug: bool = False
    profile: bool = False


@dataclass(eq=False)
class DebugReport:
    """What a `debug` block gives."""

    # The annotations that could not be checked, in the block's calls, here and in a Loader's workers.
    unverified: list[str] = field(default_factory=list)


class _Switches:
    def __init__(self) -> None:
        self._inherited = os.environ.get(_VARIABLE)
        setting = (self._inherited or "").strip().lower()
        self._base = Modes(debug=setting not in ("", "0", "false", "no", "off"))
        # Blocks in different threads may end in any order, so each is removed by its own token.
        self._blocks: dict[object, tuple[str, bool]] = {}
        self._lock = threading.Lock()
        self.reports: list[DebugReport] = []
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

    def report(self, unverified: Iterable[str]) -> None:
        for report in tuple(self.reports):
            report.unverified += [each for each in unverified if each not in report.unverified]

    def __reduce__(self) -> str:
        # cloudpickle copies the methods of a notebook's stages with the globals that they name.
        return "switches"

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
def debug(enabled: bool = True) -> Iterator[DebugReport]:
    """Check every value on every edge, in this process and in the workers that start within the block.

    The block gives a report, whose `unverified` lists the annotations that could not be checked.

    Args:
        enabled: False suspends debug mode for the block.

    >>> from typedflow import source
    >>> with debug() as report:
    ...     source(list[int])([1, 2])
    [1, 2]
    >>> report.unverified
    []
    """
    report = DebugReport()
    switches.reports.append(report)
    try:
        with switches.set("debug", enabled):
            yield report
    finally:
        switches.reports.remove(report)


@contextmanager
def profile(enabled: bool = True) -> Iterator[None]:
    """Add a `Timing` for each stage to the statistics of every call within the block.

    Args:
        enabled: False suspends profiling for the block.

    >>> from typedflow import source
    >>> numbers = source(int)
    >>> with profile():
    ...     numbers(3)
    3
    >>> numbers.get_stats()[0].items_in
    1
    """
    with switches.set("profile", enabled):
        yield
