"""Build checks and reports. Those that run mypy are in test_check_paths.py."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cli.faulty_configs import FAULTS, marked_place
from tests.conftest import ROOT
from typedflow import ConfigError
from typedflow.aero import AeroConfig

STAGES = """\
from typedflow import source, stage

@stage
def length(text: str) -> int:
    return len(text)

"""
SPEC = "position_dim: 3\ndomains:\n  surface: {output_dims: {pressure: 1}}\n"
CONFIG = "data_specs: specs.yaml\nnum_surface_points: 8\n"
MOMENTS = "surface_pressure_mean: 0\nsurface_pressure_std: 1\n"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("good.py", STAGES + "pipeline = source(str) >> length\n")
    write("bad.py", STAGES + "pipeline = source(bytes) >> length\n")
    write("loose.py", STAGES + "pipeline = source(str) >> length >> abs\n")
    write("specs.yaml", SPEC)
    write("car.yaml", CONFIG)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


@pytest.fixture
def findings(cli):
    def run(*targets):
        done = cli("check", *targets, "--format", "json")
        report = json.loads(done.out)
        assert done.code == (0 if report["passed"] else 1)
        return report["findings"]

    return run


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("good:pipeline", "pipeline"),
        ("good.py:pipeline", "pipeline"),
        ("car.yaml", "config"),
        ("specs.yaml", "config"),
    ],
)
def test_a_sound_target_passes_strictly(cli, target, kind):
    done = cli("check", target, "--strict")
    assert (done.code, done.out) == (0, f"Passed: 0 errors and 0 unverified edges in 1 {kind}.\n")


@pytest.mark.parametrize("target", ["bad:pipeline", "bad.py:pipeline"])
def test_a_bad_edge_is_reported_on_its_line(cli, target):
    done = cli("check", target)
    assert done.code == 1
    assert done.out.splitlines() == [
        "bad.py:7: error: TypeMismatchException: source -> length: the type does not fit  [typedflow-type]",
        "  |   the value  bytes",
        "  | length needs str.",
        "Failed: 1 error and 0 unverified edges in 1 pipeline.",
    ]


def test_unverified_edges_are_listed_and_fail_only_strictly(cli):
    lenient, strict = cli("check", "loose:pipeline"), cli("check", "loose:pipeline", "--strict")
    assert (lenient.code, strict.code) == (0, 1)
    assert lenient.out.startswith("loose.py:7: warning: length -> abs: not verified: abs is untyped")
    assert strict.out.startswith("loose.py:7: error: length -> abs: not verified: abs is untyped")


def test_unverified_edges_inside_composites_have_their_path(findings):
    write("deep.py", STAGES + 'pipeline = source(str) >> (length >> abs).named("inner")\n')
    assert [each["message"] for each in findings("deep:pipeline")] == [
        "length -> inner/abs: not verified: abs is untyped"
    ]


def test_a_batch_type_that_cannot_be_verified(findings):
    job = """\
from typing import TypedDict
from jaxtyping import Float32
from torch import Tensor
from typedflow.aero import AeroConfig, AeroMultistagePipeline

Batch = TypedDict("Batch", {{"surface_position": Float32[Tensor, "{} 8 3"]}})
pipeline = AeroMultistagePipeline(AeroConfig.load("car.yaml"), batch=Batch, name="aero")
"""
    write("named.py", job.format("b"))
    write("fixed.py", job.format("4"))
    (found,) = findings("named.py:pipeline", "fixed.py:pipeline")
    assert found["file"] == "fixed.py"
    assert found["message"].startswith("aero -> output: not verified")


def test_version_1_of_the_json_report(cli):
    done = cli("check", "bad:pipeline", "loose:pipeline", "good:pipeline", "--format", "json")
    pinned = json.loads(Path(__file__).with_name("check_report_1.json").read_text())
    assert json.loads(done.out) == pinned | {"checked": {"files": 0, "configs": 0, "pipelines": 3, "run": 0}}


def test_annotations_for_github(cli):
    lines = cli("check", "bad:pipeline", "loose:pipeline", "--format", "github").out.splitlines()
    assert lines[0] == (
        "::error file=bad.py,line=7,title=typedflow-type::TypeMismatchException: "
        "source -> length: the type does not fit%0A  the value  bytes%0Alength needs str."
    )
    assert lines[1].startswith("::warning file=loose.py,line=7,title=typedflow-unverified::")


@pytest.mark.parametrize("format_", ["text", "github"])
def test_names_cannot_become_commands_for_the_ci_runner(cli, format_):
    name = "100%0A\n::error::x\r::stop-commands::y\u2028\x1b[2J\ud800"
    write("a,b: c.py", STAGES + f"pipeline = source(bytes, name={name!r}) >> length\n")
    lines = cli("check", "a,b: c.py:pipeline", "--format", format_).out.splitlines()
    commands = [line for line in lines if line.strip().startswith("::")]
    assert all(line.isprintable() for line in lines)
    assert len(commands) == (format_ == "github")
    for command in commands:
        assert command.startswith(
            "::error file=a%2Cb%3A c.py,line=7,title=typedflow-type::"
            "TypeMismatchException: 100%250A%0A::error::x%0D"
        )


@pytest.mark.parametrize(
    "ending",
    [
        "def pipeline():\n    return source(str) >> length\n",
        "pipeline = source(str) >> length\nprint('noise')\n"
        "if __name__ == '__main__':\n    raise SystemExit(3)\n",
        "import dataclasses\n@dataclasses.dataclass\nclass Held:\n    size: 'int'\npipeline = length\n",
    ],
)
@pytest.mark.parametrize("file", ["my-job.v2.py", "json.py", "job.py"])
def test_scripts_as_users_write_them(findings, ending, file):
    write(f"jobs/{file}", STAGES + ending)
    assert findings(f"jobs/{file}:pipeline") == []
    assert sys.modules["json"] is json


def test_a_file_in_a_package_may_import_its_siblings(findings):
    write("src/jobs/__init__.py", "")
    write("src/jobs/stages.py", STAGES)
    write("src/jobs/train.py", "from .stages import *\nclass All:\n    pipeline = source(str) >> length\n")
    assert findings("src/jobs/train.py:All.pipeline") == []


def test_each_target_sees_its_own_siblings(findings):
    for folder, kind in {"one": "str", "two": "bytes"}.items():
        write(f"{folder}/kinds.py", f"Item = {kind}\n")
        write(f"{folder}/job.py", STAGES + "from kinds import Item\npipeline = source(Item) >> length\n")
    before = sys.path.copy()
    assert [each["file"] for each in findings("one/job.py:pipeline", "two/job.py:pipeline")] == ["two/job.py"]
    assert sys.path == before


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("\ndef (", 2, "SyntaxError"),
        ("import absent_module", 1, "No module named 'absent_module'"),
        ("import sys\nsys.exit(0)", 2, "SystemExit"),
        ("def pipeline():\n    raise KeyError('size')", 2, "KeyError: 'size'"),
        ("pipeline = 3", None, "of type int"),
        ("def pipeline(size): ...", None, "takes no arguments"),
        ("pipelines = []", None, 'Did you mean "pipelines"?'),
    ],
)
def test_a_module_that_gives_no_stage(findings, text, line, message):
    write("job.py", text)
    (found,) = findings("job.py:pipeline")
    assert (found["file"], found["line"], found["code"]) == ("job.py", line, "typedflow-target")
    assert message in found["message"]


def test_one_bad_target_does_not_hide_the_others(findings):
    write("notes.txt", "")
    found = findings("cra.yaml", "notes.txt", "absent:pipeline", "bad:pipeline")
    expected = ['Did you mean "car.yaml"?', "neither Python nor YAML", "No module named", "does not fit"]
    assert all(text in each["message"] for text, each in zip(expected, found, strict=True))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (CONFIG + "num_surface_pionts: 1\n", 3, 'Did you mean "num_surface_points"?'),
        (CONFIG + "dataset:\n\troot: x\n", 4, "tab"),
        (SPEC.replace("pressure: 1", "pressure: 0"), 3, "output_dims.pressure"),
        ("data_specs: specs.yaml\n", None, "Every count"),
    ],
)
def test_a_bad_config(findings, text, line, message):
    write("other.yml", text)
    (found,) = findings("other.yml")
    assert (found["file"], found["line"], found["code"]) == ("other.yml", line, "typedflow-config")
    assert message in found["message"]


@pytest.mark.parametrize("marked", [marked for marked, _ in FAULTS.values()], ids=FAULTS)
def test_each_fault_of_a_config_is_on_its_word(findings, marked):
    text, line, column, _ = marked_place(marked)
    write("other.yml", text)
    (found,) = findings("other.yml")
    assert (found["file"], found["line"], found["column"]) == ("other.yml", line, column)
    assert "other.yml" not in found["message"]


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("specs.yaml", SPEC + "units: {surface_presure: Pa}", ("specs.yaml", 4)),
        ("specs.yaml", SPEC + "\tunits:", ("specs.yaml", 4)),
        ("specs.yaml", "", ("car.yaml", 1)),
        ("stats.yaml", "raw_pos_min: 0\nraw_pos_max: one", ("stats.yaml", 2)),
        ("stats.yaml", "raw_pos_max: 1\nraw_pos_min: [0, 0]\n" + MOMENTS, ("stats.yaml", 2)),
        ("stats.yaml", "raw_pos_min: 0\nraw_pos_max: 1\nsurface_pressure_mean: 0", ("stats.yaml", 3)),
        ("stats.yaml", "raw_pos_min: 0\nraw_pos_max: 1", ("car.yaml", 4)),
    ],
)
def test_a_fault_in_a_file_that_a_config_names(findings, name, text, place):
    write("car.yaml", CONFIG + "normalize: true\ndataset_statistics: stats.yaml\n")
    write("stats.yaml", "raw_pos_min: 0\nraw_pos_max: 1\n" + MOMENTS)
    assert findings("car.yaml") == []
    write(name, text)
    assert [(each["file"], each["line"]) for each in findings("car.yaml", "specs.yaml")][:1] == [place]


def test_a_config_error_keeps_its_place_in_a_pickle():
    write("car.yaml", CONFIG + "logscale: [surface_presure]\n")
    with pytest.raises(ConfigError, match=r"^car\.yaml: logscale: ") as raised:
        AeroConfig.load("car.yaml")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert str(copy) == str(raised.value)
    assert copy.blame[:4] == (("logscale",), "surface_presure", "surface_pressure", Path("car.yaml"))


@pytest.mark.parametrize(
    ("ending", "line"),
    [
        ('pipeline = length >> abs\n"""\npipeline = text\n"""\n', 7),
        ("if True:\n    size, pipeline = 1, length >> abs\ndef other():\n    pipeline = 1\n", 8),
        ("pipeline = length >> abs\nif __name__ == '__main__':\n    pipeline = 1\n", 7),
    ],
)
def test_the_line_of_a_pipeline_is_where_its_name_is_bound(findings, ending, line):
    write("job.py", STAGES + ending)
    assert [each["line"] for each in findings("job:pipeline")] == [line]


def test_the_configs_in_a_folder_are_checked(cli, findings):
    write("configs/deep/car.yml", "data_specs: ../../specs.yaml\nnum_surface_points: 8\n")
    for other in ("ci.yaml", ".hidden/car.yaml", "env/car.yaml"):
        write(f"configs/{other}", "jobs: [" if other == "ci.yaml" else "data_specs: [")
    write("configs/env/pyvenv.cfg", "")
    done = cli("check", "configs", "configs/deep/car.yml", "--run")
    assert done.out == "Passed: 0 errors and 0 unverified edges in 1 config; 1 was run.\n"
    write("configs/broken.yaml", "data_spec: [")
    assert [each["file"] for each in findings("configs")] == ["configs/broken.yaml"]


def test_checking_nothing_and_running_nothing_fail(cli):
    write("empty/ci.yaml", "jobs: []")
    done = cli("check", "empty")
    assert (done.code, done.out.endswith("; nothing was checked.\n")) == (1, True)
    done = cli("check", "specs.yaml", "--run")
    assert (done.code, "error: nothing was run" in done.out) == (1, True)
    assert cli("check", "specs.yaml", "good:pipeline", "--run").code == 0


@pytest.mark.parametrize("folder", [".", "configs"])
def test_a_bare_check_takes_the_targets_of_the_project(cli, monkeypatch, folder):
    write(
        "pyproject.toml", '[tool.typedflow]\ncheck = ["configs/*.yaml", "good:pipeline", "good.py:length"]\n'
    )
    write(
        "configs/car.yaml", "data_specs: ../specs.yaml\nnum_surface_points: 8\ndataset_statistics: stats.yaml"
    )
    write("configs/stats.yaml", MOMENTS)
    monkeypatch.chdir(folder)
    assert cli("check").out == "Passed: 0 errors and 0 unverified edges in 1 config and 2 pipelines.\n"
    car = Path("configs/car.yaml").relative_to(folder)
    write(car, "\nspecs: ../specs.yaml\n")
    assert cli("check").out.startswith(f"{car}:2:1: error: unknown key")


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ('stages = "good"', 2, "[tool.typedflow]"),
        ("check = []", 2, "[tool.typedflow]"),
        ('check = ["car.yaml", "absent/*.yaml"]', 1, "absent/*.yaml does not exist"),
        ("check = [1]", 1, "check must list targets"),
        ('checks = ["car.yaml"]', 1, 'Did you mean "check"?'),
    ],
)
def test_a_project_that_names_nothing_to_check(cli, setting, code, message):
    write("pyproject.toml", f"[tool.typedflow]\n{setting}\n")
    done = cli("check")
    assert (done.code, message in done.out + done.err) == (code, True)


def test_a_check_of_python_files_starts_without_the_run_time():
    write("tiny.py", "size = 1\n")
    script = (
        "import atexit, sys; from typedflow.cli import main;"
        # Typer itself loads pydantic, to read any argument. The models of configs must stay out.
        "heavy = {'torch', 'numpy', 'typedflow.core', 'typedflow.specs.base'};"
        "atexit.register(lambda: print(heavy & set(sys.modules)));"
        "main(['check', 'tiny.py'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "Passed: 0 errors and 0 unverified edges in 1 file.\nset()\n"


def test_statistics_of_the_wrong_width_are_found_at_build(findings):
    config = CONFIG + "normalize: true\ndataset_statistics: stats.yaml\n"
    write("car.yaml", config)
    bounds = "raw_pos_min: [0]\nraw_pos_max: [1]\n"
    write("stats.yaml", bounds + "surface_pressure_mean: [0]\nsurface_pressure_std: [1]\n")
    assert findings("car.yaml") == []
    write("stats.yaml", bounds + "surface_pressure_mean: [0, 0, 0]\nsurface_pressure_std: [1, 1, 1]\n")
    assert "surface_pressure" in findings("car.yaml")[0]["message"]


def test_the_example_configs_need_no_data_but_their_statistics(findings):
    copied = Path(shutil.copytree(ROOT / "examples" / "configs", "a/b/c/configs"))
    configs = sorted(copied.glob("*.yaml"))
    found = findings(*configs)
    assert [each["file"] for each in found] == [str(each) for each in configs if "stats" in each.read_text()]
    assert all("`typedflow stats` writes" in each["message"] for each in found)
    assert len(found) < len(configs)


@pytest.mark.parametrize("arguments", [[], ["good.py", "--format", "xml"]])
def test_a_wrong_call_exits_2(cli, arguments):
    assert cli("check", *arguments).code == 2


def test_a_build_check_loads_neither_torch_nor_mypy():
    script = (
        "import atexit, sys; from typedflow.cli import main;"
        "atexit.register(lambda: print(sorted({'torch', 'mypy'} & set(sys.modules))));"
        "main(['check', 'good:pipeline'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("[]\n")


def test_the_pre_commit_hook_calls_the_command_rightly(cli):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = hook["entry"].split()
    assert (program, hook["language"], hook["pass_filenames"]) == ("typedflow", "system", False)
    # A commit that only deletes has no files for pre-commit to match.
    assert hook["always_run"] is True
    assert cli(*arguments, "bad:pipeline").code == 1
    assert cli(*arguments, "good:pipeline").code == 0
