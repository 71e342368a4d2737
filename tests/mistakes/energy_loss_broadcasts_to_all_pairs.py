"""A flat readout is subtracted from a column of energies, so the loss compares every structure with every
label. After a report to the Open MatSci ML Toolkit."""

from typing import TypedDict

from jaxtyping import Bool, Float, Float32, Int64
from torch import Tensor, nn

from typedflow import MultiStagePipeline, source
from typedflow.stages import DefaultCollator, PadCollator


class Structure(TypedDict):
    element: Int64[Tensor, "atoms"]
    energy: Float32[Tensor, "1"]


class EnergyTask(nn.Module):
    def __init__(self):
        super().__init__()
        self.atom_energy = nn.Sequential(nn.Embedding(119, 8), nn.SiLU(), nn.Linear(8, 1))

    def error(self, readout: Tensor, energy: Tensor) -> Tensor:
        return readout.view_as(energy) - energy

    def forward(
        self,
        element: Int64[Tensor, "batch n"],
        real: Bool[Tensor, "batch n"],
        energy: Float[Tensor, "batch 1"],
    ) -> Float[Tensor, ""]:
        readout = (self.atom_energy(element).squeeze(-1) * real).sum(dim=1)
        return self.error(readout, energy).square().mean()


class BroadcastingEnergyTask(EnergyTask):
    def error(self, readout: Tensor, energy: Tensor) -> Tensor:
        return readout - energy


def batches():
    return MultiStagePipeline(
        [source(Structure)], [PadCollator(["element"], "real"), DefaultCollator(["energy"])]
    )


def wrong():
    return batches() >> BroadcastingEnergyTask()


def right():
    return batches() >> EnergyTask()
