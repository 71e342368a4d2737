"""A store's manifest, the only pointer to its cases. Replacing it is what changes the store."""

import json
import re
from pathlib import Path
from typing import Final, NamedTuple

from pydantic import BaseModel, JsonValue

from typedflow.data.stamps import Stamp, stamp_of
from typedflow.migrations import upgrade_store_manifest
from typedflow.schema.errors import DataError
from typedflow.support.files import first_bytes

FORMAT_VERSION: Final = 3
MANIFEST_NAME = "manifest.json"
RECORD_NAME = "case.json"
CONFIG_NAME = "config.yaml"
CONFIG_COMMENT = "Written by `typedflow convert`, and again by each run of it."

_FORMAT = "typedflow store"


class CaseEntry(NamedTuple):
    folder: str
    """The folder of the current version, below the case's name. It is the stamp of the record in it."""
    contents: Stamp
    """A stamp of the values and their order. Touching a source file changes the folder, but not this."""


class Manifest(BaseModel):
    format: str = _FORMAT
    version: int = FORMAT_VERSION
    source: str | None
    """The folder of the source cases, seen from the store; None for a user's own data set."""
    source_id: str = ""
    """Stays the same when the store moves, alone or with its source."""
    origin: tuple[float, ...] | None = None
    """What has been subtracted from the positions."""
    fields: dict[str, JsonValue] = {}
    """The source's `dataset.fields`, which have been applied."""
    splits: dict[str, list[str]] = {}
    """The cases of each split. "train" is left out if it has just the cases that no other split has."""
    left_out: list[str] = []
    """The source's cases that were excluded or failed."""
    varying: list[str] = []
    """The keys that have a value for each time step."""
    cases: dict[str, CaseEntry] = {}
    """Empty until the first conversion has finished."""


def folder_id(source: Path | None) -> Stamp:
    return stamp_of(source and str(source.resolve()))


def read_manifest(folder: Path) -> Manifest | None:
    """The manifest of a store, or None for a folder that has none."""
    path = folder / MANIFEST_NAME
    content = path.read_bytes() if path.is_file() else b""
    # Data sets have manifests of their own under this name.
    header = re.match(rb'\s*\{\s*"format": ?"%b"(?:,\s*"version": ?(\d+))?' % _FORMAT.encode(), content)
    if not header:
        return None
    if header[1] and not 1 <= int(header[1]) <= FORMAT_VERSION:
        raise DataError(
            f"{path}: a store of version {int(header[1])}, but this typedflow reads up to version "
            f"{FORMAT_VERSION}. Upgrade typedflow, or convert into a new folder."
        )
    try:
        return Manifest.model_validate(upgrade_store_manifest(json.loads(content), folder))
    except (ValueError, LookupError, TypeError):
        raise DataError(
            f"{path}: is cut short or damaged. Delete it, and run `typedflow convert` again."
        ) from None


def open_manifest(root: Path) -> Manifest | None:
    """As `read_manifest`, but a store that is unfinished or has lost its manifest is an error."""
    manifest = read_manifest(root)
    if manifest and not manifest.cases:
        raise DataError(
            f"{root}: the conversion has not finished. Run `typedflow convert` again to resume it."
        )
    # Users copy a store's config to their own cases, comment and all.
    if not manifest and is_store_config(root / CONFIG_NAME) and any(root.rglob(RECORD_NAME)):
        raise DataError(
            f"{root} is a store that has lost its {MANIFEST_NAME}, which tells its cases from those that "
            "were dropped. Copy that file too, or run `typedflow convert` on the source's config again."
        )
    return manifest


def is_store_config(path: Path) -> bool:
    return path.is_file() and first_bytes(path).startswith(f"# {CONFIG_COMMENT}".encode())
