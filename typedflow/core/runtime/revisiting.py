"""Making a failed call again, as far as the stage that raised the error."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from typedflow.core.runtime.call import Call, Node, Watcher
from typedflow.core.runtime.incidents import Incident, address_of
from typedflow.core.runtime.leaves import leaves_of
from typedflow.core.runtime.nonfinite import Birth, Trail, faulty_leaves, nan_note

Found = TypeVar("Found")


class _Stop(BaseException, Generic[Found]):
    """It passes the `except Exception` of any stage on its way out."""

    def __init__(self, found: Found) -> None:
        self.found = found


def revisit(
    incident: Incident, look: Callable[[Call], Found], watcher: Watcher | None = None
) -> Found | None:
    """What `look` finds just before the stage would run, or None if the call does not get there again."""

    def watch(call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        call.uncount()
        if address_of(call) == incident.address:
            raise _Stop(look(call))
        return watcher(call, node, item, run) if watcher else run()

    try:
        with suppress(Exception):
            incident.restarter()(watch)
    except _Stop as stop:
        reached: Found = stop.found
        return reached
    return None


def note_nan(error: Exception, incident: Incident, item: object) -> None:
    """If the stage's input holds NaN, run the stages before it again, and say which of them made it."""
    if (note := nan_note(leaves_of(item))) is None:
        return
    (key, _), trail = faulty_leaves(item, "NaN")[0], Trail("NaN")

    def look(call: Call) -> Birth | None:
        arrived = trail.arrive(call, call.frames[-1][1])
        return next((trail.birth_of(leaf) for place, leaf in arrived if place == key), None)

    birth = revisit(incident, look, trail)
    error.add_note(note if birth is None else f"{note} {birth}.")
