"""Going through all time steps of one case in bounded memory."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.config.structure import TimeConfig
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats
from typedflow.data.own_values import has_steps
from typedflow.data.reader import other_rows
from typedflow.data.statistics.tally import with_steps
from typedflow.data.tensors import check_finite_fields
from typedflow.data.windows import runs, span, step_lengths
from typedflow.specs.fields import TIME_STEP, SampleField

# What is made of a run, such as its join with the steps before it, takes several times its memory.
_WORKING_ROOM = 4

Arrays = Mapping[str, NDArray[Any]]


class StepSource(Protocol):
    def times(self, case: str) -> Floats: ...

    def steps(self, case: str, keys: list[str], steps: range) -> Mapping[str, Tensor]: ...


class StepRun(NamedTuple):
    steps: range
    carried: int
    """How many of them, at its start, an earlier run has had."""
    arrays: Arrays
    """The keys that vary, as `[rows, steps, width]`."""

    def new(self) -> Arrays:
        """The steps that no earlier run has had."""
        return {key: each[:, self.carried :] for key, each in self.arrays.items()}


class Trajectory:
    """The time steps of one case. `first` is what the `source` gives for the first of them."""

    def __init__(
        self, source: StepSource, case: str, fields: Mapping[str, SampleField], first: Mapping[str, Tensor]
    ) -> None:
        self._source, self._case, self._fields = source, case, fields
        self.times = source.times(case)
        self.steady = {key: each for key, each in first.items() if not has_steps(each, fields[key])}
        self._first = {key: with_steps(first[key], fields[key]) for key in first if key not in self.steady}
        self.still = {key: with_steps(each, fields[key]) for key, each in self.steady.items()}
        """The steady keys, as if of one step."""

    def runs(self, carry: int) -> Iterator[StepRun]:
        """All time steps in runs that fit in memory. Each repeats the last `carry` of those before it."""
        held, carried = self._first, 0
        step_bytes = _WORKING_ROOM * sum(each.nbytes for each in held.values())
        if len(self.times) == 1:
            yield StepRun(range(1), 0, held)
        for later in runs(len(self.times) - 1, step_bytes):
            read = self._read(range(later.start + 1, later.stop + 1))
            joined = {key: _joined(held[key], each) for key, each in read.items()}
            count = next(iter(joined.values())).shape[1]
            yield StepRun(range(later.stop + 1 - count, later.stop + 1), carried, joined)
            carried = min(carry, count)
            held = {key: each[:, count - carried :].copy() for key, each in joined.items()}

    def finite_runs(self, carry: int) -> Iterator[StepRun]:
        """As `runs`, but NaN and infinity are an error."""
        for run in self.runs(carry):
            # Finding the place goes step by step, which is slow for small steps.
            faulty = {
                key: torch.from_numpy(each) for key, each in run.arrays.items() if not np.isfinite(each).all()
            }
            check_finite_fields(self._case, faulty, run.steps)
            yield run

    def windows(self, run: StepRun, time: TimeConfig) -> Iterator[tuple[int, dict[str, Tensor]]]:
        """The windows that end in a run's new time steps, each with the number of its first."""
        for last in range(max(run.carried, span(time) - 1), len(run.steps)):
            start = run.steps[last] - span(time) + 1
            yield start, self.window(start, time, run)

    def window(self, start: int, time: TimeConfig, run: StepRun | None = None) -> dict[str, Tensor]:
        """One window, as a data set gives it. It is read from the source, unless the `run` has it."""
        arrays = self._at(range(start, start + span(time), time.stride), run)
        sample = self._sample(
            {
                key: each if self._fields[key].is_target else each[:, time.history - 1]
                for key, each in arrays.items()
            }
        )
        if time.uneven_steps:
            sample[TIME_STEP] = step_lengths(self.times, start, time)
        return sample

    def step(self, step: int, run: StepRun | None = None) -> dict[str, Tensor]:
        """One time step, as if it were a steady case."""
        return self._sample({key: each[:, 0] for key, each in self._at(range(step, step + 1), run).items()})

    def _sample(self, arrays: Arrays) -> dict[str, Tensor]:
        own = {key: each if self._fields[key].domain else each[0] for key, each in arrays.items()}
        steady = {key: each.numpy() for key, each in self.steady.items()}
        return {key: torch.from_numpy(each.copy()) for key, each in (steady | own).items()}

    def _at(self, steps: range, run: StepRun | None) -> Arrays:
        if run is None or steps[0] not in run.steps or steps[-1] not in run.steps:
            return self._read(steps)
        own = slice(steps.start - run.steps.start, steps.stop - run.steps.start, steps.step)
        return {key: each[:, own] for key, each in run.arrays.items()}

    def _read(self, steps: range) -> Arrays:
        tensors = self._source.steps(self._case, list(self._first), steps)
        arrays = {key: with_steps(tensors[key], self._fields[key]) for key in self._first}
        for key, first in self._first.items():
            if len(arrays[key]) != len(first):
                with naming(self._case, key):
                    raise other_rows(len(arrays[key]), steps[0], len(first), 0)
        return arrays


def _joined(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    """Step after step in memory, as they are measured."""
    return np.concatenate([earlier.swapaxes(0, 1), later.swapaxes(0, 1)]).swapaxes(0, 1)
