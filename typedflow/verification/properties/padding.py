"""A sample's result does not depend on how much padding it has."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import (
    Numbers,
    along,
    array_like,
    arrays_by_path,
    declared_axes,
    difference,
    dtype_name,
    first_difference,
    is_float,
    numbers_by_path,
    numbers_of,
    other_numbers,
    rounding_of,
    shapes_by_path,
    with_arrays,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.places import Place
from typedflow.verification.reruns import Visit
from typedflow.verification.sizes import MOST_CHANNELS, is_batch

_ADVICE = "Look for a mean, a maximum, an attention or a loss that ignores the mask or inverts it."


def padding_in_batches(
    ragged: list[Visit], count: int, short: Mapping[Place, Any], long: Mapping[Place, Any]
) -> Iterator[Breach]:
    """`short` has the items for the batch's one short sample by itself, and `long` for one of full length."""
    for visit in ragged:
        place = visit.place
        if visit.is_random or place not in short or place not in long:
            continue
        if fault := _beside_longer(visit, count, short[place], long[place]):
            yield Breach(
                place, "padding", f"gives a sample another result beside a longer one: {fault}. {_ADVICE}"
            )
            return


def _beside_longer(visit: Visit, count: int, short: Any, long: Any) -> str | None:
    """How the short sample's result differs in the ragged batch.

    A collator may sort, so any row of the batch that is not that of a long sample may be the short one's.
    """
    usual = visit.result(short)
    if not visit.place.collates and _is_batch_of(visit.item, short, count):
        rows = (each for each in _rows(visit.item, count) if first_difference(each, long))
        padded = [visit.result(each) for each in rows if not _differs(each, short)]
    elif visit.place.collates or (
        shapes_by_path(visit.item) != shapes_by_path(short) and not _differs(visit.item, short)
    ):
        # The input cannot be taken apart, so only the outputs with an entry for each sample are compared.
        usual = with_arrays(usual, lambda _, each: each if tuple(each.shape[:1]) == (1,) else None)
        padded = _rows(visit.result(visit.item), count)
        if visit.place.collates:
            second = visit.result(visit.item[1:2])
            padded = [each for each in padded if first_difference(each, second)]
    else:
        return None
    faults = [_differs(each, usual) for each in padded]
    return faults[0] if faults and all(faults) else None


def _is_batch_of(batch: Any, single: Any, count: int) -> bool:
    """Whether each array has one entry for each sample, and some are padded."""
    ours, theirs = shapes_by_path(batch), shapes_by_path(single)
    if ours.keys() != theirs.keys() or any((ours[at][:1], theirs[at][:1]) != ((count,), (1,)) for at in ours):
        return False
    return any(ours[path][1:] != theirs[path][1:] for path in ours)


def _rows(batch: Any, count: int) -> list[Any]:
    """A batch of one for each sample, with the padding that it has."""

    def row(at: int) -> Any:
        cut = with_arrays(
            batch, lambda _, each: each[at : at + 1] if tuple(each.shape[:1]) == (count,) else each
        )
        if not isinstance(cut, dict):
            return cut
        lists = {key: each for key, each in cut.items() if isinstance(each, list) and len(each) == count}
        return {**cut, **{key: each[at : at + 1] for key, each in lists.items()}}

    return [row(at) for at in range(count)]


def _differs(padded: Any, usual: Any) -> str | None:
    """How a result differs in the part that both have.

    The padding may stand at either end, but at the same one in all arrays that have as much of it.
    """
    ours = numbers_by_path(padded)
    faults: dict[object, list[str | None]] = {}
    for path, array in arrays_by_path(usual).items():
        # A whole number by itself is a count, such as that of all positions.
        if path not in ours or ours[path].ndim != array.ndim or not (array.ndim or is_float(array)):
            continue
        sizes = [*zip(ours[path].shape, array.shape, strict=True)]
        if any(size > whole for whole, size in sizes):
            continue
        ends = faults.setdefault(frozenset(each for each in sizes if each[0] != each[1]), [None, None])
        for end in range(2):
            part = tuple(slice(whole - size, None) if end else slice(size) for whole, size in sizes)
            if fault := difference(ours[path][part], numbers_of(array), rounding_of(array) * 10):
                ends[end] = ends[end] or f"{show_path(path)} comes out {fault}"
    return next((ends[0] for ends in faults.values() if all(ends)), None)


def blind_masks(visit: Visit) -> Iterator[Breach]:
    """A collator's mask tells the rows of ragged samples from their padding."""
    if not visit.place.collates or any(map(_is_mask, arrays_by_path(visit.item).values())):
        return
    lengths = [
        {size for each in arrays_by_path(sample).values() for size in each.shape} for sample in visit.item
    ]
    longest = max((max(each - lengths[0], default=0) for each in lengths), default=0)
    for path, each in arrays_by_path(visit.result(visit.item)).items():
        if _is_mask(each) and tuple(each.shape) == (len(lengths), longest) and each.all() == each.any():
            text = f"marks no padding in {show_path(path)}, though the samples differ in length."
            yield Breach(visit.place, "padding", f"{text} Make the mask from their lengths.")


def _is_mask(array: Any) -> bool:
    return dtype_name(array) == "bool"


def _marks_one_end(mask: Any) -> bool:
    """A type does not say what a mask means. Padding shows in its values, which made-up ones never do."""
    return bool((np.diff(numbers_of(mask), axis=1) != 0).sum(axis=1).max(initial=0) == 1)


def padding_under_masks(visit: Visit) -> Iterator[Breach]:
    """For samples that come padded to one length. True may mark the real rows, or the padding."""
    place, arrays = visit.place, arrays_by_path(visit.item)
    axes = declared_axes(place.takes, visit.item)
    masks = [path for path, each in arrays.items() if _is_mask(each)]
    if visit.is_random or len(masks) != 1:
        return
    (mask,) = masks
    if len(axes.get(mask, ())) != 2 or not is_batch(axes[mask][0]) or not _marks_one_end(arrays[mask]):
        return
    came = declared_axes(place.edge.produced, visit.item).get(mask)
    if place.follows_collator and (came is None or came[1].size is None):
        # A collator's padding is tried as it comes.
        return
    rows, length = axes[mask][1], arrays[mask].shape[1]
    real = length - length // 4
    positions = {
        path: [at for at, axis in enumerate(each) if axis == rows and (rows.name or at == 1)]
        for path, each in axes.items()
    }
    if length <= MOST_CHANNELS or not any(at for path, at in positions.items() if path != mask):
        return

    def with_mask(real_is: bool) -> Any:
        flags = np.broadcast_to((np.arange(length) < real) == real_is, arrays[mask].shape)
        return with_arrays(visit.item, lambda path, each: array_like(each, flags) if path == mask else each)

    def cut(path: Path, array: Any) -> Any:
        for at in positions.get(path, ()):
            array = array[along(at, slice(real))]
        return array_like(array, numbers_of(array))

    def refilled(path: Path, array: Any) -> Any:
        numbers: Numbers = numbers_of(array)
        for at in positions.get(path, ()) if path != mask else ():
            numbers[along(at, slice(real, None))] = other_numbers(array)[along(at, slice(real, None))]
        return array_like(array, numbers)

    def real_part(result: Any) -> Any:
        return with_arrays(
            result,
            lambda _, each: each[tuple(slice(real if size == length else None) for size in each.shape)],
        )

    faults = []
    for real_is in (True, False):
        padded = with_mask(real_is)
        # A model that needs its length gets other values in the padding instead.
        usual = visit.result(with_arrays(padded, cut))
        usual = real_part(visit.result(with_arrays(padded, refilled))) if usual is None else usual
        # The mask of a loss may pick the rows that count, as in predicting masked tokens.
        if all(each.ndim and np.isfinite(each).all() for each in numbers_by_path(usual).values()):
            faults.append(_differs(visit.result(padded), usual))
    if faults and all(faults):
        text = (
            f"lets the rows that {show_path(mask)} marks as padding change its result: {faults[0]}. {_ADVICE}"
        )
        yield Breach(place, "padding", text)
