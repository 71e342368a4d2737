"""Mapping a function over items, in order, in this process or on workers."""

from __future__ import annotations

import reprlib
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from typedflow.core.runtime.modes import current_modes, run_in_modes
from typedflow.runners.workers import Client, DaskWorkers, Pending, Workers
from typedflow.schema.errors import ConfigError, TypedflowError
from typedflow.schema.wording import quoted
from typedflow.support.extras import needs_extra, unseen_by_mypy
from typedflow.support.transport import Reply, received

Item = TypeVar("Item")
Result = TypeVar("Result")

IN_FLIGHT_PER_WORKER = 4


@contextmanager
def open_executor(workers: int = 0, scheduler: str | None = None) -> Iterator[Executor | Client | None]:
    """The executor that `--workers` and `--scheduler` ask for; None means this process."""
    if workers < 0:
        raise ConfigError(f"The number of workers is {workers}. Give 0 or more.")
    if workers and scheduler is not None:
        raise ConfigError("Give --workers (local processes) or --scheduler (a Dask cluster), not both.")
    if scheduler is not None:
        with _connect(scheduler) as client:
            yield client
    elif workers:
        from typedflow.runners.pools import local_pool

        with local_pool(workers) as pool:
            yield pool
    else:
        yield None


def _connect(scheduler: str) -> AbstractContextManager[Client]:
    with needs_extra("dask", "Working on a Dask cluster"):
        connect: Callable[..., AbstractContextManager[Client]] = unseen_by_mypy("distributed").Client
    fix = "Give the address that the scheduler printed when it started, as tcp://HOST:PORT."
    # Given no address, Dask would quietly start a cluster of its own.
    if not scheduler.strip():
        raise ConfigError(f"The scheduler's address is empty. {fix}")
    try:
        return connect(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"No Dask scheduler answers at {quoted(scheduler)} ({error}). {fix}") from error


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    executor: Executor | Client | None,
    describe: Callable[[Item], str] = reprlib.repr,
    on_error: Callable[[Exception, Item], None] | None = None,
    resident: bool = False,
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in order, reading only a few items ahead.

    An exception keeps its class and gains a note with `describe(item)`, and `on_error` sees both first.
    The items of a killed worker are run again, so `function` must be safe to repeat; each result is yielded
    once. A worker process gets a new copy of `function` for each item, unless that is `resident`.
    """
    notes = _ErrorNotes(describe, on_error)
    if executor is None:
        for item in items:
            yield notes.result(item, partial(function, item))
        return

    with closing(_workers_of(executor)) as workers:
        job = partial(run_in_modes, current_modes(), workers.resident(function) if resident else function)
        with closing(_InFlight(workers, job, notes)) as in_flight:
            for item in items:
                in_flight.add(item)
                while len(in_flight) >= IN_FLIGHT_PER_WORKER * workers.count():
                    yield from in_flight.take()
            while in_flight:
                yield from in_flight.take()


def _workers_of(executor: Executor | Client) -> Workers:
    # These load multiprocessing, which would slow `import typedflow`.
    from concurrent.futures import ProcessPoolExecutor

    from typedflow.runners.pools import ProcessWorkers

    if isinstance(executor, Executor):
        return (ProcessWorkers if isinstance(executor, ProcessPoolExecutor) else Workers)(executor)
    # Whoever holds a client has imported Dask already.
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        return DaskWorkers(executor)
    raise ConfigError(
        f"The executor is a {type(executor).__name__}. Give a concurrent.futures.Executor or a Dask Client."
    )


class _ErrorNotes(NamedTuple, Generic[Item]):
    """Tells an error which item it arose from."""

    describe: Callable[[Item], str]
    on_error: Callable[[Exception, Item], None] | None

    def result(self, item: Item, get_result: Callable[[], Result | Reply[Result]]) -> Result:
        try:
            return received(get_result())
        except Exception as error:
            if self.on_error:
                self.on_error(error, item)
            error.add_note(f"While working on {self.describe(item)}.")
            raise


class _InFlight(Generic[Item, Result]):
    """The items in flight, oldest first."""

    def __init__(
        self, workers: Workers, function: Callable[[Item], Result], notes: _ErrorNotes[Item]
    ) -> None:
        self._workers = workers
        self._function = function
        self._notes = notes
        self._flying: deque[tuple[Item, Pending[Result | Reply[Result]]]] = deque()

    def __len__(self) -> int:
        return len(self._flying)

    def add(self, item: Item) -> None:
        self._flying.append((item, self._submit(item)))

    def take(self) -> Iterator[Result]:
        """The oldest result; after a worker's death, every result in flight."""
        if not self._workers.was_lost(self._flying[0][1]):
            item, pending = self._flying.popleft()
            yield self._notes.result(item, pending.result)
            return
        # A death takes innocent items with it. Only running them one at a time tells which is guilty.
        lost = [self._workers.was_lost(pending) for _, pending in self._flying]
        self._workers.recover()
        for again in lost:
            item, pending = self._flying.popleft()
            yield self._notes.result(item, (self._run_alone(item) if again else pending).result)

    def close(self) -> None:
        for _, pending in self._flying:
            pending.cancel()

    def _submit(self, item: Item) -> Pending[Result | Reply[Result]]:
        return self._notes.result(item, lambda: self._workers.submit(partial(self._function, item)))

    def _run_alone(self, item: Item) -> Pending[Result | Reply[Result]]:
        for _ in range(self._workers.attempts):
            pending = self._submit(item)
            if not self._workers.was_lost(pending):
                return pending
            self._workers.recover()
        raise TypedflowError(
            f"Every worker that was given {self._notes.describe(item)} died. It may need more memory than a "
            "worker has, or crash a library; run it without workers to see. A script that starts workers "
            'must do so under `if __name__ == "__main__":`.'
        )
