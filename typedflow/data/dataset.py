"""The data set that a config's `dataset` section describes."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from typedflow.core.runtime.lazy import LazyRecord, edited
from typedflow.data.case_dataset import CaseDataset, Sample, not_shuffled_error
from typedflow.data.cases import find_cases
from typedflow.data.config.protocol import DataConfig, dataset_section
from typedflow.data.formats.protocol import Floats
from typedflow.data.isolation import read_safely
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.sample_keys import select_fields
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


class FileDataset(CaseDataset[Sample], Windowed):
    """The torch data set that `open_dataset` returns, for cases in files or in a store.

    It pickles, and reads the files on each access. Its items are cases, or under a section `time` windows.
    Do not build one yourself.

    Args:
        layout: Which file of a case holds each key.
        cases: The names of the cases, in order.
        fields: The keys of a sample, with their domains and widths.
        held_out: Whether the cases are a split that is held out of training.
        windows: Under `time`, the windows of the cases.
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
        """The name of an item's case, which is its path below `root`. A store keeps its source's names."""
        return self.window(index).case if self._windows else self._cases[self._case_index(index)]

    def window(self, index: int) -> Window:
        """Under `time`, an item's `case`, the numbers of its time `steps`, and their `times`."""
        return self._in_time()[self._case_index(index)]

    def windows_by_case(self) -> dict[str, range]:
        """Under `time`, the indices of each case's windows, by the name of the case."""
        windows = self._in_time()
        return dict(zip(windows.cases, starmap(range, pairwise(windows.firsts)), strict=True))

    def future(self, index: int, steps: int | None = None) -> dict[str, Tensor]:
        """The true outputs after a window's history, as `[rows, steps, width]`, to compare a rollout with.

        Args:
            index: The window.
            steps: How many time steps, a stride apart. By default all that the case has.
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

        The files have the source's coordinates: `dataset.origin` and the positions' `scale` and `offset` are
        undone. A field replaces an array of its name in the copy. Ghost and blanked rows get NaN.

        | A domain that was read from | Is written as |
        |---|---|
        | `.vtp`, `.vtu`, `.vts`, `.vtr`, `.vti` or `.vtk` | a file of the same name |
        | some blocks of a file such as `case.foam` | one mesh, `case_<domain>.vtu` or `.vtp` |
        | any other mesh, such as `body.stl` | VTK's file for its kind of mesh, such as `body.vtp` |
        | arrays or a CSV file | a point cloud `<domain>.vtp`, or under `grid` a `<domain>.vts` |
        | a store | what it was converted from, in that file's order |

        Under `time`, values of shape `[rows, steps, width]` become `<domain>.pvd` and a folder with a file
        for each time step. These hold only the fields that you give, and a field without time steps is the
        same in each. An earlier series stays whole until the new one is. Past the end of the data, a mesh
        that moves needs its `<domain>_position` among the fields.

        Args:
            index: The case, or under `time` the window.
            fields: Values by name, with their rows in the sample's order. A field belongs to the domain or
                sample key that its name contains, or else to the one domain with as many rows. A value for
                the whole case, such as a predicted `cd`, becomes field data. For a rollout that is too long
                for memory, pass an iterable with the fields of each time step.
            directory: Where the files go. Give each case its own, since a file replaces only an earlier
                result of the same case. Any other file in the way is an error, and so is a place where the
                data set would read the result.
            times: The time of each time step. By default they follow the window's history, and go on past
                the data at the data's pace; with uneven time steps you must give those. For a sample's own
                time steps, pass `dataset.window(index).times`.

        Returns:
            The files that were written; of a series, its `.pvd` file.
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
        """Read some keys of an item's case, even if samples lack them. Those not in the spec are skipped."""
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
        window = self._windows[index] if self._windows else None
        layout, case = self._layout, window.case if window else self._cases[index]
        keys = layout.keys_to_read(case, self._fields)
        if self._windows and window:
            return LazyRecord(self._windows.fields(layout, window, keys))
        return LazyRecord(CaseReader(layout, case, keys).opened())

    def _checked_sample(self, index: int) -> Mapping[str, Any]:
        """As `self[index]`, but NaN and infinity in any row are a DataError, and so is a reader's crash."""
        layout, case, windows = self._layout, self.case_name(index), self._windows
        # `convert` has checked a store, whose files may be too large to read whole.
        if layout.store:
            return edited(self._read_case(self._case_index(index)), {"index": index})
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
    """Open the cases of a config as a torch data set.

    A sample is a dict of CPU tensors, with its place in this data set as `index`. Only the keys that it needs
    are read, so a key that a transform adds needs no file. Reading does not look for NaN. With a section
    `time`, there is an item for each window of each case, in order.

    Args:
        config: A config with a `dataset` section, such as a store's `config.yaml`.
        split: `"train"`, another split of the config, or `"all"`. It is needed if any case is held out.
        sample: A TypedDict whose keys the samples have, and which editors then know. By default they have
            the keys that the config's pipeline needs. A key, dtype or width that the data spec does not give
            is refused. A `NotRequired` key is read if it is listed under `fields` or its file exists.
        targets: False leaves out the outputs, so that cases that were never simulated can be predicted.
            Under `time`, the outputs keep their history.

    Raises:
        ConfigError: The split does not exist, or the config's statistics belong to other data.
        DataError: A pattern matches no case, or a trajectory is uneven or too short for a window. A missing
            file or array, a wrong width or unequal rows raise it when that sample is read.
    """
    fields = select_fields(config, sample, targets)
    splits = find_cases(dataset_section(config))
    layout, cases = Layout.of(config, splits["train"]), cases_of(splits, split)
    windows = Windows.of(config.time, layout, cases, targets) if config.time else None
    dataset: FileDataset[Sample] = FileDataset(layout, cases, fields, is_held_out(split), windows)
    if config.draw_blocks and (not layout.store or layout.store.case(cases[0]).record.shuffle_seed is None):
        raise not_shuffled_error(str(layout.root))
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
