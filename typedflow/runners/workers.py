"""What differs between kinds of executor: their size, how a worker's death shows, and how to go on."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from typedflow.runners.resident import Resident
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.transport import Reply, with_warnings

Item = TypeVar("Item")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)

_SECONDS_BETWEEN_COUNTS = 1.0


class Pending(Protocol[Result_co]):
    """What the futures of the standard library and of Dask have in common."""

    def result(self) -> Result_co: ...
    def exception(self) -> BaseException | None: ...
    def cancel(self) -> object: ...


class Client(Protocol):
    """Enough of a Dask client for a type checker to tell it from other objects."""

    @property
    def submit(self) -> Callable[..., Any]: ...
    @property
    def nthreads(self) -> Callable[..., Any]: ...


class Workers:
    """The workers of an executor, such as a thread pool, in which they do not die."""

    attempts = 1
    """How often an item is run alone before it is blamed for its workers' deaths."""

    def __init__(self, executor: Executor | Client) -> None:
        # Most of a client's methods have no annotations, and a pool's settings and health are private.
        self._executor: Any = executor

    def count(self) -> int:
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def resident(self, function: Callable[[Item], Result]) -> Callable[[Item], Result]:
        """The function, in a form that is not copied anew for each item."""
        return function

    def submit(self, job: Callable[[], Result]) -> Pending[Result | Reply[Result]]:
        pending: Pending[Result] = self._executor.submit(job)
        return pending

    def was_lost(self, pending: Pending[object]) -> bool:
        """Wait for a job, and tell whether a worker's death ended it."""
        return False

    def recover(self) -> None:
        """Make ready for new jobs after a worker's death."""

    def close(self) -> None:
        """Stop whatever `recover` started."""


class DaskWorkers(Workers):
    """Dask restarts workers and retries their tasks by itself, before it reports a death.

    It tries `distributed.scheduler.allowed-failures` times, and may pause for its timeout on connecting.
    """

    _threads = 1
    _next_count = 0.0

    def count(self) -> int:
        # A cluster on a batch queue grows while the job runs.
        if time.monotonic() >= self._next_count:
            self._threads = max(1, sum(self._executor.nthreads().values()))
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
        return self._threads

    def resident(self, function: Callable[[Item], Result]) -> Callable[[Item], Result]:
        return Resident(unseen_by_mypy("distributed.protocol.pickle").dumps(function))

    def submit(self, job: Callable[[], Result]) -> Pending[Result | Reply[Result]]:
        # The item stays inside the job: Dask would search an argument for tasks and keys.
        return _Fetched(
            self._executor.submit(partial(with_warnings, job), key=f"typedflow-{uuid.uuid4().hex}")
        )

    def was_lost(self, pending: Pending[object]) -> bool:
        return isinstance(pending.exception(), unseen_by_mypy("distributed").KilledWorker)


class _Fetched(Generic[Result]):
    """A future that is done only once its result is here, as a worker's death can take one that is not."""

    def __init__(self, remote: Pending[Result]) -> None:
        self._remote = remote
        self._local: Future[Result] = Future()

    def exception(self) -> BaseException | None:
        if not self._local.done():
            try:
                self._local.set_result(self._remote.result())
            except Exception as error:
                self._local.set_exception(error)
        return self._local.exception()

    def result(self) -> Result:
        self.exception()
        return self._local.result()

    def cancel(self) -> object:
        return self._remote.cancel()
