"""Changing a store's folder, so that the earlier store stays whole until the new one is."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from filelock import Timeout

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.store.manifest import (
    CONFIG_COMMENT,
    CONFIG_NAME,
    MANIFEST_NAME,
    PENDING_NAME,
    RECORD_NAME,
    Manifest,
    finish_moving,
    folder_id,
    has_store_config,
    is_store_config,
    locked,
    pending_folder,
    read_manifest,
    write_json,
)
from typedflow.data.store.record import read_record
from typedflow.data.store.sources import is_unicode
from typedflow.data.store.staging import PARTIAL, Staged
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import quoted
from typedflow.specs.yaml_file import write_mapping
from typedflow.support.files import atomic_path, require_replaceable


class Store:
    """Workers only fill staging folders. One process, which holds the lock, moves them into place.

    A case that readers may be using waits in a pending folder. The new manifest lists it as moving, and
    from then on whoever opens the store can finish the moves.
    """

    def __init__(self, folder: Path, source: Path | None) -> None:
        self._folder = folder
        self._manifest = read_manifest(folder)
        self._source = relative_path(source, folder) if source else None
        self._listed = set(self._manifest.cases if self._manifest else ())
        self._contents: dict[str, str] = {}
        self._moving: dict[str, list[str]] = {}
        # The id follows the source's path from the store, and else its whole path.
        own = folder_id(source)
        same_place = self._manifest is not None and self._manifest.source == self._source
        self.source_ids = (self._manifest.source_id or own, "") if self._manifest and same_place else (own,)
        self.source_changed = self._manifest is not None and self._manifest.source_id not in self.source_ids
        self.earlier_cases = self._manifest.cases if self._manifest else []

    def put(self, case: str, staged: Staged) -> None:
        self._contents[case] = staged.record.contents()
        if staged.folder is None:
            return
        if self._manifest is None and not (self._folder / CONFIG_NAME).exists():
            self._write_manifest(complete=False)
        target, pending = self._folder / case, pending_folder(self._folder, case)
        if staged.folder != pending:
            self._discard(pending)
            if case not in self._listed and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                staged.folder.rename(target)
                return
            pending.parent.mkdir(exist_ok=True)
            staged.folder.rename(pending)
        earlier = read_record(target)
        self._moving[case] = sorted(earlier.file_names() - staged.record.file_names()) if earlier else []

    def finish(self, config: dict[str, object]) -> None:
        """Make the cases that were put the store's content. Other folders stay, but are no longer read."""
        # Both files are written before either takes its place, so that a full disk changes neither.
        with atomic_path(self._folder / CONFIG_NAME) as config_file:
            write_mapping(config_file, config, CONFIG_COMMENT)
            self._write_manifest(complete=True)
        finish_moving(self._folder)
        self._discard(self._folder / PENDING_NAME)

    def _write_manifest(self, complete: bool) -> None:
        self._manifest = Manifest(
            complete=complete,
            source=self._source,
            source_id=self.source_ids[0],
            cases=list(self._contents) if complete else [],
            contents=self._contents if complete else {},
            moving=self._moving if complete else {},
        )
        write_json(self._folder / MANIFEST_NAME, self._manifest)

    def _discard(self, folder: Path) -> None:
        """Renamed first, a folder is never found half deleted."""
        if folder.exists():
            shutil.rmtree(folder.rename(self._folder / f"{PARTIAL}discarded"), ignore_errors=True)


@contextmanager
def changing(folder: Path, source: DatasetConfig | None, cases: list[str]) -> Iterator[Store]:
    """The store in `folder`, locked. `source` is None for a user's own data set."""
    _check_place(folder, source)
    _check_cases(folder, cases)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder))
        except Timeout:
            raise DataError(f"{folder}: another `typedflow convert` is writing here. Wait for it.") from None
        held.callback(_sweep, folder)
        _sweep(folder)
        finish_moving(folder)
        yield Store(folder, source.root if source else None)


def relative_path(path: Path, folder: Path) -> str:
    relative = Path(os.path.relpath(path, folder)).as_posix()
    if not is_unicode(relative):
        raise ConfigError(f"The path {str(path)!a} is not UTF-8, so a store cannot name it. Rename it.")
    return relative


def _check_place(folder: Path, source: DatasetConfig | None) -> None:
    if folder.is_file():
        raise ConfigError(f"{folder} is a file. A store is a folder, so give another name.")
    if source and folder.is_relative_to(root := source.root.resolve()):
        parts = folder.relative_to(root).parts
        patterns = source.files or source.cases
        if any(all(map(fnmatchcase, parts, pattern.split("/"))) for pattern in patterns):
            raise ConfigError(f"{folder} lies among the source cases. Convert into a folder outside {root}.")


def _check_cases(folder: Path, cases: list[str]) -> None:
    names = set(cases)
    for case in cases:
        path = PurePosixPath(case)
        odd = path.is_absolute() or ".." in path.parts or not path.parts or str(path) != case or "\0" in case
        if odd or path.parts[0] in (MANIFEST_NAME, CONFIG_NAME, PENDING_NAME) or case.startswith(PARTIAL):
            raise ConfigError(f"The case {quoted(case)} cannot be a folder of a store. Give it another name.")
        if outer := names.intersection(map(str, path.parents)):
            raise ConfigError(f'The case {quoted(min(outer))} holds another. Narrow "dataset.cases".')
    manifest = read_manifest(folder)
    if manifest or has_store_config(folder):
        foreign = [folder / case for case in cases if not (folder / case / RECORD_NAME).exists()]
    else:
        # Outside a store, a file under a record's name may be another program's.
        foreign = [folder / case for case in cases if read_record(folder / case) is None]
    if manifest is None and len(foreign) == len(cases):
        foreign += [folder / CONFIG_NAME, folder / MANIFEST_NAME, folder / PENDING_NAME]
    moving = {folder / case for case in manifest.moving} if manifest else ()
    for each in foreign:
        if each.exists() and each not in moving:
            raise DataError(
                f"{each} is in the way, and is not part of a store. Move it, or choose a new folder."
            )
    remedy = "Choose a new folder"
    require_replaceable(folder / CONFIG_NAME, "a store's config", is_store_config, remedy, DataError)
    require_replaceable(
        folder / MANIFEST_NAME, "a store's manifest", lambda _: bool(manifest), remedy, DataError
    )


def _sweep(folder: Path) -> None:
    for path in folder.glob(f"{PARTIAL}*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
