"""Points that lie evenly on a mesh's faces or lines, however its own points are spread."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyvista
from numpy.typing import NDArray

from typedflow.core.runtime.randomness import stable_generator
from typedflow.data.geometry.cells import Floats, Indices, simplices, vector_areas


class FacePoints(NamedTuple):
    corners: Indices
    """For each point, the corners of its triangle or segment."""
    cells: Indices
    weights: Floats

    @classmethod
    def on(cls, data: pyvista.DataSet, count: int) -> Self:
        """Draw `count` points. The same mesh always gives the same ones."""
        points = np.array(data.points, np.float64)
        corners, cells = simplices(data.cast_to_unstructured_grid())
        sides = (
            vector_areas(points, corners) if corners.shape[1] == 3 else np.diff(points[corners], axis=1)[:, 0]
        )
        ends, rng = np.linalg.norm(sides, axis=1).cumsum(), stable_generator(0, "faces")
        # One point in each equal share of the area leaves no face empty by chance.
        shares = (rng.permutation(count) + rng.random(count)) * (ends[-1] / count)
        chosen = np.searchsorted(ends, shares, side="right").clip(max=len(ends) - 1)
        return cls(corners[chosen], cells[chosen], rng.dirichlet(np.ones(corners.shape[1]), count))

    def interpolated(self, at_mesh_points: NDArray[Any]) -> Floats:
        return np.asarray(np.einsum("rc,rc...->r...", self.weights, at_mesh_points[self.corners]))
