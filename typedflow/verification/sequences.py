"""Stages that run in turn on one sample, which count as one: one may flip an image and the next its mask."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from typedflow.core.kinds import Processor
from typedflow.schema.conditional import Conditional
from typedflow.schema.graph import Graph
from typedflow.verification.arrays import first_difference
from typedflow.verification.places import Place
from typedflow.verification.reruns import result_of
from typedflow.verification.seedings import AT_ENDS, ORDINARY, Seeding

_SEEDINGS = (ORDINARY[0], AT_ENDS[0], AT_ENDS[-1], *ORDINARY[1:6], *AT_ENDS[1:-1])
_MOST_OUTCOMES = 10


class StageSequence(NamedTuple):
    places: list[Place]
    # What its first stage got.
    item: Any
    is_random: bool

    def results(self, item: Any, seeding: Seeding) -> list[Any]:
        """The result of each stage, as far as there is one. Each stage gets other random numbers."""
        results = []
        for at, place in enumerate(self.places):
            item = result_of(place, item, seeding._replace(seed=seeding.seed + at * len(ORDINARY)))
            if not isinstance(place.stage, Processor):
                item = item[0] if item and isinstance(item, list) else None
            if item is None:
                break
            results.append(item)
        return results

    def outcomes(self) -> list[tuple[Seeding, list[Any]]]:
        """Seedings that give different results, with those results."""
        found: list[tuple[Seeding, list[Any]]] = []
        for seeding in _SEEDINGS if self.is_random else _SEEDINGS[:1]:
            results = self.results(self.item, seeding)
            if results and all(first_difference(results[-1], others[-1]) for _, others in found):
                found.append((seeding, results))
            if len(found) == _MOST_OUTCOMES:
                break
        return found


def sequences_in(
    root: Place, items: Mapping[Place, Any], random: Collection[Place]
) -> Iterator[StageSequence]:
    """The sequences of a pipeline, each from its first stage of the user's on."""
    for _, units in itertools.groupby(_units(root), key=bool):
        if places := [*itertools.dropwhile(lambda each: each not in items, filter(None, units))]:
            yield StageSequence(
                places, items[places[0]], any(each in random for unit in places for each in unit.walk())
            )


def _units(place: Place) -> Iterator[Place | None]:
    """The stages on single samples, with None wherever one does not feed the next."""
    if isinstance(place.contract, Graph):
        for child in place.children:
            yield from (None, *_units(child), None)
    elif place.children and not isinstance(place.contract, Conditional):
        yield from (unit for child in place.children for unit in _units(child))
    else:
        yield None if place.collates or any(each.is_model for each in place.walk()) else place
