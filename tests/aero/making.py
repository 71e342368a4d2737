"""Configs and samples whose rows can be traced."""

import importlib.util
import sys

import torch
import yaml

from typedflow.aero import AeroConfig
from typedflow.aero.schemas import generate

SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"design": 5},
    "domains": {
        "surface": {"output_dims": {"pressure": 1}, "feature_dim": {"surface_sdf": 1, "surface_normals": 3}},
        "volume": {"output_dims": {"velocity": 3}, "feature_dim": {"volume_sdf": 1, "volume_normals": 3}},
    },
}
POINTS = {"num_surface_points": 12, "num_volume_points": 20}
UPT = {**POINTS, "num_supernodes": 4, "num_surface_queries": 6, "num_volume_queries": 7}
AB_UPT = {
    "num_geometry_points": 16,
    "num_geometry_supernodes": 5,
    "num_surface_anchor_points": 8,
    "num_volume_anchor_points": 9,
}
MODES = {"points": POINTS, "upt": UPT, "ab-upt": AB_UPT}
STATISTICS = {
    "raw_pos_min": [-10],
    "raw_pos_max": [90],
    "surface_pressure_mean": [100],
    "surface_pressure_std": [50],
    "volume_velocity_logscale_mean": [1, 2, 3],
    "volume_velocity_logscale_std": [2, 2, 0],
    "volume_sdf_mean": [3],
    "volume_sdf_std": [2],
}
# Every value is its row's number plus the key's offset.
OFFSETS = {
    "surface_position": (0, 3),
    "surface_pressure": (100, 1),
    "surface_normals": (200, 3),
    "volume_position": (0, 3),
    "volume_velocity": (300, 3),
    "volume_sdf": (400, 1),
    "volume_normals": (500, 3),
}


def settings(counts, **more):
    return {"data_specs": SPECS, "seed": 0, **counts, **more}


def config_for(counts, **more):
    return AeroConfig.model_validate(settings(counts, **more))


def case(index=0, surface=30, volume=50):
    def numbered(key, offset, width):
        rows = surface if key.startswith("surface") else volume
        return (torch.arange(rows, dtype=torch.float32)[:, None] + offset).repeat(1, width)

    fields = {key: numbered(key, *layout) for key, layout in OFFSETS.items()}
    return {**fields, "design": torch.full((5,), float(index)), "index": index}


def generated(folder, values, monkeypatch, name="made_schemas"):
    """Write a config, generate its module and import that."""
    (folder / "config.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    generate(folder / "config.yaml", folder / f"{name}.py")
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module
