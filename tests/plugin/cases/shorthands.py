"""`computed`, `When`, sizes from arguments, factories of patches, and lists of mixed stages."""

from dataclasses import dataclass
from typing import Any, Literal, assert_type

from jaxtyping import Float
from torch import Tensor
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, Patch, Processor, When, computed, source
from typedflow.stages import DuplicateKeys, PointSampling, RenameKeys

from .library import (
    SURFACE,
    Center,
    Column,
    Flat,
    HasPosition,
    HasRadius,
    Image,
    Points,
    PressureLoss,
    Radius,
    RadiusOnly,
    Resize,
    Sample,
    Stub,
    flat_pressure,
    height,
    to_target,
)


@computed
def weighted(height: Column, surface_pressure: Column, scale: float = 1.0) -> Column:
    raise NotImplementedError


@computed("area")
def of_a_plane(surface_position: Flat) -> Column:
    raise NotImplementedError


def lifted(surface_position: Points) -> Column:
    raise NotImplementedError


def computed_key_is_missing() -> object:
    return source(Sample) >> weighted  # error: key, "height"


def computed_shape() -> object:
    return source(Sample) >> of_a_plane  # error: shape, of_a_plane needs


def computed_rows() -> object:
    return source(Sample) >> PointSampling(["surface_position"], 8) >> height >> weighted  # error: rows


def computed_replaces_a_key() -> object:
    return source(Sample) >> flat_pressure >> PressureLoss()  # error: shape


def computed_by_a_call() -> object:
    return source(Sample) >> computed(lifted) >> weighted  # error: key, "lifted"


def computed_twin() -> object:
    return source(Sample) >> computed("height")(lifted) >> weighted >> PressureLoss()


def computed_keys_are_inferred(sample: Sample) -> None:
    result = (source(Sample) >> height >> weighted)(sample)
    assert_type(result["weighted"], Tensor)
    assert_type(result["index"], int)


def stage_that_does_not_run() -> object:
    return source(Sample) >> When(False, RenameKeys({"presure": "p"}))  # error: key, When/RenameKeys


def stage_that_may_run() -> object:
    return source(Sample) >> When(lambda sample: True, of_a_plane)  # error: shape


def key_from_a_branch() -> object:
    return (source(Sample) >> When(lambda sample: True, Radius())).expect(HasRadius)  # error: key, may be missing


def key_from_a_branch_twin() -> object:
    return (source(Sample) >> When(True, Radius())).expect(HasRadius)


def chain_in_a_branch(flag: bool = True) -> object:
    return source(Sample) >> When(flag, PointSampling(SURFACE, 8) >> Radius()) >> PressureLoss()


class Classify(Stub, Processor[Float[Tensor, "3 64 64"], int]): ...


@dataclass
class Crop(Stub, Processor[Image, Float[Tensor, "3 {self.size} {self.size}"]]):
    size: int = 16


class Doubling(Stub, Processor[Image, Float[Tensor, "3 {self.size} {self.size}"]]):
    def __init__(self, size: int) -> None:
        self.size = 2 * size


class Twice(Resize):
    def __init__(self, size: int) -> None:
        super().__init__(2 * size)


def size_from_an_argument() -> object:
    return Resize(48) >> Classify()  # error: shape, "3 48 48"


def size_from_a_default() -> object:
    return Resize() >> Classify()  # error: shape, "3 32 32"


def size_from_a_field() -> object:
    return Crop() >> Classify()  # error: shape, "3 16 16"


def size_twin() -> object:
    return Resize(size=64) >> Classify(), Crop(64) >> Classify()


def size_is_worked_out() -> object:
    edited = Resize(32)
    edited.size = 64
    return Doubling(32) >> Classify(), Twice(32) >> Classify(), edited >> Classify()


def dataclass_in_a_graph() -> object:
    crop = Crop(64)
    return DAGPipeline({crop: Input(Image), Output("out"): crop})


class HasHeight(HasRadius):
    height: Column


def patches() -> Patch[HasPosition, HasHeight]:
    return Radius() >> height


def dropping() -> Patch[HasPosition, HasHeight, Literal["surface_position"]]:
    return height >> RadiusOnly()


def adds_too_little() -> Patch[HasPosition, HasHeight]:
    return Radius() >> Radius()  # static: typedflow-key, "height"


def drops_unsaid() -> Patch[HasPosition, HasHeight]:
    return height >> RadiusOnly()  # static: typedflow-key, dropped by


def patches_let_keys_pass() -> object:
    return source(Sample) >> patches() >> weighted >> PressureLoss()


def as_a_processor() -> Processor[HasPosition, HasPosition]:
    return Radius() >> height


def a_processor_does_not() -> object:
    return source(Sample) >> as_a_processor() >> PressureLoss()  # static: typedflow-key, as_a_processor(), whose declared output is HasPosition. To let other keys pass, declare it as Patch[


def stages_of_several_classes() -> object:
    steps = [Radius(), DuplicateKeys({"index": "copy"}), height]
    return MultiStagePipeline(steps, input_type=Sample)


def stages_of_several_classes_are_checked() -> object:
    steps = [
        to_target,
        height,
        weighted,  # error: key
    ]
    return MultiStagePipeline(steps, input_type=Sample)


def no_stages(unused: Any) -> None:
    When(True, Radius)  # static: typedflow-type, Make one
    MultiStagePipeline([Center])  # static: typedflow-type, Make one
    MultiStagePipeline([Radius(), "radius"])  # static: typedflow-type, neither a stage nor a callable
