"""An audit judges what a surface lacks by its faces, and not by where its points happen to lie."""

import numpy as np
import pyvista

from tests.aero_data.cases import mesh_case, surface_config
from typedflow.aero import audit


def box(run, level=14):
    sides = np.array([2, 1, 0.7]) * np.random.default_rng(run).uniform(0.9, 1.1, 3)
    mesh = pyvista.Box(level=level, quads=False)
    mesh.points = mesh.points * sides
    return mesh


def kinds(root, odd):
    for run in range(12):
        mesh = odd if run == 5 else box(run)
        mesh.point_data["p"] = (1 + run / 20) * np.cos(mesh.points[:, 0] + 0.5)
        mesh_case(root, mesh, "wall.vtp", f"run_{run}")
    config = surface_config(root, "wall.vtp", {"pressure": 1}, pressure={"array": "p"})
    return [(each.case, each.kind) for each in audit(config).findings]


def test_a_closed_mesh_without_points_on_a_flat_side_lacks_nothing(tmp_path):
    mesh = box(5)
    # The points of the roof move to its rim, so that the surface stays the same.
    across = np.abs(mesh.points[:, :2] / mesh.points[:, :2].max(axis=0)).max(axis=1, keepdims=True)
    on_roof = mesh.points[:, 2:] == mesh.points[:, 2].max()
    mesh.points[:, :2] /= np.where(on_roof, across, 1)
    assert kinds(tmp_path, mesh) == []


def test_a_mesh_without_that_side_does(tmp_path):
    mesh = box(5)
    assert kinds(
        tmp_path, mesh.extract_cells(mesh.cell_normals[:, 2] < 0.5).extract_surface(algorithm=None)
    ) == [("run_5", "missing")]
