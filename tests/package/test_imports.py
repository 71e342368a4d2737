import subprocess
import sys

import pytest

# Even a failed import counts, so that this holds where torch is absent.
WATCH = """
import atexit, runpy, sys
asked = set()
class Watcher:
    def find_spec(name, *_):
        asked.add(name)
sys.meta_path.insert(0, Watcher)
atexit.register(lambda: print(sorted({"lightning", "torch", "mypy"} & asked)))
"""
COMMAND = "sys.argv[1:] = {}; runpy.run_module('typedflow', run_name='__main__')"


@pytest.mark.parametrize(
    ("code", "loaded"),
    [
        ("from typedflow import *", []),
        (COMMAND.format(["--help"]), []),
        (COMMAND.format(["demo", "--help"]), []),
        ("import typedflow.mypy; typedflow.mypy.plugin('0')", ["mypy"]),
    ],
)
def test_torch_and_mypy_load_only_when_needed(code, loaded):
    output = subprocess.check_output([sys.executable, "-c", WATCH + code], encoding="utf-8")
    assert output.splitlines()[-1] == str(loaded)


def test_the_data_layer_does_not_load_lightning():
    pytest.importorskip("torch")
    code = WATCH + "import typedflow.aero, typedflow.loader"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "['torch']"


def test_the_plugin_starts_without_the_run_time():
    code = """
import sys, typedflow.mypy
typedflow.mypy.plugin("0")
print("typedflow.core" in sys.modules, "Patch" in dir(typedflow), hasattr(typedflow, "Pach"))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False True False\n"
