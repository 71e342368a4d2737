"""Pipelines of every form that a picture must show."""

from typing import TypedDict

from jaxtyping import Float, Float32
from torch import Tensor

from typedflow import DAGPipeline, Fork, Input, MultiStagePipeline, Output, Patch, Pipeline, Processor, source
from typedflow.stages import ConcatSparseTensorCollator, DefaultCollator, PointSampling, RenameKeys


class Sample(TypedDict):
    position: Float32[Tensor, "points 3"]
    pressure: Float32[Tensor, "points 1"]


class HasPosition(TypedDict):
    position: Float[Tensor, "n 3"]


class HasRadius(TypedDict):
    radius: Float32[Tensor, "n 1"]


class Radius(Patch[HasPosition, HasRadius]):
    def apply(self, sample):
        return {"radius": sample["position"].norm(dim=1, keepdim=True)}


class Words(Pipeline[str, str]):
    def transform(self, item):
        return item.split()


class Kinds(TypedDict):
    numbers: list[int]
    names: list[str]


class Sort(Fork[str, Kinds]):
    def transform(self, item):
        return {"numbers": [int(item)], "names": []} if item.isdigit() else {"numbers": [], "names": [item]}


class Pair(TypedDict):
    name: str
    number: int


class Label(Processor[Pair, str]):
    def __call__(self, item):
        return f"{item['name']}-{item['number']}"


def jitter(sample):
    return sample


def chain():
    return (
        source(Sample)
        >> PointSampling(("position", "pressure"), 64)
        >> Radius()
        >> RenameKeys({"pressure": "target"})
    ).named("prepare")


def batches():
    collators = [DefaultCollator(("target", "radius")), ConcatSparseTensorCollator(("position",), True)]
    return MultiStagePipeline([chain()], collators, [RenameKeys({"target": "y"})])


def untyped():
    return source(Sample) >> jitter >> Radius()


def dag():
    words, sort, label = Words(), Sort(), Label()
    return DAGPipeline(
        {
            words: Input(str),
            sort: words,
            label: {"name": sort["names"], "number": sort["numbers"]},
            Output("labels"): label,
            Output("counts"): sort["numbers"],
        },
        "labelling",
    )


def nested():
    inner, again = dag(), (Words() >> Sort()).named("again")
    return DAGPipeline(
        {inner: Input(str), again: inner["labels"], Output(): again, Output("counts"): inner["counts"]}
    )
