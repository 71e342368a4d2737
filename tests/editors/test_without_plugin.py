"""Checkers that load no plugin accept right programs, and still catch what plain types can show."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.conftest import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))

# Each is a line with a gap, then what is right there, then what is wrong.
TWINS = {
    "class_on_an_edge": ("chain = source({}) >> Prepare()", "Sample", "str"),
    "class_after_a_filter": ("chain = Twice() >> {}", "Prepare()", "Stack()"),
    "class_into_a_fork": ("chain = {} >> Split()", "Twice()", "Prepare()"),
    "list_into_a_stage": ("chain = source({}) >> Prepare()", "Sample", "list[Sample]"),
    "optional_into_a_stage": ("chain = source({}) >> Prepare()", "Sample", "Sample | None"),
    "key_missing_on_an_edge": ("chain = source({}) >> Prepare()", "Sample", "HasPosition"),
    "key_missing_for_a_patch": ("chain = source({}) >> Radius()", "Sample", "Inputs"),
    "class_of_an_argument": ("result = Prepare()({})", "sample", "'text'"),
    "key_in_a_stage": ("def body(item: Sample) -> Tensor:\n    return item['{}']", "pressure", "presure"),
    "key_not_returned": ("def body() -> HasRadius:\n    return {{'{}': torch.ones(1, 1)}}", "radius", "r"),
    "key_after_a_chain": ("result = (source(Sample) >> Prepare())(sample)['{}']", "target", "pressure"),
    "key_after_expect": (
        "result = (source(Sample) >> draw >> Radius() >> rename).expect(Inputs)(sample)['{}']",
        "target",
        "pressure",
    ),
    "port_of_a_fork": ("result = Split().transform(sample)['{}']", "front", "middle"),
    "key_of_a_batch": (
        "for batch in Loader([Prepare()(sample)], Stack()):\n    result = batch['{}']",
        "targets",
        "target",
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("programs")
    for example in EXAMPLES:
        shutil.copy(example, folder)
    for name, (template, right, wrong) in TWINS.items():
        (folder / f"{name}_right.py").write_text(f"{program}{template.format(right)}\n")
        (folder / f"{name}_wrong.py").write_text(f"{program}{template.format(wrong)}\n")
    return folder


def output_of(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy_errors(folder):
    for line in output_of(folder, "mypy", "--config-file=", "--strict", "--output=json", ".").splitlines():
        error = json.loads(line)
        if error["severity"] == "error":
            yield error["file"], error["line"], error["message"]


def basedpyright_errors(folder):
    report = output_of(folder, "basedpyright", "--pythonpath", sys.executable, "--outputjson", ".")
    for error in json.loads(report)["generalDiagnostics"]:
        if error["severity"] == "error":
            yield error["file"], error["range"]["start"]["line"] + 1, error["message"]


@pytest.fixture(scope="module", params=[mypy_errors, basedpyright_errors], ids=["mypy", "basedpyright"])
def errors(request, folder):
    """One run of each checker serves all the tests."""
    by_file = defaultdict(dict)
    for file, line, message in request.param(folder):
        by_file[Path(file).stem][line] = message
    return by_file


@pytest.mark.parametrize("example", [each.stem for each in EXAMPLES])
def test_the_examples_are_accepted(errors, example):
    assert errors[example] == {}


@pytest.mark.parametrize("name", TWINS)
def test_a_mistake_is_caught_on_its_line_and_its_twin_passes(errors, folder, name):
    last_line = (folder / f"{name}_wrong.py").read_text().count("\n")
    assert list(errors[f"{name}_wrong"]) == [last_line]
    assert errors[f"{name}_right"] == {}
