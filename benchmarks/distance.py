"""Signed distances to a body of 571,000 triangles, against VTK's."""

import numpy as np
import pyvista

from benchmarks.timing import report, time_of
from typedflow.data.geometry.cells import Floats
from typedflow.data.geometry.surfaces import Surface

# The number of points, and the corners of the box that they fill. The body is about 1 long.
FIELDS = {
    "around the body": (100_000, (-1, -0.5, -0.2), (1, 0.5, 0.6)),
    "in a wind tunnel": (20_000, (-4, -1, -0.2), (6, 1, 1.2)),
}


def body() -> pyvista.PolyData:
    """A box of an Ahmed body's proportions, with rounded edges."""
    mesh = pyvista.Sphere(radius=1, theta_resolution=535, phi_resolution=536)
    points = np.array(mesh.points, np.float64)
    mesh.points = points / np.linalg.norm(points, 8, axis=1, keepdims=True) * [0.522, 0.195, 0.144]
    return mesh


def compare(mesh: pyvista.PolyData, points: Floats, where: str) -> None:
    times = {
        "typedflow": time_of(lambda: Surface(mesh).distances(points), 1),
        "VTK": time_of(lambda: pyvista.PolyData(points).compute_implicit_distance(mesh), 1),
    }
    report(f"{len(points):,} signed distances {where}, {mesh.n_cells:,} triangles", times)


def main() -> None:
    mesh = body()
    for where, (count, low, high) in FIELDS.items():
        compare(mesh, np.random.default_rng(0).uniform(low, high, (count, 3)), where)
