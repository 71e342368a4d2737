"""A small project of ellipsoids on the ground, with meshes, a table of speeds and derived fields."""

import numpy as np
import pyvista
import torch
import yaml

from typedflow.aero import AeroConfig, AeroMultistagePipeline, measure

SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"u_inf": 1},
    "kinds": {"volume_velocity": "vector"},
    "domains": {
        "surface": {
            "output_dims": {"pressure": 1},
            "feature_dim": {"surface_normals": 3, "surface_area": 1},
        },
        "volume": {"output_dims": {"velocity": 3}, "feature_dim": {"volume_sdf": 1, "volume_normals": 3}},
    },
}
FIELDS = {
    "surface_position": {"file": "skin.vtp"},
    "surface_pressure": {"file": "skin.vtp", "array": "p"},
    "surface_normals": {"file": "skin.vtp", "derive": "normals"},
    "surface_area": {"file": "skin.vtp", "derive": "area"},
    "volume_position": {"file": "air.vtu"},
    "volume_velocity": {"file": "air.vtu", "array": "U"},
    "volume_sdf": {"file": "skin.vtp", "derive": "sdf"},
    "volume_normals": {"file": "skin.vtp", "derive": "normals"},
    "u_inf": {"table": "speeds.csv", "key": "run", "array": "speed"},
}
CP = {"stage": "Nondimensionalize", "items": ["surface_pressure"], "by": "u_inf", "power": 2, "factor": 0.5}
RUNS = range(1, 7)
# Statistics by the stages and the files that they come from, which most tests share.
_MEASURED = {}


def body(run=3, resolution=10):
    """About 4 long, 2 wide and 1 high."""
    mesh = pyvista.Sphere(radius=0.5, theta_resolution=resolution, phi_resolution=resolution)
    mesh.clear_data()
    mesh.points = (mesh.points + np.array([0, 0, 0.6])) * [3.8 + 0.1 * run, 2.3 - 0.1 * run, 1]
    return mesh


def air():
    return pyvista.ImageData(dimensions=(7, 6, 5), spacing=(3, 2, 1.5), origin=(-7, -5, 0))


def write_cases(folder, at="point", placed=lambda mesh: mesh):
    for run in RUNS:
        skin, volume = placed(body(run)), placed(air().cast_to_unstructured_grid())
        rows = skin.points if at == "point" else skin.cell_centers().points
        (skin.point_data if at == "point" else skin.cell_data)["p"] = np.sin(rows[:, 0]) * run
        volume.point_data["U"] = np.cos(volume.points) * run
        (folder / f"data/car_{run}").mkdir(parents=True)
        skin.save(folder / f"data/car_{run}/skin.vtp")
        volume.save(folder / f"data/car_{run}/air.vtu")
        skin.save(folder / f"data/car_{run}/cad.ply")
    (folder / "speeds.csv").write_text("run,speed\n" + "".join(f"{run},{18 + 2 * run}\n" for run in RUNS))


def config_in(folder, stages=(), fields=None, dataset=None, measured=True, **settings):
    section = {"root": "data", "splits": {"test": ["car_3"]}, "fields": FIELDS | (fields or {})}
    values = {
        "data_specs": SPECS,
        "transforms": [CP],
        "dataset_statistics": "moments.yaml",
        "normalize": True,
        "use_physics_features": True,
        "num_surface_points": 48,
        "num_surface_queries": 16,
        "num_volume_queries": 16,
        "dataset": section | (dataset or {}),
        **settings,
    }
    (file := folder / "project.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    if measured:
        (moments := folder / "moments.yaml").unlink(missing_ok=True)
        inputs = *stages, *(hash(each.read_bytes()) for each in sorted(folder.rglob("*")) if each.is_file())
        if inputs not in _MEASURED:
            _MEASURED[inputs] = measure(AeroConfig.load(file, stages)).statistics
        _MEASURED[inputs].save(moments)
    return AeroConfig.load(file, stages)


def pipeline_in(folder, **settings):
    return AeroMultistagePipeline(config_in(folder, **settings))


def model(batch):
    """Every input has a part in every output."""
    seen = batch["surface_position"].mean() / 500 + batch["surface_features"].mean() + batch["u_inf"].sum()
    surface, volume = (
        torch.cat([batch[f"{domain}_query_position"] / 500, batch[f"{domain}_query_features"]], dim=-1)
        for domain in ("surface", "volume")
    )
    weights = torch.linspace(0.1, 1, 7)
    return {
        "surface_pressure": seen + surface @ weights[:, None],
        "volume_velocity": seen + volume[..., :3] * (volume @ weights[:, None]),
    }
