"""The flow of schemas through a stage, as pictures and reports read it."""

from collections.abc import Iterator
from typing import NamedTuple

from typedflow.schema.composites import Batches, Sequential
from typedflow.schema.conditional import Conditional
from typedflow.schema.edges import Contract, Edge, Step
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

    def children(self) -> dict[Step, "Trace"]:
        pairs = zip(_steps_in(self.contract), self.edge.inner, strict=True)
        return {step: Trace(step.contract, edge) for step, edge in pairs}

    def walk(self) -> Iterator["Trace"]:
        yield self
        for child in self.children().values():
            yield from child.walk()


def _steps_in(contract: Contract) -> tuple[Step, ...]:
    match contract:
        case Sequential():
            return contract.steps
        case Batches():
            return (*contract.sample_steps, *contract.collators, *contract.batch_steps)
        case Graph():
            return tuple(contract.order)
    return ()
