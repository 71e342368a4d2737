"""The flow of schemas through a stage, as pictures and reports read it."""

from collections.abc import Iterator
from typing import NamedTuple

from typedflow.schema.composites import Batching, Sequential
from typedflow.schema.conditional import Conditional
from typedflow.schema.edges import Contract, Edge, Slot
from typedflow.schema.graph import Graph
from typedflow.schema.nodes import Record, Schema


class Trace(NamedTuple):
    """A stage at its place in a graph."""

    contract: Contract
    edge: Edge

    @property
    def unverified(self) -> tuple[str, ...]:
        """Why the edge into it is unverified; for the outermost stage, the edge to its declared output."""
        return tuple(dict.fromkeys(self.edge.unverified))

    @property
    def unchecked(self) -> tuple[str, ...]:
        """`unverified`, and the reasons that only follow from an earlier unknown stage."""
        return tuple(dict.fromkeys([*self.edge.inherited, *self.edge.unverified]))

    @property
    def is_skipped(self) -> bool:
        """Whether it is a `When` whose stage is checked, but does not run."""
        return isinstance(self.contract, Conditional) and self.contract.holds is False

    @property
    def title(self) -> str:
        return f"{self.edge.target} (skipped)" if self.is_skipped else self.edge.target

    @property
    def ports(self) -> dict[str, Schema] | None:
        output = self.edge.output
        named = self.contract.ports is not None
        return dict(output.fields) if named and isinstance(output, Record) else None

    def children(self) -> dict[Slot, "Trace"]:
        pairs = zip(_slots_in(self.contract), self.edge.inner, strict=True)
        return {slot: Trace(slot.contract, edge) for slot, edge in pairs}

    def walk(self) -> Iterator["Trace"]:
        yield self
        for child in self.children().values():
            yield from child.walk()


def _slots_in(contract: Contract) -> tuple[Slot, ...]:
    match contract:
        case Sequential():
            return contract.slots
        case Batching():
            return (*contract.sample_slots, *contract.collators, *contract.batch_slots)
        case Graph():
            return tuple(contract.order)
    return ()
