"""Which points a surface encloses, by winding numbers, which holes and overlaps in it do not upset.

- Bodies that touch, overlap or lie in each other count as their union. Distances there are still to the
  nearest face, even a hidden one.
- A flat hole counts as if it had a lid. With other large holes, a point is inside where the surface fills
  more than half of its view.
- An open curve, or one that is drawn out by a single cell along x, y or z, counts as if its loose ends were
  joined.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from typedflow.data.geometry.cells import Floats, Indices, unit, vector_areas
from typedflow.data.geometry.welding import components
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Deriving fields from a mesh"):
    import igl
    from scipy.optimize import linear_sum_assignment


# As a share of a hole's size: how flat it must be to get a lid, and how far that lid bulges.
_FLAT = 1e-4
# The winding number is 1/2 on a sheet and across a hole, and the fast one is approximate.
_INSIDE = 0.505


def enclosed(points: Floats, triangles: Indices, rim: Indices, queries: Floats) -> NDArray[np.bool_]:
    """Which `queries` lie within outward triangles around the origin. `rim` has their unshared edges."""
    low, high = points.min(axis=0), points.max(axis=0)
    slack = 1e-6 * (high - low).max()
    inside: NDArray[np.bool_] = ((low - slack <= queries) & (queries <= high + slack)).all(axis=1)
    near = queries[inside]
    if not len(near):
        return inside
    if (axis := _band_axis(points, triangles, slack)) is not None:
        plane = [(axis + 1) % 3, (axis + 2) % 3]
        profile = rim[(points[rim, axis] < low[axis] + slack).all(axis=1)]
        if len(profile):
            inside[inside] = _within_curve(points[:, plane], profile, near[:, plane])
            return inside
    # Scaled, since the fast winding number works in float32.
    points, near = points / (high - low).max(), near / (high - low).max()
    winding = igl.fast_winding_number(points, triangles, near)
    if lids := list(_lids(points, rim)):
        corners = np.concatenate(lids).reshape(-1, 3)
        lidded = winding + igl.fast_winding_number(corners, np.arange(len(corners)).reshape(-1, 3), near)
        winding = np.maximum(winding, lidded)
    inside[inside] = winding > _INSIDE
    return inside


def _band_axis(points: Floats, triangles: Indices, slack: float) -> int | None:
    """The axis along which the surface is a curve drawn out by one cell, as 2-D cases are exported."""
    low, high = points.min(axis=0), points.max(axis=0)
    on_two_levels = (np.minimum(points - low, high - points) <= slack).all(axis=0)
    if not on_two_levels.any():
        return None
    normals = unit(vector_areas(points, triangles))
    axes = np.flatnonzero(on_two_levels & (np.abs(normals) < 1e-3).all(axis=0))
    return int(min(axes, key=lambda axis: high[axis] - low[axis])) if len(axes) else None


def _within_curve(points: Floats, segments: Indices, queries: Floats) -> NDArray[np.bool_]:
    """Loose ends are joined to the nearest loose starts, which closes a cavity's lid or a channel's inlet."""
    surplus = np.bincount(segments[:, 1], minlength=len(points)) - np.bincount(
        segments[:, 0], minlength=len(points)
    )
    ends, starts = (np.arange(len(points)).repeat(count.clip(0)) for count in (surplus, -surplus))
    lengths = np.linalg.norm(points[ends, None] - points[starts], axis=2)
    # Of the two ways to close a short channel, joining each wall to itself would enclose nothing.
    pieces = components(segments.T, len(points))
    areas = np.bincount(pieces[segments[:, 0]], np.linalg.det(points[segments]), len(points))
    own = pieces[ends, None] == pieces[starts]
    chords = np.linalg.det(np.stack(np.broadcast_arrays(points[ends, None], points[starts]), axis=2))
    lengths[own & (np.abs(areas[pieces[ends], None] + chords) <= _FLAT * lengths**2)] *= 1e6
    paired = linear_sum_assignment(lengths)
    closing = np.stack([ends[paired[0]], starts[paired[1]]], axis=1)
    return np.abs(igl.winding_number(points, np.concatenate([segments, closing]), queries)) > 0.25


def _lids(points: Floats, rim: Indices) -> Iterator[Floats]:
    """Triangles over each flat hole, such as a pipe's inlet or the cut of a half body."""
    holes = components(rim.T, len(points))[rim[:, 0]]
    order = np.argsort(holes, kind="stable")
    for edges in np.split(rim[order], np.flatnonzero(np.diff(holes[order])) + 1):
        # A triangle that stands alone has nothing behind it to close.
        if len(edges) <= 3:
            continue
        start, end = points[edges.T]
        middle, size = start.mean(axis=0), np.ptp(start, axis=0).max()
        (outwards,) = unit(np.cross(end - middle, start - middle).sum(axis=0, keepdims=True))
        if outwards.any() and np.abs((start - middle) @ outwards).max() < _FLAT * size:
            # The bulge takes in the points that lie in the plane of the hole.
            yield np.stack(
                [end, start, np.broadcast_to(middle + _FLAT * size * outwards, start.shape)], axis=1
            )
