"""Converting cases to a store of memory-mappable .npy files."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.cases import find_cases, stored_split
from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.config.protocol import DataConfig, required_keys
from typedflow.data.copies import refuse_copies
from typedflow.data.own_dataset import OwnDataset
from typedflow.data.sources import FileSource, open_source
from typedflow.data.splits import Splits
from typedflow.data.store.folder import changing
from typedflow.data.store.manifest import CONFIG_NAME
from typedflow.data.store.record import CaseRecord
from typedflow.data.store.staging import Stager
from typedflow.data.work import Progress, map_cases, no_progress
from typedflow.migrations import restore
from typedflow.schema.errors import ConfigError, DataError, TypedflowError, warn
from typedflow.schema.wording import counted, listed
from typedflow.specs.fields import spec_fields
from typedflow.specs.yaml_file import read_mapping
from typedflow.support.files import is_unicode, path_from, user_path
from typedflow.support.numbers import whole_number

DRAW_BLOCKS = 32


@dataclass
class Conversion:
    """What `convert` did with each case."""

    converted: list[str] = field(default_factory=list)
    """Cases that were written, wholly or in part."""
    unchanged: list[str] = field(default_factory=list)
    """Cases that the store had already."""
    failed: dict[str, DataError] = field(default_factory=dict)
    """Bad cases, each with its reason. They are not in the store."""
    removed: list[str] = field(default_factory=list)
    """Cases that the store had and has no longer, as they are gone from the source or failed."""
    source_changed: bool = False
    """Whether the store had been converted from another source, so that no case of it was kept."""

    __setstate__ = restore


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
    """Write a store of memory-mappable `.npy` files, or bring one up to date, as `typedflow convert` does.

    A bad case is left out and reported under `failed`, and the others go on. If every case fails, or a
    held-out case has a copy in another split, the store stays as it was. The files are the same, byte for
    byte, for any number of workers.

    A second run writes only the domains whose settings or source files have changed. It converts every case
    again if the source is another folder, if `shuffle` or `seed` differ, or if the store is of an earlier
    version. Stored fields that the config lacks are kept. If their source files or their domain's positions
    have changed, a warning names them, and they cannot be read until a config that has them is converted.
    Cases that are gone or have turned bad leave the store; their folders stay, but are not read.

    Args:
        config: Names the fields and the cases. `directory/config.yaml` is this config, reading the store.
        directory: The folder of the store. An earlier store there stays whole until the new one is.
        workers: The number of local processes; 0 works in this one. Each holds one case in memory, or some
            time steps of a trajectory.
        scheduler: The address of a Dask cluster whose workers see the same paths.
        progress: A function `(results, description, total)` that wraps the results, as for a progress bar.
        dataset: Your own data set, in place of the config's files: anything with a length whose items are
            dicts. A case is named by `case_name(index)`, or else by its index. A `DataError` from it fails
            one case, and any other exception stops the run. Keys that the data spec lacks are not stored.
            A second run reads every case, and writes those whose values have changed. With workers it must
            pickle.
        shuffle: Whether to permute each domain's rows, so that draws can read runs of them. A grid keeps
            its order.
        seed: The seed of the permutations.

    Returns:
        The names of the cases, under `converted`, `unchanged`, `failed` and `removed`.
    """
    folder, seed = user_path(directory).resolve(), whole_number("seed", seed)
    if config.draw_blocks and not shuffle:
        raise ConfigError('"draw_blocks" needs shuffled rows. Convert with --shuffle, or remove the key.')
    source, splits, names = open_source(config, dataset)
    layout = source.layout if isinstance(source, FileSource) else None
    section, origin = (config.dataset, layout.total_origin) if layout else (None, None)
    cases, specs, conversion = splits["all"], config.data_specs, Conversion()
    outdated: dict[str, list[str]] = {}
    associations, identities, strays = {}, {}, set[str]()
    is_shuffled = False
    identifying = required_keys(config)
    with changing(folder, layout.section if layout else None, cases) as store:
        _require_no_lost_split(folder, splits)
        stager = Stager(
            folder,
            source,
            CaseRecord(source_id=store.source_ids[0], shuffle_seed=seed if shuffle else None, origin=origin),
            store.source_ids,
            fields=config.case_fields(),
            folders={case: entry.folder for case, entry in store.earlier.cases.items()},
            positions={domain: specs.position_key(domain) for domain in specs.domains},
            optional=frozenset(key for key, each in spec_fields(specs).items() if each.optional),
        )
        with map_cases(stager, cases, workers, scheduler) as results:
            for result, case in zip(progress(results, "Converting", len(cases)), cases, strict=True):
                if isinstance(result, DataError):
                    conversion.failed[case] = result
                    continue
                store.put(case, result)
                (conversion.converted if result.is_new else conversion.unchanged).append(case)
                record = result.case.record
                associations[case] = {domain: mesh.at for domain, mesh in record.meshes.items()}
                identities[case] = tuple(
                    record.fields[key].stamp for key in identifying if key in record.fields
                )
                is_shuffled |= bool(record.orders)
                strays.update(result.strays)
                if result.is_new and record.outdated:
                    outdated[case] = list(record.outdated)
        refuse_copies(config, splits, identities)
        # When every case fails, the config is wrong, and that must not empty a good store.
        if associations:
            stored_splits = _stored_splits(splits, set(associations))
            store.finish(
                _reading_config(config, folder, stored_splits, origin, is_shuffled),
                origin=origin,
                fields={key: each.portable() for key, each in section.fields.items()} if section else {},
                splits=stored_splits,
                left_out=[name for name in names if name not in associations and is_unicode(name)],
            )
            conversion.removed = [case for case in store.earlier.cases if case not in associations]
            conversion.source_changed = store.earlier.source_id not in store.source_ids
    warn_of_odd_cases(associations)
    if outdated:
        warn(
            f"{counted(len(outdated), 'case')} changed ({listed(outdated)}), so the stored "
            f"{listed(sorted(set().union(*outdated.values())))}, which this config lacks, can no longer be "
            "read. Convert with a config that has those fields."
        )
    if strays:
        warn(
            f"The store goes without the data set's {listed(sorted(strays))}. To keep a key, declare it in "
            "the data spec, and give the positions of its domain."
        )
    return conversion


def _require_no_lost_split(folder: Path, splits: Splits) -> None:
    """The store's config is written again, which must not let in a case that was held out there by hand."""
    try:
        given = read_mapping(folder / CONFIG_NAME).get("dataset")
        section = DatasetConfig.model_validate(given, context={"folder": folder})
        stored, edited = find_cases(DatasetConfig(root=folder)), find_cases(section)
    except TypedflowError:
        return  # A config that cannot be used holds nothing out.
    for split, place in {"train": "training", "all": "the data set"}.items():
        held_out = set(stored[split]) - set(edited[split])
        if section.root == folder and (lost := [case for case in splits[split] if case in held_out]):
            raise ConfigError(
                f"{folder / CONFIG_NAME} keeps {listed(lost)} out of {place}, but the source's config, which "
                "it is written from, does not. Say it there too, or delete the store's config to let them in."
            )


def _stored_splits(splits: Splits, stored: set[str]) -> Splits:
    members = {
        split: [case for case in splits[split] if case in stored] for split in splits if split != "all"
    }
    if set(members["train"]) == stored.difference(*(members[split] for split in members if split != "train")):
        del members["train"]
    return members


def _reading_config(
    config: DataConfig, folder: Path, splits: Splits, origin: tuple[float, ...] | None, shuffled: bool
) -> dict[str, object]:
    settings = config._stated_keys()
    if config.statistics_file:
        settings["dataset_statistics"] = path_from(folder, config.statistics_file)
    if shuffled:
        settings.setdefault("draw_blocks", DRAW_BLOCKS)
    kept = {"overlapping_splits", "mmap"}
    section = {
        "root": ".",
        **({"splits": {split: stored_split(split) for split in splits}} if splits else {}),
        **({"origin": list(origin)} if origin else {}),
        **(config.dataset.model_dump(include=kept, exclude_defaults=True) if config.dataset else {}),
    }
    return {**settings, "dataset": section}
