"""One sample of a batch does not change the result of another, and neither does its place in the batch."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from typedflow.schema.axes import Axis
from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import (
    along,
    arrays_in,
    declared_arrays,
    declared_axes,
    difference,
    is_float,
    is_integer,
    like,
    map_arrays,
    numbers_in,
    numbers_of,
    other_numbers,
    replaced,
    rounding_of,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.reruns import Visit
from typedflow.verification.sizes import is_batch, joins_samples, spans_batch

# Joined rows are cut into so many parts, of which the first and the last lie in different samples.
_PARTS = 8


class Samples(NamedTuple):
    """The axis of an array along which the samples stand: one entry for each, or their rows in turn."""

    axis: int
    are_joined: bool

    def part(self, array: Any, last: bool) -> tuple[Any, ...]:
        count = max(array.shape[self.axis] // _PARTS, 1) if self.are_joined else 1
        return along(self.axis, slice(-count, None) if last else slice(count))


def samples_in_input(visit: Visit) -> dict[Path, Samples]:
    place = visit.place
    if place.collates:
        return {}
    produced, takes = (
        _samples(declared_axes(each, visit.item)) for each in (place.edge.produced, place.takes)
    )
    if not (produced or takes) and getattr(place.edge.produced, "collated", False):
        # An untyped collator has hidden the axes.
        arrays = {path: each for path, each in arrays_in(visit.item).items() if each.ndim}
        if len({len(each) for each in arrays.values()}) == 1:
            return dict.fromkeys(arrays, Samples(0, False))
    return takes | produced


def samples_in_output(visit: Visit, result: Any, count: int) -> dict[Path, Samples]:
    declared = declared_axes(visit.place.edge.output, result)
    # An axis that the stage has a name of its own for is known by its size, if it is the first.
    unnamed = (
        path
        for path, each in arrays_in(result).items()
        if tuple(each.shape[:1]) == (count,) and count not in each.shape[1:]
        if path not in declared or (declared[path][0].name and visit.place.collates)
    )
    return dict.fromkeys(unnamed, Samples(0, False)) | _samples(declared)


def _samples(axes: Mapping[Path, tuple[Axis, ...]]) -> dict[Path, Samples]:
    spans = {path: [at for at, axis in enumerate(each) if spans_batch(axis)] for path, each in axes.items()}
    return {
        path: Samples(at[0], joins_samples(axes[path][at[0]])) for path, at in spans.items() if len(at) == 1
    }


def batch_size(visit: Visit) -> int:
    """0 if nothing tells."""
    if visit.place.collates:
        return len(visit.item) if isinstance(visit.item, list) else 0
    arrays = arrays_in(visit.item)
    for path, declared in declared_arrays(visit.place.edge.produced, visit.item).items():
        if declared.index and is_batch(declared.index.axis):
            return int(arrays[path].max()) + 1
    counts = (arrays[path].shape[at] for path, (at, joined) in samples_in_input(visit).items() if not joined)
    return next(counts, 0)


def mixed_samples(visit: Visit) -> Iterator[Breach]:
    # A random stage that mixes samples is an augmentation, such as mixup.
    if visit.is_random or (count := batch_size(visit)) < 2:
        return
    result = visit.result(visit.item)
    outputs, usual = samples_in_output(visit, result, count), arrays_in(result)

    def change(other: Any, path: Path, ours: Any, theirs: Any) -> str | None:
        if path not in other or other[path].shape != usual[path].shape:
            return None
        return difference(other[path][ours], numbers_of(usual[path])[theirs], rounding_of(usual[path]))

    for last in (True, False):
        other = numbers_in(visit.result(_with_other_sample(visit, last)))
        for path, samples in outputs.items():
            kept, varied = (samples.part(usual[path], end) for end in (not last, last))
            # A collator may put the samples in another order.
            if (fault := change(other, path, kept, kept)) and (
                not visit.place.collates or _all_differ(other[path], numbers_of(usual[path]), samples, varied)
            ):
                text = (
                    f"lets one sample change the result of another: {show_path(path)} comes out {fault}. "
                    "Look for a statistic, a softmax or an attention that runs along the axis of the batch."
                )
                yield Breach(visit.place, "mixed_samples", text)
                return
    inputs = samples_in_input(visit)
    if not inputs or any(each.are_joined for each in inputs.values()):
        return
    flipped = map_arrays(
        visit.item,
        lambda path, each: (
            like(each, np.flip(numbers_of(each), inputs[path].axis)) if path in inputs else each
        ),
    )
    other = numbers_in(visit.result(flipped))
    for path, samples in outputs.items():
        backwards = along(samples.axis, slice(None, None, -1))
        if (
            is_float(usual[path])
            and not samples.are_joined
            and (fault := change(other, path, backwards, ...))
        ):
            text = (
                f"treats a sample by its place in the batch: in another order, {show_path(path)} comes out "
                f"{fault}. Look for an index or a slice that runs along the axis of the batch."
            )
            yield Breach(visit.place, "mixed_samples", text)
            return


def _all_differ(other: Any, usual: Any, samples: Samples, varied: tuple[Any, ...]) -> bool:
    if samples.are_joined:
        return not np.array_equal(other[varied], usual[varied])
    rows = np.moveaxis(other != usual, samples.axis, 0)
    return bool(rows.reshape(len(rows), -1).any(axis=1).all())


def _with_other_sample(visit: Visit, last: bool) -> Any:
    """Masks, lengths and indices give a batch its structure, and so stay."""
    place, inputs = visit.place, samples_in_input(visit)
    declared = declared_arrays(place.takes, visit.item) | declared_arrays(place.edge.produced, visit.item)

    def change(path: Path, array: Any) -> Any:
        samples = inputs.get(path)
        is_index = path in declared and declared[path].index is not None
        if place.collates:
            is_varied = path[0] == (len(visit.item) - 1 if last else 0) and not is_index
            return like(array, other_numbers(array)) if is_varied and _is_content(array, 0) else array
        if samples is None or not _is_content(array, 1) or (samples.are_joined and not is_float(array)):
            return array
        numbers, part = numbers_of(array), samples.part(array, last)
        numbers[part] = other_numbers(array)[part]
        return like(array, numbers)

    return map_arrays(visit.item, change)


def _is_content(array: Any, batch_axes: int) -> bool:
    return is_float(array) or (is_integer(array) and array.ndim > batch_axes)


def reordered_keys(visit: Visit) -> Iterator[Breach]:
    """A collator that sorts samples by their lengths must sort all keys."""
    if visit.is_random or not visit.place.collates or not isinstance(visit.item, list):
        return
    for samples in (visit.item, visit.item[::-1]):
        usual = numbers_in(visit.result(samples))
        places: dict[int, Path] = {}
        for changed in _with_one_key_changed(samples[0]):
            for path, other in numbers_in(visit.result([changed, *samples[1:]])).items():
                if path in usual and other.shape == usual[path].shape and other.shape[:1] == (len(samples),):
                    rows = np.flatnonzero((other != usual[path]).reshape(len(samples), -1).any(axis=1))
                    places |= {int(rows[0]): path} if len(rows) == 1 else {}
        if len(set(places.values())) > 1:
            first, second, *_ = map(show_path, dict.fromkeys(places.values()))
            text = f"puts the samples of {first} and {second} in different orders. Sort all keys alike."
            yield Breach(visit.place, "unpaired_rows", text, is_fault=True)
            return


def _with_one_key_changed(sample: Any) -> Iterator[Any]:
    for path, array in arrays_in(sample).items():
        yield replaced(sample, path, other_numbers(array))
    for key, value in sample.items() if isinstance(sample, dict) else ():
        if type(value) in (int, float):
            yield {**sample, key: type(value)(not value)}
