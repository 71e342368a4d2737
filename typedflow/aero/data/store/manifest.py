"""The records of a converted store: one manifest, and one record in each case's folder."""

import hashlib
import json
import re
from pathlib import Path
from typing import Final

from pydantic import BaseModel, ValidationError

from typedflow.aero.config.dataset import Association
from typedflow.schema.errors import DataError
from typedflow.support.files import write_text

FORMAT_VERSION: Final = 1
MANIFEST_NAME = "manifest.json"
RECORD_NAME = "case.json"
CONFIG_NAME = "config.yaml"

_FORMAT = "typedflow store"


class Manifest(BaseModel):
    format: str = _FORMAT
    version: int = FORMAT_VERSION
    complete: bool
    """False while a conversion is under way, and after one was stopped."""
    source: str
    """The folder of the source cases, relative to the store."""
    cases: list[str]


class FieldStamp(BaseModel):
    """All that a stored field depends on. If any of it changes, the case is converted again."""

    file: str
    bytes: int
    modified_ns: int
    array: str | None
    derive: str | None
    at: Association | None
    domain: str | None
    width: int


class SourceMesh(BaseModel, from_attributes=True):
    file: str
    at: Association


class CaseRecord(BaseModel):
    sources: dict[str, FieldStamp]
    meshes: dict[str, SourceMesh]
    """By domain, so that results can be written back onto the source."""
    stored_bytes: dict[str, int]


def read_manifest(folder: Path) -> Manifest | None:
    """The manifest of a store, or None for a folder that is no store."""
    path = folder / MANIFEST_NAME
    content = path.read_bytes() if path.is_file() else b""
    # Data sets have manifests of their own under this name.
    header = re.match(rb'\s*\{\s*"format": "%b"(?:,\s*"version": (\d+))?' % _FORMAT.encode(), content)
    if not header:
        return None
    if header[1] and int(header[1]) != FORMAT_VERSION:
        raise DataError(
            f"{path}: a store of version {int(header[1])}, but this typedflow reads version "
            f"{FORMAT_VERSION}. Upgrade typedflow, or convert into a new folder."
        )
    try:
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise DataError(
            f"{path}: is cut short or damaged. Delete it, and run `typedflow convert` again."
        ) from None


def read_record(case_folder: Path) -> CaseRecord | None:
    try:
        return CaseRecord.model_validate_json((case_folder / RECORD_NAME).read_bytes())
    except (OSError, ValidationError):
        return None


def write_json(path: Path, record: Manifest | CaseRecord) -> None:
    write_text(path, record.model_dump_json(indent=1) + "\n")


def digest(*values: object) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=8).hexdigest()


def open_store(root: Path) -> Manifest | None:
    """The manifest of a store that is ready to be read, or None for a folder that has none."""
    manifest = read_manifest(root)
    if manifest and not manifest.complete:
        raise DataError(
            f"{root}: the conversion has not finished. Run `typedflow convert` again to resume it."
        )
    return manifest
