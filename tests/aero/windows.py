"""Configs with `time`, and windows whose steps follow a rule that a model can know."""

from typing import TypedDict

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from typedflow import Patch, Select
from typedflow.aero import AeroConfig, AeroMultistagePipeline

SPECS = {
    "position_dim": 2,
    "conditioning_dims": {"speed": 1},
    "global_output_dims": {"lift": 1},
    "kinds": {"surface_u": "vector"},
    "domains": {"surface": {"output_dims": {"u": 2, "p": 1}}},
}
OUTPUTS = ("surface_u", "surface_p", "lift")
MODES = {
    "points": {"num_surface_points": 7},
    "all": {"num_surface_points": "all"},
    "queries": {"num_surface_points": 7, "num_supernodes": 3, "num_surface_queries": 5},
    "queries at the inputs": {"num_surface_points": 7, "sample_query_points": False},
    "anchors": {"num_geometry_points": 9, "num_geometry_supernodes": 3, "num_surface_anchor_points": 6},
}
MOMENTS = {
    "surface_u": ([1, -2], [2, 4]),
    "surface_u_logscale": ([0.5, 0.1], [0.5, 2]),
    "surface_u_delta": ([0.1, 0.2], [0.5, 0.25]),
    "surface_p": ([10], [5]),
    "surface_p_delta": ([-1], [0.1]),
    "lift": ([3], [3]),
    "lift_delta": ([0.5], [2]),
}
STATISTICS = {
    "raw_pos_min": 0,
    "raw_pos_max": 1000,
    **{f"{key}_mean": mean for key, (mean, _) in MOMENTS.items()},
    **{f"{key}_std": std for key, (_, std) in MOMENTS.items()},
}
NORMALIZED = {
    "normalize": True,
    "dataset_statistics": STATISTICS,
    "logscale": [],
    "unnormalized": ["surface_position"],
}
GROWTH = 1.1
Series = Float[Tensor, "n t 1"]


def config_for(mode="points", stages=(), time=(), **more):
    time = {"history": 2, "horizon": 3, **dict(time)}
    values = {"data_specs": SPECS, "seed": 0, "time": time, **MODES[mode], **more}
    return AeroConfig.model_validate(values, stages=stages)


def pipeline_for(*arguments, **keywords):
    return AeroMultistagePipeline(config_for(*arguments, **keywords))


def window(steps=5, index=0, rows=20):
    """Each step is `GROWTH` times the one before. A row's first coordinate is its number."""
    numbers, growth = torch.arange(float(rows))[:, None], GROWTH ** torch.arange(float(steps))[:, None]
    return {
        "surface_position": torch.cat([numbers, numbers.sin()], 1),
        "surface_u": torch.cat([numbers + 1, -2 - numbers / 2], 1)[:, None] * growth,
        "surface_p": (numbers + 10 + index)[:, None] * growth,
        "lift": 2 * growth,
        "speed": torch.tensor([2.0 + index]),
        "index": index,
    }


def rows_of(batch, key):
    return batch[key].reshape(-1, 2)[:, 0].round().long()


def scaled(values, stem):
    mean, std = map(torch.tensor, MOMENTS[stem])
    return (values - mean) / std


def unscaled(values, stem):
    mean, std = map(torch.tensor, MOMENTS[stem])
    return values * std + mean


def exact_model(config):
    """It knows the rule, and answers in the units of the config's targets."""
    time = config.time

    def model(batch):
        outputs = {}
        for key in OUTPUTS:
            present = batch.get(f"{key}_query_history", batch[f"{key}_history"])[..., -1:, :]
            present = unscaled(present, key) if config.normalize else present
            states = present * GROWTH ** torch.arange(time.horizon + 1.0)[:, None]
            is_delta = time.target == "delta"
            target = states.diff(dim=-2) if is_delta else states[..., 1:, :]
            outputs[key] = scaled(target, f"{key}_delta" if is_delta else key) if config.normalize else target
        return outputs

    return model


class Pressure(TypedDict):
    surface_p: Series


class Scaled(Pressure):
    peak: Float[Tensor, "1"]


class ByPeak(Patch[Pressure, Scaled]):
    def __init__(self, steps: int):
        self.steps = steps

    def apply(self, sample):
        peak = sample["surface_p"][:, : self.steps].max().reshape(1)
        return {"surface_p": sample["surface_p"] / peak, "peak": peak}

    def inverse(self, record):
        return {**record, "surface_p": record["surface_p"] * record["peak"]}


class Low(Select[Pressure]):
    def __init__(self, step: int):
        self.step = step

    def rows(self, sample) -> Bool[Tensor, "n"]:
        return sample["surface_p"][:, self.step, 0] < 20
