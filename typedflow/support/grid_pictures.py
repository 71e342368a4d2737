"""Drawing the values on a grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.support.clouds import colour_range, colours_of, spread_axes
from typedflow.support.extras import needs_extra

with needs_extra("plot", "A picture of a case"):
    from matplotlib.figure import Figure


def draw_grid(
    figure: Figure,
    place: tuple[int, int, int],
    points: NDArray[np.float32],
    values: NDArray[np.float32],
    title: str,
    names: Sequence[str],
    scale: NDArray[np.float32],
) -> None:
    """A curve or a picture; of more axes, the middle of the shortest ones.

    `points` and `values` have the grid's axes, which have these `names`, and then their width. The values in
    `scale` set the range that is shown.
    """
    sizes = points.shape[:-1]
    longest = sorted(sorted(range(len(sizes)), key=lambda axis: -sizes[axis])[:2])
    kept = [axis for axis in longest if sizes[axis] > 1] or longest[:1]
    cut = tuple(slice(None) if axis in kept else size // 2 for axis, size in enumerate(sizes))
    if sliced := [axis for axis, size in enumerate(sizes) if axis not in kept and size > 1]:
        title += ", at " + ", ".join(f"{names[axis]}[{cut[axis]}]" for axis in sliced)
    points, colours = points[cut], colours_of(values[cut])
    columns = spread_axes(points.reshape(-1, points.shape[-1]))
    # A bent line or sheet is laid flat, by the numbers of its points.
    coordinates: list[NDArray[Any]] = [*np.indices(colours.shape, np.float32)]
    labels = [f"place along {names[axis]}" for axis in kept]
    if len(columns) == len(kept):
        coordinates = [points[..., column] for column in columns]
        labels = [names[column] if len(names) == points.shape[-1] else "xyz"[column] for column in columns]
    axes, label = figure.add_subplot(*place), "magnitude" if values.shape[-1] > 1 else ""
    axes.set_title(title, parse_math=False, fontsize=11)
    axes.set(xlabel=labels[0], ylabel=[*labels, label][1])
    if len(kept) == 1:
        axes.plot(coordinates[0], colours, marker="." if len(colours) <= 100 else "")
        axes.update_datalim([(coordinates[0][0], each) for each in np.quantile(colours_of(scale), [0, 1])])
        return
    least, most = colour_range(scale)
    edges = [_cell_corners(each) for each in coordinates]
    cells = axes.pcolormesh(edges[0], edges[1], colours, vmin=least, vmax=most, rasterized=True)
    sides = [np.ptp(each) for each in edges]
    axes.set_aspect("equal" if max(sides) < 10 * min(sides) else "auto")
    figure.colorbar(cells, ax=axes, label=label, shrink=0.8, extend="both", panchor=False)


def _cell_corners(centres: NDArray[np.float32]) -> NDArray[np.float64]:
    """Halfway between the points. Matplotlib finds these too, but warns on a curved grid."""
    padded = np.pad(centres.astype(np.float64), 1, "reflect", reflect_type="odd")
    return (padded[1:, 1:] + padded[1:, :-1] + padded[:-1, 1:] + padded[:-1, :-1]) / 4
