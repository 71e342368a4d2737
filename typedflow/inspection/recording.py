"""Watching one call, and keeping a copy of what enters and leaves each stage."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from typedflow.core.dag import DAGPipeline
from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.lazy import Lazy
from typedflow.core.runtime.leaves import with_leaves
from typedflow.core.runtime.nonfinite import Trail
from typedflow.core.stage import Stage, trace_of
from typedflow.core.translate.values import is_ndarray, is_tensor
from typedflow.inspection.comparing import same_leaf
from typedflow.schema.composites import Batching
from typedflow.schema.trace import Trace


@dataclass
class RecordedCall:
    """One call of a stage."""

    item: Any
    result: Any = None
    has_result: bool = False


class Station:
    """A stage at one place in the pipeline, and all that went through it.

    Args:
        is_once: Whether the pipeline's structure lets it run at most once in a call.
    """

    def __init__(self, stage: Stage[Any, Any], trace: Trace, path: str, is_once: bool, scope: str) -> None:
        self.stage, self.trace, self.path, self.is_once = stage, trace, path, is_once
        self.name = trace.edge.target
        self.calls: list[RecordedCall] = []
        self.seconds = 0.0
        self._scope = scope
        self._members: dict[str, Station] = {}
        # The stages that its own code calls.
        self._callees: dict[str, Station] = {}
        contract = trace.contract
        per_sample = len(contract.sample_slots) if isinstance(contract, Batching) else 0
        is_once &= not isinstance(stage, DAGPipeline)
        for at, (child, inner) in enumerate(zip(stage._children(), trace.children().values(), strict=True)):
            name = inner.edge.target
            self._members[name] = Station(
                child, inner, scope + name, is_once and at >= per_sample, f"{scope}{name}/"
            )
            is_once &= at < per_sample or isinstance(child, Processor)

    @property
    def children(self) -> list["Station"]:
        return [*self._members.values(), *self._callees.values()]

    @property
    def is_composite(self) -> bool:
        return bool(self._members)

    def walk(self) -> Iterator["Station"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def child(self, node: Node) -> "Station":
        if node.alias in self._members:
            return self._members[node.alias]
        if (name := node.name) not in self._callees:
            stage, path = cast("Stage[Any, Any]", node.stage), self._scope + name
            self._callees[name] = Station(stage, trace_of(stage), path, False, f"{path}/")
        return self._callees[name]

    def outputs(self) -> Any:
        """What it returned, if it runs at most once. Otherwise all its outputs, as `transform` gives them."""
        results = [each.result for each in self.calls if each.has_result]
        if isinstance(self.stage, Processor):
            return results[0] if self.is_once else results
        if self.trace.ports is None:
            return [output for each in results for output in each]
        return {
            port: [output for each in results for output in each.get(port, ())] for port in self.trace.ports
        }

    def inputs(self) -> Any:
        items = [each.item for each in self.calls]
        return items[0] if self.is_once else items


class Recorder:
    """The watcher of a call, which fills a tree of stations. Its own time counts towards no stage."""

    root: Station | None = None

    def __init__(self) -> None:
        self.nans, self.infinities = Trail("NaN"), Trail("infinity")
        self._running: list[Station] = []
        self._own_seconds = 0.0
        # By id, each array and its latest copy.
        self._copies: dict[int, tuple[object, object]] = {}

    def __call__(self, call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        started, own_before = time.perf_counter(), self._own_seconds
        call.uncount()
        if self._running:
            station = self._running[-1].child(node)
        else:
            stage = cast("Stage[Any, Any]", node.stage)
            station = self.root = Station(stage, trace_of(stage), stage.name, True, "")
        spent = 0.0

        def timed() -> Any:
            nonlocal spent
            begun = time.perf_counter()
            try:
                return run()
            finally:
                spent = time.perf_counter() - begun
                station.seconds += spent - (self._own_seconds - own_before)

        station.calls.append(recorded := RecordedCall(self._kept(item)))
        self._running.append(station)
        try:
            result = self.nans(call, node, item, partial(self.infinities, call, node, item, timed))
            # `invoke` is about to refuse a result of another form.
            if not node.fans_out or isinstance(result, list if node.ports is None else dict):
                recorded.result, recorded.has_result = self._kept(result), True
            return result
        finally:
            self._running.pop()
            self._own_seconds += time.perf_counter() - started - spent

    def _kept(self, value: object) -> Any:
        """A copy, as a later stage may write in place. An array that is unchanged is not copied again."""
        return with_leaves(value, self._kept_leaf)

    def _kept_leaf(self, leaf: Any) -> object:
        _, earlier = self._copies.get(id(leaf), (None, None))
        if earlier is not None and (isinstance(leaf, Lazy) or same_leaf(earlier, leaf)):
            return earlier
        if is_tensor(leaf):
            twin = leaf.detach().clone()
        elif is_ndarray(leaf) or isinstance(leaf, Lazy):
            twin = copy.copy(leaf)
        else:
            return leaf
        self._copies[id(leaf)] = leaf, twin
        return twin
