"""`typedflow demo` with the real mypy. One cache serves all, as a cold run reads all of torch."""

import runpy
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from typedflow import TypeMismatchException
from typedflow.cli.demo.project import PIPELINES, write_project


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy-cache")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPY_CACHE_DIR", str(cache))
    # torch makes this folder as soon as any program has an optimizer.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(cache / "torch"))


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_it_shows_each_step_and_leaves_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("mypy.ini").write_text("[mypy]\nignore_errors = True\n")
    done = cli("demo")
    assert (done.code, done.err) == (0, "")
    assert [line[:2] for line in done.out.splitlines() if line[:1].isdigit()] == [
        f"{each}." for each in range(1, 7)
    ]
    words = " ".join(done.out.split())
    for shown in (
        'class Sample(TypedDict): surface_position: Float32[Tensor, "surface 3"]',
        'PointSampling(items=("surface_pressure",), num_points=256)',
        "error: PointSampling -> Force: rows do not line up [typedflow-rows]",
        'Add "surface_normals" to the items of PointSampling.',
        "inside.py:26: error: Force: RuntimeError: The size of tensor a (256) must match",
        "volume_velocity_target float32 [2, 1024, 3]",
        "surface_query_position float32 [2, 128, 3]",
        "volume_anchor_position float32 [2, 512, 3]",
        "sphere_7 surface_position scale",
        "surface_edge_index int64 [2,",
        "surface_pressure 0.0",
        "Is it in millimetres, where training had metres?",
        "volume_height_history float32 [2, 1, 2, 32]",
        "volume_height persistence",
    ):
        assert shown in words
    assert list(tmp_path.iterdir()) == [tmp_path / "mypy.ini"]
    assert Path.cwd() == tmp_path


def test_the_commands_that_it_suggests_work_on_the_kept_files(cli, monkeypatch):
    done = cli("demo", "-o", "my demo")
    assert done.code == 0
    cd, run, check = map(shlex.split, done.out.strip().splitlines()[-3:])
    assert cd == ["cd", "my demo"]
    monkeypatch.chdir("my demo")
    assert "11 cases in 11 batches" in cli(*run[1:]).out
    assert "rows do not line up" in cli(*check[1:]).out
    assert cli("check", "right.py", "--strict").code == 0


def test_the_programs_run_as_mypy_says(tmp_path, monkeypatch, capsys):
    write_project(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        runpy.run_path("right.py", run_name="__main__")
        with pytest.raises(TypeMismatchException, match="rows do not line up"):
            runpy.run_path("wrong.py")
    finally:
        sys.modules.pop("schemas", None)
    assert capsys.readouterr().out == "torch.Size([256, 3])\n"


def test_a_second_run_restores_what_is_missing_and_keeps_the_rest(tmp_path):
    Path("notes.txt").write_text("mine")
    write_project(tmp_path)
    first = contents(tmp_path)
    Path("upt.yaml").unlink()
    write_project(tmp_path)
    assert contents(tmp_path) == first
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["wrong.py", "schemas.py", "cases/sphere_4/volume_sdf.npy"])
def test_it_writes_nothing_beside_a_file_that_differs(cli, name):
    mine = Path("kept", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    done = cli("demo", "-o", "kept")
    assert (done.code, done.out) == (1, "")
    assert f"{mine} differs from the demo's" in done.err
    assert contents(".") == {mine: b"mine"}


def test_a_file_in_place_of_the_folder(cli):
    Path("kept").write_text("mine")
    done = cli("demo", "-o", "kept")
    assert (done.code, contents(".")) == (1, {Path("kept"): b"mine"})
    assert "kept" in done.err


@pytest.mark.parametrize(("name", "twin"), [("right.py", "wrong.py"), ("wrong.py", "right.py")])
def test_it_fails_if_mypy_does_not_do_as_it_claims(cli, monkeypatch, name, twin):
    monkeypatch.setitem(PIPELINES, name, PIPELINES[twin])
    done = cli("demo")
    assert done.code == 1
    assert "mypy should accept right.py and reject wrong.py" in done.err
    assert "It accepts" not in done.out
