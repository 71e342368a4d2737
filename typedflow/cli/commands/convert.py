import sys
from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.options import ConfigPath, Scheduler, Workers, output_option
from typedflow.cli.progress import with_progress


def command(
    config: ConfigPath,
    output: Annotated[Path, output_option("DIR", "The folder of the store.")],
    workers: Workers = 0,
    scheduler: Scheduler = None,
) -> None:
    """Convert cases to memory-mappable .npy files. Run again, it converts only what changed."""
    from typedflow.aero.config import AeroConfig
    from typedflow.aero.data.store.convert import convert
    from typedflow.aero.data.store.manifest import CONFIG_NAME

    done = convert(
        AeroConfig.load(config), output, workers=workers, scheduler=scheduler, progress=with_progress
    )
    for error in done.failed.values():
        print(f"DataError: {error}", file=sys.stderr)
    print(
        f"Cases: {len(done.converted)} converted, {len(done.unchanged)} unchanged, {len(done.failed)} failed."
    )
    if done.converted or done.unchanged:
        print(f"Read them through {output / CONFIG_NAME}.")
    if done.failed:
        raise typer.Exit(1)
