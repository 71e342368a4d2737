"""Trajectories, and the windows that a data set makes of them."""

import numpy as np
import pytest
import pyvista as pv
import torch

from tests.aero_data.test_axes import config_of, save
from typedflow import ConfigError, DataError
from typedflow.aero import AeroConfig, AeroMultistagePipeline, Predictor, convert, measure, open_dataset
from typedflow.data.timelines import first_uneven_step
from typedflow.data.windows import inputs_ahead, varying_inputs

POINTS = np.random.default_rng(0).random((7, 3))
SERIES = {"volume_position": "flow_{time}.vtp", "volume_u": {"file": "flow_{time}.vtp", "array": "u"}}


def write_series(folder, times, points=lambda time: POINTS):
    folder.mkdir(exist_ok=True)
    for time in times:
        mesh = pv.PolyData(points(float(time)))
        mesh["u"] = np.arange(mesh.n_points) + 100 * (float(time) % 1000)
        mesh.field_data["angle"] = [2 * float(time)]
        mesh.save(folder / f"flow_{time}.vtp")


def series(root, fields=SERIES, targets=True, specs=None, **time):
    return open_dataset(config_of(root, fields, 1, 3, specs=specs, time=time), targets=targets)


def test_windows_come_in_order_and_never_cross_cases(tmp_path):
    write_series(tmp_path / "a", range(8, 13))
    write_series(tmp_path / "b", range(4))
    (tmp_path / "a/flow_final.vtp").touch()
    dataset = series(tmp_path, history=2)
    assert [each["volume_u"][0, :, 0].tolist() for each in dataset] == [
        [800, 900, 1000], [900, 1000, 1100], [1000, 1100, 1200], [0, 100, 200], [100, 200, 300],
    ]  # fmt: skip
    assert dataset.windows_by_case() == {"a": range(3), "b": range(3, 5)}
    assert dataset.future(0)["volume_u"][1, :, 0].tolist() == [1001, 1101, 1201]
    with pytest.raises(DataError, match="has 3 steps after the history of window 0, not 4"):
        dataset.future(0, 4)


def test_without_targets_an_initial_state_is_a_window(tmp_path):
    write_series(tmp_path / "a", [0])
    assert series(tmp_path, targets=False)[0]["volume_u"].shape == (7, 1, 1)
    with pytest.raises(DataError, match="has 1 step, but a window spans 2"):
        series(tmp_path)


def test_other_keys_that_vary_are_taken_at_the_present(tmp_path):
    write_series(tmp_path / "a", range(6), lambda time: POINTS + time)
    fields = {**SERIES, "angle": {"file": "flow_{time}.vtp", "array": "angle"}}
    specs = {"conditioning_dims": {"angle": 1}}
    sample = series(tmp_path, fields, specs=specs, history=2, stride=2)[1]
    assert sample["angle"].tolist() == [6]
    np.testing.assert_allclose(sample["volume_position"], POINTS + 3, rtol=1e-6)
    assert inputs_ahead(sample, 1)["angle"].tolist() == [10]
    assert inputs_ahead(sample, 2) == {"volume_position": None, "angle": None}
    assert varying_inputs(config_of(tmp_path, fields, 1, 3, specs=specs, time={})) == [
        "volume_position",
        "angle",
    ]


def test_a_mesh_that_never_moves_is_known_past_the_data(tmp_path):
    write_series(tmp_path / "a", range(3))
    sample = series(tmp_path)[0]
    assert torch.equal(inputs_ahead(sample, 50)["volume_position"], sample["volume_position"])


def test_a_moving_mesh_is_not_taken_for_one_that_stands_still(tmp_path):
    write_series(tmp_path / "a", range(3), lambda time: POINTS + time)
    with pytest.raises(DataError, match="not in the same places"):
        series(tmp_path, {**SERIES, "volume_position": {"file": "flow_{time}.vtp", "time": 0}})[1]


@pytest.mark.parametrize(
    ("points", "words"),
    [
        (lambda time: POINTS[:: -1 if time else 1], "another order"),
        (lambda time: POINTS[int(time) :], "6 rows at step 1"),
    ],
)
def test_steps_with_other_rows_are_refused(tmp_path, points, words):
    write_series(tmp_path / "a", range(2), points)
    with pytest.raises(DataError, match=words):
        series(tmp_path)[0]


@pytest.mark.parametrize("others", [[0, 1, 3], [0, 2, 4], [1000000, 1000001, 1000003]])
def test_uneven_steps_are_refused_unless_declared(tmp_path, others):
    write_series(tmp_path / "a", range(3))
    write_series(tmp_path / "b", others)
    with pytest.raises(DataError, match=r'case "b".*uneven_steps: true'):
        series(tmp_path)
    assert series(tmp_path, uneven_steps=True)[3]["time_step"].tolist() == [2]


def test_times_that_are_rounded_in_print_are_even(tmp_path):
    write_series(tmp_path / "a", [f"{100 + step / 30:.6g}" for step in range(5)])
    write_series(tmp_path / "b", [f"{step / 30:.6g}" for step in range(4)])
    assert len(series(tmp_path)) == 7


@pytest.mark.parametrize(
    ("times", "is_even"),
    [
        (np.round(300 + np.cumsum(np.linspace(0.0082, 0.012, 40)), 3), False),
        (1.7e9 + 1 + np.cumsum(np.linspace(3000, 4200, 20)), False),
        (np.round(np.cumsum([1.0] * 20_000 + [0.8] * 5000), 1), False),
        (np.round(300 + np.cumsum([0.01] * 200 + [0.0105] * 200), 3), False),
        (np.array([float(f"{step / 30:.6g}") for step in range(9000)]), True),
        (np.array([f"{step / 30:.6g}" for step in range(9000)], np.float32), True),
        (np.cumsum(np.full(10_000, 0.001, np.float32)), True),
        (np.cumsum(np.full(10_000, 0.001)), True),
        (np.array([float(f"{300 + step / 300:e}") for step in range(900)]), True),
        (np.array([float(str(np.float32(300 + step / 300))) for step in range(900)]), True),
        (np.round(np.arange(90) / 30, 4), True),
        (np.array([0, 0.1, 0.2, 0.31, 0.41]), False),
    ],
)
def test_only_the_rounding_that_times_have_excuses_uneven_steps(times, is_even):
    assert (first_uneven_step(times.astype(np.float64)) is None) == is_even


def test_a_name_that_would_misorder_the_steps_is_refused(tmp_path):
    write_series(tmp_path / "a", range(-11, -7))
    assert series(tmp_path).window(0).times == (-11, -10)
    for path in (tmp_path / "a").iterdir():
        path.rename(path.with_name(path.name.replace("_", "")))

    def named(file):
        return series(tmp_path, {"volume_position": file, "volume_u": {"file": file, "array": "u"}})

    assert named("flow-{time}.vtp").window(0).times == (8, 9)
    with pytest.raises(DataError, match="would run backwards"):
        named("flow{time}.vtp")
    with pytest.raises(ConfigError, match="could take some of its digits"):
        named("flow*{time}.vtp")


def test_times_that_change_under_an_open_data_set_are_noticed(tmp_path):
    source = {"volume_u": {"file": "u.npz", "array": "u", "axes": "case time x", "times": "t"}}
    save(tmp_path / "u.npz", u=np.ones((1, 3, 4)), t=np.arange(3))
    dataset = open_dataset(config_of(tmp_path, source, 1, 1, time={"uneven_steps": True}))
    assert dataset[1]["time_step"].tolist() == [1]
    save(tmp_path / "u.npz", u=np.ones((1, 4, 4)), t=np.arange(4) * 5)
    with pytest.raises(DataError, match="its steps have changed"):
        dataset[1]


def test_the_key_of_the_steps_lengths_is_taken_in_time(tmp_path):
    with pytest.raises(ConfigError, match='"time_step"'):
        series(tmp_path, specs={"conditioning_dims": {"time_step": 1}})


def test_since_and_until_leave_out_steps_of_files_and_of_an_axis(tmp_path):
    write_series(tmp_path / "a", range(1, 7), lambda time: POINTS + time)
    pv.PolyData(POINTS).save(tmp_path / "a/flow_0.vtp")
    with pytest.raises(DataError, match=r'at the time 0: .*no array "u".*"since" leaves it out'):
        series(tmp_path, {**SERIES, "volume_u": {**SERIES["volume_u"], "at": "point"}})[0]
    save(tmp_path / "a/forces.h5", angle=np.arange(-1, 9.0), t=np.arange(-1, 9.0))
    period = {"since": 2, "until": 5}
    angle = {"file": "forces.h5", "array": "angle", "axes": "time", "times": "t", **period}
    fields = {**SERIES, "volume_u": {**SERIES["volume_u"], **period}, "angle": angle}
    config = config_of(tmp_path, fields, 1, 3, {"cases": "a"}, {"conditioning_dims": {"angle": 1}}, time={})
    convert(config, tmp_path / "store")
    for dataset in (open_dataset(config), open_dataset(AeroConfig.load(tmp_path / "store/config.yaml"))):
        assert (len(dataset), dataset.window(0).times) == (3, (2, 3))
        assert (dataset[1]["volume_u"][0, :, 0].tolist(), dataset[1]["angle"].item()) == ([300, 400], 3)
        np.testing.assert_allclose(dataset[1]["volume_position"], POINTS + 3, rtol=1e-6)
        folder = tmp_path / f"result_{len(list(tmp_path.iterdir()))}"
        [written, *_] = dataset.write_vtk(0, dataset.future(0), folder)
        reader = pv.PVDReader(written)
        assert reader.time_values == [3, 4, 5]
        np.testing.assert_allclose(reader.read()[0].points, POINTS + 3, rtol=1e-6)


@pytest.mark.parametrize(
    ("others", "lengths"),
    [([0, 0.1, 0.15, 0.9], [0.1, 0.05, 0.75]), ([0, 0.2, 0.4, 0.6], [0.2] * 3), (None, None)],
)
def test_the_files_own_times_must_go_with_their_numbers(tmp_path, others, lengths):
    even = [5, 5.1, 5.2, 5.3]
    for case, times in {"a": even, "b": others or even}.items():
        write_series(tmp_path / case, range(4))
        for number, time in enumerate(times):
            mesh = pv.read(path := tmp_path / case / f"flow_{number}.vtp")
            mesh.field_data["TimeValue"] = np.float32([time])
            mesh.save(path)
    if others is None:
        assert len([*series(tmp_path)]) == 6
        return
    with pytest.raises(DataError, match='Add "times: TimeValue"'):
        [*series(tmp_path)]
    fields = {**SERIES, "volume_u": {**SERIES["volume_u"], "times": "TimeValue"}}
    dataset = series(tmp_path, fields, uneven_steps=True)
    assert [dataset[at]["time_step"].item() for at in (3, 4, 5)] == pytest.approx(lengths)


def test_given_and_written_files_have_their_own_times(tmp_path):
    write_series(tmp_path / "a", range(5))
    files = [tmp_path / f"a/flow_{number}.vtp" for number in range(5)]
    for number, path in enumerate(files):
        (mesh := pv.read(path)).field_data["TimeValue"] = [number / 4]
        mesh.save(path)
    fields = {**SERIES, "volume_u": {**SERIES["volume_u"], "times": "TimeValue"}}
    config = config_of(tmp_path, fields, 1, 3, {"cases": "a"}, time={"history": 2}, num_volume_points="all")
    state = AeroMultistagePipeline(config).state_dict()
    predictor = Predictor(lambda batch: {"volume_u": batch["volume_u_history"][:, :, -1:]}, state)
    assert list(predictor.predict(volume=files[2:4]).times) == [1]
    dataset = open_dataset(config)
    [written] = dataset.write_vtk(2, {"volume_u": torch.zeros(7, 2, 1)}, tmp_path / "result")
    steps = sorted(written.parent.glob("*/*.vt?"))
    assert [pv.read(each).field_data["TimeValue"].item() for each in steps] == [1, 1.25]
    for wrong, words in ((files[::3], "0.25 apart"), (files[1::-1], "do not increase")):
        with pytest.raises(DataError, match=words):
            predictor.predict(volume=wrong)


def test_fields_with_other_times_are_refused(tmp_path):
    write_series(tmp_path / "a", range(3))
    save(tmp_path / "a/forces.h5", angle=np.zeros(3), t=np.arange(1.0, 4))
    fields = {**SERIES, "angle": {"file": "forces.h5", "array": "angle", "axes": "time", "times": "t"}}
    with pytest.raises(DataError, match='has the times 0, 1, 2, but "angle" has 1, 2, 3'):
        series(tmp_path, fields, specs={"conditioning_dims": {"angle": 1}})


def test_a_flow_that_starts_at_rest_is_not_blamed_for_rounding(tmp_path):
    noise = np.random.default_rng(0).random((9, 5))
    source = {"volume_u": {"file": "p.h5", "array": "p", "axes": "case time x"}}
    save(tmp_path / "p.h5", p=(101325 + noise * 10.0 ** np.arange(-3, 6)[:, None])[None])
    assert open_dataset(config_of(tmp_path, source, 1, 1, time={}))[0]["volume_u"].shape == (5, 2, 1)
    save(tmp_path / "p.h5", p=(101325 + noise * 1e-3)[None], other=noise)
    with pytest.raises(DataError, match="as float32, values change"):
        open_dataset(config_of(tmp_path, source, 1, 1, time={}))[0]


def test_one_gust_anywhere_excuses_the_rounding_of_quiet_deltas(tmp_path):
    heat = 300 + np.linspace(0, 15, 6) + 1e-4 * np.arange(40)[:, None]
    source = {"volume_u": {"file": "heat.h5", "array": "heat", "axes": "case time x"}}
    config = config_of(tmp_path, source, 1, 1, time={"target": "delta"})
    save(tmp_path / "heat.h5", heat=heat[None])
    with pytest.raises(DataError, match="deltas"):
        open_dataset(config)[30]
    heat[9] += 5
    save(tmp_path / "heat.h5", heat=heat[None], other=heat)
    assert len([*open_dataset(config)]) == 39


@pytest.mark.parametrize("time", [0, "last", None])
def test_rows_that_are_renumbered_midway_reach_no_store_statistics_or_truth(tmp_path, time):
    (tmp_path / "cases").mkdir()
    write_series(tmp_path / "cases/a", range(5), lambda step: POINTS[:: -1 if step > 1 else 1])
    fields = {**SERIES, "volume_position": {"file": "flow_{time}.vtp", "time": time}}
    config = config_of(tmp_path / "cases", fields, 1, 3, time={"history": 2})
    assert "another order" in str(convert(config, tmp_path / "store").failed["a"])
    with pytest.raises(DataError, match="another order"):
        measure(config)
    with pytest.raises(DataError, match="another order"):
        open_dataset(config).future(0)


def test_an_output_without_steps_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="every output has a value for each step"):
        series(tmp_path, {"volume_u": {"file": "flow.vtp", "array": "u"}})


def test_the_cavitys_times_are_read_by_a_config(shared_data):
    place = {"file": "case.foam", "block": "internalMesh"}
    fields = {"volume_position": place, "volume_u": {**place, "array": "p", "time": "all"}}
    section = {"cases": "openfoam_cavity"}
    dataset = open_dataset(config_of(shared_data / "formats", fields, 1, 3, section, time={"history": 2}))
    assert (len(dataset), dataset.window(3).times) == (4, (1.5, 2, 2.5))
    assert dataset[3]["volume_u"][:, 2].mean().item() == pytest.approx(0.02226479)
    assert not dataset[0]["volume_u"][:, 0].any()


def test_a_solvers_first_time_can_be_left_out(shared_data):
    place = {"file": "case.foam", "block": "internalMesh"}
    fields = {"volume_position": place, "volume_u": {**place, "array": "p", "time": "all", "since": 2}}
    [sample] = open_dataset(
        config_of(shared_data / "formats", fields, 1, 3, {"cases": "openfoam_cavity"}, time={})
    )
    assert sample["volume_u"][:, 1].mean().item() == pytest.approx(0.02226479)


def test_the_pitching_airfoil_is_read_by_a_config(shared_data):
    file = "step_{time}/volume.vtu"
    fields = {"volume_position": file, "volume_u": {"file": file, "array": "Velocity"}}
    dataset = open_dataset(config_of(shared_data / "cfd", fields, 2, 2, {"cases": "*pitching"}, time={}))
    present, following = (
        pv.read(shared_data / f"cfd/su2_naca0012_pitching/step_{at}/volume.vtu") for at in (146, 147)
    )
    np.testing.assert_allclose(dataset[2]["volume_position"], present.points[:, :2], atol=1e-6)
    np.testing.assert_array_equal(dataset[2]["volume_u"][:, 1], following["Velocity"][:, :2])
