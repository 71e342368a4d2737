"""Cutting trajectories: into the windows that are a data set's items, and into runs for a pass over all."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from typedflow.core.runtime.lazy import held
from typedflow.data.config.protocol import DataConfig
from typedflow.data.config.structure import TimeConfig
from typedflow.data.fields import Field
from typedflow.data.formats.protocol import Floats
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.timelines import require_even
from typedflow.schema.errors import DataError
from typedflow.schema.wording import counted, quoted
from typedflow.specs.fields import TIME_STEP

RUN_BYTES = 64 << 20


class Window(NamedTuple):
    """Some time steps of one case, which are an item of a data set."""

    case: str
    """The name of the case."""
    steps: range
    """The numbers of the time steps, from 0."""
    times: tuple[float, ...]
    """The time of each."""


class Windows:
    """Every window of some cases, in order. Without `targets`, a window is only a history."""

    def __init__(self, time: TimeConfig, times: Mapping[str, Floats], targets: bool = True) -> None:
        self.time, self.times, self.cases = time, times, list(times)
        self.length = time.length if targets else time.history
        self._span = span(time, targets)
        for case, each in times.items():
            require_window(case, len(each), self._span)
        self.firsts = [*accumulate((len(each) - self._span + 1 for each in times.values()), initial=0)]
        """The number of each case's first window, and then the count of all."""

    @classmethod
    def of(cls, time: TimeConfig, layout: Layout, cases: list[str], targets: bool = True) -> Self:
        times = {case: CaseReader(layout, case).times() for case in cases}
        if not time.uneven_steps:
            # Held-out cases must have the time step that the model has learnt.
            trained = dict(islice(training_times(layout), 1))
            # Among training cases, the odd one may be the first.
            require_even(trained | times, () if trained.keys() <= times.keys() else trained)
        return cls(time, times, targets)

    def __len__(self) -> int:
        return self.firsts[-1]

    def __getitem__(self, index: int) -> Window:
        number = bisect_right(self.firsts, index) - 1
        case, start = self.cases[number], index - self.firsts[number]
        steps = range(start, start + self._span, self.time.stride)
        return Window(case, steps, tuple(self.times[case][start : steps.stop : steps.step].tolist()))

    def of_case(self, case: str) -> Self:
        return type(self)(self.time, {case: self.times[case]}, self.length == self.time.length)

    def fields(self, layout: Layout, window: Window, keys: list[str]) -> dict[str, Field]:
        """The outputs at a window's time steps, and the other keys at its present."""
        time, times, steps = self.time, self.times[window.case], window.steps
        reader = CaseReader(layout, window.case, keys, steps, steps[time.history - 1])
        # A worker lists the time steps for itself, and may find others. A store checks that by its stamps.
        if not layout.store and tuple(reader.times()[steps.start : steps.stop : steps.step]) != window.times:
            raise DataError(
                f"case {quoted(window.case)}: its steps have changed since the data set was opened. Open it "
                "again."
            )
        fields = reader.opened()
        varying = [key for key in keys if layout.varies(key) and not layout.fields[key].is_target]
        inputs = VaryingInputs(layout, window, varying, time, times)
        if time.uneven_steps and steps.start + span(time) <= len(times):
            fields[TIME_STEP] = Field(step_lengths(times, steps.start, time).numpy(), None)
        for key in fields.keys() & {*varying, *[TIME_STEP] * time.uneven_steps}:
            fields[key].ahead = inputs.ahead
        return fields


def span(time: TimeConfig, targets: bool = True) -> int:
    """How many of the files' time steps a window reaches over."""
    return ((time.length if targets else time.history) - 1) * time.stride + 1


def steps_after_history(start: int, count: int, time: TimeConfig) -> range:
    """Of `count` time steps, those that follow the history which begins at `start`, a stride apart."""
    return range(start + time.history * time.stride, count, time.stride)


def require_window(case: str, steps: int, spanned: int) -> None:
    if steps < spanned:
        raise DataError(
            f"case {quoted(case)}: has {counted(steps, 'step')}, but a window spans {spanned}. "
            'Lower "history", "horizon" or "stride", or name the case under "dataset.exclude".'
        )


def training_times(layout: Layout) -> Iterator[tuple[str, Floats]]:
    """The first few training cases that can be read, each with its times."""
    return layout.ask_examples(lambda case: (case, CaseReader(layout, case).times()))


class VaryingInputs:
    """What a model is given of a trajectory besides its outputs, where that changes from window to window."""

    def __init__(
        self, layout: Layout, window: Window, keys: list[str], time: TimeConfig, times: Floats
    ) -> None:
        self._layout, self._window, self._keys, self._time, self._times = layout, window, keys, time, times

    def ahead(self, count: int) -> dict[str, Tensor | None]:
        time, steps = self._time, self._window.steps
        start, present = steps.start + count * time.stride, steps[time.history - 1] + count * time.stride
        if present < len(self._times):
            found = _at_step(self._layout, self._window.case, self._keys, present)
        else:
            found = {key: each.clone() for key, each in self._still.items()}
        values: dict[str, Tensor | None] = {key: found.get(key) for key in self._keys}
        if time.uneven_steps:
            values[TIME_STEP] = step_lengths(self._times, start, time)
        return values

    @cached_property
    def _still(self) -> dict[str, Tensor]:
        """Only what never changes is known past the data."""
        return still_values(self._layout, self._window.case, self._keys)


def still_values(layout: Layout, case: str, keys: Sequence[str]) -> dict[str, Tensor]:
    """Those of `keys` that are equal at all time steps, such as a mesh that each file repeats."""
    still, count = _at_step(layout, case, keys, 0), len(CaseReader(layout, case).times())
    # Most of what changes does so at once, and is then read no further.
    second = [range(1, 2)] * (count > 2)
    for steps in (*second, *runs(count, sum(each.nbytes for each in still.values()))):
        still = {
            key: still[key]
            for key, later in _at_steps(layout, case, list(still), steps).items()
            if all(torch.equal(still[key], each) for each in later.unbind(-2))
        }
    return still


def _at_step(layout: Layout, case: str, keys: Sequence[str], step: int) -> dict[str, Tensor]:
    read = _at_steps(layout, case, keys, range(step, step + 1))
    return {key: each.select(-2, 0) for key, each in read.items()}


def _at_steps(layout: Layout, case: str, keys: Sequence[str], steps: range) -> dict[str, Tensor]:
    fields = CaseReader(layout, case, keys, steps).opened() if keys else {}
    return {key: field.read() for key, field in fields.items()}


def step_lengths(times: Floats, start: int, time: TimeConfig) -> Tensor:
    """The lengths of the time steps in the window that begins at `start`, as far as the `times` reach."""
    return torch.from_numpy(np.diff(times[start :: time.stride][: time.length]).astype(np.float32))


def inputs_ahead(sample: Mapping[str, object], count: int) -> dict[str, Tensor | None]:
    """A window's inputs that vary in time, as the window `count` strides later has them.

    Where the data has ended, one is None, and `time_step` is short. A sample that became a plain dict has
    none: see `varying_inputs`.
    """
    fields = {key: each for key, each in held(sample).items() if isinstance(each, Field) and each.ahead}
    ahead = next((each.ahead(count) for each in fields.values() if each.ahead), {})
    return {key: ahead[key] for key in fields if key in ahead}


def varying_inputs(config: DataConfig) -> list[str]:
    """The keys of a sample, besides its outputs, whose source has a value for each step."""
    if config.time is None:
        return []
    layout, fields = Layout.of(config, []) if config.dataset else None, config.sample_fields()
    varying = [key for key, each in fields.items() if layout and layout.varies(key) and not each.is_target]
    return varying + [TIME_STEP] * config.time.uneven_steps


def runs(count: int, step_bytes: int) -> Iterator[range]:
    """All of `count` time steps, in runs that fit in memory."""
    length = max(1, RUN_BYTES // max(1, step_bytes))
    return (range(start, min(start + length, count)) for start in range(0, count, length))
