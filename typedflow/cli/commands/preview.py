from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.configs import StageModules, loaded_config
from typedflow.cli.options import ConfigPath, output_option


def command(
    config: ConfigPath,
    output: Annotated[Path, output_option("FILE", "The picture to write.")],
    batch_size: Annotated[int, typer.Option(min=1, max=16, help="How many cases to show.")] = 2,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="A split; all cases by default.")] = None,
    stages: StageModules = None,
) -> None:
    """Draw the points, the graph or the grid of one batch, coloured by their targets.

    Each case has a row, with the values after the config's steps and without normalizing.

    A vector is coloured by its magnitude, and a grid of three axes is cut through its middle.

    In time, each target has a row with up to four time steps of a history, and four of its horizon.

    It needs the `plot` extra, but no statistics.
    """
    from typedflow.aero.preview import write_preview

    with loaded_config(config, stages) as loaded:
        write_preview(loaded, output, batch_size, split or "all")
    print(f"Wrote {output}.")
