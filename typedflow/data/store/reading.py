"""Reading a store that `convert` may change meanwhile."""

import os
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from typedflow.data.layout import Layout
from typedflow.data.store.manifest import (
    MANIFEST_NAME,
    RECORD_NAME,
    Manifest,
    has_store_config,
    read_manifest,
    settled_manifest,
)
from typedflow.data.store.record import CaseRecord, StoredField, read_record
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted


class StoreView:
    """A store as it was when it was opened. A case that has changed since is an error."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._manifest_file = str(root / MANIFEST_NAME)
        self._status = self._manifest_status()
        self._opened = self._latest = _contents(settled_manifest(root))
        self._records: dict[str, CaseRecord] = {}

    @classmethod
    def of(cls, root: Path) -> Self | None:
        """None for a folder that is no store."""
        view = cls(root)
        return view if view._opened is not None or has_store_config(root) else None

    def record(self, case: str) -> CaseRecord | None:
        if case not in self._records:
            record = read_record(self._root / case)
            if record is None:
                if self._opened and self._opened.get(case):
                    raise DataError(
                        f"case {quoted(case)}: {self._root / case / RECORD_NAME} is missing or damaged. "
                        "Copy it too, or delete the case's folder and run `typedflow convert` again."
                    )
                return None
            self._records[case] = record
        return self._records[case]

    def require_unchanged(self, case: str) -> None:
        """Call this after opening a case's files: `convert` replaces the manifest before any of them."""
        if self._opened is None:
            return
        if (status := self._manifest_status()) != self._status:
            self._latest, self._status = _contents(read_manifest(self._root)), status
        if case not in self._opened or (self._latest or {}).get(case) != self._opened[case]:
            raise DataError(
                f"case {quoted(case)}: the store {self._root} has changed since this data set was opened. "
                "Open the data set again. To convert while others read, use another folder."
            ) from None

    def _manifest_status(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self._manifest_file)  # noqa: PTH116
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def _contents(manifest: Manifest | None) -> dict[str, str] | None:
    return {case: manifest.contents.get(case, "") for case in manifest.cases} if manifest else None


def stored_field(record: CaseRecord, layout: Layout, case: str, key: str) -> StoredField | None:
    """What `record` has on the file that `key` is read from. A file that does not fit the case is refused."""
    source = layout.sources.get(key)
    stored = key if source is None else unquote((source.file or "").removesuffix(".npy"))
    domain, field = layout.fields[key].domain, record.fields.get(stored)
    if stored in record.outdated:
        fault = "its file is of an earlier version of the case"
    elif record.shuffle_seed is not None and domain and not (field and field.stamp.domain == domain):
        fault = f"the rows of {quoted(domain)} are shuffled, but its file was not shuffled with them"
    else:
        return field
    raise DataError(
        f"case {quoted(case)}, key {quoted(key)}: {fault}. Run `typedflow convert` with a config that has "
        "this field."
    )
