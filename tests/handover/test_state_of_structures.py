import json

import numpy as np
import pytest

from tests.aero_data.trajectories import U, config_for, real_config, wave, write
from tests.graphs import making
from typedflow import ConfigError
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure

TIME = {"history": 2, "target": "delta", "noise": 0.1}
GRID = {"domain": "volume", "axes": "x y"}


def state_of(config):
    return AeroMultistagePipeline(config).state_dict()


def resume(config, saved):
    AeroMultistagePipeline(config).load_state_dict(json.loads(json.dumps(state_of(saved))))


def plain(specs=None, **keys):
    data_specs = {"position_dim": 2, "volume_output_dims": {"u": 1}, "volume_feature_dim": {"k": 1}}
    settings = {"data_specs": data_specs | (specs or {}), "num_volume_points": "all", **keys}
    return AeroConfig.model_validate(settings | {"use_physics_features": True})


@pytest.mark.parametrize(
    ("then", "now", "named"),
    [
        ({"time": TIME}, {"time": TIME | {"history": 3}}, '"time.history" was 2, and is 3'),
        ({"time": TIME}, {"time": TIME | {"stride": 2}}, '"time.stride" was 1, and is 2'),
        ({"time": TIME}, {"time": TIME | {"target": "state"}}, '"time.target" was "delta"'),
        ({"time": TIME}, {"time": TIME | {"noise": 0}}, 'noise on "volume_u" was 0.1, and is 0'),
        ({}, {"time": {}}, 'section "time" was not given'),
        ({"grid": GRID}, {"grid": GRID | {"layout": "channels_last"}}, '"grid.layout"'),
        ({"grid": GRID}, {"grid": GRID | {"axes": "y x"}}, "grid's axes"),
        ({"grid": GRID}, {}, 'section "grid" was .*, and is not given'),
        (
            {"graph": {"domain": "volume"}},
            {"graph": {"domain": "volume", "edges": {"nearest": 4}}},
            '"graph.edges"',
        ),
        ({}, {"specs": {"dtypes": {"k": "int64"}}}, 'dtype of "k" was "float32", and is "int64"'),
    ],
)
def test_another_structure_does_not_resume(then, now, named):
    resume(plain(**then), plain(**then))
    with pytest.raises(ConfigError, match=named):
        resume(plain(**now), plain(**then))


def test_another_horizon_or_spelling_resumes():
    resume(plain(time=TIME | {"horizon": 4, "noise": {U: 0.1}}), plain(time=TIME))
    resume(plain(grid=GRID | {"axes": "east north"}), plain(grid=GRID))
    resume(making.config_for(num_volume_points=5), making.config_for())


@pytest.mark.parametrize("target", ["delta", "state"])
def test_the_deltas_statistics_count_only_for_deltas(tmp_path, target):
    write(tmp_path, {"a": wave(0)})
    statistics = measure(config_for(tmp_path)).statistics
    other = statistics.model_copy(update={f"{U}_delta_std": (1.0, 1.0)})
    then, now = (
        config_for(tmp_path, {"target": target}, normalize=True, dataset_statistics=each)
        for each in (statistics, other)
    )
    if target == "state":
        resume(now, then)
    else:
        with pytest.raises(ConfigError, match="volume_u_delta_std"):
            resume(now, then)


def test_steps_of_another_length_do_not_resume(tmp_path):
    for name, length in (("a", 0.1), ("b", 0.1), ("c", 0.2)):
        write(tmp_path / name, {"run": wave(0)}, t=lambda _, u, length=length: 5 + length * np.arange(len(u)))
    resume(config_for(tmp_path / "b"), config_for(tmp_path / "a"))
    with pytest.raises(ConfigError, match=r"length of a time step was 0\.1, and is 0\.2"):
        resume(config_for(tmp_path / "c"), config_for(tmp_path / "a"))


@pytest.mark.parametrize(
    ("name", "trajectory"),
    [
        ("cavity", {"step_length": 0.5, "varying": ["volume_position"], "still": ["volume_position"]}),
        ("pitching", {"step_length": None, "varying": ["volume_position"], "still": []}),
    ],
)
def test_a_source_in_time_and_its_store_have_one_state(shared_data, tmp_path, name, trajectory):
    state = state_of(config := real_config(shared_data, name, num_volume_points=8))
    assert trajectory.items() <= state["geometry"]["trajectory"].items()
    convert(config, tmp_path)
    assert state_of(AeroConfig.load(tmp_path / "config.yaml")) == state


def test_a_grid_and_its_store_have_one_state(tmp_path):
    write(tmp_path / "data", {"a": wave(0)})
    fields = {U: {"file": "flow.npz", "array": "u", "axes": "time along channel"}}
    config = config_for(
        tmp_path, grid={"domain": "volume"}, dataset={"root": tmp_path / "data", "fields": fields}
    )
    state = state_of(config)
    assert (state["grid"]["axes"], state["geometry"]["rows"]["volume"]["even_grid"]) == (["along"], [24])
    convert(config, tmp_path / "store")
    assert state_of(AeroConfig.load(tmp_path / "store/config.yaml")) == state
