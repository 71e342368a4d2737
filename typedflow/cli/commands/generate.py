import sys
from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.options import output_option
from typedflow.support.files import user_path


def command(
    config: Annotated[
        Path, typer.Argument(parser=user_path, metavar="CONFIG", help="A pipeline config or a data spec.")
    ],
    output: Annotated[Path, output_option("FILE", "The module to write.")],
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if the module is stale.")
    ] = False,
) -> None:
    """Write the TypedDicts of a config's samples and batches."""
    from typedflow.aero.schemas import generate, staleness

    if not check:
        generate(config, output)
        print(f"Wrote {output}.")
    elif finding := staleness(output, config):
        print(finding, file=sys.stderr)
        raise typer.Exit(1)
    else:
        print(f"{output} is up to date.")
