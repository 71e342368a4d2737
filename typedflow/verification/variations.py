"""What real data brings beyond the usual example: a batch of one, ragged samples, and edge values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from typedflow.schema.contracts import Gathers
from typedflow.schema.effects import Pads, PadsWithMask
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.nodes import Array
from typedflow.verification.arrays import arrays_in, numbers_in
from typedflow.verification.attempts import Attempt
from typedflow.verification.breaches import Breach
from typedflow.verification.draws import AT_ENDS
from typedflow.verification.examples import Values, parts_of
from typedflow.verification.failures import Failure, FaultKind
from typedflow.verification.intents import Intent
from typedflow.verification.places import Place
from typedflow.verification.properties.batches import mixed_samples, reordered_keys
from typedflow.verification.properties.overflow import overflows
from typedflow.verification.properties.padding import blind_masks, padding_in_batches
from typedflow.verification.properties.reshapes import scrambles
from typedflow.verification.properties.survey import visits_of
from typedflow.verification.replays import needs_other_form
from typedflow.verification.reruns import Visit
from typedflow.verification.sizes import MOST_CHANNELS, fixed_sizes, without_batch, written


class Variations:
    """Only a stage that has passed in the usual attempt is judged. Models are in evaluation mode."""

    def __init__(self, usual: Attempt, doubted: Iterable[Place]) -> None:
        """The `doubted` stages mix samples or are not repeatable, so their results cannot be compared."""
        self._usual, self._doubted = usual, set(doubted)
        self._rows = {
            name: size for name, size in without_batch(usual.sizes.used).items() if size > MOST_CHANNELS
        }
        self._has_users = any(place.is_users for place in usual.trial.reached)
        # It leaves out a model that has other outputs, or fails, in evaluation mode.
        self._control = (usual.varied() if self._has_users else None) or usual
        self._resized: list[Attempt] = []

    def breaches(self) -> Iterator[Breach]:
        yield from self._batch_of_one()
        yield from self._ragged_samples()
        if self._has_users:
            yield from self._other_sizes()
            yield from scrambles(self._control.trial, [each.trial for each in self._resized])
            yield from self._exact_fits()
            yield from self._rare_draws()
            yield from self._constant_fields()
            yield from self._ends_of_ranges()

    def _failure_in(self, attempt: Attempt | None) -> Failure | None:
        failure = attempt.failure if attempt else None
        is_new = failure and self._usual.passes(failure.place) and self._control.passes(failure.place)
        return failure if is_new else None

    def _resize(self, sizes: Mapping[str, int]) -> Attempt | None:
        if attempt := self._usual.varied(resized=sizes):
            self._resized.append(attempt)
        return attempt

    def _batch_of_one(self) -> Iterator[Breach]:
        used = self._usual.sizes.used
        batch = {name: 1 for name, size in used.items() if name not in without_batch(used) and size > 1}
        failure = self._failure_in(self._resize(batch) if batch else None)
        if failure and not failure.place.intends("mixed_samples"):
            # A stage that checks the size of its batch, or takes a statistic of it, knows of the limit.
            is_meant = failure.kind is FaultKind.NONFINITE or (
                failure.kind is FaultKind.CRASH and isinstance(failure.error, AssertionError | ValueError)
            )
            text = "fails on a batch of one sample, which may be the last of an epoch."
            yield _breach(failure, text, is_fault=not is_meant)

    def _ragged_samples(self) -> Iterator[Breach]:
        if not self._usual.bench.place.collates or self._usual.sizes.batch < 2:
            return
        refusals: list[Breach] = []
        is_taken = False
        for name, size in self._rows.items():
            shorter = {name: size - max(size // 32 * 8, size // 4 if size < 32 else 0, 1)}
            ragged = self._ragged(shorter)
            if ragged is None:
                continue
            if (failure := self._failure_in(ragged)) is None:
                is_taken = is_taken or ragged.failure is None
                yield from self._padding(ragged, shorter)
                # Among points around the origin, a padding of zeros changes no maximum.
                if self._has_users and (positive := ragged.varied(values=Values.MILD)):
                    yield from self._padding(positive, shorter)
                continue
            even = self._usual.varied(resized=shorter, values=ragged.recipe.values)
            if even is None or not even.passes(failure.place):
                continue
            text = f"fails on samples that differ in {name}, as with {written(shorter)} beside {name}={size}."
            if (
                not failure.place.collates
                or failure.kind is not FaultKind.CRASH
                or _is_padded_beside(failure)
            ):
                yield _breach(failure, text, is_fault=failure.kind is not FaultKind.NONFINITE)
            elif failure.place.is_users and not _only_stacks(failure):
                refusals.append(_breach(failure, text))
        # An axis that a collator refuses may be one that all samples share, such as a width.
        yield from () if is_taken else refusals[:1]

    def _ragged(self, shorter: Mapping[str, int]) -> Attempt | None:
        """Where 0 is the padding, no sample should hold it; where 1 is, some values should be others."""
        usual = self._usual
        if usual.recipe.values is Values.USUAL:
            ragged = usual.varied(first_resized=shorter, values=Values.NO_ZEROS)
            if ragged and not ragged.failure:
                return ragged
        return usual.varied(first_resized=shorter)

    def _padding(self, ragged: Attempt, shorter: Mapping[str, int]) -> Iterator[Breach]:
        if not self._has_users:
            return
        visits = self._visits(ragged)
        for visit in visits:
            yield from reordered_keys(visit)
            yield from blind_masks(visit)
            # A mask shows whose it is only where the masks differ.
            if visit.place not in self._doubted and (breaches := [*mixed_samples(visit)]):
                self._doubted.add(visit.place)
                yield from breaches
        visits = [each for each in visits if each.place not in self._doubted]
        short, long = (
            ragged.varied(resized={**sizes, "batch": 1}, first_resized={}) for sizes in (shorter, {})
        )
        if visits and short and long:
            count = self._usual.sizes.batch
            for breach in padding_in_batches(visits, count, short.trial.items, long.trial.items):
                self._doubted |= {each.place for each in visits}
                yield breach

    def _other_sizes(self) -> Iterator[Breach]:
        """Guesses are round, unlike real sizes. A crash is not judged: it says that a size is needed."""
        guessed = {name: size for name, size in self._rows.items() if name in self._usual.sizes.guessed}
        odd = {name: size + 1 for name, size in guessed.items()}
        failure = self._failure_in(self._resize(odd) if odd else None)
        # A model that halves and doubles its sizes needs round ones.
        if failure and failure.kind is FaultKind.BROKEN_PROMISE and not failure.place.is_model:
            yield _breach(failure, f"breaks its promise at the odd sizes {written(odd)}.")
        if self._control.trial.witness.reshapes and self._rows:
            self._resize(
                {name: size * 2 if name in guessed else size // 2 for name, size in self._rows.items()}
            )
        for name in guessed:
            failure = self._failure_in(self._usual.varied(resized={name: 1}))
            if not (failure and failure.kind is FaultKind.BROKEN_PROMISE and failure.misfits_in_size):
                continue
            # A crop fails on any short input, and a squeeze on this one only.
            others = (self._usual.varied(resized={name: size}) for size in (2, 3))
            if all(each and each.passes(failure.place) for each in others):
                yield _breach(failure, f"breaks its promise with {name}=1.", is_fault=True)

    def _exact_fits(self) -> Iterator[Breach]:
        """A random crop has one place left on an input of its own size."""
        for place in (each for each in self._usual.trial.items if each in self._usual.trial.random):
            promised = fixed_sizes([place.edge.output]) - fixed_sizes([place.edge.produced])
            size = max(promised, default=0)
            if size <= MOST_CHANNELS or not self._rows:
                continue
            exact, larger = (dict.fromkeys(self._rows, size + more) for more in (0, 1))
            failure = self._failure_in(self._usual.varied(resized=exact))
            if failure and failure.place is place and failure.kind is FaultKind.CRASH:
                other = self._usual.varied(resized=larger)
                if other and other.passes(place):
                    yield _breach(
                        failure, f"fails on an input of just the size that it gives, {written(exact)}."
                    )

    def _rare_draws(self) -> Iterator[Breach]:
        """A random stage has run with these by itself. Now its results reach the later stages."""
        for draw in (AT_ENDS[0], AT_ENDS[-1]) if self._usual.trial.random else ():
            failure = self._failure_in(self._usual.varied(draw=draw))
            if failure and failure.place not in self._usual.trial.random:
                is_fault = failure.code == "typedflow-dtype" or bool(
                    failure.operation and needs_other_form(failure.operation)
                )
                yield _breach(failure, "fails after a rare draw of an earlier stage.", is_fault)

    def _constant_fields(self) -> Iterator[Breach]:
        if self._usual.recipe.values is not Values.USUAL:
            return
        failure = self._failure_in(self._usual.varied(values=Values.CONSTANT))
        if failure and failure.kind is FaultKind.NONFINITE:
            yield _breach(failure, "gives NaN or infinity for a constant field, or for points in a plane.")
            return
        failure = self._failure_in(self._usual.varied(values=Values.BLANK))
        if failure and failure.kind is FaultKind.NONFINITE and not failure.place.is_model:
            # Infinity comes of dividing by a field that is never 0, and NaN of scaling one by itself.
            result = Visit(failure.place, failure.item, False).result(failure.item)
            if any(np.isnan(each).any() for each in numbers_in(result).values()):
                yield _breach(failure, "gives NaN for a picture that is 0 throughout.")

    def _ends_of_ranges(self) -> Iterator[Breach]:
        wrapping: set[Place] = set()
        for values, most_bits in [(Values.ENDS, 32), *[(Values.WIDE, 16)] * self._has_wide_integers]:
            attempt = self._usual.varied(values=values)
            for visit in self._visits(attempt) if attempt else ():
                for breach in () if visit.place in wrapping else overflows(visit, most_bits):
                    wrapping.add(visit.place)
                    yield breach

    @property
    def _has_wide_integers(self) -> bool:
        arrays = (each for each in parts_of(self._usual.bench.schema) if isinstance(each, Array))
        return any(each.dtypes and each.dtypes & {"int32", "int64"} and not each.index for each in arrays)

    def _visits(self, attempt: Attempt) -> list[Visit]:
        return visits_of(attempt.trial.items, self._usual.trial.random)


def _breach(failure: Failure, text: str, is_fault: bool = False, intent: Intent = "limited_input") -> Breach:
    return Breach(failure.place, intent, text, is_fault, failure.line, str(failure))


def _only_stacks(failure: Failure) -> bool:
    """Whether a collator fails in joining arrays as they came, which says that it counts on equal sizes."""
    if failure.operation is None:
        return isinstance(failure.error, AssertionError | ValueError)
    came = {tuple(array.shape) for array in arrays_in(failure.item).values()}
    joins = failure.operation.name in ("stack", "cat", "concatenate")
    return joins and all(_is_from(each, came) for each in failure.operation.operands)


def _is_from(array: Any, shapes: set[tuple[int, ...]]) -> bool:
    return any(sorted(array.shape) in (sorted(shape), sorted((1, *shape))) for shape in shapes)


def _is_padded_beside(failure: Failure) -> bool:
    """Whether another collator pads the very axis on which this one fails."""
    parent: Place | None = failure.place.parent
    others = [each for each in (parent.children if parent else ()) if each is not failure.place]
    for contract in (each.contract for each in others):
        for effect in contract.effects if isinstance(contract, Gathers) else ():
            keys = key_tuple(effect.items) if isinstance(effect, PadsWithMask) else ()
            for key in (effect.position,) if isinstance(effect, Pads) else keys:
                if len({len(sample[key]) for sample in failure.item}) > 1:
                    return True
    return False
