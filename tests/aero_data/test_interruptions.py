"""Whatever stops a command, the file that it was to replace stays as it was."""

import os

import numpy as np
import pytest

from tests.aero_data.cases import config_file, config_of, contents, write_cases
from tests.runners.capped import full_disk
from typedflow.aero import open_dataset


@pytest.fixture(params=["stats stats.yaml", "generate schemas.py", "preview batch.png", "graph graph.dot"])
def call(request, cli, tmp_path):
    """A call that has succeeded once, and would now write something else."""
    command, name = request.param.split()
    write_cases(tmp_path / "cases")
    arguments = command, config_file(tmp_path, num_surface_points=4), "-o", tmp_path / name
    assert cli(*arguments).code == 0
    config_file(tmp_path, {"cases": "run_2"}, num_surface_points=5)
    return arguments


def press_ctrl_c(descriptor):
    raise KeyboardInterrupt


def test_ctrl_c_once_all_is_written(call, cli, tmp_path, monkeypatch):
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", press_ctrl_c)
        assert (cli(*call).code, contents(tmp_path)) == (130, before)
    assert cli(*call).code == 0
    assert contents(tmp_path) != before


def test_a_full_disk(call, cli, tmp_path):
    before = contents(tmp_path)
    with full_disk(100):
        done = cli(*call)
    assert (done.code, str(call[-1]) in done.err, contents(tmp_path)) == (1, True, before)


def test_ctrl_c_while_meshes_are_written(tmp_path, monkeypatch):
    write_cases(tmp_path / "cases")
    dataset = open_dataset(config_of(tmp_path / "cases"))
    dataset.write_vtk(0, {"surface_error": np.zeros(6), "volume_error": np.zeros(9)}, tmp_path / "out")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        dataset.write_vtk(0, {"surface_error": np.ones(6), "volume_error": np.ones(9)}, tmp_path / "out")
    assert contents(tmp_path) == before
