from pathlib import Path
from typing import Annotated

from typedflow.cli.configs import StageModules, loaded_config
from typedflow.cli.options import ConfigPath, Scheduler, Workers, output_option
from typedflow.cli.progress import with_progress


def command(
    config: ConfigPath,
    output: Annotated[Path, output_option("FILE", "The YAML file to write.")],
    workers: Workers = 0,
    scheduler: Scheduler = None,
    stages: StageModules = None,
) -> None:
    """Measure the means, standard deviations and position bounds of the training split.

    If the output file holds statistics with other values, they are first kept under a numbered name.
    """
    from typedflow.data.config.statistics import replaced_statistics, write_statistics
    from typedflow.data.statistics.measure import measure

    earlier = replaced_statistics(output)
    with loaded_config(config, stages) as loaded:
        # The new statistics take the place of that file's, whichever the config names.
        replacing = loaded.model_copy(update={"dataset_statistics": earlier})
        found = measure(replacing, workers=workers, scheduler=scheduler, progress=with_progress)
    written, kept = write_statistics(found.statistics, output)
    for remark in found.remarks:
        print(remark)
    named = loaded.dataset_statistics
    if named and not loaded.position_scaling and named.scaling != written.scaling:
        print(
            f'{output} scales positions as "{written.scaling}", but the statistics that the config names as '
            f'"{named.scaling}". For a model that was trained with those, state "position_scaling".'
        )
    if kept:
        print(f"The earlier statistics have other values or another scaling. They are kept as {kept}.")
    print(f"Wrote {output}. Training cases measured: {found.cases}.")
