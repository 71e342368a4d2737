"""Stages connected into a directed acyclic graph."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, overload

from typing_extensions import TypeForm, TypeVar

from typedflow.core.adapters import as_stage
from typedflow.core.chain import Composite
from typedflow.core.kinds import Fork
from typedflow.core.runtime.call import Call, Node, per_thread
from typedflow.core.runtime.invoke import feed
from typedflow.core.stage import PipelineKey, Stage, derived, slot_of
from typedflow.core.statistics import Statistic
from typedflow.core.translate.to_schema import require_signature, signature_schema
from typedflow.schema.edges import Contract, Slot
from typedflow.schema.errors import ConfigError, InvalidDAGException, LimitError
from typedflow.schema.graph import Graph
from typedflow.schema.wires import Entry, Exit, Part, Port, Stray, Stream, Wire
from typedflow.schema.wording import quoted

MAX_PRODUCT = 1_000_000

In = TypeVar("In", contravariant=True, default=Any)
Ports = TypeVar("Ports", covariant=True, default=dict[str, list[Any]])
Item = TypeVar("Item", default=Any)


class Input(Generic[Item]):
    """Where the item given to a DAG enters it.

    Args:
        type_: The item's annotation, or a dict from names to annotations.
    """

    @overload
    def __init__(self, type_: TypeForm[Item]) -> None: ...
    @overload
    def __init__(self, type_: Mapping[str, Any]) -> None: ...
    def __init__(self, type_: Any) -> None:
        require_signature(type_, "The type of an Input")
        self.output_type = type_

    def __repr__(self) -> str:
        return f"Input({getattr(self.output_type, '__name__', self.output_type)})"


class Output:
    """A destination in a DAG's dict, whose items the DAG returns.

    Args:
        name: The output's name. Without one, each of the named streams that feed it becomes an output.
    """

    def __init__(self, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise ConfigError(f"The name of an Output must be a string, not {name!r}.")
        self.name = name

    def __repr__(self) -> str:
        return "Output()" if self.name is None else f"Output({quoted(self.name)})"


class _Wiring:
    """The dict of a DAG in the schema's terms."""

    def __init__(self, dag: Mapping[Any, Any]) -> None:
        self._slots: dict[int, Slot] = {}
        self.stages: dict[Slot, Stage[Any, Any]] = {}
        self.graph = Graph([Wire(self._part(key), self._dependency(value)) for key, value in dag.items()])

    def _dependency(self, given: object) -> Part | dict[str, Part]:
        if isinstance(given, Mapping) and all(isinstance(key, str) for key in given):
            return {key: self._part(value) for key, value in given.items()}
        return self._part(given)

    def _part(self, given: object) -> Part:
        if isinstance(given, Input):
            return Entry(signature_schema(given.output_type))
        if isinstance(given, Output):
            return Exit(given.name)
        if isinstance(given, PipelineKey):
            return Port(self._slot(given.unit), given.key)
        if isinstance(given, type):
            return Stray(f"The class {given.__name__}")
        return self._slot(given) if isinstance(given, Stage) or callable(given) else Stray(repr(given))

    def _slot(self, given: object) -> Slot:
        if id(given) not in self._slots:
            stage = as_stage(given)
            self._slots[id(given)] = slot = slot_of(stage)
            self.stages[slot] = stage
        return self._slots[id(given)]


class _Plan(NamedTuple):
    """Streams are numbered as they are made; the input is stream 0."""

    # Each node with the stream that feeds it, or with the named streams that it joins.
    nodes: list[tuple[Node, int | dict[str, int]]]
    outputs: list[tuple[str, int]]


class DAGPipeline(Composite, Fork[In, Ports], Generic[In, Ports]):
    """Runs a dict of `destination: dependency` entries, and returns a list for each `Output`.

    Args:
        dag: From a stage or an `Output` to a stage, a `stage["name"]`, an `Input`, or a dict of those.
        pipeline_name: Magenta's word for `name`.
        seed: The seed of the stages that have none of their own.
        name: The pipeline's name.

    >>> DAGPipeline({len: Input(str), Output("lengths"): len}).transform("mesh")
    {'lengths': [4]}
    """

    def __init__(
        self,
        dag: Mapping[Any, Any],
        pipeline_name: str = "DAGPipeline",
        *,
        seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name or pipeline_name)
        if not isinstance(dag, Mapping):
            raise InvalidDAGException(
                f"A DAG is a dict from destinations to dependencies, not {type(dag).__name__}."
            )
        self.dag = {key: dict(value) if isinstance(value, Mapping) else value for key, value in dag.items()}
        self.seed = seed
        self._check_wiring()

    def transform(self, item: In, /) -> Ports:
        """Run the graph on one item. The result has a list for every `Output`, even if that is empty."""
        call, (nodes, outputs) = per_thread.call, self._plan
        gathered: list[Statistic] = []
        streams: list[list[Any]] = [[item]]
        for node, source in nodes:
            items = streams[source] if isinstance(source, int) else _product(call, node, source, streams)
            if node.ports is None:
                streams.append(feed(call, node, items, gathered))
            else:
                streams += feed(call, node, items, gathered).values()
        if gathered:
            self._set_stats(gathered)
        result: Any = {}
        for name, stream in outputs:
            result[name] = streams[stream].copy()
        ports: Ports = result
        return ports

    def _children(self) -> Sequence[Stage[Any, Any]]:
        return [self._wiring.stages[slot] for slot in self._wiring.graph.order]

    def _children_by_name(self) -> Mapping[str, Stage[Any, Any]]:
        # The order of running goes by names, and a chain's name changes with its last stage.
        graph, depths = self._wiring.graph, dict[object, int]()
        for slot in graph.order:
            fed = graph.feeds[slot]
            sources = fed.values() if isinstance(fed, dict) else [fed]
            depths[slot] = 1 + max(
                depths.get(each.slot if isinstance(each, Port) else each, 0) for each in sources
            )
        return {slot.name: self._wiring.stages[slot] for slot in sorted(graph.feeds, key=depths.__getitem__)}

    def _declared_contract(self) -> Contract:
        return self._wiring.graph

    @derived
    def _wiring(self) -> _Wiring:
        return _Wiring(self.dag)

    @derived
    def _plan(self) -> _Plan:
        graph = self._wiring.graph
        numbers: dict[Stream, int] = {}

        def number(source: Stream) -> int:
            return 0 if isinstance(source, Entry) else numbers[source]

        nodes: list[tuple[Node, int | dict[str, int]]] = []
        for slot in graph.order:
            node, fed = Node(self._wiring.stages[slot], slot.name), graph.feeds[slot]
            feeds = {key: number(each) for key, each in fed.items()} if isinstance(fed, dict) else number(fed)
            nodes.append((node, feeds))
            streams: list[Stream] = (
                [slot] if node.ports is None else [Port(slot, port) for port in node.ports]
            )
            numbers.update(zip(streams, itertools.count(len(numbers) + 1)))
        return _Plan(nodes, [(name, number(source)) for name, source in graph.outputs.items()])


def _product(
    call: Call, node: Node, sources: dict[str, int], streams: list[list[Any]]
) -> Iterable[dict[str, Any]]:
    """One record for each combination of the named streams' items."""
    # Most joins get one item of each stream, which needs none of the machinery below.
    only = {}
    for name, stream in sources.items():
        if len(streams[stream]) != 1:
            break
        only[name] = streams[stream][0]
    else:
        return (only,)
    factors = [streams[stream] for stream in sources.values()]
    if math.prod(map(len, factors)) > MAX_PRODUCT:
        sizes = " x ".join(f"{len(factor):,} {name}" for name, factor in zip(sources, factors, strict=True))
        problem = (
            f"{node.name} would get every combination of {sizes}, more than the limit of {MAX_PRODUCT:,}"
        )
        fix = "Put items that belong together in one record."
        raise call.annotate(LimitError(f"{call.where()}: {problem}. {fix}"))
    return (dict(zip(sources, items, strict=True)) for items in itertools.product(*factors))
