from pathlib import Path
from typing import Annotated

from typedflow.cli.configs import StageModules, loaded_config
from typedflow.cli.options import ConfigPath, Scheduler, Workers, output_option
from typedflow.cli.progress import with_progress
from typedflow.schema.errors import ConfigError


def command(
    config: ConfigPath,
    output: Annotated[Path, output_option("FILE", "The YAML file to write.")],
    workers: Workers = 0,
    scheduler: Scheduler = None,
    stages: StageModules = None,
) -> None:
    """Measure the means, standard deviations and position bounds of the training split."""
    from typedflow.aero.config.statistics import DatasetStatistics
    from typedflow.aero.data.statistics.measure import measure

    if output.exists() and output.stat().st_size:
        try:
            DatasetStatistics.load(output)
        except ConfigError:
            raise ConfigError(
                f"{output} holds no statistics, and would be lost. Name another file."
            ) from None
    with loaded_config(config, stages) as loaded:
        found = measure(loaded, workers=workers, scheduler=scheduler, progress=with_progress)
    found.statistics.save(output)
    print(*found.remarks, f"Wrote {output}. Training cases measured: {found.cases}.", sep="\n")
