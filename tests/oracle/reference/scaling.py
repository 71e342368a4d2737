"""Statistics, and the normalizing that follows from them."""

from dataclasses import dataclass

import numpy as np

from .fields import Case, describe
from .scenario import Scenario


def _signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values))


def measure(cases: list[Case], keys: list[str]) -> dict[str, np.ndarray]:
    """The entries of a statistics file."""
    positions = np.vstack([case[key] for case in cases for key in keys if describe(key).role == "position"])
    entries = {"raw_pos_min": positions.min(0), "raw_pos_max": positions.max(0)}
    for key in keys:
        if describe(key).role not in ("position", "auxiliary"):
            values = np.vstack([case[key] for case in cases])
            for name, scaled in (key, values), (f"{key}_logscale", _signed_log(values)):
                entries |= {f"{name}_mean": scaled.mean(0), f"{name}_std": scaled.std(0)}
    return entries


@dataclass
class Scaling:
    shift: np.ndarray | float = 0.0
    divisor: np.ndarray | float = 1.0
    is_logarithmic: bool = False

    def normalize(self, values: np.ndarray) -> np.ndarray:
        return ((_signed_log(values) if self.is_logarithmic else values) - self.shift) / self.divisor

    def denormalize(self, values: np.ndarray) -> np.ndarray:
        values = values * self.divisor + self.shift
        return np.sign(values) * np.expm1(np.abs(values)) if self.is_logarithmic else values


def choose_scaling(key: str, scenario: Scenario, statistics: dict[str, np.ndarray]) -> Scaling:
    options, role = scenario.options, describe(key).role
    if (
        not options.get("normalize")
        or role in ("auxiliary", "added")
        or key in options.get("unnormalized", [])
    ):
        return Scaling()
    if role == "position":
        low, high = statistics["raw_pos_min"], statistics["raw_pos_max"]
        extent = high - low if options.get("position_scaling") == "per_axis" else (high - low).max()
        return Scaling((low + high - extent) / 2, extent / 1000)
    if key == "surface_sdf":
        return choose_scaling("volume_sdf", scenario, statistics)
    is_logarithmic = key in options.get("logscale", [])
    name = f"{key}_logscale" if is_logarithmic else key
    mean, std = statistics[f"{name}_mean"], statistics[f"{name}_std"]
    if key in options.get("by_magnitude", []):
        return Scaling(divisor=np.sqrt((mean**2 + std**2).sum()))
    return Scaling(mean, np.where(std > 1e-12, std, 1), is_logarithmic)
