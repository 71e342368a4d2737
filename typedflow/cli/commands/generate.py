import sys
from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.configs import StageModules
from typedflow.cli.options import output_option


def command(
    config: Annotated[
        str,
        typer.Argument(metavar="TARGET", help="A pipeline config, a data spec, module:name or file.py:name."),
    ],
    output: Annotated[Path, output_option("FILE", "The module to write.")],
    check: Annotated[
        bool,
        typer.Option("--check", help="Write nothing, and fail if the module no longer matches the target."),
    ] = False,
    stages: StageModules = None,
) -> None:
    """Write the TypedDicts of a pipeline's samples and batches."""
    from typedflow.cli.generating import generated_module

    module = generated_module(output, config, stages)
    if not check:
        module.write()
        print(f"Wrote {output}.")
    elif reason := module.staleness():
        print(reason, file=sys.stderr)
        raise typer.Exit(1)
    else:
        print(f"{output} is up to date.")
