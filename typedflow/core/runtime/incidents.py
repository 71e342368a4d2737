"""What an error keeps of the call in which a stage raised it, so that the stage can be run again.

Nothing is copied or noted while all goes well. So an input that the stage may have written to is not at hand,
and is made anew by running the whole call again, up to that stage.
"""

import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

from typedflow.core.runtime.call import Arguments, Arrival, Call, Frame, Node, Runnable, Watcher
from typedflow.core.runtime.copies import private_copy, unaliased
from typedflow.core.runtime.kept import KeptInput
from typedflow.core.runtime.parcels import Parcel
from typedflow.core.runtime.snapshots import versions_of
from typedflow.core.runtime.torch_modes import TorchModes
from typedflow.schema.edges import Edge
from typedflow.schema.nodes import BOOKKEEPING
from typedflow.support.numbers import plain

# It makes a call again from its start, under a watcher.
Restart: TypeAlias = Callable[[Watcher | None], object]
# The names and ordinals of the stages at work, and the places of the sample in its batches.
Address: TypeAlias = tuple[tuple[tuple[str, int], ...], tuple[int, ...]]

_ATTRIBUTE = "_typedflow_incident"


class Given(NamedTuple):
    """What the stage was called with, and what its generator goes by."""

    item: Any
    arguments: Arguments | None
    # Of the items of the stages around it, and of what entered the pipeline, only index and epoch are kept.
    outer_items: list[object]
    arrival: Arrival
    edge: Edge | None


@dataclass
class Scene:
    """One call of a stage, with the stages that were at work around it."""

    stages: Parcel[list[Runnable]]
    given: Parcel[Given]
    aliases: list[str | None]
    ordinals: list[int]
    own: Callable[[Any], Any] | None
    root_key: int | None
    repeats: Sequence[object]
    epoch: int | None
    torch_modes: TorchModes

    @classmethod
    def of(cls, call: Call, kept: KeptInput) -> Self:
        nodes, items, ordinals = zip(*call.frames, strict=True)
        scratch, done = call.scratch, dict[int, object]()
        outer_items = [_identity(each, done) for each in items[:-1]]
        given = Given(
            kept.item, call.node.arguments, outer_items, _identities(call.arrival, done), scratch.edge
        )
        return cls(
            Parcel([node.stage for node in nodes]),
            Parcel(given, kept.tensors),
            [node.alias for node in nodes],
            list(ordinals),
            call.node.own,
            scratch.root_key,
            scratch.repeats,
            scratch.epoch,
            TorchModes.current(),
        )


class CallMaker(NamedTuple):
    """The loader or runner that made the call, which can make it again from its own data."""

    restart: Restart
    # Whether only a restart sets the global generators as the stage found them.
    sets_generators: bool = False
    # False if the stage runs outside the call that it lets be watched, as in a data set.
    is_watched: bool = True


@dataclass
class Incident:
    path: str
    scene: Scene
    start: Parcel[Restart]
    torch_modes_at_start: TorchModes
    address: Address
    debug: bool
    # Whether the input may no longer be what the stage got, and how often torch had written to its tensors.
    may_be_written: bool
    versions: list[int | None]
    raised_at: tuple[str, int] | None
    # How many notes the error came with, and whether its message said where it arose.
    own_notes: int
    is_located: bool
    # What a runner needs to restart the call, for its own use in the process that receives the error.
    job: object = None
    # The rest stays in this process, so that no pickle holds a data set.
    origin: CallMaker | None = None
    # The calls of stages that the error is leaving or has left, and the thread that has seen it last.
    frames: list[Frame] = field(default_factory=list)
    thread: int | None = None

    @classmethod
    def of(cls, error: Exception, call: Call, start: Parcel[Restart], kept: KeptInput) -> Self:
        wrote = call.scratch.wrote is call.frames[-1]
        return cls(
            call.path(),
            Scene.of(call, kept),
            start,
            TorchModes.current(),
            address_of(call),
            call.debug,
            may_be_written=wrote or isinstance(kept.item, Iterator) or _may_be_written(call.node, kept),
            versions=versions_of(kept.tensors),
            raised_at=raising_line(error),
            own_notes=len(getattr(error, "__notes__", ())),
            is_located=hasattr(error, "sample_indices"),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"origin": None, "frames": [], "thread": None}

    @property
    def sets_generators(self) -> bool:
        return self.origin is not None and self.origin.sets_generators

    def restarter(self) -> Restart:
        """What makes the whole call again. It raises `Lost` if nothing can."""
        restart = self.origin.restart if self.origin else self.start.open()
        return lambda watcher: self.torch_modes_at_start.entered()(restart)(watcher)

    def is_leaving(self, call: Call) -> bool:
        """Whether the error is on its way out of the stage at work, rather than raised by it once more."""
        if any(frame is call.frames[-1] for frame in self.frames):
            return True
        # The stage may have had another one run in a pool.
        is_new_to_it = all(node.stage is not call.node.stage for node, _, _ in self.frames)
        return is_new_to_it and self.thread != threading.get_ident()

    def enter(self, call: Call) -> None:
        """Note that the error is about to leave the stages at work."""
        if self.frames and call.frames and call.frames[-1] is self.frames[0]:
            self.torch_modes_at_start = TorchModes.current()
        self.frames += call.frames
        self.thread = threading.get_ident()

    def detach(self, error: BaseException) -> None:
        """Take from the error what was said of this call."""
        del vars(error)[_ATTRIBUTE], getattr(error, "__notes__", [])[self.own_notes :]
        if not self.is_located:
            vars(error).pop("sample_indices", None)

    def attach(self, error: BaseException) -> None:
        vars(error)[_ATTRIBUTE] = self

    def is_within(self, pipeline: Runnable) -> bool:
        """Whether that is the outermost stage, and not one that a data set or a stage runs by itself."""
        stages = self.scene.stages.get()
        return stages is not None and stages[0] is pipeline

    def adopt(self, pipeline: Runnable, origin: CallMaker) -> None:
        """Use this process's pipeline and data in place of those that the error has brought from a worker."""
        self.origin = origin
        stages = [pipeline]
        for alias in self.scene.aliases[1:]:
            if alias is None or (child := stages[-1]._children_by_name().get(alias)) is None:
                return
            stages.append(child)
        self.scene.stages = Parcel(stages)


def incident_of(error: BaseException) -> Incident | None:
    incident: Incident | None = vars(error).get(_ATTRIBUTE)
    return incident


def raising_line(error: BaseException) -> tuple[str, int] | None:
    """The function and the line. The file's path may differ between machines."""
    lines = [(frame.f_code.co_qualname, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return lines[-1] if lines else None


def address_of(call: Call) -> Address:
    places, arrival = [], call.arrival
    while arrival[2] is not None:
        places.append(arrival[1])
        arrival = arrival[2]
    return tuple((node.name, ordinal) for node, _, ordinal in call.frames), tuple(places)


def _may_be_written(node: Node, kept: KeptInput) -> bool:
    if not node.stage._may_write:
        # It has promised not to, so an array is in doubt only if it has been written to, or keeps no count.
        return not kept.is_whole or any(each != 0 for each in versions_of(kept.arrays))
    if node.own is None:
        return True
    if node.own is private_copy or (node.own is unaliased and not isinstance(kept.item, dict)):
        return False
    # It shares only tensors. torch counts no writes through NumPy, but fixes the size of what NumPy has seen.
    seen_by_numpy = (each.is_sparse or not each.untyped_storage().resizable() for each in kept.tensors)
    return not kept.is_whole or any(each != 0 for each in versions_of(kept.tensors)) or any(seen_by_numpy)


def _identity(item: object, done: dict[int, object]) -> object:
    if id(item) not in done:
        if isinstance(item, Mapping):
            done[id(item)] = {key: plain(item[key]) for key in BOOKKEEPING if key in item}
        elif isinstance(item, list | tuple) and item and isinstance(item[0], Mapping):
            done[id(item)] = [_identity(each, done) for each in item]
    return done.get(id(item))


def _identities(arrival: Arrival, done: dict[int, object]) -> Arrival:
    item, position, batch = arrival
    return _identity(item, done), position, batch and _identities(batch, done)
