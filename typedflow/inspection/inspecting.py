"""The values on every edge of one call."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self, overload

from typedflow.core.adapters import as_stage
from typedflow.core.chain import Chained
from typedflow.core.kinds import Collator
from typedflow.core.runtime.call import Scratch
from typedflow.core.runtime.incidents import Restart, incident_of
from typedflow.core.runtime.invoke import run_call
from typedflow.core.runtime.modes import Modes
from typedflow.core.runtime.parcels import Lost
from typedflow.core.stage import Stage
from typedflow.inspection.display import PictureValues, as_table
from typedflow.inspection.recording import Recorder, Station
from typedflow.inspection.replaying import first_incident, leaving_no_trace
from typedflow.inspection.sheet import Ending, Sheet
from typedflow.pictures.notebook import mime_bundle
from typedflow.schema.edges import INPUT
from typedflow.schema.errors import TypedflowError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.support.numbers import whole_number

_NO_ITEM: Any = object()


class Inspection(Mapping[str, Any]):
    """The values on every edge of one call. `inspect` and `Loader.inspect` make it.

    It maps the path of each stage that ran, such as `"prepare/Radius"`, to a copy of what left that stage.
    A stage that may run several times in a call, as for each sample of a batch or in a DAG, has a list of all
    its outputs. If its outputs are named, it has a dict of such lists.

    Printed, it is a table, and a notebook shows it on the pipeline's picture. The samples of a batch count
    together, so `2 x [40..50, 3]` means two tensors of 40 to 50 rows. Mean and spread leave out NaN, infinity
    and masked values. Complex values count by their absolute value. A field of more than `2**24` values that
    no stage has read stays in its file.

    A key that is marked `Normalized()` stands out with `!` if some channel has a mean or a spread beyond 3
    (beyond 5 for fewer than 16 rows), or if its values vary but have a root mean square below 0.02. If its
    normalizer has an attribute `normalized_range = (low, high)`, as `PositionNormalization` does, it stands
    out when it leaves that range by more than half the range's width. Padding and deltas are not judged.

    Args:
        recorder: What has watched the call.
        ending: For the call of an error, how it has ended this time.
    """

    def __init__(self, recorder: Recorder, ending: Ending | None = None) -> None:
        assert recorder.root is not None
        self._root = root = recorder.root
        self._ending = ending
        self._births = [*recorder.nans.births, *recorder.infinities.births]
        self._stations = {
            each.path: each for each in root.walk() if each is not root or not root.is_composite
        }

    @classmethod
    def _of(cls, restart: Restart) -> Self:
        with leaving_no_trace():
            restart(recorder := Recorder())
        return cls(recorder)

    @property
    def input(self) -> Any:
        """What entered the pipeline."""
        return self._root.inputs()

    @property
    def output(self) -> Any:
        """What the pipeline returned."""
        if not self._root.calls[0].has_result:
            raise TypedflowError(f"{self._root.name} has no output, as a stage raised an error.")
        return self._root.calls[0].result

    @property
    def seconds(self) -> dict[str, float]:
        """By path, the time that each stage took, with the stages inside it. Inspecting is not counted."""
        return {path: self._stations[path].seconds for path in self}

    @property
    def first_nan(self) -> str | None:
        """The path of the first stage that made a NaN; `"input"` if one only came in; else None."""
        paths = [each.path for each in self._births if each.fault == "NaN"]
        return next(filter(None, paths), INPUT) if paths else None

    @property
    def alarms(self) -> list[str]:
        """The sentences below the table: where NaN or infinity arose, badly normalized keys, and an error."""
        return self._sheet.alarms

    def before(self, path: str) -> Any:
        """What reached the stage at `path`: its item, or a list of them where it may run more often."""
        station = self._station(path)
        if not station.calls:
            raise KeyError(f"{quoted(path)} did not run")
        return station.inputs()

    def __getitem__(self, path: str) -> Any:
        station = self._station(path)
        if not _has_run(station):
            raise KeyError(f"{quoted(path)} {'raised an error' if station.calls else 'did not run'}")
        return station.outputs()

    def __iter__(self) -> Iterator[str]:
        return (path for path, station in self._stations.items() if _has_run(station))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return as_table(self._sheet)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return mime_bundle(self._root.trace, str(self), PictureValues(self._sheet))

    @cached_property
    def _sheet(self) -> Sheet:
        return Sheet(self._root, self._births, self._ending)

    def _station(self, path: str) -> Station:
        if path not in self._stations:
            hint = did_you_mean(path, self._stations) or f" Its stages are {listed(self._stations)}."
            raise KeyError(f"{self._root.name} has no stage {quoted(path)}.{hint}")
        return self._stations[path]


def _has_run(station: Station) -> bool:
    return any(each.has_result for each in station.calls)


@overload
def inspect(error: BaseException, /) -> Inspection: ...
@overload
def inspect(
    pipeline: Stage[Any, Any] | Callable[..., Any],
    item: Any,
    *,
    seed: int | None = None,
    position: int | None = None,
) -> Inspection: ...
def inspect(
    pipeline: Any, item: Any = _NO_ITEM, *, seed: int | None = None, position: int | None = None
) -> Inspection:
    """Run a pipeline on one item, and give the values on every edge. Print the result for a table of them.

    The stages draw what they would in the pipeline's next call, and that call still draws the same: the
    global generators, the count of calls and `get_stats()` are put back. A stage's own state, such as a
    model's running mean, is not. Debug mode is off meanwhile.

    Args:
        pipeline: Any stage. Or an error from a stage, without an item: the call that raised it is then made
            again, as far as it gets.
        item: The input. For a collator, a list of samples, or one record.
        seed: The seed of the stages that have none of their own.
        position: An item without an `index` gets its random numbers by its position among the calls. To
            repeat the draws of a failed call, give the position and the seed that its error names.

    >>> from typedflow import source
    >>> seen = inspect(source(str) >> str.strip >> len, " wing ")
    >>> seen["strip"], seen.output
    ('wing', 4)
    """
    if isinstance(pipeline, BaseException):
        return _of_error(pipeline)
    if item is _NO_ITEM:
        raise TypeError("inspect takes a pipeline and an item, or an error from a stage.")
    stage = first = as_stage(pipeline)
    while isinstance(first, Chained):
        first = first.stages[0]
    item = [item] if isinstance(first, Collator) and isinstance(item, Mapping) else item
    root_key = None if seed is None else whole_number("seed", seed, least=None)
    node = stage._direct_node
    # `rewind(0)` gives the count of calls so far, and leaves it as it is.
    place = node.rewind(0) if position is None else whole_number("position", position, least=0)
    try:
        return Inspection._of(
            lambda watcher: run_call(node, item, place, Scratch(root_key, (), watcher), Modes())
        )
    except Exception as error:
        error.add_note("typedflow.inspect(error) gives the values up to there.")
        raise


def _of_error(error: BaseException) -> Inspection:
    (first, incident), recorder = first_incident(error), Recorder()
    try:
        restart = incident.restarter()
    except Lost as lost:
        raise TypedflowError(
            f"The call of {incident.path} cannot be made again: its pipeline or input {lost}."
        ) from None
    # Debug mode is off, so its own errors cannot come again.
    again = f"The {type(first).__name__} of {incident.path} has not come again, so these values may differ."
    ending = None if incident.debug else Ending(None, again)
    try:
        with leaving_no_trace():
            restart(recorder)
    except Exception as raised:
        path = (incident_of(raised) or incident).path
        problem = ": ".join([type(raised).__name__, *str(raised).splitlines()[:1]])
        ending = Ending(path, f"{path} raised {problem}")
    if recorder.root is None:
        raise TypedflowError(
            f"{incident.path} failed before the pipeline began. Use typedflow.replay(error)."
        )
    return Inspection(recorder, ending)
