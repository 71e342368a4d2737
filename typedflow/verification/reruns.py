"""Running one stage of a pipeline by itself, again and again."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.support.generators import seed_generators
from typedflow.verification.draws import AT_ENDS, ORDINARY, Draw, steer
from typedflow.verification.places import Place


def rerun(place: Place, item: Any, draw: Draw, debug: bool = False) -> Any:
    """The stage by itself, on a copy."""

    def watch(call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        if any(each.stage is node.stage and each.line for each in place.walk()):
            steer(call, draw)
        return run()

    if isinstance(item, dict) and type(item.get("index")) is int:
        # A stage with a seed of its own draws by the index.
        item = {**item, "index": item["index"] + draw.seed}
    outputs = run_item(
        place.stage,
        private_copy(item),
        position=draw.seed,
        seed=draw.seed,
        modes=Modes(debug=debug),
        watcher=watch if draw.ends else None,
        edge=place.edge,
    )
    return outputs[0] if isinstance(place.stage, Processor) else outputs


class Visit(NamedTuple):
    """A stage that has run without fault, the first item that it got, and whether it drew random numbers."""

    place: Place
    item: Any
    is_random: bool

    def draws(self) -> Iterator[Draw]:
        yield from (*AT_ENDS, *ORDINARY) if self.is_random else ORDINARY[:1]

    def result(self, item: Any, draw: Draw = ORDINARY[0]) -> Any:
        """For an item that a property has made up, which the stage may refuse: then it is None."""
        seed_generators(draw.seed, draw.seed, draw.seed)
        try:
            return rerun(self.place, item, draw)
        except Exception:
            return None

    def error(self, draw: Draw) -> Exception | None:
        seed_generators(draw.seed, draw.seed, draw.seed)
        try:
            rerun(self.place, self.item, draw)
        except Exception as error:
            return error
        return None
