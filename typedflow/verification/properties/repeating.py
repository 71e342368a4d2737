"""The same item and the same seed give the same result, and a model in evaluation mode needs no seed."""

from collections.abc import Iterator

from typedflow.core.runtime.copies import private_copy
from typedflow.core.tape import augments
from typedflow.schema.messages import show_path
from typedflow.support.nested import map_nested
from typedflow.verification.arrays import array_like, first_difference, is_float, other_numbers, with_arrays
from typedflow.verification.breaches import Breach
from typedflow.verification.reruns import Visit
from typedflow.verification.seedings import ORDINARY

# Threads may add in another order.
_ROUNDING = 1e-5


def differs_by_seed(visit: Visit) -> bool:
    first, second = (visit.result(visit.item, seeding) for seeding in ORDINARY[:2])
    return first_difference(first, second, _ROUNDING) is not None


def unrepeatable(visit: Visit) -> Iterator[Breach]:
    place = visit.place
    first, second = (visit.result(visit.item, ORDINARY[at * place.is_model]) for at in range(2))
    if (found := first_difference(first, second, _ROUNDING)) is None:
        yield from () if place.is_model else _remembering(visit)
    elif place.is_model:
        text = (
            f"is not deterministic in evaluation mode: on the same input, {show_path(found[0])} comes out "
            f"{found[1]}. Look for dropout that ignores self.training, or for a layer that is not registered."
        )
        yield Breach(place, "randomness", text)
    else:
        text = (
            f"gives another result for the same item and seed: {show_path(found[0])} comes out {found[1]}. "
            "Keep nothing between calls, and draw from self.rng()."
        )
        yield Breach(place, "randomness", text)


def fixed_augmentation(visit: Visit) -> Iterator[Breach]:
    """A stage with `augments = True` changes a sample in another way in each epoch."""
    if visit.is_random or not augments(visit.place.stage) or not isinstance(visit.item, dict):
        return
    first, *later = (visit.result({**visit.item, "epoch": epoch}) for epoch in range(len(ORDINARY)))
    if first_difference(first, visit.item) and not any(first_difference(first, each) for each in later):
        text = "augments, but changes a sample in the same way in every epoch. Draw from self.rng()."
        yield Breach(visit.place, "randomness", text)


def _remembering(visit: Visit) -> Iterator[Breach]:
    """One call leaves nothing behind that changes another."""
    place = visit.place
    other = with_arrays(
        visit.item, lambda _, each: array_like(each, other_numbers(each)) if is_float(each) else each
    )
    # A stage may well keep what it has worked out for the sample of an index or a name.
    other = map_nested(other, lambda each: type(each) is int, lambda each: each + len(ORDINARY))
    other = map_nested(other, lambda each: type(each) is str, lambda each: f"{each}_2")
    earlier = visit.result(visit.item)
    kept = with_arrays(earlier, lambda _, each: private_copy(each))
    later = visit.result(other)
    if found := first_difference(earlier, kept):
        text = f"changes {show_path(found[0])} of an earlier result in its next call. Return new arrays."
        yield Breach(place, "memory", text)
    elif place.unused and (
        found := first_difference(later, visit._replace(place=place.unused).result(other))
    ):
        text = (
            f"keeps something of earlier items: after others, {show_path(found[0])} comes out {found[1]}. "
            "Each worker would keep its own. Work it out beforehand, and give it to the constructor."
        )
        yield Breach(place, "memory", text)
