"""Indices point to the same rows after a stage has moved those rows, or joined them with others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import Schema
from typedflow.verification.arrays import (
    Numbers,
    arrays_by_path,
    declared_arrays,
    is_float,
    is_integer,
    numbers_by_path,
    numbers_of,
    other_numbers,
    replaced,
)
from typedflow.verification.breaches import Breach
from typedflow.verification.reruns import Visit

_MOST_SEEDINGS = 10


def misled_indices(visit: Visit) -> Iterator[Breach]:
    place = visit.place
    samples = visit.item if place.collates else [visit.item]
    if place.is_model or not samples or not isinstance(samples, list):
        return
    pairs = {
        pair: None
        for schema in (place.edge.produced, place.takes)
        for pair in _indices_and_rows(place.item_of(schema), samples[0])
    }
    for seeding in [*visit.seedings()][-_MOST_SEEDINGS:] if pairs else ():
        result = arrays_by_path(visit.result(visit.item, seeding))
        for index, rows in (pair for pair in pairs if result.keys() >= set(pair)):
            if not _is_misled(samples, result, index, rows):
                continue
            # Indices that the stage makes anew owe nothing to those that came.
            at = (0, *index) if place.collates else index
            other = replaced(visit.item, at, other_numbers(arrays_by_path(visit.item)[at]))
            if not np.array_equal(
                numbers_by_path(visit.result(other, seeding)).get(index, ()), numbers_of(result[index])
            ):
                fix = "Add the rows of the samples before." if place.collates else "Renumber them too."
                keys = f"{show_path(index)} pointing to other rows of {show_path(rows)}"
                text = f"leaves {keys} than before. {fix}"
                yield Breach(place, "unpaired_rows", text, is_fault=True)
                return


def _indices_and_rows(schema: Schema, sample: Any) -> Iterator[tuple[Path, Path]]:
    declared, arrays = declared_arrays(schema, sample), arrays_by_path(sample)
    for index, pointing in declared.items():
        for rows, target in declared.items():
            axes = (pointing.index and pointing.index.axis, target.rows)
            if axes[0] and axes[1] and axes[0].identity == axes[1].identity and is_float(arrays[rows]):
                yield index, rows


def _is_misled(samples: list[Any], result: dict[Path, Any], index: Path, rows: Path) -> bool:
    """The rows are known by their values, so nothing is judged if the stage changes those."""
    came = [arrays_by_path(each) for each in samples]
    if not all(each.keys() >= {index, rows} for each in came) or not is_integer(result[index]):
        return False
    if any(result[path].ndim != came[0][path].ndim for path in (index, rows)) or result[index].ndim > 2:
        return False
    before = [_pointed_to(each[index], _names(each[rows])) for each in came]
    names = _names(result[rows])
    known = {name for each in came for name in _names(each[rows])}
    after = _pointed_to(result[index], names)
    if not known >= set(names) or len(after) > sum(map(len, before)):
        return False
    if len(samples) == 1 and names == _names(came[0][rows]):
        return False
    kept = {group for groups in before for group in groups}
    lost = sum(group not in kept for group in after)
    if len(samples) > 1 and len(after) == sum(map(len, before)):
        lost = max(lost, len(kept - set(after)))
    return lost > len(after) / 4


def _names(rows: Any) -> list[bytes]:
    return [row.tobytes() for row in numbers_of(rows)]


def _pointed_to(indices: Any, names: list[bytes]) -> list[frozenset[bytes]]:
    """The rows of each edge or face, or of each single index."""
    numbers: Numbers = numbers_of(indices).astype(int)
    groups = numbers.reshape(-1, 1) if numbers.ndim < 2 else numbers.T if len(numbers) == 2 else numbers
    return [frozenset(names[at] for at in group if 0 <= at < len(names)) for group in groups]
