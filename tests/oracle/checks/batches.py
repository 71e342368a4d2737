"""Batches have the right keys and values, and their rows are drawn by the config's rules."""

from itertools import combinations

import numpy as np

from ..reference.fields import Case
from ..reference.motions import Chance
from ..reference.oracle import Oracle
from ..reference.scenario import PointSet
from ..reference.steps import RandomMirror, RandomRotation, RandomTranslation
from .comparing import refused
from .tracing import Traced, check_keys, columns_of, trace


def _sizes_in_training(oracle: Oracle, sets: list[PointSet]) -> set[tuple[int | None, ...]]:
    cases = [oracle.augment(number, Chance()) for number in oracle.training]
    return {tuple(oracle.size_of(case, points) for points in sets) for case in cases}


def is_short(oracle: Oracle) -> bool:
    """Whether a training case is refused for having too few rows."""
    return any(None in sizes for sizes in _sizes_in_training(oracle, oracle.scenario.point_sets))


def _can_be_stacked(oracle: Oracle) -> bool:
    sets = oracle.scenario.point_sets
    stacked = [points for points in sets if not points.index_prefix or len(columns_of(oracle, points)) > 1]
    return len(_sizes_in_training(oracle, stacked)) == 1


def usable_batch_size(oracle: Oracle) -> int:
    return oracle.scenario.batch_size if _can_be_stacked(oracle) else 1


def check_batches(trial) -> None:
    oracle, pipeline = trial.oracle, trial.pipeline
    if is_short(oracle) or not _can_be_stacked(oracle):
        samples = [trial.dataset[number] for number in oracle.training]
        with refused("a case has too few rows" if is_short(oracle) else "the cases have unequal rows"):
            pipeline(samples)
    if is_short(oracle):
        return
    loader = trial.make_loader(usable_batch_size(oracle))
    epochs: list[dict[int, Traced]] = [{}, {}]
    for seen in epochs:
        for batch in loader:
            numbers = list(loader.batch_indices)
            seen.update(zip(numbers, check_batch(oracle, batch, numbers, augmented=True), strict=True))
        assert sorted(seen) == oracle.training, "an epoch has not each case once"
    _check_chances(oracle, [traced.chance for seen in epochs for traced in seen.values()])
    for points in oracle.scenario.point_sets:
        draws = [[seen[number].rows[points.name] for number in oracle.training] for seen in epochs]
        if _is_left_to_chance(trial, epochs[0][0].case, points):
            assert not all(map(np.array_equal, *draws)), f"{points.name} has the same rows in the next epoch"
    for one, other in combinations(oracle.scenario.point_sets, 2):
        if (
            one.domain == other.domain
            and not other.same_as
            and _is_left_to_chance(trial, epochs[0][0].case, one)
        ):
            pairs = [
                (each.rows[one.name], each.rows[other.name]) for seen in epochs for each in seen.values()
            ]
            is_alike = all(np.array_equal(first[:8], second[:8]) for first, second in pairs)
            assert not is_alike, f"{one.name} and {other.name} are not drawn independently"


def check_evaluation_batches(trial) -> None:
    oracle, pipeline, sample = trial.oracle, trial.pipeline.for_evaluation(), trial.open_held_out()[0]
    case = oracle.transformed[oracle.held_out]
    if any(oracle.size_of(case, points) is None for points in oracle.scenario.point_sets):
        with refused("the case has too few rows"):
            pipeline([sample])
    else:
        check_batch(oracle, pipeline([sample]), [oracle.held_out], augmented=False)


def check_batch(oracle: Oracle, batch, numbers: list[int], *, augmented: bool) -> list[Traced]:
    sets = oracle.scenario.point_sets
    check_keys(oracle, batch, sets)
    samples = [trace(oracle, batch, *each, sets, augmented=augmented) for each in enumerate(numbers)]
    for points in sets:
        for traced in samples:
            check_draw(oracle, traced.case, points, traced.rows[points.name])
            if points.same_as:
                assert np.array_equal(traced.rows[points.name], traced.rows[points.same_as])
        check_indices(oracle, batch, points, [len(traced.rows[points.name]) for traced in samples])
    return samples


def check_draw(oracle: Oracle, case: Case, points: PointSet, rows: np.ndarray) -> None:
    """Each row comes as often as its share says, rounded up or down. Without weights all shares are equal."""
    size, available = oracle.size_of(case, points), oracle.rows_to_draw_from(case, points)
    assert len(rows) == size, f"{points.name} has {len(rows)} rows, not {size}"
    weights = oracle.weights(case, points.domain)
    if weights is None or points.count == "all":
        weights = np.ones(available)
    elif size < points.count:
        weights = weights > 0
    shares = size * weights / weights.sum()
    times = np.bincount(rows, minlength=len(weights))
    wrong = np.flatnonzero((np.abs(times - shares) > 1 + 1e-4) | _is_whole_and_missed(times, shares))
    assert not len(wrong), (
        f"{points.name} has a row {times[wrong[0]]} times whose share is {shares[wrong[0]]}"
    )


def _is_whole_and_missed(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (shares == np.round(shares)) & (times != shares)


def check_indices(oracle: Oracle, batch, points: PointSet, sizes: list[int]) -> None:
    if not points.index_prefix:
        return
    places = np.arange(len(sizes))
    owners = batch[f"{points.index_prefix}_batch_idx"].numpy()
    assert np.array_equal(owners, np.repeat(places, sizes)), f"the batch index of {points.name}"
    if points.supernodes:
        supernodes = batch[f"{points.index_prefix}_supernode_idx"].numpy()
        counts = [oracle.size_of_draw(points.supernodes, size) for size in sizes]
        assert np.array_equal(owners[supernodes], np.repeat(places, counts)), "supernodes of another sample"
        assert len(np.unique(supernodes)) == np.minimum(counts, sizes).sum(), "supernodes repeat"


def _is_left_to_chance(trial, case: Case, points: PointSet) -> bool:
    """Whether two draws of these rows can hardly be equal. A draw in one run has few outcomes."""
    is_few = points.count != "all" and points.count < trial.oracle.rows_to_draw_from(case, points) / 2
    return is_few and trial.scenario.draw_blocks != 1


def _check_chances(oracle: Oracle, chances: list[Chance]) -> None:
    for motion in oracle.scenario.motions:
        if isinstance(motion, RandomMirror) and motion.probability == 1:
            assert all(chance.mirrored for chance in chances), "a case is not mirrored"
        if isinstance(motion, RandomRotation):
            _check_spread([[chance.degrees] for chance in chances], motion.degrees, "angles")
        if isinstance(motion, RandomTranslation):
            _check_spread([chance.shift for chance in chances], motion.distance, "shifts")


def _check_spread(drawn: list, limit: float | list[float], what: str) -> None:
    assert (np.abs(drawn) <= np.add(limit, 1e-3)).all(), f"the {what} {drawn} go beyond {limit}"
    assert (np.ptp(drawn, axis=0) >= np.divide(limit, 1000)).all(), f"the {what} {drawn} hardly vary"
