"""Rows that share an axis stay paired.

One block of rows is changed in each array in turn. In arrays that stay paired, it shows at the same place.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.axes import Axis
from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import (
    Numbers,
    along,
    arrays_in,
    declared_axes,
    numbers_in,
    numbers_of,
    other_numbers,
    replaced,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.draws import AT_ENDS, ORDINARY
from typedflow.verification.places import Place
from typedflow.verification.stretches import results_along, stretches

# Off the middle, so that a flip moves it; and near it, so that a crop keeps it.
_BLOCK = (0.3, 0.55)
# So small that a sort or a filter mostly picks the same rows.
_STEP = 1e-3
_LEAST_ROWS = 8
# Resampling may move a row by one, and a sequence may be shifted against its targets.
_LEAST_MISPLACED = 3
_MOST_ARRAYS = 6
_DRAWS = (*ORDINARY[:6], *AT_ENDS[1:-1:2], AT_ENDS[0], AT_ENDS[-1])


class _Shared(NamedTuple):
    """An axis, by its position in each array that has it."""

    positions: tuple[tuple[Path, int], ...]
    is_named: bool


class _Footprint(NamedTuple):
    """Where along one axis of an output the block shows: clearly, and at all."""

    axis: Axis | None
    clear: NDArray[np.bool_]
    faint: NDArray[np.bool_]
    is_sequence: bool
    # The sizes of the output's long axes, and which of them this one is.
    sizes: tuple[int, ...]
    position: int


def unpaired_rows(root: Place, items: Mapping[Place, Any], random: Collection[Place]) -> Iterator[Breach]:
    for stretch in stretches(root, items, random):
        yield from itertools.islice((each for each in _in_stretch(*stretch) if not each.is_meant), 1)


def _in_stretch(stretch: list[Place], item: Any, is_random: bool) -> Iterator[Breach]:
    shared, arrays = _shared_axes(stretch[0], item), arrays_in(item)
    for draw in (_DRAWS if is_random else _DRAWS[:1]) if shared else ():
        usual = results_along(stretch, item, draw)
        for positions, is_named in shared:
            changed = {
                path: results_along(stretch, replaced(item, path, _with_block(arrays[path], at)), draw)
                for path, at in positions
            }
            yield from _unpaired(stretch, usual, changed, is_named, is_random)


def _shared_axes(place: Place, item: Any) -> list[_Shared]:
    found: dict[tuple[tuple[Path, int], ...], bool] = {}
    arrays = arrays_in(item)
    for schema in (place.edge.produced, place.takes):
        groups: dict[tuple[bool, object], list[tuple[Path, int]]] = {}
        for path, axes in declared_axes(schema, item).items():
            shape = tuple(arrays[path].shape)
            for at, axis in enumerate(axes):
                # Without names, only pictures and rows of one size are taken to belong together.
                is_likely = at == 0 or sum(size >= _LEAST_ROWS for size in shape) > 1
                if shape[at] >= _LEAST_ROWS and (axis.name or is_likely):
                    # An axis may stand twice, as in a square picture.
                    key = (
                        (axis.identity, axes[:at].count(axis))
                        if axis.name
                        else (shape[at], shape[:at].count(shape[at]))
                    )
                    groups.setdefault((bool(axis.name), key), []).append((path, at))
        for (is_named, _), members in groups.items():
            if len(positions := tuple(sorted(members[:_MOST_ARRAYS], key=str))) > 1:
                found[positions] = found.get(positions, False) or is_named
    return [_Shared(*each) for each in found.items()]


def _with_block(array: Any, axis: int) -> Numbers:
    numbers = numbers_of(array)
    block = along(axis, slice(*(round(share * array.shape[axis]) for share in _BLOCK)))
    numbers[block] = other_numbers(array, _STEP)[block]
    return numbers


def _unpaired(
    stretch: list[Place], usual: list[Any], changed: dict[Path, list[Any]], is_named: bool, is_random: bool
) -> Iterator[Breach]:
    if len(usual) < len(stretch) and any(
        each.is_users for unit in stretch[len(usual) + 1 :] for each in unit.walk()
    ):
        return
    standing: dict[tuple[Path, Path], Breach] = {}
    for at, (unit, result) in enumerate(zip(stretch, usual, strict=False)):
        axes, numbers = declared_axes(unit.edge.output, result), numbers_in(result)
        prints = {
            source: _footprints(numbers, numbers_in(results[at]), axes)
            for source, results in changed.items()
            if at < len(results)
        }
        for first, second in itertools.permutations(prints, 2):
            # An output that both arrays change shows nothing of their order.
            ours, theirs = (
                {path: each for path, each in prints[one].items() if each and path not in prints[other]}
                for one, other in ((first, second), (second, first))
            )
            verdicts = {(a, b): _are_paired(ours[a], theirs[b]) for a in ours for b in theirs}
            for output in ours:
                own = {b: verdict for (a, b), verdict in verdicts.items() if a == output}
                if True in own.values():
                    standing = {key: each for key, each in standing.items() if key != (output, second)}
                elif other := next((b for b, verdict in own.items() if verdict is False), None):
                    stays = (output, other) == (first, second)
                    replaces = ours[output].axis is not None and not {first, second} & numbers.keys()
                    is_shift = ours[output].is_sequence and theirs[other].is_sequence and not is_random
                    is_fault = is_named and (stays or replaces) and not is_shift
                    standing.setdefault((output, second), _breach(unit, output, other, is_fault))
    yield from sorted(standing.values(), key=lambda each: not each.is_fault)


def _breach(unit: Place, first: Path, second: Path, is_fault: bool) -> Breach:
    text = (
        f"puts the rows of {show_path(first)} and {show_path(second)} in different orders, though they share "
        "an axis. Move both by one draw, or give one of them an axis of its own."
    )
    return Breach(
        next((each for each in unit.walk() if each.is_users), unit), "unpaired_rows", text, is_fault
    )


def _footprints(
    usual: dict[Path, Numbers], changed: dict[Path, Numbers], axes: dict[Path, tuple[Axis, ...]]
) -> dict[Path, _Footprint | None]:
    """For each output that has changed. None where the change has no one place."""
    found: dict[Path, _Footprint | None] = {}
    for path, before in usual.items():
        if path not in changed or changed[path].shape != before.shape:
            found[path] = None
        elif (change := np.abs(changed[path] - before)).any():
            found[path] = _footprint(change / change.max(), axes.get(path))
    return found


def _footprint(change: Numbers, axes: tuple[Axis, ...] | None) -> _Footprint | None:
    long = [at for at, size in enumerate(change.shape) if size >= _LEAST_ROWS]
    profiles = {at: np.moveaxis(change, at, 0).reshape(change.shape[at], -1).max(axis=1) for at in long}
    at = min(profiles, key=lambda at: np.mean(profiles[at] > 0.5), default=None)
    if at is None or axes is None or np.mean(clear := profiles[at] > 0.5) > 0.7:
        return None
    # A mean or a scale of the whole spreads a little of each change over all rows.
    is_sharp = not ((profiles[at] > 0.25) & ~clear).any()
    is_sequence = len(long) == 1 and np.ptp(np.flatnonzero(clear)) < clear.sum()
    axis = axes[at] if axes[at].name else None
    faint, sizes = clear if is_sharp else profiles[at] > 0, tuple(change.shape[each] for each in long)
    return _Footprint(axis, clear, faint, bool(is_sequence), sizes, long.index(at))


def _are_paired(first: _Footprint, second: _Footprint) -> bool | None:
    identities = [each.axis and each.axis.identity for each in (first, second)]
    if identities[0] != identities[1] or first.clear.shape != second.clear.shape:
        return None
    if first.sizes == second.sizes and first.position != second.position:
        return False
    fewer, more = sorted(int(each.clear.sum()) for each in (first, second))
    misplaced = min((first.clear & ~second.faint).sum(), (second.clear & ~first.faint).sum())
    if misplaced >= max(_LEAST_MISPLACED, fewer / 4) and more <= 2 * fewer:
        return False
    return True if (first.clear & second.clear).sum() >= fewer * 3 / 4 else None
