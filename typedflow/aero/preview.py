"""A picture of one batch: each target's points, coloured by its values."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.config import AeroConfig
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.data.dataset import open_dataset
from typedflow.data.tensors import check_finite_fields
from typedflow.schema.errors import ConfigError
from typedflow.support.extras import needs_extra
from typedflow.support.pictures import require_figure_format, write_figure
from typedflow.surrogate.point_sets import target_key

with needs_extra("plot", "A preview"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Floats = NDArray[np.float32]

# Far-field points would squeeze the body into a dot, so a view may leave out this share at each end.
_FAR_FIELD = 0.12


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
            _panel(figure, place, points, values, f"{dataset.case_name(case)}: {key}")
    write_figure(path, figure)


def _panel(figure: Figure, place: tuple[int, int, int], points: Floats, values: Floats, title: str) -> None:
    extents = np.ptp(points, axis=0)
    shown = [axis for axis in range(min(3, len(extents))) if extents[axis] > 1e-6 * extents.max()]
    is_vector = values.shape[1] > 1
    colours = np.linalg.norm(values, axis=1) if is_vector else values[:, 0]
    lowest, highest = _view(points[:, shown])
    inside = np.all((points[:, shown] >= lowest) & (points[:, shown] <= highest), axis=1)
    coordinates = [points[inside, axis] for axis in shown] or [np.zeros(len(points))]
    if len(coordinates) == 1:
        coordinates.append(np.zeros(len(coordinates[0])))
    axes: Axes = figure.add_subplot(*place, projection="3d" if len(coordinates) == 3 else None)
    size = float(np.clip(12_000 / inside.sum(), 1, 24))
    least, most = np.quantile(colours, [0.01, 0.99])
    style: dict[str, Any] = {"s": size, "c": colours[inside], "vmin": least, "vmax": most, "linewidths": 0}
    if len(coordinates) == 3:
        style["depthshade"] = False
    dots = axes.scatter(*coordinates, **style)
    axes.set(**{f"{slot}label": "xyz"[axis] for slot, axis in zip("xyz", shown, strict=False)})
    axes.set_aspect("equal", adjustable="box" if len(coordinates) == 3 else "datalim")
    axes.xaxis.labelpad = 14 if len(coordinates) == 3 else 4
    axes.locator_params(nbins=3 if len(coordinates) == 3 else 6)
    count = f"{len(points):,} points" + ("" if inside.all() else f", {inside.sum():,} in view")
    axes.set_title(f"{title}\n{count}", parse_math=False, fontsize=11)
    figure.colorbar(
        dots, ax=axes, label="magnitude" if is_vector else "", shrink=0.8, extend="both", pad=0.08
    )


def _view(points: Floats) -> tuple[Floats, Floats]:
    lowest, highest = points.min(axis=0), points.max(axis=0)
    if not points.size:
        return lowest, highest
    near, far = np.quantile(points, [_FAR_FIELD, 1 - _FAR_FIELD], axis=0)
    margin = (far - near).max() / 4
    crowded = (highest - lowest).max() > 5 * (far - near).max() > 0
    return (near - margin, far + margin) if crowded else (lowest, highest)
