"""What `convert` reads a case from: its files, or a user's own data set."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue
from torch import Tensor

from typedflow.data.config.protocol import DataConfig
from typedflow.data.faults import naming
from typedflow.data.fingerprint import fingerprints
from typedflow.data.layout import Layout, SourceMesh
from typedflow.data.own_dataset import OwnDataset, read_fields
from typedflow.data.reader import CaseReader
from typedflow.data.store.reading import stored_field
from typedflow.data.store.record import FieldStamp, FileStamp, read_record
from typedflow.data.tensors import row_chunks
from typedflow.schema.errors import DataError
from typedflow.specs.fields import SampleField, spec_fields


class Values(NamedTuple):
    tensors: Mapping[str, Tensor]
    meshes: Mapping[str, SourceMesh]
    fingerprints: Mapping[str, str]


class SourceCase(NamedTuple):
    stamps: dict[str, FieldStamp]
    read: Callable[[list[str]], Values]
    """Takes all keys of some domains."""
    folder: Path | None = None
    """What the stamps' files are relative to."""
    origin: list[float] | None = None


@dataclass(frozen=True)
class FileSource:
    layout: Layout
    needed: dict[str, SampleField]

    def case(self, case: str) -> SourceCase:
        layout = self.layout
        keys = layout.keys_to_keep(case, self.needed)
        reader = CaseReader(layout, case, keys)
        origin = list(layout.origin) if layout.origin else None
        # The source may be a store itself.
        if record := read_record(layout.root / case):
            origin = origin or record.origin
            for key in keys:
                stored_field(record, layout, case, key)

        @cache
        def file_stamp(path: Path) -> FileStamp:
            name = layout.relative(case, path)
            if not is_unicode(name):
                raise DataError(f"the name of {name!a} is not UTF-8. Rename the file.")
            return FileStamp.of(path, name)

        def read(chosen: list[str]) -> Values:
            fields = reader if chosen == keys else CaseReader(layout, case, chosen)
            digests = fingerprints(layout, case, chosen)
            return Values(fields.read(finite=True), fields.source_meshes(), digests)

        # Stamped before it is read, a source that changes meanwhile is converted again next time.
        stamps = {}
        for key in keys:
            with naming(case, key):
                # An unchanged case is not read again, and its store may hold an initial state.
                reader.require_solved(key)
                files = [file_stamp(path) for path in reader.files(key)]
            stamps[key] = FieldStamp(
                domain=layout.fields[key].domain, files=files, settings=self._settings(key)
            )
        return SourceCase(stamps, read, layout.root / case, origin)

    def _settings(self, key: str) -> dict[str, JsonValue]:
        field, source = self.layout.fields[key], self.layout.sources.get(key)
        given = (
            source.model_dump(mode="json", include={"array", "derive"}, exclude_none=True) if source else {}
        )
        at = self.layout.declared_association(field.domain)
        return {"width": field.width, "at": at, **given, **self.layout.settings(key)}


@dataclass(frozen=True)
class DatasetSource:
    """With no files to stamp, each case is read, and its values tell whether it has changed."""

    dataset: OwnDataset
    config: DataConfig
    indices: dict[str, int]

    def case(self, case: str) -> SourceCase:
        tensors = read_fields(self.dataset, self.indices[case], self.config)
        fields = spec_fields(self.config.data_specs)
        placed = {None, *(fields[key].domain for key in tensors if fields[key].role == "position")}
        stamps = {
            key: FieldStamp(
                domain=fields[key].domain,
                files=[],
                settings={"shape": list(tensor.shape), "checksum": checksum(tensor)},
            )
            for key, tensor in tensors.items()
            if fields[key].domain in placed
        }
        return SourceCase(stamps, lambda keys: Values({key: tensors[key] for key in keys}, {}, {}))


def checksum(tensor: Tensor) -> int:
    value = 0
    for rows in row_chunks(tensor):
        value = zlib.crc32(rows.astype("<f4", order="C", copy=False).data, value)
    return value


def is_unicode(name: str) -> bool:
    """False for a file name in another encoding, whose bytes Python holds as surrogates."""
    return name.encode(errors="ignore").decode() == name
