"""Records and stages that the other cases import, so that their types cross a module's border."""

from collections.abc import Sequence
from typing import Any, Final, Generic, Literal, TypedDict, TypeVar

import numpy as np
from jaxtyping import Float, Float32, Int64
from torch import Tensor
from typedflow import (
    Collator,
    DAGPipeline,
    Fork,
    Input,
    MultiStagePipeline,
    Output,
    Patch,
    Pipeline,
    Processor,
    RandomPartition,
    Resamples,
    SampleProcessor,
    source,
    stage,
)
from typedflow.stages import PointSampling, RenameKeys

T = TypeVar("T")

Points = Float[Tensor, "n 3"]
Flat = Float[Tensor, "n 2"]
Column = Float[Tensor, "n 1"]
Values = Float[Tensor, "n"]
Labels = Int64[Tensor, "n 3"]
Arrays = Float[np.ndarray[Any, Any], "n 3"]

SURFACE: Final = ("surface_position", "surface_pressure")
PRESSURE: Final = "surface_pressure"


class Sample(TypedDict):
    index: int
    surface_position: Float32[Tensor, "surface 3"]
    surface_pressure: Float32[Tensor, "surface 1"]
    volume_position: Float32[Tensor, "volume 3"]
    volume_velocity: Float32[Tensor, "volume 3"]


class HasPosition(TypedDict):
    surface_position: Points


class HasRadius(TypedDict):
    radius: Column


class Paired(HasPosition):
    surface_pressure: Column


class Mesh: ...


class Stub:
    """The cases build pipelines and never run them."""

    def __call__(self, item: Any, /) -> Any:
        raise NotImplementedError


class Streaming:
    def transform(self, item: Any, /) -> Any:
        raise NotImplementedError


class Radius(Patch[HasPosition, HasRadius]):
    def apply(self, sample: HasPosition) -> HasRadius:
        raise NotImplementedError


class RadiusOnly(Patch[HasPosition, HasRadius, Literal["surface_position"]]):
    def apply(self, sample: HasPosition) -> HasRadius:
        raise NotImplementedError


class Positions(Stub, Processor[Sample, HasPosition]): ...


class Thin(Stub, Processor[Paired, Paired], Resamples[Literal["n"]]): ...


class PressureLoss(Stub, Processor[Paired, float]): ...


class Center(Stub, Processor[Points, Points]): ...


class Project(Stub, Processor[Points, Flat]): ...


class Norm(Stub, Processor[Points, Values]): ...


class Area(Stub, Processor[Flat, float]): ...


class Mean(Stub, Processor[Column, float]): ...


class Load(Stub, Processor[str, Mesh | None]): ...


class Present(Streaming, Pipeline[Mesh | None, Mesh]): ...


class Vertices(Stub, Processor[Mesh, Points]): ...


class Same(Stub, Processor[T, T], Generic[T]): ...


class Halves(TypedDict):
    points: list[Points]
    flat: list[Flat]


class Both(TypedDict):
    points: Points
    flat: Flat


class Split(Streaming, Fork[Points, Halves]): ...


class Join(Stub, Processor[Both, float]): ...


class Counts(TypedDict):
    count: int


class Count(Stub, Collator[HasPosition, Counts]): ...


class Meshing(Streaming, Pipeline[Any, Any]):
    def __init__(self) -> None:
        Pipeline.__init__(self, Mesh, Points)


class Legacy(SampleProcessor):
    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        return sample


@stage
def flatten(points: Points) -> Flat:
    raise NotImplementedError


@stage
def first(items: Sequence[T]) -> T:
    return items[0]


to_target = RenameKeys(key_map={"surface_pressure": "target"})
positions_only = source(Sample) >> PointSampling(items=("surface_position",), num_points=8)
unsourced = Radius() >> RenameKeys(key_map={"radius": "r"})
collate = MultiStagePipeline([to_target], input_type=Sample)
partition = RandomPartition(Mesh, ["train", "eval"], [0.9])
_split = Split()
halves = DAGPipeline({_split: Input(Points), Output(): _split})
