"""Paths as users give them, files that appear whole and replace only their kind, and mere placeholders."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from typedflow.schema.errors import ConfigError, TypedflowError


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Unlike `Path.expanduser`, it takes `~draft.yaml` for the file name that it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def path_from(folder: Path, path: Path) -> str:
    """How a file in `folder` names `path`: relatively, unless they are on two drives of Windows."""
    try:
        name = Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        name = path.as_posix()
    if not is_unicode(name):
        raise ConfigError(f"The path {str(path)!a} is not UTF-8, so no file can name it. Rename it.")
    return name


def is_unicode(name: str) -> bool:
    """False for a file name in another encoding, whose bytes Python holds as surrogates."""
    return name.encode(errors="ignore").decode() == name


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which replaces `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, because VTK and Matplotlib choose the format by it.
    partial = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(partial)):
            error.filename = str(target)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def require_replaceable(
    target: Path,
    kind: str,
    is_of_kind: Callable[[Path], bool],
    remedy: str = "Name another file",
    error: type[TypedflowError] = ConfigError,
) -> None:
    """Refuse to write `target` unless it is absent, empty, or an earlier output of the same `kind`."""
    if target.exists() and not (target.is_file() and (not target.stat().st_size or is_of_kind(target))):
        raise error(f"{target} is not {kind}, and would be lost. {remedy}, or delete this one.")


def file_status(file: Path) -> list[int]:
    """Numbers that change when a file does, or when a folder gains or loses one. Empty if it is absent."""
    try:
        status = file.stat()
    except OSError:
        return []
    return [status.st_mtime_ns, status.st_size, status.st_ino]


def first_bytes(path: Path) -> bytes:
    """The start of a file, where the mark of its kind is looked for."""
    with path.open("rb") as file:
        return file.read(1024)


HEAD_BYTES = 64


def placeholder_fault(head: bytes) -> str | None:
    """What is wrong with a file whose first `HEAD_BYTES` are `head`, or None if it may hold data."""
    if not head:
        return "the file is empty. Write or copy it again."
    if is_lfs_pointer(head):
        return "the file is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
    return None


def is_lfs_pointer(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs")
