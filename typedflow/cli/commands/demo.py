from pathlib import Path
from typing import Annotated

from typedflow.cli.options import output_option


def command(
    output: Annotated[Path | None, output_option("DIR", "Keep the cases, configs and programs here.")] = None,
) -> None:
    """Take a short tour on made-up cases: caught mistakes, an audit, batches and training."""
    from typedflow.cli.demo.tour import run_demo

    run_demo(output)
