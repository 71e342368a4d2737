"""A pipeline's outputs as one TFRecord file each, all of which appear together or not at all."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from typedflow.runners.tfrecord import replacing
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.support.files import atomic_path

_PLAIN_NAME = re.compile(r"[^/\\:\x00-\x1f]+")


def dataset_paths(names: Iterable[str], folder: Path, base: str | None = None) -> dict[str, Path]:
    """The file `[<base>_]<name>.tfrecord` for each output name."""
    names = list(names)
    for part in [*names, base] if base else names:
        if not _PLAIN_NAME.fullmatch(part):
            raise ConfigError(
                f"{quoted(part)} cannot be part of a file name in {folder}. "
                "Give a name that is not empty and has no slash, colon or control character."
            )
    if len({name.casefold() for name in names}) < len(names):
        raise ConfigError(
            f"The outputs {listed(names)} would share a file where letter case is ignored. Rename one."
        )
    return {name: folder / (f"{base}_{name}.tfrecord" if base else f"{name}.tfrecord") for name in names}


@contextmanager
def writing_datasets(paths: Mapping[str, Path]) -> Iterator[Callable[[Mapping[str, list[bytes]]], None]]:
    """Yield a function that appends framed records to the files of their outputs."""
    for path in paths.values():
        if path.is_dir():
            raise ConfigError(f"The output {path} is a folder. Move it, or choose another output folder.")
        if path.parent.exists() and not path.parent.is_dir():
            raise ConfigError(f"The output folder {path.parent} is a file. Choose another.")

    with replacing(paths.values()), ExitStack() as stack:
        files: dict[str, BinaryIO] = {}
        for name, path in paths.items():
            files[name] = stack.enter_context(atomic_path(path)).open("wb")
            stack.callback(_abandon, files[name])

        def append(records: Mapping[str, list[bytes]]) -> None:
            for name, frames in records.items():
                with _blaming(paths[name]):
                    files[name].writelines(frames)

        yield append
        # Every file is on the disk before the first replaces an earlier one.
        for name, file in files.items():
            with _blaming(paths[name]):
                file.flush()
                os.fsync(file.fileno())
                file.close()


def _abandon(file: BinaryIO) -> None:
    # On a full disk closing fails too, and would hide the first error.
    with suppress(OSError):
        file.close()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise
