"""Stages joined by `>>`, and the identity stages that declare a type among them."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from typing_extensions import TypeForm

from typedflow.core.adapters import as_stage
from typedflow.core.kinds import Fork, Pipeline, Processor, renamed
from typedflow.core.runtime.call import Node, nodes_in_turn, per_thread
from typedflow.core.runtime.debug import refusal
from typedflow.core.runtime.entry_check import EntryCheck
from typedflow.core.runtime.invoke import feed, invoke
from typedflow.core.stage import RowWise, Stage, derived, slot_of, trace_of
from typedflow.core.statistics import Statistic
from typedflow.core.tape import rewind, tape_of, with_processors_changes
from typedflow.core.translate.from_schema import annotation_of
from typedflow.schema.composites import ChainEnd, Sequential, chain_name, numbered
from typedflow.schema.conditional import Conditional
from typedflow.schema.edges import Contract, Edge, Slot, unfed_warnings
from typedflow.schema.errors import CheckError, TypeMismatchException, warn
from typedflow.schema.indices import stale_result
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import Record
from typedflow.schema.wording import did_you_mean, listed

Item = TypeVar("Item")


class Composite(Stage[Any, Any]):
    """A stage made of stages, from whose types its own are inferred."""

    def __repr__(self) -> str:
        return str(self)

    def _declared_hints(self) -> tuple[Any, Any]:
        return annotation_of(self._contract.takes), annotation_of(self._edge.output)

    def _inverse(self, record: Mapping[str, Any]) -> dict[str, Any]:
        edge = trace_of(self).edge
        # Values under a wrong key would come back still normalized.
        known = _every_key(edge)
        if record and known is not None and set(known).isdisjoint(record):
            hint = did_you_mean(next(iter(record)), known) or f" Its keys are {listed(known)}."
            raise CheckError(f"{self.name} has nothing to undo for {listed(record)}.{hint}")
        return self._rewind(record, edge)

    def _rewind(self, record: Mapping[str, Any], edge: Edge) -> dict[str, Any]:
        return rewind(list(with_processors_changes(tape_of(self, edge, record))), record)


def _every_key(edge: Edge) -> list[str] | None:
    """The keys on any edge of a composite; None if some stage may add keys that nobody declares."""
    edges = list(edge.walk())
    if not all(isinstance(each.output, Record) and not each.output.open for each in edges):
        return None
    ends = (end for each in edges for end in (each.produced, each.output) if isinstance(end, Record))
    return list({key: None for end in ends for key in end.fields})


def refuse_stale_result(message: str) -> None:
    """Called by a composite that ends in a stale index. Inside another, later stages may still drop it."""
    call = per_thread.call
    if len(call.frames) > 1:
        is_inner = call.node.alias is not None
    else:
        # `verify` and `replay` run an inner stage by itself, and give it its edge.
        is_inner = call.scratch.edge is not None and bool(call.scratch.edge.path)
    if not is_inner:
        raise TypeMismatchException(message, "typedflow-index")


def is_row_wise(stage: Stage[Any, Any]) -> bool:
    """Whether a stage treats each row by itself: it says so, or it is a chain of stages that do."""
    if isinstance(stage, RowWise | Expect):
        return True
    contract = stage._contract
    # A condition on the item may look at all its rows.
    if not isinstance(contract, Sequential) or (isinstance(contract, Conditional) and contract.holds is None):
        return False
    return all(map(is_row_wise, stage._children()))


def slots_for(stages: Sequence[Stage[Any, Any]], numbering: dict[str, int] | None = None) -> tuple[Slot, ...]:
    names = numbered((stage.name for stage in stages), numbering)
    return tuple(slot_of(stage, name) for name, stage in zip(names, stages, strict=True))


def _slots(stages: Sequence[Stage[Any, Any]]) -> list[Slot]:
    return [slot_of(stage) for stage in stages]


def _end_after(stages: Sequence[Stage[Any, Any]]) -> ChainEnd:
    return ChainEnd(stages[0]._contract.assumes).extended(_slots(stages))[0]


class Chained(Composite):
    # The name that it took from its stages, until it is given one.
    _automatic_name: str | None = None
    # What `intends` has declared of it, and of the chains whose stages it took over, by their positions.
    _typedflow_intents: tuple[str, ...] = ()
    _inherited_intents: tuple[tuple[int, str], ...] = ()

    def __init__(self, stages: tuple[Stage[Any, Any], ...]) -> None:
        self.stages = stages
        self.name = self._automatic_name = chain_name(stages)

    def named(self, name: str) -> Self:
        """A copy under another name. A named chain stays one stage, and prefixes its statistics."""
        twin = renamed(self, name)
        twin._automatic_name = None
        return twin

    @property
    def _is_unnamed_chain(self) -> bool:
        return self.name == self._automatic_name

    @property
    def _is_transparent(self) -> bool:
        """Whether a longer chain takes over its stages, and its statistics get no prefix.

        That also holds for a chain from an old pickle, or one that was named as it prints. Those count as
        named, so that their draws stay as they were, and their counters and further chaining must stay too.
        """
        return self.name == chain_name(self.stages)

    def inverse(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Undo normalizing, renaming and packing, for the keys that are there."""
        return self._inverse(record)

    def _children(self) -> Sequence[Stage[Any, Any]]:
        return self.stages

    def _declared_contract(self) -> Contract:
        return Sequential(slots_for(self.stages))

    @derived
    def _nodes(self) -> tuple[Node, ...]:
        return nodes_in_turn(self.stages, slots_for(self.stages))

    @derived
    def _stale(self) -> str | None:
        return stale_result(self._end.output, slot_of(self).giver)

    @derived
    def _end(self) -> ChainEnd:
        return _end_after(self.stages)

    def _report(self, gathered: list[Statistic]) -> None:
        if self._is_transparent:
            self._reports.keep(gathered)
        else:
            self._set_stats(gathered)


class _StreamChain(Chained):
    def transform(self, item: Any, /) -> Any:
        if self._stale:
            refuse_stale_result(self._stale)
        call, items = per_thread.call, [item]
        gathered: list[Statistic] = []
        for node in self._nodes:
            items = feed(call, node, items, gathered)
        if gathered:
            self._report(gathered)
        return items


class Chain(_StreamChain, Pipeline[Any, Any]):
    """Some stage of it gives any number of outputs."""


class ForkChain(_StreamChain, Fork[Any, Any]):
    """Its last stage has named outputs."""


class ProcessorChain(Chained, Processor[Any, Any]):
    def __call__(self, item: Any, /) -> Any:
        if self._stale:
            refuse_stale_result(self._stale)
        call = per_thread.call
        gathered: list[Statistic] = []
        for node in self._nodes:
            item = invoke(call, node, item, 0, gathered)
        if gathered:
            self._report(gathered)
        return item


def _parts(stage: Stage[Any, Any]) -> tuple[Stage[Any, Any], ...]:
    if isinstance(stage, Chained) and stage._is_transparent and stage.seed is None:
        return stage.stages
    return (stage,)


def _intents_by_position(stage: Stage[Any, Any], start: int) -> list[tuple[int, str]]:
    """The `intends` of a chain that `>>` takes apart. Keeping it whole would change paths and draws."""
    if not isinstance(stage, Chained) or _parts(stage) is not stage.stages:
        return []
    own = [(at, intent) for intent in stage._typedflow_intents for at in range(len(stage.stages))]
    return [(start + at, intent) for at, intent in (*stage._inherited_intents, *own)]


def linked(first: object, second: object, kind: type[Chained] | None = None) -> Chained:
    """`first >> second`, checked."""
    left, right = as_stage(first), as_stage(second)
    before, after = _parts(left), _parts(right)
    end = left._end if isinstance(left, Chained) and before is left.stages else _end_after(before)
    end, edges = end.extended(_slots(after))
    for message in unfed_warnings(edges, _slots([right])):
        warn(message)
    if kind is None and isinstance(left, Processor) and isinstance(right, Processor):
        kind = ProcessorChain
    kind = kind or (ForkChain if right.has_ports else Chain)
    chain = kind((*before, *after))
    chain.__dict__["_end"] = end
    if intents := (*_intents_by_position(left, 0), *_intents_by_position(right, len(before))):
        chain._inherited_intents = intents
    return chain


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
    """Declare the input of a chain. Each item's keys, dtypes and shapes are checked as it enters.

    Args:
        input_type: The annotation of one item.
        name: The stage's name, by default "source".

    >>> (source(str) >> len)("mesh")
    4
    """
    return Source(input_type, name)
