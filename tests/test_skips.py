"""In CI, a test that skips for want of something that could be there fails."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

TESTS = """
import pytest

@pytest.mark.skipif(True, reason="a program is not installed")
def test_program(): ...

def test_package():
    pytest.importorskip("an_absent_package")

def test_real_files(shared_data): ...

@pytest.mark.skipif(True, reason="this needs a GPU")
def test_hardware(): ...

@pytest.mark.xfail
def test_known_fault():
    raise ValueError
"""
WANTING = {"test_program", "test_package", "test_module.py"}


@pytest.mark.parametrize(
    ("ci", "shared", "failing"),
    [
        ("", "shared", set()),
        ("true", "elsewhere", WANTING),
        ("true", "shared/data", WANTING),
        ("true", "shared", {*WANTING, "test_real_files"}),
    ],
)
def test_which_skips_fail(tmp_path, ci, shared, failing):
    (tests := tmp_path / "project" / "tests").mkdir(parents=True)
    (tmp_path / shared).mkdir(parents=True)
    shutil.copy(ROOT / "tests" / "conftest.py", tests)
    (tests / "test_each.py").write_text(TESTS)
    (tests / "test_module.py").write_text("import pytest\npytest.importorskip('an_absent_package')\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--continue-on-collection-errors"],
        cwd=tests,
        env={**os.environ, "CI": ci},
        capture_output=True,
        text=True,
    )
    assert set(re.findall(r"^(?:FAILED|ERROR) (?:\S+::)?(\S+)", done.stdout, re.MULTILINE)) == failing
    assert done.returncode == bool(failing)


@pytest.mark.parametrize(("ci", "passes"), [("", True), ("true", False)])
def test_a_missing_python_fails_only_in_ci(monkeypatch, tmp_path, ci, passes):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(ROOT / ".ci" / "other_pythons.py"), run_name="__main__")
    assert (stopped.value.code == 0) == passes
