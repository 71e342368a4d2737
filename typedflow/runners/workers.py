"""What differs between kinds of executor: their size, how a worker's death shows, and how to go on."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from typedflow.schema.errors import ConfigError, TypedflowError

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)

MAX_ATTEMPTS = 3
_SECONDS_BETWEEN_COUNTS = 1.0


class Pending(Protocol[Result_co]):
    """What the futures of the standard library and of Dask have in common."""

    def result(self) -> Result_co: ...
    def exception(self) -> BaseException | None: ...
    def cancel(self) -> object: ...


class Workers(ABC):
    attempts = 1
    """How often an item is run alone before it is blamed for its workers' deaths."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def submit(self, job: Callable[[], Result]) -> Pending[Result]: ...

    def was_lost(self, pending: Pending[object]) -> bool:
        """Wait for a job, and tell whether a worker's death ended it."""
        return False

    def recover(self) -> None:  # noqa: B027
        """Make ready for new jobs after a worker's death."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever `recover` started."""


def workers_of(executor: Executor | Client) -> Workers:
    if isinstance(executor, ProcessPoolExecutor):
        return _Processes(executor)
    if isinstance(executor, Executor):
        return _AnyExecutor(executor)
    # Whoever holds a client has imported Dask already.
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        return _Cluster(executor)
    raise ConfigError(
        f"The executor is a {type(executor).__name__}. Give a concurrent.futures.Executor or a Dask Client."
    )


class _AnyExecutor(Workers):
    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def count(self) -> int:
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, job: Callable[[], Result]) -> Pending[Result]:
        return self._executor.submit(job)


class _Processes(_AnyExecutor):
    """One death breaks a process pool for good, so a pool with the same settings takes its place."""

    attempts = MAX_ATTEMPTS

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        super().__init__(pool)
        self._original: Any = pool  # A pool has no public way to read its settings.

    def submit(self, job: Callable[[], Result]) -> Pending[Result]:
        try:
            return self._executor.submit(_run_in_process, job)
        except BrokenExecutor as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            return failed

    def was_lost(self, pending: Pending[object]) -> bool:
        return isinstance(pending.exception(), BrokenExecutor)

    def recover(self) -> None:
        self._executor.shutdown()
        old = self._original
        self._executor = ProcessPoolExecutor(
            old._max_workers,
            old._mp_context,
            old._initializer,
            old._initargs,
            max_tasks_per_child=old._max_tasks_per_child,
        )

    def close(self) -> None:
        if self._executor is not self._original:
            self._executor.shutdown(cancel_futures=True)


class _Cluster(Workers):
    """Dask restarts workers and retries their tasks by itself, before it reports a death."""

    def __init__(self, client: Client) -> None:
        self._client: Any = client  # Most of the client's methods have no annotations.
        self._threads = 1
        self._next_count = 0.0

    def count(self) -> int:
        # A cluster on a batch queue grows while the job runs.
        if time.monotonic() >= self._next_count:
            self._threads = max(1, sum(self._client.nthreads().values()))
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
        return self._threads

    def submit(self, job: Callable[[], Result]) -> Pending[Result]:
        # The item stays inside the job: Dask would search an argument for tasks and keys.
        pending: Pending[Result] = self._client.submit(job, key=f"typedflow-{uuid.uuid4().hex}")
        return pending

    def was_lost(self, pending: Pending[object]) -> bool:
        from distributed import KilledWorker

        return isinstance(pending.exception(), KilledWorker)


@contextmanager
def local_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    # Forking a process that has used torch's or VTK's threads can deadlock.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare_process)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


_busy = False
_interrupted = False


def _prepare_process() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _interrupt(*_: object) -> None:
    """Ctrl-C unwinds a running job, which removes its partial files; an idle worker prints nothing."""
    global _interrupted
    _interrupted = True
    if _busy:
        raise KeyboardInterrupt


def _exit_with_parent() -> None:
    """A pool's workers would otherwise wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_process(job: Callable[[], Result]) -> Result:
    global _busy
    try:
        _busy = True
        if _interrupted:
            raise KeyboardInterrupt
        return job()
    except Exception as error:
        # An exception that cannot be unpickled breaks the pool, and would pass for a death.
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            lines = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
            raise TypedflowError("\n".join(lines)) from error
        raise
    finally:
        _busy = False
