"""Carrying an exception out of a worker whole. Pickle alone fails on many, and torch sends only text."""

import pickle
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


class WorkerTraceback(Exception):
    """The cause of an error from a worker: it shows where in that process the error arose."""


@dataclass(frozen=True)
class Failure:
    pickled: bytes
    trace: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        form = next(form for form in _forms(error) if _survives(form, error))
        return cls(pickle.dumps(form), "".join(traceback.format_exception(error)))


def received(sent: Result | Failure) -> Result:
    """What a worker's job returned; if it failed, its error is raised here."""
    if isinstance(sent, Failure):
        raise pickle.loads(sent.pickled) from WorkerTraceback(f"\n{sent.trace.rstrip()}")
    return sent


@dataclass(frozen=True)
class _Parts:
    """Unpickles as an exception without calling its `__init__`, whose parameters need not be its `args`."""

    kind: type[Exception]
    args: tuple[object, ...]
    attributes: dict[str, object]

    def __reduce__(self) -> tuple[Any, ...]:
        return _assembled, (self.kind, self.args), self.attributes


def _assembled(kind: type[Exception], args: tuple[object, ...]) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    return error


def _forms(error: Exception) -> Iterator[object]:
    """Ways to send an error, the most faithful first. The last, a bare Exception, always survives."""
    yield error
    kind = type(error)
    attributes = {name: value for name, value in vars(error).items() if _pickles(value)}
    yield _Parts(kind, error.args, attributes)
    yield _Parts(kind, (str(error),), attributes)
    # A class defined in a function cannot be named in another process, but one of its bases can.
    for base in kind.__mro__[1:]:
        if issubclass(base, Exception):
            yield _Parts(base, (f"{kind.__name__}: {error}",), attributes)


def _survives(form: object, error: Exception) -> bool:
    try:
        twin = pickle.loads(pickle.dumps(form))
        same_text = str(twin) == str(error) or (isinstance(form, _Parts) and form.kind is not type(error))
        return same_text and getattr(twin, "__notes__", None) == getattr(error, "__notes__", None)
    except Exception:
        return False


def _pickles(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True
