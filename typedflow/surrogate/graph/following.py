"""Keeping a mesh's edges true while a config's steps sort, crop or filter its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedflow.core.kinds import Processor
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.data.edges import among, both_ways
from typedflow.schema import dtypes
from typedflow.schema.axes import Axis
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import ANYTHING, ON_ROWS, TENSOR, Array, Record
from typedflow.schema.records import require_free, tensors_at
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.specs.fields import edges_key
from typedflow.stages.rows import shared_rows, tensor_at
from typedflow.surrogate.graph.sample_edges import MakesEdges, edges_at, with_checked_edges, with_edges
from typedflow.surrogate.guard import keeps_values
from typedflow.surrogate.missing import has_same_numbers
from typedflow.surrogate.step_keys import ConfigStep

_ADVICE = (
    "Write it as a typedflow.Select, which the edges follow, or make them anew with edges: {nearest: 8}."
)


def with_edges_following(step: ConfigStep, domain: str) -> list[Processor[Any, Any]]:
    """A step's stage, with the stages before and after it that keep a domain's mesh edges right."""
    use, key, name = step.use, edges_key(domain), step.stage.name
    if not use.exact:
        return [NoteNodes(domain), step.stage, CheckNodes(domain, name)]
    if f"{domain}_position" not in use.picks or key in use.gives:
        return [step.stage]
    if key not in use.picks:
        raise ConfigError(
            f"{name} picks rows of {quoted(domain)} without saying which, so its mesh's edges would join "
            f"other rows. {_ADVICE}"
        )._at(*step.place)
    return [NumberNodes(domain), step.stage, RenumberEdges(domain)]


class _BesideStep(KeyStage[()]):
    """One of a pair of stages around a step. The first hands the second a value, under `key`."""

    def __init__(self, domain: str) -> None:
        super().__init__()
        self.domain, self.key = domain, f"{domain}_nodes_before"
        self.position, self.edges = f"{domain}_position", edges_key(domain)


class NumberNodes(_BesideStep):
    """Adds each row's number, which a `Select` takes along as any key on those rows."""

    def __call__(self, sample: AnyRecord, /) -> Any:
        numbers = torch.arange(shared_rows(sample, [self.position]))
        return edited(with_checked_edges(sample, self.domain), {self.key: numbers})

    def _declared_contract(self) -> Contract:
        return Edits((_Numbers(self.position, self.key),), on_tensors=True)


class RenumberEdges(_BesideStep):
    """After a `Select`, keeps the edges among the rows that are left, in their new numbers."""

    def __call__(self, sample: AnyRecord, /) -> Any:
        shared_rows(sample, [self.position, self.key])
        rows, edges = tensor_at(sample, self.key).numpy(), edges_at(sample, self.edges)
        if len(rows) > edges.max(initial=-1) and np.array_equal(rows, np.arange(len(rows))):
            return edited(sample, {}, [self.key])
        return with_edges(sample, self.domain, both_ways(among(edges, rows)), self.key)

    def _declared_contract(self) -> Contract:
        return Edits((MakesEdges(self.position, self.edges, (self.key,)),), on_tensors=True)


@dataclass(frozen=True)
class _Noted:
    positions: Tensor
    edges: Tensor


class NoteNodes(_BesideStep):
    """Copies the positions and the edges before a step that declares nothing, for `CheckNodes`."""

    def __call__(self, sample: AnyRecord, /) -> Any:
        return edited(sample, {self.key: _Noted(sample[self.position].clone(), sample[self.edges].clone())})

    def _declared_contract(self) -> Contract:
        return Edits((_Holds(self.key, adds=True),))


class CheckNodes(_BesideStep):
    """A guard for a step that declares nothing: it must not leave other rows with the same edges."""

    def __init__(self, domain: str, step_name: str) -> None:
        super().__init__(domain)
        self.step_name = step_name

    def __call__(self, sample: AnyRecord, /) -> Any:
        noted, left = sample.get(self.key), sample.get(self.position)
        if (
            isinstance(noted, _Noted)
            and isinstance(left, Tensor)
            and has_same_numbers(noted.edges, sample.get(self.edges))
            and not has_same_numbers(left, noted.positions)
            and (len(left) != len(noted.positions) or keeps_values(left, noted.positions))
        ):
            raise failure(
                f"{self.step_name} has left {quoted(self.position)} with other rows, and "
                f"{quoted(self.edges)} as it was. {_ADVICE} If it keeps the rows, make it a Patch."
            )
        return edited(sample, {}, [self.key])

    def _declared_contract(self) -> Contract:
        return Edits((_Holds(self.key, adds=False),))


@dataclass(frozen=True)
class _Holds(Effect):
    key: str
    adds: bool

    def use(self, record: Record) -> KeyUse:
        return KeyUse(adds=(self.key,)) if self.adds else KeyUse(drops=(self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        if self.adds:
            return record.edited({self.key: ANYTHING})
        return record.edited({}, {self.key: f"used up by {edge.path}"})


@dataclass(frozen=True)
class _Numbers(Effect):
    position: str
    key: str

    def use(self, record: Record) -> KeyUse:
        return KeyUse((self.position,), adds=(self.key,))

    def apply(self, record: Record, edge: Edge) -> Record:
        rows = tensors_at(record, [self.position], edge, ON_ROWS)[self.position].rows
        require_free(record, [self.key])
        return record.edited({self.key: Array(TENSOR, dtypes.INT64, (rows or Axis(),))})
