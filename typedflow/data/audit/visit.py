"""Reading one case for an audit, on a worker."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedflow.data.audit.findings import Finding
from typedflow.data.audit.sketch import FieldSketch, by_faces, sketch
from typedflow.data.config.dataset import Association
from typedflow.data.config.protocol import DataConfig
from typedflow.data.copies import identify
from typedflow.data.faults import reason_of
from typedflow.data.sources import OwnSource, Source, Values
from typedflow.data.stamps import Stamp
from typedflow.data.tensors import row_chunks
from typedflow.schema.errors import CheckError, DataError, TypedflowError, TypedflowWarning
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField, spec_fields


class CaseSketch(NamedTuple):
    faults: list[Finding]
    """What is wrong with the case by itself. It then has nothing else."""
    sketches: Mapping[str, FieldSketch] = {}
    """After the transforms."""
    stamps: Mapping[str, Stamp | None] = {}
    times: Mapping[str, float] = {}
    associations: Mapping[str, Association] = {}


@dataclass(frozen=True)
class Visitor:
    config: DataConfig
    source: Source
    held_out: frozenset[str]

    def visit(self, case: str) -> CaseSketch:
        try:
            values = self.read(case)
            if faults := list(_non_finite(case, values.tensors, "Did the run diverge?")):
                return CaseSketch(faults)
            tensors = self.transformed(case, values.tensors)
        except DataError as error:
            return CaseSketch([Finding(case, error.key, "unreadable", reason_of(error, case))])
        except CheckError as error:
            return CaseSketch([Finding(case, None, "unreadable", f"A step refuses it. {error}")])
        changed = {key: each for key, each in tensors.items() if each is not values.tensors.get(key)}
        if faults := list(_non_finite(case, changed, "The transforms make it so.")):
            return CaseSketch(faults)
        keys = list(values.tensors)
        stamps = dict(zip(keys, identify(self.source, case, keys, values.tensors), strict=True))
        times = {key: time for key, time in values.times.items() if key in self._targets}
        sketches = sketch(tensors, self._sketched)
        for key, points in values.on_faces.items():
            # After a step that crops, the faces are no longer those of the rows.
            if key in sketches and len(tensors[key]) == len(values.tensors[key]):
                sketches[key] = by_faces(sketches[key], points)
        return CaseSketch([], sketches, stamps, times, values.associations)

    def read(self, case: str) -> Values:
        """A held-out case may be one that has not been simulated yet."""
        # A user's own data set fails on a bad file with whatever class it runs into.
        with _as_fault(Exception if isinstance(self.source, OwnSource) else OSError):
            return self.source.as_it_is(case, self._targets if case in self.held_out else ())

    def transformed(self, case: str, read: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Zeros stand in for the targets that a case lacks, as a step may change those."""
        absent = {}
        for key, field in self._needed.items():
            if field.is_target and key not in read:
                rows = [len(read[self.config.data_specs.position_key(field.domain)])] if field.domain else []
                absent[key] = torch.zeros(*rows, field.width)
        try:
            tensors = self.config._transformed({**read, **absent})
        except Exception as error:
            error.add_note(f"The case is {quoted(case)}.")
            raise
        return {
            key: each for key, each in tensors.items() if key in read or not (absent and key in self._targets)
        }

    @cached_property
    def _needed(self) -> dict[str, SampleField]:
        return self.config.sample_fields()

    @cached_property
    def _sketched(self) -> dict[str, SampleField]:
        """Auxiliary keys may be anything, such as labels."""
        return {
            key: each for key, each in spec_fields(self.config.data_specs).items() if each.role != "auxiliary"
        }

    @cached_property
    def _targets(self) -> frozenset[str]:
        return frozenset(key for key, each in self._sketched.items() if each.is_target)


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


def _non_finite(case: str, tensors: Mapping[str, Tensor], cause: str) -> Iterator[Finding]:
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
        yield Finding(case, key, "non-finite", f"{fact if tensor.numel() > 1 else f'It is {what}.'} {cause}")
