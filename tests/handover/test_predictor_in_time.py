import json

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.trajectories import LINE, U, config_for, real_config, wave, write
from typedflow import CheckError, ConfigError, DataError, ExtrapolationError
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    Predictor,
    convert,
    measure,
    open_dataset,
    predict,
    rollout,
)

TIME = {"history": 2, "horizon": 2, "stride": 2, "target": "delta", "noise": 0.1}
FLOW = wave(0)
HISTORY = FLOW[[0, 2]].swapaxes(0, 1)


def stepper(horizon=1):
    """Every input has a part in every output, and so has the order of the history."""

    def model(batch):
        histories = {
            key.removesuffix("_history"): each for key, each in batch.items() if key.endswith("_history")
        }
        others = [each for key, each in batch.items() if key.removesuffix("_history") not in histories]
        seen = sum((each.flatten() * torch.linspace(0, 1, each.numel())).mean().sin() for each in others)
        return {
            key: torch.stack(
                [0.9 * each[..., -1, :] - 0.1 * each[..., 0, :] + seen + at for at in range(horizon)], -2
            )
            for key, each in histories.items()
        }

    return model


def handed_over(config, model=None):
    """A predictor, and `rollout` from a window of the data set."""
    model, pipeline = model or stepper(config.time.horizon), AeroMultistagePipeline(config)
    predictor = Predictor(model, json.loads(json.dumps(pipeline.state_dict())))
    return predictor, lambda at, steps, **more: rollout(
        model, pipeline, open_dataset(config)[at], steps, **more
    )


def assert_same(found, wanted):
    torch.testing.assert_close(dict(found), wanted, rtol=1e-5, atol=1e-6)


def sheet(time, moving=0.0, size=4):
    mesh = pyvista.Plane(i_resolution=size, j_resolution=size).triangulate().rotate_x(moving * time)
    mesh.clear_data()
    mesh["p"] = np.sin(np.arange(mesh.n_points) + 10 * time)
    return mesh


def series(folder, times, **shape):
    folder.mkdir(parents=True, exist_ok=True)
    for at, time in enumerate(times):
        sheet(time, **shape).save(folder / f"step_{at}.vtp")
    entries = "".join(f'<DataSet timestep="{time}" file="step_{at}.vtp"/>' for at, time in enumerate(times))
    (folder / "run.pvd").write_text(
        f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>'
    )
    return folder / "run.pvd"


def of_sheets(root, moving=0.0, time=None, source=None, times=(0, 0.1, 0.2, 0.3, 0.4, 0.5), **keys):
    run = {"file": series(root / "data/a", times, moving=moving).name, "time": "all"}
    fields = {
        "surface_position": run,
        "surface_p": {**run, "array": "p", **(source or {})},
        "surface_normals": {**run, "derive": "normals"},
    }
    specs = {
        "position_dim": 3,
        "surface_output_dims": {"p": 1},
        "surface_feature_dim": {"surface_normals": 3},
    }
    dataset = {"root": root / "data", "fields": fields}
    settings = {
        "num_surface_points": "all",
        "use_physics_features": True,
        "time": time or {"history": 2},
        **keys,
    }
    return AeroConfig.model_validate({"data_specs": specs, "dataset": dataset, **settings})


@pytest.fixture
def waves(tmp_path):
    write(tmp_path, {"a": FLOW})
    statistics = measure(config_for(tmp_path, TIME)).statistics
    return config_for(tmp_path, TIME, normalize=True, dataset_statistics=statistics)


def test_arrays_give_what_predict_and_rollout_give(waves):
    predictor, rolled = handed_over(waves)
    once = predict(stepper(2), AeroMultistagePipeline(waves), open_dataset(waves)[0])
    assert_same(predictor.predict(volume=LINE, volume_u=HISTORY), once)
    for hold in None, [0, 3], {U: (LINE[:, 0] > 0.5, [1, 2])}:
        result = predictor.predict(
            volume=LINE, volume_u=torch.tensor(HISTORY), steps=7, hold=hold, times=[1, 1.2]
        )
        assert_same(result, rolled(0, 7, hold=hold))
    assert result.times == pytest.approx(1.4 + 0.2 * np.arange(7))


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        ({"volume_u": None}, CheckError, 'history of "volume_u". Give that as an array'),
        ({"volume_u": FLOW[0]}, DataError, r"shape \[24, 2\]. Give its history of 2 steps as \[rows, 2, 2\]"),
        ({"volume_u": FLOW[:2]}, DataError, r"shape \[2, 24, 2\]"),
        ({"volume_u": FLOW[:4].swapaxes(0, 1)}, DataError, "history of 2 steps"),
        ({"volume_u": HISTORY[:5]}, DataError, "has 5 rows"),
        ({"volume_u": HISTORY * [[np.nan], [1]]}, DataError, "NaN"),
        ({"volume": LINE[:, None].repeat(3, 1)}, DataError, "had no steps in training"),
        ({"times": [0, 0.1]}, DataError, r"training's were 0.2 apart"),
        ({"times": [0.2, 0]}, DataError, "do not increase"),
        ({"times": 0.2}, CheckError, "as 2 numbers"),
        ({"steps": 0}, ConfigError, "1 or more"),
        ({"volume_u_history": HISTORY}, CheckError, 'takes no "volume_u_history"'),
    ],
)
def test_a_history_that_cannot_be_right_is_refused(waves, given, error, cause):
    with pytest.raises(error, match=cause):
        handed_over(waves)[0].predict(**{"volume": LINE, "volume_u": HISTORY, **given})


def test_an_input_that_varied_is_needed_by_step(tmp_path):
    write(tmp_path, {"a": FLOW}, push=lambda _, u: u[:, 0, :1], total=lambda _, u: u.sum(1))
    fields = {key: {"array": key, "axes": "time channel"} for key in ("push", "total")}
    specs = {"conditioning_dims": {"push": 1}, "global_output_dims": {"total": 2}}
    predictor, rolled = handed_over(config_for(tmp_path, {"history": 2}, fields=fields, specs=specs))
    start = {"volume": LINE, "volume_u": FLOW[:2].swapaxes(0, 1), "total": FLOW[:2].sum(1)}
    assert_same(predictor.predict(**start, push=FLOW[1, 0, 0]), rolled(0, 1))
    for push in FLOW[1:5, 0, 0].tolist(), FLOW[1:, 0, :1]:
        assert_same(predictor.predict(**start, push=push, steps=4), rolled(0, 4))
    with pytest.raises(CheckError, match=r'"push" changes in time, and is needed for 3 steps .* given for 0'):
        predictor.predict(**start, push=1, steps=4)


def test_without_a_dataset_section_an_input_is_given_once_or_for_every_step():
    specs = {"position_dim": 1, "volume_output_dims": {"u": 1}, "conditioning_dims": {"push": 1}}
    config = AeroConfig.model_validate({"data_specs": specs, "time": {}, "num_volume_points": "all"})
    state, start = AeroMultistagePipeline(config).state_dict(), {"volume": [[0]], "volume_u": [1], "steps": 3}
    predictor = Predictor(lambda batch: {U: batch[f"{U}_history"] + batch["push"]}, state)
    assert predictor.predict(**start, push=1)[U].ravel().tolist() == [2, 3, 4]
    assert predictor.predict(**start, push=[1, 2, 3])[U].ravel().tolist() == [2, 4, 7]
    with pytest.raises(CheckError, match="needed for 2 steps after the present, but is given for 1"):
        predictor.predict(**start, push=[1, 2])


def test_uneven_steps_take_their_times(tmp_path):
    times = [0, 0.1, 0.3, 0.4, 0.8, 0.9]
    time = {"history": 2, "horizon": 2, "uneven_steps": True}
    predictor, rolled = handed_over(of_sheets(tmp_path, 50, time, times=times))
    result = predictor.predict(surface=tmp_path / "data/a/run.pvd", steps=4, times=times)
    assert_same(result, rolled(0, 4))
    assert result.times == times[2:]
    with pytest.raises(CheckError, match=r"as 4 numbers.*takes their lengths"):
        predictor.predict(surface=tmp_path / "data/a/run.pvd")


def test_a_file_goes_on_from_its_last_steps_at_the_length_of_trainings(tmp_path):
    predictor, rolled = handed_over(of_sheets(tmp_path))
    assert_same(
        predictor.predict(surface=tmp_path / "data/a/run.pvd", times=[0.1, 0.2], steps=9), rolled(1, 9)
    )
    for given in (
        series(tmp_path / "same", [0, 0.1, 0.2]),
        series(tmp_path / "finer", [0.05, 0.1, 0.15, 0.2]),
        [sheet(0.1), tmp_path / "same/step_2.vtp"],
    ):
        assert_same(predictor.predict(surface=given, steps=9), rolled(1, 9))
    arrays = np.column_stack([sheet(0.1)["p"], sheet(0.2)["p"]])
    assert_same(predictor.predict(surface=sheet(7), surface_p=arrays, steps=9), rolled(1, 9))
    shuffled = sheet(0.1)
    shuffled.points = shuffled.points[::-1].copy()
    for given, cause in [
        (
            {"surface": series(tmp_path / "coarser", [0, 0.2, 0.4])},
            r"0.1 apart, as in training.* 0, 0.2, 0.4",
        ),
        ({"surface": tmp_path / "same/run.pvd", "times": [0.2, 0.3]}, "does not have the history's times"),
        ({"surface": sheet(0)}, "mesh at one time"),
        ({"surface": [sheet(0)]}, "has 1 step"),
        ({"surface": [sheet(0), sheet(1, size=5)]}, "36 rows at the present, but 25"),
        ({"surface": [shuffled, sheet(0.2)]}, "another order"),
        ({"surface": series(tmp_path / "moves", [0, 0.1], moving=50), "steps": 3}, "changes in time"),
    ]:
        with pytest.raises((DataError, CheckError), match=cause):
            predictor.predict(**given)


def test_a_mesh_that_moves_is_needed_at_each_step(tmp_path):
    predictor, rolled = handed_over(of_sheets(tmp_path, moving=100))
    meshes = [sheet(time / 10, moving=100) for time in range(6)]
    assert_same(predictor.predict(surface=tmp_path / "data/a/run.pvd", times=[0, 0.1], steps=5), rolled(0, 5))
    assert_same(result := predictor.predict(surface=meshes, steps=4), rolled(0, 4))
    reader = pyvista.get_reader(result.write_vtk(tmp_path / "out")[0])
    reader.set_active_time_point(3)
    np.testing.assert_allclose(reader.read()[0].points, meshes[5].points, atol=1e-6)
    with pytest.raises(CheckError, match='"surface" changes in time, and is needed for 5 steps'):
        predictor.predict(surface=meshes, steps=6)
    with pytest.raises(CheckError, match='"surface" changes in time'):
        predictor.predict(surface=meshes[:2]).write_vtk(tmp_path / "out")


def test_an_array_that_training_rescaled_is_not_taken_by_its_name(tmp_path):
    predictor, rolled = handed_over(of_sheets(tmp_path, time={"history": 1}, source={"scale": 2}))
    with pytest.raises(CheckError, match='read "p" with a "scale"'):
        predictor.predict(surface=(mesh := sheet(0)))
    mesh["surface_p"] = 2 * mesh["p"]
    assert_same(predictor.predict(surface=mesh, steps=3), rolled(0, 3))


def test_a_coarse_mesh_is_filled_at_every_step_and_held_by_its_own_rows(tmp_path):
    config = of_sheets(tmp_path, num_surface_points=20, num_surface_queries=5)

    def model(batch):
        assert batch["surface_position"].shape[1] == 20
        return {"surface_p": batch["surface_p_history"].diff(dim=2)}

    meshes, hold = [sheet(0, size=1), sheet(0.1, size=1)], np.arange(4) == 2
    result = handed_over(config, model)[0].predict(surface=meshes, steps=2, hold=hold)["surface_p"]
    first, second = (each["p"] for each in meshes)
    wanted = np.where(hold[:, None], second[:, None], np.column_stack([second - first, -first]))
    np.testing.assert_allclose(result[..., 0], wanted, atol=1e-6)


def test_a_solvers_case_is_continued_and_written_as_a_series(shared_data, tmp_path):
    predictor, rolled = handed_over(
        real_config(shared_data, "cavity", num_volume_points="all", time={"history": 2})
    )
    case = shared_data / "formats/openfoam_cavity/case.foam"
    assert_same(predictor.predict(volume=case, times=[0, 0.5], steps=7), rolled(0, 7))
    result = predictor.predict(volume=case, steps=3)
    assert result.write_vtk(tmp_path / "next.pvd") == [tmp_path / "next.pvd"]
    reader = pyvista.get_reader(tmp_path / "next.pvd")
    assert reader.time_values == result.times == [3, 3.5, 4]
    reader.set_active_time_value(4)
    np.testing.assert_array_equal(reader.read()[0].cell_data[U], result[U][:, 2])
    assert predictor.predict(volume=tmp_path / "next.pvd").times == [4.5]
    with pytest.raises(ConfigError, match=r"End it in \.pvd"):
        result.write_vtk(tmp_path / "next.vtu")


def test_a_steady_model_takes_no_steps_unless_a_key_has_that_name():
    def predictor(**conditioning):
        specs = {"position_dim": 1, "volume_output_dims": {"u": 1}, "conditioning_dims": conditioning}
        config = AeroConfig.model_validate({"data_specs": specs, "num_volume_points": "all"})
        state = AeroMultistagePipeline(config).state_dict()
        return Predictor(lambda batch: {U: batch["volume_position"] * batch["steps"]}, state)

    assert predictor(steps=1).predict(volume=[[2]], steps=3)[U].tolist() == [[6]]
    with pytest.raises(CheckError, match='takes no "steps"'):
        predictor().predict(volume=[[2]], steps=3)


def test_a_key_in_time_that_is_named_as_an_argument_is_given_in_a_dict():
    specs = {"position_dim": 1, "volume_output_dims": {"u": 1}, "conditioning_dims": {"steps": 1}}
    config = AeroConfig.model_validate({"data_specs": specs, "time": {}, "num_volume_points": "all"})
    state, start = AeroMultistagePipeline(config).state_dict(), {"volume": [[0]], "volume_u": [1]}
    predictor = Predictor(lambda batch: {U: batch[f"{U}_history"] + batch["steps"]}, state)
    assert predictor.predict({"steps": 5}, **start, steps=2)[U].ravel().tolist() == [6, 11]
    for given, cause in [({}, "in a dict"), (start, "Give it once"), ("a.vtu", r"predict\(volume=")]:
        with pytest.raises(CheckError, match=cause):
            predictor.predict(given, **start, steps=5)


@pytest.mark.parametrize("length", [None, 1, 0.25])
def test_a_store_of_ones_own_cases_knows_what_varies_and_whether_it_has_times(tmp_path, length):
    specs = {"position_dim": 1, "volume_output_dims": {"u": 2}, "conditioning_dims": {"push": 1}}
    config = AeroConfig.model_validate({"data_specs": specs, "time": {}, "num_volume_points": "all"})
    case = {"volume_position": LINE, U: FLOW.swapaxes(0, 1), "push": FLOW[:, 0, :1]}
    case |= {"time_step": np.full(len(FLOW) - 1, length)} if length else {}
    convert(config, tmp_path / "first", dataset=[case])
    convert(AeroConfig.load(tmp_path / "first/config.yaml"), tmp_path / "second")
    for store in "first", "second":
        predictor, rolled = handed_over(AeroConfig.load(tmp_path / store / "config.yaml"))
        start = {"volume": LINE, U: FLOW[0], "steps": 3}
        assert_same(result := predictor.predict(**start, push=case["push"]), rolled(0, 3))
        assert result.times == (length and [length, 2 * length, 3 * length])
        with pytest.raises(CheckError, match='"push" changes in time'):
            predictor.predict(**start, push=1)


def with_gust(root, size):
    places = np.tile(LINE, (21, 1, 1))
    places[3:8] += size * 1e-3
    write(root, {"a": wave(0, steps=21)}, places=lambda *_: places)
    return config_for(root, fields={"volume_position": {"array": "places", "axes": "time row channel"}})


def test_a_mesh_stands_still_only_if_it_does_at_all_steps(tmp_path):
    start = {"volume": LINE, U: FLOW[0], "steps": 6}
    predictor, rolled = handed_over(with_gust(tmp_path / "calm", 0))
    assert_same(predictor.predict(**start), rolled(0, 6))
    with pytest.raises(CheckError, match='"volume" changes in time'):
        handed_over(with_gust(tmp_path / "gust", 1))[0].predict(**start)
    # It has come to rest by the last two of its given steps.
    with pytest.raises(CheckError, match='"volume" changes in time'):
        predictor.predict(**start | {"volume": np.stack([LINE, LINE + 1e-3, LINE + 1e-3], 1)})


def test_only_a_pipelines_first_state_reads_the_data(tmp_path, monkeypatch):
    pipeline = AeroMultistagePipeline(with_gust(tmp_path, 0))
    first = pipeline.state_dict()
    monkeypatch.setattr("typedflow.data.reader.CaseReader.__init__", lambda *_: pytest.fail("It was read."))
    assert pipeline.state_dict() == first


def test_a_history_in_another_unit_is_refused_but_a_peak_is_not(waves):
    predictor, peaked = handed_over(waves)[0], HISTORY.copy()
    peaked[3] = 1000
    assert predictor.predict(volume=LINE, volume_u=peaked, steps=3)[U].shape == (len(LINE), 3, 2)
    for history in 1000 * HISTORY, HISTORY + 273:
        with pytest.raises(ExtrapolationError, match='"volume_u" has a history whose quartile is'):
            predictor.predict(volume=LINE, volume_u=history)
        assert predictor.predict(volume=LINE, volume_u=history, extrapolate=True)[U].isfinite().all()


@pytest.mark.parametrize("times", [None, [0.4, 0.5]])
def test_a_whole_run_as_a_list_is_not_taken_for_its_start(tmp_path, times):
    predictor, rolled = handed_over(of_sheets(tmp_path, moving=100))
    meshes = [sheet(time / 10, moving=100) for time in range(6)]
    with pytest.raises(CheckError, match="has 6 meshes, but only 3 can be used"):
        predictor.predict(surface=meshes, times=times)
    assert_same(predictor.predict(surface=meshes[2:5], times=times), rolled(2, 1))


def dated(times, stated=None, **shape):
    meshes = [sheet(time, **shape) for time in times]
    for mesh, time in zip(meshes, stated or times, strict=True):
        mesh.field_data["TimeValue"] = [time]
    return meshes


def test_a_list_goes_on_after_the_history_only_if_the_mesh_moves(tmp_path):
    predictor, _ = handed_over(of_sheets(tmp_path))
    with pytest.raises(CheckError, match="has 6 meshes, but only 2 can be used"):
        predictor.predict(surface=[sheet(time / 10) for time in range(6)], times=[0.4, 0.5], steps=4)


@pytest.mark.parametrize("as_files", [False, True])
def test_the_times_that_a_list_states_are_held_to_those_given(tmp_path, as_files):
    predictor, rolled = handed_over(of_sheets(tmp_path, moving=100))

    def predicted(times, stated=None, /, **arguments):
        meshes = dated(times, stated, moving=100)
        files = [tmp_path / f"{at}.vtp" for at in range(len(meshes))]
        for mesh, file in zip(meshes, files, strict=True):
            mesh.save(file)
        return predictor.predict(surface=files if as_files else meshes, **arguments)

    assert_same(predicted([0.1, 0.2], times=[0.1, 0.2]), rolled(1, 1))
    assert_same(predicted([0, 0.1], [5.6e-17, 0.1], times=[0, 0.1]), rolled(0, 1))
    assert_same(predicted([0.1, 0.2], [0, 0], times=[0.1, 0.2]), rolled(1, 1))
    assert_same(predicted([0, 0.1, 0.2, 0.3, 0.4, 0.5], times=[0, 0.1], steps=2), rolled(0, 2))
    for times, arguments, cause in [
        ([0.1, 0.2], {"times": [0.4, 0.5]}, "the times are 0.1, 0.2, but those given are 0.4, 0.5"),
        ([0.4, 0.3], {"times": [0.3, 0.4]}, "TimeValue"),
        ([0, 0.1, 0.4, 0.5], {"steps": 2}, "training's were 0.1 apart"),
    ]:
        with pytest.raises(DataError, match=cause):
            predicted(times, **arguments)


def test_uneven_steps_start_at_the_times_that_the_meshes_state(tmp_path):
    times = (0, 0.1, 0.3, 0.4, 0.8)
    predictor, rolled = handed_over(
        of_sheets(tmp_path, time={"history": 2, "uneven_steps": True}, times=times)
    )
    assert_same(predictor.predict(surface=dated([0.3, 0.4]), times=times[2:]), rolled(2, 1))
    with pytest.raises(DataError, match="but those given are"):
        predictor.predict(surface=dated([0, 0.1]), times=times[2:])


def test_a_single_time_that_a_mesh_states_does_not_overrule_the_callers(tmp_path):
    predictor, _ = handed_over(of_sheets(tmp_path, time={"history": 1}))
    assert predictor.predict(surface=dated([0.3], [0]), times=[0.3]).times == [0.4]
