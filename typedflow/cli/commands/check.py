import sys
from typing import Annotated

import typer

from typedflow.cli.checking.reports import CheckReport, Format


def command(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET...",
            help="Python files and folders, for mypy; module:name, file.py:name and YAML configs, to build.",
        ),
    ],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on edges that cannot be verified.")] = False,
    format_: Annotated[Format, typer.Option("--format", help="How to report.")] = Format.TEXT,
) -> None:
    """Find wiring mistakes and stale schemas, without opening a data file."""
    from typedflow.cli.checking.dispatch import findings_for

    report = CheckReport(findings_for(targets), len(set(targets)), strict)
    # Keys are any text, and a log may be ASCII.
    encoding = sys.stdout.encoding or "utf-8"
    print(report.written_as(format_).encode(encoding, "backslashreplace").decode(encoding))
    if not report.passed:
        raise typer.Exit(1)
