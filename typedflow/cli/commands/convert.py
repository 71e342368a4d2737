import sys
from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.configs import StageModules, loaded_config
from typedflow.cli.options import ConfigPath, Scheduler, Workers, output_option
from typedflow.cli.progress import with_progress
from typedflow.schema.wording import counted, quoted


def command(
    config: ConfigPath,
    output: Annotated[Path, output_option("DIR", "The folder of the store.")],
    workers: Workers = 0,
    scheduler: Scheduler = None,
    shuffle: Annotated[
        bool,
        typer.Option("--shuffle", help="Permute each domain's rows, so that a draw needs only a few reads."),
    ] = False,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="The seed of the permutations that --shuffle makes.")
    ] = 0,
    stages: StageModules = None,
) -> None:
    """Convert the cases to a store of memory-mappable .npy files.

    Train with the config.yaml that is written into the store. A second run converts only what has changed.

    A bad case is named and left out, and the exit status is then 1.
    """
    from typedflow.data.store.convert import convert
    from typedflow.data.store.manifest import CONFIG_NAME

    with loaded_config(config, stages) as loaded:
        done = convert(
            loaded,
            output,
            workers=workers,
            scheduler=scheduler,
            progress=with_progress,
            shuffle=shuffle,
            seed=seed,
        )
    for error in done.failed.values():
        print(f"DataError: {error}", file=sys.stderr)
    if done.source_changed:
        print("The source has changed: the store was converted from other data before.")
    print(
        f"Cases: {len(done.converted)} converted, {len(done.unchanged)} unchanged, {len(done.failed)} failed."
    )
    if done.removed:
        print(f"{counted(len(done.removed), 'case')} left the store: {', '.join(map(quoted, done.removed))}.")
    if done.converted or done.unchanged:
        print(f"Read them through {output / CONFIG_NAME}.")
    if done.failed:
        raise typer.Exit(1)
