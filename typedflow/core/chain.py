"""Stages joined by `>>`, and the identity stages that declare a type among them."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from typing_extensions import TypeForm

from typedflow.core.adapters import as_stage
from typedflow.core.inversion import inverted
from typedflow.core.kinds import Fork, Pipeline, Processor
from typedflow.core.runtime.call import Node, nodes_in_turn, per_thread
from typedflow.core.runtime.debug import refusal
from typedflow.core.runtime.invoke import feed, invoke
from typedflow.core.stage import Stage, derived
from typedflow.core.statistics import Statistic
from typedflow.core.translate.from_schema import annotation_of
from typedflow.core.translate.values import EntryCheck
from typedflow.schema.composites import ChainEnd, Sequential, chain_name, numbered
from typedflow.schema.edges import Contract, Step
from typedflow.schema.messages import Mismatch


class Composite(Stage[Any, Any]):
    """Its types are inferred from its children's."""

    @abstractmethod
    def _children(self) -> Sequence[Stage[Any, Any]]:
        """Its stages, in the order of the inner edges of `_edge`."""

    def _declared_hints(self) -> tuple[Any, Any]:
        return annotation_of(self._contract.takes), annotation_of(self._edge.output)


def steps_for(stages: Iterable[Stage[Any, Any]], numbering: dict[str, int] | None = None) -> tuple[Step, ...]:
    stages = list(stages)
    names = numbered((stage.name for stage in stages), numbering)
    return tuple(Step(name, stage._contract) for name, stage in zip(names, stages, strict=True))


def _end_after(end: ChainEnd, stages: Sequence[Stage[Any, Any]]) -> ChainEnd:
    return end.extended([Step(stage.name, stage._contract) for stage in stages])[0]


def _end_of(stages: Sequence[Stage[Any, Any]]) -> ChainEnd:
    return _end_after(ChainEnd(stages[0]._contract.assumes), stages)


class Chained(Composite):
    def __init__(self, stages: tuple[Stage[Any, Any], ...]) -> None:
        self.stages = stages
        self.name = self._default_name

    @property
    def _default_name(self) -> str:
        return chain_name(self.stages)

    def inverse(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Undo normalizing, renaming and packing, for the keys that are there."""
        return inverted(self, self._edge, record)

    def _children(self) -> Sequence[Stage[Any, Any]]:
        return self.stages

    def _declared_contract(self) -> Contract:
        return Sequential(self._steps)

    @derived
    def _steps(self) -> tuple[Step, ...]:
        return steps_for(self.stages)

    @derived
    def _nodes(self) -> tuple[Node, ...]:
        return nodes_in_turn(self.stages, self._steps)

    @derived
    def _end(self) -> ChainEnd:
        return _end_of(self.stages)

    def _report(self, gathered: list[Statistic]) -> None:
        if self.name == self._default_name:
            self._keep_stats(gathered)
        else:
            self._set_stats(gathered)

    def _stream(self, item: Any) -> Any:
        call, items = per_thread.call, [item]
        gathered: list[Statistic] = []
        for node in self._nodes:
            items = feed(call, node, items, gathered)
        if gathered:
            self._report(gathered)
        return items


class Chain(Chained, Pipeline[Any, Any]):
    def transform(self, item: Any, /) -> Any:
        return self._stream(item)


class ForkChain(Chained, Fork[Any, Any]):
    def transform(self, item: Any, /) -> Any:
        return self._stream(item)


class ProcessorChain(Chained, Processor[Any, Any]):
    def __call__(self, item: Any, /) -> Any:
        call = per_thread.call
        gathered: list[Statistic] = []
        for node in self._nodes:
            item = invoke(call, node, item, 0, gathered)
        if gathered:
            self._report(gathered)
        return item


def _parts(stage: Stage[Any, Any]) -> tuple[Stage[Any, Any], ...]:
    unnamed = isinstance(stage, Chained) and stage.name == stage._default_name and stage.seed is None
    return stage.stages if unnamed and isinstance(stage, Chained) else (stage,)


def linked(first: object, second: object) -> Chained:
    """`first >> second`, checked."""
    left, right = as_stage(first), as_stage(second)
    before, after = _parts(left), _parts(right)
    end = left._end if isinstance(left, Chained) and before is left.stages else _end_of(before)
    end = _end_after(end, after)
    single = isinstance(left, Processor) and isinstance(right, Processor)
    chain = (ForkChain if right.has_ports else ProcessorChain if single else Chain)((*before, *after))
    chain.__dict__["_end"] = end
    return chain


Item = TypeVar("Item")


class Expect(Processor[Any, Any]):
    name = "expect"
    _passes_through = True

    def __init__(self, type_: Any, name: str | None = None) -> None:
        super().__init__(type_, type_, name)

    def __call__(self, item: Any, /) -> Any:
        return item


class Source(Expect):
    """What enters from outside has been seen by no check, so this one runs in every mode."""

    name = "source"

    def __call__(self, item: Any, /) -> Any:
        try:
            self._check(item)
        except Mismatch as mismatch:
            raise refusal(per_thread.call, mismatch) from None
        return item

    @derived
    def _check(self) -> EntryCheck:
        return EntryCheck(self._contract.takes)


def source(input_type: TypeForm[Item], /, *, name: str | None = None) -> Processor[Item, Item]:
    """Declare the input of a chain. Each item's keys, dtypes and shapes are checked as it enters."""
    return Source(input_type, name)
