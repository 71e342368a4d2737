"""The switches for debug checks and for profiling, and how they reach other processes.

A job that typedflow gives to a worker runs through `run_in_modes`. Workers that other code starts are given
no job, and keep the modes under which they started.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

_OFF = ("", "0", "false", "no", "off")


class Modes(NamedTuple):
    debug: bool = False
    profile: bool = False


@dataclass(eq=False)
class DebugReport:
    """What a `debug` block gives."""

    # The annotations that could not be checked, in the block's calls, here and in a Loader's workers.
    unverified: list[str] = field(default_factory=list)


@dataclass(eq=False)
class _Block:
    """Some switches, set for one thread or for all. Unpickled in a new process, it holds there for good."""

    switches: dict[str, bool]
    thread: int | None = None
    report: DebugReport | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, report=None)
        _blocks.append(self)


_DEFAULT = Modes(debug=os.environ.get("TYPEDFLOW_DEBUG", "").strip().lower() not in _OFF)
# The open blocks, of which the latest decides. Those of different threads may end in any order.
_blocks: list[_Block] = []


def current_modes() -> Modes:
    if not _blocks:
        return _DEFAULT
    switches, threads = _DEFAULT._asdict(), (None, threading.get_ident())
    for block in tuple(_blocks):
        if block.thread in threads:
            switches |= block.switches
    return Modes(**switches)


def run_in_modes(modes: Modes, job: Callable[..., Result], *arguments: Any) -> Result:
    """Run a job under the modes of its sender. The other threads of a worker may have other senders."""
    with _opened(_Block(modes._asdict(), threading.get_ident())):
        return job(*arguments)


def report_unverified(reasons: Iterable[str]) -> None:
    for report in filter(None, [block.report for block in tuple(_blocks)]):
        report.unverified += [each for each in reasons if each not in report.unverified]


@contextmanager
def _opened(block: _Block) -> Iterator[None]:
    _blocks.append(block)
    try:
        yield
    finally:
        _blocks.remove(block)


@contextmanager
def _opened_for_all(block: _Block) -> Iterator[None]:
    """For every thread, and for the processes that start meanwhile."""
    from multiprocessing import current_process

    # A new process gets a copy of this dict. A fork server would give it the environment of an earlier time.
    inherited: dict[object, object] = current_process()._config  # type: ignore[attr-defined]
    inherited[key := f"typedflow {id(block)}"] = block
    try:
        with _opened(block):
            yield
    finally:
        del inherited[key]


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
    with _opened_for_all(_Block({"debug": enabled}, report=report)):
        yield report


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
    with _opened_for_all(_Block({"profile": enabled})):
        yield
