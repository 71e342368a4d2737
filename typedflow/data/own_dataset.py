"""The cases of a user's own data set, as `convert` and `measure` take them."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Protocol

from torch import Tensor
from torch.utils.data import ConcatDataset, Subset

from typedflow.data.cases import all_cases, find_cases
from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.config.protocol import DataConfig
from typedflow.data.config.splits import SplitShare
from typedflow.data.faults import naming
from typedflow.data.getitem import GetitemDataset
from typedflow.data.names import CaseNames
from typedflow.data.own_values import own_tensors
from typedflow.data.splits import Splits, splits_of
from typedflow.data.store.manifest import read_manifest
from typedflow.loader.cases import case_name
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.nodes import BOOKKEEPING
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import TIME_STEP, SampleField


class OwnDataset(Protocol):
    """A GetitemDataset, or anything else with a length whose items are dicts."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


def case_names(dataset: OwnDataset) -> list[str]:
    """Each case's `case_name(index)`, or else its index."""
    names = [_case_name(dataset, index) for index in range(len(dataset))]
    if not names:
        raise DataError(f"{type(dataset).__name__} has no cases.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Several cases are named {listed(repeated)}. Make `case_name` tell them apart.")
    return names


def own_splits(config: DataConfig, dataset: OwnDataset, names: list[str]) -> Splits:
    """The config's splits of these cases, which may be only some of those that it lists.

    If all names are cases below `dataset.root`, each lies in the split that it has there.
    """
    section = config.dataset
    store = section and read_manifest(section.root)
    if section is None or not (section.splits or section.exclude or (store and store.splits)):
        return {"all": names, "train": names}
    if not _has_names(dataset):
        _require_indices(section, names)
    elif counterparts := _cases_below_root(section, names):
        members = {split: set(cases) for split, cases in find_cases(section).items()}
        return {split: [name for name in names if counterparts[name] in members[split]] for split in members}
    splits = splits_of(section, names, partial=True)
    lists = {split: each for split, each in section.splits.items() if not isinstance(each, SplitShare)}
    required = [split for split, each in lists.items() if each and not getattr(each, "partial", False)]
    if required and not any(splits[split] for split in lists):
        raise ConfigError(
            f"None of the data set's cases ({listed(names[:3])}) is in {listed(required)}, so held-out ones "
            "could be trained on. Make `case_name` give the names that the config uses. If it has only "
            "training cases, give a config without those splits."
        )
    return splits


def _has_names(dataset: object) -> bool:
    owner = dataset._getitem_owner() if isinstance(dataset, GetitemDataset) else dataset
    if method := getattr(owner, "case_name", None):
        return getattr(method, "__func__", None) is not GetitemDataset.case_name
    if isinstance(owner, ConcatDataset):
        return all(map(_has_names, owner.datasets))
    return isinstance(owner, Subset) and _has_names(owner.dataset)


def _require_indices(section: DatasetConfig, indices: list[str]) -> None:
    """Cases without names can only be chosen by their indices, written out in the config."""
    known = {"*", *indices}
    for key, chosen in (("exclude", section.exclude), *section.splits.items()):
        # A number in a file, or one that names a folder, is a case's own and need not be its index.
        if not isinstance(chosen, tuple) or any(
            each not in known or (section.root / each).exists() for each in chosen
        ):
            raise ConfigError(
                f"The data set does not name its cases, so those of {quoted(key)} cannot be told from the "
                "others. Give it a method `case_name(index)`. If it has only training cases, give a config "
                'without "splits" and "exclude".'
            )


def _cases_below_root(section: DatasetConfig, names: list[str]) -> dict[str, str] | None:
    """The case of the config's own files that each name means, if each means one."""
    try:
        cases = CaseNames(all_cases(section), names)
    except DataError:
        return None
    found = {name: cases.named(name) for name in names}
    if any(len(each) != 1 or cases.may_lack_sign(name, each[0]) for name, each in found.items()):
        return None
    return {name: case for name, (case,) in found.items()}


def own_fields(config: DataConfig) -> dict[str, SampleField]:
    """The keys that an item may have. `time_step` gives true times, with or without "uneven_steps"."""
    lengths = {TIME_STEP: SampleField(None, 1, "time_step")} if config.time else {}
    return config.case_fields() | lengths


def read_fields(
    dataset: OwnDataset, index: int, config: DataConfig, may_lack: Collection[str] = ()
) -> tuple[dict[str, Tensor], list[str]]:
    """The fields of the data spec that a case has, as tensors, and its other keys."""
    case, sample = _case_name(dataset, index), dataset[index]
    if not isinstance(sample, Mapping):
        raise DataError(f"case {quoted(case)}: is of class {type(sample).__name__}, but must be a dict.")
    fields = own_fields(config)
    spare = [str(key) for key in sample if key not in fields and key not in BOOKKEEPING]
    for key, field in config.sample_fields().items():
        if not (field.optional or key in sample or key in may_lack):
            with naming(case, key):
                raise DataError(f"the sample has only {listed(sample)}.{did_you_mean(key, spare)}")
    values = {key: sample[key] for key in fields if key in sample}
    return own_tensors(case, values, fields, "the data set's value"), spare


def _case_name(dataset: OwnDataset, index: int) -> str:
    name = case_name(dataset, index)
    return str(index) if name is None else name
