"""The picture of a suspect beside another case, for the page of an audit."""

import base64
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np

from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.sketch import Float32s, sampled_rows
from typedflow.data.audit.structure import MARKED_ROWS, Shape, grid_shape
from typedflow.data.audit.visit import CaseSketch, Visitor
from typedflow.support.extras import needs_extra

with needs_extra("plot", "The page of an audit"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from typedflow.support.clouds import draw_cloud
    from typedflow.support.grid_pictures import draw_grid

_DRAWN_ROWS = 8000
_DRAWN_SIDE = 128


class View(NamedTuple):
    case: str
    key: str
    step: int
    as_read: bool


class _Grid(NamedTuple):
    """The arrays have the grid's axes. Those of a large one are thinned."""

    points: Float32s
    values: Float32s
    shape: Shape
    names: Sequence[str]


class _Cloud(NamedTuple):
    points: Float32s
    values: Float32s
    rows: int
    non_finite: Float32s
    extreme: Float32s
    """The points whose values lie farthest out."""
    grid: _Grid | None = None


Panel = tuple[View, _Cloud, CaseSketch]


@np.errstate(all="ignore")
def clouds_of(visitor: Visitor, wanted: Mapping[str, set[View]], case: str) -> dict[View, _Cloud]:
    config, found = visitor.config, {}
    for moment in {(view.step, view.as_read) for view in wanted[case]}:
        tensors = visitor.shown(case, *moment)
        for view in (each for each in wanted[case] if (each.step, each.as_read) == moment):
            domain = config.case_fields()[view.key].domain or ""
            if (positions := tensors.get(config.data_specs.position_key(domain))) is None:
                continue
            points = positions.numpy()
            values = (
                tensors[view.key].float().numpy() if view.key in tensors else np.zeros_like(points[:, :1])
            )
            if cloud := _cloud(points, values):
                shape = grid_shape(config, tensors) if config.grid and config.grid.domain == domain else ()
                found[view] = cloud._replace(grid=_grid(points, values, shape, config.grid_axes()))
    return found


def _cloud(points: Float32s, values: Float32s) -> _Cloud | None:
    chosen, is_placed = sampled_rows(len(points), _DRAWN_ROWS), np.isfinite(points.sum(axis=1))
    has_value = np.isfinite(values.sum(axis=1))
    if not len(chosen := chosen[is_placed[chosen]]):
        return None
    lost = np.flatnonzero(is_placed & ~has_value)
    marked = points[lost[sampled_rows(len(lost), 10 * MARKED_ROWS)]]
    if not has_value[chosen].any():
        return _Cloud(points[chosen], np.zeros_like(values[chosen]), len(points), marked, points[:0])
    chosen = chosen[has_value[chosen]]
    reach = (
        np.nan_to_num(np.abs(values - np.median(values[chosen], axis=0)).max(axis=1), posinf=0) * is_placed
    )
    extreme = np.flatnonzero(reach > reach.max() / 3)[:MARKED_ROWS]
    return _Cloud(points[chosen], values[chosen], len(points), marked, points[extreme])


def _grid(points: Float32s, values: Float32s, shape: Shape, names: Sequence[str]) -> _Grid | None:
    """Points on a line are drawn as a grid of one axis is."""
    if not shape and points.shape[1] == 1:
        order = points[:, 0].argsort()
        points, values, shape, names = points[order], values[order], (len(points),), "x"
    if not shape or not np.isfinite(points).all():
        return None
    kept = tuple(slice(None, None, -(-size // (_DRAWN_SIDE if shape[1:] else _DRAWN_ROWS))) for size in shape)
    return _Grid(
        points.reshape(*shape, -1)[kept].copy(), values.reshape(*shape, -1)[kept].copy(), shape, names
    )


# A bad case may have no extent, or values at the end of float32's range.
@np.errstate(all="ignore")
def picture(finding: CaseFinding, panels: Sequence[Panel]) -> str:
    """A JPEG in Base64, with the suspect first. It has no names, which the page gives as text."""
    view, suspect, sketch = panels[0]
    rows = 2 if sketch.course and view.key in sketch.course.traces else 1
    figure = Figure(figsize=(11, 3.7 if rows == 1 else 5.8), layout="constrained")
    marked = suspect.extreme if (finding.kind, finding.key) == ("blow-up", view.key) else suspect.non_finite
    if finding.kind == "isolated" and sketch.isolated:
        marked = sketch.isolated.points
    means = [each.values.mean(axis=0) / (np.abs(each.values).mean() or 1) for _, each, _ in panels]
    channel = int(np.abs(means[0] - means[-1]).argmax())
    for at, (view, cloud, sketch) in enumerate(panels):
        title, shown = f"{sketch.course.when(view.step)}, " if sketch.course else "", slice(None)
        # A length would not show a vector's sign.
        if finding.kind in ("sign", "axes") and cloud.values.shape[1] > 1:
            title, shown = f"{title}channel {channel}, ", slice(channel, channel + 1)
        # Crosses need the points, and on a curve a peak or a gap shows by itself.
        if (grid := cloud.grid) and (not len(marked) or len(grid.shape) == 1):
            title += f"{' by '.join(map(str, grid.shape))} points"
            values, scale = grid.values[..., shown], cloud.values[:, shown]
            draw_grid(figure, (rows, 2, at + 1), grid.points, values, title, grid.names, scale)
        else:
            title += (
                f"{len(cloud.points):,} of " * (len(cloud.points) < cloud.rows) + f"{cloud.rows:,} points"
            )
            crosses = None if at else marked
            draw_cloud(
                figure, (rows, 2, at + 1), cloud.points, cloud.values[:, shown], title, crosses, ink=45_000
            )
        if rows > 1:
            _draw_course(figure.add_subplot(rows, 2, at + 3), finding, view, sketch)
    figure.savefig(content := BytesIO(), format="jpg", dpi=100, pil_kwargs={"quality": 85})
    return base64.b64encode(content.getvalue()).decode()


def _draw_course(axes: Axes, finding: CaseFinding, view: View, sketch: CaseSketch) -> None:
    if (course := sketch.course) is None or (trace := course.traces.get(view.key)) is None:
        return
    steps, values, label = np.arange(len(trace.change)), trace.magnitude, "greatest magnitude"
    if finding.kind == "frozen":
        steps, values, label = steps[1:], trace.change[1:], "mean change"
    elif finding.kind == "time-steps":
        steps, values, label = steps[:-1], np.diff(course.times), "time step"
    axes.plot(steps, values, marker="." if len(steps) <= 100 else "")
    axes.axvline(view.step, color="red", linewidth=0.8)
    axes.set(xlabel="step", ylabel=label)
    axes.locator_params("x", integer=True)
    early = values[len(values) // 4]
    if finding.kind in ("blow-up", "non-finite") and np.fmax.reduce(values) > 100 * early > 0:
        axes.set_yscale("log", nonpositive="mask")
    else:
        axes.set_ylim(bottom=0)
