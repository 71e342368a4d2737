import enum
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.configs import StageModules, loaded_config
from typedflow.cli.options import ConfigPath, Scheduler, Workers, output_option
from typedflow.cli.progress import with_progress


class AuditFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


def command(
    config: ConfigPath,
    output: Annotated[
        Path | None, output_option("FILE", "An HTML page to write; needs the plot extra.")
    ] = None,
    format_: Annotated[AuditFormat, typer.Option("--format", help="How to report.")] = AuditFormat.TEXT,
    workers: Workers = 0,
    scheduler: Scheduler = None,
    stages: StageModules = None,
) -> None:
    """Say which cases are not like the others, and why.

    It exits with 1 on a finding, and prints an `exclude` line for the config. The JSON has `version` 1 and
    `findings`, each with `case`, `key` (or null), `kind`, `message` and, for a time step, `step`.
    """
    from typedflow.data.audit.run import audit

    # What a user's stage prints is no part of the result.
    with redirect_stdout(sys.stderr), loaded_config(config, stages) as loaded:
        found = audit(loaded, report=output, workers=workers, scheduler=scheduler, progress=with_progress)
    print(found.to_json() if format_ is AuditFormat.JSON else found)
    if output:
        print(f"Wrote {output}.", file=sys.stderr)
    if found.findings:
        raise typer.Exit(1)
