"""A resized label map holds only its labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import Numbers, arrays_in, dtype_name, is_integer, numbers_of, replaced
from typedflow.verification.breaches import Breach
from typedflow.verification.draws import Draw
from typedflow.verification.reruns import Visit
from typedflow.verification.sizes import MOST_CHANNELS

# Each is tried beside 0, and doubled. The small one serves a stage that knows few classes.
_LABELS = (8, 2)
_MOST_DRAWS = 10


def blended_labels(visit: Visit) -> Iterator[Breach]:
    if visit.place.is_model:
        return
    arrays = arrays_in(visit.item)
    for path, array in arrays.items():
        if not _is_map(array) or not (dtype_name(array) == "int64" or _has_picture_beside(array, arrays)):
            continue
        for draw in [*visit.draws()][:_MOST_DRAWS]:
            if found := _blend(visit, path, array, draw):
                label, output, blend = found
                text = (
                    f"blends labels: where {show_path(path)} holds only 0 and {label}, {show_path(output)} "
                    f"comes out with {blend} too. Resample a label map by its nearest neighbour."
                )
                # A narrower integer may be a brightness or a depth.
                yield Breach(visit.place, "blended_labels", text, is_fault=dtype_name(array) == "int64")
                return


def _long_axes(array: Any) -> list[int]:
    return [size for size in array.shape if size > MOST_CHANNELS]


def _is_map(array: Any) -> bool:
    return is_integer(array) and len(_long_axes(array)) > 1


def _has_picture_beside(array: Any, arrays: dict[Path, Any]) -> bool:
    """Whether it has one channel, and another array has several on the same pixels."""
    same = (each for each in arrays.values() if _long_axes(each) == _long_axes(array))
    pixels = np.prod(_long_axes(array))
    return bool(np.prod(array.shape) == pixels) and any(np.prod(each.shape) > pixels for each in same)


def _blend(visit: Visit, path: Path, array: Any, draw: Draw) -> tuple[int, Path, int] | None:
    pattern = np.random.default_rng(0).integers(2, size=array.shape)

    def maps(labels: Numbers) -> dict[Path, Numbers]:
        result = visit.result(replaced(visit.item, path, labels), draw)
        return {at: numbers_of(each) for at, each in arrays_in(result).items() if _is_map(each)}

    for label in _LABELS:
        mixed, doubled = maps(pattern * label), maps(pattern * label * 2)
        for at, values in mixed.items():
            between = (values > 0) & (values < label)
            if at in doubled and doubled[at].shape == values.shape and between.any():
                # A blend grows with the labels, unlike a count, a distance or another name for a class.
                once, twice = values[between], doubled[at][between]
                if np.mean((np.abs(twice - 2 * once) <= 1) & (twice > once)) > 0.75:
                    pure = maps(np.full(array.shape, label)).get(at, values)
                    if pure.max(initial=0) >= label:
                        return label, at, int(once[0])
        if doubled:
            break
    return None
