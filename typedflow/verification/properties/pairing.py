"""Rows that share an axis stay paired.

A stage may change values as well as move them, so a row cannot be known again by its value. Instead:

1. One block of rows is changed a little, in one array at a time, and the stages run again with the same seed.
2. Where an output differs from the usual one is that block's footprint (`footprints.py`). An output that two
   arrays change, or that changes nearly everywhere, tells nothing and is left out.
3. Arrays that stay paired have footprints at the same place. Only clearly different ones count; a case
   between the two, as after a blur, is not reported.
4. Such a finding is confirmed with halves of the block, which rules out rows that changed by chance.

It is a fault where the types put both arrays on one named axis, which says that their rows belong together.
A stage that means to part them gives one an axis of its own in its output, or says so by `intends`.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import (
    Numbers,
    along,
    arrays_by_path,
    declared_axes,
    numbers_by_path,
    numbers_of,
    other_numbers,
    replaced,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.places import Place
from typedflow.verification.properties.footprints import LEAST_ROWS, Footprint, footprints
from typedflow.verification.sequences import StageSequence

# Shares of an axis. They lie off the middle, so that a flip moves them, and a crop keeps the first.
_BLOCKS = ((0.3, 0.55), (0.05, 0.35), (0.55, 0.95))
# A change so small that a sort or a filter mostly picks the same rows.
_NUDGE = 1e-3
_MOST_ARRAYS = 6
_MOST_PROBES = 12
_HALVINGS = 3


class _Shared(NamedTuple):
    """An axis, by its position in each array that has it."""

    positions: tuple[tuple[Path, int], ...]
    length: int
    is_named: bool


class _Influence(NamedTuple):
    """An output that one input has changed, and no other."""

    source: Path
    output: Path
    footprint: Footprint


def unpaired_rows(sequence: StageSequence) -> Iterator[Breach]:
    shared, arrays = _shared_axes(sequence.places[0], sequence.item), arrays_by_path(sequence.item)
    outcomes = sequence.outcomes() if shared else []
    # Each outcome gets one block before any gets a second.
    probes = [
        (*outcome, (turn + at) % len(_BLOCKS))
        for turn in range(len(_BLOCKS))
        for at, outcome in enumerate(outcomes)
    ]
    breaches: list[Breach] = []
    for (seeding, usual, block), axis in itertools.product(probes[:_MOST_PROBES], shared):
        blocks = {path: _with_block(arrays[path], at, block) for path, at in axis.positions}
        changed: dict[Path, list[list[Any]]] = {path: [] for path in blocks}
        # The halves only confirm what the whole block has shown.
        for count in (1, 2 * _HALVINGS):
            for path, variants in blocks.items():
                items = (replaced(sequence.item, path, each) for each in itertools.islice(variants, count))
                changed[path] += (sequence.results(item, seeding) for item in items)
            if not (
                found := [each for each in _unpaired(sequence, usual, changed, axis) if not each.is_meant]
            ):
                break
        breaches += found
        if any(each.is_fault for each in breaches):
            break
    yield from sorted(breaches, key=lambda each: not each.is_fault)[:1]


def _shared_axes(place: Place, item: Any) -> list[_Shared]:
    found: dict[object, _Shared] = {}
    arrays = arrays_by_path(item)
    for schema in (place.edge.produced, place.takes):
        groups: dict[tuple[object, int, int], list[tuple[Path, int]]] = {}
        for path, axes in declared_axes(schema, item).items():
            sizes = arrays[path].shape
            keys = [
                (axis.identity if axis.name else None, size) for axis, size in zip(axes, sizes, strict=True)
            ]
            # Without names, only pictures and rows of one size are taken to belong together.
            is_picture = sum(size >= LEAST_ROWS for size in sizes) > 1
            for at, (name, size) in enumerate(keys):
                if size >= LEAST_ROWS and (name or at == 0 or is_picture):
                    # An axis may stand twice, as in a square picture.
                    groups.setdefault((name, size, keys[:at].count(keys[at])), []).append((path, at))
        for (identity, size, _), members in groups.items():
            positions = tuple(sorted(members[:_MOST_ARRAYS], key=str))
            if len(positions) > 1 and (identity or positions not in found):
                found[positions] = _Shared(positions, size, bool(identity))
    return [*found.values()]


def _with_block(array: Any, axis: int, block: int) -> Iterator[Numbers]:
    """Its numbers with a block changed: first the whole of it, and then one half and the other, anew."""
    numbers, is_in_block = numbers_of(array), np.zeros(array.shape, bool)
    is_in_block[along(axis, slice(*(round(share * array.shape[axis]) for share in _BLOCKS[block])))] = True
    yield np.where(is_in_block, other_numbers(array, _NUDGE), numbers)
    for seed in range(1, _HALVINGS + 1):
        rows = (np.arange(array.shape[axis]) >> (seed - 1)) % 2 == 0
        half = np.expand_dims(rows, [at for at in range(array.ndim) if at != axis])
        for part in (half, ~half):
            yield np.where(is_in_block & part, other_numbers(array, _NUDGE, seed), numbers)


def _unpaired(
    sequence: StageSequence, usual: list[Any], changed: dict[Path, list[list[Any]]], axis: _Shared
) -> list[Breach]:
    """Each pair counts from the stage that parts it, unless a later one brings it together again."""
    if any(each.is_users for unit in sequence.places[len(usual) + 1 :] for each in unit.walk()):
        return []
    standing: dict[tuple[Path, Path], Breach] = {}
    fewest_rows = axis.length
    for at, (unit, result) in enumerate(zip(sequence.places, usual, strict=False)):
        numbers, axes = numbers_by_path(result), declared_axes(unit.edge.output, result)
        prints = {
            source: footprints(numbers, [numbers_by_path(results[at]) for results in variants], axes)
            for source, variants in changed.items()
            if all(at < len(results) for results in variants)
        }
        lengths = (len(each.line.clear) for found in prints.values() for each in found.values() if each)
        fewest_rows = min([fewest_rows, *lengths])
        for first, second in itertools.permutations(prints, 2):
            theirs = _influences(prints, second, first)
            for ours in _influences(prints, first, second):
                verdicts = [ours.footprint.agrees_with(each.footprint, fewest_rows) for each in theirs]
                if True in verdicts:
                    standing.pop((ours.output, second), None)
                elif False in verdicts:
                    other, kept = theirs[verdicts.index(False)], not {first, second}.isdisjoint(numbers)
                    if breach := _breach(unit, ours, other, axis, kept, sequence.is_random):
                        standing.setdefault((ours.output, second), breach)
    return [*standing.values()]


def _influences(
    prints: dict[Path, dict[Path, Footprint | None]], source: Path, other: Path
) -> list[_Influence]:
    """An output that both arrays change shows nothing of their order."""
    return [
        _Influence(source, path, each)
        for path, each in prints[source].items()
        if each and path not in prints[other]
    ]


def _breach(
    unit: Place, first: _Influence, second: _Influence, axis: _Shared, keeps_sources: bool, is_random: bool
) -> Breach | None:
    in_place = [each.output == each.source for each in (first, second)]
    # A new key may hold the values of other rows, such as those of each row's neighbour.
    if keeps_sources and not all(in_place) and (any(in_place) or not is_random):
        return None
    is_promised = axis.is_named and (all(in_place) or (not keeps_sources and all(first.footprint.line.axes)))
    # A sequence may be shifted against another on purpose, unlike two windows at random places.
    is_window = is_random and len(first.footprint.line.clear) < axis.length
    is_shift = first.footprint.is_span and second.footprint.is_span and not is_window
    text = (
        f"puts the rows of {show_path(first.output)} and {show_path(second.output)} in different orders, "
        "though they share an axis. Move both alike, or give one of them an axis of its own."
    )
    return Breach(unit.blamed, "unpaired_rows", text, is_promised and not is_shift)
