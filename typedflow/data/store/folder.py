"""Changing a store: new versions of cases go beside the old ones, and the manifest then points to them."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.store.manifest import (
    CONFIG_COMMENT,
    CONFIG_NAME,
    MANIFEST_NAME,
    RECORD_NAME,
    CaseEntry,
    Manifest,
    folder_id,
    is_store_config,
    read_manifest,
)
from typedflow.data.store.record import StoredCase
from typedflow.data.store.staging import PARTIAL, Staged
from typedflow.migrations import PENDING_FOLDER
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import quoted
from typedflow.specs.yaml_file import write_mapping
from typedflow.support.files import atomic_path, first_bytes, path_from, require_replaceable, write_text

_LOCK_NAME = ".lock"
_LOCK_SECONDS = 0.5


class StoreWriter:
    """Workers only fill staging folders. One process, which holds the lock, moves them into place."""

    def __init__(self, root: Path, source: Path | None) -> None:
        self._root = root
        self._cases: dict[str, StoredCase] = {}
        self._new = Manifest(source=path_from(root, source) if source else None, source_id=folder_id(source))
        self.earlier = earlier = read_manifest(root) or self._new
        # The id follows the source's path from the store, and else its whole path.
        own, same_place = self._new.source_id, earlier.source == self._new.source
        self.source_ids = (earlier.source_id or own, "") if same_place else (own,)

    def put(self, name: str, staged: Staged) -> None:
        case = self._cases[name] = staged.case
        if not staged.is_new:
            return
        if not any((self._root / each).exists() for each in (MANIFEST_NAME, CONFIG_NAME)):
            self._write_manifest()
        target = self._root / name / str(case.stamp)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():  # It is damaged, and gets the files that it should have had.
            for file in case.folder.iterdir():
                file.replace(target / file.name)
        else:
            case.folder.rename(target)
        self._cases[name] = StoredCase(target, case.record, case.stamp)

    def finish(self, config: dict[str, object], **facts: object) -> None:
        """Make the cases that were put the store's content. `facts` are further keys of the manifest."""
        entries = {
            name: CaseEntry(str(each.stamp), each.record.contents()) for name, each in self._cases.items()
        }
        records = (each.record for each in self._cases.values())
        varying = {key for record in records for key, field in record.fields.items() if field.varies}
        # Both files are written before either takes its place, so that a full disk changes neither.
        with atomic_path(self._root / CONFIG_NAME) as config_file:
            write_mapping(config_file, config, CONFIG_COMMENT)
            self._write_manifest(cases=entries, varying=sorted(varying), **facts)
        shutil.rmtree(self._root / PENDING_FOLDER, ignore_errors=True)
        for name, case in self._cases.items():
            for version in StoredCase.versions(self._root, name, but=case.stamp):
                _remove(version)
            for folder in (self._root / name).glob("[0-9a-f]" * len(str(case.stamp))):
                with suppress(OSError):  # Only an empty one goes.
                    folder.rmdir()
            _copy_orders(case, self._root)

    def _write_manifest(self, **facts: object) -> None:
        manifest = self._new.model_copy(update={"source_id": self.source_ids[0], **facts})
        text = manifest.model_dump_json(indent=1, exclude=None if manifest.varying else {"varying"})
        write_text(self._root / MANIFEST_NAME, text + "\n")


def _remove(version: StoredCase) -> None:
    """The record is deleted last, so that the next run can finish after a kill. A user's own file stays."""
    # Windows deletes no file that a reader has open.
    with suppress(OSError):
        for name in (*version.record.file_names(), RECORD_NAME):
            (version.folder / Path(name).name).unlink(missing_ok=True)


def _copy_orders(case: StoredCase, root: Path) -> None:
    """Other programs find the permutations right below the case's name. typedflow never reads those.

    They are no links, since copying a newer store over this one would write through them.
    """
    sizes = {order.file: order.size for order in case.record.orders.values()}
    for copy in case.folder.parent.glob("order@*.npy"):
        if copy.name not in sizes:
            copy.unlink()
    for name, size in sizes.items():
        order, copy = case.folder / name, case.folder.parent / name
        # Two permutations differ in their first rows.
        if not copy.exists() or (copy.stat().st_size, first_bytes(copy)) != (size, first_bytes(order)):
            # Made in the root, a partial copy is swept away after a kill.
            shutil.copyfile(order, partial := root / f"{PARTIAL}order")
            partial.replace(copy)


@contextmanager
def changing(root: Path, source: DatasetConfig | None, cases: list[str]) -> Iterator[StoreWriter]:
    """The store in `root`, locked. `source` is None for a user's own data set."""
    _check_place(root, source)
    _check_cases(root, cases)
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / _LOCK_NAME, timeout=_LOCK_SECONDS)
    try:
        lock.acquire()
    except Timeout:
        # Without flock, the file itself is the lock, and outlasts a kill.
        raise DataError(
            f"{root}: another `typedflow convert` is writing here. Wait for it. If none is running, delete "
            f"{root / _LOCK_NAME}."
        ) from None
    except OSError as error:
        # Some cluster file systems have no locks.
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    try:
        _sweep(root)
        yield StoreWriter(root, source.root if source else None)
    finally:
        _sweep(root)
        with suppress(OSError):  # Windows deletes no open file.
            (root / _LOCK_NAME).unlink()
        lock.release()


def _check_place(folder: Path, source: DatasetConfig | None) -> None:
    if folder.is_file():
        raise ConfigError(f"{folder} is a file. A store is a folder, so give another name.")
    if source and folder.is_relative_to(root := source.root.resolve()):
        parts = folder.relative_to(root).parts
        patterns = source.files or source.cases
        if any(all(map(fnmatchcase, parts, pattern.split("/"))) for pattern in patterns):
            raise ConfigError(f"{folder} lies among the source cases. Convert into a folder outside {root}.")


def _check_cases(root: Path, cases: list[str]) -> None:
    names, reserved = set(cases), (CONFIG_NAME, MANIFEST_NAME, PENDING_FOLDER)
    for case in cases:
        path = PurePosixPath(case)
        odd = path.is_absolute() or ".." in path.parts or not path.parts or str(path) != case or "\0" in case
        if odd or path.parts[0] in reserved or case.startswith(PARTIAL):
            raise ConfigError(f"The case {quoted(case)} cannot be a folder of a store. Give it another name.")
        if outer := names.intersection(map(str, path.parents)):
            raise ConfigError(f'The case {quoted(min(outer))} holds another. Narrow "dataset.cases".')
    manifest = read_manifest(root)
    # In a store, a new version has a folder of its own below the case's, and takes nobody's place.
    ours = [
        case for case in cases if ((root / case).is_dir() if manifest else StoredCase.versions(root, case))
    ]
    foreign = sorted(names.difference(ours))
    for name in (*foreign, *(reserved if not (manifest or ours) else ())):
        if (root / name).exists():
            raise DataError(
                f"{root / name} is in the way, and is not part of a store. Move it, or choose a new folder."
            )
    remedy = "Choose a new folder"
    require_replaceable(root / CONFIG_NAME, "a store's config", is_store_config, remedy, DataError)
    require_replaceable(
        root / MANIFEST_NAME, "a store's manifest", lambda _: bool(manifest), remedy, DataError
    )


def _sweep(root: Path) -> None:
    for path in root.glob(f"{PARTIAL}*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
