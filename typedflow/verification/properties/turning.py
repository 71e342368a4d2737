"""Vectors turn with the positions that they belong to."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import Numbers, declared_arrays, difference, numbers_by_path
from typedflow.verification.breaches import Breach
from typedflow.verification.places import Place
from typedflow.verification.sequences import StageSequence

_TOLERANCE = 1e-3


def unturned_vectors(sequence: StageSequence) -> Iterator[Breach]:
    """Only `Kind` tells a normal from a colour, so keys without it are not judged."""
    first, item = sequence.places[0], sequence.item
    declared = declared_arrays(first.takes, item) | declared_arrays(first.edge.produced, item)
    kinds = {path: each.kind.name for path, each in declared.items() if each.kind}
    for _, results in sequence.outcomes() if {"position", "vector"} <= set(kinds.values()) else ():
        if breach := _first_standing(sequence.places, numbers_by_path(item), results, kinds):
            yield breach
            return


def _first_standing(
    places: list[Place], before: dict[Path, Numbers], results: list[Any], kinds: Mapping[Path, str]
) -> Breach | None:
    """A later stage may turn the vectors after all."""
    standing = None
    for place, after in zip(places, map(numbers_by_path, results), strict=False):
        motions = {path: _motion(before[path], after.get(path)) for path in kinds}
        turn = next((each for path, each in motions.items() if kinds[path] == "position"), None)
        vectors = {
            path: each for path, each in motions.items() if kinds[path] == "vector" and each is not None
        }
        if turn is None or not vectors:
            continue
        wrong = [path for path, each in vectors.items() if difference(each, turn, _TOLERANCE)]
        if not wrong:
            standing = None
        elif standing is None and place.line:
            text = f"turns the positions and the vector {show_path(wrong[0])} differently. Turn both alike."
            standing = Breach(place, "unturned_vectors", text)
    return standing


def _motion(before: Numbers, after: Numbers | None) -> Numbers | None:
    """The rotation or mirror that leads from one to the other, beside a shift and a scale."""
    if after is None or after.shape != before.shape or before.ndim != 2 or len(before) <= 2 * before.shape[1]:
        return None
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    matrix = np.linalg.lstsq(before, after, rcond=None)[0]
    scale = np.linalg.norm(matrix[0])
    if not scale or difference(before @ matrix, after, _TOLERANCE):
        return None
    turn: Numbers = matrix / scale
    return None if difference(turn @ turn.T, np.eye(len(turn)), _TOLERANCE) else turn
