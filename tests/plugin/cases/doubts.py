"""Edges that cannot be verified. In this file alone, every one of them is marked."""

from typing import Any

from jaxtyping import Float
from torch import Tensor
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, source
from typedflow.stages import RenameKeys

from .library import Area, Center, Legacy, Points, PressureLoss, Radius, Sample, unsourced


def verified() -> object:
    return source(Sample) >> Radius() >> unsourced >> PressureLoss()


def bare_tensor() -> object:
    return source(Tensor) >> Center()  # static: typedflow-unverified, source -> Center


def named_axis_into_a_size() -> object:
    return source(Float[Tensor, "n d"]) >> Area()  # static: typedflow-unverified


def untyped_stage() -> object:
    return (
        source(Sample)
        >> Legacy()  # static: typedflow-unverified, Legacy is untyped
        >> PressureLoss()  # static: typedflow-unverified, nothing declares the key
    )


def computed_argument(key: str = "index") -> object:
    return source(Sample) >> RenameKeys({key: "a"})  # static: typedflow-unverified, not literals


def never_given_a_source() -> object:
    return Radius() >> RenameKeys({"index": "a"})  # static: typedflow-unverified


def given_a_source_later() -> object:
    rest = Radius() >> RenameKeys({"index": "a"}) >> PressureLoss()
    return source(Sample) >> rest


def given_a_source_by_a_list() -> object:
    rest = Radius() >> RenameKeys({"index": "a"})
    return MultiStagePipeline([rest], input_type=Sample)


def still_in_doubt_with_a_source() -> object:
    rest = Radius() >> Legacy()
    return source(Sample) >> rest  # static: typedflow-unverified, Legacy is untyped


def computed_list(stages: tuple[Any, ...] = ()) -> object:
    return MultiStagePipeline(
        input_type=Sample,
        batch_processors=stages,  # static: typedflow-unverified, a computed list
    )


def edge_of_a_graph() -> object:
    center = Center()
    return DAGPipeline(
        {
            center: Input(Tensor),  # static: typedflow-unverified
            Output("out"): center,
        }
    )


def computed_graph() -> object:
    return DAGPipeline({Output(name): Input(Points) for name in "ab"})  # static: typedflow-unverified


def a_mistake_is_no_doubt() -> object:
    return source(Sample) >> RenameKeys({"none": "a"}) >> PressureLoss()  # error: key


def operand_of_type_any(legacy: Any = dict) -> object:
    return source(Sample) >> legacy >> Radius()  # static: typedflow-unverified, no later edge is checked
