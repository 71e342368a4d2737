"""Pictures of predicted against true values, and of errors over the time steps of rollouts."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from typedflow.aero.evaluation.report import Series
from typedflow.data.config.measured import evenly
from typedflow.data.formats.protocol import Floats
from typedflow.schema.wording import counted
from typedflow.support.extras import needs_extra
from typedflow.support.picture_files import require_figure_format, write_figure

with needs_extra("plot", "A plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACROSS = 4
# More dots than this are drawn small and faint, so that it shows where most of them lie.
_FEW = 500
_CASES_DRAWN = 30
# A rollout that blows up would flatten all other curves.
_LARGEST_DRAWN = 1e3


def write_plot(path: Path, draw: Callable[..., None], panels: Sequence[tuple[object, ...]]) -> None:
    """Each panel is what `draw` takes after its axes."""
    require_figure_format(path, "a plot")
    down = math.ceil(len(panels) / _ACROSS)
    across = math.ceil(len(panels) / down)
    figure = Figure(figsize=(4 * across, 4.3 * down), layout="compressed")
    for number, panel in enumerate(panels, 1):
        draw(figure.add_subplot(down, across, number), *panel)
    write_figure(path, figure)


def draw_growth(
    axes: Axes, name: str, means: Mapping[str, Sequence[float]], cases: Sequence[Floats], diverged: int
) -> None:
    """Each forecast's mean error by time step, drawn over the faint curves of single `cases`."""

    def draw(errors: Sequence[float] | Floats, **style: Any) -> None:
        steps, shown = np.arange(1, len(errors) + 1), np.minimum(errors, _LARGEST_DRAWN)
        axes.plot(steps, shown, marker="o" if len(steps) == 1 else "", **style)

    for errors in evenly(cases, _CASES_DRAWN):
        draw(errors, color="C0", alpha=0.2, linewidth=0.7)
    for (label, mean), color, line in zip(means.items(), ("C0", "0.3"), ("-", "--"), strict=False):
        draw(mean, color=color, linestyle=line, label=label)
    if any(map(np.any, cases)):
        axes.set_yscale("log", nonpositive="mask")
    axes.locator_params("x", integer=True, nbins=6)
    notes = [f"diverges in {counted(diverged, 'case')}"] * bool(diverged)
    if any((each > _LARGEST_DRAWN).any() for each in cases):
        notes.append(f"errors are cut off at {_LARGEST_DRAWN:,.0f}")
    axes.set_title("\n".join([name, *notes]), parse_math=False, fontsize=10)
    axes.set(xlabel="step", ylabel="relative L2")
    axes.legend(loc="lower right")


def draw_agreement(axes: Axes, series: Series, score: str, unit: str | None) -> None:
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
