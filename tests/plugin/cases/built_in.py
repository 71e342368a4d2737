"""The effects of the built-in stages and of Noether's forms of them, each mistake beside its twin."""

from typing import Annotated, TypedDict

from jaxtyping import Bool, Float, Float32, Int64
from torch import Tensor
from typedflow import Indexes, MultiStagePipeline, source, stage
from typedflow.compat import noether
from typedflow.stages import (
    KNearestNeighbors,
    MomentNormalization,
    PadCollator,
    PointSampling,
    RenameKeys,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)


class Case(TypedDict):
    wall_position: Float32[Tensor, "wall 3"]
    wall_area: Float32[Tensor, "wall 1"]
    air_position: Float32[Tensor, "air 3"]
    picture: Float32[Tensor, "3 h w"]


class Graph(TypedDict):
    wall_position: Float[Tensor, "n 3"]
    edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("n")]


class Padded(TypedDict):
    wall_area: Float[Tensor, "b n 1"]
    real: Bool[Tensor, "b n"]


@stage
def attend(batch: Padded) -> int:
    return 0


def edges() -> object:
    return (source(Case) >> KNearestNeighbors("wall_position", 4)).expect(Graph)


def edges_of_other_points() -> object:
    return (source(Case) >> KNearestNeighbors("air_position", 4)).expect(Graph)  # error: index, other rows


def edges_batched() -> object:
    joined = SparseTensorOffsetCollator("edge_index", "wall_position", dim=1)
    return MultiStagePipeline([KNearestNeighbors("wall_position", 4)], [joined], input_type=Case)


def edges_batched_as_rows() -> object:
    joined = SparseTensorOffsetCollator("edge_index", "wall_position")
    return MultiStagePipeline([KNearestNeighbors("wall_position", 4)], [joined], input_type=Case)  # error: shape, dim=1


def padded() -> object:
    return MultiStagePipeline([], [PadCollator(["wall_area"], "real")], [attend], Case)


def masked_by_other_rows() -> object:
    return MultiStagePipeline([], [PadCollator(["wall_area"]), PadCollator(["air_position"], "real")], [attend], Case)  # error: rows


def channels_first() -> object:
    return source(Case) >> MomentNormalization("picture", [0, 0, 0], 1, dim=-3)


def too_few_channels() -> object:
    return source(Case) >> MomentNormalization("picture", [0, 0], 1, dim=-3)  # error: shape, on axis -3


def weighted() -> object:
    return source(Case) >> PointSampling(["wall_position"], 8, weights="wall_area")


def weighted_by_other_rows() -> object:
    return source(Case) >> PointSampling(["air_position"], 8, weights="wall_area")  # error: rows, point sets


def supernodes_repeated() -> object:
    few = source(Case) >> PointSampling(["air_position"], 8)
    return few >> SupernodeSampling("air_position", 9, when_short="repeat")


def too_many_supernodes() -> object:
    few = source(Case) >> PointSampling(["air_position"], 8)
    return few >> SupernodeSampling("air_position", 9)  # error: rows, too few rows


def lenient_rename() -> object:
    return source(Case) >> noether.RenameKeysSampleProcessor({"absent": "x", "air_position": "wall_area"})


def strict_rename() -> object:
    return source(Case) >> RenameKeys({"absent": "x"})  # error: key, "absent" is missing


def read_after_a_lenient_rename() -> object:
    renamed = source(Case) >> noether.RenameKeysSampleProcessor({"air_position": "x"})
    return renamed >> noether.PointSamplingSampleProcessor(["air_position"], 8)  # error: key, renamed to "x"


def lenient_anchors() -> object:
    anchors = source(Case) >> noether.AnchorPointSamplingSampleProcessor(["air_position"], 8)
    return anchors >> noether.ConcatTensorSampleProcessor(["air_anchor_position"], "x")


def lenient_anchors_misspelt() -> object:
    anchors = source(Case) >> noether.AnchorPointSamplingSampleProcessor(["air_position"], 8)
    return anchors >> noether.ConcatTensorSampleProcessor(["air_anchors_position"], "x")  # error: key, Did you mean


def anchors_named_by_a_function() -> object:
    draw = noether.AnchorPointSamplingSampleProcessor(["air_position"], 8, to_prefix_and_postfix=lambda key: ("a", "b"))
    return source(Case) >> draw >> RenameKeys({"a_anchor_b": "x"})


def a_billion_is_every_row() -> object:
    few = source(Case) >> PointSampling(["air_position"], 8)
    return few >> noether.PointSamplingSampleProcessor(["air_position"], 1000000000)


def collators_first() -> object:
    return noether.MultiStagePipeline(
        [noether.DefaultCollator(["air_position"])],  # error: key, renamed to "x"
        [noether.RenameKeysSampleProcessor({"air_position": "x"})],
        input_type=Case,
    )


def optional_items_alone() -> object:
    batches = noether.MultiStagePipeline([noether.DefaultCollator(optional_items=["wall_area"])], input_type=Case)
    return batches >> noether.DuplicateKeysSampleProcessor({"air_position": "x"})  # error: key, "air_position" is missing


def optional_items_alone_twin() -> object:
    batches = noether.MultiStagePipeline([noether.DefaultCollator(optional_items=["wall_area"])], input_type=Case)
    return batches >> noether.DuplicateKeysSampleProcessor({"wall_area": "x"})


class Inheriting(noether.MultiStagePipeline):
    def __init__(self) -> None:
        super().__init__([noether.DefaultCollator(["absent"])], input_type=Case)  # static: typedflow-key
