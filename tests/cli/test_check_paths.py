"""`typedflow check` on paths, with the real mypy. One cache serves all, as a cold run reads all of torch."""

import json
import re
from pathlib import Path

import pytest

from tests.cli.test_check import CONFIG, SPEC, write
from tests.conftest import ROOT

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
    assert check("my jobs/right.py", "./my jobs/right.py", "--strict") == (0, [])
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


@pytest.mark.parametrize(
    ("section", "start", "reason"),
    [
        ("ignore_errors = True", "", "ignore_errors"),
        ("", "# mypy: ignore-errors\n", "ignore_errors"),
        ("", "# type: ignore\n", "whole file"),
        ("disable_error_code = typedflow-shape", "", "switches off typedflow-shape"),
        ("", '# mypy: disable-error-code="typedflow-shape"\n', "switches off typedflow-shape"),
        ("check_untyped_defs = False", "", "mypy skips build"),
        ("[mypy-helper]\nfollow_imports = skip", "import middle\n", "does not read helper"),
    ],
)
def test_a_file_that_mypy_passes_over_is_unverified(check, section, start, reason):
    options = "[mypy]\ncheck_untyped_defs = True\ndisable_error_code = import-untyped\n"
    write("mypy.ini", f"{options}[mypy-job]\n{section}\n")
    write("helper.py", "")
    write("middle.py", "import helper\n")
    write("job.py", start + SHAPES.format(width=2 if "import" in start else 3, more=""))
    # The second run is from the cache.
    for flags, code in [([], 0), (["--strict"], 1)]:
        done, (found,) = check("job.py", *flags)
        assert (done, found["code"], found["file"]) == (code, "typedflow-unverified", "job.py")
        assert reason in found["message"]


def test_code_behind_a_stub_is_unverified(check):
    write("src/job.py", SHAPES.format(width=3, more=""))
    write("src/job.pyi", "")
    assert places(check("src")[1]) == [("src/job.py", 1, "warning", "typedflow-unverified")]


def test_schemas_of_a_python_pipeline_are_found_stale(check, cli, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    program = "import typing, typedflow\nclass Case(typing.TypedDict): {}: int\np = typedflow.source(Case)\n"
    write("src/job.py", program.format("size"))
    assert cli("generate", "src/job.py:p", "-o", "src/schemas.py").code == 0
    assert check("src", "--strict") == (0, [])
    write("src/job.py", program.format("width"))
    assert "typedflow generate src/job.py:p -o src/schemas.py" in check("src")[1][0]["message"]


@pytest.mark.parametrize("name", ["image_pipeline.py:classify", "token_pipeline.py:loss"])
def test_the_examples_pass_strictly_and_run(check, name):
    file = ROOT / "examples" / name.partition(":")[0]
    assert check(file, ROOT / "examples" / name, "--strict", "--run") == (0, [])
    assert not re.search(r"\bcast\b|ignore|\bAny\b", file.read_text())


def test_run_says_when_it_has_nothing_to_run(check):
    write("right.py", SHAPES.format(width=2, more=""))
    code, (found,) = check("right.py", "--run")
    assert (code, found["severity"], found["code"]) == (1, "error", "typedflow-run")


def test_skipping_imports_does_not_pass_strictly(check, tmp_path, monkeypatch):
    # These options would void the cache of the other tests.
    monkeypatch.setenv("MYPY_CACHE_DIR", str(tmp_path / "cache"))
    write("mypy.ini", "[mypy]\nfollow_imports = skip\n")
    write("wrong.py", SHAPES.format(width=3, more="").replace("build()", "build() -> object"))
    write("plain.py", "import json\n")
    code, found = check("wrong.py", "plain.py", "--strict")
    assert (code, places(found)) == (1, [("wrong.py", 1, "error", "typedflow-unverified")])


def test_files_that_mypys_config_excludes_are_not_counted(check, cli):
    write("mypy.ini", "[mypy]\nexclude = old\n")
    write("src/new.py", "")
    write("src/old.py", "")
    assert cli("check", "src").out.endswith("in 1 file.\n")
