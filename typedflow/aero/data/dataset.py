"""The data set that a config's `dataset` section describes."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import Dataset
from typing_extensions import TypeVar

from typedflow.aero.config import AeroConfig
from typedflow.aero.data.cases import cases_of, dataset_section, find_cases
from typedflow.aero.data.layout import Layout
from typedflow.aero.data.reader import CaseReader
from typedflow.aero.data.selection import select_fields
from typedflow.specs.fields import SampleField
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
        return cast(Sample, {**self._read_case(index), "index": index})

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def _case_index(self, index: int) -> int:
        index, count = operator.index(index), len(self)
        if not -count <= index < count:
            raise IndexError(f"There is no case {index}: the data set has {count}.")
        return index % count


class FileDataset(CaseDataset[Sample]):
    """Cases in folders. `open_dataset` makes one."""

    def __init__(self, layout: Layout, cases: list[str], fields: dict[str, SampleField]) -> None:
        self._layout = layout
        self._cases = cases
        self._fields = fields

    def __len__(self) -> int:
        return len(self._cases)

    def __repr__(self) -> str:
        return f"<FileDataset of {len(self)} cases in {self._layout.root}: {', '.join(self._fields)}>"

    def case_name(self, index: int) -> str:
        """The case's folder, relative to the root."""
        return self._cases[self._case_index(index)]

    def write_vtk(
        self, index: int, fields: Mapping[str, Tensor | ArrayLike], directory: str | os.PathLike[str]
    ) -> list[Path]:
        """Write a case's meshes into `directory` with `fields` added, and return the files.

        Each field has one row for each row of its domain, which its name or else its length identifies.
        """
        from typedflow.aero.data.results import write_results

        return write_results(self._layout, self.case_name(index), fields, user_path(directory))

    def _read_case(self, index: int) -> Mapping[str, object]:
        case = self._cases[index]
        return CaseReader(self._layout, case, self._layout.keys_to_read(case, self._fields)).read()


def open_dataset(
    config: AeroConfig, split: str | None = None, sample: type[Sample] | None = None, *, targets: bool = True
) -> FileDataset[Sample]:
    """The cases of a split, or all of them. Only folders are listed; files are read for each sample.

    A sample has the keys that the config's pipeline needs, or else those of the TypedDict `sample`.
    With `targets=False` it has no outputs, so cases that were never simulated can be predicted.
    """
    fields = select_fields(config, sample, targets)
    splits = find_cases(dataset_section(config))
    return FileDataset(Layout.of(config, splits["train"]), cases_of(splits, split), fields)
