"""What real data brings beyond the usual example: a batch of one, ragged samples, and edge values."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from typedflow.schema.axes import BATCH
from typedflow.schema.contracts import Gathers
from typedflow.schema.effects import Pads, PadsWithMask
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.nodes import Array, axes_in
from typedflow.verification.arrays import (
    array_like,
    declared_arrays,
    declared_axes,
    first_difference,
    numbers_by_path,
    numbers_of,
    other_numbers,
    shapes_by_path,
    with_arrays,
)
from typedflow.verification.attempts import Attempt
from typedflow.verification.breaches import Breach
from typedflow.verification.examples import ValueKind
from typedflow.verification.failures import FaultKind, StageFailure
from typedflow.verification.inquiry import UNEQUAL, differs_by_sample
from typedflow.verification.operand_probes import needs_other_form, shapes_clash
from typedflow.verification.places import Place
from typedflow.verification.properties.batches import mixed_samples, reordered_keys
from typedflow.verification.properties.overflow import WIDTHS, overflows
from typedflow.verification.properties.padding import blind_masks, padding_in_batches
from typedflow.verification.properties.scrambling import scrambles
from typedflow.verification.properties.single_item import visits_of
from typedflow.verification.reruns import Visit, result_of
from typedflow.verification.schema_parts import parts_of
from typedflow.verification.seedings import AT_ENDS
from typedflow.verification.sizes import (
    MOST_CHANNELS,
    Sizes,
    counts_samples,
    fixed_sizes,
    show_sizes,
    without_batch,
)

_MORE_SAMPLES = 7
# A larger input would take too long to try.
_LONGEST, _MOST_VALUES = 2048, 2**17


class Variations:
    """Only a stage that has passed in the usual attempt is judged. Models are in evaluation mode."""

    def __init__(self, usual: Attempt, doubted: Iterable[Place]) -> None:
        """The `doubted` stages mix samples or are not repeatable, so their results cannot be compared."""
        self._usual, self._doubted = usual, set(doubted)
        self._rows = {
            name: size for name, size in without_batch(usual.sizes.used).items() if size > MOST_CHANNELS
        }
        self._has_users = any(place.is_users for place in usual.trial.reached)
        # It leaves out the stages that fail in evaluation mode, where a model may have other outputs.
        self._control = (usual.varied() if self._has_users else None) or usual
        self._resized: list[Attempt] = []

    def breaches(self) -> Iterator[Breach]:
        yield from self._batch_of_one()
        yield from self._ragged_samples()
        yield from self._more_samples()
        if self._has_users:
            yield from self._batches_of_a_width()
            yield from self._other_sizes()
            yield from scrambles(self._control.trial, [each.trial for each in self._resized])
            yield from self._promised_sizes()
            yield from self._long_axes()
            yield from self._unused_rows()
            yield from self._rare_draws()
            yield from self._one_sided_values()
            yield from self._constant_fields()
            yield from self._ends_of_ranges()

    def _failure_in(self, attempt: Attempt | None) -> StageFailure | None:
        failure = attempt.failure if attempt else None
        is_new = failure and self._usual.passes(failure.place) and self._control.passes(failure.place)
        return failure if is_new else None

    def _resize(self, sizes: Mapping[str, int]) -> Attempt | None:
        if attempt := self._usual.varied(resized=sizes):
            self._resized.append(attempt)
        return attempt

    @property
    def _arrays(self) -> list[Array]:
        return [each for each in parts_of(self._usual.subject.schema) if isinstance(each, Array)]

    def _batch_of(self, count: int) -> dict[str, int]:
        shapes = (each.shape or () for each in self._arrays)
        names = {axis.name for shape in shapes for at, axis in enumerate(shape) if counts_samples(axis, at)}
        return {name: count for name in (BATCH.name, *names) if self._usual.sizes.used.get(name, 1) > 1}

    def _batch_of_one(self) -> Iterator[Breach]:
        batch = self._batch_of(1)
        single = self._resize(batch) if batch else None
        failure = self._failure_in(single)
        if single and failure and not failure.place.intends("mixed_samples"):
            # Right code may need other samples, as its negatives, but it loses no axis without them.
            loses_axis = bool(single.trial.witness.squeezes - self._control.trial.witness.squeezes)
            breaks_type = failure.kind in (FaultKind.BROKEN_PROMISE, FaultKind.REFUSED_INPUT)
            text = "fails on a batch of one sample, which may be the last of an epoch."
            yield Breach.of(failure, text, breaks_type or (loses_axis and failure.kind is FaultKind.CRASH))

    def _batches_of_a_width(self) -> Iterator[Breach]:
        """Code that finds an axis by its size takes the wrong one when two are equal."""
        for width in sorted(self._usual.subject.fixed.intersection(range(2, MOST_CHANNELS + 1))):
            attempt = self._usual.varied(resized=batch) if (batch := self._batch_of(width)) else None
            for visit in self._visits(attempt) if attempt else ():
                for breach in () if visit.place in self._doubted else mixed_samples(visit):
                    self._doubted.add(visit.place)
                    yield breach._replace(text=f"in a batch of {width}, {breach.text}")

    def _more_samples(self) -> Iterator[Breach]:
        """Where values decide how many rows a stage keeps, two samples may keep equally many by chance."""
        usual = self._usual
        if not (usual.subject.place.collates and 1 < usual.sizes.batch < _MORE_SAMPLES):
            return
        if any(each.collates and each.may_follow_filter for each in usual.trial.reached):
            failure = self._failure_in(usual.varied(resized={BATCH.name: _MORE_SAMPLES}))
            if failure and differs_by_sample(failure):
                yield Breach.of(failure, f"fails on a batch of {_MORE_SAMPLES}. {UNEQUAL}", is_fault=True)

    def _ragged_samples(self) -> Iterator[Breach]:
        if not self._usual.subject.place.collates or self._usual.sizes.batch < 2:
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
                if self._has_users and (positive := ragged.varied(values=ValueKind.MILD)):
                    yield from self._padding(positive, shorter)
                continue
            even = self._usual.varied(resized=shorter, values=ragged.recipe.values)
            if even is None or not even.passes(failure.place):
                continue
            text = (
                f"fails on samples that differ in {name}, as with {show_sizes(shorter)} beside {name}={size}."
            )
            if (
                not failure.place.collates
                or failure.kind is not FaultKind.CRASH
                or _is_padded_beside(failure)
            ):
                yield Breach.of(failure, text, is_fault=failure.kind is not FaultKind.NONFINITE)
            elif failure.place.is_users and not _only_stacks(failure):
                refusals.append(Breach.of(failure, text))
        # An axis that a collator refuses may be one that all samples share, such as a width.
        yield from () if is_taken else refusals[:1]

    def _ragged(self, shorter: Mapping[str, int]) -> Attempt | None:
        """A batch whose first sample is shorter. If the stages allow, no value is 0, as padding often is."""
        usual = self._usual
        if usual.recipe.values is ValueKind.USUAL:
            ragged = usual.varied(first_resized=shorter, values=ValueKind.NO_ZEROS)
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
            ragged.varied(resized={**sizes, BATCH.name: 1}, first_resized={}) for sizes in (shorter, {})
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
            yield Breach.of(failure, f"breaks its promise at the odd sizes {show_sizes(odd)}.")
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
                yield Breach.of(failure, f"breaks its promise with {name}=1.", is_fault=True)

    def _promised_sizes(self) -> Iterator[Breach]:
        """A stage that brings axes to a size takes an input that already has it."""
        for place in (each for each in self._usual.trial.items if each.is_users and not each.is_model):
            size = max(fixed_sizes([place.edge.output]) - fixed_sizes([place.edge.produced]), default=0)
            kept = {axis.name for axis in axes_in(place.edge.output)}
            names = [name for name in self._rows if name not in kept]
            if size <= MOST_CHANNELS or not names:
                continue
            exact, larger = (dict.fromkeys(names, size + more) for more in (0, 1))
            failure = self._failure_in(self._usual.varied(resized=exact))
            if failure and failure.place is place and failure.kind is FaultKind.CRASH:
                other = self._usual.varied(resized=larger)
                if other and other.passes(place) and not _reads_last(other, place, size + 1):
                    text = f"fails on an input of just the size that it gives, {show_sizes(exact)}."
                    yield Breach.of(failure, text)

    def _lengthened(self, more: int = 0) -> Iterator[dict[str, int]]:
        """Each guessed axis in turn, beyond the numbers that the stages hold or slice by."""
        stages = (each for each in self._control.trial.items if each.is_users and not each.is_model)
        held = {each for place in stages for each in place.objects_in_reach() if type(each) is int}
        limit = max(
            (each for each in held | self._control.trial.witness.bounds if each <= _LONGEST), default=0
        )
        # An axis that is only indexed, such as a vocabulary, is never cut.
        carried = {axis.name for each in self._arrays for axis in each.shape or ()}
        for name in (each for each in self._rows if each in carried & self._usual.sizes.guessed.keys()):
            longer = {name: max(limit // 32 * 32 + 64, 3 * self._rows[name]) + more}
            sizes = Sizes(self._usual.sizes.used | longer)
            if all(math.prod(sizes.shape(each)) <= _MOST_VALUES for each in self._arrays):
                yield longer

    def _long_axes(self) -> Iterator[Breach]:
        """Inputs that a stage has to truncate. Code that does not truncate may rightly crash on them."""
        for long, longer in zip(self._lengthened(), self._lengthened(32), strict=False):
            if (failure := self._failure_in(self._usual.varied(resized=long))) is None:
                continue
            text = f"fails on a long input, with {show_sizes(long)}."
            if failure.kind is FaultKind.BROKEN_PROMISE:
                yield Breach.of(failure, text, is_fault=not failure.place.is_model)
            elif failure.kind is FaultKind.NONFINITE or (failure.operation and failure.place.is_model):
                again = self._failure_in(self._usual.varied(resized=longer))
                if again and failure.is_like(again) and _have_equal_shapes(failure, again):
                    yield Breach.of(failure, f"{text} Look at what its truncation leaves.")

    def _unused_rows(self) -> Iterator[Breach]:
        """Indices that leave the last rows unused, for code that counts the rows by the largest index."""
        if self._usual.recipe.values is ValueKind.USUAL and any(each.index for each in self._arrays):
            failure = self._failure_in(self._usual.varied(values=ValueKind.LOW_INDICES))
            if failure and (
                failure.misfits_in_size or (failure.operation and shapes_clash(failure.operation))
            ):
                yield Breach.of(failure, "fails when no index points to the last rows.", is_fault=True)

    def _one_sided_values(self) -> Iterator[Breach]:
        """On only tiny or only large values, a threshold picks all rows or none. Sizes are not judged."""
        for values in (ValueKind.NEAR_ZERO, ValueKind.LARGE):
            failure = self._failure_in(self._usual.varied(values=values, runs_models=False))
            if failure and failure.kind is FaultKind.BROKEN_PROMISE and _has_other_form(failure):
                text = "breaks its promise when all values lie on one side of a threshold."
                yield Breach.of(failure, text, is_fault=True)
                return

    def _rare_draws(self) -> Iterator[Breach]:
        """A random stage has met its rare branches by itself. Here their results reach the later stages."""
        for seeding in (AT_ENDS[0], AT_ENDS[-1]) if self._usual.trial.random else ():
            failure = self._failure_in(self._usual.varied(seeding=seeding))
            if failure and failure.place not in self._usual.trial.random:
                is_fault = failure.code == "typedflow-dtype" or bool(
                    failure.operation and needs_other_form(failure.operation)
                )
                yield Breach.of(failure, "fails after a rare draw of an earlier stage.", is_fault)

    def _constant_fields(self) -> Iterator[Breach]:
        if self._usual.recipe.values is not ValueKind.USUAL:
            return
        failure = self._failure_in(self._usual.varied(values=ValueKind.CONSTANT))
        if failure and failure.kind is FaultKind.NONFINITE:
            yield Breach.of(failure, "gives NaN or infinity for a constant field, or for points in a plane.")
            return
        failure = self._failure_in(self._usual.varied(values=ValueKind.BLANK))
        if failure and failure.kind is FaultKind.NONFINITE and not failure.place.is_model:
            # Infinity comes of dividing by a field that is never 0, and NaN of scaling one by itself.
            result = result_of(failure.place, failure.item)
            if any(np.isnan(each).any() for each in numbers_by_path(result).values()):
                yield Breach.of(failure, "gives NaN for a picture that is 0 throughout.")

    def _ends_of_ranges(self) -> Iterator[Breach]:
        wrapping: set[Place] = set()
        # Ids are narrowed to 16 bits by a misjudgement, and to 8 only where they are known to be few.
        for values, widths in [
            (ValueKind.ENDS, WIDTHS),
            *[(ValueKind.WIDE, (16,))] * self._has_wide_integers,
        ]:
            attempt = self._usual.varied(values=values, runs_models=values is not ValueKind.WIDE)
            for visit in self._visits(attempt) if attempt else ():
                for breach in () if visit.place in wrapping else overflows(visit, widths):
                    wrapping.add(visit.place)
                    yield breach

    @property
    def _has_wide_integers(self) -> bool:
        return any(
            each.dtypes and each.dtypes & {"int32", "int64"} and not each.index for each in self._arrays
        )

    def _visits(self, attempt: Attempt) -> list[Visit]:
        return visits_of(attempt.trial.items, self._usual.trial.random)


def _has_other_form(failure: StageFailure) -> bool:
    """Whether a result has another dtype or number of axes than is promised."""
    promised, result = failure.place.edge.output, result_of(failure.place, failure.item)
    shaped = {path for path, each in declared_arrays(promised, result).items() if each.shape is not None}
    return failure.code == "typedflow-dtype" or bool(shaped - declared_axes(promised, result).keys())


def _have_equal_shapes(first: StageFailure, second: StageFailure) -> bool:
    return [*shapes_by_path(first.item).values()] == [*shapes_by_path(second.item).values()]


def _reads_last(attempt: Attempt, place: Place, length: int) -> bool:
    """Whether a stage needs the last entry of axes of that length, as a window with its next token does."""

    def changed(_: object, array: Any) -> Any:
        numbers = numbers_of(array)
        last = tuple(-1 if size == length else slice(None) for size in array.shape)
        if length in array.shape:
            numbers[last] = other_numbers(array)[last]
        return array_like(array, numbers)

    item = attempt.trial.items.get(place)
    other = with_arrays(item, changed)
    return any(
        first_difference(result_of(place, item, seeding), result_of(place, other, seeding))
        for seeding in (AT_ENDS[0], AT_ENDS[-1])
    )


def _only_stacks(failure: StageFailure) -> bool:
    """Whether a collator fails in joining arrays as they came, which says that it counts on equal sizes."""
    if failure.operation is None:
        return isinstance(failure.error, AssertionError | ValueError)
    came = set(shapes_by_path(failure.item).values())
    operands = failure.operation.operands
    return len(operands) > 1 and all(_is_from(each, came) for each in operands)


def _is_from(array: Any, shapes: set[tuple[int, ...]]) -> bool:
    return any(sorted(array.shape) in (sorted(shape), sorted((1, *shape))) for shape in shapes)


def _is_padded_beside(failure: StageFailure) -> bool:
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
