"""Records and stages that the other cases import, so that their types cross a module's border."""

from collections.abc import Sequence
from typing import Annotated, Any, Final, Generic, Literal, TypedDict, TypeVar

import numpy as np
from jaxtyping import Float, Float32, Int64
from torch import Tensor, nn
from typedflow import (
    Collator,
    Columns,
    DAGPipeline,
    Fork,
    Indexes,
    Input,
    MultiStagePipeline,
    Normalized,
    Output,
    Patch,
    Pipeline,
    Processor,
    RandomPartition,
    Resamples,
    SampleProcessor,
    Unit,
    computed,
    source,
    stage,
)
from typedflow.loader import Loader
from typedflow.stages import ConcatTensor, MomentNormalization, PointSampling, RenameKeys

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

PASCAL = Unit("Pa")
METRE: Final = "m"
Pressure = Annotated[Column, Unit("Pa")]
Kinematic = Annotated[Float[Tensor, "n 1"], Unit("m^2/s^2")]
Scores = Annotated[Column, Normalized()]
InPascal = Annotated[T, Unit("Pa")]
Nodes = Annotated[Int64[Tensor, "k"], Indexes("surface")]


class Physical(TypedDict):
    position: Annotated[Float32[Tensor, "n 3"], Unit(METRE)]
    pressure: Annotated[Float32[Tensor, "n 1"], PASCAL]
    friction: Annotated[Float32[Tensor, "n 3"], Unit("Pa")]


class HasPressure(TypedDict):
    pressure: Pressure


class Packed(TypedDict):
    target: Annotated[Float[Tensor, "n 4"], Columns("pressure", "friction")]


class MarkedSample(TypedDict):
    index: int
    speed: Float32[Tensor, "1"]
    surface_position: Annotated[Float32[Tensor, "surface 3"], Unit("m")]
    surface_pressure: Annotated[Float32[Tensor, "surface 1"], PASCAL]
    volume_position: Annotated[Float32[Tensor, "volume 3"], Unit("m")]
    volume_velocity: Annotated[Float32[Tensor, "volume 3"], Normalized()]


class InPascals(TypedDict):
    surface_pressure: Pressure


class Scored(TypedDict):
    surface_pressure: Scores


class PackedSurface(TypedDict):
    a: Annotated[Tensor, Columns("surface_position", "surface_pressure")]


class Drag(Stub, Processor[HasPressure, float]): ...


class Unpack(Stub, Processor[Packed, float]): ...


class Pascals(Stub, Processor[Pressure, float]): ...


normalized = source(Physical) >> MomentNormalization("pressure", [0.0], [1.0])
packed_backwards = source(Physical) >> ConcatTensor(["friction", "pressure"], "target", dim=1)


class Batch(TypedDict):
    surface_position: Float[Tensor, "batch n 3"]
    surface_pressure: Float[Tensor, "batch n 1"]


class RecordNet(nn.Module):
    def forward(self, batch: Batch) -> Float[Tensor, "batch n 1"]:
        raise NotImplementedError


class KeywordNet(nn.Module):
    def forward(
        self, surface_position: Float[Tensor, "batch n 3"], surface_pressure: Float[Tensor, "batch n 1"]
    ) -> Float[Tensor, "batch n 1"]:
        raise NotImplementedError


samples: list[Sample] = []
paired_batches = MultiStagePipeline([PointSampling(SURFACE, 8)], input_type=Sample)
torn_batches = MultiStagePipeline([PointSampling(["surface_position"], 8)], input_type=Sample)


def loader_of_batches() -> Loader[Batch]:
    return Loader(samples, paired_batches.expect(Batch))


@computed
def height(surface_position: Points) -> Column:
    raise NotImplementedError


@computed("surface_pressure")
def flat_pressure(surface_pressure: Column) -> Values:
    raise NotImplementedError


Image = Float[Tensor, "3 h w"]


class Resize(Stub, Processor[Image, Float[Tensor, "3 {self.size} {self.size}"]]):
    def __init__(self, size: int = 32) -> None:
        self.size = size
