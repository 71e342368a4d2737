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

    unverified: list[str] = field(default_factory=list)
    """The annotations that could not be checked, in the block's calls, here and in a `Loader`'s workers."""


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
    """Check every value on every edge, for the length of a `with` block.

    It holds for direct calls too, in every thread of this process and in the workers that start within the
    block. `TYPEDFLOW_DEBUG=1`, set before typedflow is imported, switches it on for a whole process and its
    workers. `Loader` and the runners send the mode with each job, so it also reaches persistent workers and a
    cluster. It is no part of a pickle: in a worker that you give jobs yourself, put the block into the job.

    It finds:

    - a wrong class, key, dtype or shape, in any element of a record or a container, and in any annotated
      attribute of an object;
    - one axis name with two sizes, across keys or from input to output. The attributes of an object share
      their axis names with each other, but not with what is outside it;
    - a promised key that is missing, and a key stage that does not do what it declares;
    - NaN and infinity, even on their way into a stage that would remove them. An additive attention mask,
      which holds only 0 and `-inf`, is allowed;
    - an index that is out of range;
    - a typed stage that has written to its input, through torch or NumPy, or has edited its dicts or lists;
    - a value that a beartype validator in `Annotated` refuses;
    - a delta that is taken for a state, or a named axis in another place, between one call and the next. It
      remembers both of each tensor that a stage or a `Loader` hands out, until that is changed in place. It
      does not know a copy, such as one on another device, and does not check a plain function or module.

    It does not read private attributes, properties, or what lies under `Any`. Values cannot show a unit or an
    order of columns, nor tell two draws of equal size apart; only the checks of types do that.

    It reads every row that enters, so its cost follows the mesh and not the drawn sample. To see writes
    through NumPy, it takes a checksum of a stage's input before and after each call. A class that sets
    `writes_through_torch_only = True`, as the built-in stages do, is spared that. Its subclasses are not.

    Args:
        enabled: `False` suspends debug mode for the block.

    Yields:
        A report, whose `unverified` lists each annotation that could not be checked, with the reason.
            Examples are an iterator's elements, a callable's signature, a mark, a name that cannot be
            resolved, and a constraint of pydantic. It covers this process and a `Loader`'s workers, but no
            other workers.

    Raises:
        CheckError: From a call in the block, for a bad value. For a bad output it is the subclass
            `InvalidTransformOutputException`.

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
