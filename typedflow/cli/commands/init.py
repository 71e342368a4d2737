from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.options import output_option
from typedflow.support.files import user_path


def command(
    folder: Annotated[
        Path, typer.Argument(parser=user_path, metavar="FOLDER", help="A case, or a folder of them.")
    ],
    output: Annotated[Path, output_option("FILE", "The config to write. It must not exist yet.")],
    time: Annotated[
        bool | None,
        typer.Option("--time/--no-time", help="Whether a case is a trajectory. Guessed if left out."),
    ] = None,
    grid: Annotated[
        bool | None,
        typer.Option("--grid/--no-grid", help="Whether a grid keeps its shape. Guessed if left out."),
    ] = None,
    graph: Annotated[
        bool, typer.Option("--graph", help="Make the volume, or else the surface, a graph.")
    ] = False,
    axes: Annotated[
        str, typer.Option(metavar="NAMES", help='The axes of the largest array, as in "case time x".')
    ] = "",
) -> None:
    """Look at a folder's files, and draft a config that runs on them."""
    from pydantic import TypeAdapter, ValidationError

    from typedflow.data.config.axes import Axes
    from typedflow.data.drafting.choices import Choices
    from typedflow.data.drafting.draft import write_draft

    if grid and graph:
        raise typer.BadParameter("a domain is a grid or a graph. Keep one of the two.", param_hint="--graph")
    try:
        names = TypeAdapter[tuple[str, ...]](Axes).validate_python(axes)
    except ValidationError as error:
        raise typer.BadParameter(str(error.errors()[0]["ctx"]["error"]), param_hint="--axes") from None
    summary = write_draft(folder, output, Choices(time, grid, graph, names))
    print(
        f"Wrote {output}: {summary}. Its comments list the guesses.",
        f"Next: typedflow run {output}",
        sep="\n",
    )
