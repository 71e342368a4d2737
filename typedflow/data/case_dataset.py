"""The base of typedflow's data sets."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, cast

from torch.utils.data import Dataset
from typing_extensions import TypeVar

from typedflow.core.runtime.lazy import edited
from typedflow.schema.errors import ConfigError

Sample = TypeVar("Sample", covariant=True, default=dict[str, Any])


class CaseDataset(Dataset[Sample], ABC):
    """A torch data set whose samples are records that carry their `index`."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read_case(self, index: int) -> Mapping[str, object]: ...

    def __getitem__(self, index: int) -> Sample:
        """A fresh sample, whose key `index` is its place in this data set."""
        index = self._case_index(index)
        return cast(Sample, edited(self._read_case(index), {"index": index}))

    def __iter__(self) -> Iterator[Sample]:
        """Every sample, in order."""
        return (self[index] for index in range(len(self)))

    def _case_index(self, index: int) -> int:
        index, count = operator.index(index), len(self)
        if not -count <= index < count:
            raise IndexError(f"There is no case {index}: the data set has {count}.")
        return index % count


def not_shuffled_error(data: str) -> ConfigError:
    return ConfigError(
        f'"draw_blocks" draws runs of rows, but the rows of {data} are not shuffled, so a run would be one '
        'patch of the mesh. Read a store made by `typedflow convert --shuffle`, or remove "draw_blocks".'
    )
