"""One sample of a batch does not change the result of another, and neither does its place in the batch."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from typedflow.schema.axes import Axis
from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import Record
from typedflow.verification.arrays import (
    Numbers,
    along,
    array_like,
    arrays_by_path,
    declared_arrays,
    declared_axes,
    difference,
    is_float,
    is_integer,
    numbers_by_path,
    numbers_of,
    other_numbers,
    replaced,
    rounding_of,
    with_arrays,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.reruns import Visit
from typedflow.verification.seedings import ORDINARY, Seeding
from typedflow.verification.sizes import counts_samples, is_batch, joins_samples, spans_batch

# Joined rows are cut into so many parts, of which the first and the last lie in different samples.
_PARTS = 8
# So many samples, and so many draws, make it unlikely that two permutations agree by chance.
_SHUFFLED, _SHUFFLES = 8, 3
# A share that is an area is rounded to whole pixels.
_SHARE_TOLERANCE = 0.15
_ALONG_THE_BATCH = "Look for a statistic, a softmax or an attention that runs along the axis of the batch."
_BY_PLACE = "Look for an index, a slice or a repeat along the axis of the batch."


class _Samples(NamedTuple):
    """The axis of an array along which the samples stand: one entry for each, or their rows in turn."""

    axis: int
    are_joined: bool

    def part(self, array: Any, last: bool) -> tuple[Any, ...]:
        count = max(array.shape[self.axis] // _PARTS, 1) if self.are_joined else 1
        return along(self.axis, slice(-count, None) if last else slice(count))


def _samples_in_input(visit: Visit) -> dict[Path, _Samples]:
    place = visit.place
    if place.collates:
        return {}
    produced, takes = (
        _samples(visit, declared_axes(each, visit.item)) for each in (place.edge.produced, place.takes)
    )
    if not (produced or takes) and place.follows_collator:
        # An untyped collator has hidden the axes.
        arrays = {path: each for path, each in arrays_by_path(visit.item).items() if each.ndim}
        if len({len(each) for each in arrays.values()}) == 1:
            return dict.fromkeys(arrays, _Samples(0, False))
    return takes | produced


def _samples_in_output(visit: Visit, result: Any, count: int) -> dict[Path, _Samples]:
    declared = declared_axes(visit.place.edge.output, result)
    # An axis that the stage has a name of its own for is known by its size, if it is the first.
    unnamed = (
        path
        for path, each in arrays_by_path(result).items()
        if tuple(each.shape[:1]) == (count,) and count not in each.shape[1:]
        if path not in declared or (declared[path][0].name and visit.place.collates)
    )
    return dict.fromkeys(unnamed, _Samples(0, False)) | _samples(visit, declared)


def _samples(visit: Visit, axes: Mapping[Path, tuple[Axis, ...]]) -> dict[Path, _Samples]:
    is_collated = visit.place.collates or visit.place.follows_collator
    spans = {path: [at for at, axis in enumerate(each) if spans_batch(axis)] for path, each in axes.items()}
    only = {path: (at[0], axes[path][at[0]]) for path, at in spans.items() if len(at) == 1}
    if not (
        is_collated or any(joins_samples(axis) or counts_samples(axis, at) for at, axis in only.values())
    ):
        return {}
    return {path: _Samples(at, joins_samples(axis)) for path, (at, axis) in only.items()}


def _batch_size(visit: Visit) -> int:
    """The number of samples in the stage's input; 0 if nothing tells."""
    if visit.place.collates:
        return len(visit.item) if isinstance(visit.item, list) else 0
    arrays = arrays_by_path(visit.item)
    for path, declared in declared_arrays(visit.place.edge.produced, visit.item).items():
        if declared.index and is_batch(declared.index.axis):
            return int(arrays[path].max()) + 1
    counts = (arrays[path].shape[at] for path, (at, joined) in _samples_in_input(visit).items() if not joined)
    return next(counts, 0)


def mixed_samples(visit: Visit) -> Iterator[Breach]:
    # A random stage that mixes samples is an augmentation, such as mixup.
    if visit.is_random or (count := _batch_size(visit)) < 2:
        return
    batch = _Batch(visit, count)
    if text := batch.leak() or batch.place_dependence() or batch.company_dependence():
        yield Breach(visit.place, "mixed_samples", text)


class _Batch:
    """Each method changes the batch in one way, and describes what that does to results that should stay."""

    def __init__(self, visit: Visit, count: int) -> None:
        result = visit.result(visit.item)
        self._visit, self._count, self._usual = visit, count, arrays_by_path(result)
        self._inputs, self._outputs = _samples_in_input(visit), _samples_in_output(visit, result, count)
        self._can_be_cut = bool(self._inputs) and not any(each.are_joined for each in self._inputs.values())
        if self._can_be_cut:
            # Two losses are as many as the samples by chance, and stay two for one sample.
            declared = declared_axes(visit.place.edge.output, result)
            for path, each in arrays_by_path(visit.result(_picked(visit, slice(1)))).items():
                if path not in declared and tuple(each.shape[:1]) == (count,):
                    self._outputs.pop(path, None)

    def leak(self) -> str | None:
        for last in (True, False):
            other = numbers_by_path(self._visit.result(_with_other_sample(self._visit, last)))
            for path, samples in self._outputs.items():
                usual = self._usual[path]
                if path not in other or other[path].shape != usual.shape:
                    continue
                kept, varied = (samples.part(usual, end) for end in (not last, last))
                fault = self._difference(path, other[path][kept], kept)
                # A collator may put the samples in another order.
                is_moved = self._visit.place.collates and not _all_differ(
                    other[path], numbers_of(usual), samples, varied
                )
                if fault and not is_moved:
                    return f"lets one sample change the result of another: {fault}. {_ALONG_THE_BATCH}"
        return None

    def place_dependence(self) -> str | None:
        fault = self._for_samples(slice(None, None, -1)) or self._loss_in_other_order()
        return fault and f"treats a sample by its place in the batch: in another order, {fault}. {_BY_PLACE}"

    def company_dependence(self) -> str | None:
        faults = (self._for_samples(slice(at, at + 1)) for at in (0, self._count - 1))
        fault = next(filter(None, faults), None)
        return fault and f"gives a sample another result by itself than in a batch: {fault}. {_BY_PLACE}"

    def _for_samples(self, picked: slice) -> str | None:
        if not self._can_be_cut:
            return None
        other = numbers_by_path(self._visit.result(_picked(self._visit, picked)))
        for path, samples in self._outputs.items():
            # Whole numbers may well count the samples.
            is_compared = path in other and is_float(self._usual[path]) and not samples.are_joined
            if is_compared and (fault := self._difference(path, other[path], along(samples.axis, picked))):
                return fault
        return None

    def _loss_in_other_order(self) -> str | None:
        """A model's one number for the whole batch, if all that it gets can be put in another order."""
        visit = self._visit
        losses = [path for path, each in self._usual.items() if not each.ndim and is_float(each)]
        if not (losses and visit.place.is_model and self._can_be_cut and isinstance(visit.item, dict)):
            return None
        takes = visit.place.takes
        read = (
            takes.fields.keys() & visit.item.keys()
            if isinstance(takes, Record) and not takes.open
            else visit.item
        )
        declared = declared_arrays(visit.place.edge.produced, visit.item)
        if not all((key,) in self._inputs for key in read) or any(each.index for each in declared.values()):
            return None
        other = numbers_by_path(visit.result(_picked(visit, slice(None, None, -1))))
        faults = (self._difference(path, other[path], (...,)) for path in losses if path in other)
        return next(filter(None, faults), None)

    def _difference(self, path: Path, got: Numbers, part: tuple[Any, ...]) -> str | None:
        usual = self._usual[path]
        wanted = numbers_of(usual)
        slack = rounding_of(usual) * np.abs(wanted).max(initial=0)
        fault = got.shape == wanted[part].shape and difference(got, wanted[part], 0, slack)
        return f"{show_path(path)} comes out {fault}" if fault else None


def _picked(visit: Visit, picked: slice | list[int]) -> Any:
    """The batch of those samples."""
    inputs = _samples_in_input(visit)

    def pick(path: Path, array: Any) -> Any:
        return (
            array_like(array, numbers_of(array)[along(inputs[path].axis, picked)])
            if path in inputs
            else array
        )

    return with_arrays(visit.item, pick)


def _all_differ(other: Any, usual: Any, samples: _Samples, varied: tuple[Any, ...]) -> bool:
    if samples.are_joined:
        return not np.array_equal(other[varied], usual[varied])
    rows = np.moveaxis(other != usual, samples.axis, 0)
    return bool(rows.reshape(len(rows), -1).any(axis=1).all())


def _with_other_sample(visit: Visit, last: bool) -> Any:
    """The batch with other values in its first or last sample. Masks, lengths and indices stay."""
    place, inputs = visit.place, _samples_in_input(visit)
    declared = declared_arrays(place.takes, visit.item) | declared_arrays(place.edge.produced, visit.item)

    def change(path: Path, array: Any) -> Any:
        samples = inputs.get(path)
        is_index = path in declared and declared[path].index is not None
        if place.collates:
            is_varied = path[0] == (len(visit.item) - 1 if last else 0) and not is_index
            return array_like(array, other_numbers(array)) if is_varied and _is_content(array, 0) else array
        if samples is None or not _is_content(array, 1) or (samples.are_joined and not is_float(array)):
            return array
        numbers, part = numbers_of(array), samples.part(array, last)
        numbers[part] = other_numbers(array)[part]
        return array_like(array, numbers)

    return with_arrays(visit.item, change)


def _is_content(array: Any, batch_axes: int) -> bool:
    return is_float(array) or (is_integer(array) and array.ndim > batch_axes)


def unpaired_samples(visit: Visit) -> Iterator[Breach]:
    """A random stage may move or blend samples, and may blend only some keys, but takes no two keys apart."""
    inputs, count = _samples_in_input(visit), _batch_size(visit)
    if not visit.is_random or visit.place.is_model or not count or len(inputs) < 2:
        return
    if any(each != _Samples(0, False) for each in inputs.values()):
        return
    batch = _picked(visit, [at % count for at in range(_SHUFFLED)])
    for seeding in ORDINARY[:_SHUFFLES]:
        usual, reached = numbers_by_path(visit.result(batch, seeding)), {}
        for path, array in arrays_by_path(batch).items():
            if path not in inputs or path not in usual or usual[path].shape[:1] != (_SHUFFLED,):
                continue
            numbers = np.concatenate([other_numbers(array)[:1], numbers_of(array)[1:]])
            other = numbers_by_path(visit.result(replaced(batch, path, numbers), seeding))
            # A key that changes others, as a length or a label may, shows nothing of its own order.
            changed = [at for at in usual.keys() & other.keys() if difference(other[at], usual[at], 0)]
            if changed == [path] and other[path].shape == usual[path].shape:
                rows = (other[path] != usual[path]).reshape(_SHUFFLED, -1).any(axis=1)
                reached[path] = set(np.flatnonzero(rows))
        for (first, ours), (second, theirs) in itertools.combinations(reached.items(), 2):
            if not (ours <= theirs or theirs <= ours):
                keys = f"{show_path(first)} and {show_path(second)}"
                text = f"moves the samples of {keys} differently. Use one permutation for both."
                yield Breach(visit.place, "unpaired_rows", text)
                return


def unequal_blends(visit: Visit) -> Iterator[Breach]:
    """Where a random stage blends the samples of two keys, a sample has the same share in both."""
    inputs = _samples_in_input(visit)
    if (
        not visit.is_random
        or visit.place.is_model
        or any(each != _Samples(0, False) for each in inputs.values())
    ):
        return
    floats = [path for path, each in arrays_by_path(visit.item).items() if path in inputs and is_float(each)]
    for seeding in ORDINARY if len(floats) > 1 else ():
        blends = {path: shares for path in floats if (shares := _shares(visit, path, seeding)) is not None}
        for (first, ours), (second, theirs) in itertools.combinations(blends.items(), 2):
            at = np.abs(ours - theirs).argmax()
            if abs(ours[at] - theirs[at]) > _SHARE_TOLERANCE:
                text = (
                    f"blends the samples of two keys differently: one makes up {ours[at]:.0%} of "
                    f"{show_path(first)}, and {theirs[at]:.0%} of {show_path(second)}. Use the same weights."
                )
                yield Breach(visit.place, "unpaired_rows", text)
                return


def _shares(visit: Visit, path: Path, seeding: Seeding) -> Numbers | None:
    """The share of the first sample in each result; None unless the results are weighted sums of samples."""
    shape = arrays_by_path(visit.item)[path].shape
    first = np.zeros(shape)
    first[:1] = 1
    means = []
    for numbers in (first * 0, first, 1 - first, 2 + first * 0):
        result = numbers_by_path(visit.result(replaced(visit.item, path, numbers), seeding)).get(path)
        if result is None or not result.size or result.shape[:1] != shape[:1]:
            return None
        means.append(result.reshape(len(result), -1).mean(axis=1))
    own, others, twice = np.array(means[1:]) - means[0]
    is_sum = np.allclose(own + others, twice / 2, atol=1e-4) and (twice > 1e-2).all()
    return own / (own + others) if is_sum and (np.minimum(own, others) > 1e-3).any() else None


def reordered_keys(visit: Visit) -> Iterator[Breach]:
    """A collator that sorts samples by their lengths must sort all keys."""
    if visit.is_random or not visit.place.collates or not isinstance(visit.item, list):
        return
    for samples in (visit.item, visit.item[::-1]):
        usual = numbers_by_path(visit.result(samples))
        places: dict[int, Path] = {}
        for changed in _with_one_key_changed(samples[0]):
            for path, other in numbers_by_path(visit.result([changed, *samples[1:]])).items():
                if path in usual and other.shape == usual[path].shape and other.shape[:1] == (len(samples),):
                    rows = np.flatnonzero((other != usual[path]).reshape(len(samples), -1).any(axis=1))
                    places |= {int(rows[0]): path} if len(rows) == 1 else {}
        if len(set(places.values())) > 1:
            first, second, *_ = map(show_path, dict.fromkeys(places.values()))
            text = f"puts the samples of {first} and {second} in different orders. Sort all keys alike."
            yield Breach(visit.place, "unpaired_rows", text, is_fault=True)
            return


def _with_one_key_changed(sample: Any) -> Iterator[Any]:
    for path, array in arrays_by_path(sample).items():
        yield replaced(sample, path, other_numbers(array))
    for key, value in sample.items() if isinstance(sample, dict) else ():
        if type(value) in (int, float):
            yield {**sample, key: type(value)(not value)}
