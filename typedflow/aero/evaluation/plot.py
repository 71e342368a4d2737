"""A picture of predicted against true values."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from typedflow.aero.evaluation.report import Series
from typedflow.support.extras import needs_extra
from typedflow.support.pictures import require_figure_format, write_figure

with needs_extra("plot", "A plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACROSS = 4
# More dots than this are drawn small and faint, so that it shows where most of them lie.
_FEW = 500


def write_plot(path: Path, panels: Sequence[tuple[Series, str, str | None]]) -> None:
    """Each panel has its values, a line on how well they agree, and their unit."""
    require_figure_format(path, "a plot")
    down = math.ceil(len(panels) / _ACROSS)
    across = math.ceil(len(panels) / down)
    figure = Figure(figsize=(4 * across, 4.3 * down), layout="compressed")
    for number, panel in enumerate(panels, 1):
        _draw(figure.add_subplot(down, across, number), *panel)
    write_figure(path, figure)


def _draw(axes: Axes, series: Series, score: str, unit: str | None) -> None:
    name, predicted, true = series
    finite, few = np.isfinite(predicted), len(true) <= _FEW
    size, alpha = (24, 0.8) if few else (3, 0.25)
    axes.scatter(true[finite], predicted[finite], s=size, alpha=alpha, linewidths=0, rasterized=not few)
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    limits = min(ends), max(ends)
    axes.plot(limits, limits, color="0.3", linewidth=0.8)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.locator_params(nbins=5)
    axes.ticklabel_format(scilimits=(-3, 4))
    hidden = "" if finite.all() else "\nNaN and infinity are not shown"
    axes.set_title(f"{name}\n{score}{hidden}", parse_math=False, fontsize=10)
    in_unit = f" [{unit}]" if unit else ""
    axes.set_xlabel(f"true{in_unit}", parse_math=False)
    axes.set_ylabel(f"predicted{in_unit}", parse_math=False)
