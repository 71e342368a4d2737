"""`predict` shows a model the right chunks, and returns its answers in order and in physical units."""

from dataclasses import replace

import numpy as np
import torch

from typedflow.aero import predict

from ..reference.fields import describe
from ..reference.oracle import Oracle
from ..reference.scenario import PointSet, Scenario
from .batches import check_draw, check_indices
from .comparing import assert_close, refused
from .samples import source_rows_of
from .tracing import check_keys, trace

QUERIES_IN_A_CHUNK = 16_384


def _sets_in_prediction(scenario: Scenario) -> list[PointSet]:
    """The chunks are those that have the targets."""
    if scenario.is_point_model:
        return scenario.point_sets
    inputs = [points for points in scenario.point_sets if points.name != f"{points.domain}_query"]
    domains = [points.domain for points in scenario.point_sets if points.has_targets]
    chunks = [PointSet(f"{domain}_query", domain, QUERIES_IN_A_CHUNK, has_targets=True) for domain in domains]
    return [replace(points, has_targets=False) for points in inputs] + chunks


class _Model:
    """Checks each batch, and answers for its rows. No answer is a target, so none can be copied."""

    def __init__(self, oracle: Oracle, *, targets: bool) -> None:
        self.oracle, self.targets = oracle, targets
        self.sets = _sets_in_prediction(oracle.scenario)
        self.case = oracle.transformed[oracle.held_out]
        self.answers = {key: 0.5 * self.case[key] + 0.25 for key in oracle.scenario.outputs}
        self.seen: list[dict[str, np.ndarray]] = []

    def __call__(self, batch):
        oracle = self.oracle
        check_keys(oracle, batch, self.sets, targets=self.targets)
        rows = trace(oracle, batch, 0, oracle.held_out, self.sets, targets=self.targets).rows
        self.seen.append(rows)
        for points in self.sets:
            check_indices(oracle, batch, points, [len(rows[points.name])])
        chunks = {points.domain: rows[points.name] for points in self.sets if points.has_targets}
        outputs = {}
        for key, answer in self.answers.items():
            normalized = oracle.scaling(key).normalize(answer[chunks.get(describe(key).domain, ...)])
            outputs[key] = torch.from_numpy(normalized[None]).float()
        return outputs


def check_prediction(trial) -> None:
    _check(trial, targets=True)


def check_prediction_without_targets(trial) -> None:
    _check(trial, targets=False)


def check_input_from_missing_target(trial) -> None:
    keys = trial.scenario.made_from_targets

    def model(batch):
        raise AssertionError(f"the model gets {[batch[key] for key in keys]} for {keys}")

    if keys:
        with refused("the model reads what is made from a target that the case lacks"):
            predict(model, trial.pipeline, trial.open_held_out(targets=False)[0])


def _reason_to_refuse(model: _Model) -> str | None:
    oracle, scenario = model.oracle, model.oracle.scenario
    if lost := oracle.lost_keys(augmented=False) & set(scenario.outputs):
        return f"no inverse restores {lost}"
    from_targets = {key for step in scenario.transforms if step.makes_from_targets for key in step.changes}
    if not model.targets and from_targets & set(scenario.outputs):
        return "an inverse needs what is made from a target that the case lacks"
    if any(oracle.size_of(model.case, points) is None for points in model.sets if not points.has_targets):
        return "the case has too few rows for the model's inputs"
    return None


def _check(trial, *, targets: bool) -> None:
    oracle, pipeline, chunk_size = trial.oracle, trial.pipeline, trial.scenario.chunk_size
    model, sample = _Model(oracle, targets=targets), trial.open_held_out(targets=targets)[0]
    if reason := _reason_to_refuse(model):
        with refused(reason):
            predict(model, pipeline, sample, chunk_size=chunk_size)
        return
    predicted = predict(model, pipeline, sample, chunk_size=chunk_size)
    assert set(predicted) == set(model.answers), f"predict gives {sorted(predicted)}"
    physical, labelled = oracle.undo(model.case | model.answers, augmented=False), trial.open_held_out()[0]
    for key in model.answers:
        expected = physical[key]
        if domain := describe(key).domain:
            in_source = np.full_like(oracle.sources[oracle.held_out][key], np.nan)
            in_source[physical[f"{domain}_row"]] = expected
            expected = in_source[source_rows_of(labelled, domain)]
        assert_close(predicted[key], expected, f"the predicted {key}")
    for points in model.sets:
        draws = [rows[points.name] for rows in model.seen]
        if points.has_targets:
            _check_chunks(model, points, draws)
        else:
            check_draw(oracle, model.case, points, draws[0])
            assert all(np.array_equal(rows, draws[0]) for rows in draws), (
                f"{points.name} changes between chunks"
            )


def _check_chunks(model: _Model, points: PointSet, chunks: list[np.ndarray]) -> None:
    scenario, total = model.oracle.scenario, len(model.case[f"{points.domain}_row"])
    sizes = sorted({len(rows) for rows in chunks})
    wanted = scenario.chunk_size or (total if points.count == "all" else points.count)
    assert len(np.unique(np.concatenate(chunks))) == total, f"the chunks miss rows of {points.domain}"
    if scenario.is_point_model and scenario.chunk_size is None and wanted <= total:
        assert sizes == [wanted], f"a point model gets chunks of {sizes} rows, not {wanted}"
        assert all(len(np.unique(rows)) == wanted for rows in chunks), "a chunk has a row twice"
    else:
        assert sizes[-1] <= wanted, f"{points.name} comes in chunks of {sizes} rows"
        assert sizes[-1] > min(wanted, total) / 2 - 1, f"{points.name} comes in chunks of {sizes} rows"
