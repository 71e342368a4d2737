"""Running one stage of a pipeline by itself, again and again."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.support.generators import seed_generators
from typedflow.verification.places import Place
from typedflow.verification.seedings import AT_ENDS, ORDINARY, Seeding, steer


def rerun(place: Place, item: Any, seeding: Seeding, debug: bool = False) -> Any:
    """Run a stage outside its pipeline, on a copy of the item."""

    def watch(call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        if any(each.stage is node.stage and each.line for each in place.walk()):
            steer(call, seeding)
        return run()

    if isinstance(item, dict) and type(item.get("index")) is int:
        # A stage with a seed of its own draws by the index.
        item = {**item, "index": item["index"] + seeding.seed}
    outputs = run_item(
        place.stage,
        private_copy(item),
        position=seeding.seed,
        seed=seeding.seed,
        modes=Modes(debug=debug),
        watcher=watch if seeding.ends else None,
        edge=place.edge,
    )
    return outputs[0] if isinstance(place.stage, Processor) else outputs


def result_of(place: Place, item: Any, seeding: Seeding = ORDINARY[0]) -> Any:
    """What a stage gives for an item that a property has made up; None if it refuses that item."""
    seed_generators(seeding.seed, seeding.seed, seeding.seed)
    try:
        return rerun(place, item, seeding)
    except Exception:
        return None


def error_of(place: Place, item: Any, seeding: Seeding) -> Exception | None:
    seed_generators(seeding.seed, seeding.seed, seeding.seed)
    try:
        rerun(place, item, seeding)
    except Exception as error:
        return error
    return None


class Visit(NamedTuple):
    """A stage that has run without fault, the first item that it got, and whether it drew random numbers."""

    place: Place
    item: Any
    is_random: bool

    def seedings(self) -> Iterator[Seeding]:
        yield from (*AT_ENDS, *ORDINARY) if self.is_random else ORDINARY[:1]

    def result(self, item: Any, seeding: Seeding = ORDINARY[0]) -> Any:
        return result_of(self.place, item, seeding)
