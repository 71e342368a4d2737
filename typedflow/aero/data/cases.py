"""Finding a data set's cases, and its splits."""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.dataset import DatasetConfig
from typedflow.aero.data.store.manifest import read_manifest
from typedflow.runners.inputs import is_litter
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import did_you_mean, listed, quoted


def dataset_section(config: AeroConfig) -> DatasetConfig:
    if config.dataset is None:
        raise ConfigError(
            'The config has no "dataset" section. Add one, with the "root" folder of the cases.'
        )
    return config.dataset


def find_cases(dataset: DatasetConfig) -> dict[str | None, list[str]]:
    """The names of the cases in natural order, by split; None has every case."""
    root = dataset.root
    if not root.is_dir():
        raise DataError(
            f'{root}: there is no such folder. Correct "dataset.root", which is relative to the config.'
        )
    manifest = read_manifest(root)
    if manifest and not manifest.complete:
        raise DataError(
            f"{root}: the conversion has not finished. Run `typedflow convert` again to resume it."
        )
    stored = CaseNames(manifest.cases) if manifest else None
    names: set[str] = set()
    for pattern in dataset.cases:
        found = stored.matching(pattern) if stored else _folders(root, pattern)
        if not found:
            present = manifest.cases if manifest else _folders(root, "*")
            raise DataError(
                f'{root}: "dataset.cases" has the pattern {quoted(pattern)}, which matches no case folder. '
                f"Choose among {listed(_natural_order(present))}."
            )
        names.update(found)
    every = _natural_order(list(names))
    return {None: every, **_splits(dataset, every)}


def cases_of(splits: dict[str | None, list[str]], split: str | None) -> list[str]:
    if split not in splits:
        named = [name for name in splits if name]
        fix = did_you_mean(split, named) or f' It has {listed(named)}; add others under "dataset.splits".'
        raise ConfigError(f"The data set has no split {quoted(split)}.{fix}")
    if not splits[split]:
        raise DataError(f'The split {quoted(split)} has no case. Correct "dataset.splits".')
    return splits[split]


class CaseNames:
    """Matches patterns against cases. A pattern also takes in the cases below a folder that it matches."""

    def __init__(self, names: Sequence[str]) -> None:
        self._below: dict[str, list[str]] = {}
        for name in names:
            parts = name.split("/")
            for depth in range(len(parts)):
                self._below.setdefault("/".join(parts[: depth + 1]), []).append(name)

    def matching(self, pattern: str) -> list[str]:
        if pattern in self._below:
            return self._below[pattern]
        depth = pattern.count("/")
        folders = (each for each in self._below if each.count("/") == depth and fnmatchcase(each, pattern))
        return [name for folder in folders for name in self._below[folder]]


def matching(folder: Path, pattern: str) -> list[Path]:
    """Unlike Path.glob, this leaves out hidden names, such as macOS's "._boundary.vtp"."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207


def _folders(root: Path, pattern: str) -> list[str]:
    if (root / pattern).is_dir():
        return [pattern]
    # A link that leads nowhere stays, so that its case is reported and not silently left out.
    found = (path.relative_to(root) for path in matching(root, pattern) if not path.is_file())
    return [path.as_posix() for path in found if not any(map(is_litter, path.parts))]


def _natural_order(names: list[str]) -> list[str]:
    def key(name: str) -> tuple[list[str | int], str]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))], name

    return sorted(names, key=key)


def _splits(dataset: DatasetConfig, every: list[str]) -> dict[str | None, list[str]]:
    cases = CaseNames(every)
    members: dict[str, set[str]] = {split: set() for split in dataset.splits}
    for split, patterns in dataset.splits.items():
        for pattern in patterns:
            if not (found := cases.matching(pattern)):
                raise DataError(
                    f"{dataset.root}: the split {quoted(split)} has the pattern {quoted(pattern)}, "
                    f"which matches no case. Choose among {listed(every)}."
                )
            members[split].update(found)
    held_out = {name for split, names in members.items() if split != "train" for name in names}
    if leaked := held_out & members.setdefault("train", set(every) - held_out):
        raise ConfigError(
            f'dataset.splits: "train" shares {listed(sorted(leaked))} with another split. Part them.'
        )
    return {split: [name for name in every if name in names] for split, names in members.items()}
