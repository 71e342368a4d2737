"""Converting cases to a store of memory-mappable .npy files."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.cases import find_cases
from typedflow.data.config.protocol import DataConfig, dataset_section
from typedflow.data.copies import recorded_identity, refuse_copies
from typedflow.data.layout import Layout
from typedflow.data.names import CaseNames
from typedflow.data.own_dataset import OwnDataset, case_names, own_splits
from typedflow.data.splits import Splits
from typedflow.data.store.folder import changing, relative_path
from typedflow.data.store.manifest import pending_folder
from typedflow.data.store.record import field_name
from typedflow.data.store.sources import DatasetSource, FileSource
from typedflow.data.store.staging import Stager
from typedflow.data.work import Progress, map_cases, no_progress
from typedflow.schema.errors import ConfigError, DataError, warn
from typedflow.schema.wording import counted, listed
from typedflow.specs.fields import spec_fields
from typedflow.support.files import user_path
from typedflow.support.numbers import whole_number

DRAW_BLOCKS = 32


@dataclass
class Conversion:
    """What became of each case."""

    converted: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    failed: dict[str, DataError] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    """Cases that the store had and has no longer, as they are gone from the source or failed."""
    source_changed: bool = False
    """Whether the store had been converted from another source, so that no case of it was kept."""


def convert(
    config: DataConfig,
    directory: str | os.PathLike[str],
    *,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    dataset: OwnDataset | None = None,
    shuffle: bool = False,
    seed: int = 0,
) -> Conversion:
    """Bring a store up to date. A bad case is left out, and the others go on.

    A copy of a held-out case in another split is refused, and the store stays as it was.

    Args:
        config: Names the fields and the cases. `directory/config.yaml` is this config, reading the store.
        directory: The folder of the store. An earlier store there stays whole until the new one is.
        workers: The number of local processes; 0 works in this one.
        scheduler: The address of a Dask cluster whose workers see the same paths.
        progress: Wraps the results as they come, given them, a description and their number.
        dataset: A data set of your own, such as a `GetitemDataset`, to read in place of the config's files.
        shuffle: Whether to permute each domain's rows, so that draws can read runs of them.
        seed: Fixes the permutations.

    Returns:
        The names of the cases that were converted, were unchanged, failed or left the store.
    """
    folder, seed = user_path(directory).resolve(), whole_number("seed", seed)
    if config.draw_blocks and not shuffle:
        raise ConfigError('"draw_blocks" needs shuffled rows. Convert with --shuffle, or remove the key.')
    source, splits = _source_of(config, dataset)
    cases, specs, conversion = splits["all"], config.data_specs, Conversion()
    outdated: dict[str, list[str]] = {}
    associations, identities = {}, {}
    with changing(folder, config.dataset if dataset is None else None, cases) as store:
        stager = Stager(
            folder,
            source,
            store.source_ids,
            seed if shuffle else None,
            positions={domain: specs.position_key(domain) for domain in specs.domains},
            optional=frozenset(key for key, each in spec_fields(specs).items() if each.optional),
        )
        with map_cases(stager, cases, workers, scheduler) as results:
            for result, case in zip(progress(results, "Converting", len(cases)), cases, strict=True):
                if isinstance(result, DataError):
                    conversion.failed[case] = result
                    continue
                store.put(case, result)
                is_new = result.folder not in (None, pending_folder(folder, case))
                (conversion.converted if is_new else conversion.unchanged).append(case)
                associations[case] = {domain: mesh.at for domain, mesh in result.record.meshes.items()}
                identities[case] = recorded_identity(config, result.record)
                if result.folder and result.record.outdated:
                    outdated[case] = result.record.outdated
        refuse_copies(config, splits, identities)
        # When every case fails, the config is wrong, and that must not empty a good store.
        if associations:
            store.finish(_reading_config(config, folder, splits, list(associations), shuffle))
            conversion.removed = [case for case in store.earlier_cases if case not in associations]
            conversion.source_changed = store.source_changed
    warn_of_odd_cases(associations)
    if outdated:
        warn(
            f"{counted(len(outdated), 'case')} changed ({listed(outdated)}), so the stored "
            f"{listed(sorted(set().union(*outdated.values())))}, which this config lacks, can no longer be "
            "read. Convert with a config that has those fields."
        )
    return conversion


def _source_of(config: DataConfig, dataset: OwnDataset | None) -> tuple[FileSource | DatasetSource, Splits]:
    if dataset is None:
        splits = find_cases(dataset_section(config))
        return FileSource(Layout.of(config, splits["train"]), config.sample_fields()), splits
    names = case_names(dataset)
    source = DatasetSource(dataset, config, {name: index for index, name in enumerate(names)})
    return source, own_splits(config, dataset, names)


def _reading_config(
    config: DataConfig, folder: Path, splits: Splits, cases: list[str], shuffled: bool
) -> dict[str, object]:
    settings = config._stated_keys()
    if config.statistics_file:
        settings["dataset_statistics"] = relative_path(config.statistics_file, folder)
    if shuffled:
        settings.setdefault("draw_blocks", DRAW_BLOCKS)
    names = {key: field_name(key) for key in spec_fields(config.data_specs)}
    dataset: dict[str, object] = {
        "root": ".",
        "cases": sorted({"/".join("*" * (case.count("/") + 1)) for case in cases}),
    }
    if stored_splits := _stored_splits(config, splits, cases):
        dataset["splits"] = stored_splits
    if config.dataset and config.dataset.overlapping_splits:
        dataset["overlapping_splits"] = True
    if odd_names := {key: name for key, name in names.items() if name != f"{key}.npy"}:
        dataset["fields"] = odd_names
    if config.dataset and not config.dataset.mmap:
        dataset["mmap"] = False
    return {**settings, "dataset": dataset}


def _stored_splits(config: DataConfig, splits: Splits, cases: list[str]) -> dict[str, list[str]]:
    """Each split by names, or by patterns that say the same, since split files do not move with a store."""
    given, stored, known = config.dataset.splits if config.dataset else {}, CaseNames(cases), set(cases)
    members = {split: [case for case in splits[split] if case in known] for split in splits if split != "all"}
    rest = known.difference(*(names for split, names in members.items() if split != "train"))
    if "train" not in given and set(members["train"]) == rest:
        del members["train"]
    for split, names in members.items():
        if isinstance(patterns := given.get(split), tuple):
            matches = {pattern: found for pattern in patterns if (found := stored.matching(pattern))}
            if set().union(*matches.values()) == set(names):
                members[split] = list(matches)
    return members
