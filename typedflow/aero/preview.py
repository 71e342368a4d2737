"""A picture of one batch: each target's points, coloured by its values."""

from pathlib import Path

from typedflow.aero.config import AeroConfig
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.data.dataset import open_dataset
from typedflow.data.tensors import check_finite_fields
from typedflow.schema.errors import ConfigError
from typedflow.support.extras import needs_extra
from typedflow.support.pictures import require_figure_format, write_figure
from typedflow.surrogate.point_sets import target_key

with needs_extra("plot", "A preview"):
    from matplotlib.figure import Figure

    from typedflow.support.clouds import draw_cloud


def write_preview(config: AeroConfig, path: Path, batch_size: int = 2, split: str = "all") -> None:
    """One row for each of the first cases, and one column for each target, after the steps."""
    require_figure_format(path, "a preview")
    # The picture is not normalized, so the statistics need not exist yet.
    raw = {"normalize": False, "dataset_statistics": None, "logscale": (), "by_magnitude": ()}
    config = config.model_copy(update=raw)
    pipeline, dataset = AeroMultistagePipeline(config), open_dataset(config, split)
    columns = [(each, key) for each in pipeline._plan.sets for key in each.outputs]
    if not columns:
        raise ConfigError("The domains that the config draws from have no outputs to colour the points by.")
    cases = range(min(batch_size, len(dataset)))
    figure = Figure(figsize=(6.4 * len(columns), 4 * len(cases)), layout="constrained")
    for case in cases:
        sample = dataset[case]
        check_finite_fields(dataset.case_name(case), sample)
        # One case at a time gives the same rows as a batch does, and also serves cases of unequal size.
        batch = pipeline([sample])
        for column, (drawn, key) in enumerate(columns):
            shown = (batch[drawn.position_key], batch[target_key(key)])
            points, values = (each.reshape(-1, each.shape[-1]).numpy() for each in shown)
            place = (len(cases), len(columns), case * len(columns) + column + 1)
            title = f"{dataset.case_name(case)}: {key}\n{len(points):,} points"
            draw_cloud(figure, place, points, values, title)
    write_figure(path, figure)
