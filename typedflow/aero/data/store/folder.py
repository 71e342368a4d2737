"""Changing a store's folder, so that a kill at any moment leaves something that the next run can finish."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock, Timeout

from typedflow.aero.config import AeroConfig
from typedflow.aero.data.cases import CaseNames, dataset_section
from typedflow.aero.data.layout import file_name
from typedflow.aero.data.store.manifest import (
    CONFIG_NAME,
    MANIFEST_NAME,
    RECORD_NAME,
    Manifest,
    read_manifest,
    write_json,
)
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import spec_fields
from typedflow.specs.yaml_file import write_mapping

# The prefix of `atomic_path`, so that one sweep takes its leftovers too.
_PARTIAL = ".partial-"
_LOCK_NAME = ".lock"


def staging_folder(store: Path) -> Path:
    return store / f"{_PARTIAL}{secrets.token_hex(6)}"


class Store:
    """Workers only fill staging folders. One process, which holds the lock, moves them into place."""

    def __init__(self, folder: Path, config: AeroConfig) -> None:
        self._folder = folder
        self._config = config
        self._dataset = dataset_section(config)
        self._changing = False

    @contextmanager
    def opened(self, cases: list[str]) -> Iterator[None]:
        self._check_folder(cases)
        self._folder.mkdir(parents=True, exist_ok=True)
        with _locked(self._folder):
            self._sweep()
            try:
                yield
            finally:
                self._sweep()

    def put(self, case: str, staged: Path) -> None:
        if not self._changing:
            self._write_manifest([], complete=False)
            self._changing = True
        target, earlier = self._folder / case, staging_folder(self._folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.rename(earlier)
        staged.rename(target)
        shutil.rmtree(earlier, ignore_errors=True)

    def finish(self, cases: list[str]) -> None:
        """Make `cases` the store's content. Other folders stay, but are no longer read."""
        # When every case fails, the config is wrong, and that must not empty a good store.
        if not cases:
            return
        comment = "Written by `typedflow convert`, and again by each run of it."
        write_mapping(self._folder / CONFIG_NAME, self._reading_config(cases), comment)
        self._write_manifest(cases, complete=True)

    def _write_manifest(self, cases: list[str], complete: bool) -> None:
        manifest = Manifest(complete=complete, source=self._relative(self._dataset.root), cases=cases)
        write_json(self._folder / MANIFEST_NAME, manifest)

    def _reading_config(self, cases: list[str]) -> dict[str, object]:
        config, stored = self._config, CaseNames(cases)
        settings = config.model_dump(mode="json", exclude_defaults=True, exclude={"dataset"})
        if config.statistics_file:
            settings["dataset_statistics"] = self._relative(config.statistics_file)

        def still_matching(patterns: tuple[str, ...]) -> list[str]:
            return [pattern for pattern in patterns if stored.matching(pattern)]

        names = {key: file_name(key, ".npy") for key in spec_fields(config.data_specs)}
        dataset = {
            "root": ".",
            "cases": still_matching(self._dataset.cases),
            "splits": {split: still_matching(patterns) for split, patterns in self._dataset.splits.items()},
            "fields": {key: name for key, name in names.items() if name != f"{key}.npy"},
        }
        return {**settings, "dataset": {key: value for key, value in dataset.items() if value}}

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder)).as_posix()

    def _check_folder(self, cases: list[str]) -> None:
        folder, root = self._folder, self._dataset.root
        if folder.is_file():
            raise ConfigError(f"{folder} is a file. A store is a folder, so give another name.")
        if folder.is_relative_to(root):
            parts = folder.relative_to(root).parts
            if any(all(map(fnmatchcase, parts, pattern.split("/"))) for pattern in self._dataset.cases):
                raise ConfigError(
                    f"{folder} lies among the source cases. Convert into a folder outside {root}."
                )
        names = set(cases)
        for case in cases:
            if outer := names.intersection(parent.as_posix() for parent in Path(case).parents):
                raise ConfigError(f'The case {quoted(min(outer))} holds another. Narrow "dataset.cases".')
        foreign = [folder / case for case in cases if not (folder / case / RECORD_NAME).exists()]
        ours = read_manifest(folder) is not None or len(foreign) < len(cases)
        for path in foreign if ours else [*foreign, folder / CONFIG_NAME, folder / MANIFEST_NAME]:
            if path.exists():
                raise DataError(
                    f"{path} is in the way, and is not part of a store. Move it, or choose a new folder."
                )

    def _sweep(self) -> None:
        for path in self._folder.glob(f"{_PARTIAL}*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / _LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise DataError(f"{folder}: another `typedflow convert` is writing here. Wait for it.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes no open file.
                (folder / _LOCK_NAME).unlink()
