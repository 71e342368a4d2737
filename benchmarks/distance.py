"""Signed distances to a body of 571,000 triangles, against VTK's."""

import time
from collections.abc import Callable

import numpy as np
import pyvista

from benchmarks.timing import in_turn, report
from typedflow.aero.data.geometry.surfaces import Surface

POINTS = 20_000


def body() -> pyvista.PolyData:
    """A box of an Ahmed body's proportions, with rounded edges."""
    mesh = pyvista.Sphere(radius=1, theta_resolution=535, phi_resolution=536)
    points = np.array(mesh.points, np.float64)
    mesh.points = points / np.linalg.norm(points, 8, axis=1, keepdims=True) * [0.522, 0.195, 0.144]
    return mesh


def timed(job: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    return seconds


def main() -> None:
    mesh = body()
    points = np.random.default_rng(0).uniform((-1, -0.5, -0.2), (1, 0.5, 0.6), (POINTS, 3))
    jobs = {
        "typedflow": timed(lambda: Surface(mesh).distances(points)),
        "VTK": timed(lambda: pyvista.PolyData(points).compute_implicit_distance(mesh)),
    }
    report(f"{POINTS:,} signed distances to {mesh.n_cells:,} triangles, set-up included", in_turn(jobs, 1))
