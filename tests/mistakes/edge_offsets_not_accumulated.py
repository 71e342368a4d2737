"""Each molecule's bonds are shifted by the size of the molecule before it rather than of all before it,
which is wrong from the third molecule on. After a report to DeepChem."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, TypedDict

import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor, nn

from typedflow import Collator, Indexes, MultiStagePipeline, source


class Molecule(TypedDict):
    atoms: Float32[Tensor, "n 5"]
    bonds: Annotated[Int64[Tensor, "2 e"], Indexes("n")]


class Joined(TypedDict):
    atoms: Float32[Tensor, "nodes 5"]
    bonds: Annotated[Int64[Tensor, "2 edges"], Indexes("nodes")]


class Join(Collator[Molecule, Joined]):
    def starts(self, sizes: list[int]) -> list[int]:
        return [0, *accumulate(sizes[:-1])]

    def __call__(self, samples: Sequence[Molecule]) -> Joined:
        starts = self.starts([len(sample["atoms"]) for sample in samples])
        bonds = [sample["bonds"] + start for sample, start in zip(samples, starts, strict=True)]
        return {"atoms": torch.cat([sample["atoms"] for sample in samples]), "bonds": torch.cat(bonds, dim=1)}


class JoinAfterPrevious(Join):
    def starts(self, sizes: list[int]) -> list[int]:
        return [0, *sizes[:-1]]


class GraphConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.other = nn.Linear(5, 8), nn.Linear(5, 8)

    def forward(self, atoms: Float[Tensor, "n 5"], bonds: Int64[Tensor, "2 e"]) -> Float[Tensor, "n 8"]:
        return self.own(atoms).index_add(0, bonds[1], self.other(atoms)[bonds[0]]).relu()


def wrong():
    return MultiStagePipeline([source(Molecule)], [JoinAfterPrevious()]) >> GraphConv()


def right():
    return MultiStagePipeline([source(Molecule)], [Join()]) >> GraphConv()
