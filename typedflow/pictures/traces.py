"""Reading the flow of schemas that a stage has recorded."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.stage import Stage
from typedflow.schema.composites import Batches, Sequential
from typedflow.schema.edges import Contract, Edge, Step
from typedflow.schema.graph import Graph
from typedflow.schema.nodes import Record, Schema


class Traced(NamedTuple):
    """A stage at its place in a graph."""

    contract: Contract
    edge: Edge

    @property
    def unverified(self) -> tuple[str, ...]:
        """Why the edge into it is unverified; for the outermost stage, the edge to its declared output."""
        return tuple(dict.fromkeys(self.edge.unverified))

    @property
    def ports(self) -> dict[str, Schema] | None:
        output = self.edge.output
        named = self.contract.ports is not None
        return dict(output.fields) if named and isinstance(output, Record) else None

    def children(self) -> dict[Step, "Traced"]:
        pairs = zip(_steps_in(self.contract), self.edge.inner, strict=True)
        return {step: Traced(step.contract, edge) for step, edge in pairs}

    def walk(self) -> Iterator["Traced"]:
        yield self
        for child in self.children().values():
            yield from child.walk()


def traced(stage: Stage[Any, Any]) -> Traced:
    if isinstance(stage, MultiStagePipeline):
        # Its lists may have been edited.
        stage._current_plan()
    return Traced(stage._contract, stage._edge)


def _steps_in(contract: Contract) -> tuple[Step, ...]:
    match contract:
        case Sequential():
            return contract.steps
        case Batches():
            return (*contract.sample_steps, *contract.collators, *contract.batch_steps)
        case Graph():
            return tuple(contract.order)
    return ()
