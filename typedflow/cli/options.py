"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from typedflow.support.files import user_path

ConfigPath = Annotated[
    Path, typer.Argument(parser=user_path, metavar="CONFIG", help="A pipeline config in YAML.")
]
Workers = Annotated[int, typer.Option(min=0, help="Local worker processes; 0 works in this process.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")]


def output_option(metavar: str, about: str) -> object:
    return typer.Option("--output", "-o", parser=user_path, metavar=metavar, help=about)
