"""Reading a store that `convert` may change meanwhile. A reader takes no lock and writes nothing."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from typedflow.data.config.axes import ROW
from typedflow.data.fields import Field
from typedflow.data.formats.arrays import read_declared
from typedflow.data.formats.protocol import Floats
from typedflow.data.kept_mappings import kept_mapping
from typedflow.data.mapped_rows import MAP_FROM_BYTES, MappedFile
from typedflow.data.stamps import Stamp, file_stamp
from typedflow.data.store.manifest import MANIFEST_NAME, RECORD_NAME, Manifest, open_manifest, read_manifest
from typedflow.data.store.record import StoredCase, StoredField
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import listed, quoted

Result = TypeVar("Result")


class OpenStore:
    """A store as it was when it was opened. A case that has changed since is an error."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self.root = root
        self.manifest = manifest
        self._manifest_file = str(root / MANIFEST_NAME)
        self._latest: tuple[Stamp | None, Manifest | None] = None, None
        self._cases: dict[tuple[str, str], StoredCase] = {}

    @classmethod
    def of(cls, root: Path) -> Self | None:
        """None for a folder that is no store."""
        return cls(root, manifest) if (manifest := open_manifest(root)) else None

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Manifest]]:
        return type(self), (self.root, self.manifest)

    def case(self, name: str) -> StoredCase:
        """Where a case's files are, and all about them. After the first call, it costs one `stat`."""
        stamp = None
        with suppress(OSError):
            stamp = file_stamp(os.stat(self._manifest_file))  # noqa: PTH116
        if stamp != self._latest[0]:
            self._latest = stamp, read_manifest(self.root)
        latest = self._latest[1]
        entry, opened = latest.cases.get(name) if latest else None, self.manifest.cases.get(name)
        if entry is None or opened is None or entry.contents != opened.contents:
            raise DataError(
                f"case {quoted(name)}: the store {self.root} has changed since this data set was opened. "
                "Open the data set again. To convert while others read, use another folder."
            )
        if (name, entry.folder) not in self._cases:
            if (found := StoredCase.read(self.root, name, *entry)) is None:
                if file_stamp(os.stat(self._manifest_file)) != stamp:  # noqa: PTH116
                    return self.case(name)
                raise DataError(
                    f"case {quoted(name)}: {self.root / name / entry.folder / RECORD_NAME} is missing or "
                    "damaged, or of another version than the files around it. Copy the store again, or run "
                    "`typedflow convert` again."
                )
            self._cases[name, entry.folder] = found
        return self._cases[name, entry.folder]

    def times(self, name: str) -> Floats:
        if not len(times := self.case(name).times):
            raise DataError(
                f"case {quoted(name)}: has no steps in the store {self.root}. Convert with a config that has "
                'a section "time", or remove that section here.'
            )
        return times

    def require_steady(self, names: Iterable[str]) -> None:
        if varying := [name for name in names if name in self.manifest.varying]:
            raise ConfigError(
                f"The store {self.root} has {listed(varying)} at each step of a trajectory. Add a section "
                '"time: {}" to the config, or convert one step into another store.'
            )

    def read(self, name: str, read: Callable[[StoredCase], Result]) -> Result:
        """`read(self.case(name))`, which outlasts a conversion that removes the folder meanwhile."""
        case = self.case(name)
        try:
            return read(case)
        except (DataError, OSError):
            if self.case(name) is case:
                raise
        return self.read(name, read)


def open_field(case: StoredCase, entry: StoredField, steps: range | int | None, mmap: bool) -> Field:
    """A field whose file is opened, but not read. `steps` that are one number give no axis of time."""
    path = case.paths[entry.file]
    part = range(steps, steps + 1) if isinstance(steps, int) else steps
    # A case in time is opened again for each of its windows.
    kept = kept_mapping(path) if mmap and case.record.times and entry.size >= MAP_FROM_BYTES else None
    file: MappedFile | None
    if kept and len(kept[0]) == entry.size:
        values, file = np.ndarray(entry.shape, entry.dtype, kept[0], entry.offset), kept[1]
        values = values[part.start : part.stop : part.step] if part else values
    else:
        values, file = read_declared(path, np.dtype(entry.dtype), entry.shape, entry.offset, mmap, part)
    domain = entry.inputs.domain if ROW in entry.axes else None
    if steps is None:
        field = Field(values, domain, file)
        field.recorded_bounds = entry.bounds
        return field
    values = values[0] if isinstance(steps, int) else values.swapaxes(0, 1) if domain else values
    return Field(values, domain, file, str(steps))
