"""The contract of a DAG: its topology, and the flow of schemas through it."""

import heapq
from collections.abc import Sequence
from dataclasses import replace

from typedflow.schema.contracts import Maps
from typedflow.schema.edges import INPUT, Contract, Edge, Slot, trace
from typedflow.schema.errors import (
    BadInputOrOutputException,
    BadTopologyException,
    DuplicateNameException,
    NotConnectedException,
)
from typedflow.schema.indices import require_all_live
from typedflow.schema.messages import show
from typedflow.schema.nodes import ANYTHING, Record, Schema
from typedflow.schema.wires import (
    Entry,
    Exit,
    Feed,
    Port,
    Stream,
    Wire,
    blaming,
    name_of,
    read_wire,
    require_output_form,
    slots_of,
    sources_of,
)
from typedflow.schema.wording import quoted


def _giver(feed: Feed) -> str:
    return feed.giver if isinstance(feed, Slot) else name_of(feed)


class Graph(Contract):
    """Building one checks it, and raises for the first kind of fault in the order of `__init__`."""

    composite = True

    def __init__(self, wires: Sequence[Wire]) -> None:
        self.wires = tuple(wires)
        for position, wire in enumerate(wires):
            with blaming(position):
                require_output_form(wire)
        self._wires: list[tuple[Slot | Exit, Feed]] = []
        for position, wire in enumerate(wires):
            with blaming(position):
                self._wires.append(read_wire(wire))
        self.feeds = {slot: feed for slot, feed in self._wires if isinstance(slot, Slot)}
        # Where each stage is a destination, or else where it is first used.
        self._positions = {
            **{
                slot: at
                for at, (_, feed) in reversed(list(enumerate(self._wires)))
                for slot in slots_of(feed)
            },
            **{slot: at for at, (slot, _) in enumerate(self._wires) if isinstance(slot, Slot)},
        }
        self.order = self._sorted()
        self.schemas = self._flow(None, Edge(INPUT, "", "", ANYTHING))
        self.outputs = self._named_outputs()
        self.entry = self._only_entry()
        self._require_connected()
        self._require_acyclic()

    @property
    def takes(self) -> Schema:
        return self.entry.schema

    @property
    def ports(self) -> tuple[str, ...]:
        return tuple(self.outputs)

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        entering = Maps(self.takes, self.takes, passes=True).apply(produced, edge)
        schemas = self._flow(entering, edge)
        outputs = {name: self.schema_of(source, schemas, entering) for name, source in self.outputs.items()}
        require_all_live(streams := Record(outputs, ports=True))
        return streams

    @staticmethod
    def schema_of(source: Stream, schemas: dict[Slot, Schema], entering: Schema | None = None) -> Schema:
        """What a stream carries, given the outputs of the stages."""
        if isinstance(source, Entry):
            return source.schema if entering is None else entering
        slot = source.slot if isinstance(source, Port) else source
        if slot not in schemas:
            # Only in a graph that is refused later: nothing feeds the stage, or it lies on a cycle.
            schemas[slot] = trace(slot).output
        output = schemas[slot]
        if isinstance(source, Port):
            return output.fields[source.key] if isinstance(output, Record) else ANYTHING
        return output

    def _sorted(self) -> list[Slot]:
        """The stages after their dependencies, then by name, without those on or behind a cycle."""
        consumers: dict[Slot, list[Slot]] = {slot: [] for slot in self.feeds}
        waiting = dict.fromkeys(self.feeds, 0)
        for slot, feed in self.feeds.items():
            for producer in slots_of(feed):
                if producer in self.feeds:
                    consumers[producer].append(slot)
                    waiting[slot] += 1
        ready = [(slot.name, self._positions[slot], slot) for slot, count in waiting.items() if not count]
        heapq.heapify(ready)
        order: list[Slot] = []
        while ready:
            order.append(heapq.heappop(ready)[2])
            for slot in consumers[order[-1]]:
                waiting[slot] -= 1
                if not waiting[slot]:
                    heapq.heappush(ready, (slot.name, self._positions[slot], slot))
        return order

    def _flow(self, entering: Schema | None, edge: Edge) -> dict[Slot, Schema]:
        schemas: dict[Slot, Schema] = {}
        for slot in dict.fromkeys([*self.order, *self.feeds]):
            feed = self.feeds[slot]
            if isinstance(feed, dict):
                streams = {key: self.schema_of(source, schemas, entering) for key, source in feed.items()}
                produced: Schema = Record(streams, ports=True)
            else:
                produced = self.schema_of(feed, schemas, entering)
            with blaming(self._positions[slot]):
                output = edge.descend(produced, _giver(feed), slot).output
            single = isinstance(output, Record) and output.ports and slot.contract.ports is None
            schemas[slot] = replace(output, ports=False) if single and isinstance(output, Record) else output
        return schemas

    def _named_outputs(self) -> dict[str, Stream]:
        names: set[str] = set()
        for slot, position in sorted(self._positions.items(), key=lambda entry: entry[1]):
            if slot.name in names:
                with blaming(position):
                    raise DuplicateNameException(
                        f"Two stages are named {quoted(slot.name)}. Give one of them another, with name=."
                    )
            names.add(slot.name)
        outputs: dict[str, Stream] = {}
        for position, (exit_, feed) in enumerate(self._wires):
            if isinstance(exit_, Exit):
                for name, source in (feed if isinstance(feed, dict) else {exit_.name or "": feed}).items():
                    if name in outputs:
                        both = f"{name_of(outputs[name])} and {name_of(source)}"
                        with blaming(position):
                            raise DuplicateNameException(f"Two outputs are named {quoted(name)}: {both}.")
                    outputs[name] = source
        return outputs

    def _only_entry(self) -> Entry:
        first: Entry | None = None
        for position, (destination, feed) in enumerate(self._wires):
            for entry in (source for source in sources_of(feed) if isinstance(source, Entry)):
                first = first or entry
                if entry != first:
                    with blaming(position):
                        raise BadInputOrOutputException(
                            f"{name_of(destination)} takes an Input of {show(entry.schema)}, but another "
                            f"is of {show(first.schema)}. A DAG has one input type."
                        )
        if first is None:
            raise BadInputOrOutputException("The DAG has no input. Feed its first stage with Input(type).")
        if not self.outputs:
            raise BadInputOrOutputException('The DAG has no output. Let its last stage feed Output("name").')
        return first

    def _require_connected(self) -> None:
        used = {slot for _, feed in self._wires for slot in slots_of(feed)}
        for slot, position in self._positions.items():
            with blaming(position):
                if slot not in self.feeds:
                    raise NotConnectedException(f"Nothing feeds {slot.name}. Make it a key of the dict.")
        for slot in self.feeds:
            with blaming(self._positions[slot]):
                if slot not in used:
                    raise NotConnectedException(
                        f"{slot.name} feeds nothing. Connect it to a stage or an Output."
                    )

    def _require_acyclic(self) -> None:
        done = set(self.order)
        slot = next((slot for slot in self.feeds if slot not in done), None)
        if slot is None:
            return
        walked: dict[Slot, int] = {}
        while slot not in walked:
            walked[slot] = len(walked)
            slot = next(each for each in slots_of(self.feeds[slot]) if each not in done)
        cycle = [slot, *reversed(list(walked)[walked[slot] :])]
        with blaming(self._positions[slot]):
            raise BadTopologyException(f"The DAG has a cycle: {' -> '.join(each.name for each in cycle)}.")
