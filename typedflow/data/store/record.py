"""The record in each case's folder of a store: what its fields were made from, and their rows' order."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue, ValidationError, model_validator

from typedflow.data.formats.arrays import read_npy
from typedflow.data.layout import SourceMesh, file_name, located
from typedflow.data.store.manifest import RECORD_NAME, digest, read_manifest
from typedflow.schema.errors import DataError

_PROBE_BYTES = 4096


class FileStamp(BaseModel):
    file: str
    """Relative to the source's case."""
    bytes: int
    modified_ns: int
    probe: int | None = None
    """A checksum of the first and last bytes, since archives give many files one time. Not in version 1."""

    @classmethod
    def of(cls, path: Path, name: str) -> Self:
        if path.is_dir():
            return cls(file=name, bytes=0, modified_ns=0)
        status = path.stat()
        with path.open("rb") as stream:
            head = stream.read(_PROBE_BYTES)
            stream.seek(max(0, status.st_size - _PROBE_BYTES))
            probe = zlib.crc32(head + stream.read(_PROBE_BYTES))
        return cls(file=name, bytes=status.st_size, modified_ns=status.st_mtime_ns, probe=probe)

    def has_changed(self, path: Path) -> bool:
        now = self.of(path, self.file)
        return (now.bytes, now.modified_ns) != (self.bytes, self.modified_ns) or self.probe not in (
            None,
            now.probe,
        )


class FieldStamp(BaseModel):
    """All that a stored field depends on. If any of it changes, its domain is converted again."""

    domain: str | None
    files: list[FileStamp]
    settings: dict[str, JsonValue]


class StoredField(BaseModel):
    stamp: FieldStamp
    bytes: int
    checksum: int | None = None
    """Of the values in the source's order."""
    fingerprint: str | None = None
    """By which statistics recognise the source's field."""
    summary: list[list[float]] | None = None
    """The first stored row, and the least and the greatest value of each column."""


class CaseRecord(BaseModel):
    source_id: str = ""
    shuffle_seed: int | None = None
    origin: list[float] | None = None
    fields: dict[str, StoredField]
    outdated: list[str] = []
    """Keys whose files are still there, but are of an earlier version of the case."""
    meshes: dict[str, SourceMesh]
    """By domain, so that results can be written back onto the source."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "stored_bytes" not in given:
            return given
        # No settings are empty today, so the next conversion reads each of these fields again.
        fields = {
            key: {
                "stamp": {"domain": source["domain"], "files": [source], "settings": {}},
                "bytes": given["stored_bytes"][key],
            }
            for key, source in given["sources"].items()
        }
        return {"fields": fields, "meshes": given["meshes"]}

    def contents(self) -> str:
        """A digest that changes with any stored value."""
        return digest({key: field.checksum for key, field in self.fields.items()}, self.shuffle_seed)

    def keys_on(self, domain: str | None) -> list[str]:
        return [key for key, field in self.fields.items() if field.stamp.domain == domain]

    def file_names(self) -> set[str]:
        """The files that `convert` has put in the case's folder, besides this record."""
        domains = {field.stamp.domain for field in self.fields.values() if self.shuffle_seed is not None}
        orders = {order_name(domain) for domain in domains if domain is not None}
        return {field_name(key) for key in (*self.fields, *self.outdated)} | orders

    def order(self, folder: Path, domain: str | None) -> NDArray[Any] | None:
        """Row i of the store is row `order[i]` of the source; None if they are not shuffled."""
        if self.shuffle_seed is None or domain is None or not self.keys_on(domain):
            return None
        return read_npy(folder / order_name(domain), mmap=True)


def field_name(key: str) -> str:
    return file_name(key, ".npy")


def order_name(domain: str) -> str:
    # No key's file has an "@".
    return f"order@{file_name(domain, '.npy')}"


def read_record(case_folder: Path) -> CaseRecord | None:
    try:
        return CaseRecord.model_validate_json((case_folder / RECORD_NAME).read_bytes())
    except (OSError, ValidationError, KeyError):
        return None


def stored_fingerprints(root: Path, case: str) -> dict[str, str]:
    """The fingerprints of the source's fields; none outside a store, or in one of version 1."""
    record = read_record(root / case)
    fields = record.fields if record else {}
    return {key: field.fingerprint for key, field in fields.items() if field.fingerprint}


def in_source_order(values: NDArray[Any], order: NDArray[Any] | None) -> NDArray[Any]:
    if order is None:
        return values
    restored = np.empty(values.shape, values.dtype)
    restored[order] = values
    return restored


@dataclass(frozen=True)
class StoredSource:
    """Where the rows of one domain of a stored case came from."""

    path: Path | None
    """The mesh's file, or None for a domain that had no mesh."""
    mesh: SourceMesh | None
    order: NDArray[Any] | None
    origin: tuple[float, ...] | None

    def in_source_order(self, values: NDArray[Any]) -> NDArray[Any]:
        return in_source_order(values, self.order)


def stored_source(root: Path, case: str, domain: str) -> StoredSource | None:
    """None outside a store."""
    record = read_record(root / case)
    if record is None:
        return None
    manifest, order = read_manifest(root), record.order(root / case, domain)
    mesh, origin = record.meshes.get(domain), tuple(record.origin) if record.origin else None
    if mesh is None or manifest is None or manifest.source is None:
        return StoredSource(None, None, order, origin)
    folder = root / manifest.source / case
    stamps = (record.fields[key].stamp.files for key in record.keys_on(domain))
    for stamp in {
        each.file: each for files in stamps if files[0].file == mesh.file for each in files
    }.values():
        path = located(folder, stamp.file)
        if not path.exists() or stamp.has_changed(path):
            raise DataError(
                f"{path}, which the store was converted from, is gone or has changed. "
                "Run `typedflow convert` again, or write through the data set of the source's config."
            )
    return StoredSource(located(folder, mesh.file), mesh, order, origin)
