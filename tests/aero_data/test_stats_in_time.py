"""The statistics of trajectories, grids, integers and cases along an axis, against NumPy."""

import tracemalloc

import numpy as np
import pytest
import pyvista as pv
import torch

from tests.aero_data.test_axes import config_of
from tests.aero_data.test_stats import logarithm
from tests.aero_data.trajectories import LINE, ROWS, U, config_for, real_config, wave, write
from typedflow import ConfigError, DataError
from typedflow.aero import AeroConfig, DatasetStatistics, convert, measure, open_dataset
from typedflow.data import windows
from typedflow.data.statistics import belonging, fingerprint
from typedflow.surrogate.steps import Steps

CASES = {"a": wave(0, 12), "b": wave(1, 9), "c": wave(2, 23)}
SPEED = {
    "fields": {"speed": {"array": "speed", "axes": "time"}},
    "specs": {"conditioning_dims": {"speed": 1}},
}
DIVIDED = [{"stage": "Nondimensionalize", "items": [U], "by": "speed"}]


def speeds(name, u):
    return 1 + np.arange(len(u), dtype=np.float32)


def assert_moments(statistics, key, parts, logscale=False, rtol=1e-9):
    rows = np.concatenate([np.reshape(each, (-1, np.shape(each)[-1])) for each in parts]).astype(float)
    rows = logarithm(rows) if logscale else rows
    np.testing.assert_allclose(statistics.moments(key, logscale), [rows.mean(0), rows.std(0)], rtol, 1e-13)


def deltas(u, stride=1):
    return u[stride:].astype(float) - u[:-stride]


@pytest.fixture(params=[1, 3, 100], ids="runs of {}".format)
def runs(request, monkeypatch):
    monkeypatch.setattr(windows, "RUN_BYTES", request.param * 4 * (ROWS * 8 + 4))


@pytest.mark.parametrize("time", [{}, {"history": 3, "horizon": 2}, {"history": 2, "stride": 4}])
def test_each_step_and_each_delta_of_the_training_cases_counts_once(tmp_path, runs, time):
    write(tmp_path, CASES | {"d": 9 * wave(3)}, speed=speeds)
    statistics = measure(config_for(tmp_path, time, "d", **SPEED)).statistics
    assert_moments(statistics, U, CASES.values())
    assert_moments(statistics, U, CASES.values(), logscale=True)
    stride = time.get("stride", 1)
    present = (time.get("history", 1) - 1) * stride
    assert_moments(statistics, f"{U}_delta", [deltas(u[present:], stride) for u in CASES.values()])
    assert_moments(statistics, "speed", [speeds(*each)[:, None] for each in CASES.items()])
    assert not [key for key in statistics.channels if "delta_logscale" in key or "speed_delta" in key]
    assert (statistics.measured.ranges["speed"].low, statistics.measured.ranges["speed"].high) == ([1], [23])


@pytest.mark.parametrize("stride", [1, 2])
def test_transforms_see_windows_with_the_inputs_of_their_present(tmp_path, runs, stride):
    write(tmp_path, CASES, speed=speeds)
    config = config_for(tmp_path, {"history": 2, "stride": stride}, transforms=DIVIDED, **SPEED)
    states, changes, dataset = {}, {}, open_dataset(config)
    for index, sample in enumerate(dataset):
        window, values = dataset.window(index), (sample[U] / sample["speed"]).numpy().astype(float)
        for at, step in enumerate(window.steps):
            states.setdefault((window.case, step), values[:, at])
            if at >= 2:
                changes.setdefault((window.case, step), values[:, at] - values[:, at - 1])
    statistics = measure(config).statistics
    assert len(states) == sum(map(len, CASES.values()))
    assert_moments(statistics, U, states.values())
    assert_moments(statistics, f"{U}_delta", changes.values())
    assert_moments(statistics, "speed", [speeds(*each)[:, None] for each in CASES.items()])


def test_a_steady_key_counts_once_however_many_windows_transform_it(tmp_path):
    write(tmp_path, CASES, depth=lambda name, u: len(u) * LINE, speed=lambda name, u: [2.0])
    config = config_for(
        tmp_path,
        fields={"depth": {"array": "depth"}, "speed": {"array": "speed"}},
        specs={"conditioning_dims": {"speed": 1}, "volume_feature_dim": {"depth": 1}},
        transforms=[{"stage": "Nondimensionalize", "items": ["depth"], "by": "speed"}],
    )
    assert_moments(measure(config).statistics, "depth", [len(u) * LINE / 2 for u in CASES.values()])


def test_an_output_of_the_whole_case_has_deltas_too(tmp_path, runs):
    write(tmp_path, CASES, drag=lambda name, u: u[:, 0])
    config = config_for(
        tmp_path,
        fields={"drag": {"array": "drag", "axes": "time channel"}},
        specs={"global_output_dims": {"drag": 2}},
    )
    assert_moments(measure(config).statistics, "drag_delta", [deltas(u[:, 0]) for u in CASES.values()])


def test_moving_positions_are_bounded_over_all_steps_and_sized_by_one(tmp_path, runs):
    write(tmp_path, CASES, x=lambda name, u: np.arange(len(u))[:, None, None] + LINE)
    moving = {"volume_position": {"array": "x", "axes": "time row channel"}}
    statistics = measure(config_for(tmp_path, fields=moving)).statistics
    assert statistics.position_bounds() == ((0,), pytest.approx((22 + LINE.max(),)))
    trained = statistics.measured.ranges["volume_position"]
    assert (trained.least_rows, trained.greatest_low) == (ROWS, [22])
    assert trained.greatest_size == pytest.approx([LINE.max()], abs=1e-5)


def test_the_workers_change_no_bit(tmp_path):
    write(tmp_path, CASES, speed=speeds)
    config = config_for(tmp_path, transforms=DIVIDED, **SPEED)
    assert measure(config, workers=2).statistics.model_dump() == measure(config).statistics.model_dump()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("transforms", [[], DIVIDED])
def test_a_store_gives_the_same_and_the_sources_statistics_belong_to_it(tmp_path, runs, shuffle, transforms):
    write(tmp_path / "cases", CASES, speed=speeds)
    config = config_for(tmp_path / "cases", {"stride": 2}, transforms=transforms, **SPEED)
    convert(config, tmp_path / "store", shuffle=shuffle)
    stored = AeroConfig.load(tmp_path / "store/config.yaml")
    first, second = (measure(each).statistics for each in (config, stored))
    assert first.measured == second.measured
    assert second.channels == {key: pytest.approx(each, rel=1e-11) for key, each in first.channels.items()}
    assert open_dataset(stored.model_copy(update={"dataset_statistics": first, "normalize": True}))


def test_a_shuffled_store_shows_a_held_out_piece_too(tmp_path):
    write(tmp_path / "cases", CASES | {"d": CASES["c"][5:11]})
    convert(config_for(tmp_path / "cases", test="d"), tmp_path / "store", shuffle=True)
    with pytest.raises(DataError, match='are the steps 5 to 10 of "c"'):
        measure(AeroConfig.load(tmp_path / "store/config.yaml"))


def test_ones_own_trajectories_are_measured(runs):
    own = [{"volume_position": LINE, U: u.swapaxes(0, 1)} for u in CASES.values()]
    config = AeroConfig(data_specs={"position_dim": 1, "volume_output_dims": {"u": 2}}, time={"stride": 2})
    statistics = measure(config, dataset=own).statistics
    assert_moments(statistics, f"{U}_delta", [deltas(u, 2) for u in CASES.values()])


def test_the_transforms_are_built_once_for_all_windows(tmp_path, monkeypatch):
    write(tmp_path, CASES, speed=speeds)
    config, built, build = config_for(tmp_path, transforms=DIVIDED, **SPEED), [], Steps._chain
    monkeypatch.setattr(Steps, "_chain", lambda *given: built.append(given) or build(*given))
    assert (measure(config).cases, len(built)) == (3, 1)


def test_a_grid_in_time_is_measured_after_its_stride(tmp_path):
    np.save(tmp_path / "u.npy", u := np.random.default_rng(0).random((3, 6, 8, 10, 2), np.float32))
    fields, steps = (
        {U: {"file": "u.npy", "axes": "case time x y channel"}},
        [{"stage": "GridStride", "step": 2}],
    )
    config = config_of(tmp_path, fields, time={"history": 2}, grid={"domain": "volume"}, transforms=steps)
    assert_moments(measure(config).statistics, f"{U}_delta", [deltas(each[1:, ::2, ::2]) for each in u])


def test_a_long_trajectory_is_never_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "RUN_BYTES", 1 << 20)
    (tmp_path / "a").mkdir()
    np.save(tmp_path / "a/u.npy", u := np.random.default_rng(0).random((10_000, 400), np.float32))
    config = config_of(tmp_path, {U: {"file": "u.npy", "axes": "time x"}}, 1, 1, time={"stride": 3})
    tracemalloc.start()
    statistics = measure(config).statistics
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < u.nbytes / 4
    assert_moments(statistics, f"{U}_delta", [deltas(u, 3)[..., None]])


def test_nan_is_named_by_its_step(tmp_path, runs):
    u = wave(0)
    u[7, 5, 1] = np.nan
    write(tmp_path, {"a": u})
    with pytest.raises(DataError, match='case "a", key "volume_u": NaN in step 7, row 5, column 1'):
        measure(config_for(tmp_path))


def test_what_a_data_set_refuses_is_not_measured(tmp_path):
    write(tmp_path, CASES)
    with pytest.raises(DataError, match='"b": has 9 steps, but a window spans 10'):
        measure(config_for(tmp_path, {"history": 9}))
    write(tmp_path, {"b": CASES["b"]}, t=lambda name, u: np.arange(len(u)) / 5)
    with pytest.raises(DataError, match=r"its time step is 0\.2"):
        measure(config_for(tmp_path))
    assert measure(config_for(tmp_path, {"uneven_steps": True})).cases == 3


def test_flows_that_die_away_or_start_at_rest_are_in_no_other_unit(tmp_path):
    cases = {f"run_{seed}": wave(seed, 4000, decay=9) for seed in range(5)}
    cases |= {"lasting": wave(5, 4000, decay=0), "rising": wave(6, 4000, decay=9)[::-1]}
    write(tmp_path, {name: u * [1, 0] for name, u in cases.items()})
    found = measure(config_for(tmp_path, {"target": "delta"}))
    assert found.remarks == ['Channel 1 of "volume_u" is constant, at 0. Its spread counts as 1.']
    write(tmp_path, {"run_0": 1000 * cases["run_0"]})
    with pytest.raises(DataError, match=r'"volume_u" of "run_0" is .* another unit'):
        measure(config_for(tmp_path))


@pytest.mark.parametrize(
    ("held_out", "words"),
    [
        (CASES["c"], '"c" in "train" equals "d" in "test"'),
        (CASES["c"][5:11], 'steps 0 to 5 of "d" in "test" are the steps 5 to 10 of "c" in "train"'),
        (wave(0, 30), 'steps 0 to 11 of "d" in "test" are the steps 0 to 11 of "a"'),
        (wave(0, 30)[9:], 'steps 0 to 2 of "d" in "test" are the steps 9 to 11 of "a"'),
    ],
)
def test_a_held_out_piece_of_a_training_run_is_refused(tmp_path, runs, held_out, words):
    write(tmp_path, CASES | {"d": held_out})
    with pytest.raises(DataError, match=words):
        measure(config_for(tmp_path, {"history": 2}, "d"))


@pytest.mark.parametrize(
    "held_out",
    [
        wave(0, 30)[10:],
        np.concatenate([CASES["a"][:5], wave(7)]),
        np.roll(CASES["a"], 1, axis=1),
        np.concatenate([np.zeros((4, ROWS, 2), np.float32), wave(7)]),
    ],
    ids=["a sequel that shares no window", "a common start", "the same values elsewhere", "rest"],
)
def test_other_likenesses_are_no_copy(tmp_path, held_out):
    write(tmp_path, CASES | {"d": held_out, "e": np.concatenate([wave(8), 0 * wave(8)])})
    assert measure(config_for(tmp_path, {"history": 2}, "d")).cases == 4


def test_statistics_belong_to_a_stride_and_to_time(tmp_path):
    write(tmp_path, CASES)
    used = {"dataset_statistics": measure(config_for(tmp_path)).statistics, "normalize": True}
    assert open_dataset(config_for(tmp_path, {"history": 3, "target": "delta"}, **used))
    assert open_dataset(config_for(tmp_path, {"stride": 2}, **used))
    with pytest.raises(ConfigError, match="deltas are those of a stride of 1, not 2"):
        open_dataset(config_for(tmp_path, {"stride": 2, "target": "delta"}, **used))
    last = {"file": "flow.npz", "array": "u", "axes": "time row channel", "time": "last"}
    steady = {"volume_position": {"file": "flow.npz", "array": "x"}, U: last}
    with pytest.raises(ConfigError, match='measured with a section "time"'):
        open_dataset(config_of(tmp_path, steady, 2, 1, **used))
    used["dataset_statistics"] = measure(config_of(tmp_path, steady, 2, 1)).statistics
    with pytest.raises(ConfigError, match='measured without a section "time"'):
        open_dataset(config_for(tmp_path, **used))


def test_an_impulsive_start_that_is_no_target_does_not_scale_the_deltas(tmp_path):
    u = 1000 + wave(0)
    u[0], u[1:, :, 1] = 0, LINE[:, 0]
    write(tmp_path, {"a": u})
    found = measure(config_for(tmp_path, time := {"history": 2, "target": "delta"}))
    assert_moments(found.statistics, f"{U}_delta", [deltas(u[1:])])
    assert [each.split(".")[0] for each in found.remarks] == ['Channel 1 of "volume_u" never changes in time']
    used = {"dataset_statistics": found.statistics, "normalize": True}
    assert open_dataset(config_for(tmp_path, time | {"history": 3}, **used))
    with pytest.raises(ConfigError, match="their deltas start after a history of 2, not 1"):
        open_dataset(config_for(tmp_path, time | {"history": 1}, **used))


def test_statistics_after_transforms_belong_to_a_history(tmp_path):
    write(tmp_path, CASES, speed=speeds)
    keys = {"transforms": DIVIDED, **SPEED}
    measure(config_for(tmp_path, {"history": 2}, **keys)).statistics.save(tmp_path / "stats.yaml")
    keys |= {"dataset_statistics": DatasetStatistics.load(tmp_path / "stats.yaml"), "normalize": True}
    assert open_dataset(config_for(tmp_path, {"history": 2, "horizon": 2}, **keys))
    with pytest.raises(ConfigError, match="their transforms saw a history of 2, not 3"):
        open_dataset(config_for(tmp_path, {"history": 3}, **keys))


def test_statistics_belong_to_the_values_of_a_trajectory(tmp_path, runs):
    write(tmp_path, CASES)
    config = config_for(tmp_path, dataset_statistics=measure(config_for(tmp_path)).statistics, normalize=True)
    write(tmp_path, {"b": CASES["b"].astype(float)})
    assert open_dataset(config)
    write(tmp_path, {"b": CASES["b"] * np.linspace(1, 2, 9)[:, None, None]})
    with pytest.raises(ConfigError, match='case "b" had other values for "volume_u"'):
        open_dataset(config)


@pytest.fixture
def stack(tmp_path):
    np.save(tmp_path / "u.npy", u := np.random.default_rng(0).random((1000, 8, 8), np.float32))

    def config(test="*/99?", **keys):
        fields, section = {U: {"file": "u.npy", "axes": "case x y"}}, {"splits": {"test": test}}
        return config_of(tmp_path, fields, 1, 2, section, grid={"domain": "volume"}, **keys)

    measure(config()).statistics.save(tmp_path / "stats.yaml")
    return u, lambda *test: config(*test, dataset_statistics=tmp_path / "stats.yaml", normalize=True)


def test_a_thousand_cases_in_one_file_are_described_briefly_and_checked_quickly(tmp_path, stack, monkeypatch):
    assert (tmp_path / "stats.yaml").stat().st_size < 12_000
    sampled, sample = [], fingerprint._pieces
    monkeypatch.setattr(fingerprint, "_pieces", lambda *given: sampled.append(given) or sample(*given))
    monkeypatch.setattr(belonging, "_as_read", None)
    assert len(open_dataset(stack[1](), "train")) == 990
    assert 0 < len(sampled) <= 2


def test_the_cases_of_one_file_are_told_apart(tmp_path, stack):
    u, config = stack
    with pytest.raises(ConfigError, match=r'they include "u.npy/517", now in the split "test"'):
        open_dataset(config(["*/99?", "*/517"]), "train")
    np.save(tmp_path / "u.npy", u.astype(float))
    assert open_dataset(config(), "train")
    u[517] *= 1.1
    np.save(tmp_path / "u.npy", u)
    with pytest.raises(ConfigError, match=r'cases "u.npy/496" to "u.npy/526" had other values'):
        open_dataset(config(), "train")


def test_only_cases_along_an_axis_are_described_together(tmp_path):
    class Cars(list):
        def case_name(self, index):
            return f"car/{index}"

    (root := tmp_path / "cases").mkdir()
    np.save(root / "u.npy", u := np.random.default_rng(0).random((40, 8, 1), np.float32))
    stacked = config_of(root, {U: {"file": "u.npy", "axes": "case x channel"}}, 1, 1)
    convert(stacked, tmp_path / "store")
    together = measure(AeroConfig.load(tmp_path / "store/config.yaml")).statistics.measured.together
    assert (
        together
        == measure(stacked).statistics.measured.together
        == {f"u.npy/{first}": [first + 1] for first in range(0, 40, 2)}
    )
    cars = Cars({"volume_position": each, U: each} for each in u)
    measured = measure(AeroConfig(data_specs=stacked.data_specs), dataset=cars).statistics.measured
    assert (len(measured.cases), measured.together) == (40, None)


def test_integers_and_shapes_are_not_measured_and_a_test_split_may_be_finer(tmp_path):
    rng = np.random.default_rng(0)
    for name, side in (("train", 4), ("test", 8)):
        arrays = {"u": rng.random((3, side, side)), "kind": rng.integers(0, 1 << 40, (side, side))}
        np.savez(tmp_path / f"{name}.npz", **arrays)
    fields = {U: {"array": "u", "axes": "case x y"}, "kind": {"array": "kind", "axes": "x y"}}
    specs = {"volume_feature_dim": {"kind": 1}, "dtypes": {"kind": "int64"}}
    section = {"files": "*.npz", "splits": {"test": "test.npz"}}
    config = config_of(
        tmp_path, fields, 1, 2, section, specs, grid={"domain": "volume"}, use_physics_features=True
    )
    statistics = measure(config).statistics
    assert {key.split("_")[1] for key in statistics.channels} == {"pos", "u"}
    assert len(open_dataset(config.model_copy(update={"dataset_statistics": statistics}), "test")) == 3


def test_darcy_flow_and_stacked_airfoils(shared_data):
    darcy = measure(real_config(shared_data, "darcy")).statistics
    np.testing.assert_allclose(darcy.moments(U), [[0.3863156], [0.3399709]], rtol=1e-6)
    pressures = np.load(shared_data / "formats/npy_stacked_airfoil/snapshots_p_airfoil.npy")
    trained = np.delete(pressures, range(15, 100, 10), axis=0)[..., None]
    assert_moments(measure(real_config(shared_data, "airfoils")).statistics, U, trained, rtol=1e-6)


def test_burgers_equation(shared_data):
    u = torch.load(shared_data / "formats/burgers_times/burgers_test_16.pt")["y"][:350, ..., None].float()
    statistics = measure(real_config(shared_data, "burgers", time={"stride": 2})).statistics
    assert_moments(statistics, U, u.numpy())
    assert_moments(statistics, f"{U}_delta", [deltas(each, 2) for each in u.numpy()])


def test_the_cavity_from_rest(shared_data):
    reader, steps = pv.POpenFOAMReader(shared_data / "formats/openfoam_cavity/case.foam"), []
    for time in reader.time_values:
        reader.set_active_time_value(time)
        steps.append(reader.read()["internalMesh"].cell_data["U"].copy())
    statistics = measure(real_config(shared_data, "cavity")).statistics
    assert_moments(statistics, U, steps, rtol=1e-5)
    assert_moments(statistics, f"{U}_delta", deltas(np.array(steps)), rtol=1e-5)


def test_the_pitching_airfoil_whose_mesh_moves(shared_data):
    meshes = [pv.read(path) for path in sorted(shared_data.glob("cfd/*pitching/*/volume.vtu"))]
    statistics = measure(real_config(shared_data, "pitching")).statistics
    points = np.concatenate([each.points[:, :2] for each in meshes]).astype(np.float32)
    np.testing.assert_array_equal(statistics.position_bounds(), [points.min(0), points.max(0)])
    assert_moments(statistics, f"{U}_delta", deltas(np.array([each["Velocity"][:, :2] for each in meshes])))
