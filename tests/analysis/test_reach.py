"""`typedflow check` reads only a part of the libraries, and must find what a full reading finds."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.cli.test_check import write

HEAVY = "class Heavy:\n    weight: int\ndef make() -> Heavy: ...\n"
# Each way in which `lib.get()` may come to be a `Heavy`, as the text of lib/__init__.py.
WAYS = {
    "an annotation": "from .heavy import Heavy\ndef get() -> Heavy: ...",
    "a quoted annotation": "import lib.heavy\ndef get() -> 'list[lib.heavy.Heavy]': ...",
    "a type comment": "from .heavy import Heavy\ndef get():\n    # type: () -> Heavy\n    ...",
    "a second name": "from .heavy import make as get",
    "an assignment": "from . import heavy\nget = heavy.make",
    "a module's second name": "from . import heavy\nother = heavy\nget = other.make",
    "a star": "from .heavy import *\nget = make",
    "a condition": "import sys\nif sys.platform != 'x':\n    from .heavy import make as get",
    "a base": "from .heavy import Heavy\nclass get(Heavy): ...",
    "a decorator": (
        "from typing import Callable\nfrom .heavy import Heavy\n"
        "def wrap(f: object) -> Callable[[], Heavy]: ...\n@wrap\ndef get() -> None: ..."
    ),
    "an attribute that a method sets": (
        "class Box:\n    def fill(self) -> None:\n        from .heavy import make\n"
        "        self.get = make\nget = Box().get"
    ),
    "a module's __getattr__": "from .heavy import Heavy\ndef __getattr__(name: str) -> type[Heavy]: ...",
}
# mypy stops at it, so a check passes only if it is not read.
UNREADABLE = "def (:\n"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy-cache")


@pytest.fixture
def check(cli, cache, tmp_path, monkeypatch):
    """In a project beside which the folder `site` is installed."""
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("MYPY_CACHE_DIR", str(cache))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), os.pathsep)

    def run(text):
        write("main.py", textwrap.dedent(text))
        found = json.loads(cli("check", "main.py", "--format", "json").out)["findings"]
        return [(each["line"], each["code"]) for each in found]

    return run


def install(name, text, **modules):
    for module, source in {"__init__": text, **modules}.items():
        write(f"../site/{name}/{module}.py", source.replace("lib", name))
    write(f"../site/{name}/py.typed", "")


def test_a_type_counts_by_whichever_way_it_is_reached(check):
    lines = []
    for number, text in enumerate(WAYS.values()):
        install(f"way{number}", text, heavy=HEAVY)
        lines.append(f"import way{number}; way{number}.get().wieght")
    lines[1] = lines[1].replace("get()", "get()[0]")
    assert check("\n".join(lines)) == [(line, "attr-defined") for line in range(1, len(WAYS) + 1)]
    assert check("\n".join(lines).replace("wieght", "weight")) == []


def test_what_nothing_needs_is_not_read_until_the_code_uses_it(check):
    text = "from . import compiler\nfrom .heavy import make\ndef run() -> int:\n    return compiler.run()"
    install("lazy", text, compiler=UNREADABLE, heavy=HEAVY)
    assert check("import lazy\nlazy.run().real") == []
    assert check("import lazy\nlazy.make().wieght") == [(2, "attr-defined")]
    assert (1, "syntax") in check("import lazy\nlazy.compiler.run()")


def test_an_edit_within_the_same_second_and_size_is_seen(check):
    for module, found in (("x: int = 1  ", []), ("x: int = '1'", [(1, "assignment")])):
        write("same.py", module)
        os.utime("same.py", ns=(0, 10**18 + len(found)))
        assert check("import same") == found


def test_a_library_that_is_upgraded_is_followed_anew(check):
    install("grows", "from . import heavy\ndef get() -> int: ...", heavy=HEAVY)
    assert check(text := "import grows\ngrows.get().real") == []
    install("grows", "from . import heavy\ndef get() -> heavy.Heavy: ...", heavy=HEAVY)
    assert check(text) == [(2, "attr-defined")]


def test_a_submodule_that_only_a_skipped_module_imports_is_no_false_alarm(check):
    install("deep", "from . import tool", tool="import lib.heavy, logging.handlers", heavy=HEAVY)
    text = "import deep, logging\ndeep.heavy.make().%s\nlogging.handlers.SysLogHandler"
    assert check(text % "weight") == []
    assert check(text % "wieght") == [(2, "attr-defined")]
    write("common.py", "import deep")
    assert check("from common import *\ndeep.heavy.make().weight") == []
    assert check("import common\ncommon.deep.heavy.make().weight") == []


def test_a_projects_sections_for_missing_modules_still_hold(check):
    write(
        "mypy.ini",
        "[mypy]\n[mypy-absent.*]\nignore_missing_imports = true\n[mypy-gone]\nignore_missing_imports = 1",
    )
    assert check("import absent.part, gone\nimport missing") == [(2, "import-not-found")]


def test_a_project_that_is_installed_in_place_needs_no_marker(check, monkeypatch):
    write("src/own/__init__.py", HEAVY)
    monkeypatch.setenv("PYTHONPATH", str(Path("src").absolute()), os.pathsep)
    assert check("import own\nown.make().wieght") == [(2, "attr-defined")]


def test_a_damaged_memory_is_made_anew(check, cache):
    install("again", WAYS["a second name"], heavy=HEAVY)
    for damage in ("", "[1, 2]", '[[], [], {"a": 1}]'):
        write(cache / "typedflow" / "reach.json", damage)
        assert check("import again\nagain.get().wieght") == [(2, "attr-defined")]


def test_calls_to_torch_and_numpy_are_checked_without_torchs_compiler(check, cache):
    text = """\
        import numpy as np
        import torch
        from typedflow import source
        torch.nn.Linear("3", 4)
        torch.rand(3).numpy().shpae
        torch.optim.SGD([], lr="fast")
        np.zeros(3).reshape(1).nope
        torch.nn.Linear(3, 4)(torch.rand(3)), torch.utils.checkpoint.checkpoint
        """
    assert check(text) == [(4, "arg-type"), (5, "attr-defined"), (6, "arg-type"), (7, "attr-defined")]
    reached = json.loads((cache / "typedflow" / "reach.json").read_text())[1]
    assert "torch.optim.sgd" in reached
    assert not [each for each in reached if each.startswith("torch._inductor")]


def test_typedflows_own_imports_lead_mypy_to_no_extra():
    code = """
import grimp
graph = grimp.build_graph("typedflow", include_external_packages=True, cache_dir=None)
for name in ("", ".stages", ".aero", ".loader", ".specs", ".compat.noether"):
    print(*graph.find_upstream_modules(f"typedflow{name}"))
"""
    imported = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=Path(__file__).parents[2])
    extras = {"dask", "distributed", "google", "h5py", "igl", "matplotlib", "pygls", "pyvista", "symusic"}
    assert "torch" in imported.split()
    assert not {*extras, "vtkmodules", "zarr"} & set(imported.split())
