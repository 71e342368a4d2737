"""The properties that need no more than one item of each stage."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from typedflow.verification.breaches import Breach
from typedflow.verification.places import Place
from typedflow.verification.properties.batches import mixed_samples, unequal_blends, unpaired_samples
from typedflow.verification.properties.indices import misled_indices
from typedflow.verification.properties.labels import blended_labels
from typedflow.verification.properties.overflow import overflows
from typedflow.verification.properties.padding import padding_under_masks
from typedflow.verification.properties.pairing import unpaired_rows
from typedflow.verification.properties.repeating import differs_by_seed, fixed_augmentation, unrepeatable
from typedflow.verification.properties.scaling import misscaled_pictures
from typedflow.verification.properties.turning import unturned_vectors
from typedflow.verification.reruns import Visit
from typedflow.verification.sequences import sequences_in
from typedflow.verification.trial import Trial


def visits_of(items: Mapping[Place, Any], random: Collection[Place]) -> list[Visit]:
    """The visits of the user's stages, in the order in which they ran."""
    visits = (Visit(place, item, place in random) for place, item in items.items() if place.is_users)
    return [
        each._replace(is_random=differs_by_seed(each)) if each.place.is_model else each for each in visits
    ]


def breaches_in(trial: Trial, root: Place, is_whole: bool, checks_overflow: bool = False) -> Iterator[Breach]:
    """`is_whole` says that no stage is left out which might put rows back in order."""
    for sequence in sequences_in(root, trial.items, trial.random):
        if is_whole:
            yield from unpaired_rows(sequence)
            yield from unturned_vectors(sequence)
            yield from misscaled_pictures(sequence)
        yield from blended_labels(sequence)
    for visit in visits_of(trial.items, trial.random):
        yield from (breaches := [*unrepeatable(visit)])
        if breaches:
            # The others compare one run with another.
            continue
        yield from fixed_augmentation(visit)
        yield from misled_indices(visit)
        yield from [*unpaired_samples(visit)] or unequal_blends(visit)
        yield from [*mixed_samples(visit)] or padding_under_masks(visit)
        yield from overflows(visit) if checks_overflow else ()
