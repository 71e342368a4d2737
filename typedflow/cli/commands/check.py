import re
from pathlib import Path
from typing import Annotated

import typer

from typedflow.analysis.findings import IGNORABLE
from typedflow.analysis.project import project_at
from typedflow.cli.checking.reports import CheckReport, ReportFormat
from typedflow.cli.configs import StageModules


def command(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help="A Python file, a config, a folder of them, module:name or file.py:name. By default, the "
            "targets that `check` lists in pyproject.toml.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail on what is unverified, and on warnings of --run.")
    ] = False,
    format_: Annotated[
        ReportFormat, typer.Option("--format", help="The form of the report.")
    ] = ReportFormat.TEXT,
    run: Annotated[
        bool, typer.Option("--run", help="Also run each pipeline that is built, on made-up values.")
    ] = False,
    sizes: Annotated[
        list[str] | None,
        typer.Option(
            "--size", metavar="AXIS=N", help="A plausible size for --run, such as n=512. It can be repeated."
        ),
    ] = None,
    stages: StageModules = None,
    ignored: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="CODE", help=f"Leave out the findings of {' or '.join(IGNORABLE)}."),
    ] = None,
) -> None:
    """Find wiring mistakes and stale schemas, without opening a data file."""
    from typedflow.cli.checking.dispatch import check_project, check_targets

    if sizes and not run:
        raise typer.BadParameter("it serves --run only.", param_hint="--size")
    if not set(ignored or ()) <= set(IGNORABLE):
        raise typer.BadParameter(f"choose from {', '.join(IGNORABLE)}.", param_hint="--ignore")
    to_run = _sizes(sizes or []) if run else None
    if targets:
        outcome = check_targets(targets, stages or (), to_run)
    elif (project := project_at(Path.cwd())).check:
        outcome = check_project(project, stages or (), to_run)
    else:
        raise typer.BadParameter(
            'name what to check, or write check = ["src", "configs/*.yaml"] under [tool.typedflow] in '
            "pyproject.toml.",
            param_hint="TARGET",
        )
    report = CheckReport(outcome, strict, run, ignored or ())
    print(report.written_as(format_))
    if not report.passed:
        raise typer.Exit(1)


def _sizes(options: list[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in (part for option in options for part in option.split(",")):
        found = re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,18})\s*", text)
        if not found:
            raise typer.BadParameter(
                f"write an axis and its size, as in n=512, not {text!r}.", param_hint="--size"
            )
        if sizes.setdefault(found[1], int(found[2])) != int(found[2]):
            raise typer.BadParameter(f"{found[1]} has two sizes.", param_hint="--size")
    return sizes
