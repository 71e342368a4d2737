"""The state of one call: what belongs to it rather than to the stages, which threads may share."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from typedflow.core.runtime.copies import private_copy, unaliased
from typedflow.core.translate.to_schema import admitted_classes
from typedflow.schema.edges import Step
from typedflow.schema.errors import CheckError, InvalidTransformOutputException
from typedflow.schema.messages import show
from typedflow.schema.nodes import ANYTHING, Record, Schema
from typedflow.schema.wording import listed, quoted

if TYPE_CHECKING:
    import numpy as np

    from typedflow.core.runtime.modes import Modes
    from typedflow.core.stage import Stage
    from typedflow.core.statistics import Statistic, Timing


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


Failure = TypeVar("Failure", bound=BaseException)

# A stage at work, its item, and that item's place in the stream that feeds the stage.
Frame: TypeAlias = "tuple[Node, Any, int]"
# What entered the pipeline, its position, and the origin of the batch if it is one of its samples.
Origin: TypeAlias = "tuple[Any, int, Origin | None]"


@dataclass
class Scratch:
    """What only some calls need."""

    root_key: int | None = None
    generators: dict[int, tuple[Frame, np.random.Generator]] = field(default_factory=dict)
    direct_calls: dict[tuple[int, Node], tuple[Frame, int]] = field(default_factory=dict)
    finite: dict[int, tuple[object, int | None]] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)


class Call:
    __slots__ = ("frames", "modes", "origin", "spare")

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.origin: Origin = NO_ORIGIN
        self.modes: Modes | None = None
        self.spare: Scratch | None = None

    @property
    def scratch(self) -> Scratch:
        if self.spare is None:
            self.spare = Scratch()
        return self.spare

    @property
    def debug(self) -> bool:
        return self.modes is not None and self.modes.debug

    def named_frames(self) -> list[Frame]:
        """The frames that make up the stage's path, which starts inside the outermost stage."""
        return self.frames[1:] or self.frames

    def path(self) -> str:
        return "/".join(node.name for node, _, _ in self.named_frames())

    def indices(self) -> tuple[object, ...]:
        """The `index` of the sample at work, or those of a batch."""
        return indices_of(self.origin[0]) or (indices_of(self.frames[-1][1]) if self.frames else ())

    def where(self) -> str:
        """The stage and the item, for a message."""
        indices = self.indices()
        _, position, batch = self.origin
        if len(indices) == 1:
            return f"{self.path()}, on the sample with index {indices[0]}"
        if indices:
            return f"{self.path()}, on the samples with indices {', '.join(map(str, indices))}"
        return f"{self.path()}, on " + (f"sample {position} of the batch" if batch else f"item {position}")

    def located(self, error: Failure) -> Failure:
        """Mark an error whose message says where it arose. `sample_indices` lets a loader name the cases."""
        with suppress(AttributeError):
            error.sample_indices = self.indices()  # type: ignore[attr-defined]
        return error

    def annotate(self, error: Exception) -> None:
        if not hasattr(error, "sample_indices"):
            with suppress(AttributeError):
                self.located(error).add_note(f"In {self.where()}.")


NO_ORIGIN: Origin = (None, 0, None)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.call = Call()


per_thread = _PerThread()


def plain(value: object) -> object:
    """A Python number for a NumPy scalar or a one-element tensor, which print and compare differently."""
    if type(value) is int or not hasattr(value, "item"):
        return value
    return value.item() if all(size == 1 for size in getattr(value, "shape", ())) else value


def samples_in(item: object) -> Sequence[Mapping[Any, object]]:
    """The item if it is a record, its elements if it is a batch of them, and otherwise nothing."""
    if type(item) is dict or isinstance(item, Mapping):
        return (item,)
    return item if isinstance(item, list | tuple) and all(isinstance(each, Mapping) for each in item) else ()


def indices_of(item: object) -> tuple[object, ...]:
    if type(item) is dict and type(index := item.get("index")) is int:
        return (index,)
    indices = tuple([plain(sample.get("index")) for sample in samples_in(item)])
    return indices if all(isinstance(index, int | str) for index in indices) else ()


def failure(problem: str) -> CheckError:
    """The error for a value that the stage at work cannot handle."""
    call = per_thread.call
    return call.located(CheckError(f"{call.where()}: {problem}" if call.frames else problem))


def fault_in_streams(node: Node, result: Any) -> str | None:
    """What is wrong with the list, or the dict of lists, that a `transform` returned."""
    if node.ports is None:
        return _fault_in_list(result, node.classes, node, None)
    if not isinstance(result, dict):
        return f"it returned {_kind(result)}, not a dict of the outputs {listed(node.ports)}"
    if result.keys() != node.ports.keys():
        return f"it returned the outputs {listed(result)}, but declares {listed(node.ports)}"
    for port, classes in node.ports.items():
        if fault := _fault_in_list(result[port], classes, node, port):
            return fault
    return None


def _fault_in_list(items: object, classes: tuple[type, ...], node: Node, port: str | None) -> str | None:
    if not isinstance(items, list):
        return f"it returned {_kind(items)}{_under(port)}, not a list of outputs"
    for item in items:
        if not isinstance(item, classes):
            return fault_in_item(node, item, port)
    return None


def fault_in_item(node: Node, item: object, port: str | None = None) -> str:
    declared: Schema = node.stage._gives
    if port is not None and isinstance(declared, Record):
        declared = declared.fields[port]
    return f"it returned {_kind(item)}{_under(port)}, but declares {show(declared)}"


def invalid_output(call: Call, fault: str) -> InvalidTransformOutputException:
    return call.located(InvalidTransformOutputException(f"{call.where()}: {fault}."))


def _kind(value: object) -> str:
    return "None" if value is None else f"an object of class {type(value).__name__}"


def _under(port: str | None) -> str:
    return "" if port is None else f" under {quoted(port)}"
