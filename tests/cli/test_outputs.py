"""No output replaces a file of another kind, and each replaces its own."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tests.aero_data.cases import config_file, contents, write_cases
from tests.pictures.test_formats import needs_dot
from typedflow import ConfigError
from typedflow.aero import write_sphere_cases

MESH = b"solid wing\nendsolid wing\n"
PICTURES = [
    *(("preview", f"out.{suffix}") for suffix in ("png", "svg", "pdf", "JPG", "jpeg")),
    *(("graph", f"out.{suffix}") for suffix in ("dot", "gv", "mmd", "mermaid")),
    *(pytest.param("graph", f"out.{suffix}", marks=needs_dot) for suffix in ("png", "svg", "pdf")),
]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cases(tmp_path / "cases", ["run_1"])
    return config_file(tmp_path, num_surface_points=4)


@pytest.mark.parametrize(("command", "name"), [*PICTURES, ("generate", "out.py")])
def test_a_file_replaces_only_its_own_kind(cli, config, command, name):
    call, output = (command, config, "-o", name), Path(name)
    for content in (config.read_bytes(), MESH):
        output.write_bytes(content)
        assert "would be lost" in cli(*call).err
        assert output.read_bytes() == content
    output.write_bytes(b"")
    assert [cli(*call).code, cli(*call).code] == [0, 0]
    if output.suffix.lower() in (".png", ".jpg", ".jpeg"):
        assert np.ptp(Image.open(output)) > 0
    elif output.suffix == ".svg":
        assert ElementTree.parse(output).getroot().tag.endswith("svg")
    elif output.suffix == ".pdf":
        assert output.read_bytes().rstrip().endswith(b"%%EOF")


@pytest.mark.parametrize("command", ["generate", "convert", "init", "demo", "stats"])
def test_no_command_writes_over_a_config_a_mesh_or_its_input(cli, config, command):
    Path("wing.stl").write_bytes(MESH)
    Path("project").mkdir()
    for name in ("config.yaml", "specs.yaml"):
        Path("project", name).write_text("mine: 1")
    inputs = {"init": ["cases"], "demo": []}.get(command, [config])
    for output in (config, "wing.stl", "cases/run_1/surface_position.npy", "project"):
        before, done = contents(Path()), cli(command, *inputs, "-o", output)
        assert (done.code, Path(output).name in done.err, contents(Path())) == (1, True, before), done.err


def test_made_up_cases_replace_only_made_up_cases(tmp_path):
    write_sphere_cases(tmp_path, 2, 30, 40)
    write_sphere_cases(tmp_path, 3, 5, 6)
    path = tmp_path / "sphere_3" / "volume_velocity.npy"
    assert np.load(path).shape == (6, 3)
    for spoil in (lambda: np.save(path, np.load(path) * 2), lambda: path.write_bytes(MESH)):
        spoil()
        before = contents(tmp_path)
        with pytest.raises(ConfigError, match=r"volume_velocity\.npy is not a file of a made-up case"):
            write_sphere_cases(tmp_path, 3, 7, 8)
        assert contents(tmp_path) == before
    path.unlink()
    assert len(write_sphere_cases(tmp_path, 3, 7, 8)) == 3
