"""The cases of a user's own data set, as `convert` and `measure` take them."""

from collections import Counter
from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

from typedflow.aero.config import AeroConfig
from typedflow.aero.data.faults import naming
from typedflow.aero.data.splits import Splits, splits_of
from typedflow.aero.data.tensors import as_field, check_finite, check_rows
from typedflow.loader.cases import case_name
from typedflow.schema.errors import DataError, warn
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import spec_fields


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


def own_splits(config: AeroConfig, names: list[str]) -> Splits:
    """The config's splits of these cases, which may be only some of those that it lists."""
    if config.dataset is None:
        return {"all": names, "train": names}
    splits = splits_of(config.dataset, names, partial=True)
    empty = [split for split in config.dataset.splits if not splits[split]]
    if empty and names == [str(index) for index in range(len(names))]:
        warn(
            f"The data set does not name its cases, so none is in {listed(empty)}, and held-out ones may be "
            'in "train". Give it a method `case_name(index)`, or a config without those splits.'
        )
    return splits


def read_fields(dataset: OwnDataset, index: int, config: AeroConfig) -> dict[str, Tensor]:
    """The fields of the data spec that a case has, as finite float32 tensors. Needed ones must be there."""
    case, sample = _case_name(dataset, index), dataset[index]
    if not isinstance(sample, Mapping):
        raise DataError(f"case {quoted(case)}: is of class {type(sample).__name__}, but must be a dict.")
    fields = spec_fields(config.data_specs)
    needed = [key for key, field in config.sample_fields().items() if not field.optional]
    tensors = {}
    for key, field in fields.items():
        with naming(case, key):
            if key in sample:
                tensors[key] = as_field(sample[key], field, "the data set's value")
                check_finite(tensors[key])
            elif key in needed:
                spare = [each for each in sample if each not in fields]
                raise DataError(f"the sample has only {listed(sample)}.{did_you_mean(key, spare)}")
    check_rows(case, tensors, fields)
    return tensors


def _case_name(dataset: OwnDataset, index: int) -> str:
    name = case_name(dataset, index)
    return str(index) if name is None else name
