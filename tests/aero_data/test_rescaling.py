"""`scale`, `offset` and `transpose` of a source."""

import os

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.cases import config_of, mesh_case, write_cases
from typedflow import ConfigError
from typedflow.aero import AeroConfig, convert, measure, open_dataset

SPECS = {
    "position_dim": 3,
    "domains": {
        "surface": {"output_dims": {"pressure": 1}, "feature_dim": {"area": 1, "normals": 3}},
        "volume": {"feature_dim": {"sdf": 1, "away": 3}},
    },
}
PROBES = np.array([[3.0, 0, 0], [0, 0.5, 0], [0, 0, -2]])
MILLIMETRES = {"scale": 0.001}


def cube_config(root, surface=(1, 0), volume=(1, 0), **changes):
    """A cube of side 2 and three probes, each in a file whose coordinates are `metres * a + b`."""
    cube = pyvista.Cube(x_length=2, y_length=2, z_length=2).triangulate()
    cube.points = cube.points.astype(np.float64) * surface[0] + surface[1]
    cube.clear_data()
    cube.cell_data["p"] = np.arange(12.0)
    mesh_case(root, cube, "body.vtp")
    mesh_case(root, cube, "body.stl")
    np.save(root / "a/probes.npy", PROBES * volume[0] + volume[1])
    fields = {
        "surface_position": {"file": "body.vtp"},
        "surface_pressure": {"file": "body.vtp", "array": "p"},
        "area": {"file": "body.vtp", "derive": "area"},
        "normals": {"file": "body.vtp", "derive": "normals"},
        "volume_position": {"file": "probes.npy"},
        "sdf": {"file": "body.vtp", "derive": "sdf"},
        "away": {"file": "body.vtp", "derive": "normals"},
    }
    fields = {key: source | changes.get(key, {}) for key, source in fields.items()}
    return config_of(root, {"fields": fields}, data_specs=SPECS, use_physics_features=True)


def assert_same_sample(config, other):
    torch.testing.assert_close(dict(open_dataset(config)[0]), dict(open_dataset(other)[0]))


def test_values_are_scaled_and_then_offset_by_one_number_or_one_for_each_column(tmp_path):
    case = write_cases(tmp_path, ["a"])["a"]
    fields = {
        "surface_pressure": {"file": "surface_pressure.npy", "scale": 1000, "offset": 5},
        "volume_velocity": {"file": "volume_velocity.npy", "scale": [1, -1, 2], "offset": [0, 0, 3]},
        "volume_position": {"file": "volume_position.npy", "scale": 2},
    }
    sample = open_dataset(config_of(tmp_path, {"fields": fields, "origin": [1, 0, 0]}))[0]
    assert np.allclose(sample["surface_pressure"][:, 0], case["surface_pressure"] * 1000 + 5)
    assert np.allclose(sample["volume_velocity"], case["volume_velocity"] * [1, -1, 2] + [0, 0, 3])
    assert np.allclose(sample["volume_position"], case["volume_position"] * 2 - [1, 0, 0])


def test_an_offset_is_added_before_float32_would_lose_the_digits(tmp_path):
    write_cases(tmp_path, ["a"])
    np.save(tmp_path / "a/p.npy", 101325 + np.arange(6) * 1e-4)
    config = config_of(tmp_path, {"fields": {"surface_pressure": {"file": "p.npy", "offset": -101325}}})
    assert np.allclose(open_dataset(config)[0]["surface_pressure"][:, 0], np.arange(6) * 1e-4)


def test_a_value_of_a_table_is_scaled(tmp_path):
    write_cases(tmp_path / "cases", ["a"])
    (tmp_path / "speeds.csv").write_text("run,kmh\na,108\n")
    source = {"table": tmp_path / "speeds.csv", "key": "run", "array": "kmh", "scale": 1 / 3.6}
    specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}, "conditioning_dims": {"speed": 1}}
    config = config_of(tmp_path / "cases", {"fields": {"speed": source}}, data_specs=specs)
    assert open_dataset(config)[0]["speed"].tolist() == [30]


@pytest.mark.parametrize(
    ("units", "changes"),
    [
        ({"surface": (1000, 0)}, {"surface_position": MILLIMETRES}),
        ({"volume": (1000, 0)}, {"volume_position": MILLIMETRES}),
        ({"surface": (1000, 0)}, {"surface_position": MILLIMETRES, "area": MILLIMETRES}),
        (
            {"surface": (1000, [0, 0, 500]), "volume": (100, 7)},
            {
                "surface_position": MILLIMETRES | {"offset": [0, 0, -0.5]},
                "volume_position": {"scale": 0.01, "offset": -0.07},
            },
        ),
        (
            {"surface": (1000, 0)},
            {"surface_position": MILLIMETRES, "sdf": MILLIMETRES | {"file": "body.stl"}},
        ),
    ],
)
def test_derived_fields_are_those_of_the_same_case_in_metres(tmp_path, units, changes):
    metres = cube_config(tmp_path / "metres")
    assert open_dataset(metres)[0]["sdf"][:, 0].tolist() == [2, -0.5, 1]
    assert_same_sample(cube_config(tmp_path / "other", **units, **changes), metres)


def test_the_length_of_a_curve_scales_once(tmp_path):
    mesh_case(tmp_path, pyvista.lines_from_points([[0.0, 0, 0], [3000, 4000, 0]]), "line.vtp")
    specs = {"position_dim": 2, "domains": {"surface": {"auxiliary_dims": {"length": 1}}}}
    fields = {
        "surface_position": {"file": "line.vtp", "scale": 0.001, "offset": [1, 0]},
        "length": {"file": "line.vtp", "derive": "area"},
    }
    sample = open_dataset(config_of(tmp_path, {"fields": fields}, data_specs=specs))[0]
    assert sample["surface_position"].tolist() == [[1, 0], [4, 4]]
    assert sample["length"].sum() == 5


def test_a_negative_scale_turns_normals_and_distances_to_the_other_side(tmp_path):
    outside = open_dataset(cube_config(tmp_path / "metres"))[0]
    turned = {key: {"scale": -1} for key in ("normals", "sdf", "away")}
    config = cube_config(tmp_path / "duct", (1000, 0), surface_position=MILLIMETRES, **turned)
    for key in turned:
        torch.testing.assert_close(open_dataset(config)[0][key], -outside[key])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"surface_pressure": {"scale": 0}}, "would erase"),
        ({"surface_pressure": {"scale": "nan"}}, "finite"),
        ({"surface_pressure": {"offset": [1, 2]}}, "has 2 numbers, but the width is 1"),
        ({"surface_position": {"scale": [1, -1, 1]}}, "stretched or mirrored"),
        ({"surface_position": MILLIMETRES, "area": {"scale": 1e-6}}, "follows the positions"),
        ({"area": {"scale": -1}}, "no side to turn"),
        ({"sdf": {"file": "body.stl", "offset": [1, 2]}}, "one number or 3"),
        ({"volume_position": MILLIMETRES, "sdf": {"file": "body.stl"}}, 'write "scale: 1"'),
    ],
)
def test_what_is_ambiguous_or_contradictory_is_refused(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        cube_config(tmp_path, **changes)


def test_a_derived_field_cannot_scale_the_mesh_of_unlisted_positions(tmp_path):
    dataset = {"files": "*.vtp", "fields": {"area": {"derive": "area", "scale": 0.001}}}
    with pytest.raises(ConfigError, match='"surface_position" has placed this one'):
        config_of(tmp_path, dataset, data_specs=SPECS)


def test_a_store_is_rescaled_once_and_again_when_a_scale_changes(tmp_path):
    root, store = tmp_path / "cases", tmp_path / "store"
    convert(cube_config(root, (1000, 0)), store)
    config = cube_config(root, (1000, 0), surface_position=MILLIMETRES)
    assert convert(config, store).converted == ["a"]
    pointed = config.model_copy(update={"dataset": config.dataset.model_copy(update={"root": store})})
    for reading in (AeroConfig.load(store / "config.yaml"), pointed):
        assert_same_sample(reading, config)
    assert measure(config).statistics.raw_pos_max == pytest.approx([3, 1, 1])


@pytest.mark.parametrize("stored", [False, True])
def test_results_are_written_in_the_coordinates_of_the_files(tmp_path, stored):
    scaled = {"surface_position": MILLIMETRES, "volume_position": MILLIMETRES | {"offset": -1}}
    config = cube_config(tmp_path / "cases", (1000, 0), (1000, 1000), **scaled)
    if stored:
        convert(config, tmp_path / "store")
        os.utime(tmp_path / "cases/a/body.vtp", (1, 1))
        config = AeroConfig.load(tmp_path / "store/config.yaml")
    fields = {"surface_x": np.zeros(12), "volume_x": np.zeros(3)}
    body, probes = map(pyvista.read, open_dataset(config).write_vtk(0, fields, tmp_path / "out"))
    assert body.points.max() == 1000
    assert np.allclose(probes.points, PROBES * 1000 + 1000)


def test_an_array_with_a_column_for_each_point_is_transposed(tmp_path):
    write_cases(tmp_path, ["a"])
    table = np.random.default_rng(0).random((4, 50_000), np.float32)
    np.save(tmp_path / "a/table.npy", table)
    np.save(tmp_path / "a/points.npy", table[:3])
    fields = {
        "surface_position": {"file": "points.npy", "transpose": True},
        "surface_pressure": {"file": "table.npy", "transpose": True, "columns": 3},
    }
    sample = open_dataset(config_of(tmp_path, {"fields": fields}))[0]
    assert np.array_equal(np.column_stack([sample["surface_position"], sample["surface_pressure"]]), table.T)
