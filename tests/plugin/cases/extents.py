"""Stages that need whole rows, each mistake beside its twin."""

from typing import Annotated, Literal, TypedDict

from jaxtyping import Bool, Float, Int64
from torch import Tensor
from typedflow import Drawn, MultiStagePipeline, Processor, Resamples, Select, When, Whole, source
from typedflow.stages import AnchorPointSampling, DefaultCollator, PointSampling, RenameKeys

from .library import SURFACE, HasPosition, Paired, Sample, Stub


class Wall(TypedDict):
    surface_pressure: Annotated[Float[Tensor, "*batch n 1"], Whole("n")]


class Scaled(TypedDict):
    surface_pressure: Annotated[Float[Tensor, "n 1"], Whole("n")]


class Some(TypedDict):
    surface_pressure: Annotated[Float[Tensor, "some=64 1"], Drawn("some")]


class Total(Stub, Processor[Wall, float]): ...


class Keep(Stub, Processor[Paired, Paired]): ...


class Thin(Stub, Processor[Paired, Paired], Resamples[Literal["n"]]): ...


class Rescale(Stub, Processor[Paired, Scaled]): ...


class Front(Select[HasPosition]):
    def rows(self, sample: HasPosition) -> Bool[Tensor, "n"]:
        raise NotImplementedError


class Sort(Select[HasPosition]):
    def rows(self, sample: HasPosition) -> Int64[Tensor, "n"]:
        raise NotImplementedError


draw = PointSampling(SURFACE, 64)


def drawn() -> object:
    return source(Sample) >> draw >> Total()  # error: rows, the rows are drawn, not whole


def drawn_twin() -> object:
    return source(Sample) >> Total()


def every_row_twin() -> object:
    return source(Sample) >> PointSampling(SURFACE, "all") >> Sort() >> Total()


def another_domain_twin() -> object:
    return source(Sample) >> PointSampling(["volume_position"], 64) >> Total()


def up_to() -> object:
    return source(Sample) >> PointSampling(SURFACE, 64, when_short="all") >> Total()  # error: rows, drawn


def all_of_a_draw() -> object:
    return source(Sample) >> draw >> PointSampling(SURFACE, "all") >> Total()  # error: rows, drawn


def through_stages() -> object:
    return source(Sample) >> draw >> Front() >> Sort() >> Keep() >> Thin() >> Total()  # error: rows, drawn


def through_stages_twin() -> object:
    return source(Sample) >> Front() >> Sort() >> Keep() >> Thin() >> Total()


def rescaled_twin() -> object:
    return source(Sample) >> draw >> Rescale() >> Total()


def declared() -> object:
    return source(Some) >> Total()  # error: rows, drawn


def sometimes() -> object:
    return source(Sample) >> When(lambda _: True, draw) >> Total()  # error: rows, drawn


def beside_anchors() -> object:
    anchors = AnchorPointSampling(SURFACE, 8, keep_queries=True)
    queries = RenameKeys({"surface_pressure": "whole", "surface_query_pressure": "surface_pressure"})
    return source(Sample) >> anchors >> queries >> Total()  # error: rows, drawn


def beside_anchors_twin() -> object:
    return source(Sample) >> AnchorPointSampling(SURFACE, 8, keep_queries=True) >> Total()


def stacked() -> object:
    batches = MultiStagePipeline([draw], [DefaultCollator(SURFACE)], input_type=Sample)
    return batches >> Total()  # error: rows, drawn


def stacked_twin() -> object:
    return MultiStagePipeline([], [DefaultCollator(SURFACE)], input_type=Sample) >> Total()


def total(pressure: Annotated[Float[Tensor, "*batch n 1"], Whole("n")]) -> None: ...


def total_of(wall: Wall) -> None: ...


def results(sample: Sample, some: Some) -> None:
    chain = source(Sample) >> draw
    total(chain(sample)["surface_pressure"])  # static: typedflow-rows, the rows are drawn
    batches = MultiStagePipeline([draw], [DefaultCollator(SURFACE)], input_type=Sample)
    total(batches.inverse(batches([sample]))["surface_pressure"])  # static: typedflow-rows, inverse -> total
    total(some["surface_pressure"])  # static: typedflow-rows, Some -> total
    total_of(some)  # static: typedflow-rows, Some -> total_of


def results_twin(sample: Sample) -> None:
    chain, whole = source(Sample) >> draw, source(Sample) >> PointSampling(SURFACE, "all")
    total(sample["surface_pressure"])
    total(whole(sample)["surface_pressure"])
    batches = MultiStagePipeline([], [DefaultCollator(SURFACE)], input_type=Sample)
    total(batches.inverse(batches([sample]))["surface_pressure"])
    replaced = chain(sample)
    if len(sample) > 1:
        replaced = whole(sample)
    total(replaced["surface_pressure"])
