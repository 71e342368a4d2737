"""An edge of a graph: the place where a stage's contract meets what is produced for it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from typedflow.schema.axes import Axis, Origin
from typedflow.schema.errors import TypeMismatchException
from typedflow.schema.fit import require
from typedflow.schema.indices import has_unread_index, stale_result_notes, with_read_indices
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import Anything, Instance, Record, Schema, Unknown, axes_in
from typedflow.schema.paths import Level, levels_of, path_of, place_at, stage_at
from typedflow.schema.shapes import Match
from typedflow.schema.unfed import Unfed, unfed_keys
from typedflow.schema.uses import UNDECLARED_USE, KeyUse

INPUT = "input"


class Contract(ABC):
    """What a stage does to a schema."""

    # Whether it connects stages of its own.
    composite: ClassVar[bool] = False
    # Whether its output is its input, edited, so that what is unknown of one is unknown of the other.
    edits: ClassVar[bool] = False

    @property
    @abstractmethod
    def takes(self) -> Schema:
        """What the stage declares of its input."""

    @property
    def assumes(self) -> Schema:
        """The input to work from when the stage comes first in a chain."""
        return self.takes

    @property
    def ports(self) -> tuple[str, ...] | None:
        """The names of its outputs, if it has named outputs."""
        return None

    @property
    def last_slot(self) -> Slot | None:
        """The last of a chain's stages, and None for any other stage."""
        return None

    def use(self, record: Record) -> KeyUse:
        """What the stage reads, writes and does to rows, in such a record."""
        return UNDECLARED_USE

    @abstractmethod
    def apply(self, produced: Schema, edge: Edge) -> Schema:
        """What comes out for what goes in. Raises `Mismatch`, and notes what is unverified on the edge."""


@dataclass(frozen=True, eq=False)
class Slot:
    """A stage's place in a composite: its contract, under the name that it has there."""

    name: str
    contract: Contract
    is_unnamed_chain: bool = False

    @property
    def giver(self) -> str:
        """The name of the stage that its output comes from; of an unnamed chain, that is the last."""
        last = self.contract.last_slot if self.is_unnamed_chain else None
        return last.giver if last else self.name


@dataclass
class Edge:
    source: str
    target: str
    # The names from the outermost composite down to the target.
    path: str
    produced: Schema
    output: Schema = field(default_factory=Anything)
    unverified: list[str] = field(default_factory=list)
    # The edges inside the target, if it is a composite.
    inner: list[Edge] = field(default_factory=list)
    # Why the target itself is unknown, if it is.
    unknown: str = ""
    # What is unverified only because an earlier stage is unknown, and so is not listed again.
    inherited: list[str] = field(default_factory=list)
    # The optional keys that the target does not get, though it may be meant to.
    unfed: list[Unfed] = field(default_factory=list)
    # Whether the target has the base `OnTensors`, so that its key effects refuse NumPy arrays.
    on_tensors: bool = False

    @property
    def stage(self) -> str:
        """The target, for a message."""
        return stage_at(self.path or self.target)

    @property
    def where(self) -> str:
        return f"{self.source} -> {place_at(self.path or self.target)}"

    def describe(self, mismatch: Mismatch) -> str:
        return mismatch.describe(self.where, f"{self.target} needs")

    def note_unfed(self, produced: Schema, wanted: Schema, others_pass: bool) -> None:
        self.unfed += unfed_keys(produced, wanted, others_pass)

    def require(self, produced: Schema, wanted: Schema) -> Match:
        match = Match(unverified=self.unverified)
        require(produced, wanted, match)
        return match

    def new_axis(self, name: str, origin: Origin, size: int | None = None) -> Axis:
        """An axis that differs from all that arrive on this edge."""
        return Axis(name, size, origin=origin, maker=self.path, serial=self.serial)

    @cached_property
    def serial(self) -> int:
        return 1 + max((axis.serial for axis in axes_in(self.produced)), default=0)

    def descend(self, produced: Schema, source: str, slot: Slot) -> Edge:
        """Connect a child of this edge's composite."""
        edge = connect(produced, source, slot, self.path)
        self.inner.append(edge)
        return edge

    def walk(self) -> Iterator[Edge]:
        yield self
        for edge in self.inner:
            yield from edge.walk()


_watched = ContextVar[list[tuple[Contract, Edge]] | None]("watched", default=None)


@contextmanager
def watching() -> Iterator[list[tuple[Contract, Edge]]]:
    """Collect the edges that are checked meanwhile, the refused ones too. Inner edges come first."""
    seen: list[tuple[Contract, Edge]] = []
    token = _watched.set(seen)
    try:
        yield seen
    finally:
        _watched.reset(token)


def connect(produced: Schema, source: str, slot: Slot, scope: str = "") -> Edge:
    """Feed `produced` to a stage, or raise `TypeMismatchException`."""
    path = path_of([*levels_of(scope), Level(slot.name, slot.is_unnamed_chain)])
    return _settle(Edge(source, slot.name, path, produced), slot.contract)


def trace(slot: Slot) -> Edge:
    """A stage on its own, fed with what it assumes."""
    # Paths start inside the outermost composite.
    path = "" if slot.contract.composite else slot.name
    edge = _settle(Edge(INPUT, slot.name, path, slot.contract.assumes), slot.contract)
    edge.unverified[:] = stale_result_notes(edge.output)
    return edge


def unfed_warnings(edges: Iterable[Edge], parts: Iterable[Slot]) -> list[str]:
    """The messages about unfed keys on new edges, without those that the `parts` gave when they were made."""
    found = [(edge, each) for outer in edges for edge in outer.walk() for each in edge.unfed]
    traces = map(trace, parts) if found else ()
    known = {each for part in traces for edge in part.walk() for each in edge.unfed}
    return list(
        dict.fromkeys(each.describe(edge.where, edge.target) for edge, each in found if each not in known)
    )


def _settle(edge: Edge, contract: Contract) -> Edge:
    try:
        edge.output = contract.apply(edge.produced, edge)
    except Mismatch as mismatch:
        error = TypeMismatchException(edge.describe(mismatch), mismatch.code)
        raise error._at(word=mismatch.key, among=mismatch.candidates) from None
    finally:
        if (seen := _watched.get()) is not None:
            seen.append((contract, edge))
    came, leaves = edge.produced, edge.output
    if isinstance(came, Record) and isinstance(leaves, Record) and contract.edits and has_unread_index(came):
        use = contract.use(came)
        edge.output = with_read_indices(leaves, {*use.reads} - {*use.picks} - {*dict(use.moves)})
    if inherits := is_clouded(edge.produced):
        edge.inherited, edge.unverified = edge.unverified, []
    if edge.unknown:
        edge.unverified.append(edge.unknown)
    hides = bool(edge.unknown) and (edge.output != edge.produced or _is_open(edge.output))
    if (hides or (inherits and contract.edits)) and isinstance(edge.output, Record | Unknown):
        edge.output = replace(edge.output, clouded=True)
    return edge


def _is_open(schema: Schema) -> bool:
    return not isinstance(schema, Record) or schema.open


def is_clouded(schema: Schema) -> bool:
    """Whether it follows an unknown stage, with no stage between that declares its whole output."""
    match schema:
        case Record(ports=True):
            return any(map(is_clouded, schema.fields.values()))
        case Instance():
            return any(map(is_clouded, schema.args))
    return isinstance(schema, Record | Unknown) and schema.clouded
