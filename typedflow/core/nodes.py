"""A stage, made ready to be called at one place in a graph."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from typedflow.core.classes import admitted_classes
from typedflow.core.ownership import private_copy, unaliased
from typedflow.schema.edges import Step
from typedflow.schema.nodes import ANYTHING, Record, Schema

if TYPE_CHECKING:
    from typedflow.core.stage import Stage
    from typedflow.core.statistics import Statistic


class _Latest(threading.local):
    stats: Sequence[Statistic] = ()


class Reports:
    """The statistics of a stage's latest call in each thread."""

    __slots__ = ("latest", "used")

    def __init__(self, used: bool) -> None:
        self.latest = _Latest()
        # Most stages report nothing, and this spares them the thread-local.
        self.used = used


class Node:
    __slots__ = ("alias", "body", "calls", "classes", "fans_out", "ports", "reports", "run", "stage")

    def __init__(self, stage: Stage[Any, Any], alias: str | None = None, after_untyped: bool = False) -> None:
        self.stage = stage
        # None for the node of direct calls, whose results nobody relies on and so are not checked.
        self.alias = alias
        self.reports = stage._reports
        self.calls = itertools.count()
        self.body: Callable[..., Any] = stage._body()
        self.run = _on_copies(self.body, after_untyped) if stage._may_write else self.body
        gives = ANYTHING if alias is None else stage._gives
        self.ports = _port_classes(gives) if stage.has_ports else None
        self.fans_out = stage._method == "transform"
        self.classes = admitted_classes(gives)

    @property
    def name(self) -> str:
        return self.alias or self.stage.name

    def running(self, body: Callable[[Any], Any]) -> Node:
        twin = copy.copy(self)
        twin.body, twin.run = body, _on_copies(body, False) if self.stage._may_write else body
        return twin


def _on_copies(body: Callable[[Any], Any], after_untyped: bool) -> Callable[[Any], Any]:
    own = unaliased if after_untyped else private_copy
    return lambda item: body(own(item))


def _port_classes(gives: Schema) -> dict[str, tuple[type, ...]]:
    return (
        {key: admitted_classes(each) for key, each in gives.fields.items()}
        if isinstance(gives, Record)
        else {}
    )


def nodes_in_turn(stages: Iterable[Stage[Any, Any]], steps: Iterable[Step]) -> tuple[Node, ...]:
    """Nodes for stages of which each gets all that the one before gives."""
    nodes: list[Node] = []
    for stage, step in zip(stages, steps, strict=True):
        handed_over = bool(nodes) and nodes[-1].stage._may_write and not nodes[-1].fans_out
        nodes.append(Node(stage, step.name, handed_over))
    return tuple(nodes)
