"""A picture of one batch: each target's points, graph or grid, coloured by its values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typedflow.aero.config import AeroConfig
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.data.dataset import open_dataset
from typedflow.data.tensors import check_finite_fields
from typedflow.schema.errors import ConfigError
from typedflow.specs.fields import edges_key
from typedflow.support.extras import needs_extra
from typedflow.support.picture_files import require_figure_format, write_figure
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.point_sets import PointSet, history_key, target_key

with needs_extra("plot", "A preview"):
    from matplotlib.figure import Figure

    from typedflow.support.clouds import draw_cloud
    from typedflow.support.grid_pictures import draw_grid

# Of a longer history or horizon, so many time steps are shown, the first and the last among them.
_MOST_TIME_STEPS = 4


def write_preview(config: AeroConfig, path: Path, batch_size: int = 2, split: str = "all") -> None:
    """One row of pictures for each of the first cases, and one column for each target.

    In time, each target of a case has a row of its own, with the time steps of the case's first window.
    """
    require_figure_format(path, "a preview")
    # The picture is not normalized, so the statistics need not exist yet.
    raw: dict[str, Any] = {"normalize": False, "dataset_statistics": None, "logscale": (), "by_magnitude": ()}
    if time := config.time:
        raw["time"] = time.model_copy(update={"target": "state", "noise": 0})
    config = config.model_copy(update=raw)
    pipeline, dataset = AeroMultistagePipeline(config), open_dataset(config, split)
    plan = pipeline._plan
    targets = [(each, key) for each in plan.sets for key in each.outputs]
    if not targets:
        raise ConfigError("The domains that the config draws from have no outputs to colour the points by.")
    firsts = [each[0] for each in dataset.windows_by_case().values() if each] if time else range(len(dataset))
    items = firsts[:batch_size]
    steps = (
        [*_shown_time_steps(0, time.history), *_shown_time_steps(time.history, time.length)] if time else [0]
    )
    rows, columns = (len(items) * len(targets), len(steps)) if time else (len(items), len(targets))
    figure = Figure(figsize=((4.8 if time else 6.4) * columns, 4 * rows), layout="constrained")
    places = ((rows, columns, number + 1) for number in range(rows * columns))
    for item in items:
        sample, case = dataset[item], dataset.case_name(item)
        check_finite_fields(case, sample, dataset.window(item).steps if time else None)
        # One case at a time gives the same rows as a batch does, and also serves cases of unequal size.
        batch = pipeline([sample])
        batch = plan.shaping.inverse(batch) if plan.shaping else batch
        for drawn, key in targets:
            window = _window(batch, key, time is not None)
            for step in steps:
                title = f"{case}: {key}\n"
                if time:
                    part = "history" if step < time.history else "target"
                    title += f"{part} at the time {dataset.window(item).times[step]:.6g}\n"
                _draw(figure, next(places), plan, batch, drawn, window, step, title)
    write_figure(path, figure)


def _shown_time_steps(start: int, stop: int) -> list[int]:
    return sorted({round(each) for each in np.linspace(start, stop - 1, _MOST_TIME_STEPS).tolist()})


def _window(batch: Mapping[str, Any], key: str, in_time: bool) -> NDArray[np.float32]:
    """An output's history and target, as `[rows, time steps, width]`."""
    target = batch[target_key(key)]
    window = torch.cat([batch[history_key(key)], target], -2) if in_time else target.unsqueeze(-2)
    return window.flatten(0, -3).numpy()


def _draw(
    figure: Figure,
    place: tuple[int, int, int],
    plan: BatchPlan,
    batch: Mapping[str, Any],
    drawn: PointSet,
    window: NDArray[np.float32],
    step: int,
    title: str,
) -> None:
    points, values = batch[drawn.position_key].flatten(0, -2).numpy(), window[:, step]
    if (shaping := plan.shaping) and shaping.grid.domain == drawn.domain:
        sizes = shaping.sizes_in(batch) or []
        title += f"{' by '.join(map(str, sizes))} points"
        points, values = points.reshape(*sizes, -1), values.reshape(*sizes, -1)
        draw_grid(figure, place, points, values, title, shaping.grid.axes, window)
        return
    edges = None
    if drawn.edges:
        # A batch has each edge in both directions.
        edges = batch[edges_key(drawn.domain)].numpy()
        edges = edges[:, edges[0] < edges[1]]
        title += f"{edges.shape[1]:,} edges among "
    draw_cloud(figure, place, points, values, f"{title}{len(points):,} points", edges=edges, scale=window)
