"""A plain mesh that is known to have its fluid inside."""

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.geometry.cells import Floats, Indices
from typedflow.data.geometry.surfaces import Surface
from typedflow.data.geometry.walls import are_behind


class Duct(Surface):
    """Its normals and distances are those that a `FluidWall` of the same faces would give."""

    def normals(self, at: Association) -> Floats:
        return -super().normals(at)

    def distances(self, positions: Floats) -> tuple[Floats, Floats]:
        distances, directions = super().distances(positions)
        return -distances, -directions

    def _is_inside(self, positions: Floats, offsets: Floats, nearest: Indices) -> NDArray[np.bool_]:
        """The fluid goes on through its open ends."""
        inside = super()._is_inside(positions, offsets, nearest)
        inside[~inside] = are_behind(self._points, self._triangles[self._tree[0]], positions[~inside])
        return inside
