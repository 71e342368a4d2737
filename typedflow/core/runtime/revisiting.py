"""Making a failed call again, as far as the stage that raised the error."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from typedflow.core.runtime.call import Call, Node, Watcher
from typedflow.core.runtime.incidents import Incident, address_of
from typedflow.core.runtime.leaves import show_key
from typedflow.core.runtime.nonfinite import Birth, Trail, faulty_leaves

Found = TypeVar("Found")


class _Stop(BaseException, Generic[Found]):
    """It passes the `except Exception` of any stage on its way out."""

    def __init__(self, found: Found | None) -> None:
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

    if incident.address is None or (restart := incident.restart.get()) is None:
        return None
    try:
        with suppress(Exception):
            restart(watch)
    except _Stop as stop:
        reached: Found | None = stop.found
        return reached
    return None


def note_nan(error: Exception, incident: Incident, item: object, typed_only: bool = False) -> None:
    """If the stage's input holds NaN, say which stage made it.

    `typed_only` runs no stage again that may write or keep a state, such as a plain function or a model.
    """
    if not (found := faulty_leaves(item, "NaN")):
        return
    from typedflow.support.generators import generators_kept

    (key, _), trail = found[0], Trail("NaN")

    def follow(call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        if typed_only and node.stage._may_write:
            raise _Stop(None)
        return trail(call, node, item, run)

    def look(call: Call) -> Birth | None:
        arrived = trail.arrive(call, call.frames[-1][1])
        return next((trail.birth_of(leaf) for place, leaf in arrived if place == key), None)

    with generators_kept(cuda=True):
        birth = revisit(incident, look, follow)
    holding = f"Its input holds NaN in {show_key(key)}." if key else "Its input holds NaN."
    if birth is not None:
        error.add_note(f"{holding} {birth}.")
    else:
        error.add_note(holding + " typedflow.replay(error) names the stage that made it." * typed_only)
