"""The data set that a config's `dataset` section describes."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import Dataset
from typing_extensions import TypeVar

from typedflow.core.runtime.lazy import LazyRecord, edited
from typedflow.data.cases import find_cases
from typedflow.data.config.protocol import DataConfig, dataset_section
from typedflow.data.isolation import read_safely
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.selection import select_fields
from typedflow.data.splits import cases_of, is_held_out
from typedflow.data.statistics.belonging import check_statistics
from typedflow.data.store.record import StoredCase
from typedflow.data.tensors import check_finite_fields
from typedflow.migrations import restore
from typedflow.schema.errors import ConfigError
from typedflow.specs.fields import SampleField
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path

Sample = TypeVar("Sample", covariant=True, default=dict[str, Any])


class CaseDataset(Dataset[Sample], ABC):
    """A torch data set whose samples are records that carry their `index`."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read_case(self, index: int) -> Mapping[str, object]: ...

    def __getitem__(self, index: int) -> Sample:
        index = self._case_index(index)
        return cast(Sample, edited(self._read_case(index), {"index": index}))

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def _case_index(self, index: int) -> int:
        index, count = operator.index(index), len(self)
        if not -count <= index < count:
            raise IndexError(f"There is no case {index}: the data set has {count}.")
        return index % count


class FileDataset(CaseDataset[Sample]):
    """Cases in files, or in a store. `open_dataset` makes one. It pickles, and reads on each access.

    Args:
        layout: Which file of a case holds each key.
        cases: The names of the cases, in order.
        fields: The keys of a sample, with their domains and widths.
        held_out: Whether the cases are a split that is held out of training.
    """

    def __init__(
        self, layout: Layout, cases: list[str], fields: dict[str, SampleField], held_out: bool = False
    ) -> None:
        self.held_out = held_out
        self._layout = layout
        self._cases = cases
        self._fields = fields

    __setstate__ = restore

    def __len__(self) -> int:
        return len(self._cases)

    def __repr__(self) -> str:
        return f"<FileDataset of {len(self)} cases in {self._layout.root}: {', '.join(self._fields)}>"

    def case_name(self, index: int) -> str:
        """The path of case number `index` below the root. A store keeps the names of its source."""
        return self._cases[self._case_index(index)]

    def write_vtk(
        self, index: int, fields: Mapping[str, Tensor | ArrayLike], directory: str | os.PathLike[str]
    ) -> list[Path]:
        """Write copies of a case's meshes with fields added, for ParaView.

        Args:
            index: The case.
            fields: Values by name, with one row for each row of a domain, which the name or else the length
                identifies. They stand in the sample's order, also for a shuffled store.
            directory: Where the files go. Give each case its own: a file replaces only a result
                of the same case.

        Returns:
            The files that were written.
        """
        results = unseen_by_mypy("typedflow.data.results")
        write: Callable[[Layout, str, Mapping[str, object], Path], list[Path]] = results.write_results
        return write(self._layout, self.case_name(index), fields, user_path(directory))

    def source_rows(self, index: int, domain: str) -> Tensor:
        """For each row of a sample's domain, its number in the source. Only a shuffled store changes them.

        Args:
            index: The case.
            domain: The domain's name.
        """
        layout, case, key = self._layout, self.case_name(index), self._layout.specs.position_key(domain)
        order = layout.store.read(case, lambda stored: stored.order(domain)) if layout.store else None
        if order is None:
            return torch.arange(len(CaseReader(layout, case, [key]).read()[key]))
        return torch.from_numpy(order.astype("int64"))

    def _read_case(self, index: int) -> Mapping[str, object]:
        layout, case = self._layout, self._cases[index]

        def open_fields(stored: StoredCase | None) -> LazyRecord:
            return LazyRecord(
                CaseReader(layout, case, layout.keys_to_read(case, self._fields)).fields(stored)
            )

        return layout.store.read(case, open_fields) if layout.store else open_fields(None)

    def _checked_sample(self, index: int) -> Mapping[str, Any]:
        """As `self[index]`, but NaN and infinity in any row are a DataError, and so is a reader's crash."""
        layout, case = self._layout, self.case_name(index)
        # `convert` has checked a store, whose files may be too large to read whole.
        if layout.store:
            return edited(self._read_case(index), {"index": index})
        record = read_safely(_finite_record, layout, case, layout.keys_to_read(case, self._fields))
        return edited(record, {"index": index})


def _finite_record(layout: Layout, case: str, keys: list[str]) -> Mapping[str, object]:
    record = LazyRecord(CaseReader(layout, case, keys).fields())
    check_finite_fields(case, record)
    return record


def open_dataset(
    config: DataConfig, split: str | None = None, sample: type[Sample] | None = None, *, targets: bool = True
) -> FileDataset[Sample]:
    """The cases of a config, as a torch data set. Files are read for each sample.

    Args:
        config: A config with a `dataset` section, such as a store's `config.yaml`.
        split: The name of a split, such as "train", or "all". It is needed if the config holds any case out.
        sample: A TypedDict whose keys the samples have. By default they have those that the pipeline needs.
        targets: False leaves out the outputs, so that cases that were never simulated can be predicted.
    """
    fields = select_fields(config, sample, targets)
    splits = find_cases(dataset_section(config))
    layout, cases = Layout.of(config, splits["train"]), cases_of(splits, split)
    dataset: FileDataset[Sample] = FileDataset(layout, cases, fields, is_held_out(split))
    if config.draw_blocks and (not layout.store or layout.store.case(cases[0]).record.shuffle_seed is None):
        raise unshuffled(str(layout.root))
    check_statistics(config, layout, splits, targets, dataset.held_out)
    _check_defaults(config, layout, cases)
    return dataset


def _check_defaults(config: DataConfig, layout: Layout, cases: list[str]) -> None:
    """A pipeline's normalized defaults serve data sets that normalize for themselves. This one does not."""
    for key, value in config._normalized_defaults().items():
        if not all(layout.keys_to_read(case, {key: layout.fields[key]}) for case in cases):
            raise ConfigError(
                f'"{key}" would be made as {value:.3g}, which is zero as the statistics normalize it, '
                f'but the other values are raw. Set "normalize: true", or list "{key}" under '
                '"unnormalized". For a model that was trained this way, set "reuse_statistics: true".'
            )


def unshuffled(data: str) -> ConfigError:
    return ConfigError(
        f'"draw_blocks" draws runs of rows, but the rows of {data} are not shuffled, so a run would be one '
        'patch of the mesh. Read a store made by `typedflow convert --shuffle`, or remove "draw_blocks".'
    )
