"""An edit costs a check of one file, and the imports are loaded again only if they have changed."""

import gc
from pathlib import Path

import pytest

from tests.lsp.editor import PRELUDE
from typedflow.lsp.python.aero import LoadedConfigs
from typedflow.lsp.python.builds import Builds


@pytest.fixture
def build_for(project, mypy_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("MYPY_CACHE_DIR", str(mypy_cache))
    builds, file, thresholds = (
        Builds(tmp_path, LoadedConfigs(dict)),
        project / "edited.py",
        gc.get_threshold(),
    )
    yield lambda text, **others: builds.for_file(
        file, {file: PRELUDE + text, **{project / f"{name}.py": each for name, each in others.items()}}
    )
    # mypy sets its own.
    gc.set_threshold(*thresholds)


def test_a_build_serves_until_what_it_has_read_changes(build_for):
    Path("near.py").write_text("x = 1")
    first = build_for("import near")
    Path("log.txt").write_text("")
    assert build_for("import near\nsource(Cloud) >> DropKeys(()), nn.LSTM", unrelated="y = 2") is first
    second = build_for("import near", near="x = 2")
    assert second is not first
    assert build_for("import near, wave", near="x = 2") is not second
