"""Finding the files of an input folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from typedflow.schema.errors import ConfigError, DataError
from typedflow.support.files import user_path

AnyPath = str | os.PathLike[str]

_LITTER = {"$recycle.bin", "@eadir", "__macosx", "__pycache__", "desktop.ini", "lost+found", "thumbs.db"}


def is_litter(name: str) -> bool:
    """Whether an operating system or a tool left this file or folder among the data."""
    return name.lower() in _LITTER


def file_iterator(root_dir: AnyPath, extension: str | None = None, recurse: bool = True) -> Iterator[bytes]:
    """Yield the bytes of a folder's files in sorted order, without hidden files and system litter.

    Litter is what systems leave among data, such as `__MACOSX` and `Thumbs.db`. Links are followed.

    Args:
        root_dir: The folder.
        extension: Such as "mid" or ".mid", matched in any letter case; by default every file counts.
        recurse: Whether to look into the folders within it.
    """
    if extension is not None and not extension.lstrip("."):
        raise ConfigError('The extension is empty. Give one such as "mid", or None for every file.')
    endings = ("",) if extension is None else ("." + extension.lstrip(".").lower(),)
    return map(read_file, find_files(user_path(root_dir), endings, recurse=recurse))


def find_files(root: Path, endings: tuple[str, ...], *, recurse: bool = True) -> Iterator[Path]:
    """The files whose names, in lower case, have one of these endings."""
    if not root.is_dir():
        raise DataError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}. Check the path.")
    return (path for path in _walk(root, recurse, frozenset()) if path.name.lower().endswith(endings))


def _walk(folder: Path, recurse: bool, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link that leads back up.
        return
    for name in sorted(path.name for path in folder.iterdir()):
        path = folder / name
        if name.startswith(".") or is_litter(name):
            continue
        if path.is_dir():
            if recurse:
                yield from _walk(path, recurse, ancestors | {real})
        # A broken link is missing data, which reading will report. A pipe would block for ever.
        elif path.is_file() or not path.exists():
            yield path


def read_file(path: Path, most_bytes: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            # Asking for a number of bytes allocates them all, however short the file is.
            return file.read(most_bytes if os.fstat(file.fileno()).st_size > most_bytes else -1)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
