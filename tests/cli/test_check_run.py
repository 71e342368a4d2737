"""`typedflow check --run`, warnings at build, and a user's stages in configs."""

import json
from pathlib import Path

import pytest

from tests.cli.test_check import CONFIG, SPEC, write

JOB = """\
from typing import TypedDict
import torch
from jaxtyping import Float32
from typedflow import computed, source
from typedflow.stages import MomentNormalization

Points = Float32[torch.Tensor, "n 3"]
Cloud = TypedDict("Cloud", {{"surface_position": Points}})

@computed("surface_position")
def moved(surface_position: Points) -> Points:
    return {body}

scaled = MomentNormalization("surface_position", 0, 1)
pipeline = source(Cloud) >> moved >> scaled{more}
"""
STEP = CONFIG + "transforms: [{stage: moved}]\n"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    write("specs.yaml", SPEC)
    write("car.yaml", STEP)
    job("surface_position + 1")


def job(body, more="", name="job.py"):
    write(name, JOB.format(body=body, more=more))


@pytest.fixture
def check(cli):
    def run(*arguments):
        done = cli("check", *arguments, "--format", "json")
        found = json.loads(done.out)["findings"]
        return done.code, [(each["file"], each["line"], each["severity"], each["code"]) for each in found]

    return run


@pytest.mark.parametrize("target", [["job:pipeline"], ["job.py:pipeline"], ["car.yaml", "--stages", "job"]])
def test_a_mistake_inside_a_stage_needs_run(check, target):
    assert check(*target, "--run", "--strict") == (0, [])
    job("print('noise') or surface_position.T")
    assert check(*target, "--strict") == (0, [])
    assert check(*target, "--run") == (1, [("job.py", 12, "error", "typedflow-run")])


def test_the_other_formats(cli):
    job("surface_position.T")
    assert cli("check", "job:pipeline", "--run").out.startswith(
        "job.py:12: error: moved, on item 0, in its output"
    )
    annotated = cli("check", "job:pipeline", "--run", "--format", "github").out
    assert annotated.startswith("::error file=job.py,line=12,title=typedflow-run::moved")


def test_sizes_decide_whether_a_crash_is_a_fault(check):
    job("surface_position.reshape(-1, 7, 3).reshape(-1, 3)")
    assert check("job:pipeline", "--run") == (0, [("job.py", 12, "warning", "typedflow-unverified")])
    assert check("job:pipeline", "--run", "--strict")[0] == 1
    assert check("job:pipeline", "--run", "--strict", "--size", "n=700", "--size", "h=3, w=4") == (0, [])
    assert check("job:pipeline", "--run", "--size", "n=512") == (
        1,
        [("job.py", 12, "error", "typedflow-run")],
    )


def test_a_warning_of_the_run_fails_only_strictly_and_can_be_ignored(check):
    job("surface_position + torch.rand(3)")
    assert check("job:pipeline", "--run") == (0, [("job.py", 12, "warning", "typedflow-run-warning")])
    assert check("job:pipeline", "--run", "--strict")[0] == 1
    assert check("job:pipeline", "--run", "--strict", "--ignore", "typedflow-run-warning") == (0, [])


def test_a_broken_property_fails_only_strictly_unless_it_is_meant(check):
    body = "surface_position / surface_position.std(dim=0)"
    job(body)
    assert check("job:pipeline", "--run") == (0, [("job.py", 12, "warning", "typedflow-run-warning")])
    assert check("job:pipeline", "--run", "--strict")[0] == 1
    job(body, "\nimport typedflow\ntypedflow.intends('limited_input')(moved)")
    assert check("job:pipeline", "--run", "--strict") == (0, [])


def test_a_crash_that_no_size_explains_is_an_error(check):
    job("surface_position @ torch.eye(3).double()")
    assert check("job:pipeline", "--run") == (1, [("job.py", 12, "error", "typedflow-run")])


def test_a_stage_that_exits_does_not_pass(check):
    job("__import__('sys').exit(0)")
    assert check("job:pipeline", "--run") == (1, [("job.py", 15, "error", "typedflow-run")])


@pytest.mark.parametrize(
    "options",
    [
        ["--size", "n=5"],
        ["--run", "--size", "512"],
        ["--run", "--size", "n=-1"],
        ["--run", "--size", "n=1,n=2"],
        ["--ignore", "typedflow-target"],
    ],
)
def test_a_wrong_call(cli, options):
    assert cli("check", "job:pipeline", *options).code == 2


def test_normalizing_twice_is_one_finding_on_its_line(check):
    job("surface_position", ' >> scaled.named("again")\nwhole = source(Cloud) >> pipeline.named("inner")')
    for name in ("pipeline", "whole"):
        assert check(f"job:{name}") == (1, [("job.py", 15, "error", "typedflow-normalized")])


def test_any_other_warning_at_build_is_a_finding(check):
    job("surface_position", "\nimport typedflow, warnings\nwarnings.warn('odd', typedflow.TypedflowWarning)")
    assert check("job:pipeline") == (1, [("job.py", 17, "error", "typedflow-warning")])
    assert check("job:pipeline", "--ignore", "typedflow-warning") == (0, [])


@pytest.mark.parametrize("command", [["check"], ["graph"], ["generate", "-o", "schemas.py"]])
@pytest.mark.parametrize("module", ["job", "job.py"])
def test_stages_come_from_the_option_or_from_pyproject(cli, command, module, monkeypatch):
    refused = cli(*command, "car.yaml")
    assert refused.code == 1
    assert "moved" in refused.out + refused.err
    assert cli(*command, "car.yaml", "--stages", module).code == 0
    write("pyproject.toml", f'\ufeff[tool.typedflow]\nstages = ["{module}"]\n')
    assert cli(*command, "car.yaml", "--stages", "job.py").code == 0
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert cli(*command, "../car.yaml").code == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('stage = ["job"]', 'Did you mean "stages"?'),
        ("stages = 3", "must list modules"),
        ("stages = [job]", "cannot be read"),
        ('stages = "jobs"', "No module named 'jobs'"),
        ('stages = "src/job.py"', "neither a module's name nor a file"),
        ('stages = "json"', "has none"),
    ],
)
def test_bad_settings_are_named(cli, settings, message):
    write("pyproject.toml", f"[tool.typedflow]\n{settings}\n")
    done = cli("graph", "car.yaml")
    assert done.code == 1
    assert message in done.err


@pytest.mark.parametrize("name", ["Net", "net"])
def test_a_model_is_a_target(check, name):
    model = (
        "\nclass Net(torch.nn.Module):\n    def forward(self, x: Points) -> Points: return x{}\nnet = Net()"
    )
    job("surface_position", model.format(""))
    assert check(f"job:{name}", "--run", "--strict") == (0, [])
    job("surface_position", model.format(".T"))
    assert check(f"job:{name}", "--run") == (1, [("job.py", 17, "error", "typedflow-run")])


def test_a_step_that_fails_to_be_made_gets_its_line(check, cli):
    job(
        "surface_position",
        "\nclass Broken(MomentNormalization):\n    def __init__(self): raise RuntimeError('no')",
    )
    write("car.yaml", CONFIG + "transforms: [{stage: Broken}]\n")
    assert check("car.yaml", "--stages", "job") == (1, [("job.py", 17, "error", "typedflow-target")])
    assert "job.py:17: RuntimeError: no" in cli("graph", "car.yaml", "--stages", "job").err


def test_steps_may_import_the_schemas_that_are_yet_to_be_generated(cli):
    job("surface_position", "\nfrom schemas import Batch, Sample")
    for options in ([], ["--check"]):
        assert cli("generate", "car.yaml", "-o", "schemas.py", "--stages", "job", *options).code == 0


def test_a_model_whose_dict_nothing_feeds_does_not_pass_strictly(check):
    model = (
        "\nclass Net(torch.nn.Module):"
        "\n    def forward(self, surface_position: Points{}) -> tuple[Points, None]:"
        "\n        return {}, None\nwhole = pipeline >> Net()"
    )
    job("surface_position", model.format(", anchors: dict[str, Points] | None = None", "anchors['surface']"))
    code, [(*_, found)] = check("job:whole", "--strict")
    assert (code, found) == (1, "typedflow-unverified")
    assert ("job.py", 18, "error", "typedflow-run") in check("job:whole", "--run")[1]
    job("surface_position", model.format("", "surface_position"))
    assert check("job:whole", "--run", "--strict") == (0, [])
