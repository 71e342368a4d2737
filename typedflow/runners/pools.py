"""Process pools that come through Ctrl-C and the death of a worker or of their parent."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from typedflow.schema.errors import TypedflowError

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


def submit(pool: ProcessPoolExecutor, job: Callable[[], Result]) -> Future[Result]:
    """Start a job. On a broken pool, its future has failed already."""
    # Submitting may start a worker, which should not hear Ctrl-C before `_prepare_process` has run.
    ours = _inside(pool)._initializer is _prepare_process
    try:
        if ours:
            _hold_interrupts(True)
        return pool.submit(_run_in_process, job)
    except BrokenExecutor as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        return failed
    finally:
        if ours:
            _hold_interrupts(False)


def was_lost(pool: ProcessPoolExecutor, future: Future[Any]) -> bool:
    """Wait for a job, and tell whether a worker's death ended it."""
    while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
        # A job that is submitted just as its pool breaks is never answered.
        if _inside(pool)._broken:
            return True
        _end_half_sent_result(pool)
    return isinstance(future.exception(), BrokenExecutor)


def _end_half_sent_result(pool: ProcessPoolExecutor) -> None:
    """A pool waits for ever on a worker that died while sending, unless every end of the pipe closes."""
    processes = list((_inside(pool)._processes or {}).values())
    if any(process.exitcode for process in processes):
        for process in processes:
            process.kill()
        _inside(pool)._result_queue._writer.close()


def successor(pool: ProcessPoolExecutor) -> ProcessPoolExecutor:
    """A new pool with the settings of a broken one."""
    pool.shutdown()
    old = _inside(pool)
    settings = old._max_workers, old._mp_context, old._initializer, old._initargs
    return ProcessPoolExecutor(*settings, max_tasks_per_child=old._max_tasks_per_child)


def _inside(pool: ProcessPoolExecutor) -> Any:
    """A pool has no public way to read its settings or its health."""
    return pool


def _hold_interrupts(hold: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if hold else signal.SIG_UNBLOCK, [signal.SIGINT])


# The rest runs in the workers.

_busy = False
_interrupted = False


def _prepare_process() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    _hold_interrupts(False)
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
