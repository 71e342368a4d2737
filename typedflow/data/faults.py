"""Saying which case, key and file a fault belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typedflow.schema.errors import DataError, TypedflowError, TypedflowWarning
from typedflow.schema.wording import quoted
from typedflow.support.files import HEAD_BYTES, placeholder_fault


@contextmanager
def naming(case: str, key: str) -> Iterator[None]:
    try:
        yield
    except (DataError, OSError) as error:
        raise DataError(f"case {quoted(case)}, key {quoted(key)}: {error}") from error.__cause__


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Around a library's parser, which fails on a damaged file with whatever class it runs into."""
    try:
        yield
    except (TypedflowError, TypedflowWarning, ImportError, MemoryError, PermissionError):
        raise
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


def unreadable(path: Path, kind: str) -> DataError:
    return DataError(f"{path}: the file is cut short, damaged, or not {kind}. Write or copy it again.")
