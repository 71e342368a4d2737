"""A stage as boxes, clusters and arrows, which each picture format then spells out."""

import itertools
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeAlias

from typedflow.pictures.labels import Label, label_of
from typedflow.schema.composites import Batching
from typedflow.schema.edges import INPUT
from typedflow.schema.graph import Graph
from typedflow.schema.nodes import Schema
from typedflow.schema.trace import Trace
from typedflow.schema.wires import Entry, Port, Stream

_REASONS_SHOWN = 2
_REASON_WIDTH = 56


@dataclass(frozen=True)
class Box:
    # Names are any text, so no format is given them as identifiers.
    id: str
    name: str
    # An input, an output or a meeting point, as opposed to a stage.
    terminal: bool = False
    caption: str = ""


@dataclass
class Cluster:
    id: str
    name: str
    members: list["Box | Cluster"] = field(default_factory=list)


@dataclass(frozen=True)
class Arrow:
    tail: Box
    head: Box
    # The output that it leaves by and the input that it fills, where they have names.
    ports: str
    label: Label
    # Why it is unverified, in lines; none if it is verified.
    warning: tuple[str, ...]


@dataclass(frozen=True)
class Diagram:
    root: Cluster
    arrows: list[Arrow]


class Values(Protocol):
    """The values of one call, to be shown in place of the types. A stage is given by its path."""

    def caption(self, path: str) -> str: ...
    def entering(self) -> Label: ...
    def leaving(self, path: str, port: str | None, whole: bool) -> Label: ...


@dataclass(frozen=True)
class _Loose:
    """An arrow that has no head yet."""

    tail: Box
    schema: Schema | None
    before: Schema | None = None
    port: str | None = None
    fills: str | None = None
    unverified: tuple[str, ...] = ()
    # The path of the stage whose output it carries, and the name of that output. "" is the pipeline's input.
    origin: tuple[str, str | None] | None = None


# Several streams are the ports of a fork, the entries of a dict dependency or the parts of a batch.
_Flow: TypeAlias = list[_Loose]


_INPUT_ORIGIN = ("", None)


def diagram_of(root: Trace, values: Values | None = None) -> Diagram:
    drawing, top = _Drawing(values), Cluster("pipeline", root.title)
    if isinstance(root.contract, Graph):
        drawing.graph(root, root.contract, [], top)
    else:
        entering = [
            _Loose(drawing.box(INPUT, [], top, terminal=True), root.contract.takes, origin=_INPUT_ORIGIN)
        ]
        leaving = [
            replace(stream, before=None, unverified=root.unchecked)
            for stream in drawing.contents(root, entering, top)
        ]
        if root.ports is None:
            drawing.box("output", leaving, top, terminal=True)
        else:
            for stream in leaving:
                drawing.box(stream.port or "", [replace(stream, port=None)], top, terminal=True)
    return Diagram(top, drawing.arrows)


class _Drawing:
    def __init__(self, values: Values | None) -> None:
        self._values = values
        self.arrows: list[Arrow] = []
        self._numbers = itertools.count()

    def box(self, name: str, flow: _Flow, parent: Cluster, terminal: bool = False, caption: str = "") -> Box:
        box = Box(f"n{next(self._numbers)}", name, terminal, caption)
        parent.members.append(box)
        self.arrows += [_arrow(stream, box, self._values) for stream in flow]
        return box

    def stage(self, stage: Trace, flow: _Flow, parent: Cluster) -> _Flow:
        flow = [replace(stream, unverified=(*stream.unverified, *stage.unchecked)) for stream in flow]
        if not stage.contract.composite:
            return self.contents(stage, flow, parent)
        cluster = Cluster(f"cluster{next(self._numbers)}", stage.title)
        parent.members.append(cluster)
        return self.contents(stage, flow, cluster)

    def contents(self, stage: Trace, flow: _Flow, parent: Cluster) -> _Flow:
        contract, edge = stage
        if isinstance(contract, Graph):
            return self.graph(stage, contract, flow, parent)
        if isinstance(contract, Batching):
            return self._batches(stage, contract, flow, parent)
        if contract.composite:
            leaving = self._in_turn(stage.children().values(), flow, parent)
            return flow if stage.is_skipped else leaving
        box = self.box(
            edge.target, flow, parent, caption=self._values.caption(edge.path) if self._values else ""
        )
        if stage.ports is None:
            return [_Loose(box, edge.output, edge.produced, origin=(edge.path, None))]
        return [
            _Loose(box, schema, port=port, origin=(edge.path, port)) for port, schema in stage.ports.items()
        ]

    def graph(self, stage: Trace, graph: Graph, flow: _Flow, parent: Cluster) -> _Flow:
        entry = self.box(INPUT, flow, parent, terminal=True)
        flows: dict[Stream, _Flow] = {}

        def leaving(source: Stream) -> _Flow:
            if not isinstance(source, Entry):
                return flows[source]
            return [_Loose(entry, source.schema, origin=None if flow else _INPUT_ORIGIN)]

        for slot, child in stage.children().items():
            feed = graph.feeds[slot]
            if isinstance(feed, dict):
                fed = [replace(each, fills=key) for key, source in feed.items() for each in leaving(source)]
            else:
                fed = leaving(feed)
            flows[slot] = self.stage(child, fed, parent)
            flows |= {Port(slot, each.port): [each] for each in flows[slot] if each.port is not None}
        outputs: _Flow = []
        for name, schema in (stage.ports or {}).items():
            whole = [replace(stream, before=None) for stream in leaving(graph.outputs[name])]
            box = self.box(name, whole, parent, terminal=True)
            outputs.append(_Loose(box, schema, port=name, origin=(stage.edge.path, name)))
        return outputs

    def _in_turn(self, stages: Iterable[Trace], flow: _Flow, parent: Cluster) -> _Flow:
        for stage in stages:
            flow = self.stage(stage, flow, parent)
        return flow

    def _batches(self, stage: Trace, lists: Batching, flow: _Flow, parent: Cluster) -> _Flow:
        children = stage.children()
        flow = self._in_turn((children[slot] for slot in lists.sample_slots), flow, parent)
        if len(lists.collators) > 1:
            # All collators get the same samples, so their type is written once.
            flow = [_Loose(self.box("samples", flow, parent, terminal=True), None)]
        parts = [part for slot in lists.collators for part in self.stage(children[slot], flow, parent)]
        return self._in_turn((children[slot] for slot in lists.batch_slots), parts, parent)


def _arrow(stream: _Loose, head: Box, values: Values | None) -> Arrow:
    fills = [] if stream.fills in (None, stream.port) else [f"as {stream.fills}"]
    ports = " ".join(fills if stream.port is None else [stream.port, *fills])
    if values is not None:
        return Arrow(stream.tail, head, ports, _values_on(stream, values), ())
    label = Label() if stream.schema is None else label_of(stream.schema, stream.before)
    return Arrow(stream.tail, head, ports, label, _warning(list(dict.fromkeys(stream.unverified))))


def _values_on(stream: _Loose, values: Values) -> Label:
    if stream.origin is None:
        return Label()
    if stream.origin == _INPUT_ORIGIN:
        return values.entering()
    return values.leaving(*stream.origin, whole=stream.before is None)


def _warning(unverified: list[str]) -> tuple[str, ...]:
    if not unverified:
        return ()
    more = [f"and {len(unverified) - _REASONS_SHOWN} more"] * (len(unverified) > _REASONS_SHOWN)
    return tuple(
        textwrap.wrap("unverified: " + "; ".join([*unverified[:_REASONS_SHOWN], *more]), _REASON_WIDTH)
    )
