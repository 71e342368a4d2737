"""Finding where a mesh does not conform: a facet that no two cells share lies on another such facet."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from typedflow.data.geometry.cell_parts import Facets
from typedflow.data.geometry.cells import Floats, Indices, ratio, unit

_CANDIDATES = 5
# Gaps that count as touching, in depths of the cells. Within a body, more would take a cusp for a seam.
_GAP_WITHIN, _GAP_BETWEEN = 1e-3, 0.1
# The share of a facet along its rim that does not count as on it.
_MARGIN = 0.02


def seam_among(
    alone: Sequence[Facets], points: Floats, middles: Floats, bodies: Indices, within_bodies: bool
) -> Floats | None:
    """A place where one unshared facet lies on another, if there is any.

    Args:
        alone: The facets that only one cell has.
        points: The mesh's points.
        middles: The middles of its cells.
        bodies: For each point, the number of the connected part that it belongs to.
        within_bodies: Whether a seam counts whose sides are connected elsewhere.
    """
    for dimension in (1, 2):
        if not (groups := [each for each in alone if each.dimension == dimension and len(each.cells)]):
            continue
        centres = np.concatenate([points[each.corners].mean(axis=1) for each in groups])
        cells = np.concatenate([each.cells for each in groups])
        body = np.concatenate([bodies[each.corners[:, 0]] for each in groups])
        depths = np.linalg.norm(centres - middles[cells], axis=1)
        nearest = np.asarray(KDTree(centres).query(centres, [*range(1, min(_CANDIDATES, len(cells)) + 1)])[1])
        start = 0
        for each in groups:
            own, corners = slice(start, start := start + len(each.cells)), points[each.corners]
            for other in nearest[own].T:
                gaps, is_inside = (_onto_side if dimension == 1 else _onto_face)(centres[other], corners)
                allowed = np.where(body[own] == body[other], _GAP_WITHIN * within_bodies, _GAP_BETWEEN)
                is_on = is_inside & (gaps < allowed * np.minimum(depths[own], depths[other]))
                if (found := other[is_on & (cells[own] != cells[other])]).size:
                    return np.asarray(centres[found[0]])
    return None


def _onto_side(places: Floats, ends: Floats) -> tuple[Floats, NDArray[np.bool]]:
    """The distance of each place from its facet's line or plane, and whether its foot is on the facet."""
    along, reach = ends[:, 1] - ends[:, 0], places - ends[:, 0]
    shares = ratio((reach * along).sum(axis=1), (along * along).sum(axis=1))
    return np.linalg.norm(reach - shares[:, None] * along, axis=1), abs(shares - 0.5) < 0.5 - _MARGIN


def _onto_face(places: Floats, corners: Floats) -> tuple[Floats, NDArray[np.bool]]:
    middles = corners.mean(axis=1, keepdims=True)
    sides = np.roll(corners, -1, axis=1) - corners
    wedges = np.cross(sides, middles - corners)
    normals = unit(wedges.sum(axis=1))
    inwards, usual = (
        np.einsum("fca,fa->fc", each, normals)
        for each in (np.cross(sides, places[:, None] - corners), wedges)
    )
    return abs(((places - middles[:, 0]) * normals).sum(axis=1)), (inwards >= _MARGIN * usual).all(
        axis=1
    ) & normals.any(axis=1)
