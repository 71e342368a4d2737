"""Winding the triangles of a surface so that they face outwards."""

import numpy as np
from numpy.typing import NDArray

from typedflow.data.geometry.cells import Floats, Indices, sums, unit, vector_areas
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Deriving fields from a mesh"):
    import igl

# Patches whose vector areas cancel but for this share of their area make up a body.
_NEARLY_CLOSED = 0.25
_RAYS = 20_000


def facing_outwards(points: Floats, triangles: Indices) -> tuple[Indices, Indices]:
    """Distinct triangles wound outwards, and the edges that only one of them has, in its direction."""
    given = vector_areas(points, triangles)
    sizes = np.linalg.norm(given, axis=1)
    triangles, patches = igl.bfs_orient(triangles)
    count = int(patches.max()) + 1
    vectors = vector_areas(points, triangles)
    # Most of a patch's area keeps the file's winding, which stands where nothing is enclosed.
    sides = _signs(np.bincount(patches, np.sign((vectors * given).sum(axis=1)) * sizes))
    areas = np.bincount(patches, sizes)
    gaps = sums(patches, vectors, count)
    centres = points[triangles].mean(axis=1)
    volumes = np.bincount(patches, ((centres - centres.mean(axis=0)) * vectors).sum(axis=1))
    is_open = np.linalg.norm(gaps, axis=1) > 1e-6 * areas
    _, on_rim, opposite = igl.boundary_facets(triangles)
    is_open[patches[on_rim]] = True
    sides[~is_open] = _signs(volumes * sides + 1e-6 * areas**1.5)[~is_open] * sides[~is_open]
    # An open patch has no inside of its own, so all open patches are judged together.
    if (volumes * sides)[is_open].sum() < -1e-6 * areas[is_open].sum() ** 1.5:
        sides[is_open] *= -1
    if is_open.sum() > 1:
        votes = _votes(points, triangles, np.flatnonzero(is_open[patches] & (sizes > 0)), patches)
        voted = np.where(votes != 0, np.sign(votes), sides)
        if np.linalg.norm(voted[is_open] @ gaps[is_open]) < _NEARLY_CLOSED * areas[is_open].sum():
            sides = voted
    rim = triangles[on_rim[:, None], (opposite[:, None] + np.arange(1, 3)) % 3]
    turned = sides[patches, None] < 0
    return np.where(turned, triangles[:, ::-1], triangles), np.where(turned[on_rim], rim[:, ::-1], rim)


def _votes(points: Floats, triangles: Indices, faces: Indices, patches: Indices) -> Floats:
    """For each patch, how many more of its faces see the open sky from their front than from their back.

    Patches of CAD exports share no points, so neighbours cannot tell each other their winding.
    """
    firsts = faces[np.unique(patches[faces], return_index=True)[1]]
    asked = np.union1d(firsts, faces[:: 1 + len(faces) // _RAYS])
    others = triangles[faces]
    tree = igl.AABB()
    tree.init(points, others)
    # Off the centre, as rays from there meet the edges of regular meshes.
    starts = np.array([0.29, 0.34, 0.37]) @ points[triangles[asked]]
    normals, step = unit(vector_areas(points, triangles[asked])), 1e-6 * np.ptp(points, axis=0).max()
    front, back = (
        tree.intersect_ray_first(points, others, starts + step * way, way)[0] < 0
        for way in (normals, -normals)
    )
    return np.bincount(patches[asked], front.astype(float) - back, patches.max() + 1).astype(float)


def _signs(values: NDArray[np.number]) -> Floats:
    return np.where(values < 0, -1.0, 1.0)
