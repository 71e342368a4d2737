import os

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.cases import (
    config_of,
    contents,
    fault,
    mesh_case,
    same,
    surface_config,
    write_cases,
)
from tests.aero_data.test_examples import CONFIGS
from tests.aero_data.test_meshes import ball, tetrahedron
from tests.runners.capped import full_disk
from typedflow.aero import AeroConfig, open_dataset
from typedflow.aero.data.store.convert import convert


def through_store(config, folder):
    assert not convert(config, folder / "store").failed
    return AeroConfig.load(folder / "store" / "config.yaml")


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("name", ["ahmedml", "naca0012_points", "cavity"])
def test_real_meshes_keep_all_they_had_and_gain_the_fields(shared_data, tmp_path, name, stored):
    config = AeroConfig.load(CONFIGS / f"{name}.yaml")
    dataset = open_dataset(through_store(config, tmp_path) if stored else config, "all")
    outputs = [key for key, field in config.sample_fields().items() if field.role == "output"]
    written = dataset.write_vtk(-1, {f"{key}_error": dataset[-1][key] for key in outputs}, tmp_path / "out")
    assert len(written) == len(config.data_specs.domains)
    at = "cell" if name == "cavity" else "point"
    for path in written:
        result, source = (
            pyvista.read(path),
            pyvista.read(config.dataset.root / dataset.case_name(-1) / path.name),
        )
        added = set(result.array_names) - set(source.array_names)
        assert added == {f"{key}_error" for key in outputs if path.match(config.dataset.fields[key].file)}
        for array in added:
            original = source[config.dataset.fields[array.removesuffix("_error")].array]
            np.testing.assert_array_equal(getattr(result, f"{at}_data").pop(array), original)
        assert result == source


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("file", ["m.vtp", "m.vtk"])
@pytest.mark.parametrize(("at", "other"), [("point", "cell"), ("cell", "point")])
def test_four_points_and_four_faces_are_written_as_declared(tmp_path, at, other, file, stored):
    mesh_case(tmp_path / "cases", tetrahedron(), file)
    config = surface_config(tmp_path / "cases", file, {"p": 1}, p={"array": "p", "at": at})
    dataset = open_dataset(through_store(config, tmp_path) if stored else config)
    (path,) = dataset.write_vtk(0, {"my guess é": torch.arange(4.0, requires_grad=True)}, tmp_path / "out")
    result = pyvista.read(path)
    assert getattr(result, f"{at}_data")["my guess é"].tolist() == [0, 1, 2, 3]
    assert list(getattr(result, f"{other}_data")) == ["p"]


def test_arrays_without_a_mesh_become_point_clouds(tmp_path):
    arrays = write_cases(tmp_path / "cases")["run_1"]
    fields = {"surface_pressure": arrays["surface_pressure"], "error": arrays["volume_velocity"]}
    surface, volume = open_dataset(config_of(tmp_path / "cases")).write_vtk(0, fields, str(tmp_path / "out"))
    assert (surface.name, volume.name) == ("surface.vtp", "volume.vtp")
    assert same(torch.tensor(pyvista.read(volume).points), arrays["volume_position"])
    np.testing.assert_array_equal(pyvista.read(volume)["error"], arrays["volume_velocity"])


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("surface_pressure", (5, 1), 'has 5 rows, but "surface" has 6'),
        ("error", (6, 1), "Start its name with the domain's"),
        ("surface_pressure", (1, 6, 1), "no batch axis"),
        ('surface_"p"', (6, 1), "cannot hold a name"),
    ],
)
def test_a_bad_field_writes_nothing(tmp_path, name, shape, message):
    write_cases(tmp_path / "cases", shapes={"surface_position": (6, 3), "volume_position": (6, 3)})
    dataset, good = open_dataset(config_of(tmp_path / "cases")), {"volume_u": np.ones(6)}
    assert message in fault(lambda: dataset.write_vtk(0, {**good, name: np.ones(shape)}, tmp_path / "out"))
    assert not (tmp_path / "out").exists()
    assert dataset.write_vtk(0, good, tmp_path / "out") == [tmp_path / "out" / "volume.vtp"]


@pytest.fixture
def config(tmp_path):
    mesh_case(tmp_path / "cases", ball(), "m.vtp")
    return surface_config(tmp_path / "cases", "m.vtp", {"p": 1}, p={"array": "other"})


FIELDS = {"guess": np.zeros(ball().n_points)}


def test_the_source_is_never_overwritten(tmp_path, config):
    before = contents(tmp_path)
    assert "would be lost" in fault(
        lambda: open_dataset(config).write_vtk(0, FIELDS, tmp_path / "cases" / "a")
    )
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_file(tmp_path, config):
    open_dataset(config).write_vtk(0, FIELDS, tmp_path / "out")
    before = contents(tmp_path)
    with pytest.raises(OSError, match=r"m\.vtp"), full_disk(1000):
        open_dataset(config).write_vtk(0, FIELDS, tmp_path / "out")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("change", [os.remove, lambda path: os.utime(path, (1, 1))])
def test_a_store_whose_source_is_gone_or_has_changed(tmp_path, config, change):
    dataset = open_dataset(through_store(config, tmp_path))
    change(tmp_path / "cases" / "a" / "m.vtp")
    assert "is gone or has changed" in fault(lambda: dataset.write_vtk(0, FIELDS, tmp_path / "out"))
