"""The one way in which a stage is called, whether by a user, by a composite or by a runner."""

import functools
import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from typedflow.core.runtime.call import (
    NOTHING_YET,
    Arguments,
    Call,
    Node,
    Runnable,
    Scratch,
    Watcher,
    check_streams,
    leading_stage,
    per_thread,
    stopped,
    wrong_output,
)
from typedflow.core.runtime.debug import run_checked
from typedflow.core.runtime.incidents import Incident, incident_of
from typedflow.core.runtime.kept import KeptInput
from typedflow.core.runtime.modes import Modes, current_modes, report_unverified, run_in_modes
from typedflow.core.runtime.nonfinite import nan_note
from typedflow.core.runtime.parcels import Parcel
from typedflow.core.runtime.randomness import circumstances
from typedflow.core.statistics import Statistic, Timing, require_statistics
from typedflow.schema.edges import Edge

_ABSENT = object()
_ALL_OFF = Modes()
_DEBUG_ONLY = Modes(debug=True)
# The keyword under which Magenta's programs pass the item.
_MAGENTA_ITEM = "input_object"


def invoke(call: Call, node: Node, item: Any, ordinal: int, gathered: list[Statistic] | None) -> Any:
    """Call a stage on one item, and add what it reports to `gathered`."""
    reports = node.reports
    if reports.used:
        reports.keep(())
    frames = call.frames
    frames.append((node, item, ordinal))
    try:
        run = node.run
        result = run(item) if call.modes is None else _run_watched(call, node, item)
        if node.fans_out:
            if node.alias:
                check_streams(call, node, result)
        elif not isinstance(result, node.classes):
            raise wrong_output(call, result, None)
        if reports.used and gathered is not None:
            gathered += require_statistics(node.stage.get_stats(), node.name)
    except StopIteration as error:
        raise _explained(call, call.annotate(stopped(call.where()))) from error
    except Exception as error:
        _explained(call, error)
        raise
    finally:
        frames.pop()
    return result


def feed(call: Call, node: Node, items: Iterable[Any], gathered: list[Statistic]) -> Any:
    """Call a stage on each item of a stream: a list of all outputs, or a dict of lists if they are named."""
    if node.ports is None:
        outputs: list[Any] = []
        for ordinal, item in enumerate(items):
            if node.fans_out:
                outputs += invoke(call, node, item, ordinal, gathered)
            else:
                outputs.append(invoke(call, node, item, ordinal, gathered))
        return outputs
    streams: dict[str, list[Any]] = {port: [] for port in node.ports}
    for ordinal, item in enumerate(items):
        for port, outputs in invoke(call, node, item, ordinal, gathered).items():
            streams[port] += outputs
    return streams


def _run_watched(call: Call, node: Node, item: Any) -> Any:
    if call.modes == _DEBUG_ONLY and call.scratch.watcher is None:
        return run_checked(call, node, item)
    body = functools.partial(run_checked, call, node) if call.debug else node.run
    run = functools.partial(body, item)
    if watcher := call.scratch.watcher:
        run = functools.partial(watcher, call, node, item, run)
    if call.modes is None or not call.modes.profile:
        return run()
    path = call.path()
    timing = call.scratch.timings.setdefault(path, Timing(path))
    started = time.perf_counter()
    result = run()
    timing.seconds += time.perf_counter() - started
    timing.items_in += 1
    streams = result.values() if isinstance(result, dict) else [result]
    timing.items_out += sum(len(each) for each in streams if isinstance(each, list)) if node.fans_out else 1
    return result


def _begin(node: Node, item: Any, position: int, watched: bool = False) -> Any:
    call = per_thread.call
    if call.frames:
        return _call_within(call, node, item)
    modes = current if (current := current_modes()) != _ALL_OFF or watched else None
    call.arrival, call.modes = (item, position, None), modes
    try:
        result = invoke(call, node, item, 0, None)
        if modes is not None and modes.profile:
            node.reports.keep([*node.reports.latest.stats, *call.scratch.timings.values()])
        return result
    finally:
        if modes is not None:
            report_unverified(call.scratch.unverified | call.scratch.marks)
        call.arrival, call.spare = NOTHING_YET, None


def _call_within(call: Call, node: Node, item: Any) -> Any:
    """One stage calls another directly, which makes it a composite for the time being."""
    counts = call.scratch.direct_calls
    place = (id(call.frames[-1]), leading_stage(node.stage).name)
    _, ordinal = counts.get(place, (None, 0))
    counts[place] = (call.frames[-1], ordinal + 1)
    if call.node.stage._may_write:
        # The caller owns the item, and may count on its being changed.
        node = node.variant(None)
    return invoke(call, node, item, ordinal, None)


def run_item(
    stage: Runnable,
    item: Any,
    *,
    position: int,
    seed: int | None = None,
    modes: Modes | None = None,
    repeats: Sequence[object] = (),
    watcher: Watcher | None = None,
    edge: Edge | None = None,
    epoch: int | None = None,
) -> Any:
    """`stage.transform(item)` for a runner: `position` names the item; `seed` serves unseeded stages."""
    node = stage._runner_node
    result = run_call(node, item, position, Scratch(seed, repeats, watcher, edge, epoch), modes)
    return result if node.fans_out else [result]


def run_call(node: Node, item: Any, position: int, scratch: Scratch, modes: Modes | None) -> Any:
    """A call of its own, also if it is started inside a stage."""
    outer, per_thread.call = per_thread.call, Call()
    try:
        per_thread.call.spare = scratch
        begin = functools.partial(_begin, node, item, position, scratch.watcher is not None)
        return begin() if modes is None else run_in_modes(modes, begin)
    except Exception as error:
        if incident := incident_of(error):
            incident.enter(outer)
        raise
    finally:
        per_thread.call = outer


@dataclass(frozen=True)
class _Start:
    """How a call began."""

    stage: Runnable
    alias: str | None
    arguments: Arguments | None
    item: Any
    position: int
    root_key: int | None
    repeats: Sequence[object]
    edge: Edge | None
    epoch: int | None

    @classmethod
    def of(cls, call: Call, item: object) -> "_Start":
        (node, _, _), scratch, arrival = call.frames[0], call.scratch, call.arrival
        while arrival[2] is not None:
            arrival = arrival[2]
        facts = scratch.root_key, scratch.repeats, scratch.edge, scratch.epoch
        return cls(node.stage, node.alias, node.arguments, item, arrival[1], *facts)

    def __call__(self, watcher: Watcher | None) -> object:
        node = Node(self.stage, self.alias)
        scratch = Scratch(self.root_key, self.repeats, watcher, self.edge, self.epoch)
        item = KeptInput.of(self.item).item
        return run_call(node.variant(node.own, self.arguments), item, self.position, scratch, _ALL_OFF)


def _explained(call: Call, error: Exception) -> Exception:
    """Let an error say where it arose, and keep what `replay` needs. The innermost stage does so."""
    if earlier := incident_of(error):
        if earlier.is_leaving(call):
            earlier.enter(call)
            return error
        earlier.detach(error)
    # Whatever goes wrong here must not take the error's place.
    kept = None
    with suppress(Exception):
        (_, entered, _), (_, item, _) = call.frames[0], call.frames[-1]
        kept = KeptInput.of(item)
        first = kept if entered is item else KeptInput.of(entered)
        incident = Incident.of(error, call, Parcel(_Start.of(call, first.item), first.tensors), kept)
        incident.enter(call)
        incident.attach(error)
    with suppress(Exception):
        place = "" if hasattr(error, "sample_indices") else f"{call.where()}, in "
        (call.annotate(error) if place else error).add_note(f"In {place}{circumstances(call)}.")
        # Debug mode stops at the first NaN, and whoever watches a call has the values already.
        if kept and not call.debug and call.scratch.watcher is None and (note := nan_note(kept.leaves)):
            error.add_note(f"{note} typedflow.replay(error) names the stage that made it.")
    return error


def entry_point(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wrap the method that an author wrote, so that calling it directly goes through `invoke` too."""

    @functools.wraps(method)
    def enter(self: Runnable, item: Any = _ABSENT, /, *more: Any, **named: Any) -> Any:
        if getattr(type(self), name) is not enter:
            # Reached through super(), so the call has begun already.
            return method(self, *(() if item is _ABSENT else (item,)), *more, **named)
        node = self._direct_node
        position = next(node.calls)
        if more or named or item is _ABSENT:
            node, item = _with_arguments(node, () if item is _ABSENT else (item, *more), named)
        return _begin(node, item, position)

    enter.entry_point = enter  # type: ignore[attr-defined]
    return enter


def _with_arguments(node: Node, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Node, Any]:
    """A node for a call that names its item, or passes more than the item."""
    signature = inspect.signature(node.body)
    if not positional and _MAGENTA_ITEM in named and _MAGENTA_ITEM not in signature.parameters:
        positional = (named.pop(_MAGENTA_ITEM),)
    bound = signature.bind(*positional, **named)
    item, *more = bound.args
    return node.variant(node.own, (more, bound.kwargs)), item
