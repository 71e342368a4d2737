"""The cases of a data set in time, each with its windows and its true later values."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import cast

from torch import Tensor

from typedflow.aero.evaluation.task import lacking_keys
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import edited
from typedflow.data.config.structure import TimeConfig
from typedflow.data.dataset import FileDataset
from typedflow.data.formats.protocol import Floats
from typedflow.data.own_dataset import OwnDataset
from typedflow.data.own_values import has_steps, own_tensors, times_of
from typedflow.data.timelines import require_even
from typedflow.data.windows import span, step_lengths, steps_after_history
from typedflow.loader.cases import case_name, owner_of
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import TIME_STEP, SampleField
from typedflow.surrogate.histories import TIME_AXIS

_NO_TARGETS = "so there is nothing to compare with. Open the data set with its targets, or use `rollout`."


class TrueCase(ABC):
    """One case, whose items lie at some `places` of a data set, the earliest first."""

    def __init__(
        self,
        name: str,
        dataset: OwnDataset,
        places: Sequence[int],
        time: TimeConfig,
        fields: Mapping[str, SampleField],
    ) -> None:
        self.name, self.places = name, places
        self._dataset, self._time, self._fields = dataset, time, fields

    @abstractmethod
    def __len__(self) -> int:
        """The number of its windows."""

    @abstractmethod
    def window(self, number: int) -> AnyRecord: ...

    @abstractmethod
    def later_steps(self, number: int) -> range:
        """The case's time steps that follow a window's history, a stride apart."""

    @abstractmethod
    def times(self, steps: range) -> Floats: ...

    @abstractmethod
    def values(self, number: int, steps: range, keys: Sequence[str]) -> dict[str, Tensor]:
        """The `keys` at some time steps after a window. A key that does not vary has no axis for those."""

    def inputs_ahead(self, count: int) -> Mapping[str, Tensor]:
        """The inputs `count` time steps after the first window's. A window from files reads its own."""
        return {}


class _InFiles(TrueCase):
    """A case of a `FileDataset`, or of a view of one."""

    def __len__(self) -> int:
        return len(self.places)

    def window(self, number: int) -> AnyRecord:
        return cast(AnyRecord, self._dataset[self.places[number]])

    def later_steps(self, number: int) -> range:
        files, index = self._owner(number)
        if len(files.window(index).steps) <= self._time.history:
            raise DataError(f"case {quoted(self.name)}: its windows are only histories, {_NO_TARGETS}")
        return files._later_steps(index)

    def times(self, steps: range) -> Floats:
        files, index = self._owner(0)
        return files._case_times(index)[steps]

    def values(self, number: int, steps: range, keys: Sequence[str]) -> dict[str, Tensor]:
        (files, index), steady = self._owner(number), self._steady
        read = files._values_at(index, [key for key in keys if key not in steady], steps)
        if absent := [key for key in keys if key not in read and key not in steady]:
            raise lacking_keys(self.name, absent)
        steady.update({key: each for key, each in read.items() if not has_steps(each, self._fields[key])})
        return steady | read

    @cached_property
    def _steady(self) -> dict[str, Tensor]:
        return {}

    def _owner(self, number: int) -> tuple[FileDataset, int]:
        """A window's place among the files, of which the data set may be a view."""
        return owner_of(self._dataset, self.places[number])


class _InItems(TrueCase):
    """A case of a user's data set: one item with all its time steps, or windows in an unknown order."""

    def __len__(self) -> int:
        return len(self._times) - span(self._time) + 1 if self._is_whole else len(self.places)

    def window(self, number: int) -> AnyRecord:
        item, start = self._item(number), number * self._is_whole
        steps = range(start, len(self._times), self._stride)[: self._time.length]
        outputs = [key for key, field in self._fields.items() if field.time_steps and key in item]
        return edited(item, {**self._inputs_at(item, start), **self.values(number, steps, outputs)})

    def later_steps(self, number: int) -> range:
        if self._is_whole:
            return steps_after_history(number, len(self._times), self._time)
        return range(self._time.history, len(self._times))

    def times(self, steps: range) -> Floats:
        return self._times[steps] * (1 if self._is_whole or TIME_STEP in self._first else self._time.stride)

    def values(self, number: int, steps: range, keys: Sequence[str]) -> dict[str, Tensor]:
        item, part = self._item(number), slice(steps.start, steps.stop, steps.step)
        if absent := [key for key in keys if key not in item]:
            raise lacking_keys(self.name, absent)
        return {
            key: item[key][..., part, :] if has_steps(item[key], self._fields[key]) else item[key]
            for key in keys
        }

    def inputs_ahead(self, count: int) -> Mapping[str, Tensor]:
        return self._inputs_at(self._first, count * self._stride)

    def _inputs_at(self, item: AnyRecord, start: int) -> dict[str, Tensor]:
        time, steps = self._time, range(start, len(self._times), self._stride)
        inputs = {
            key: item[key].select(TIME_AXIS, steps[time.history - 1])
            for key, field in self._fields.items()
            if key in item and not field.time_steps and has_steps(item[key], field)
        }
        if self._is_whole and TIME_STEP in item:
            inputs[TIME_STEP] = step_lengths(self._times, start, time)
        return inputs

    def _item(self, number: int) -> AnyRecord:
        return self._read(number) if number and not self._is_whole else self._first

    def _read(self, number: int) -> AnyRecord:
        if not isinstance(item := self._dataset[self.places[number]], Mapping):
            raise DataError(f"case {quoted(self.name)}: is a {type(item).__name__}, but must be a dict.")
        values = {key: item[key] for key in self._fields if key in item}
        return edited(item, own_tensors(self.name, values, self._fields, "the data set's value"))

    @cached_property
    def _first(self) -> AnyRecord:
        return self._read(0)

    @cached_property
    def _times(self) -> Floats:
        """The times of the first item's time steps."""
        time, keys = self._time, [key for key in self._fields if key in self._first]
        times = times_of(self.name, {key: self._first[key] for key in keys}, self._fields)
        if (count := len(times)) <= time.history:
            raise DataError(f"case {quoted(self.name)}: has no steps after a history, {_NO_TARGETS}")
        if count != time.length and (count < span(time) or len(self.places) > 1):
            raise DataError(
                f"case {quoted(self.name)}: an item has {count} steps. Give a window's {time.length}, or all "
                f"of the case's in one item, at least {span(time)}."
            )
        if not time.uneven_steps:
            require_even({self.name: times})
        return times

    @property
    def _is_whole(self) -> bool:
        return len(self._times) > self._time.length

    @property
    def _stride(self) -> int:
        """How far apart to take an item's time steps. Those of a window are a stride apart already."""
        return self._time.stride if self._is_whole else 1


def trajectories_of(
    dataset: OwnDataset, time: TimeConfig, fields: Mapping[str, SampleField]
) -> list[TrueCase]:
    """Items with one `case_name` are windows of one case. Nothing is read yet."""
    groups: Mapping[tuple[str, int], Sequence[int]] = (
        {(name, 0): places for name, places in dataset.windows_by_case().items()}
        if type(dataset) is FileDataset
        else _grouped(dataset)
    )
    if not groups:
        raise DataError(f"{type(dataset).__name__} has no cases.")
    if repeated := [name for name, count in Counter(name for name, _ in groups).items() if count > 1]:
        raise DataError(f"Several cases are named {listed(repeated)}. Make `case_name` tell them apart.")
    return [_trajectory(name, dataset, places, time, fields) for (name, _), places in groups.items()]


def _grouped(dataset: OwnDataset) -> dict[tuple[str, int], list[int]]:
    """The indices, by their case's name and the identity of the data set that holds it."""
    groups: dict[tuple[str, int], list[int]] = {}
    for index in range(len(dataset)):
        name, owner = case_name(dataset, index), owner_of(dataset, index)[0]
        groups.setdefault((str(index) if name is None else name, id(owner)), []).append(index)
    return groups


def _trajectory(
    name: str, dataset: OwnDataset, places: Sequence[int], time: TimeConfig, fields: Mapping[str, SampleField]
) -> TrueCase:
    if not isinstance(files := owner_of(dataset, places[0])[0], FileDataset):
        return _InItems(name, dataset, places, time, fields)
    theirs = files._in_time().time
    if (theirs.history, theirs.stride) != (time.history, time.stride):
        raise DataError(
            f"The data set's windows have the history {theirs.history} and the stride {theirs.stride}, but "
            f"the pipeline's have {time.history} and {time.stride}. Open it with the pipeline's config."
        )
    if files is not dataset:
        places = sorted(places, key=lambda place: owner_of(dataset, place)[1])
    return _InFiles(name, dataset, places, time, fields)
