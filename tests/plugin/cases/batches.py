"""The lists of MultiStagePipeline."""

from typing import Annotated, Any, NotRequired, TypedDict, assert_type

from jaxtyping import Float32, Int64
from torch import Tensor
from typedflow import Collator, Indexes, MultiStagePipeline
from typedflow.stages import (
    BatchRenameKeys,
    ConcatSparseTensorCollator,
    DefaultCollator,
    FieldDecoderCollator,
    PointSampling,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)

from .library import (
    SURFACE,
    Count,
    Legacy,
    Paired,
    Positions,
    PressureLoss,
    Radius,
    Sample,
    collate,
    to_target,
)


class Stacked(TypedDict):
    surface_position: Float32[Tensor, "batch 8 3"]
    index: Int64[Tensor, "batch"]
    weights: NotRequired[Tensor]


def batch_is_inferred(samples: list[Sample]) -> None:
    batch = MultiStagePipeline(
        sample_processors=[Radius(), SupernodeSampling("surface_position", 4)],
        collators=[
            ConcatSparseTensorCollator(["surface_position"], create_batch_idx=True),
            SparseTensorOffsetCollator("supernode_idx", "surface_position"),
            FieldDecoderCollator("volume_position", ["volume_velocity"]),
            DefaultCollator(["radius"]),
            Count(),
        ],
        batch_processors=[BatchRenameKeys({"radius": "r"})],
        input_type=Sample,
    )(samples)
    assert_type(batch["batch_idx"], Tensor)
    assert_type(batch["r"], Tensor)
    assert_type(batch["count"], int)
    assert_type(batch["unbatch_mask_volume_position"], Tensor | None)
    batch["surface_pressure"]  # static: typeddict-item, has no key


def batch_from_another_module(samples: list[Sample], others: list[Paired]) -> None:
    assert_type(collate(samples)["target"], Tensor)
    collate(samples)["surface_pressure"]  # static: typeddict-item, has no key
    collate(others)  # static: arg-type


def stack_adds_an_axis() -> object:
    return MultiStagePipeline(input_type=Sample) >> PressureLoss()  # error: shape, "batch surface 3"


def stack_adds_an_axis_twin() -> object:
    return MultiStagePipeline([PointSampling(SURFACE, 8)], input_type=Sample).expect(Stacked)


def stack_of_another_size() -> object:
    return MultiStagePipeline([PointSampling(SURFACE, 9)], input_type=Sample).expect(Stacked)  # error: shape


def input_is_the_first_stage_s() -> object:
    return MultiStagePipeline(
        preprocessors=[
            Positions(),
            Radius(),
            to_target,  # error: key, Radius -> RenameKeys
        ]
    )


def lists_in_variables() -> object:
    shared = [to_target]
    collators = [
        DefaultCollator(["surface_pressure"]),  # error: key, renamed to "target"
    ]
    return MultiStagePipeline([*shared, Radius()], collators, input_type=Sample)


def offset_by_other_rows() -> object:
    return MultiStagePipeline(
        [SupernodeSampling("surface_position", 4)],
        [SparseTensorOffsetCollator("supernode_idx", "volume_position")],  # error: index
        input_type=Sample,
    )


class WithNodes(Sample):
    nodes: Annotated[Int64[Tensor, "k"], Indexes("surface")]


def declared_index() -> object:
    collator = SparseTensorOffsetCollator("nodes", "volume_position")
    return MultiStagePipeline(collators=[collator], input_type=WithNodes)  # error: index


def declared_index_twin() -> object:
    collator = SparseTensorOffsetCollator("nodes", "surface_position")
    return MultiStagePipeline(collators=[collator], input_type=WithNodes)


def untyped_sample_stage_on_a_batch() -> object:
    return MultiStagePipeline(postprocessors=[Legacy()], input_type=Sample)  # error: order


class Mine(MultiStagePipeline[Sample, Any]):
    def __init__(self) -> None:
        super().__init__(
            sample_processors=[to_target, PressureLoss()],  # static: typedflow-key
            input_type=Sample,
        )


def declared_batch() -> Collator[Sample, Stacked]:
    return MultiStagePipeline([PointSampling(SURFACE, 8)], input_type=Sample)


def declared_batch_of_another_size() -> Collator[Sample, Stacked]:
    return MultiStagePipeline[Sample, Stacked]([PointSampling(SURFACE, 9)], input_type=Sample)  # static: typedflow-shape


def batch_is_a_dict(samples: list[Sample]) -> dict[str, Tensor]:
    batch = collate(samples)
    print({key: value.to("cpu") for key, value in batch.items()}, {**batch, "more": 1})
    loose: dict[str, Any] = batch
    loose["more"] = [loose[key] for key in loose]
    return batch


class Stacking(Collator): ...  # type: ignore[type-arg]


def bare_collator_stacks() -> object:
    return MultiStagePipeline([PointSampling(SURFACE, 9)], [Stacking()], input_type=Sample).expect(Stacked)  # error: shape


def bare_collator_stacks_twin() -> object:
    return MultiStagePipeline([PointSampling(SURFACE, 8)], [Stacking()], input_type=Sample).expect(Stacked)


class OnDicts(Collator):  # type: ignore[type-arg]
    def __call__(self, samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:  # type: ignore[override]
        raise NotImplementedError


def collator_of_plain_dicts_is_untyped() -> object:
    return MultiStagePipeline(collators=[OnDicts()], input_type=Sample)
