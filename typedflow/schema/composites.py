"""The contracts of chains and of multi-stage pipelines."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

from typedflow.schema.contracts import collated, merged, sample_in, samples_of
from typedflow.schema.edges import INPUT, Contract, Edge, Slot, connect, is_clouded
from typedflow.schema.effects.collation import require_offsets
from typedflow.schema.errors import KeyOverlapError, TypeMismatchException
from typedflow.schema.indices import require_all_live
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import ANY_RECORD, LIST, Instance, Record, Schema
from typedflow.schema.records import as_record
from typedflow.schema.uses import KeyUse, in_turn
from typedflow.schema.wires import blaming
from typedflow.schema.wording import quoted


def numbered(names: Iterable[str], last: dict[str, int] | None = None) -> list[str]:
    """The names with their repeats numbered: `PointSampling_2`. `last` carries the count between calls."""
    last = {} if last is None else last
    unique: list[str] = []
    for name in names:
        candidate = name
        while candidate in last:
            last[name] += 1
            candidate = f"{name}_{last[name]}"
        last[candidate] = 1
        unique.append(candidate)
    return unique


class _Named(Protocol):
    @property
    def name(self) -> str: ...


def chain_name(parts: Sequence[_Named]) -> str:
    """The name of a chain that was given none."""
    if len(parts) > 2:
        return f"{parts[0].name} >> ... >> {parts[-1].name}"
    return " >> ".join(part.name for part in parts)


def require_single_stream(slot: Slot) -> None:
    """Only a DAG can route named outputs; in a chain they must come last."""
    if ports := slot.contract.ports:
        raise TypeMismatchException(
            f"{slot.name} has named outputs, but the next stage needs one stream. "
            f"Route them in a DAGPipeline, as in stage[{quoted(min(ports))}].",
            "typedflow-port",
        )


@dataclass(frozen=True)
class ChainEnd:
    """Where a chain has got to, so that one more stage costs one more check."""

    output: Schema
    last: Slot | None = None
    numbering: Mapping[str, int] = field(default_factory=dict)

    def extended(self, slots: Sequence[Slot]) -> tuple["ChainEnd", list[Edge]]:
        """The end after more stages, whose names are numbered here, and the edges to them."""
        output, last, numbering = self.output, self.last, dict(self.numbering)
        edges: list[Edge] = []
        for name, slot in zip(numbered((slot.name for slot in slots), numbering), slots, strict=True):
            if last is not None:
                require_single_stream(last)
            source, last = last.giver if last else INPUT, replace(slot, name=name)
            edges.append(connect(output, source, last))
            output = edges[-1].output
        return ChainEnd(output, last, numbering), edges


@dataclass(frozen=True)
class Sequential(Contract):
    slots: tuple[Slot, ...]
    composite: ClassVar[bool] = True

    @property
    def takes(self) -> Schema:
        return self.slots[0].contract.takes

    @property
    def assumes(self) -> Schema:
        return self.slots[0].contract.assumes

    @property
    def ports(self) -> tuple[str, ...] | None:
        return self.slots[-1].contract.ports

    @property
    def last_slot(self) -> Slot:
        return self.slots[-1]

    def use(self, record: Record) -> KeyUse:
        return in_turn(slot.contract.use(record) for slot in self.slots)

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        source = edge.source
        for slot in self.slots:
            produced, source = edge.descend(produced, source, slot).output, slot.giver
        return produced


@dataclass(frozen=True)
class Batching(Contract):
    """Sample processors in turn, collators side by side, and batch processors in turn."""

    sample_slots: tuple[Slot, ...]
    collators: tuple[Slot, ...]
    batch_slots: tuple[Slot, ...]
    sample: Schema | None = None
    composite: ClassVar[bool] = True

    @property
    def takes(self) -> Schema:
        if self.sample is not None:
            return samples_of(self.sample)
        if self.sample_slots:
            return samples_of(self.sample_slots[0].contract.takes)
        return self.collators[0].contract.takes if len(self.collators) == 1 else samples_of(ANY_RECORD)

    @property
    def assumes(self) -> Schema:
        if self.sample is None and self.sample_slots:
            return samples_of(self.sample_slots[0].contract.assumes)
        return self.takes

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        sample, source = sample_in(produced, edge), edge.source
        if self.sample is not None:
            edge.require(sample, self.sample)
        for position, slot in enumerate((*self.sample_slots, *self.collators, *self.batch_slots)):
            with blaming(position):
                require_single_stream(slot)
        for slot in self.sample_slots:
            sample, source = _next_output(sample, source, slot, edge), slot.giver
        batch: Schema = self._collate(sample, source, edge)
        source = ", ".join(slot.giver for slot in self.collators)
        for slot in self.batch_slots:
            batch, source = _next_output(collated(batch), source, slot, edge), slot.giver
        require_all_live(batch)
        return collated(batch)

    def _collate(self, sample: Schema, source: str, edge: Edge) -> Schema:
        parts = [_next_output(Instance(LIST, (sample,)), source, slot, edge) for slot in self.collators]
        if len(parts) == 1:
            return parts[0]
        batch = Record({}, collated=True)
        for position, output in enumerate(parts, len(self.sample_slots)):
            part = as_record(output, replace(edge, unverified=[]))
            if shared := sorted(batch.fields.keys() & part.fields.keys()):
                with blaming(position):
                    raise KeyOverlapError.of(shared[0])
            batch = merged(batch, replace(part, clouded=is_clouded(output)))
        for position, inner in enumerate(edge.inner[len(self.sample_slots) :], len(self.sample_slots)):
            with blaming(position):
                _require_offsets(inner, batch, sample)
        return batch


def _require_offsets(collator: Edge, batch: Record, sample: Schema) -> None:
    """One collator may join indices, and another their rows."""
    if isinstance(collator.output, Record) and isinstance(sample, Record):
        try:
            require_offsets(collator.output, batch, sample)
        except Mismatch as mismatch:
            raise TypeMismatchException(collator.describe(mismatch), mismatch.code) from None


def _next_output(produced: Schema, source: str, slot: Slot, edge: Edge) -> Schema:
    with blaming(len(edge.inner)):
        return edge.descend(produced, source, slot).output
