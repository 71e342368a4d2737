"""Process pools that come through Ctrl-C and the death of a worker or of their parent."""

import multiprocessing
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from typedflow.runners.resident import Resident
from typedflow.runners.workers import Pending, Workers
from typedflow.support.transport import Deferred, Reply, attempt, exit_with_parent, pickled_copy

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.25


@contextmanager
def local_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    # Forking a process that has used torch's or VTK's threads can deadlock.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare_process)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class ProcessWorkers(Workers):
    """One death breaks a process pool for good, so another takes its place."""

    attempts = 3
    _replaced = False

    def resident(self, function: Callable[[Item], Result]) -> Callable[[Item], Result]:
        return Resident(pickled_copy(function))

    def submit(self, job: Callable[[], Result]) -> Pending[Result | Reply[Result]]:
        # Submitting may start a worker, which should not hear Ctrl-C before `_prepare_process` has run.
        ours = self._executor._initializer is _prepare_process
        future: Future[Result | Reply[Result]] = Future()
        try:
            if ours:
                _hold_interrupts(True)
            future = self._executor.submit(_run_in_process, pickled_copy(job))
        except BrokenExecutor as error:
            future.set_exception(error)
        finally:
            if ours:
                _hold_interrupts(False)
        return future

    def was_lost(self, pending: Pending[object]) -> bool:
        assert isinstance(pending, Future)
        while not wait([pending], _SECONDS_BETWEEN_LOOKS).done:
            # A job that is submitted just as its pool breaks is never answered.
            if self._executor._broken:
                return True
            self._end_half_sent_result()
        return isinstance(pending.exception(), BrokenExecutor)

    def _end_half_sent_result(self) -> None:
        """A pool waits for ever on a worker that died while sending, unless every end of the pipe closes."""
        processes = list((self._executor._processes or {}).values())
        if any(process.exitcode for process in processes):
            for process in processes:
                process.kill()
            self._executor._result_queue._writer.close()

    def recover(self) -> None:
        old, self._replaced = self._executor, True
        old.shutdown()
        settings = old._max_workers, old._mp_context, old._initializer, old._initargs
        self._executor = ProcessPoolExecutor(*settings, max_tasks_per_child=old._max_tasks_per_child)

    def close(self) -> None:
        if self._replaced:
            self._executor.shutdown(cancel_futures=True)


def _hold_interrupts(hold: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if hold else signal.SIG_UNBLOCK, [signal.SIGINT])


# The rest runs in the workers.

_busy = False
_interrupted = False


def _prepare_process() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    _hold_interrupts(False)
    exit_with_parent()


def _interrupt(*_: object) -> None:
    """Ctrl-C unwinds a running job, which removes its partial files; an idle worker prints nothing."""
    global _interrupted
    _interrupted = True
    if _busy:
        raise KeyboardInterrupt


def _run_in_process(pickled_job: bytes) -> Reply[Deferred]:
    global _busy
    try:
        _busy = True
        if _interrupted:
            raise KeyboardInterrupt
        return attempt(lambda: Deferred(pickle.loads, (pickled_copy(pickle.loads(pickled_job)()),)))
    finally:
        _busy = False
