"""One version of a stored case: a folder that never changes, and the record that describes its files."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue

from typedflow.data.config.axes import CHANNEL, ROW, TIME
from typedflow.data.config.dataset import Association, Time
from typedflow.data.edges import among, both_ways
from typedflow.data.formats.arrays import read_npy
from typedflow.data.formats.protocol import FluidSide
from typedflow.data.stamps import Stamp, probe_stamp, stamp_of
from typedflow.data.store.manifest import RECORD_NAME
from typedflow.migrations import OLD_CASE_FOLDERS, read_old_case_record
from typedflow.schema.errors import DataError
from typedflow.specs.fields import SampleField
from typedflow.support.files import is_unicode

SHAPE_AXES = ("axis",)
EDGE_AXES = ("end", "edge")


class SourceMesh(BaseModel):
    """The mesh whose points or cells are a domain's rows."""

    file: str
    at: Association
    block: tuple[str, ...] = ()
    time: Time = None
    as_grid: bool = False
    """Whether the rows are in the order of a grid, and not in the file's."""
    in_trajectory: bool = False
    """As in `ReadOptions`."""


class SourceFile(BaseModel):
    file: str
    """Relative to the source's case."""
    modified_ns: int
    probe: Stamp | None
    """Of its size and both ends, since archives give many files one time. None if it is not known."""

    @classmethod
    def of(cls, path: Path, name: str) -> Self:
        if not is_unicode(name):
            raise DataError(f"the name of {name!a} is not UTF-8. Rename the file.")
        modified_ns = 0 if path.is_dir() else path.stat().st_mtime_ns
        return cls(file=name, modified_ns=modified_ns, probe=probe_stamp(path))

    def has_changed(self, path: Path, by_time: bool = True) -> bool:
        now = self.of(path, self.file)
        return self.probe not in (None, now.probe) or (by_time and now.modified_ns != self.modified_ns)


class Inputs(BaseModel):
    """All that a stored field depends on. If any of it changes, its domain is converted again."""

    domain: str | None
    """For a grid's shape and a mesh's edges, the domain that they arrange."""
    files: list[SourceFile]
    settings: dict[str, JsonValue]


class StoredFile(BaseModel):
    """A row-major .npy file. Its values can be read without looking at its header."""

    file: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    """Where the first value starts, in bytes."""

    @property
    def size(self) -> int:
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize


class StoredField(StoredFile):
    axes: tuple[str, ...]
    """What each number of `shape` counts, as `stored_axes` names it."""
    stamp: Stamp | None
    """Of the values in the source's order."""
    bounds: list[list[float]] | None
    fingerprint: str | None
    """That of the source's field, by which statistics recognize it."""
    inputs: Inputs
    fluid_side: FluidSide = "undeclared"
    """Of the mesh that it is derived from."""

    @property
    def varies(self) -> bool:
        return self.axes[0] == TIME

    def serves(self, field: SampleField) -> bool:
        """Whether it has the domain, the width and the dtype that a sample needs."""
        width = self.shape[0 if field.describes else -1]
        dtype = "<f4" if field.dtype == "float32" else "<i8"
        return (self.inputs.domain, width, self.dtype) == (
            field.describes or field.domain,
            field.width,
            dtype,
        )

    @property
    def rows(self) -> int:
        return self.shape[self.axes.index(ROW)]


class CaseRecord(BaseModel):
    source_id: str = ""
    shuffle_seed: int | None = None
    origin: tuple[float, ...] | None = None
    fields: dict[str, StoredField] = {}
    orders: dict[str, StoredFile] = {}
    """For each shuffled domain: row i of the store is row `order[i]` of the source."""
    outdated: dict[str, str] = {}
    """Keys whose files are still there, but are of an earlier version of the case."""
    meshes: dict[str, SourceMesh] = {}
    """By domain, so that results can be written back onto the source."""
    times: list[float] = []
    """The time of each time step; empty for a steady case."""

    def contents(self) -> Stamp:
        stamps = {key: field.stamp for key, field in self.fields.items()}
        if not self.times and not self.unshuffled_domains():
            return stamp_of(stamps, self.shuffle_seed)
        return stamp_of(stamps, self.shuffle_seed, self.times, self.unshuffled_domains())

    def unshuffled_domains(self) -> list[str]:
        """The domains that a shuffled store has left in their order, as it does a grid."""
        domains = {field.inputs.domain or "" for field in self.fields.values()}
        return [] if self.shuffle_seed is None else sorted(domains - {"", *self.orders})

    def file_names(self) -> list[str]:
        stored = (*self.fields.values(), *self.orders.values())
        return [*(each.file for each in stored), *self.outdated.values()]


@dataclass(frozen=True)
class StoredCase:
    folder: Path
    record: CaseRecord
    stamp: Stamp | None
    """Of the case's name and its record, and the folder's name. None in a store of an earlier version."""

    @classmethod
    def read(cls, root: Path, case: str, folder: str, contents: Stamp | None = None) -> Self | None:
        """None if the record is missing or damaged. The arguments are those of a manifest's entry."""
        try:
            if folder in OLD_CASE_FOLDERS:
                old = read_old_case_record(root, case, folder, contents)
                return cls(root / case, CaseRecord.model_validate(old), None)
            place = root / case / folder
            text = (place / RECORD_NAME).read_text("utf-8")
            is_whole = stamp_of(case, text) == folder
            return cls(place, CaseRecord.model_validate_json(text), folder) if is_whole else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    @classmethod
    def versions(cls, root: Path, case: str, but: Stamp | None = None) -> list[Self]:
        """All versions of a case that are on the disk, whether or not the manifest points to them."""
        folders = sorted({path.parent.name for path in (root / case).glob(f"*/{RECORD_NAME}")} - {but})
        return [found for folder in (*folders, "") if (found := cls.read(root, case, folder))]

    @cached_property
    def times(self) -> NDArray[np.float64]:
        return np.array(self.record.times, np.float64)

    @cached_property
    def paths(self) -> dict[str, str]:
        """Of the fields' files, which each sample opens."""
        return {each.file: str(self.folder / each.file) for each in self.record.fields.values()}

    def has_whole(self, stored: StoredFile) -> bool:
        return (path := self.folder / stored.file).is_file() and path.stat().st_size == stored.size

    def order(self, domain: str | None) -> NDArray[Any] | None:
        stored = self.record.orders.get(domain or "")
        return self._mapped(stored) if stored else None

    def in_source_order(self, key: str, steps: range | None = None) -> NDArray[Any]:
        """A field as the source gave it; of a trajectory, all or some `steps`."""
        field = self.record.fields[key]
        values, order = self._mapped(field), self.order(field.inputs.domain)
        if field.varies:
            values = values if steps is None else values[steps.start : steps.stop : steps.step]
            values = values.swapaxes(0, 1) if ROW in field.axes else values
        if field.axes == EDGE_AXES:
            return values if order is None else both_ways(among(values, order.argsort()))
        return unshuffled(values, order if ROW in field.axes else None)

    def _mapped(self, stored: StoredFile) -> NDArray[Any]:
        if not self.has_whole(stored):
            raise DataError(f"{self.folder / stored.file} is missing or cut short. Copy it again.")
        return read_npy(self.folder / stored.file, mmap=True)


def stored_axes(field: SampleField, varies: bool) -> tuple[str, ...]:
    """Time comes first, so that the time steps of a window lie side by side."""
    if field.describes:
        return EDGE_AXES if field.role == "edges" else SHAPE_AXES
    return (*[TIME] * varies, *[ROW] * (field.domain is not None), CHANNEL)


def unshuffled(values: NDArray[Any], order: NDArray[Any] | None) -> NDArray[Any]:
    if order is None:
        return values
    restored = np.empty(values.shape, values.dtype)
    restored[order] = values
    return restored


def file_name(name: str, suffix: str = ".npy") -> str:
    """A file's name for a key or a domain, whatever characters that has."""
    return quote(name, safe="") + suffix
