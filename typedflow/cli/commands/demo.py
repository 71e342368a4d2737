from pathlib import Path
from typing import Annotated

import typer

from typedflow.core.files import user_path


def command(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            parser=user_path,
            metavar="DIR",
            help="Keep the cases, configs and programs here.",
        ),
    ] = None,
) -> None:
    """Go from made-up CFD cases to a caught mistake and to batches, with no download."""
    from typedflow.cli.demo.steps import run_demo

    run_demo(output)
