import csv
import math
import pickle
from typing import TypedDict

import numpy as np
import pytest
import pyvista
import torch
from jaxtyping import Float
from torch.utils.data import ConcatDataset, Subset

from tests.aero_data.trajectories import LINE, ROWS, U, config_for, real_config, wave, write
from tests.graphs import making
from typedflow import ConfigError, DataError, ExtrapolationError, Select
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    ForceKeys,
    evaluate,
    measure,
    open_dataset,
    predict,
    rollout,
)
from typedflow.data.dataset import FileDataset

CASES = {"a": wave(0), "b": wave(1, steps=9)}


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "data", CASES)
    return tmp_path / "data"


def damping(horizon=1, factor=0.9):
    def model(batch):
        last = batch[f"{U}_history"][:, :, -1:]
        return {U: torch.cat([last * factor ** (step + 1) for step in range(horizon)], 2)}

    return model


def report_of(config, model=None, dataset=None, **options):
    model = model or damping(config.time.horizon)
    return evaluate(model, AeroMultistagePipeline(config), dataset or open_dataset(config), **options)


def errors(predicted, true):
    error = np.float64(predicted) - true
    figures = np.sqrt((error**2).sum() / (true**2).sum()), abs(error).mean(), np.sqrt((error**2).mean())
    return pytest.approx([*figures, abs(error).max()], rel=1e-5)


def figures(row):
    return [row[metric] for metric in ("relative_l2", "mae", "rmse", "max_error")]


@pytest.mark.parametrize("run_bytes", [1, 3000, 1 << 20])
@pytest.mark.parametrize(("history", "horizon", "stride"), [(1, 1, 1), (2, 3, 1), (2, 2, 2)])
def test_rollouts_single_steps_and_persistence_are_scored(
    root, monkeypatch, history, horizon, stride, run_bytes
):
    monkeypatch.setattr("typedflow.data.windows.RUN_BYTES", run_bytes)
    report = report_of(config_for(root, {"history": history, "horizon": horizon, "stride": stride}))
    assert [row["case"] for row in report.rows] == ["a", "b"]
    for at, (case, u) in enumerate(CASES.items()):
        present, true = u[(history - 1) * stride], u[history * stride :: stride]
        rolled = present * 0.9 ** np.arange(1, len(true) + 1)[:, None, None]
        assert figures(report.rows[at]) == errors(rolled, true)
        assert figures(report.persistence.rows[at]) == errors(present, true)
        by_step = [row for row in report.step_rows if row["case"] == case]
        assert [*map(figures, by_step)] == [*map(errors, rolled, true)]
        assert [row["time"] for row in by_step] == (np.arange(len(u)) / 10)[
            history * stride :: stride
        ].tolist()
        starts = np.arange(len(u) - (history + horizon - 1) * stride) + (history - 1) * stride
        assert figures(report.one_step.rows[at]) == errors(0.9 * u[starts], u[starts + stride])
        assert figures(report.one_step.persistence.rows[at]) == errors(u[starts], u[starts + stride])
    long, short = (report.by_step(U, "mae", case) for case in CASES)
    assert report.by_step(U, "mae") == pytest.approx(
        [*np.add(long[: len(short)], short) / 2, *long[len(short) :]]
    )
    assert not report.diverged
    assert pickle.loads(pickle.dumps(report)).step_rows == report.step_rows


def test_the_calls_of_a_long_case_are_its_steps_and_a_few_windows(tmp_path):
    write(tmp_path, {"a": wave(0, steps=60)})
    config, calls = config_for(tmp_path), []
    for options, count in [
        ({}, 59 + 16),
        ({"steps": 5, "windows": 2}, 7),
        ({"steps": 1, "windows": "all"}, 60),
    ]:
        calls.clear()
        report_of(config, lambda batch: calls.append(1) or damping()(batch), **options)
        assert len(calls) == count


def test_a_long_case_is_read_in_runs_of_bounded_size(tmp_path, monkeypatch):
    write(tmp_path, {"a": wave(0, steps=60)})
    lengths, reader = [], FileDataset._values_at
    monkeypatch.setattr("typedflow.data.windows.RUN_BYTES", 20 * wave(0)[0].nbytes)
    monkeypatch.setattr(
        FileDataset, "_values_at", lambda *given: lengths.append(len(given[3])) or reader(*given)
    )
    report_of(config_for(tmp_path), windows=1)
    assert (sum(lengths), max(lengths)) == (59 + 1, 5)


@pytest.mark.parametrize("hold", [[0, 5], {U: np.isin(range(ROWS), [0, 5])}, lambda window: [0, 5]])
def test_held_rows_take_their_true_values_also_under_persistence(root, monkeypatch, hold):
    monkeypatch.setattr("typedflow.data.windows.RUN_BYTES", 3000)
    config, u = config_for(root), CASES["a"]

    def shifting(batch):
        return {U: batch[f"{U}_history"].roll(1, 1)}

    report, dataset = report_of(config, shifting, hold=hold), open_dataset(config)
    true = dataset.future(0)[U]
    rolled = rollout(shifting, AeroMultistagePipeline(config), dataset[0], 11, hold=([0, 5], true))[U]
    assert figures(report.rows[0]) == errors(rolled, true.numpy())
    held = np.isin(range(ROWS), [0, 5])[:, None]
    assert figures(report.persistence.rows[0]) == errors(np.where(held, u[1:], u[0]), u[1:])
    assert figures(report.one_step.rows[0]) == errors(np.where(held, u[1:], np.roll(u[:-1], 1, 1)), u[1:])


@pytest.mark.parametrize(("factor", "step"), [(2, 4), (1e20, 2), (math.nan, 1)])
def test_a_rollout_that_blows_up_is_named_and_counts(root, tmp_path, monkeypatch, factor, step):
    report = report_of(config_for(root), damping(factor=factor))
    assert report.diverged["a"] == step
    assert 'The rollout diverges in "a", "b"' in repr(report)
    assert report.means[U]["relative_l2"] > 100
    assert len(report.by_step(U)) == 11
    assert report.persistence.means[U]["relative_l2"] < 3
    assert not report.persistence.diverged
    drawn = []
    monkeypatch.setattr("typedflow.aero.evaluation.plot.write_figure", lambda _, each: drawn.append(each))
    report.plot(tmp_path / "errors.png")
    drawn[0].savefig(tmp_path / "errors.png")
    assert "diverges in 2 cases" in drawn[0].axes[0].get_title()
    assert np.isfinite(drawn[0].axes[0].get_ylim()).all()


def test_rows_that_a_select_leaves_out_are_no_divergence(tmp_path):
    write(tmp_path, CASES)
    fields = {
        U: {"array": "u", "axes": "time x channel"},
        "volume_position": {"array": "x", "axes": "x channel"},
    }
    grid = {"domain": "volume", "layout": "channels_last"}
    config = config_for(tmp_path, fields=fields, grid=grid, transforms=[{"stage": "GridStride", "step": 2}])
    report, u = report_of(config, lambda batch: {U: 0.9 * batch[f"{U}_history"]}), CASES["a"][:, ::2]
    assert not report.diverged
    assert report.left_out == {("a", U): ROWS // 2, ("b", U): ROWS // 2}
    assert figures(report.rows[0]) == errors(u[0] * 0.9 ** np.arange(1, 12)[:, None, None], u[1:])
    assert figures(report.persistence.rows[0]) == errors(u[0], u[1:])


class Position(TypedDict):
    volume_position: Float[torch.Tensor, "n 1"]


class Inside(Select[Position]):
    def rows(self, sample):
        return sample["volume_position"][:, 0] <= float(LINE.max()) + 0.005


@pytest.mark.parametrize("run_bytes", [1, 1 << 20])
def test_rows_that_a_select_drops_later_are_no_divergence(tmp_path, monkeypatch, run_bytes):
    monkeypatch.setattr("typedflow.data.windows.RUN_BYTES", run_bytes)
    u, places = CASES["a"], np.tile(LINE, (12, 1, 1))
    places[2:] += 0.01
    write(tmp_path, {"a": u}, places=lambda *_: places)
    moving = config_for(tmp_path, fields={"volume_position": {"array": "places", "axes": "time row channel"}})
    settings = moving.model_dump(exclude_unset=True) | {"transforms": [{"stage": "Inside"}]}
    report = report_of(AeroConfig.model_validate(settings, stages=[Inside]))
    assert (report.diverged, report.left_out) == ({}, {("a", U): 1})
    wanted = [abs(0.9**step * u[0] - u[step])[: ROWS - (step > 2)].mean() for step in range(1, 12)]
    assert report.by_step(U, "mae") == pytest.approx(wanted, rel=1e-5)


def test_forces_by_step_follow_normals_that_vary(tmp_path):
    cases = {name: u[..., :1] for name, u in CASES.items()}
    write(tmp_path, cases, n=lambda _, u: np.sign(np.roll(u, 1, 0)), a=lambda *_: 1 + LINE)
    specs = {"domains": {"volume": {"output_dims": {"u": 1}, "auxiliary_dims": {"n": 1, "a": 1}}}}
    fields = {"n": {"array": "n", "axes": "time row channel"}, "a": {"array": "a", "axes": "row channel"}}
    config = config_for(tmp_path, fields=fields, data_specs={"position_dim": 1, **specs})
    report, u = (
        report_of(config, forces=ForceKeys(pressure=U, normals="n", area="a"), weights="a"),
        cases["a"],
    )
    rolled = u[0] * 0.9 ** np.arange(1, 12)[:, None, None]
    wanted = [-(each * np.sign(u[:-1]) * (1 + LINE)).sum(1) for each in (rolled, u[1:])]
    np.testing.assert_allclose(report.values("force", "a"), wanted, rtol=1e-4)
    assert report.by_step("force", "mae", "a") == pytest.approx(abs(wanted[0] - wanted[1]).ravel(), rel=1e-3)
    weighted = (abs(rolled - u[1:]) * (1 + LINE)).sum((1, 2)) / (1 + LINE).sum()
    assert report.by_step(U, "mae", "a") == pytest.approx(weighted, rel=1e-5)


@pytest.mark.parametrize(
    "time", [{"history": 2, "horizon": 2, "stride": 2}, {"horizon": 2, "uneven_steps": True}]
)
def test_whole_trajectories_in_memory_give_the_report_of_their_files(tmp_path, time):
    write(tmp_path, CASES, push=lambda _, u: u[:, 0, :1])
    push = {"push": {"array": "push", "axes": "time channel"}}
    config = config_for(tmp_path, time, fields=push, specs={"conditioning_dims": {"push": 1}})

    def model(batch):
        return {U: damping(2)(batch)[U] + batch["push"] * batch.get("time_step", torch.ones(1, 1))[0, 0]}

    items = [
        {
            "volume_position": torch.tensor(LINE),
            U: u.swapaxes(0, 1),
            "push": torch.tensor(u[:, 0, :1]),
        }
        | ({"time_step": torch.full([len(u) - 1], 0.1)} if config.time.uneven_steps else {})
        for u in CASES.values()
    ]
    files, memory = report_of(config, model), report_of(config, model, items)
    for first, second in (files.step_rows, memory.step_rows), (files.one_step.rows, memory.one_step.rows):
        np.testing.assert_allclose([*map(figures, first)], [*map(figures, second)], rtol=1e-5)


def test_a_view_of_some_windows_rolls_out_from_its_earliest(root):
    config = config_for(root)
    dataset, u = open_dataset(config), CASES["a"]
    report = report_of(config, dataset=Subset(dataset, [8, 12, 6]))
    assert [row["case"] for row in report.rows] == ["a", "b"]
    assert figures(report.persistence.rows[0]) == errors(u[6], u[7:])
    assert figures(report.one_step.persistence.rows[0]) == errors(u[[6, 8]], u[[7, 9]])
    with pytest.raises(DataError, match="Several cases are named"):
        report_of(config, dataset=ConcatDataset([dataset, open_dataset(config)]))


def test_windows_of_ones_own_are_grouped_by_their_case(root):
    config = config_for(root, {"horizon": 2})
    files = open_dataset(config)

    class Own(list):
        case_name = staticmethod(files.case_name)

    report = report_of(config, dataset=Own(map(dict, files)))
    assert report.rows == report_of(config, steps=2).rows
    assert report.one_step.rows == report_of(config).one_step.rows


def test_the_report_prints_saves_and_draws(root, tmp_path, monkeypatch):
    report = report_of(config_for(root))
    lines = repr(report).splitlines()
    assert lines[0] == "Means over 2 cases, rolled out for 8 to 11 steps:"
    wanted = [report.persistence.one_step.means[U]["relative_l2"], report.persistence.by_step(U)[1]]
    assert lines[-1].split()[:4] == [U, "persistence", *(f"{each:.4g}" for each in wanted)]
    assert repr(report.one_step).startswith("Means over 2 cases, one step from 8 to 11 windows of each:")
    report.save(table := tmp_path / "steps.csv", by_step=True)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [float(row["rmse"]) for row in rows] == [row["rmse"] for row in report.step_rows]
    drawn = []
    monkeypatch.setattr("typedflow.aero.evaluation.plot.write_figure", lambda _, each: drawn.append(each))
    report.plot(tmp_path / "steps.png")
    curves = {line.get_label(): line.get_ydata().tolist() for line in drawn[0].axes[0].lines}
    assert (curves["model"], curves["persistence"]) == (report.by_step(U), report.persistence.by_step(U))
    report.one_step.plot(tmp_path / "one.png")
    assert len(drawn[1].axes) == 2


def test_a_rollout_is_written_as_a_series(shared_data, tmp_path):
    config = real_config(shared_data, "cavity", num_volume_points="all")

    def model(batch):
        return {key: batch[f"{key}_history"] + 1 for key in (U, "volume_p")}

    report = report_of(config, model, vtk_directory=tmp_path, steps=3)
    reader = pyvista.get_reader(tmp_path / "openfoam_cavity/volume.pvd")
    assert reader.time_values == [0.5, 1, 1.5]
    reader.set_active_time_value(1.5)
    assert abs(reader.read()[0][f"{U}_error"]).max() == pytest.approx(report.by_step(U, "max_error")[2])


def test_a_case_far_from_training_is_named_or_refused(root):
    config = config_for(root, normalize=True, dataset_statistics=measure(config_for(root)).statistics)
    far = [{"volume_position": 1000 * torch.tensor(LINE), U: torch.tensor(CASES["a"]).transpose(0, 1)}]
    assert "too large" in report_of(config, dataset=far).extrapolated["0"]
    assert not report_of(config).extrapolated
    with pytest.raises(ExtrapolationError):
        report_of(config, dataset=far, extrapolate=False)


def test_what_cannot_be_scored_is_refused(root):
    config = config_for(root)
    for options, error, cause in [
        ({"dataset": open_dataset(config, targets=False)}, DataError, "only histories"),
        ({"dataset": [open_dataset(config, targets=False)[0]]}, DataError, "no steps after a history"),
        ({"dataset": open_dataset(config_for(root, {"stride": 2}))}, DataError, "the stride 2"),
        ({"hold": ([0], 1.0)}, ConfigError, "true values"),
        ({"steps": 0}, ConfigError, "steps must be 1 or more"),
        ({"windows": "every"}, ConfigError, "windows must be"),
    ]:
        with pytest.raises(error, match=cause):
            report_of(config, **options)
    broken = CASES["a"].copy()
    broken[7, 3, 1] = np.nan
    write(root, {"a": broken})
    with pytest.raises(DataError, match=r'"a".*NaN in step 7, row 3'):
        report_of(config)


def test_a_steady_graph_is_scored_and_has_no_steps():
    def degrees(batch):
        return {"volume_heat": batch[making.EDGES][0].bincount()[:, None].float()}

    pipeline, cases = making.pipeline_for(), [making.ring(5), making.ring(7)]
    report = evaluate(degrees, pipeline, cases)
    assert [row["max_error"] for row in report.rows] == [2, 4]
    with pytest.raises(ConfigError, match='for a config with a section "time"'):
        evaluate(degrees, pipeline, cases, steps=3)
    with pytest.raises(ConfigError, match="has no `persistence`"):
        _ = report.persistence


@pytest.mark.parametrize("transforms", [[], [{"stage": "GridStride", "step": 2}]])
def test_a_steady_grid_is_scored(shared_data, transforms):
    config = real_config(shared_data, "darcy", transforms=transforms)
    pipeline, cases = AeroMultistagePipeline(config), Subset(open_dataset(config, "test"), range(2))

    def model(batch):
        return {U: batch["volume_features"].cumsum(-1) / 10}

    predicted = predict(model, pipeline, cases[1])[U].numpy()
    kept = ~np.isnan(predicted)
    assert figures(evaluate(model, pipeline, cases).rows[1]) == errors(
        predicted[kept], cases[1][U].numpy()[kept]
    )
