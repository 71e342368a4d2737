import shutil
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.pictures import pipelines
from tests.pictures.test_formats import needs_dot, svg_texts, texts_in
from typedflow.aero import AeroConfig, AeroMultistagePipeline

CONFIG = ROOT / "examples" / "configs" / "ahmedml.yaml"
DAG = "tests.pictures.pipelines:dag"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.mmd", b"flowchart TD"),
        ("a.mermaid", b"flowchart TD"),
        ("new folder/é.DOT", b"digraph"),
        ("a.gv", b"digraph"),
        pytest.param("a.svg", b"<?xml", marks=needs_dot),
        pytest.param("a.png", b"\x89PNG", marks=needs_dot),
        pytest.param("a.pdf", b"%PDF", marks=needs_dot),
    ],
)
def test_the_suffix_chooses_the_format(cli, name, start):
    assert cli("graph", DAG, "-o", name).code == 0
    assert Path(name).read_bytes().startswith(start)


def test_without_a_file_it_prints(cli):
    assert cli("graph", f"{pipelines.__file__}:batches").out == f"{pipelines.batches()}\n"


def test_a_config_is_drawn_without_its_data(cli):
    shutil.copy(CONFIG, "car.yaml")
    assert cli("graph", "car.yaml", "-o", "car.dot").code == 0
    assert 'Float32[Tensor, "batch 2048 3"' in Path("car.dot").read_text()


def test_another_suffix_is_a_wrong_call(cli):
    done = cli("graph", DAG, "-o", "README.md")
    assert done.code == 2
    assert ".mmd" in done.err
    assert not list(Path().iterdir())


def test_a_missing_dot_program_is_named_and_the_old_picture_kept(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    Path("a.svg").write_text("old")
    done = cli("graph", DAG, "-o", "a.svg")
    assert done.code == 1
    assert "`dot` program, which is not on the PATH" in done.err
    assert Path("a.svg").read_text() == "old"
    assert cli("graph", DAG, "-o", "a.dot").code == 0


def test_a_failing_dot_program_leaves_no_file(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    Path("dot").write_text("#!/bin/sh\necho half; echo out of memory >&2; exit 1\n")
    Path("dot").chmod(0o755)
    done = cli("graph", DAG, "-o", "a.svg")
    assert done.code == 1
    assert "out of memory" in done.err
    assert [each.name for each in Path().iterdir()] == ["dot"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("broken.py", "Name one, as in broken.py:pipeline"),
        ("broken.py:pipeline", "broken.py:2: ZeroDivisionError"),
        ("borken.py:pipeline", 'Did you mean "broken.py"?'),
        ("tests.pictures.pipelines:batchs", 'Did you mean "batches"?'),
        ("specs.yaml", "this is a data spec"),
    ],
)
def test_a_bad_target_gets_one_message(cli, target, message):
    Path("broken.py").write_text("\npipeline = 1 / 0\n")
    Path("specs.yaml").write_text("position_dim: 3\nsurface_output_dims: {pressure: 1}\n")
    done = cli("graph", target, "-o", "a.dot")
    assert done.code == 1
    assert message in done.err
    assert not Path("a.dot").exists()


@needs_dot
def test_the_picture_in_the_manual_is_current():
    stored = (ROOT / "docs" / "images" / "pipeline.svg").read_bytes()
    drawn = svg_texts(AeroMultistagePipeline(AeroConfig.load(CONFIG)))
    assert sorted(texts_in(stored)) == sorted(drawn), "run the command in docs/drawing.md again"
