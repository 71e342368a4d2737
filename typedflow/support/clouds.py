"""Drawing points that are coloured by their values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.support.extras import needs_extra

with needs_extra("plot", "A picture of a case"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Far-field points would squeeze the body into a dot, so a view may leave out this share at each end.
_FAR_FIELD = 0.12
# Matplotlib cannot draw much longer lines.
_EDGES_OF_A_LINE = 10_000


def draw_cloud(
    figure: Figure,
    place: tuple[int, int, int],
    points: NDArray[np.float32],
    values: NDArray[np.float32],
    title: str,
    marked: NDArray[np.float32] | None = None,
    ink: float = 12_000,
    edges: NDArray[np.int64] | None = None,
    scale: NDArray[np.float32] | None = None,
) -> None:
    """The `marked` points get a red cross, and are always in view. `ink` is the area of all dots.

    `edges` are `[2, edges]`. The values in `scale` set the range of the colours, if not its own.
    """
    shown, is_vector, colours = spread_axes(points), values.shape[1] > 1, colours_of(values)
    lowest, highest = _view(points[:, shown])
    inside = np.all((points[:, shown] >= lowest) & (points[:, shown] <= highest), axis=1)
    coordinates = [points[inside, axis] for axis in shown] or [np.zeros(len(points))]
    if len(coordinates) == 1:
        coordinates.append(np.zeros(len(coordinates[0])))
    axes: Axes = figure.add_subplot(*place, projection="3d" if len(coordinates) == 3 else None)
    size = float(np.clip(ink / inside.sum(), 1, 24))
    least, most = colour_range(values if scale is None else scale)
    style: dict[str, Any] = {"s": size, "c": colours[inside], "vmin": least, "vmax": most, "linewidths": 0}
    if len(coordinates) == 3:
        style["depthshade"] = False
    dots = axes.scatter(*coordinates, **style)
    if edges is not None:
        renumbered = np.cumsum(inside)[edges[:, inside[edges].all(axis=0)]] - 1
        _draw_edges(axes, coordinates, renumbered)
    if marked is not None and len(shown) > 1:
        axes.plot(*marked[:, shown].T, "x", color="red", markersize=5, zorder=10)
    axes.set(**{f"{slot}label": "xyz"[axis] for slot, axis in zip("xyz", shown, strict=False)})
    axes.set_aspect("equal", adjustable="box" if len(coordinates) == 3 else "datalim")
    if len(coordinates) == 3:
        _make_room_for_labels(axes)
    axes.locator_params(nbins=3 if len(coordinates) == 3 else 6)
    in_view = "" if inside.all() else f", {inside.sum():,} in view"
    axes.set_title(f"{title}{in_view}", parse_math=False, fontsize=11)
    figure.colorbar(
        dots, ax=axes, label="magnitude" if is_vector else "", shrink=0.8, extend="both", pad=0.08
    )


def _make_room_for_labels(axes: Any) -> None:
    """A figure's layout overlooks the labels of a box, and they stand the nearer the thinner it is."""
    sides = np.array(axes.get_box_aspect())
    axes.set_box_aspect(sides, zoom=0.88)
    for number, axis in enumerate([axes.xaxis, axes.yaxis, axes.zaxis]):
        axis.labelpad = np.clip(4 * sides[number] / np.delete(sides, number).max(), 4, 20)


def spread_axes(points: NDArray[np.float32]) -> list[int]:
    """The axes, among the first three, along which the points differ."""
    extents = np.ptp(points, axis=0)
    return [axis for axis in range(min(3, len(extents))) if extents[axis] > 1e-6 * extents.max()]


def colours_of(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """A vector's magnitude, or a scalar itself."""
    colours: NDArray[np.float32] = np.linalg.norm(values, axis=-1) if values.shape[-1] > 1 else values[..., 0]
    return colours


def colour_range(values: NDArray[np.float32]) -> tuple[float, float]:
    """The range of the colours: it leaves out 1% at each end, unless all the other values are equal."""
    colours = colours_of(values)
    least, most = np.quantile(colours, [0.01, 0.99])
    return (least, most) if least < most else (colours.min(), colours.max())


def _draw_edges(axes: Axes, coordinates: Sequence[NDArray[Any]], edges: NDArray[np.int64]) -> None:
    """As lines that NaN breaks after each edge, which is many times faster than a line for each."""
    width = float(np.clip(30 / np.sqrt(edges.shape[1] + 1), 0.1, 0.7))
    for start in range(0, edges.shape[1], _EDGES_OF_A_LINE):
        some = edges[:, start : start + _EDGES_OF_A_LINE]
        line = [
            np.column_stack([*each[some], np.full(some.shape[1], np.nan)]).ravel() for each in coordinates
        ]
        axes.plot(*line, color="0.55", linewidth=width, zorder=0, rasterized=True)


def _view(points: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    lowest, highest = points.min(axis=0), points.max(axis=0)
    if not points.size:
        return lowest, highest
    near, far = np.quantile(points, [_FAR_FIELD, 1 - _FAR_FIELD], axis=0)
    margin = (far - near).max() / 4
    crowded = (highest - lowest).max() > 5 * (far - near).max() > 0
    return (near - margin, far + margin) if crowded else (lowest, highest)
