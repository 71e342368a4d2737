"""Bond vectors in a crystal are plain differences of positions, so a bond across the periodic boundary
spans the whole cell. After a report to HydraGNN."""

from typing import Annotated, TypedDict

import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from typedflow import Indexes, Patch, computed, source


class Crystal(TypedDict):
    position: Float32[Tensor, "atoms 3"]
    cell: Float32[Tensor, "3 3"]
    edge_index: Annotated[Int64[Tensor, "2 bonds"], Indexes("atoms")]
    image: Int64[Tensor, "bonds 3"]  # the copy of the cell that holds the sender


class Bonds(TypedDict):
    bond: Float32[Tensor, "bonds 3"]


class BondsInOneCell(Patch[Crystal, Bonds]):
    def apply(self, sample: Crystal) -> Bonds:
        sender, receiver = sample["position"][sample["edge_index"]]
        return {"bond": sender - receiver}


class PeriodicBonds(Patch[Crystal, Bonds]):
    def apply(self, sample: Crystal) -> Bonds:
        sender, receiver = sample["position"][sample["edge_index"]]
        return {"bond": sender + sample["image"].float() @ sample["cell"] - receiver}


@computed
def radial_basis(bond: Float32[Tensor, "e 3"]) -> Float32[Tensor, "e 8"]:
    return torch.exp(-((bond.norm(dim=1, keepdim=True) - torch.linspace(0, 5, 8)) ** 2))


def wrong():
    return source(Crystal) >> BondsInOneCell() >> radial_basis


def right():
    return source(Crystal) >> PeriodicBonds() >> radial_basis
