from pathlib import Path
from typing import Annotated

from typedflow.cli.options import output_option


def command(
    output: Annotated[Path | None, output_option("DIR", "Keep the cases, configs and programs here.")] = None,
) -> None:
    """Go from made-up CFD cases to a caught mistake and to batches, with no download."""
    from typedflow.cli.demo.steps import run_demo

    run_demo(output)
