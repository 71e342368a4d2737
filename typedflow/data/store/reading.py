"""Reading a store that `convert` may change meanwhile. A reader takes no lock and writes nothing."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from typedflow.data.stamps import Stamp, file_stamp
from typedflow.data.store.manifest import MANIFEST_NAME, RECORD_NAME, Manifest, open_manifest, read_manifest
from typedflow.data.store.record import StoredCase
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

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
        """Where a case's files are, and all about them. But for the first time, it costs one `stat`."""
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

    def read(self, name: str, read: Callable[[StoredCase], Result]) -> Result:
        """`read(self.case(name))`, which outlasts a conversion that removes the folder meanwhile."""
        case = self.case(name)
        try:
            return read(case)
        except (DataError, OSError):
            if self.case(name) is case:
                raise
        return self.read(name, read)
