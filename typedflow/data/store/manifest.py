"""A store's manifest, which says what the store holds. Replacing it is what changes the store."""

import errno
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from typedflow.schema.errors import DataError
from typedflow.support.files import write_text

FORMAT_VERSION: Final = 2
MANIFEST_NAME = "manifest.json"
RECORD_NAME = "case.json"
CONFIG_NAME = "config.yaml"
PENDING_NAME = ".pending"
CONFIG_COMMENT = "Written by `typedflow convert`, and again by each run of it."

_FORMAT = "typedflow store"
_LOCK_NAME = ".lock"
_LOCK_SECONDS = 0.5


class Manifest(BaseModel):
    format: str = _FORMAT
    version: int = FORMAT_VERSION
    complete: bool
    """False until the first conversion has finished."""
    source: str | None
    """The folder of the source cases, relative to the store; None for a user's own data set."""
    source_id: str = ""
    """Stays the same when the store moves, alone or with its source. Version 1 has none."""
    cases: list[str]
    contents: dict[str, str] = {}
    """A digest of each case's values and their order. Version 1 has none."""
    moving: dict[str, list[str]] = {}
    """Cases whose new files are still in their pending folders, with the old files that are to go."""


def digest(*values: object) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=8).hexdigest()


def folder_id(source: Path | None) -> str:
    return digest(source and str(source.resolve()))


def pending_folder(root: Path, case: str) -> Path:
    """Where the new files of a case wait until the conversion has finished."""
    return root / PENDING_NAME / digest(case)


def read_manifest(folder: Path) -> Manifest | None:
    """The manifest of a store, or None for a folder that has none."""
    path = folder / MANIFEST_NAME
    content = path.read_bytes() if path.is_file() else b""
    # Data sets have manifests of their own under this name.
    header = re.match(rb'\s*\{\s*"format": "%b"(?:,\s*"version": (\d+))?' % _FORMAT.encode(), content)
    if not header:
        return None
    if header[1] and not 1 <= int(header[1]) <= FORMAT_VERSION:
        raise DataError(
            f"{path}: a store of version {int(header[1])}, but this typedflow reads up to version "
            f"{FORMAT_VERSION}. Upgrade typedflow, or convert into a new folder."
        )
    try:
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise DataError(
            f"{path}: is cut short or damaged. Delete it, and run `typedflow convert` again."
        ) from None


def write_json(path: Path, record: BaseModel) -> None:
    write_text(path, record.model_dump_json(indent=1) + "\n")


def is_store_config(path: Path) -> bool:
    try:
        with path.open("rb") as config:
            return config.readline(200).strip() == f"# {CONFIG_COMMENT}".encode()
    except OSError:
        return False


def has_store_config(folder: Path) -> bool:
    """Whether `convert` has written a config here, and the cases' records beside it."""
    # Users copy a store's config to their own cases, comment and all.
    return is_store_config(folder / CONFIG_NAME) and any(folder.rglob(RECORD_NAME))


def settled_manifest(root: Path) -> Manifest | None:
    """The manifest, once every file that it speaks of is in its place."""
    manifest = read_manifest(root)
    while manifest and manifest.moving:
        # A conversion is at its last step, or was killed there.
        try:
            with suppress(Timeout), locked(root):
                finish_moving(root)
        except OSError as error:
            raise DataError(
                f"{root}: a conversion is at its last step or was stopped there, and that cannot be finished "
                f"from here ({error.strerror}). Wait for it, or run `typedflow convert` again."
            ) from None
        manifest = read_manifest(root)
    return manifest


def open_store(root: Path) -> Manifest | None:
    """The manifest of a store that is ready to be read, or None for a folder that has none."""
    manifest = settled_manifest(root)
    if manifest and not manifest.complete:
        raise DataError(
            f"{root}: the conversion has not finished. Run `typedflow convert` again to resume it."
        )
    if not manifest and has_store_config(root):
        raise DataError(
            f"{root} is a store that has lost its {MANIFEST_NAME}, which tells its cases from those that "
            "were dropped. Copy that file too, or run `typedflow convert` on the source's config again."
        )
    return manifest


def finish_moving(root: Path) -> None:
    """Move the files that the manifest has announced into place. It needs the lock, and is safe to repeat."""
    manifest = read_manifest(root)
    if not manifest or not manifest.moving:
        return
    for case, obsolete in manifest.moving.items():
        (root / case).mkdir(parents=True, exist_ok=True)
        for path in sorted(pending_folder(root, case).glob("*")):
            path.replace(root / case / path.name)
        for name in obsolete:
            (root / case / Path(name).name).unlink(missing_ok=True)
    write_json(root / MANIFEST_NAME, manifest.model_copy(update={"moving": {}}))


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Raises filelock's Timeout if another process holds the store."""
    lock = FileLock(root / _LOCK_NAME, timeout=_LOCK_SECONDS)
    try:
        lock.acquire()
    except OSError as error:
        # Some cluster file systems have no locks.
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes no open file.
            (root / _LOCK_NAME).unlink()
        lock.release()
