"""The manual's editor settings underline a shape error, and lift the line when it is mended."""

import re

import pytest

from tests.conftest import ROOT
from tests.editors.language_server import pylsp
from tests.plugin import checking

# The daemon must get through PyVista.
PROGRAM = """\
from jaxtyping import Float
from torch import Tensor
from typedflow import source, stage
import pyvista

@stage
def area(points: Float[Tensor, "n 2"]) -> float:
    return 0.0

chain = source(Float[Tensor, "n {width}"]) >> area
"""
HEADLINE = "source -> area: the shape does not fit"


def settings(language):
    section = (ROOT / "docs/editors.md").read_text().partition("## Without the server")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(checking.HERE / "stand_in"))
    (tmp_path / "pyproject.toml").write_text(settings("toml"))
    yield tmp_path
    checking.run("mypy.dmypy", "stop", cwd=tmp_path)


def test_through_the_python_language_server(folder):
    file = folder / "train.py"
    with pylsp(folder) as client:
        place, message = client.underlines(file, PROGRAM.format(width=3))[0]
        assert (place, HEADLINE in message) == ("area", True)
        assert "up and running" in checking.run("mypy.dmypy", "status", cwd=folder).stdout
        assert client.underlines(file, PROGRAM.format(width=2) + "# mended\n") == []
