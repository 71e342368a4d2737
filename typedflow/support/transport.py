"""Carrying a job's result, exception and warnings out of a worker process."""

import io
import math
import os
import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from typedflow.schema.errors import TypedflowWarning, warn

Result = TypeVar("Result")


class WorkerTraceback(Exception):
    """The cause of an error from a worker: it shows where in that process the error arose."""


@dataclass(frozen=True)
class SentError:
    """An exception, whole. Pickle alone fails on many, and torch would send only its text."""

    pickled: bytes
    trace: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        form = next(form for form in _forms(error) if _survives(form, error))
        return cls(pickle.dumps(form), "".join(traceback.format_exception(error)))


class Reply(NamedTuple, Generic[Result]):
    """What a worker sends back. It is a named tuple, because torch looks inside those for tensors to pin."""

    result: Result | SentError
    warnings: list[str]


def attempt(job: Callable[[], Result]) -> Reply[Result]:
    """Run a job in a worker. Its exception is a result."""

    def result_or_failure() -> Result | SentError:
        try:
            return job()
        except Exception as error:
            return SentError.of(error)

    return with_warnings(result_or_failure)


def with_warnings(job: Callable[[], Result | SentError]) -> Reply[Result]:
    """Run a job in a worker, and keep the TypedflowWarnings that it would have shown there."""
    with _keeper.keeping() as kept:
        return Reply(job(), kept)


def received(sent: Result | Reply[Result]) -> Result:
    """A job's result. The warnings and the exception of a worker's reply are raised here."""
    if not isinstance(sent, Reply):
        return sent
    for message in sent.warnings:
        warn(message)
    result: Result | SentError = sent.result
    if isinstance(result, SentError):
        raise pickle.loads(result.pickled) from WorkerTraceback(f"\n{result.trace.rstrip()}")
    return result


def exit_with_parent() -> None:
    """End this worker when its parent is killed. It would otherwise wait for ever, or work on."""
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _WarningKeeper:
    """Stands in for `warnings.showwarning` while any job runs. `catch_warnings` would mix up threads."""

    def __init__(self) -> None:
        self._kept_by_thread: dict[int, list[str]] = {}
        self._show: Callable[..., None] = warnings.showwarning
        self._lock = threading.Lock()

    @contextmanager
    def keeping(self) -> Iterator[list[str]]:
        with self._lock:
            kept = self._kept_by_thread[threading.get_ident()] = []
            if warnings.showwarning is not self:
                self._show, warnings.showwarning = warnings.showwarning, self
        try:
            yield kept
        finally:
            with self._lock:
                self._kept_by_thread.pop(threading.get_ident(), None)
                if not self._kept_by_thread and warnings.showwarning is self:
                    warnings.showwarning = self._show

    def __call__(self, message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        kept = self._kept_by_thread.get(threading.get_ident())
        if kept is not None and issubclass(category, TypedflowWarning):
            kept.append(str(message))
        else:
            self._show(message, category, *place, **more)


_keeper = _WarningKeeper()


@dataclass(frozen=True)
class Deferred:
    """Unpickles as `function(*arguments)`."""

    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def pickled_copy(value: object) -> bytes:
    """A pickle that shares nothing. A pool's own would move each tensor to shared memory, and hold a file."""
    stream = io.BytesIO()
    CopyingPickler(stream).dump(value)
    return stream.getvalue()


class CopyingPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return copied_tensor(value)


def copied_tensor(value: Any, most_bytes: float = math.inf) -> Any:
    """For `reducer_override`: a plain tensor as its own elements, not the storage that it is a view of."""
    torch = sys.modules.get("torch")
    if torch and type(value) is torch.Tensor and value.is_cpu and not value.requires_grad:
        # NumPy has no sparse or nested arrays, and lacks some dtypes.
        with suppress(TypeError, RuntimeError):
            if value.nbytes <= most_bytes:
                return _tensor_of, (value.numpy(force=True),)
    return NotImplemented


def _tensor_of(array: Any) -> object:
    import torch

    # The copy is torch's own memory: aligned, and resizable like that of any other batch.
    return torch.from_numpy(array).clone()


def _forms(error: Exception) -> Iterator[object]:
    """Ways to send an error, the most faithful first. The last, a bare Exception, always survives."""
    yield error
    kind = type(error)
    attributes = {name: value for name, value in vars(error).items() if _pickles(value)}
    # Once Dask is imported, pickle makes exceptions without `__init__`, which some built-in ones need.
    yield Deferred(_constructed, (kind, error.args, attributes))
    yield Deferred(_assembled, (kind, error.args, attributes))
    yield Deferred(_assembled, (kind, (str(error),), attributes))
    # A class defined in a function cannot be named in another process, but one of its bases can.
    for base in kind.__mro__[1:]:
        if issubclass(base, Exception):
            yield Deferred(_assembled, (base, (f"{kind.__name__}: {error}",), attributes))


def _constructed(kind: type[Exception], args: tuple[object, ...], attributes: dict[str, object]) -> Exception:
    error = kind(*args)
    vars(error).update(attributes)
    return error


def _assembled(kind: type[Exception], args: tuple[object, ...], attributes: dict[str, object]) -> Exception:
    """An exception made without its `__init__`, whose parameters need not be its `args`."""
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


def _survives(form: object, error: Exception) -> bool:
    try:
        twin = pickle.loads(pickle.dumps(form))
        same_text = str(twin) == str(error) or (form is not error and type(twin) is not type(error))
        return same_text and getattr(twin, "__notes__", None) == getattr(error, "__notes__", None)
    except Exception:
        return False


def _pickles(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True
