"""Running the stage that raised an error again, on the input that it had."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from typedflow.core.runtime.call import Call, Node, Scratch, per_thread, reports_kept
from typedflow.core.runtime.incidents import Given, Incident, Scene, incident_of, raising_line
from typedflow.core.runtime.invoke import invoke
from typedflow.core.runtime.kept import KeptInput
from typedflow.core.runtime.lazy import Lazy
from typedflow.core.runtime.leaves import leaves_of, with_leaves
from typedflow.core.runtime.modes import Modes, current_modes
from typedflow.core.runtime.parcels import Lost, Parcel
from typedflow.core.runtime.revisiting import note_nan, revisit
from typedflow.core.runtime.snapshots import versions_of
from typedflow.core.translate.values import is_array
from typedflow.inspection.comparing import is_same
from typedflow.schema.errors import TypedflowError, warn

Value = TypeVar("Value")

_RUN_BY_HAND = "Run the pipeline on the item that the error names, with its seed and epoch."


class _Revisit(NamedTuple):
    """What the stage would find if its call were made again."""

    scene: Scene
    set_generators: Callable[[], None]
    # Whether the stages before it drew from global generators that the restart does not seed.
    is_by_chance: bool


class _Replayed(NamedTuple):
    result: Any
    error: Exception | None
    wrote: bool

    def repeats(self, first: BaseException, incident: Incident) -> bool:
        """Whether the stage has raised the same class at the same line, and has left its input alone."""
        if self.wrote or not isinstance(self.error, type(first)):
            return False
        return raising_line(self.error) == incident.raised_at


def replay(error: BaseException) -> Any:
    """Run the stage that raised `error` again, here, on the same input and with the same random numbers.

    It raises as the stage does, so that a debugger can enter, or returns the result of a stage that no longer
    fails. It runs under the `autocast`, `no_grad` and `inference_mode` of the failed call, and repeats a
    failed check of debug mode. The stage's own state is as it is now. The input, the statistics and the
    global generators are left as they were.

    Usually only that stage runs. The stages before it run again too, and a `Loader` reads the batch again,
    if the stage may have written to its input, if that input was too large to leave its worker, or if
    anything in a `Loader`'s batch drew from the global generators.

    A pickled error can be replayed if its pipeline and its input pickle, and take at most 16 MiB each.

    Args:
        error: An exception from a stage, or one that was raised from it. It may come from a worker of a
            `Loader` or a runner.

    Raises:
        TypedflowError: The error holds no call of a stage, as when a data set or a worker of torch's
            `DataLoader` raised it. Or its input has been changed, and cannot be made again.

    >>> from typedflow import source
    >>> try:
    ...     (source(str) >> str.strip >> int)(" wing ")
    ... except ValueError as error:
    ...     replay(error)
    Traceback (most recent call last):
    ValueError: invalid literal for int() with base 10: 'wing'
    ...
    """
    from typedflow.support.generators import generator_states

    first, incident = first_incident(error)
    with leaving_no_trace():
        if incident.origin and not incident.origin.is_watched:
            return incident.restarter()(None)
        scene, given, is_in_doubt = _prepare(incident)
        states = generator_states()
        outcome = _run(scene, given, incident.debug)
        drew_anew = states != generator_states() and not incident.sets_generators
        if is_in_doubt:
            doubt = "gets its input as it left it, as its call cannot be made again up to there"
            if not outcome.repeats(first, incident):
                raise TypedflowError(
                    f"{incident.path} cannot be replayed: it {doubt}, and does not fail on it as before. "
                    f"{_RUN_BY_HAND}"
                )
            warn(f"{incident.path} {doubt}.")
        is_typed = not scene.stages.open()[-1]._may_write
        if is_typed and not (incident.may_be_written or outcome.repeats(first, incident)):
            # Nothing counts the edits of a dict, so a typed stage that made one shows it only now.
            visit = _revisited(incident)
            if visit and (unwritten := _input_before_writes(incident, given, visit)) is not given:
                visit.set_generators()
                outcome = _run(scene, given := unwritten, incident.debug)
        if outcome.error is None:
            if drew_anew:
                why = "it drew from the global generators"
                warn(f"{incident.path} has not failed again, but that may be chance: {why}.")
            return outcome.result
        # The replay's own error has no stages before it to go back to.
        incident.attach(outcome.error)
        if not incident.debug:
            note_nan(outcome.error, incident, given.item)
        raise outcome.error


@contextmanager
def leaving_no_trace() -> Iterator[None]:
    """Afterwards the global generators and the statistics of the latest call are as they were."""
    from typedflow.support.generators import generators_kept

    with generators_kept(cuda=True), reports_kept():
        yield


def first_incident(error: object) -> tuple[BaseException, Incident]:
    """The error that a stage has raised, which is this one or among its causes, and what it holds."""
    if not isinstance(error, BaseException):
        raise TypedflowError(f"Give an exception that a stage has raised, not a {type(error).__name__}.")
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        if incident := incident_of(cause):
            return cause, incident
        seen.add(id(cause))
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    raise TypedflowError(
        f"This {type(error).__name__} holds no call of a stage, so there is none to make again. "
        "If a data set raised it, read that case. If verify did, the message is all there is. "
        "If a stage did in a worker of torch's DataLoader, which sends only text, use a typedflow Loader."
    )


def _prepare(incident: Incident) -> tuple[Scene, Given, bool]:
    """The stages, the input, and whether the stage may have changed that input. It sets the generators."""
    scene = incident.scene
    stages, held = scene.stages.get(), scene.given.get()
    if stages and held and not (incident.may_be_written or incident.sets_generators):
        return scene, held, False
    visit = _revisited(incident)
    is_in_doubt = held is not None and incident.may_be_written and visit is None
    if held and incident.may_be_written:
        held = _input_before_writes(incident, held, visit)
    elif visit and not held and not visit.is_by_chance:
        held = visit.scene.given.open()
    if visit:
        visit.set_generators()
        scene = visit.scene
    _open_parcel(incident, "pipeline", scene.stages)
    return scene, held or _open_parcel(incident, "input", incident.scene.given), is_in_doubt


def _open_parcel(incident: Incident, what: str, parcel: Parcel[Value]) -> Value:
    try:
        return parcel.open()
    except Lost as lost:
        raise TypedflowError(
            f"{incident.path} cannot be replayed: its {what} {lost}, and its call cannot be made again. "
            f"{_RUN_BY_HAND}"
        ) from None


def _revisited(incident: Incident) -> _Revisit | None:
    from typedflow.support.generators import bookmark_generators, generator_states

    def look(call: Call) -> tuple[Scene, Callable[[], None]]:
        return Scene.of(call, KeptInput.of(call.frames[-1][1])), bookmark_generators(cuda=True)

    before = generator_states()
    found = revisit(incident, look)
    return found and _Revisit(*found, is_by_chance=generator_states() != before)


def _input_before_writes(incident: Incident, held: Given, visit: _Revisit | None) -> Given:
    """The input as it was before the stage, which may have written to the one that the error holds."""
    if isinstance(held.item, Iterator) and (visit is None or visit.scene.given.open().item is held.item):
        raise TypedflowError(f"{incident.path} cannot be replayed: it has used up its input. Give it a list.")
    if visit is None:
        return held
    anew = visit.scene.given.open()
    if isinstance(held.item, Iterator):
        return anew
    if is_same(anew.item, held.item):
        return held
    # Either the stage has written, or the stages before it give something else each time.
    if (
        not visit.is_by_chance
        and (second := _revisited(incident))
        and is_same(second.scene.given.open().item, anew.item)
    ):
        return anew
    versions = zip(incident.versions, versions_of(KeptInput.of(anew.item).tensors), strict=False)
    if any((after or 0) > (before or 0) for after, before in versions):
        raise TypedflowError(
            f"{incident.path} cannot be replayed: it wrote to its input before it raised, and earlier stages "
            "give another input each time. Let them draw from self.rng(), or run them under a Loader."
        )
    return held


def _run(scene: Scene, given: Given, debug: bool) -> _Replayed:
    *outer, node = map(Node, scene.stages.open(), scene.aliases)
    call = Call()
    call.frames = list(zip(outer, given.outer_items, scene.ordinals, strict=False))
    call.arrival, call.modes = given.arrival, Modes(debug=debug or current_modes().debug)
    # A watched call puts no note on NaN on its error. `replay` adds one that names the stage which made it.
    call.spare = Scratch(scene.root_key, scene.repeats, _uncounted, given.edge, scene.epoch)
    memo: dict[int, Any] = {}
    with scene.torch_modes.entered():
        item = with_leaves(given.item, lambda leaf: _writable_copy(leaf, memo))
    leaves = _all_leaves(item)
    before, per_thread.call = per_thread.call, call
    try:
        with scene.torch_modes.entered():
            result = invoke(call, node.variant(scene.own, given.arguments), item, scene.ordinals[-1], None)
        error = None
    except Exception as raised:
        result, error = None, raised
    finally:
        per_thread.call = before
    wrote = [*map(id, leaves)] != [*map(id, _all_leaves(item))]
    return _Replayed(result, error, wrote)


def _all_leaves(item: object) -> list[object]:
    return [leaf for leaves in leaves_of(item).values() for leaf in leaves]


def _uncounted(call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
    call.uncount()
    return run()


def _writable_copy(leaf: Any, memo: dict[int, Any]) -> Any:
    """A copy for the stage to write to. Unlike a clone it keeps its strides, which may be the fault."""
    if isinstance(leaf, Lazy):
        return copy.copy(leaf)
    if not is_array(leaf):
        return leaf
    return leaf.clone() if getattr(leaf, "grad_fn", None) else copy.deepcopy(leaf, memo)
