"""The data set that a config's `dataset` section describes."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise, starmap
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
from typedflow.data.formats.protocol import Floats
from typedflow.data.isolation import read_safely
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.selection import select_fields
from typedflow.data.splits import cases_of, is_held_out
from typedflow.data.statistics.belonging import check_statistics
from typedflow.data.tensors import check_finite_fields
from typedflow.data.windows import Window, Windows, steps_after_history
from typedflow.loader.cases import Windowed
from typedflow.migrations import restore
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import counted, quoted
from typedflow.specs.fields import SampleField
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path
from typedflow.support.numbers import whole_number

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


class FileDataset(CaseDataset[Sample], Windowed):
    """Cases in files, or in a store. `open_dataset` makes one. It pickles, and reads on each access.

    Args:
        layout: Which file of a case holds each key.
        cases: The names of the cases, in order.
        fields: The keys of a sample, with their domains and widths.
        held_out: Whether the cases are a split that is held out of training.
        windows: In time, the windows of the cases, which are then the items.
    """

    _windows: Windows | None = None

    def __init__(
        self,
        layout: Layout,
        cases: list[str],
        fields: dict[str, SampleField],
        held_out: bool = False,
        windows: Windows | None = None,
    ) -> None:
        self.held_out = held_out
        self._layout = layout
        self._cases = cases
        self._fields = fields
        self._windows = windows

    __setstate__ = restore

    def __len__(self) -> int:
        return len(self._cases if self._windows is None else self._windows)

    def __repr__(self) -> str:
        windows = f"{len(self)} windows of " if self._windows else ""
        keys = ", ".join(self._fields)
        return f"<FileDataset of {windows}{len(self._cases)} cases in {self._layout.root}: {keys}>"

    def case_name(self, index: int) -> str:
        """The path below the root of the case that an item is of. A store keeps the names of its source."""
        return self.window(index).case if self._windows else self._cases[self._case_index(index)]

    def window(self, index: int) -> Window:
        """The `case` of an item in time, with the numbers of its `steps` and their `times`."""
        return self._in_time()[self._case_index(index)]

    def windows_by_case(self) -> dict[str, range]:
        """For each case in time, the indices of its windows."""
        windows = self._in_time()
        return dict(zip(windows.cases, starmap(range, pairwise(windows.firsts)), strict=True))

    def future(self, index: int, steps: int | None = None) -> dict[str, Tensor]:
        """The true outputs after a window's history, as `[rows, steps, width]`, to compare a rollout with.

        Args:
            index: The window.
            steps: How many, a stride apart. By default all that the case has.
        """
        later = self._later_steps(index)
        count = max(len(later), 1) if steps is None else whole_number("steps", steps, 1)
        if count > len(later):
            raise DataError(
                f"case {quoted(self.case_name(index))}: has {counted(len(later), 'step')} after the history "
                f"of window {index}, not {count}."
            )
        keys = [key for key, field in self._fields.items() if field.is_target]
        return self._values_at(index, keys, later[:count])

    def write_vtk(
        self,
        index: int,
        fields: Mapping[str, Tensor | ArrayLike] | Iterable[Mapping[str, Tensor | ArrayLike]],
        directory: str | os.PathLike[str],
        times: Iterable[float] | None = None,
    ) -> list[Path]:
        """Write copies of a case's meshes with fields added, for ParaView.

        Args:
            index: The case, or in time the window.
            fields: Values by name, with one row for each row of a domain, which the name or else the length
                identifies. They stand in the sample's order, also for a shuffled store. Values with steps,
                `[rows, steps, width]`, are written as a series, and so is an iterable of each step's fields.
            directory: Where the files go. Give each case its own: a file replaces only a result
                of the same case.
            times: The time of each step. By default, those that follow the window's history.

        Returns:
            The files that were written; of a series, its .pvd file.
        """
        after = (self.window(index), self._windows.time) if self._windows else None
        written: list[Path] = unseen_by_mypy("typedflow.data.results").write_results(
            self._layout,
            self.case_name(index),
            fields,
            directory=user_path(directory),
            times=times,
            after=after,
        )
        return written

    def source_rows(self, index: int, domain: str) -> Tensor:
        """For each row of a sample's domain, its number in the source. Only a shuffled store changes them.

        Args:
            index: The case.
            domain: The domain's name.
        """
        layout, case, key = self._layout, self.case_name(index), self._layout.specs.position_key(domain)
        order = layout.store.read(case, lambda stored: stored.order(domain)) if layout.store else None
        if order is None:
            return torch.arange(len(CaseReader(layout, case, [key], range(1)).read()[key]))
        return torch.from_numpy(order.astype("int64"))

    def _values_at(self, index: int, keys: Iterable[str], steps: range | None = None) -> dict[str, Tensor]:
        """Of an item's case, those of `keys` that the data spec has, also if they are no keys of a sample."""
        known = [key for key in keys if key in self._layout.fields]
        return dict(LazyRecord(CaseReader(self._layout, self.case_name(index), known, steps).opened()))

    def _case_times(self, index: int) -> Floats:
        return self._in_time().times[self.case_name(index)]

    def _later_steps(self, index: int) -> range:
        start, count = self.window(index).steps.start, len(self._case_times(index))
        return steps_after_history(start, count, self._in_time().time)

    def _steps_of(self, index: int) -> range | None:
        return self.window(index).steps if self._windows else None

    def _window_counts(self) -> dict[str, int]:
        return {case: len(each) for case, each in self.windows_by_case().items()} if self._windows else {}

    def _in_time(self) -> Windows:
        if self._windows is None:
            raise ConfigError('The items are whole cases. For windows, add a section "time" to the config.')
        return self._windows

    def _read_case(self, index: int) -> Mapping[str, object]:
        layout, case, windows = self._layout, self.case_name(index), self._windows
        keys = layout.keys_to_read(case, self._fields)
        if windows:
            return LazyRecord(windows.fields(layout, windows[index], keys))
        return LazyRecord(CaseReader(layout, case, keys).opened())

    def _checked_sample(self, index: int) -> Mapping[str, Any]:
        """As `self[index]`, but NaN and infinity in any row are a DataError, and so is a reader's crash."""
        layout, case, windows = self._layout, self.case_name(index), self._windows
        # `convert` has checked a store, whose files may be too large to read whole.
        if layout.store:
            return edited(self._read_case(index), {"index": index})
        window = (windows.of_case(case), self.window(index)) if windows else None
        record = read_safely(
            partial(_finite_record, window), layout, case, layout.keys_to_read(case, self._fields)
        )
        return edited(record, {"index": index})


def _finite_record(
    window: tuple[Windows, Window] | None, layout: Layout, case: str, keys: list[str]
) -> Mapping[str, object]:
    fields = window[0].fields(layout, window[1], keys) if window else CaseReader(layout, case, keys).fields()
    check_finite_fields(case, record := LazyRecord(fields), window[1].steps if window else None)
    return record


def open_dataset(
    config: DataConfig, split: str | None = None, sample: type[Sample] | None = None, *, targets: bool = True
) -> FileDataset[Sample]:
    """The cases of a config, as a torch data set. Files are read for each sample.

    With a section `time`, it has an item for each window of each case, in order.

    Args:
        config: A config with a `dataset` section, such as a store's `config.yaml`.
        split: The name of a split, such as "train", or "all". It is needed if the config holds any case out.
        sample: A TypedDict whose keys the samples have. By default they have those that the pipeline needs.
        targets: False leaves out the outputs, so that cases that were never simulated can be predicted.
            In time they keep their history.
    """
    fields = select_fields(config, sample, targets)
    splits = find_cases(dataset_section(config))
    layout, cases = Layout.of(config, splits["train"]), cases_of(splits, split)
    windows = Windows.of(config.time, layout, cases, targets) if config.time else None
    dataset: FileDataset[Sample] = FileDataset(layout, cases, fields, is_held_out(split), windows)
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
