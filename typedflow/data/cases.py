"""Finding a data set's cases."""

import os
from pathlib import Path

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.config.splits import SplitFile
from typedflow.data.names import CaseNames, natural_order
from typedflow.data.patterns import matching
from typedflow.data.splits import Splits, splits_of
from typedflow.data.stacked import cases_in, is_stacked, with_root_files
from typedflow.data.store.manifest import MANIFEST_NAME, open_manifest
from typedflow.runners.inputs import is_litter
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted


def find_cases(dataset: DatasetConfig) -> Splits:
    names, manifest = all_cases(dataset), open_manifest(dataset.root)
    if manifest is None:
        # Through links, one case may have several names.
        return splits_of(dataset, names, lambda case: os.path.realpath(dataset.root / case))
    # A store's splits hold under any config, unless that one defines a split of the same name.
    context = {"folder": dataset.root}
    own = {
        split: chosen
        for split, chosen in dataset.splits.items()
        if chosen != SplitFile.model_validate(stored_split(split), context=context)
    }
    known = {split: cases for split, cases in manifest.splits.items() if split not in own}
    # The source's config may name cases that were not stored.
    section, stored = dataset.model_copy(update={"splits": own}), set(names)
    splits = splits_of(section, [*names, *manifest.left_out], known=known)
    return {split: [case for case in cases if case in stored] for split, cases in splits.items()}


def stored_split(split: str) -> dict[str, str]:
    """How a store's config names one of the store's own splits."""
    return {"file": MANIFEST_NAME, "key": f"splits/{split}"}


def all_cases(dataset: DatasetConfig) -> list[str]:
    """The names of the cases in natural order, the excluded ones too."""
    root = dataset.root
    if not root.is_dir():
        raise DataError(
            f'{root}: there is no such folder. Correct "dataset.root", which is relative to the config.'
        )
    manifest = open_manifest(root)
    dataset = dataset if manifest else with_root_files(dataset)
    stored = CaseNames(list(manifest.cases)) if manifest else None
    names: set[str] = set()
    for pattern in dataset.files or dataset.cases:
        found = stored.matching(pattern) if stored else entries(root, pattern, files=bool(dataset.files))
        if not found:
            raise _no_case(dataset, pattern, list(manifest.cases) if manifest else None)
        names.update(found)
    if manifest or not is_stacked(dataset):
        return natural_order(names)
    # A file that is excluded as a whole may be one that cannot be read.
    holders = CaseNames(natural_order(names))
    unread = {name for pattern in dataset.exclude for name in holders.matching(pattern)}
    return [
        case for name in holders.names for case in ([name] if name in unread else cases_in(dataset, name))
    ]


def entries(root: Path, pattern: str, files: bool) -> list[str]:
    """The folders that a pattern matches, and with `files` the files too."""
    if (root / pattern).is_dir() or (files and (root / pattern).exists()):
        return [pattern]
    # A link that leads nowhere stays, so that its case is reported and not silently left out.
    found = (path.relative_to(root) for path in matching(root, pattern) if files or not path.is_file())
    return [path.as_posix() for path in found if not any(map(is_litter, path.parts))]


def _no_case(dataset: DatasetConfig, pattern: str, stored: list[str] | None) -> DataError:
    root, as_files = dataset.root, bool(dataset.files)
    key, kind = ("files", "file") if as_files else ("cases", "case folder")
    files = [] if stored else natural_order(entries(root, "*", files=True))
    if present := stored or natural_order(entries(root, "*", as_files)):
        fix = f"Choose among {listed(present)}."
    elif files:
        each = quoted(f"*{Path(files[0]).suffix}")
        fix = (
            f"It has only files: {listed(files)}. If each is a case, write `files: {each}`. If they make up "
            f'one case, set "root" to the folder above, and `cases: {quoted(root.name)}`.'
        )
    else:
        fix = 'The folder is empty. Fetch the data, or correct "dataset.root".'
    return DataError(
        f'{root}: "dataset.{key}" has the pattern {quoted(pattern)}, which matches no {kind}. {fix}'
    )
