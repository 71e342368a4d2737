"""What is kept of a trajectory's course: a few numbers for each time step."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

import numpy as np

from typedflow.data.formats.protocol import Floats
from typedflow.data.overlaps import Digests, step_digests
from typedflow.data.stamps import Stamp, stamp_of
from typedflow.data.statistics.moments import Moments, step_blocks
from typedflow.data.statistics.tally import StepValues
from typedflow.data.timelines import shown_time
from typedflow.data.trajectory import StepRun, Trajectory
from typedflow.specs.fields import SampleField


class KeyCourse(NamedTuple):
    """One key over time, before any transform. Each array has a number for each time step."""

    mean: Floats
    spread: Floats
    magnitude: Floats
    """The greatest absolute value."""
    reach: Floats
    """The greatest distance of a value from the mean of the first step."""
    change: Floats
    """The mean distance of the values from those of the step before; 0 for the first."""

    @classmethod
    def of(cls, values: StepValues, carried: int, origin: Floats) -> Self:
        """The first `carried` of the steps, one or none, were traced before."""
        new, parts = values[:, carried:], []
        for block in step_blocks(new):
            steps = Moments.of(new[:, block])
            start = carried + block.start
            changes = np.abs(np.diff(values[:, max(start - 1, 0) : carried + block.stop], axis=1))
            columns = (
                steps.mean.sum(axis=1),
                np.linalg.norm(steps.std, axis=1),
                np.maximum(steps.high, -steps.low).max(axis=1),
                np.maximum(steps.high - origin, origin - steps.low).max(axis=1),
                np.concatenate([[0] * (not start), changes.mean(axis=(0, 2), dtype=float)]),
            )
            parts.append(cls(*columns))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Course(NamedTuple):
    times: Floats
    digests: Digests
    """For each time step, a digest of the outputs together."""
    traces: Mapping[str, KeyCourse]

    def when(self, step: int) -> str:
        """How a message names a time step."""
        time = self.times[step]
        return f"step {step}" + f" (time {shown_time(time)})" * bool(time != step)

    def telling_step(self, outputs: Collection[str]) -> int:
        """The time step at which the outputs vary most, as a flow may start at rest or die away."""
        spreads = [each.spread for key, each in self.traces.items() if key in outputs and each.spread.any()]
        shares = [np.log(np.maximum(each / each.max(), 1e-3)) for each in spreads]
        return int(np.sum(shares, axis=0).argmax()) if shares else 0

    def is_like(self, other: "Course") -> bool:
        """Whether the two could be one trajectory, but for rounding or the order of rows."""
        return len(self.times) == len(other.times) and all(
            np.allclose(own, others, rtol=0, atol=1e-3 * trace.magnitude.max())
            for key, trace in self.traces.items()
            if key in other.traces
            for own, others in zip(trace[:2], other.traces[key][:2], strict=True)
        )


class Tracer:
    """Builds a trajectory's `Course`, from one run of time steps after another."""

    def __init__(self, trajectory: Trajectory, fields: Mapping[str, SampleField]) -> None:
        self._trajectory, self._fields = trajectory, fields
        self._origins: dict[str, Floats] = {}
        self._traces: dict[str, list[KeyCourse]] = {}
        self._digests: dict[tuple[str, ...], list[Digests]] = {}
        """For the outputs together, and then for each other key."""

    @np.errstate(all="ignore")
    def add(self, run: StepRun) -> int | None:
        """Returns the first time step that has NaN or infinity, if there is one."""
        outputs = tuple(key for key in run.arrays if self._fields[key].is_target)
        arrays = {**self._trajectory.still, **run.new()}
        for keys in (outputs, *((key,) for key in run.arrays if key not in outputs)):
            self._digests.setdefault(keys, []).append(step_digests(arrays, self._fields, keys))
        is_finite = np.ones(len(run.steps) - run.carried, bool)
        for key, values in run.arrays.items():
            if self._fields[key].dtype == "float32":
                origin = self._origins.setdefault(key, values[:, 0].mean(axis=0, dtype=float))
                self._traces.setdefault(key, []).append(trace := KeyCourse.of(values, run.carried, origin))
                is_finite &= np.isfinite(trace.magnitude)
        return None if is_finite.all() else run.steps[run.carried + int(is_finite.argmin())]

    def course(self) -> Course:
        traces = {key: KeyCourse.joined(parts) for key, parts in self._traces.items()}
        return Course(self._trajectory.times, np.concatenate(next(iter(self._digests.values()))), traces)

    def stamps(self) -> dict[str, Stamp]:
        return {
            key: stamp_of(np.concatenate(parts).tolist())
            for keys, parts in self._digests.items()
            for key in keys
        }
