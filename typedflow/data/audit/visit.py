"""Reading one case for an audit, on a worker."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedflow.data.audit.course import Course, Tracer
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.sketch import FieldSketch, by_faces, sketch
from typedflow.data.audit.structure import (
    Isolated,
    Shape,
    grid_domains,
    grid_shape,
    isolated_rows,
    projections,
)
from typedflow.data.config.dataset import Association
from typedflow.data.config.structure import TimeConfig
from typedflow.data.copies import identify
from typedflow.data.faults import reason_of
from typedflow.data.formats.protocol import Floats
from typedflow.data.own_values import has_steps
from typedflow.data.sources import CaseValues, OwnSource
from typedflow.data.stamps import Stamp
from typedflow.data.tensors import row_chunks
from typedflow.data.trajectory import StepRun, Trajectory
from typedflow.data.visiting import CaseVisitor
from typedflow.data.windows import span
from typedflow.schema.errors import CheckError, DataError, TypedflowError, TypedflowWarning
from typedflow.specs.fields import SampleField, scalable_keys

# As a share of a spread, it allows for values with three digits.
_ROUNDING = 0.02
_DIVERGED = "Did the run diverge?"


class CaseSketch(NamedTuple):
    faults: list[CaseFinding]
    """What is wrong with the case by itself. It then has no sketches."""
    sketches: Mapping[str, FieldSketch] = {}
    """After the transforms. Those of a trajectory are of one time step."""
    stamps: Mapping[str, Stamp | None] = {}
    times: Mapping[str, float] = {}
    associations: Mapping[str, Association] = {}
    course: Course | None = None
    shape: Shape = ()
    isolated: Isolated | None = None
    projections: Mapping[str, Floats] = {}
    """`structure.projections` of each key on a grid, whose rows have one order in all cases."""

    def is_like(self, other: "CaseSketch") -> bool:
        """Whether two cases with nearly equal sketches are one, by what a sketch does not show."""
        if self.course and other.course and not self.course.is_like(other.course):
            return False
        shared = self.projections.keys() & other.projections.keys()
        return all(
            np.allclose(self.projections[key], other.projections[key], atol=_ROUNDING) for key in shared
        )


class Visitor(CaseVisitor):
    """Reads one case, and reduces it to a `CaseSketch`."""

    def visit(self, case: str) -> CaseSketch:
        try:
            with self._reading():
                values = self.read(case)
            if time := self.config.time:
                return self._of_trajectory(case, values, time)
            if faults := list(_non_finite(case, values.tensors, _DIVERGED)):
                return CaseSketch(faults)
            return self._sketched_case(case, values, values.tensors, self.transformed(case, values.tensors))
        except DataError as error:
            return CaseSketch([CaseFinding(case, error.key, "unreadable", reason_of(error, case))])
        except CheckError as error:
            return CaseSketch([CaseFinding(case, None, "unreadable", f"A transform refuses it. {error}")])

    def read(self, case: str) -> CaseValues:
        """A trajectory's first time step, or a whole case. A held-out one may lack its targets."""
        if self.config.time:
            return self.source.as_it_is(case, (), range(1))
        return self.source.as_it_is(case, self.targets if case in self.held_out else ())

    def shown(self, case: str, step: int, as_read: bool) -> Mapping[str, Tensor]:
        """The values for a picture; of a trajectory, those of one time step."""
        with self._reading():
            tensors = self.read(case).tensors
            if time := self.config.time:
                trajectory = self._trajectory(case, tensors)
                tensors = trajectory.step(step)
        # A transform may spread one NaN over all rows.
        if as_read or not all(map(is_finite, tensors.values())):
            return tensors
        return self._snapshot(case, trajectory, time, step)[1] if time else self.transformed(case, tensors)

    def _sketched_case(
        self, case: str, values: CaseValues, read: Mapping[str, Tensor], tensors: Mapping[str, Tensor]
    ) -> CaseSketch:
        changed = {key: each for key, each in tensors.items() if each is not read.get(key)}
        if faults := list(_non_finite(case, changed, "The transforms make it so.")):
            return CaseSketch(faults)
        keys = [key for key, each in values.tensors.items() if not has_steps(each, self._fields[key])]
        keys = [key for key in keys if not self._fields[key].is_structure]
        stamps = dict(zip(keys, identify(self.source, case, keys, values.tensors), strict=True))
        times = {key: time for key, time in values.times.items() if key in self.targets}
        sketches = sketch(tensors, self._sketched)
        for key, points in values.on_faces.items():
            # After a transform that crops, the faces are no longer those of the rows.
            if key in sketches and len(tensors[key]) == len(read[key]):
                sketches[key] = by_faces(sketches[key], points)
        structure = grid_shape(self.config, tensors), isolated_rows(self.config, read, tensors)
        on_grids = {
            key: projections(tensors[key], each.moments)
            for key, each in sketches.items()
            if self._fields[key].domain in self._grids
        }
        return CaseSketch([], sketches, stamps, times, values.associations, None, *structure, on_grids)

    def _of_trajectory(self, case: str, first: CaseValues, time: TimeConfig) -> CaseSketch:
        with self._reading():
            trajectory = self._trajectory(case, first.tensors)
            if faults := list(_non_finite(case, trajectory.steady, _DIVERGED)):
                return CaseSketch(faults)
            tracer = Tracer(trajectory, self._fields)
            for run in trajectory.runs(carry=1):
                if (step := tracer.add(run)) is not None:
                    course, tensors = tracer.course(), trajectory.step(step, run)
                    found = _non_finite(case, tensors, _DIVERGED, f"At {course.when(step)}, ")
                    return CaseSketch([replace(each, step=step) for each in found], course=course)
        course = tracer.course()
        if len(course.times) < span(time):
            return CaseSketch([], course=course)
        snapshot = self._snapshot(case, trajectory, time, course.telling_step(self.targets), run)
        sketched = self._sketched_case(case, first, *snapshot)
        return sketched._replace(stamps={**sketched.stamps, **tracer.stamps()}, course=course)

    def _snapshot(
        self, case: str, trajectory: Trajectory, time: TimeConfig, step: int, run: StepRun | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """One time step as it is read, and as the transforms leave it in a window."""
        start = min(step, len(trajectory.times) - span(time))
        with self._reading():
            if not self._has_transforms:
                return (read := trajectory.step(step, run)), read
            window = trajectory.window(start, time, run)
        tensors, at = self.transformed(case, window), (step - start) // time.stride
        return window, {
            key: each.select(-2, at) if self._fields[key].time_steps else each
            for key, each in tensors.items()
        }

    def _reading(self) -> AbstractContextManager[None]:
        # A user's own data set fails on a bad file with whatever class it runs into.
        return _as_fault(Exception if isinstance(self.source, OwnSource) else OSError)

    def transformed(self, case: str, read: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Zeros stand in for the targets that a case lacks, as a transform may change those."""
        absent = {}
        for key, field in self._needed.items():
            if field.is_target and key not in read:
                rows = [len(read[self.config.data_specs.position_key(field.domain)])] if field.domain else []
                absent[key] = torch.zeros(*rows, field.width, dtype=getattr(torch, field.dtype))
        tensors = self._run_transforms(case, {**read, **absent})
        return {
            key: each for key, each in tensors.items() if key in read or not (absent and key in self.targets)
        }

    @cached_property
    def _needed(self) -> dict[str, SampleField]:
        return self.config.sample_fields()

    @cached_property
    def _grids(self) -> set[str | None]:
        return grid_domains(self.config)

    @cached_property
    def _sketched(self) -> dict[str, SampleField]:
        """The keys to sketch. Auxiliary keys and integers are left out, as they may be anything."""
        return {
            key: each
            for key, each in self._fields.items()
            if each.role == "position" or key in scalable_keys(self._fields)
        }

    @cached_property
    def targets(self) -> frozenset[str]:
        return frozenset(key for key, each in self._fields.items() if each.is_target)


@contextmanager
def _as_fault(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (TypedflowError, TypedflowWarning):
        raise
    except kind as error:
        raise DataError(f"{type(error).__name__}: {error}") from error


def is_finite(tensor: Tensor) -> bool:
    return all(np.isfinite(chunk).all() for chunk in row_chunks(tensor))


def _non_finite(
    case: str, tensors: Mapping[str, Tensor], cause: str, when: str = ""
) -> Iterator[CaseFinding]:
    for key, tensor in tensors.items():
        if is_finite(tensor):
            continue
        counts = {
            name: sum(int(test(chunk).sum()) for chunk in row_chunks(tensor))
            for name, test in (("NaN", np.isnan), ("infinite", np.isinf))
        }
        what = " or ".join(name for name, count in counts.items() if count)
        verb = "is" if sum(counts.values()) == 1 else "are"
        fact = f"{sum(counts.values()):,} of its {tensor.numel():,} values {verb} {what}."
        fact = fact if tensor.numel() > 1 else f"{'it' if when else 'It'} is {what}."
        yield CaseFinding(case, key, "non-finite", f"{when}{fact} {cause}")
