"""What an error keeps of the call in which a stage raised it, so that the stage can be run again.

Nothing is copied or noted while all goes well. So an input that the stage may have written to is not at hand,
and is made anew by running the whole call again, up to that stage.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from typedflow.core.runtime.call import Arguments, Arrival, Call, Node, Runnable, Watcher
from typedflow.core.runtime.copies import private_copy, unaliased
from typedflow.core.runtime.leaves import with_leaves
from typedflow.core.runtime.parcels import Parcel, arrays_in, tensors_in
from typedflow.core.runtime.snapshots import versions_of
from typedflow.schema.edges import Edge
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

    @classmethod
    def of(cls, call: Call) -> Self:
        nodes, items, ordinals = zip(*call.frames, strict=True)
        scratch, item, done = call.scratch, with_new_containers(items[-1]), dict[int, object]()
        outer_items = [_identity(each, done) for each in items[:-1]]
        given = Given(item, call.node.arguments, outer_items, _identities(call.arrival, done), scratch.edge)
        return cls(
            Parcel([node.stage for node in nodes]),
            Parcel(given, item),
            [node.alias for node in nodes],
            list(ordinals),
            call.node.own,
            scratch.root_key,
            scratch.repeats,
            scratch.epoch,
        )


@dataclass
class Incident:
    path: str
    scene: Scene
    restart: Parcel[Restart]
    # None if the restart reaches the stage outside the call that it lets be watched.
    address: Address | None
    debug: bool
    # Whether the input may no longer be what the stage got, and how often torch had written to its tensors.
    may_be_written: bool
    versions: list[int | None]
    # Whether a restart is needed to set the global generators as the stage found them.
    needs_generators: bool = False
    # What a runner needs to restart the call, for its own use in the process that receives the error.
    job: object = None

    @classmethod
    def of(cls, call: Call, restart: Parcel[Restart], wrote: bool) -> Self:
        node, item, _ = call.frames[-1]
        versions = versions_of(tensors_in(item))
        may_be_written = wrote or isinstance(item, Iterator) or _may_be_written(node, item, versions)
        return cls(
            call.path(), Scene.of(call), restart, address_of(call), call.debug, may_be_written, versions
        )

    def attach(self, error: BaseException) -> None:
        vars(error)[_ATTRIBUTE] = self

    def is_within(self, pipeline: Runnable) -> bool:
        """Whether that is the outermost stage, and not one that a data set or a stage runs by itself."""
        stages = self.scene.stages.get()
        return stages is not None and stages[0] is pipeline

    def adopt(self, pipeline: Runnable, restart: Restart) -> None:
        """Use this process's pipeline and data in place of those that the error has brought from a worker."""
        self.restart = Parcel(restart)
        stages = [pipeline]
        for alias in self.scene.aliases[1:]:
            if alias is None or (child := stages[-1]._children_by_name().get(alias)) is None:
                return
            stages.append(child)
        self.scene.stages = Parcel(stages)


def incident_of(error: BaseException) -> Incident | None:
    incident: Incident | None = vars(error).get(_ATTRIBUTE)
    return incident


def address_of(call: Call) -> Address:
    places, arrival = [], call.arrival
    while arrival[2] is not None:
        places.append(arrival[1])
        arrival = arrival[2]
    return tuple((node.name, ordinal) for node, _, ordinal in call.frames), tuple(places)


def with_new_containers(item: object) -> Any:
    """A caller may fill the same dict for its next call."""
    return with_leaves(item, lambda leaf: leaf)


def _may_be_written(node: Node, item: object, versions: list[int | None]) -> bool:
    if not node.stage._may_write:
        # It has promised not to, so an array is in doubt only if it has been written to, or keeps no count.
        return any(each != 0 for each in versions_of(arrays_in(item)))
    if node.own is None:
        return True
    if node.own is private_copy or (node.own is unaliased and not isinstance(item, dict)):
        return False
    # It shares only tensors. torch counts no writes through NumPy, but fixes the size of what NumPy has seen.
    seen_by_numpy = (each.is_sparse or not each.untyped_storage().resizable() for each in tensors_in(item))
    return any(each != 0 for each in versions) or any(seen_by_numpy)


def _identity(item: object, done: dict[int, object]) -> object:
    if id(item) not in done:
        if isinstance(item, Mapping):
            done[id(item)] = {key: plain(item[key]) for key in ("index", "epoch") if key in item}
        elif isinstance(item, list | tuple) and item and isinstance(item[0], Mapping):
            done[id(item)] = [_identity(each, done) for each in item]
    return done.get(id(item))


def _identities(arrival: Arrival, done: dict[int, object]) -> Arrival:
    item, position, batch = arrival
    return _identity(item, done), position, batch and _identities(batch, done)
