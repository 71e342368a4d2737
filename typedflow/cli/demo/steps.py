"""What the demo does and says, step by step."""

import shlex
from contextlib import chdir, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

from typedflow.aero.config import AeroConfig
from typedflow.analysis.findings import RUN
from typedflow.cli.checking.dispatch import check_targets
from typedflow.cli.checking.reports import CheckReport
from typedflow.cli.demo.project import (
    CASES,
    INSIDE,
    MODELS,
    PIPELINES,
    SCHEMAS_CONFIG,
    WRONG_FORCE,
    write_project,
)
from typedflow.cli.one_pass import run_pass
from typedflow.schema.errors import TypedflowError

_EXPECTED_CODE = "typedflow-rows"


def run_demo(keep_in: Path | None) -> None:
    with nullcontext(keep_in) if keep_in else TemporaryDirectory() as folder:
        write_project(Path(folder))
        # mypy takes its config from the working directory, and leaves its cache there.
        with chdir(folder):
            _say(f"1. Made {CASES} cases of potential flow around spheres, with exact pressure and velocity.")
            _show_schema()
            _check_programs()
            _run_programs()
            _run_batches()
    if keep_in:
        _say("The files are kept. Go on with:")
        _show(f"cd {shlex.quote(str(keep_in))}\ntypedflow run upt.yaml --debug\ntypedflow check wrong.py")
    else:
        _say("To keep these files and change them, run: typedflow demo -o DIR")


def _show_schema() -> None:
    _say(f"2. Generated schemas.py from {SCHEMAS_CONFIG}. A case has this type:")
    lines = Path("schemas.py").read_text(encoding="utf-8").splitlines()
    start = lines.index("class Sample(TypedDict):")
    fields = lines[start + 3 : lines.index("", start + 3)]
    _show("\n".join([lines[start], *fields]))


def _check_programs() -> None:
    _say("3. mypy checks two pipelines, and opens no data. Its first run reads all of torch, and is slow.")
    outcome = check_targets(list(PIPELINES), (), None)
    findings, report = outcome.findings, CheckReport(outcome, strict=True, is_run=False).findings_as_text()
    verdicts = {(each.file, each.code) for each in findings if each.severity != "note"}
    if verdicts != {(Path("wrong.py"), _EXPECTED_CODE)}:
        raise TypedflowError(
            f"mypy should accept right.py and reject wrong.py with {_EXPECTED_CODE}, but it said:\n{report}"
        )
    _show("It accepts right.py, where Force multiplies each point's pressure by its normal:")
    _show(indent(PIPELINES["right.py"], "  "))
    _show("It rejects wrong.py, which samples the pressures and forgets the normals:")
    _show(indent(PIPELINES["wrong.py"], "  "))
    _show(report)


def _run_programs() -> None:
    outcome = check_targets(["right.py:pipeline", f"{INSIDE}:pipeline"], (), sizes={})
    findings, report = outcome.findings, CheckReport(outcome, strict=True, is_run=True).findings_as_text()
    if [(each.file and each.file.name, each.code) for each in findings] != [(INSIDE, RUN)]:
        raise TypedflowError(f"--run should accept right.py and reject {INSIDE}, but it said:\n{report}")
    _show(f"No edge shows the mistake of {INSIDE}, whose Force computes:")
    _show(f"  {WRONG_FORCE}")
    _show(f"`typedflow check {INSIDE}:pipeline --run` finds it, on values made from the types:")
    _show(report)


def _run_batches() -> None:
    _say("4. Batches of 2 cases for the three kinds of model, normalized, and with every value checked:")
    for name, (model, _) in MODELS.items():
        report = run_pass(AeroConfig.load(name), batch_size=2, debug=True)
        layout = indent("\n".join(report.layout_lines()), "  ")
        _show(f"{model} ({name}), {report.batches} batches\n{layout}")


def _say(text: str) -> None:
    # Flushed, so that a log too shows what the wait is for.
    print(text, end="\n\n", flush=True)


def _show(text: str) -> None:
    _say(indent(text.rstrip(), "   "))
