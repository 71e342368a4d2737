"""Traces each row of a batch to its row of the case, and holds its values to that row's."""

from dataclasses import dataclass

import numpy as np
import torch

from ..reference.fields import FIELDS, Case, describe, rows_of_labels
from ..reference.motions import Chance
from ..reference.oracle import Oracle, find_rows
from ..reference.scenario import PointSet
from .comparing import assert_close, to_numpy


@dataclass
class Traced:
    """One sample of a batch."""

    case: Case
    chance: Chance
    # By the name of a point set, its rows of `case`.
    rows: dict[str, np.ndarray]


def part_of(batch, key: str, place: int, points: PointSet | None = None) -> np.ndarray:
    """One sample's part of a key. Give `points` for its positions, which may be joined and not stacked."""
    if points and points.index_prefix:
        return to_numpy(batch[key][batch[f"{points.index_prefix}_batch_idx"] == place])
    return to_numpy(batch[key][place])


def columns_of(oracle: Oracle, points: PointSet, *, targets: bool = True) -> dict[str, list[str]]:
    """For each key that a batch has on these rows, the sample's keys that make up its columns."""
    scenario = oracle.scenario
    columns = {f"{points.name}_position": [f"{points.domain}_position"]}
    if features := scenario.features_of(points):
        columns[f"{points.name}_features"] = features
    if points.has_targets:
        columns |= {key: [key] for key in scenario.keys_of("auxiliary", points.domain)}
        if targets:
            columns |= {f"{key}_target": [key] for key in scenario.keys_of("output", points.domain)}
    return columns


def values_of_case(oracle: Oracle, *, targets: bool = True) -> dict[str, str]:
    """For each key that a batch has once for a case, the sample's key."""
    scenario = oracle.scenario
    added = [key for step in scenario.transforms for key in step.makes if key not in FIELDS]
    if not targets:
        added = [key for key in added if key not in scenario.made_from_targets]
    keys = {key: key for key in [*scenario.keys_of("conditioning"), *added]}
    return keys | {f"{key}_target": key for key in scenario.keys_of("global") if targets}


def check_keys(oracle: Oracle, batch, sets: list[PointSet], *, targets: bool = True) -> None:
    floats = {*values_of_case(oracle, targets=targets)}
    floats |= {key for points in sets for key in columns_of(oracle, points, targets=targets)}
    indices = {f"{points.index_prefix}_batch_idx" for points in sets if points.index_prefix}
    indices |= {f"{points.index_prefix}_supernode_idx" for points in sets if points.supernodes}
    assert not (missing := (floats | indices) - set(batch)), f"the batch lacks {sorted(missing)}"
    # For `inverse`, a batch may carry a case's value that a step overwrites, as `<key>_at_<step>`.
    overwritten = {key for step in oracle.scenario.steps for key in step.changes if not describe(key).domain}
    others = [key for key in set(batch) - floats - indices if key.partition("_at_")[0] not in overwritten]
    assert not others, f"the batch also has {sorted(others)}"
    for key in floats | indices:
        assert batch[key].dtype == (torch.int64 if key in indices else torch.float32), f"the dtype of {key}"


def trace(
    oracle: Oracle,
    batch,
    place: int,
    number: int,
    sets: list[PointSet],
    *,
    augmented: bool = False,
    targets: bool = True,
) -> Traced:
    """Check the sample at this place of the batch, which should be of case `number`."""
    chance, case = Chance(), oracle.transformed[number]
    if augmented:
        chance = _infer_chance(oracle, batch, place, number, sets) if oracle.scenario.motions else chance
        case = oracle.augment(number, chance)
    rows = {}
    for points in sets:
        source_rows = oracle.rows_at(number, points.domain, _positions(oracle, batch, place, points), chance)
        rows[points.name] = find_rows(case, points.domain, source_rows)
        for name, keys in columns_of(oracle, points, targets=targets).items():
            packed = part_of(batch, name, place, points if name == f"{points.name}_position" else None)
            widths = [case[key].shape[1] for key in keys]
            assert packed.shape[-1] == sum(widths), f"{name} has the shape {packed.shape}"
            for key, values in zip(keys, np.split(packed, np.cumsum(widths)[:-1], axis=-1), strict=True):
                physical = oracle.scaling(key).denormalize(values)
                assert_close(physical, case[key][rows[points.name]], f"{key} in {name}, denormalized")
    for name, key in values_of_case(oracle, targets=targets).items():
        physical = oracle.scaling(key).denormalize(part_of(batch, name, place))
        assert_close(physical, case[key], f"{name}, denormalized")
    return Traced(case, chance, rows)


def _positions(oracle: Oracle, batch, place: int, points: PointSet) -> np.ndarray:
    values = part_of(batch, f"{points.name}_position", place, points)
    return oracle.scaling(f"{points.domain}_position").denormalize(values)


def _infer_chance(oracle: Oracle, batch, place: int, number: int, sets: list[PointSet]) -> Chance:
    """Labels do not turn, so they tell where the targets' rows lay before the motions."""
    case, before, after = oracle.transformed[number], [], []
    for points in sets:
        if points.has_targets:
            key = f"{points.domain}_label"
            labels = oracle.scaling(key).denormalize(part_of(batch, f"{key}_target", place))
            rows = find_rows(case, points.domain, rows_of_labels(labels))
            before.append(case[f"{points.domain}_position"][rows])
            after.append(_positions(oracle, batch, place, points))
    return oracle.infer_chance(np.vstack(before), np.vstack(after))
