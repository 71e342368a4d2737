"""A bad file fails its own case and no more, and every bad case is named."""

import os
import sys

import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import config_file, config_of, fault, mesh_case, write_cases
from typedflow import TypedflowError
from typedflow.aero import AeroConfig, convert, measure, open_dataset
from typedflow.data import dataset, isolation, sources
from typedflow.specs import ModelDataSpecs

READ_VALUES, READ_RECORD = sources._values, dataset._finite_record


def crashing_values(layout, case, keys, **options):
    """Stands for a library that crashes on a file in a way that no reader foresees."""
    return os.abort() if case.startswith("bad") else READ_VALUES(layout, case, keys, **options)


def crashing_record(window, layout, case, keys):
    return os.abort() if case.startswith("bad") else READ_RECORD(window, layout, case, keys)


@pytest.fixture
def meshes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_values", crashing_values)
    monkeypatch.setattr(dataset, "_finite_record", crashing_record)
    for radius, case in enumerate(["a", "bad", "c", "cut"], 2):
        mesh = pyvista.Sphere(radius=radius)
        mesh["p"] = mesh.points[:, 0]
        mesh_case(tmp_path / "cases", mesh, "wall.vtp", case)
    os.truncate(tmp_path / "cases/cut/wall.vtp", 900)
    fields = {"surface_position": "wall.vtp", "surface_pressure": {"file": "wall.vtp", "array": "p"}}
    specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    return config_file(tmp_path, {"fields": fields}, data_specs=specs, num_surface_points=8)


def test_convert_stores_the_cases_around_one_that_crashes_its_reader(meshes, tmp_path):
    done = convert(AeroConfig.load(meshes), tmp_path / "store")
    assert (done.converted, list(done.failed)) == (["a", "c"], ["bad", "cut"])
    assert f"{tmp_path / 'cases/bad/wall.vtp'} has crashed (SIGABRT)" in str(done.failed["bad"])
    assert len(open_dataset(AeroConfig.load(tmp_path / "store/config.yaml"))) == 2


@pytest.mark.parametrize("command", [["run"], ["stats", "-o", "stats.yaml"]], ids=" ".join)
def test_a_command_names_the_case_that_crashes_and_those_after_it(meshes, cli, command, monkeypatch):
    monkeypatch.chdir(meshes.parent)
    done = cli(command[0], meshes, *command[1:])
    assert done.code == 1
    assert '2 cases are bad: "bad", "cut".' in done.err
    assert "has crashed" in done.err
    assert 'case "cut", key "surface_position"' in done.err
    assert not (meshes.parent / "stats.yaml").exists()


@pytest.mark.parametrize("workers", [0, 2])
def test_run_names_cases_that_fail_in_the_pipeline_beside_those_that_cannot_be_read(tmp_path, cli, workers):
    write_cases(root := tmp_path / "cases", ["a", "missing", "nan", "sound"])
    write_cases(root, ["few"], {"surface_position": (2, 3), "surface_pressure": (2,)})
    (root / "missing/surface_pressure.npy").unlink()
    np.save(root / "nan/surface_pressure.npy", np.full(6, np.nan))
    done = cli("run", config_file(tmp_path, num_surface_points=4), "--workers", workers)
    assert done.code == 1
    assert '3 cases are bad: "few", "missing", "nan".' in done.err


def test_one_bad_case_is_reported_as_itself(tmp_path):
    write_cases(tmp_path, ["a", "b"])
    np.save(tmp_path / "b/surface_pressure.npy", np.full(6, np.nan))
    assert fault(lambda: measure(config_of(tmp_path))).startswith('case "b", key "surface_pressure": NaN')


def test_arrays_are_read_without_a_second_process(tmp_path, monkeypatch):
    write_cases(tmp_path)
    monkeypatch.setattr(isolation._Isolated, "ask", lambda *_: pytest.fail("it was asked"))
    assert measure(config_of(tmp_path)).cases == 3


def test_a_process_that_cannot_start_is_not_blamed_on_a_file(meshes, monkeypatch):
    monkeypatch.setattr(isolation, "_idle", [])
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(TypedflowError, match="has not started"):
        measure(AeroConfig.load(meshes))


@pytest.mark.parametrize("place", ["script", "function"])
def test_a_spec_whose_class_no_other_process_has(tmp_path, monkeypatch, place):
    class Own(ModelDataSpecs):
        pass

    if place == "script":
        Own.__module__, Own.__qualname__ = "__main__", "Own"
        monkeypatch.setattr(sys.modules["__main__"], "Own", Own, raising=False)
    mesh_case(tmp_path, pyvista.Sphere(), "wall.vtp")
    specs = Own.model_validate({"position_dim": 3, "surface_output_dims": {"normal": 3}})
    fields = {"surface_position": "wall.vtp", "surface_normal": {"file": "wall.vtp", "array": "Normals"}}
    config = AeroConfig.model_validate({"data_specs": specs, "dataset": {"root": tmp_path, "fields": fields}})
    assert type(config.data_specs) is Own
    assert measure(config).cases == 1
