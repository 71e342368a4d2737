"""The wheel, installed in an environment that holds only its declared dependencies and no checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    (built,) = folder.iterdir()
    return built


def dependencies(package, extras=()):
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": each}) for each in ("", *extras)):
            found = distribution(needed.name)
            yield found
            yield from dependencies(found, needed.extras)


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    installed = Distribution.at(next(packages.glob("typedflow-*.dist-info")))
    # Links stand in for a second download of torch.
    for each in {each.name: each for each in dependencies(installed)}.values():
        for name in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(each.locate_file(name))
    return folder


@pytest.fixture
def run(environment, tmp_path):
    def run(program, *arguments):
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "MYPY"))
        }
        return subprocess.run(
            [environment / "bin" / program, *arguments],
            cwd=tmp_path,
            env={**inherited, "TMPDIR": str(tmp_path)},
            capture_output=True,
            text=True,
        )

    return run


def test_it_ships_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = [each for kind in ("py", "pyi", "md", "html") for each in ROOT.glob(f"typedflow/**/*.{kind}")]
    assert shipped == {"typedflow/py.typed", *(each.relative_to(ROOT).as_posix() for each in sources)}
    assert {"typedflow/mypy/shadow.pyi", "typedflow/music/messages.pyi"} <= shipped


def test_the_environment_sees_neither_the_checkout_nor_an_extra(run, environment):
    file, *paths = run(
        "python", "-c", "import sys, typedflow; print(typedflow.__file__, *sys.path, sep='\\n')"
    ).stdout.splitlines()
    assert Path(file).resolve().is_relative_to(environment)
    assert not any(Path(each).is_relative_to(ROOT) for each in paths)
    for extra in ("pyvista", "symusic", "distributed", "matplotlib"):
        assert "ModuleNotFoundError" in run("python", "-c", f"import {extra}").stderr


def test_the_demo_and_its_plugin_work_and_leave_nothing(run, tmp_path):
    done = run("typedflow", "demo")
    assert (done.returncode, done.stderr) == (0, "")
    assert "rows do not line up  [typedflow-rows]" in done.stdout
    assert "geometry_supernode_idx" in done.stdout
    assert not list(tmp_path.iterdir())
