"""Marks in run-time annotations, there and back, and the refusal to normalize twice."""

import pickle
from typing import Annotated, TypedDict, get_args

import pytest
import torch
from jaxtyping import Float32
from torch import Tensor

from tests.clouds import consumer
from typedflow import (
    Columns,
    DAGPipeline,
    Drawn,
    Input,
    MultiStagePipeline,
    Normalized,
    Output,
    RandomPartition,
    TypeMismatchException,
    Unit,
    When,
    Whole,
    debug,
    source,
    stage,
    verify,
)
from typedflow.stages import ConcatTensor, DropOutliers, MomentNormalization, PointSampling

Values = Float32[Tensor, "n 1"]
Pascals = Annotated[Values, Unit("Pa")]


class Measured(TypedDict):
    p: "Pascals"
    q: Annotated[Tensor, Unit()]
    r: Values


class Unmarked(TypedDict):
    p: Values


def normalize():
    return MomentNormalization("p", 0, 1)


def marks(record):
    return {key: get_args(hint)[1:] for key, hint in record.__annotations__.items()}


def test_the_marks_on_an_edge_come_back_as_annotations():
    chain = (
        source(Measured) >> PointSampling(["p", "r"], 4) >> ConcatTensor(["r", "p"], "x", 1) >> normalize()
    )
    drawn = Drawn("drawn_points")
    assert marks(chain.type_after("PointSampling")) == {
        "p": (Unit("Pa"), drawn),
        "q": (Unit(),),
        "r": (drawn,),
    }
    assert marks(chain.output_type)["p"] == (Normalized(), drawn)
    assert Columns("r", "p") in marks(pickle.loads(pickle.dumps(chain.output_type)))["x"]
    assert chain.expect(chain.output_type).unverified_edges().keys() <= {"expect"}
    with pytest.raises(TypeMismatchException, match="Normalized"):
        source(chain.output_type) >> consumer(p=Pascals)


def test_whole_rows_are_verified_only_where_the_types_tell():
    def total(axis="n"):
        return consumer(p=Annotated[Float32[Tensor, "n 1"], Whole(axis)])

    every_row = source(Measured) >> PointSampling(["p"], "all") >> total()
    assert not every_row.unverified_edges()
    filtered = source(Measured) >> DropOutliers("p", [], max_value=1) >> total()
    assert "has all rows of its point set" in str(filtered.unverified_edges())
    assert "names none of its axes" in str((source(Measured) >> total("m")).unverified_edges())


def test_stages_that_hand_an_item_on_keep_the_marks_that_they_do_not_mention():
    normalized = source(Measured) >> normalize()
    with pytest.raises(TypeMismatchException, match="Normalized"):
        normalized.expect(Unmarked) >> consumer(p=Pascals)
    split, needs = RandomPartition(Unmarked, ["all"], []), consumer(p=Pascals)
    with pytest.raises(TypeMismatchException, match="Normalized"):
        DAGPipeline(
            {normalized: Input(Measured), split: normalized, needs: split["all"], Output("out"): needs}
        )


def in_a_dag(first, second):
    return DAGPipeline({first: Input(Measured), second: first, Output("out"): second})


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: source(Measured) >> a >> b >> PointSampling(["p"], 4),
        lambda a, b: source(Measured) >> (a >> b),
        lambda a, b: source(Measured) >> (a >> b).named("both"),
        lambda a, b: source(Measured) >> a >> When(True, b),
        lambda a, b: source(Measured) >> When(True, a >> b),
        lambda a, b: MultiStagePipeline([a], batch_processors=[b], input_type=Measured),
        lambda a, b: MultiStagePipeline([a >> b], input_type=Measured),
        in_a_dag,
    ],
)
def test_normalizing_twice_is_refused_in_any_composite(build):
    build(normalize(), MomentNormalization("r", 0, 1, name="Other"))
    with pytest.raises(TypeMismatchException, match='"p" is normalized twice'):
        build(normalize(), normalize().named("Again"))


def test_debug_mode_lists_the_marks_that_it_cannot_check():
    @stage
    def scaled(record: Measured) -> Annotated[Values, Normalized()]:
        return record["r"] / 2

    record = dict.fromkeys("pqr", torch.ones(2, 1))
    for _ in "first", "remembered":
        with debug() as report:
            scaled(record)
        assert report.unverified == [
            'scaled, in its input: "p" cannot be checked: no value shows Unit("Pa")',
            'scaled, in its input: "q" cannot be checked: no value shows Unit()',
            "scaled, in its output: the value cannot be checked: no value shows Normalized()",
        ]
    with debug() as report:
        (source(Unmarked) >> normalize())(record)
    assert report.unverified == []


def test_verify_leaves_marks_to_the_types_of_the_edges():
    @stage
    def doubled(pressure: Pascals) -> Pascals:
        return 2 * pressure

    assert verify(source(Pascals) >> doubled).unverified == []
