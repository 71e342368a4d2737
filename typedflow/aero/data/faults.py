"""Saying which case, key and file a fault belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import HEAD_BYTES, placeholder_fault


@contextmanager
def naming(case: str, key: str) -> Iterator[None]:
    try:
        yield
    except (DataError, OSError) as error:
        raise DataError(f"case {quoted(case)}, key {quoted(key)}: {error}") from error.__cause__


def file_head(path: Path) -> bytes:
    """The first bytes of a file that is not a mere placeholder."""
    with path.open("rb", buffering=0) as stream:
        head = stream.read(HEAD_BYTES)
    if fault := placeholder_fault(head):
        raise DataError(f"{path}: {fault}")
    return head


def unreadable(path: Path, kind: str) -> DataError:
    return DataError(f"{path}: the file is cut short, damaged, or not {kind}. Write or copy it again.")
