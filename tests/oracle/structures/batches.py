"""Samples, statistics and batches have the oracle's values, and `inverse` gives its states."""

from itertools import product

import numpy as np
import torch
import yaml
from scipy.spatial import KDTree

from ..checks.comparing import assert_close, to_numpy
from ..reference.arrangements import GridChance, RandomGridCrop, as_rows
from ..reference.fields import describe, is_output
from ..reference.motions import Chance
from ..reference.oracle import find_rows
from ..reference.scenario import PointSet
from ..reference.trajectories import StructuredOracle, Window, stacked
from .files import case_name


def windows_of(
    oracle: StructuredOracle, numbers: list[int], *, targets: bool = True
) -> list[tuple[int, int]]:
    """The case and the first step of each item."""
    return [(number, start) for number in numbers for start in oracle.starts(number, targets=targets)]


def check_samples(trial) -> None:
    oracle, scenario = trial.oracle, trial.scenario
    held_out = trial.open_held_out(targets=False)
    for dataset, numbers in ((trial.dataset, oracle.training), (held_out, [oracle.held_out])):
        windows = windows_of(oracle, numbers, targets=dataset is trial.dataset)
        assert len(dataset) == len(windows), f"the data set has {len(dataset)} items, not {len(windows)}"
        for index, (number, start) in enumerate(windows):
            assert dataset.case_name(index) == case_name(scenario, number)
            window = oracle.window(number, start)
            kept = window if dataset is trial.dataset else window[: scenario.history]
            _check_sample(oracle, dict(dataset[index]), number, start, window[0], kept)


def _check_sample(oracle: StructuredOracle, sample, number: int, start: int, case, window: Window) -> None:
    scenario = oracle.scenario
    rows = {domain: sample.pop(f"{domain}_row")[:, 0].numpy() for domain in scenario.domains}
    for domain, order in rows.items():
        is_in_order = np.array_equal(order, case[f"{domain}_row"])
        assert is_in_order != (scenario.store == "shuffled"), f"{domain} has the wrong order"
    assert window or not any(map(is_output, sample)), "a sample without targets has outputs"
    for key in set(sample) & set(scenario.keys):
        expected = stacked(window, key) if is_output(key) and scenario.time else case[key]
        assert_close(sample[key], expected[rows.get(describe(key).domain, ...)], f"the sample's {key}")
    if scenario.is_a("grid", "volume"):
        assert tuple(sample["volume_shape"]) == scenario.shapes[number]
    if scenario.options.get("graph", {}).get("edges") == "mesh":
        _check_edges(sample["volume_edge_index"].numpy(), oracle.edges(number, case, rows["volume"]))
    if scenario.time.get("uneven_steps") and start in oracle.starts(number):
        assert_close(sample["time_step"], oracle.step_lengths(number, start), "the sample's time_step")


def _check_edges(edge_index: np.ndarray, expected: set) -> None:
    found = [*map(tuple, edge_index.T.tolist())]
    assert len(found) == len(set(found)), "an edge comes twice"
    assert set(found) == expected, f"extra edges {set(found) - expected}, and lacking {expected - set(found)}"


def check_statistics(trial) -> None:
    written = yaml.safe_load((trial.folder / "stats.yaml").read_text())
    for name, expected in trial.oracle.statistics.items():
        assert_close(written[name], expected, name)


def check_batches(trial) -> None:
    oracle, seen = trial.oracle, []
    windows = windows_of(oracle, oracle.training)
    loader = trial.make_loader(trial.scenario.batch_size, workers=trial.scenario.workers)
    noises: list[np.ndarray] = []
    for batch in loader:
        seen += loader.batch_indices
        noises += _check_batch(
            trial.pipeline, oracle, batch, [windows[each] for each in loader.batch_indices], True
        )
    assert sorted(seen) == [*range(len(windows))], "an epoch has not each window once"
    if noises:
        spread, wanted = np.concatenate([*map(np.ravel, noises)]).std(), trial.scenario.time["noise"]
        assert 0.6 * wanted < spread < 1.4 * wanted, f"the noise has a spread of {spread}, not {wanted}"


def check_evaluation_batches(trial) -> None:
    oracle, pipeline, dataset = trial.oracle, trial.pipeline.for_evaluation(), trial.open_held_out()
    windows = windows_of(oracle, [oracle.held_out])
    _check_batch(
        pipeline, oracle, pipeline([dataset[0], dataset[len(windows) - 1]]), windows[:1] + windows[-1:], False
    )


class Part:
    """One sample of a batch, with every key as rows."""

    def __init__(self, oracle: StructuredOracle, batch, place: int) -> None:
        self.scenario, self.batch, self.place = oracle.scenario, batch, place

    def of(self, key: str, domain: str | None, values=None) -> np.ndarray:
        """`values` takes the place of the batch, and is arranged like it."""
        whole, scenario = (values or self.batch)[key], self.scenario
        if scenario.is_a("graph", domain or ""):
            return to_numpy(whole[self.batch[f"{domain}_batch_idx"] == self.place])
        if scenario.is_a("grid", domain or ""):
            return as_rows(to_numpy(whole[self.place]), scenario.dim, scenario.options["grid"]["layout"])[0]
        return to_numpy(whole[self.place])

    def edges(self, domain: str) -> np.ndarray:
        edge_index, owners = (
            self.batch[f"{domain}_edge_index"].numpy(),
            self.batch[f"{domain}_batch_idx"].numpy(),
        )
        assert np.array_equal(*owners[edge_index]), "an edge joins two samples"
        return edge_index[:, owners[edge_index[0]] == self.place] - (owners < self.place).sum()


def history_key(output: str, points: PointSet | None) -> str:
    return f"{output}_history" if points is None or points.has_targets else f"{output}_input_history"


def _check_batch(
    pipeline, oracle, batch, windows: list[tuple[int, int]], augmented: bool
) -> list[np.ndarray]:
    """Gives the noise on its histories."""
    scenario, noises = oracle.scenario, []
    _check_keys(oracle, batch)
    outputs = {key.removesuffix("_target"): value for key, value in batch.items()}
    undone = [pipeline.inverse(batch), pipeline.inverse(outputs)]
    for place, (number, start) in enumerate(windows):
        part, source = Part(oracle, batch, place), oracle.window(number, start)
        window = oracle.prepare(source, _chance_of(oracle, part, source[0]) if augmented else None)
        physical = [oracle.undo(case, augmented=augmented) for case in window[scenario.history :]]
        for points in [*scenario.point_sets, None]:
            rows = _check_inputs(oracle, part, number, window[0], points)
            domain = points and points.domain
            for key in scenario.keys_of("output" if points else "global", domain):
                noises += _check_output(oracle, part, key, window, points, rows, augmented)
                expected = stacked(physical, key) if scenario.time else physical[0][key]
                for values in undone if points is None or points.has_targets else ():
                    assert_close(part.of(key, domain, values), expected[rows], f"{key} from inverse")
        if scenario.time.get("uneven_steps"):
            assert_close(part.of("time_step", None), oracle.step_lengths(number, start), "time_step")
    if graph := scenario.options.get("graph"):
        ends = to_numpy(batch[f"{graph['domain']}_position"][batch[f"{graph['domain']}_edge_index"]])
        lengths = np.linalg.norm(ends[0] - ends[1], axis=1, keepdims=True)
        assert_close(
            batch[f"{graph['domain']}_edge_features"],
            np.hstack([ends[0] - ends[1], lengths]),
            "edge features",
        )
    return noises


def _check_keys(oracle: StructuredOracle, batch) -> None:
    scenario = oracle.scenario
    floats = {*scenario.keys_of("conditioning"), *(key for step in scenario.transforms for key in step.makes)}
    floats |= {"time_step"} if scenario.time.get("uneven_steps") else set()
    integers = {f"{domain}_row" for domain in scenario.domains}
    for points in [*scenario.point_sets, None]:
        outputs = scenario.keys_of("output", points.domain) if points else scenario.keys_of("global")
        floats |= {history_key(key, points) for key in outputs if scenario.time}
        floats |= {f"{key}_target" for key in outputs}
        if points:
            floats |= {f"{points.name}_position", *scenario.keys_of("auxiliary", points.domain)}
            floats |= {f"{points.name}_features"} if scenario.features_of(points) else set()
    if graph := scenario.options.get("graph"):
        floats.add(f"{graph['domain']}_edge_features")
        integers |= {f"{graph['domain']}_edge_index", f"{graph['domain']}_batch_idx"}
    dtypes = dict.fromkeys(floats, torch.float32) | dict.fromkeys(integers, torch.int64)
    assert {key: value.dtype for key, value in batch.items()} == dtypes


def _chance_of(oracle: StructuredOracle, part: Part, source) -> Chance:
    """What the augmentations drew, as the row numbers and the positions tell."""
    scenario, case = oracle.scenario, oracle.transform(source)
    numbers = part.of("volume_row", "volume")[:, 0].astype(int)
    if scenario.is_a("grid", "volume"):
        crop = next((step.size for step in scenario.steps if isinstance(step, RandomGridCrop)), None)
        corners = [*product(*(range(size - crop + 1) for size in case["volume_shape"]))] if crop else [()]
        for chance in (GridChance(mirrored=each, starts=at) for each in (False, True) for at in corners):
            if np.array_equal(oracle.prepare([source], chance)[0]["volume_row"], numbers):
                return chance
        raise AssertionError(f"no crop and no mirror gives the rows {numbers}")
    (points,) = (each for each in scenario.point_sets if each.domain == "volume" and each.has_targets)
    after = oracle.scaling("volume_position").denormalize(part.of(f"{points.name}_position", "volume"))
    return oracle.infer_chance(case["volume_position"][find_rows(case, "volume", numbers)], after)


def _check_inputs(oracle: StructuredOracle, part: Part, number: int, case, points: PointSet | None):
    """Gives the rows of the case that the set has."""
    scenario = oracle.scenario
    if points is None:
        for key in scenario.keys_of("conditioning"):
            assert_close(oracle.scaling(key).denormalize(part.of(key, None)), case[key], key)
        return ...
    domain, key = points.domain, f"{points.domain}_position"
    positions = oracle.scaling(key).denormalize(part.of(f"{points.name}_position", domain))
    rows = KDTree(case[key]).query(positions)[1]
    assert_close(positions, case[key][rows], f"{points.name}_position")
    assert len(set(rows)) == len(rows) == (len(case[key]) if points.count == "all" else points.count)
    if scenario.is_a("grid", domain):
        assert np.array_equal(rows, np.arange(len(rows))), "the grid's points are out of order"
    if features := scenario.features_of(points):
        expected = np.hstack([oracle.scaling(each).normalize(case[each][rows]) for each in features])
        assert_close(part.of(f"{points.name}_features", domain), expected, f"{points.name}_features")
    if points.has_targets:
        assert np.array_equal(part.of(f"{domain}_row", domain)[:, 0], case[f"{domain}_row"][rows])
    if scenario.is_a("graph", domain):
        _check_edges(part.edges(domain), oracle.edges(number, case, rows))
    return rows


def _check_output(
    oracle, part: Part, key: str, window: Window, points, rows, augmented: bool
) -> list[np.ndarray]:
    scenario, domain, noises = oracle.scenario, points and points.domain, []
    states = stacked(window, key)[rows] if scenario.time else window[0][key][rows]
    if scenario.time:
        history, states = np.split(states, [scenario.history], axis=-2)
        given = part.of(history_key(key, points), domain)
        if augmented and scenario.time["noise"]:
            noises.append(given - oracle.scaling(key).normalize(history))
        else:
            assert_close(oracle.scaling(key).denormalize(given), history, history_key(key, points))
    if points is None or points.has_targets:
        found = oracle.target_scaling(key).denormalize(part.of(f"{key}_target", domain))
        if scenario.has_deltas:
            found = oracle.scaling(key).denormalize(given)[..., -1:, :] + found.cumsum(-2)
        assert_close(found, states, f"the states that {key}_target stands for")
    return noises
