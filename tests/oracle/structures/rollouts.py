"""`predict` and `rollout` give what the same rule gives in NumPy. The rule uses all that a model is shown."""

from dataclasses import replace

import numpy as np
import torch

from typedflow.aero import predict, rollout

from ..checks.comparing import assert_close
from ..reference.arrangements import as_grid, as_rows
from ..reference.fields import describe, is_output
from ..reference.trajectories import StructuredOracle, outputs_of, stacked
from .batches import Part

_HELD = {"volume_velocity": [0, 5]}


def _advance(history: np.ndarray, drive: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A state for each of the lengths, from the steps of the history."""
    ages = np.arange(1, history.shape[-2] + 1)[:, None]
    states = [(history * ages).sum(-2) / (ages.sum() + 1) + drive * length for length in lengths]
    return np.stack([each + 0.1 * at for at, each in enumerate(states)], axis=-2)


def _drive(positions: np.ndarray, features: list[np.ndarray], edges, of_case: float) -> np.ndarray:
    drive = 0.2 * positions[:, :1] + 0.1 * sum(each.sum(1, keepdims=True) for each in features) + of_case
    for first, second in edges:
        drive[first] += 0.05 * positions[second, 1]
    return drive


def _has_whole_graph(oracle: StructuredOracle, points) -> bool:
    """With a count, the edges depend on how the rows are cut into chunks."""
    return oracle.scenario.is_a("graph", points.domain) and points.count == "all"


def _target_sets(oracle: StructuredOracle):
    """Queries take the place of anchors."""
    sets = [points for points in oracle.scenario.point_sets if points.has_targets]
    return [
        (replace(each, name=each.name.replace("anchor", "query")), "anchor" in each.name) for each in sets
    ]


class _Model:
    def __init__(self, oracle: StructuredOracle) -> None:
        self.oracle = oracle

    def __call__(self, batch):
        oracle, scenario, part = self.oracle, self.oracle.scenario, Part(self.oracle, batch, 0)
        assert not (scenario.time and [key for key in batch if key.endswith("_target")]), (
            "the future is shown"
        )
        given = [
            oracle.scaling(key).denormalize(part.of(key, None)) for key in scenario.keys_of("conditioning")
        ]
        of_case = 0.1 * sum(each.sum() for each in given)
        outputs = {
            key: self._answer(part, key, "", np.array([of_case]))[None] for key in scenario.keys_of("global")
        }
        for points, is_beside_anchors in _target_sets(oracle):
            domain, keys = points.domain, scenario.features_of(points)
            positions = part.of(f"{points.name}_position", domain)
            features = []
            if keys:
                cuts = np.cumsum([describe(key).width(scenario.dim) for key in keys])[:-1]
                columns = np.split(part.of(f"{points.name}_features", domain), cuts, axis=1)
                features = [
                    oracle.scaling(key).denormalize(each) for key, each in zip(keys, columns, strict=True)
                ]
            edges = part.edges(domain).T if _has_whole_graph(oracle, points) else ()
            drive = _drive(
                oracle.scaling(f"{domain}_position").denormalize(positions), features, edges, of_case
            )
            for key in scenario.keys_of("output", domain):
                rows = self._answer(part, key, "_query" * is_beside_anchors, drive)
                outputs[key] = self._arranged(rows, domain, batch)
        return {key: torch.from_numpy(np.ascontiguousarray(each)).float() for key, each in outputs.items()}

    def _answer(self, part: Part, key: str, role: str, drive: np.ndarray) -> np.ndarray:
        oracle, scenario = self.oracle, self.oracle.scenario
        if not scenario.time:
            return oracle.scaling(key).normalize(drive + np.arange(describe(key).width(scenario.dim)))
        history = oracle.scaling(key).denormalize(part.of(f"{key}{role}_history", describe(key).domain))
        lengths = np.ones(scenario.horizon)
        if scenario.time.get("uneven_steps"):
            lengths = part.of("time_step", None)[-scenario.horizon :]
        states = _advance(history, drive, lengths)
        if scenario.has_deltas:
            states = np.diff(states, axis=-2, prepend=history[..., -1:, :])
        return oracle.target_scaling(key).normalize(states)

    def _arranged(self, rows: np.ndarray, domain: str, batch) -> np.ndarray:
        scenario = self.oracle.scenario
        if scenario.is_a("grid", domain):
            layout = scenario.options["grid"]["layout"]
            _, shape = as_rows(batch["volume_position"][0].numpy(), scenario.dim, layout)
            return as_grid(rows, shape, layout)[None]
        return rows if scenario.is_a("graph", domain) else rows[None]


def _next_states(oracle: StructuredOracle, inputs, history: list, lengths: np.ndarray) -> list:
    """The horizon's outputs in physical units, on the source's rows. Those that are left out are NaN."""
    scenario, case = oracle.scenario, oracle.transform(inputs)
    window = oracle.prepare([inputs | each for each in history])
    of_case = 0.1 * sum(case[key].sum() for key in scenario.keys_of("conditioning"))
    drives = {None: np.array([of_case])}
    for points, _ in _target_sets(oracle):
        positions, features = (
            case[f"{points.domain}_position"],
            [case[key] for key in scenario.features_of(points)],
        )
        is_whole = _has_whole_graph(oracle, points)
        edges = oracle.edges(oracle.held_out, case, np.arange(len(positions))) if is_whole else ()
        drives[points.domain] = _drive(positions, features, edges, of_case)
    states = [{} for _ in lengths]
    for key in filter(is_output, scenario.keys):
        domain = describe(key).domain
        if scenario.time:
            answers = np.moveaxis(_advance(stacked(window, key), drives[domain], lengths), -2, 0)
        else:
            answers = [drives[domain] + np.arange(case[key].shape[-1])]
        for state, answer in zip(states, answers, strict=True):
            state[key] = np.full_like(inputs[key], np.nan)
            physical = oracle.undo(case | {key: answer}, augmented=False)[key]
            state[key][case[f"{domain}_row"] if domain else ...] = physical
    return states


def _expected(oracle: StructuredOracle, calls: int, held: dict) -> list:
    scenario, steps = oracle.scenario, oracle.sources[oracle.held_out]
    states = [*map(outputs_of, oracle.window(oracle.held_out, 0)[: scenario.history])]
    for call in range(calls):
        start, lengths = call * scenario.horizon * scenario.stride, np.ones(scenario.horizon)
        if scenario.time.get("uneven_steps"):
            lengths = oracle.step_lengths(oracle.held_out, start)[-scenario.horizon :]
        inputs = steps[min(oracle.present(start), len(steps) - 1)]
        ahead = _next_states(oracle, inputs, states[len(states) - scenario.history :], lengths)
        for state in ahead:
            for key, rows in held.items():
                state[key][rows] = states[-1][key][rows]
        states += ahead
    return states[scenario.history :]


def _compare(trial, found: dict, sample, states: list, what: str) -> None:
    assert set(found) == set(states[0]), f"{what} gives {sorted(found)}"
    for key, values in found.items():
        expected = stacked(states, key) if trial.scenario.time else states[0][key]
        domain = describe(key).domain
        assert_close(values, expected[sample[f"{domain}_row"][:, 0] if domain else ...], f"{key} from {what}")


def check_prediction(trial) -> None:
    for targets in (True, False):
        sample = trial.open_held_out(targets=targets)[0]
        found = predict(
            _Model(trial.oracle),
            trial.pipeline,
            sample,
            chunk_size=trial.scenario.chunk_size,
            extrapolate=True,
        )
        _compare(trial, found, sample, _expected(trial.oracle, 1, {}), "predict")


def check_rollout(trial) -> None:
    oracle, scenario = trial.oracle, trial.scenario
    if not scenario.time:
        return
    # Inputs that change are known only as far as the files go. Without those it goes past the data.
    within = 1 + (len(oracle.starts(oracle.held_out)) - 1) // (scenario.horizon * scenario.stride)
    calls = within if scenario.varying or scenario.time.get("uneven_steps") else within + 2
    steps = max(calls * scenario.horizon - scenario.seed % 2, 1)
    sample = trial.open_held_out(targets=scenario.seed % 3 > 0)[0]
    left = oracle.transform(oracle.sources[oracle.held_out][0])["volume_row"]
    held = {key: left[places] for key, places in _HELD.items() if scenario.seed % 4 > 1}
    hold = {key: np.isin(sample["volume_row"][:, 0], rows) for key, rows in held.items()}
    options = {"hold": hold or None, "chunk_size": scenario.chunk_size, "extrapolate": True}
    found = rollout(_Model(oracle), trial.pipeline, sample, steps=steps, **options)
    _compare(trial, found, sample, _expected(oracle, calls, held)[:steps], "rollout")
