"""Saying which case, key and file a fault belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typedflow.schema.errors import DataError, TypedflowError, TypedflowWarning
from typedflow.schema.wording import quoted
from typedflow.support.files import HEAD_BYTES, placeholder_fault
from typedflow.support.memory import machine_memory

_SMALLER = "If that size is right, export a part of it."
_TOO_LARGE = f"has more values than this machine's memory holds. {_SMALLER}"


@contextmanager
def naming(case: str, key: str) -> Iterator[None]:
    """Put the case and the key before the message of a fault in reading."""
    try:
        yield
    except (DataError, OSError) as error:
        raise _of_key(case, key, error) from error.__cause__
    except MemoryError as error:
        raise _of_key(case, key, _TOO_LARGE) from error


def reason_of(error: DataError, case: str) -> str:
    """Its message, less what `naming` has put before it."""
    return str(error).removeprefix(str(_of_key(case, error.key, ""))) if error.key else str(error)


def _of_key(case: str, key: str, reason: object) -> DataError:
    error = DataError(f"case {quoted(case)}, key {quoted(key)}: {reason}")
    error.key = key
    return error


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Around a library's parser, which fails on a file with whatever class it runs into."""
    try:
        yield
    except (TypedflowError, TypedflowWarning, ImportError, PermissionError):
        raise
    except MemoryError as error:
        raise DataError(f"{path}: {_TOO_LARGE}") from error
    except Exception as error:
        said = str(error).strip().partition("\n")[0][:300]
        raise DataError(f"{unreadable(path, kind)} ({type(error).__name__}: {said})") from error


def file_head(path: Path) -> bytes:
    """The first bytes of a file that is not a mere placeholder."""
    with path.open("rb", buffering=0) as stream:
        head = stream.read(HEAD_BYTES)
    if fault := placeholder_fault(head):
        raise DataError(f"{path}: {fault}")
    return head


def require_part(owner: Path, part: Path) -> Path:
    """A file that `owner` names."""
    if not part.exists():
        raise DataError(f"{owner}: a part of it is missing: {part}. Copy that too.")
    return part


def require_room(path: Path, what: str, size: int) -> None:
    """Before `size` bytes are read. Linux would grant them, and kill the process once they are filled."""
    if size > (memory := machine_memory()):
        raise DataError(
            f"{path}: {what} would take {size / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB. "
            + _SMALLER
        )


def unreadable(path: Path, kind: str) -> DataError:
    """For a failure that a sound file may cause too, by a part of its format that the reader lacks."""
    return DataError(f"{path}: cannot be read as {kind}. If it is cut short, write or copy it again.")


def damaged(path: Path, evidence: str) -> DataError:
    """For a file that contradicts itself or its format."""
    return DataError(f"{path}: is cut short or damaged: {evidence}. Write or copy it again.")
