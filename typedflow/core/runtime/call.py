"""The state of one call: what belongs to it rather than to the stages, which threads may share."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias, TypeVar

from typedflow.core.runtime.copies import private_copy, unaliased
from typedflow.core.runtime.modes import Modes
from typedflow.core.runtime.snapshots import Scanned, Snapshot
from typedflow.core.statistics import Statistic, Timing
from typedflow.core.translate.to_schema import admitted_classes
from typedflow.core.translate.values import observe
from typedflow.schema.edges import Contract, Edge, Slot
from typedflow.schema.errors import CheckError, InvalidTransformOutputException, TypedflowError
from typedflow.schema.messages import namesakes, show
from typedflow.schema.nodes import ANYTHING, Record, Schema, fields_in
from typedflow.schema.paths import Level, path_of, place_at
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.support.numbers import plain

if TYPE_CHECKING:
    import numpy as np


class _Latest(threading.local):
    stats: Sequence[Statistic] = ()


class Reports:
    """The statistics of a stage's latest call in each thread."""

    __slots__ = ("latest", "used")

    def __init__(self, used: bool) -> None:
        self.latest = _Latest()
        # Most stages report nothing, and this spares them the thread-local.
        self.used = used

    def keep(self, stats: Sequence[Statistic]) -> None:
        if (earlier := per_thread.earlier_reports) is not None:
            earlier.setdefault(self, self.latest.stats)
        self.used, self.latest.stats = True, stats


class Runnable(Protocol):
    """What the run time reads of a stage."""

    name: str
    seed: int | None
    _method: ClassVar[str]
    _passes_through: ClassVar[bool]

    @property
    def _contract(self) -> Contract: ...
    @property
    def _edge(self) -> Edge: ...
    @property
    def _gives(self) -> Schema: ...
    @property
    def _may_write(self) -> bool: ...
    @property
    def _is_unnamed_chain(self) -> bool: ...
    @property
    def _reports(self) -> Reports: ...
    @property
    def _direct_node(self) -> Node: ...
    @property
    def _runner_node(self) -> Node: ...
    def _body(self) -> Callable[..., Any]: ...
    def _children_by_name(self) -> Mapping[str, Runnable]: ...
    def get_stats(self) -> list[Statistic]: ...


def leading_stage(stage: Runnable) -> Runnable:
    """The stage itself; for a chain that was given no name, its first stage."""
    while stage._is_unnamed_chain:
        stage = next(iter(stage._children_by_name().values()))
    return stage


# What a direct call passes besides the item, by position and by keyword.
Arguments: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]


class Node:
    """A stage, made ready to be called at one place in a graph."""

    __slots__ = (
        "alias",
        "arguments",
        "body",
        "calls",
        "classes",
        "fans_out",
        "original",
        "own",
        "ports",
        "reports",
        "run",
        "seed_paths",
        "stage",
        "verdicts",
    )

    def __init__(self, stage: Runnable, alias: str | None = None, after_untyped: bool = False) -> None:
        self.stage = stage
        # None for the node of direct calls, whose results nobody relies on and so are not checked.
        self.alias = alias
        self.reports = stage._reports
        self.calls = itertools.count()
        self.arguments: Arguments | None = None
        self._use(stage._body(), (unaliased if after_untyped else private_copy) if stage._may_write else None)
        gives = ANYTHING if alias is None else stage._gives
        ports, named = fields_in(gives), stage._contract.ports is not None
        self.ports = {port: admitted_classes(each) for port, each in ports.items()} if named else None
        self.fans_out = stage._method == "transform"
        self.classes = admitted_classes(gives)
        # What debug mode has worked out for each layout of record that this stage has met.
        self.verdicts: dict[object, Any] = {}
        # A copy that is made for one call still stands for this node.
        self.original = self
        # In an outermost node, what `seed_path` has worked out for the nodes at work.
        self.seed_paths: dict[tuple[Node, ...], Any] = {}

    @property
    def name(self) -> str:
        return self.alias or self.stage.name

    def variant(self, own: Callable[[Any], Any] | None, arguments: Arguments | None = None) -> Node:
        """A node for one call, which copies its item in another way, or passes more than the item."""
        twin, body = copy.copy(self), self.body
        if arguments is None:
            twin._use(body, own)
        else:
            twin.arguments = more, named = arguments
            twin._use(lambda item: body(item, *more, **named), own)
        return twin

    def rewind(self, calls: int) -> int:
        """Take the latest direct calls out of the count, and give the position of the next."""
        position = next(self.original.calls) - calls
        self.original.calls = itertools.count(position)
        return position

    def _use(self, body: Callable[..., Any], own: Callable[[Any], Any] | None) -> None:
        """Let `run` call `body`, on the copy that `own` makes for a stage that may write to its item."""
        self.body, self.own = body, own
        self.run: Callable[..., Any] = body if own is None else lambda item: body(own(item))


def nodes_in_turn(stages: Iterable[Runnable], slots: Iterable[Slot]) -> tuple[Node, ...]:
    """Nodes for stages of which each gets all that the one before gives."""
    nodes: list[Node] = []
    for stage, slot in zip(stages, slots, strict=True):
        handed_over = bool(nodes) and nodes[-1].stage._may_write and not nodes[-1].fans_out
        nodes.append(Node(stage, slot.name, handed_over))
    return tuple(nodes)


Raised = TypeVar("Raised", bound=BaseException)

# These two are made in every call, and a plain tuple takes a tenth of the time of a named one.
# A stage at work, its item, and that item's place in the stream that feeds the stage.
Frame: TypeAlias = "tuple[Node, Any, int]"
# What entered the pipeline, its position, and the arrival of its batch if it is a sample of one.
Arrival: TypeAlias = "tuple[Any, int, Arrival | None]"
NOTHING_YET: Arrival = (None, 0, None)
# It is given each call of a stage, with a function that makes the call, and returns the result.
Watcher: TypeAlias = Callable[["Call", Node, Any, Callable[[], Any]], Any]


@dataclass
class Scratch:
    """What only some calls need."""

    root_key: int | None = None
    # For each sample of the batch, what tells it from others with its index in this epoch, or 0.
    repeats: Sequence[object] = ()
    watcher: Watcher | None = None
    # For a stage that is run by itself, its edge in the pipeline that it was taken from.
    edge: Edge | None = None
    # A loader's epoch, for messages: samples that are no records do not carry it.
    epoch: int | None = None
    # What debug mode could not check, each with "input" or "output".
    unverified: dict[str, str] = field(default_factory=dict)
    # The marks that it could not check either. They are kept apart, as the edges' types answer for them.
    marks: dict[str, None] = field(default_factory=dict)
    generators: dict[int, tuple[Frame, np.random.Generator]] = field(default_factory=dict)
    direct_calls: dict[tuple[int, str], tuple[Frame, int]] = field(default_factory=dict)
    # The frame whose input debug mode has found changed.
    wrote: Frame | None = None
    scanned: Scanned = field(default_factory=dict)
    # Of the result of the latest stage, which a composite may hand on to the next as it is.
    latest: Snapshot | None = None
    timings: dict[str, Timing] = field(default_factory=dict)
    # Which patch has changed the dtype under a key, as a sentence.
    casts: dict[tuple[object, ...], str] = field(default_factory=dict)
    # What `apply` returned, by the id of its Patch: once it is merged, old keys would hide an omission.
    patched: dict[int, Mapping[str, object]] = field(default_factory=dict)


class Call:
    __slots__ = ("arrival", "frames", "modes", "spare")

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.arrival: Arrival = NOTHING_YET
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

    @property
    def node(self) -> Node:
        """The stage at work."""
        node, _, _ = self.frames[-1]
        return node

    def uncount(self) -> None:
        """Take this call out of the count of a stage that another stage has called from its own code.

        Items without an index draw by that count, so `inspect` and `replay` must leave it as it was.
        """
        if self.node.alias is None and len(self.frames) > 1:
            self.node.rewind(1)

    def edge(self) -> Edge:
        """The edge into the stage at work, as the outermost composite that declares it has it."""
        (outermost, _, _), *others = self.frames
        edge = (self.spare and self.spare.edge) or outermost.stage._edge
        for node, _, _ in others:
            edge = next((each for each in edge.inner if each.target == node.alias), None) or node.stage._edge
        return edge

    def path(self, end: int | None = None) -> str:
        """The path of the stage at work, within the outermost one. An `end` of -1 gives its caller's."""
        frames = self.frames[:end]
        return "/".join(node.name for node, _, _ in frames[1:] or frames)

    def indices(self) -> tuple[object, ...]:
        """The `index` of the sample at work, or those of a batch."""
        entered, _, _ = self.arrival
        if (indices := indices_of(entered)) or not self.frames:
            return indices
        _, item, _ = self.frames[-1]
        return indices_of(item)

    def where(self) -> str:
        """The stage and the item, for a message."""
        nodes = [node for node, _, _ in self.frames[1:] or self.frames]
        path = path_of(Level(node.name, node.stage._is_unnamed_chain) for node in nodes)
        stage, indices = place_at(path), self.indices()
        _, position, batch = self.arrival
        if len(indices) == 1:
            return f"{stage}, on the sample with index {indices[0]}"
        if indices:
            return f"{stage}, on the samples with indices {', '.join(map(str, indices))}"
        return f"{stage}, on " + (f"sample {position} of the batch" if batch else f"item {position}")

    def annotate(self, error: Raised, code: str | None = None) -> Raised:
        """Give an error, whose message already says where it arose, the same facts as attributes.

        `sample_indices` lets a loader name the cases, and `code` tells the kind of fault, as in mypy.
        """
        with suppress(AttributeError):
            error.sample_indices = self.indices()  # type: ignore[attr-defined]
        if code and isinstance(error, CheckError):
            error.code = code
        return error


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.call = Call()
        self.earlier_reports: dict[Reports, Sequence[Statistic]] | None = None


per_thread = _PerThread()


@contextmanager
def reports_kept() -> Iterator[None]:
    """Afterwards, `get_stats()` of each stage gives what it gave before."""
    earlier: dict[Reports, Sequence[Statistic]] = {}
    outer, per_thread.earlier_reports = per_thread.earlier_reports, earlier
    try:
        yield
    finally:
        per_thread.earlier_reports = outer
        for reports, stats in earlier.items():
            reports.latest.stats = stats


def samples_in(item: object) -> Sequence[Mapping[Any, object]]:
    """The item if it is a record, its elements if it is a batch of them, and otherwise nothing."""
    if type(item) is dict or isinstance(item, Mapping):
        return (item,)
    return item if isinstance(item, list | tuple) and all(isinstance(each, Mapping) for each in item) else ()


def indices_of(item: object) -> tuple[object, ...]:
    if isinstance(item, dict) and type(index := item.get("index")) is int:
        return (index,)
    indices = tuple([plain(sample.get("index")) for sample in samples_in(item)])
    return indices if all(isinstance(index, int | str) for index in indices) else ()


def failure(problem: str, code: str | None = None) -> CheckError:
    """The error for a value that the stage at work cannot handle."""
    call = per_thread.call
    return call.annotate(CheckError(f"{call.where()}: {problem}" if call.frames else problem), code)


def stopped(where: str) -> TypedflowError:
    """The error to raise from a user's StopIteration, which the loop around would take for its own end."""
    return TypedflowError(
        f"{where}: it raised StopIteration, which would end the pass early. "
        "Look for a next() on an iterator that is empty."
    )


def value_at(record: Mapping[str, Any], key: str) -> Any:
    """`record[key]`, with an error that names the stage, the item and the nearest key."""
    try:
        return record[key]
    except KeyError:
        known = f"The keys there are {listed(record)}.{did_you_mean(key, record)}"
        raise failure(f"the key {quoted(key)} is missing. {known}", "typedflow-key") from None


def invalid_output(call: Call, fault: str, code: str = "typedflow-type") -> InvalidTransformOutputException:
    return call.annotate(InvalidTransformOutputException(f"{call.where()}: {fault}."), code)


def wrong_output(call: Call, value: object, port: str | None, wanted: str = "") -> CheckError:
    """The error for a result that is not `wanted`, or by default not of its declared class."""
    declared = call.node.stage._gives
    if port is not None and isinstance(declared, Record):
        declared = declared.fields[port]
    kind = "None" if value is None else f"an object of class {type(value).__name__}"
    under = "" if port is None else f" under {quoted(port)}"
    instead = f"not {wanted}" if wanted else f"but declares {show(declared)}"
    twins = "" if wanted else namesakes(observe(value), declared)
    return invalid_output(call, f"it returned {kind}{under}, {instead}. {twins}".rstrip(". "))


def check_streams(call: Call, node: Node, result: Any) -> None:
    """The form, the port names and the classes of what a `transform` returned."""
    if node.ports is None:
        return _check_list(call, result, node.classes, None)
    if not isinstance(result, dict):
        raise wrong_output(call, result, None, f"a dict of the outputs {listed(node.ports)}")
    if result.keys() != node.ports.keys():
        raise invalid_output(
            call, f"it returned the outputs {listed(result)}, but declares {listed(node.ports)}"
        )
    for port, classes in node.ports.items():
        _check_list(call, result[port], classes, port)
    return None


def _check_list(call: Call, items: object, classes: tuple[type, ...], port: str | None) -> None:
    if not isinstance(items, list):
        raise wrong_output(call, items, port, "a list of outputs")
    for item in items:
        if not isinstance(item, classes):
            raise wrong_output(call, item, port)
