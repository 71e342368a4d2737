"""`typedflow check` on paths, with the real mypy. One cache serves all, as a cold run reads all of torch."""

import json
from pathlib import Path

import pytest

from tests.cli.test_check import CONFIG, SPEC, write

SHAPES = """\
from jaxtyping import Float
from torch import Tensor
from typedflow import source, stage

@stage
def flat(points: Float[Tensor, "n 2"]) -> Float[Tensor, "n 2"]:
    return points

def build():
    return source(Float[Tensor, "n {width}"]) >> flat{more}
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy-cache")


@pytest.fixture
def check(cli, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPY_CACHE_DIR", str(cache))
    # Keep the developer's own mypy configs out of it.
    Path(".git").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def run(*arguments):
        done = cli("check", *arguments, "--format", "json")
        return done.code, json.loads(done.out)["findings"]

    return run


def places(findings):
    return sorted((each["file"], each["line"], each["severity"], each["code"]) for each in findings)


def test_shapes_are_checked_with_no_config(check, cache):
    write("my jobs/right.py", SHAPES.format(width=2, more=""))
    write("my jobs/wrong.py", SHAPES.format(width=3, more=""))
    code, found = check("my jobs", "./my jobs/wrong.py")
    assert (code, places(found)) == (1, [("my jobs/wrong.py", 10, "error", "typedflow-shape")])
    assert '"n 3"' in found[0]["message"]
    assert check("my jobs") == (code, found)
    assert check("my jobs/right.py", "--strict") == (0, [])
    assert [each.name for each in cache.iterdir()] == ["typedflow"]


def test_unverified_edges_fail_only_strictly(check):
    write("loose.py", SHAPES.format(width=2, more=" >> (lambda points: points)"))
    for flags, code, severity in [([], 0, "warning"), (["--strict"], 1, "error")]:
        done, found = check("loose.py", *flags)
        assert (done, places(found)) == (code, [("loose.py", 10, severity, "typedflow-unverified")])


@pytest.mark.parametrize("plugins", ["[]", '["typedflow.mypy"]'])
def test_the_project_config_is_honoured_with_or_without_the_plugin(check, plugins):
    # The global options equal the defaults of `check`, so that the cache stays valid.
    write(
        "pyproject.toml",
        f"""
        [tool.mypy]
        plugins = {plugins}
        exclude = "old"
        check_untyped_defs = true
        disable_error_code = ["import-untyped"]
        [[tool.mypy.overrides]]
        module = "wrong"
        disallow_untyped_defs = true
        """,
    )
    write("wrong.py", SHAPES.format(width=3, more=""))
    write("old.py", "size: int = ''\n")
    assert places(check(".")[1]) == [
        ("wrong.py", 9, "error", "no-untyped-def"),
        ("wrong.py", 10, "error", "typedflow-shape"),
    ]


def test_stale_schemas_are_found_among_the_paths(check, cli):
    write("specs.yaml", SPEC)
    write("car.yaml", CONFIG)
    assert cli("generate", "car.yaml", "-o", "src/schemas.py").code == 0
    assert check("src") == (0, [])
    write("car.yaml", CONFIG.replace("8", "16"))
    code, found = check("src")
    assert (code, places(found)) == (1, [("src/schemas.py", 1, "error", "typedflow-stale")])
    assert "typedflow generate car.yaml -o src/schemas.py" in found[0]["message"]
    Path("car.yaml").unlink()
    assert "car.yaml: cannot be read" in check("src")[1][0]["message"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.py": "def ("}, "syntax"),
        ({"a.txt": ""}, "holds no Python file"),
        ({"a/same.py": "", "b/same.py": ""}, "Duplicate module"),
        ({"a.py": "", "mypy.ini": "[mypy]\nplugins = absent_plugin\n"}, "absent_plugin"),
        ({"a.py": "", "mypy.ini": "plugins = no section\n"}, "mypy.ini"),
    ],
)
def test_what_stops_mypy_is_a_finding(check, files, message):
    for name, text in files.items():
        write(name, text)
    code, found = check(".")
    assert code == 1
    assert message in f"{found[0]['code']} {found[0]['message']}"
    assert "Traceback" not in found[0]["message"]
