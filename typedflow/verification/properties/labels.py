"""A resized label map holds only its labels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import (
    Numbers,
    arrays_by_path,
    dtype_name,
    is_integer,
    numbers_of,
    replaced,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.seedings import Seeding
from typedflow.verification.sequences import StageSequence
from typedflow.verification.sizes import long_axes

# Each is tried beside 0, and doubled. The small one serves a stage that knows few classes.
_LABELS = (8, 2)
_MOST_SEEDINGS = 4


class _Output(NamedTuple):
    stage: int
    path: Path
    dtype: str


def blended_labels(sequence: StageSequence) -> Iterator[Breach]:
    arrays = arrays_by_path(sequence.item)
    maps = {path: each for path, each in arrays.items() if _is_map(each)}
    seedings = [seeding for seeding, _ in sequence.outcomes()[:_MOST_SEEDINGS]] if maps else []
    for path, array in maps.items():
        # Other integers are more often a brightness or a depth.
        is_likely = dtype_name(array) == "int64" or _has_picture_beside(array, arrays)
        blends = (each for seeding in seedings for each in _blends(sequence, path, array, seeding))
        for label, output, blend in blends:
            if is_likely or output.dtype == "int64":
                text = (
                    f"blends labels: where {show_path(path)} holds only 0 and {label}, "
                    f"{show_path(output.path)} has {blend} too. Resample labels by the nearest neighbour."
                )
                place = sequence.places[output.stage].blamed
                yield Breach(place, "blended_labels", text, is_fault=dtype_name(array) == "int64")
                break


def _is_map(array: Any) -> bool:
    """Whether it has one whole number for each pixel."""
    long = long_axes(array.shape)
    return is_integer(array) and len(long) > 1 and bool(np.prod(array.shape) == np.prod(long))


def _has_picture_beside(array: Any, arrays: dict[Path, Any]) -> bool:
    """Whether another array has floats or several channels on the same pixels."""
    return any(
        long_axes(each.shape) == long_axes(array.shape) and not _is_map(each) for each in arrays.values()
    )


def _blends(
    sequence: StageSequence, path: Path, array: Any, seeding: Seeding
) -> Iterator[tuple[int, _Output, int]]:
    pattern = np.random.default_rng(0).integers(2, size=array.shape)

    def maps(labels: Numbers) -> dict[_Output, Numbers]:
        results = enumerate(
            map(arrays_by_path, sequence.results(replaced(sequence.item, path, labels), seeding))
        )
        return {
            _Output(stage, at, dtype_name(each)): numbers_of(each)
            for stage, result in results
            for at, each in result.items()
            if _is_map(each)
        }

    for label in _LABELS:
        mixed, doubled = maps(pattern * label), maps(pattern * label * 2)
        for output, values in mixed.items():
            between = (values > 0) & (values < label)
            if output not in doubled or doubled[output].shape != values.shape or not between.any():
                continue
            # A blend grows with the labels, unlike a count, a distance or another name for a class.
            once, twice = values[between], doubled[output][between]
            grows = np.mean((np.abs(twice - 2 * once) <= 1) & (twice > once)) > 0.75
            # One label by itself comes back, unlike under a division.
            if grows and (maps(np.full(array.shape, label)).get(output, values) == label).any():
                yield label, output, int(once[0])
        if doubled:
            return
