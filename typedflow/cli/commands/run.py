from typing import Annotated

import typer

from typedflow.cli.configs import StageModules, loaded_config
from typedflow.cli.options import ConfigPath, Workers


def command(
    config: ConfigPath,
    debug: Annotated[bool, typer.Option("--debug", help="Check every value on every edge.")] = False,
    batch_size: Annotated[
        int, typer.Option(min=1, metavar="N", help="Cases, or windows, in each batch.")
    ] = 1,
    workers: Workers = 0,
    profile: Annotated[bool, typer.Option("--profile", help="Show time and items for each stage.")] = False,
    inspect: Annotated[
        bool,
        typer.Option(
            "--inspect", help="Show the values on every edge, of the first batch or of one that fails."
        ),
    ] = False,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this split, such as train; else every case.")
    ] = None,
    stages: StageModules = None,
) -> None:
    """Make one pass over a data set, and show the batch, the statistics and the speed.

    A bad case ends the pass with exit code 1. Except in a store, every row is searched for NaN and infinity,
    so measure speed on a store. Profile times are summed over the workers, and a large field's reading
    counts towards the stage that takes its rows.
    """
    from typedflow.cli.one_pass import run_pass

    with loaded_config(config, stages) as loaded:
        print(
            run_pass(
                loaded,
                split=split or "all",
                batch_size=batch_size,
                workers=workers,
                debug=debug,
                profile=profile,
                show=(lambda inspection: print(inspection, end="\n\n")) if inspect else None,
            )
        )
