"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def user_path(text: str) -> Path:
    return Path(text).expanduser()


ConfigPath = Annotated[
    Path, typer.Argument(parser=user_path, metavar="CONFIG", help="A pipeline config in YAML.")
]
Workers = Annotated[int, typer.Option(min=0, help="Local worker processes; 0 works in this process.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")]
