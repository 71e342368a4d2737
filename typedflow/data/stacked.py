"""Cases that lie along an axis of arrays. Each is named by its file or folder, and its index."""

from collections.abc import Iterator
from pathlib import Path

from typedflow.data.axes import NamedArray, lines_among
from typedflow.data.config.axes import CASE
from typedflow.data.config.dataset import DatasetConfig, FieldSource
from typedflow.data.config.splits import SplitShare
from typedflow.data.faults import naming
from typedflow.data.formats import reader_for, stem
from typedflow.data.formats.protocol import ReadOptions
from typedflow.data.patterns import files_in_time, files_named, matching, of_case
from typedflow.data.store.manifest import read_manifest
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import listed, quoted

# Beyond it, the names alone take minutes and gigabytes.
_MOST_CASES = 10_000_000


def is_stacked(dataset: DatasetConfig) -> bool:
    return any(CASE in source.axes for source in dataset.fields.values())


def with_root_files(dataset: DatasetConfig) -> DatasetConfig:
    """Arrays with an axis "case" may lie in the root itself. The first such file then names the cases."""
    files = [
        *{source.file: None for source in dataset.fields.values() if CASE in source.axes and source.file}
    ]
    first = next(iter(files), None)
    if not first or dataset.files or not (dataset.root / first).exists():
        return dataset
    if dataset.cases != (".",) and (dataset.cases != ("*",) or _is_in_case_folders(dataset.root, first)):
        return dataset
    if files[1:] and any(isinstance(each, SplitShare) for each in dataset.splits.values()):
        raise ConfigError(
            f'A "fraction" draws cases by their names, which could be those of any of {listed(files)}. Name '
            'one under "dataset.files", and keep it, so that the splits stay as they are.'
        )
    up = Path(*[".."] * first.count("/"))
    fields = {
        key: source.model_copy(update={"file": (up / source.file).as_posix()}) if source.file else source
        for key, source in dataset.fields.items()
    }
    return dataset.model_copy(update={"files": (first,), "cases": ("*",), "fields": fields})


def _is_in_case_folders(root: Path, name: str) -> bool:
    """Whether a folder below the root has a file of that name. A store's folder of it does not count."""
    folders = (root / path.relative_to(root).parts[0] for path in matching(root, f"*/{name}"))
    return any(read_manifest(folder) is None for folder in folders)


def cases_in(dataset: DatasetConfig, holder: str) -> list[str]:
    counts = {}
    for key, source in dataset.fields.items():
        with naming(holder, key):
            for array in _arrays(dataset, holder, key, source):
                counts[key] = array.sizes()[CASE]
    if not counts:
        raise DataError(
            f'{dataset.root / holder}: has none of the files with an axis "case". Add them, or name '
            f'{quoted(holder)} under "dataset.exclude".'
        )
    (first, count), *others = counts.items()
    for key, other in others:
        if other != count:
            raise DataError(
                f"{dataset.root / holder}: {quoted(first)} has {count:,} cases, but {quoted(key)} has "
                f"{other:,}. See that {quoted(CASE)} stands at the right place among their axes."
            )
    if not 0 < count <= _MOST_CASES:
        raise DataError(
            f'{dataset.root / holder}: {quoted(first)} has {count:,} cases along its axis "case", and one '
            f"array may have from 1 to {_MOST_CASES:,}."
        )
    return [f"{holder}/{index}" for index in range(count)]


def _arrays(dataset: DatasetConfig, holder: str, key: str, source: FieldSource) -> Iterator[NamedArray]:
    """A key's arrays with an axis "case". A name that fits no file is reported when the key is read."""
    if CASE not in source.axes:
        return
    place, found = dataset.root / holder, [dataset.root / holder]
    if source.file:
        folder, name = (place.parent, stem(place)) if dataset.files else (place, place.name)
        if source.is_series:
            found = list(files_in_time(folder, of_case(source.file, name)).values())
        else:
            found = files_named(folder, source.file, name)
    for path in found[:1]:
        options = ReadOptions(mmap=dataset.mmap, trust_pt_files=dataset.trust_pt_files, in_parts=True)
        arrays = NamedArray.all_of(reader_for(path)(path, options), key, source)
        yield from lines_among(arrays) or arrays
