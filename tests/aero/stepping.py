"""A config with every kind of step, cases for it, and users' stages."""

from typing import Literal, TypedDict

import torch
from jaxtyping import Float
from torch import Tensor

from typedflow import Patch, Resamples, RowWise, SampleProcessor, Select
from typedflow.aero import AeroConfig, AeroMultistagePipeline

SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"u_inf": 1, "wind": 3},
    "global_output_dims": {"cd": 1},
    "kinds": {
        "surface_friction": "vector",
        "surface_normals": "vector",
        "volume_vorticity": "pseudovector",
        "wind": "vector",
    },
    "domains": {
        "surface": {
            "output_dims": {"pressure": 1, "friction": 3},
            "feature_dim": {"surface_normals": 3},
            "auxiliary_dims": {"surface_area": 1},
        },
        "volume": {"output_dims": {"vorticity": 3}},
    },
}
CP = {"stage": "Nondimensionalize", "items": ["surface_pressure"], "by": "u_inf", "power": 2, "factor": 0.5}
STEPS = {
    "transforms": [{"stage": "Center"}, CP],
    "augmentations": [
        {"stage": "RandomMirror", "axis": "y"},
        {"stage": "RandomRotation", "axis": "z", "degrees": 10},
    ],
}
POINTS = {"num_surface_points": 12, "num_volume_points": 20}
MODES = {
    "points": POINTS,
    "upt": {**POINTS, "num_supernodes": 4, "num_surface_queries": 6, "num_volume_queries": 7},
    "ab-upt": {
        "num_geometry_points": 16,
        "num_geometry_supernodes": 5,
        "num_surface_anchor_points": 8,
        "num_volume_anchor_points": 9,
    },
}
VARIANTS = {
    **MODES,
    "queries at the inputs": {**POINTS, "sample_query_points": False},
    "queries only": {"num_surface_queries": 3, "num_volume_queries": 3},
    "geometry beside volume anchors": {"num_geometry_points": 16, "num_volume_anchor_points": 9},
    "volume only": {"num_volume_points": 9},
    "all rows": {"num_surface_points": "all", "num_surface_queries": 5},
    "short": {"num_surface_points": 45, "num_surface_queries": 5, "when_short": "all"},
}
WIDTHS = {
    "surface_position": 3,
    "surface_pressure": 1,
    "surface_friction": 3,
    "surface_normals": 3,
    "surface_area": 1,
    "volume_position": 3,
    "volume_vorticity": 3,
}
OUTPUTS = ("surface_pressure", "surface_friction", "volume_vorticity", "cd")
STATISTICS = {
    "raw_pos_min": [-4, -2, -1],
    "raw_pos_max": [4, 2, 1],
    **{f"{key}_mean": [0.5] for key in (*OUTPUTS, "u_inf", "surface_normals", "surface_area")},
    **{f"{key}_std": [2] for key in (*OUTPUTS, "u_inf", "surface_normals", "surface_area")},
}
NORMALIZED = {"normalize": True, "dataset_statistics": STATISTICS}


def case(index=0, surface=30, volume=50):
    generator = torch.Generator().manual_seed(index)
    fields = {
        key: 1 + torch.rand(surface if key.startswith("surface") else volume, width, generator=generator)
        for key, width in WIDTHS.items()
    }
    once = {"u_inf": [10.0 + index], "wind": [1.0, 0.2, 0.1], "cd": [0.3 + index]}
    return {**fields, **{key: torch.tensor(value) for key, value in once.items()}, "index": index}


def without_targets(sample):
    return {key: value for key, value in sample.items() if key not in OUTPUTS}


def config_for(counts=POINTS, **more):
    settings = {"data_specs": SPECS, "seed": 0, "use_physics_features": True, **counts, **more}
    return AeroConfig.model_validate(settings, stages=OFFERED)


def pipeline_for(counts=POINTS, **more):
    return AeroMultistagePipeline(config_for(counts, **more))


def oracle(batch):
    return {key.removesuffix("_target"): value for key, value in batch.items() if key.endswith("_target")}


class Pressure(TypedDict):
    surface_pressure: Float[Tensor, "n 1"]


class PressureAndInflow(Pressure):
    u_inf: Float[Tensor, "1"]


class Position(TypedDict):
    surface_position: Float[Tensor, "n 3"]


class Area(TypedDict):
    surface_area: Float[Tensor, "n 1"]


class Surface(Position, Pressure, Area):
    surface_friction: Float[Tensor, "n 3"]
    surface_normals: Float[Tensor, "n 3"]


class OneWay(Patch[PressureAndInflow, Pressure]):
    def __init__(self, factor: float = 1.0):
        self.factor = factor

    def apply(self, sample):
        return {"surface_pressure": sample["surface_pressure"] / (self.factor * sample["u_inf"] ** 2)}


class ToCp(OneWay):
    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] * self.factor * record["u_inf"] ** 2}


class RowWiseCp(ToCp, RowWise):
    pass


class SortByX(Select[Position]):
    def rows(self, sample):
        return sample["surface_position"][:, 0].argsort()


class SortByHand(Patch[Surface, Surface], Resamples[Literal["n"]]):
    def apply(self, sample):
        order = sample["surface_position"][:, 0].argsort()
        return {key: sample[key][order] for key in Surface.__annotations__}


class AreaFromPosition(Patch[Position, Area], RowWise):
    def apply(self, sample):
        return {"surface_area": sample["surface_position"].norm(dim=1, keepdim=True)}


class AreaFromPressure(Patch[Pressure, Area]):
    def apply(self, sample):
        return {"surface_area": sample["surface_pressure"].abs()}


class Gauge(SampleProcessor):
    def __call__(self, sample):
        sample["surface_pressure"] -= 7
        return sample

    def inverse(self, key, value):
        return key, value.add_(7) if key == "surface_pressure" else value


class WholeCase(Patch[Position, Position]):
    """It changes nothing, but holds all steps before it to the whole case."""

    def apply(self, sample):
        return {"surface_position": sample["surface_position"]}


OFFERED = [OneWay, ToCp, RowWiseCp, SortByX, AreaFromPosition, AreaFromPressure, Gauge, WholeCase]
