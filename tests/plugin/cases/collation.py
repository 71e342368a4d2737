"""Mistakes that keep every shape: filtered rows, indices in a batch, and optional keys that nothing feeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np
from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn
from typedflow import (
    Collator,
    DAGPipeline,
    Indexes,
    Input,
    KeyStage,
    MultiStagePipeline,
    Output,
    Select,
    computed,
    source,
)
from typedflow.effects import Draws, OnTensors
from typedflow.stages import (
    ConcatSparseTensorCollator,
    DefaultCollator,
    DropKeys,
    DropOutliers,
    PadCollator,
    PointSampling,
    RenameKeys,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)
from typing_extensions import override

from .library import SURFACE, Arrays, HasPosition, Paired, Points, PressureLoss, Sample, samples

sampled = source(Sample) >> PointSampling(SURFACE, 8)
trimmed = sampled >> DropOutliers("surface_pressure", ["surface_position"], max_value=5)


def filtered_rows_are_stacked() -> object:
    return MultiStagePipeline([trimmed], [DefaultCollator(SURFACE)])  # error: rows, DropOutliers -> DefaultCollator


def filtered_rows_twins(single: bool = True) -> object:
    return (
        MultiStagePipeline([trimmed, PointSampling(SURFACE, 4)], [DefaultCollator(SURFACE)]),
        MultiStagePipeline([trimmed], [PadCollator(SURFACE)]),
        MultiStagePipeline([trimmed], [DefaultCollator(SURFACE, equal_rows=True)]),
        MultiStagePipeline([trimmed], [DefaultCollator(SURFACE, equal_rows=single)]),
    )


class Crop(Select[HasPosition]):
    def rows(self, sample: HasPosition) -> Bool[Tensor, "n"]:
        raise NotImplementedError


class Sort(Select[HasPosition]):
    def rows(self, sample: HasPosition) -> Int64[Tensor, "n"]:
        raise NotImplementedError


def masked_rows_are_stacked() -> object:
    return MultiStagePipeline([sampled, Crop(), Sort()], [DefaultCollator(SURFACE)])  # error: rows, Crop keeps


def sorted_rows_are_stacked() -> object:
    return MultiStagePipeline([sampled, Sort()], [DefaultCollator(SURFACE)])


class Mesh(Paired):
    faces: Annotated[Int64[Tensor, "f 3"], Indexes("n")]


def drawn_indices_without_offsets() -> object:
    return MultiStagePipeline(
        [sampled, SupernodeSampling("surface_position", 4)],
        [ConcatSparseTensorCollator(["surface_position", "supernode_idx"])],  # error: index, without offsets
    )


def declared_indices_without_offsets() -> object:
    return MultiStagePipeline(
        input_type=Mesh,
        collators=[
            ConcatSparseTensorCollator(["faces"]),  # error: index, SparseTensorOffsetCollator("faces", "surface_position")
            ConcatSparseTensorCollator(SURFACE),
        ],
    )


def indices_with_offsets() -> object:
    collators = [SparseTensorOffsetCollator("faces", "surface_position"), ConcatSparseTensorCollator(SURFACE)]
    return MultiStagePipeline([], collators, input_type=Mesh)


def a_stale_index_is_read() -> object:
    return (source(Mesh) >> PointSampling(SURFACE, 8)).expect(Mesh)  # error: index, DropKeys(["faces"])


def a_stale_index_is_not_read() -> object:
    thinned = source(Mesh) >> PointSampling(SURFACE, 8)
    return thinned >> PressureLoss(), MultiStagePipeline([thinned, DropKeys(["faces"])])


def a_stale_index_is_no_output(mesh: Mesh) -> None:
    thin = source(Mesh) >> PointSampling(SURFACE, 8)
    thin(mesh)  # static: typedflow-index
    thin.transform(mesh)  # static: typedflow-index
    (thin >> DropKeys(["faces"]))(mesh)
    (thin >> PressureLoss())(mesh)


class Attention(nn.Module):
    def forward(self, surface_position: Float[Tensor, "b n 3"], attention_mask: Tensor | None = None) -> Tensor:
        raise NotImplementedError


padded = MultiStagePipeline([], [PadCollator(["surface_position"])], input_type=Sample)


def an_unfed_parameter() -> object:
    whole = padded >> Attention()  # warning: unfed, RenameKeys({"mask": "attention_mask"})
    # It is said once.
    return source(Sequence[Sample]) >> whole


def an_unfed_parameter_twins() -> object:
    return (
        padded >> RenameKeys({"mask": "attention_mask"}) >> Attention(),
        padded >> DropKeys(["mask"]) >> Attention(),
    )


def an_unfed_parameter_in_a_graph() -> object:
    model = Attention()
    return DAGPipeline(
        {
            padded: Input(Sequence[Sample]),
            model: padded,  # warning: unfed
            Output("out"): model,
        }
    )


@computed
def load(surface_position: Points, surface_presure: Tensor | None = None) -> Points:
    raise NotImplementedError


def an_unfed_key_in_a_list() -> object:
    return MultiStagePipeline([load], input_type=Sample)  # warning: unfed, "surface_pressure" goes unused


class Masked(TypedDict):
    surface_position: Float[Tensor, "b n 3"]
    masks: NotRequired[Tensor]


def loss(batch: Masked) -> None: ...


def an_unfed_key_in_a_call() -> None:
    loss(padded(samples))  # static: typedflow-unfed


class Listed(Collator[Sample, Masked]):
    def __call__(self, samples: list[Sample]) -> Masked:
        raise NotImplementedError


class ListedAndIgnored(Collator[Sample, Masked]):
    def __call__(self, samples: list[Sample]) -> Masked:  # type: ignore[override]
        raise NotImplementedError


class ListedAndDecorated(Collator[Sample, Masked]):
    @override
    def __call__(
        self,
        samples: list[Sample],
    ) -> Masked:
        raise NotImplementedError


class ListedBare(Collator):  # type: ignore[type-arg]
    def __call__(self, samples: list[Sample]) -> Masked:
        raise NotImplementedError


def collators_of_lists() -> object:
    return source(Sequence[Sample]) >> Listed(), source(Sequence[Sample]) >> ListedBare()


class Scan(TypedDict):
    surface_position: Arrays


@dataclass
class Halve(KeyStage[Draws[Literal["items"], Literal["count"]]]):
    items: Sequence[str]
    count: int

    def __call__(self, sample: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class HalveTensors(Halve, OnTensors): ...


@computed
def height(surface_position: Arrays) -> Float[np.ndarray[Any, Any], "n"]:
    raise NotImplementedError


def a_key_stage_on_arrays() -> object:
    return source(Scan) >> (Halve(["surface_position"], 4) >> height)


def a_key_stage_leaves_arrays_as_they_are() -> object:
    return source(Scan) >> Halve(["surface_position"], 4) >> Sort()  # error: type, from_numpy


def a_key_stage_for_tensors_on_arrays() -> object:
    return source(Scan) >> HalveTensors(["surface_position"], 4)  # error: type, from_numpy


def a_computed_key_of_no_record() -> object:
    return source(Arrays) >> height  # error: type, height needs {"surface_position"}


def the_stage_at_fault_comes_first() -> object:
    unnamed = RenameKeys({"index": "case"}) >> RenameKeys({"case": "run"}) >> DropKeys(["wind"])
    return MultiStagePipeline([unnamed], input_type=Sample)  # error: key, -> DropKeys (in RenameKeys >> ... >> DropKeys)
