"""Stages as a user would write them. reference/steps.py has a twin of each, under the same name."""

from typing import TypedDict

import torch
from jaxtyping import Float
from torch import Tensor

from typedflow import Patch, RowWise, SampleProcessor, Select, computed

Column = Float[Tensor, "n 1"]
Vectors = Float[Tensor, "n d"]
Number = Float[Tensor, "1"]


class Position(TypedDict):
    surface_position: Vectors


class Pressure(TypedDict):
    surface_pressure: Column


class Roughness(TypedDict):
    surface_roughness: Column


class Weight(TypedDict):
    surface_weight: Column


class Velocity(TypedDict):
    volume_velocity: Vectors


class Zone(TypedDict):
    volume_zone: Column


class Inflow(TypedDict):
    u_inf: Number


class Wind(TypedDict):
    wind: Float[Tensor, "d"]


class Drag(TypedDict):
    cd: Number


class PressureAndMean(Pressure):
    mean_pressure: Number


class PressureAndLength(Pressure):
    length: Number


class PressureAndPosition(Pressure, Position): ...


class RoughnessAndPosition(Roughness, Position): ...


class VelocityAndInflow(Velocity, Inflow): ...


class VelocityAndWind(Velocity, Wind): ...


class DragAndInflow(Drag, Inflow): ...


# Steps that change outputs.


class ShiftPressure(Patch[Pressure, Pressure], RowWise):
    def __init__(self, by: float) -> None:
        super().__init__()
        self.by = by

    def apply(self, sample):
        return {"surface_pressure": sample["surface_pressure"] + self.by}

    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] - self.by}


class UntypedHalvePressure(SampleProcessor):
    def __call__(self, sample):
        sample["surface_pressure"] /= 2
        return sample

    def inverse(self, key, value):
        return key, value * 2 if key == "surface_pressure" else value


class ClipPressure(Patch[Pressure, Pressure], RowWise):
    def apply(self, sample):
        return {"surface_pressure": sample["surface_pressure"].clamp(max=0.25)}


class UntypedDampVelocity(SampleProcessor):
    def __call__(self, sample):
        return {**sample, "volume_velocity": sample["volume_velocity"].tanh()}


class RemoveMeanPressure(Patch[Pressure, PressureAndMean]):
    def apply(self, sample):
        mean = sample["surface_pressure"].mean(0)
        return {"surface_pressure": sample["surface_pressure"] - mean, "mean_pressure": mean}

    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] + record["mean_pressure"]}


class PressurePerLength(Patch[PressureAndPosition, PressureAndLength]):
    def apply(self, sample):
        along = sample["surface_position"][:, :1]
        length = along.amax(0) - along.amin(0)
        return {"surface_pressure": sample["surface_pressure"] / length, "length": length}

    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] * record["length"]}


class AddHydrostatic(Patch[PressureAndPosition, Pressure], RowWise):
    def apply(self, sample):
        return {"surface_pressure": sample["surface_pressure"] + sample["surface_position"][:, 1:2]}

    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] - record["surface_position"][:, 1:2]}


def pressure_times_inflow(surface_pressure: Column, u_inf: Number) -> Column:
    return surface_pressure * u_inf


@computed("surface_pressure", inverse=pressure_times_inflow, row_wise=True)
def pressure_over_inflow(surface_pressure: Column, u_inf: Number) -> Column:
    return surface_pressure / u_inf


class Disturbance(Patch[VelocityAndInflow, Velocity], RowWise):
    def apply(self, sample):
        return {"volume_velocity": sample["volume_velocity"] - self._stream(sample)}

    def inverse(self, record):
        return {**record, "volume_velocity": record["volume_velocity"] + self._stream(record)}

    def _stream(self, record):
        return record["u_inf"] * torch.eye(record["volume_velocity"].shape[1])[0]


class RelativeToWind(Patch[VelocityAndWind, Velocity], RowWise):
    frame_free = True

    def apply(self, sample):
        return {"volume_velocity": sample["volume_velocity"] - sample["wind"]}

    def inverse(self, record):
        return {**record, "volume_velocity": record["volume_velocity"] + record["wind"]}


class DragOverInflow(Patch[DragAndInflow, Drag]):
    def apply(self, sample):
        return {"cd": sample["cd"] / sample["u_inf"]}

    def inverse(self, record):
        return {**record, "cd": record["cd"] * record["u_inf"]}


# Steps that change a model's inputs.


class StretchSurface(Patch[Position, Position], RowWise):
    def apply(self, sample):
        return {"surface_position": sample["surface_position"] * 1.5 + 0.25}

    def inverse(self, record):
        return {**record, "surface_position": (record["surface_position"] - 0.25) / 1.5}


class DoubleInflow(Patch[Inflow, Inflow], RowWise):
    def apply(self, sample):
        return {"u_inf": sample["u_inf"] * 2}

    def inverse(self, record):
        return {**record, "u_inf": record["u_inf"] / 2}


class RootOfInflow(Patch[Inflow, Inflow], RowWise):
    def apply(self, sample):
        return {"u_inf": sample["u_inf"].sqrt()}


class CalmWind(Patch[Wind, Wind], RowWise):
    def apply(self, sample):
        return {"wind": sample["wind"] / 2}


@computed
def surface_height(surface_position: Vectors) -> Column:
    return surface_position[:, 1:2] - surface_position[:, 1].min()


class TiltRoughness(Patch[RoughnessAndPosition, Roughness], RowWise):
    def apply(self, sample):
        return {"surface_roughness": sample["surface_roughness"] + sample["surface_position"][:, :1]}


class RoughnessBelowPeak(Patch[Roughness, Roughness]):
    def apply(self, sample):
        return {"surface_roughness": sample["surface_roughness"].max() - sample["surface_roughness"]}


class SquareWeights(Patch[Weight, Weight], RowWise):
    def apply(self, sample):
        return {"surface_weight": sample["surface_weight"].clamp(max=3) ** 2}


class UntypedRaiseDistance(SampleProcessor):
    def __call__(self, sample):
        sample["volume_sdf"] += 1
        return sample


# Steps that pick rows.


class SortSurface(Select[Position]):
    def rows(self, sample):
        return sample["surface_position"][:, 0].argsort()


class DropZone(Select[Zone]):
    def rows(self, sample):
        return sample["volume_zone"][:, 0] != 2


class KeepUpstream(Select[Position]):
    def rows(self, sample):
        along = sample["surface_position"][:, 0]
        return along.argsort()[: len(along) * 2 // 3]
