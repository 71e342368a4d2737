"""Measuring one case, on a worker."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from typedflow.data.config.dataset import Association
from typedflow.data.config.protocol import required_keys
from typedflow.data.config.structure import TimeConfig
from typedflow.data.copies import Identity, identify
from typedflow.data.formats.protocol import Floats
from typedflow.data.overlaps import Digests, step_digests
from typedflow.data.statistics.tally import Tally, with_steps
from typedflow.data.tensors import check_finite_fields
from typedflow.data.trajectory import StepRun, Trajectory
from typedflow.data.visiting import CaseVisitor
from typedflow.data.windows import require_window, span
from typedflow.schema.errors import DataError
from typedflow.specs.fields import SampleField


class MeasuredCase(NamedTuple):
    """A held-out case has only `identity` and `digests`, by which a copy of it is recognized."""

    identity: Identity = ()
    """Of the keys that do not vary in time."""
    digests: Digests | None = None
    times: Floats | None = None
    tallies: Mapping[str, Tally] = {}
    """After the transforms."""
    as_read: Mapping[str, Tally] = {}
    """Before the transforms."""
    fingerprints: Mapping[str, str] = {}
    associations: Mapping[str, Association] = {}


class MeasuringVisitor(CaseVisitor):
    def visit(self, case: str) -> MeasuredCase:
        if case not in self.held_out:
            return self._of_trajectory(case, time) if (time := self.config.time) else self._of_steady(case)
        try:
            return self._identified(case)
        except (DataError, OSError, LookupError):
            # It may lack its targets. A case that cannot be read is no copy of one that can.
            return MeasuredCase()

    def _identified(self, case: str) -> MeasuredCase:
        if self.config.time is None:
            return MeasuredCase(identify(self.source, case, self._identifying, None))
        first = self.source.read(case, self._identifying, range(1)).tensors
        trajectory = self._trajectory(case, first)
        digests = [self._digests(trajectory, run) for run in trajectory.runs(carry=0)]
        return MeasuredCase(self._steady_identity(case, trajectory), np.concatenate(digests))

    def _of_steady(self, case: str) -> MeasuredCase:
        read = self.source.read(case, self._keys(case))
        tensors = self._transformed(case, read.tensors)
        changed = {key: each for key, each in tensors.items() if each is not read.tensors.get(key)}
        check_finite_fields(case, changed)
        kept = tensors.keys() - changed.keys()
        as_read = {
            key: tally
            for key, each in read.tensors.items()
            for tally in self._tallied({key: each}, on_log_scale=key in kept).values()
        }
        tallies = {key: each for key, each in as_read.items() if key in kept} | self._tallied(changed)
        identity = identify(self.source, case, self._identifying, read.tensors)
        return MeasuredCase(identity, None, None, tallies, as_read, read.fingerprints, read.associations)

    def _of_trajectory(self, case: str, time: TimeConfig) -> MeasuredCase:
        """A key that the transforms change is measured in the windows, and any other as it is read."""
        first = self.source.read(case, self._keys(case), range(1))
        trajectory = self._trajectory(case, first.tensors)
        require_window(case, len(trajectory.times), span(time))
        as_read, in_windows, digests, changed = (
            self._tallied(trajectory.steady),
            dict[str, Tally](),
            [],
            set[str](),
        )
        for run in trajectory.finite_runs(span(time) - 1 if self._has_transforms else time.stride):
            self._add_run(as_read, run, time)
            digests.append(self._digests(trajectory, run))
            for start, window in trajectory.windows(run, time) if self._has_transforms else ():
                changed |= self._add_window(in_windows, case, window, start, time)
        for key in changed & in_windows.keys():
            if key in trajectory.steady or (key not in first.tensors and not self._fields[key].is_target):
                in_windows[key].count_once()
        tallies = {key: each for key, each in as_read.items() if each.of.role != "auxiliary"}
        tallies |= {key: each for key, each in in_windows.items() if key in changed}
        identity = self._steady_identity(case, trajectory)
        course = np.concatenate(digests), trajectory.times
        return MeasuredCase(identity, *course, tallies, as_read, first.fingerprints, first.associations)

    def _add_run(self, tallies: dict[str, Tally], run: StepRun, time: TimeConfig) -> None:
        # The deltas within the first history are never a target, and may hold the jump of an impulsive start.
        first_present = (time.history - 1) * time.stride - run.steps.start
        start = max(0, run.carried - time.stride, first_present)
        for key, values in run.new().items():
            if _is_measured(field := self._fields[key]):
                tallies.setdefault(key, Tally(field)).add(values)
                if field.is_target:
                    tallies[key].add_deltas(run.arrays[key][:, start:], time.stride)

    def _add_window(
        self, tallies: dict[str, Tally], case: str, window: Mapping[str, Tensor], start: int, time: TimeConfig
    ) -> set[str]:
        """Adds the steps that no earlier window has had, and returns the keys that the transforms change."""
        tensors = self._transformed(case, window, f", in the window from step {start}")
        changed = {key: each for key, each in tensors.items() if each is not window.get(key)}
        check_finite_fields(case, changed, range(start, start + span(time), time.stride))
        for key, tensor in tensors.items():
            if _is_measured(field := self._fields[key]):
                values, tally = with_steps(tensor, field), tallies.setdefault(key, Tally(field))
                # The window a stride earlier has had all steps but the last.
                is_first = start < time.stride
                tally.add(values if is_first else values[:, -1:])
                tally.add_deltas(values[:, time.history - 1 if is_first else -2 :], 1)
        return set(changed)

    def _tallied(self, tensors: Mapping[str, Tensor], on_log_scale: bool = True) -> dict[str, Tally]:
        tallies = {key: Tally(self._fields[key], on_log_scale) for key in tensors}
        tallies = {key: each for key, each in tallies.items() if _is_measured(each.of)}
        for key, tally in tallies.items():
            tally.add(with_steps(tensors[key], tally.of))
        return tallies

    def _transformed(self, case: str, read: Mapping[str, Tensor], where: str = "") -> dict[str, Tensor]:
        tensors = self._run_transforms(case, read, where)
        return {key: each for key, each in tensors.items() if self._fields[key].role != "auxiliary"}

    def _digests(self, trajectory: Trajectory, run: StepRun) -> Digests:
        outputs = [key for key in self._identifying if self._fields[key].is_target]
        return step_digests({**trajectory.still, **run.new()}, self._fields, outputs)

    def _steady_identity(self, case: str, trajectory: Trajectory) -> Identity:
        keys = [key for key in self._identifying if key in trajectory.steady]
        return identify(self.source, case, keys, trajectory.steady)

    def _keys(self, case: str) -> list[str]:
        """Finding a mesh's edges takes long, and only a transform may need them."""
        return [
            key for key in self.source.keys(case) if self._has_transforms or self._fields[key].role != "edges"
        ]

    @cached_property
    def _identifying(self) -> list[str]:
        return [key for key in required_keys(self.config) if not self._fields[key].is_structure]


def _is_measured(field: SampleField) -> bool:
    return field.dtype == "float32" and not field.is_structure
