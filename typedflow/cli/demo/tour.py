"""What the demo does and says, part by part."""

import shlex
from contextlib import chdir, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill, indent

from typedflow.aero import AeroConfig, AeroMultistagePipeline, Predictor, audit, evaluate, open_dataset
from typedflow.analysis.findings import RUN
from typedflow.cli.checking.dispatch import check_targets
from typedflow.cli.checking.reports import CheckReport
from typedflow.cli.demo.models import PressureNetwork, WaveStepper, trained
from typedflow.cli.demo.project import (
    CASES,
    INSIDE,
    MODELS,
    PIPELINES,
    RAW_CONFIG,
    SCHEMAS_CONFIG,
    WAVES_CONFIG,
    WRONG_FORCE,
    write_project,
)
from typedflow.cli.one_pass import run_pass
from typedflow.schema.errors import ExtrapolationError, TypedflowError

_EXPECTED_CODE = "typedflow-rows"


def run_demo(keep_in: Path | None) -> None:
    with nullcontext(keep_in) if keep_in else TemporaryDirectory() as folder:
        write_project(Path(folder))
        # mypy takes its config from the working directory, and leaves its cache there.
        with chdir(folder):
            _show_schema()
            _check_programs()
            _run_programs()
            _audit_cases()
            _run_batches()
            _train_and_hand_over()
            _step_in_time()
    if keep_in:
        _say("The files are kept. Go on with:")
        _show(f"cd {shlex.quote(str(keep_in))}\ntypedflow run upt.yaml --debug\ntypedflow check wrong.py")
    else:
        _say("To keep these files and change them, run: typedflow demo -o DIR")


def _show_schema() -> None:
    _say(
        f"1. Types. Here are {CASES} made-up cases of flow around spheres. Their config gives each this type:"
    )
    lines = Path("schemas.py").read_text(encoding="utf-8").splitlines()
    start = lines.index("class Sample(TypedDict):")
    fields = lines[start + 3 : lines.index("", start + 3)]
    _show("\n".join([lines[start], *fields]))


def _check_programs() -> None:
    _say(
        "2. Mistakes. `typedflow check` runs mypy on two pipelines, and opens no data. It takes some seconds."
    )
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


def _audit_cases() -> None:
    _say(f"3. Odd cases. One was saved in millimetres, and `typedflow audit {RAW_CONFIG}` says:")
    _show(str(audit(AeroConfig.load(RAW_CONFIG))))


def _run_batches() -> None:
    _say("4. Batches. A few lines of a config choose the kind of model. Debug mode checks every value:")
    for name, (model, _) in MODELS.items():
        _show_batch(model, name)


def _train_and_hand_over() -> None:
    _say("5. Training. A small network learns the pressure, and is evaluated on a whole held-out case:")
    config = AeroConfig.load(SCHEMAS_CONFIG)
    model = trained(PressureNetwork, config, "surface_pressure")
    pipeline, held_out = AeroMultistagePipeline(config), open_dataset(config, "test")
    _show(str(evaluate(model, pipeline, held_out)))
    _show("A Predictor needs only the model and the pipeline's state. It refuses a body in millimetres:")
    case = held_out[0]
    try:
        Predictor(model, pipeline.state_dict()).predict(
            surface=1000 * case["surface_position"],
            volume=1000 * case["volume_position"],
            **{key: case[key] for key in ("surface_normals", "volume_normals", "volume_sdf")},
        )
    except ExtrapolationError as refusal:
        _show(fill(str(refusal), 100, initial_indent="  ", subsequent_indent="  "))
    else:
        raise TypedflowError("The Predictor should refuse a body in millimetres, but it gave a result.")


def _step_in_time() -> None:
    _say("6. Time. A convolution learns to step waves on a grid, and is rolled out on a held-out run:")
    _show_batch("Time stepper", WAVES_CONFIG)
    config = AeroConfig.load(WAVES_CONFIG)
    model = trained(WaveStepper, config, "volume_height")
    _show(str(evaluate(model, AeroMultistagePipeline(config), open_dataset(config, "test"))))


def _show_batch(model: str, config: str) -> None:
    report = run_pass(AeroConfig.load(config), batch_size=2, debug=True)
    layout = indent("\n".join(report.layout_lines()), "  ")
    _show(f"{model} ({config})\n{layout}")


def _say(text: str) -> None:
    # Flushed, so that a log too shows what the wait is for.
    print(text, end="\n\n", flush=True)


def _show(text: str) -> None:
    _say(indent(text.rstrip(), "   "))
