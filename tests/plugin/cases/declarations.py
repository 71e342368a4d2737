"""Stages and pipelines that are declared as something else than they are."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

from jaxtyping import Float, Float32
from torch import Tensor
from typedflow import Collator, Fork, Patch, Pipeline, Processor, Resamples, source
from typedflow.stages import PointSampling

from .library import (
    SURFACE,
    Center,
    Flat,
    Halves,
    HasPosition,
    HasRadius,
    Labels,
    Paired,
    Points,
    Project,
    flatten,
)

Flattener: TypeAlias = Processor[Points, Flat]


class OtherParameter(Processor[Points, Points]):
    def __call__(self, item: Flat) -> Points:  # static: typedflow-signature, the shape does not fit
        raise NotImplementedError


class OtherResult(Processor[Points, Points]):
    def __call__(self, item: Points) -> Labels:  # static: typedflow-signature, the dtype does not fit
        raise NotImplementedError


class OtherRows(Processor[Points, Points]):
    def __call__(self, item: Points) -> Float[Tensor, "m 3"]:  # static: typedflow-signature, rows
        raise NotImplementedError


class DeclaredRows(Processor[Points, Points], Resamples[Literal["n"]]):
    def __call__(self, item: Points) -> Float[Tensor, "m 3"]:
        raise NotImplementedError


class OtherNames(Processor[Points, Points]):
    def __call__(self, item: Float[Tensor, "m 3"]) -> Float32[Tensor, "m 3"]:
        raise NotImplementedError


class Vaguer(Processor[Points, Points]):
    def __call__(self, item: Tensor) -> Points:
        raise NotImplementedError


class OtherElements(Pipeline[Points, Points]):
    def transform(self, item: Points) -> list[Flat]:  # static: typedflow-signature
        raise NotImplementedError


class SameElements(Pipeline[Points, Flat]):
    def transform(self, item: Points) -> list[Flat]:
        raise NotImplementedError


class WideRadius(TypedDict):
    radius: Flat


class OtherKeys(Patch[HasPosition, HasRadius]):
    def apply(self, sample: HasPosition) -> WideRadius:  # static: typedflow-signature, "radius"
        raise NotImplementedError


class OtherSamples(Collator[Points, Tensor]):
    def __call__(self, samples: Sequence[Flat]) -> Tensor:  # static: typedflow-signature
        raise NotImplementedError


class SameSamples(Collator[Points, Float[Tensor, "batch n 3"]]):
    def __call__(self, samples: Sequence[Points]) -> Float[Tensor, "batch n 3"]:
        raise NotImplementedError


class SamePorts(Fork[Points, Halves]):
    def transform(self, item: Points) -> Halves:
        raise NotImplementedError


centered = Center() >> Center()
wrong: Processor[Points, Flat] = Center() >> Center()  # static: typedflow-shape
right: Processor[Points, Flat] = Center() >> Project()
wrong_by_name: Flattener = centered  # static: typedflow-shape
right_by_name: Flattener = flatten
wrong_input: Pipeline[Flat, Points] | None = Center()  # static: typedflow-shape, the declared input
sampled: Processor[Paired, Paired] = source(Paired) >> PointSampling(SURFACE, 8)
torn: Processor[Paired, Paired] = source(Paired) >> PointSampling(["surface_position"], 8)  # static: typedflow-rows


def returned(flag: bool) -> Processor[Points, Flat]:
    if flag:
        return centered  # static: typedflow-shape
    return centered >> Project()


def returned_from_a_call(flag: bool) -> Processor[Points, Points]:
    return returned(flag)  # static: typedflow-shape


class Factory:
    def __init__(self) -> None:
        self.stage: Flattener = Center()  # static: typedflow-shape

    def make(self) -> "Flattener":
        local: Flattener = Project()
        return local


async def awaited() -> Flattener:
    return Center()  # static: typedflow-shape
