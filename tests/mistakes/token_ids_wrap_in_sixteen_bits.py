"""To halve a datastore, token ids are narrowed to sixteen bits along with the vectors, and rare words of
a large vocabulary turn negative. After a report to kNN-LM."""

from dataclasses import dataclass
from typing import TypedDict

import torch
from jaxtyping import Float16, Float32, Int, Int64
from torch import Tensor

from typedflow import MultiStagePipeline, Processor
from typedflow.stages import ConcatSparseTensorCollator


class Context(TypedDict):
    hidden: Float32[Tensor, "t 16"]
    next_token: Int64[Tensor, "t"]  # from a vocabulary of 260,000 words


class Entries(TypedDict):
    key: Float16[Tensor, "t 16"]
    value: Int[Tensor, "t"]


@dataclass
class Compact(Processor[Context, Entries]):
    id_dtype: torch.dtype

    def __call__(self, sample: Context) -> Entries:
        return {"key": sample["hidden"].half(), "value": sample["next_token"].to(self.id_dtype)}


def wrong():
    return MultiStagePipeline([Compact(torch.int16)], [ConcatSparseTensorCollator(["key", "value"])])


def right():
    return MultiStagePipeline([Compact(torch.int32)], [ConcatSparseTensorCollator(["key", "value"])])
