"""Edges that cannot be verified. In this file alone, every one of them is marked."""

from typing import Annotated, Any, Final, Unpack

from jaxtyping import Float
from torch import Tensor, nn
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, Patch, Processor, Unit, source
from typedflow.stages import RenameKeys

from .library import (
    Area,
    Batch,
    Center,
    Column,
    HasPosition,
    HasRadius,
    KeywordNet,
    Legacy,
    Pascals,
    Points,
    PressureLoss,
    Radius,
    Resize,
    Sample,
    paired_batches,
    samples,
    unsourced,
)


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
        >> PressureLoss()
    )


def computed_argument(key: str = "index") -> object:
    return source(Sample) >> RenameKeys({key: "a"})  # static: typedflow-unverified, `key_map` of RenameKeys is not a literal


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


def operand_of_type_any_comes_first(legacy: Any) -> None:
    print(legacy >> Radius())  # static: typedflow-unverified, the stage before is Any


def run(pipeline: Processor[Points, Points]) -> None: ...


def run_all(pipelines: list[Processor[Points, Points]]) -> None: ...


def pipelines_as_arguments() -> None:
    run(Center() >> Center())
    run(Center() >> (lambda points: points))  # static: typedflow-unverified, lambda is untyped
    run_all([Center() for _ in range(2)])  # static: typedflow-unverified, not written out


def unit_name() -> str:
    return "Pa"


def unreadable_mark() -> object:
    return source(Annotated[Column, Unit(unit_name())]) >> Pascals()  # static: typedflow-unverified, mark Unit


def unmarked() -> object:
    return source(Column) >> Pascals()  # static: typedflow-unverified


def size_is_no_literal(size: int = 64) -> object:
    return Resize(size).expect(Float[Tensor, "3 64 64"])  # static: typedflow-unverified


class Bare(nn.Module):
    def forward(self, batch):  # type: ignore[no-untyped-def]
        return batch


def model_without_annotations() -> object:
    return paired_batches >> Bare()  # static: typedflow-unverified, Bare is untyped


def sized(batch: Float[Tensor, "4 8 3"]) -> None: ...


def call_that_may_fit() -> None:
    sized(paired_batches(samples)["surface_position"])  # static: typedflow-unverified, MultiStagePipeline -> sized


def given_a_source_by_its_declaration() -> Patch[HasPosition, HasRadius]:
    return Radius() >> Radius()


def still_in_doubt_with_a_declaration() -> Processor[HasPosition, HasPosition]:
    return Radius() >> RenameKeys({"radius": unit_name()})  # static: typedflow-unverified, declare it `Final`


def make() -> Any:
    return paired_batches


class Factory:
    def make(self) -> Any:
        return paired_batches


def result_of_type_any(model: KeywordNet, center: Center, factory: Factory) -> None:
    print(make() >> KeywordNet())  # static: typedflow-unverified, KeywordNet: not verified: the type of the stage before is Any
    print(make() >> model)  # static: typedflow-unverified, the stage before is Any
    print(make() >> KeywordNet().eval())  # static: typedflow-unverified, the stage before is Any
    print(make() >> make() >> model)  # static: typedflow-unverified, the stage before is Any
    print(factory.make() >> center)  # static: typedflow-unverified, the stage before is Any
    print(center >> make())  # static: typedflow-unverified, the next stage is Any
    print(make() >> 8)


def variable_of_type_any(model: KeywordNet, given: Any) -> Any:
    print(given >> KeywordNet())  # static: typedflow-unverified, the stage before is Any
    pipeline = make()
    print(pipeline >> 8)
    return pipeline >> model  # static: typedflow-unverified, the stage before is Any


class Wide(nn.Module):
    def __init__(self, depth: int = 1, width: int = 3) -> None:
        super().__init__()
        self.width = width

    def forward(self, surface_position: Float[Tensor, "b n {self.width}"]) -> Float[Tensor, "b {self.width}"]:
        raise NotImplementedError


WIDTH: Final = 3


def width_of_a_model() -> object:
    model = Wide(2, WIDTH).eval()
    return (paired_batches >> model).expect(Float[Tensor, "b 3"]), paired_batches >> Wide()


def other_width_of_a_model() -> object:
    return paired_batches >> Wide(width=4)  # error: shape, "b n 4"


def width_in_a_call() -> None:
    right, wrong = Wide(), Wide(1, 2)
    right(paired_batches(samples)["surface_position"])
    wrong(paired_batches(samples)["surface_position"])  # static: typedflow-shape


def width_is_no_literal(width: int = 3) -> object:
    return paired_batches >> Wide(width=width)  # static: typedflow-unverified, {self.width}


def width_is_edited() -> object:
    model = Wide(width=4)
    model.width = 3
    return paired_batches >> model  # static: typedflow-unverified, {self.width}


class ByDomain(nn.Module):
    def forward(self, surface_position: Tensor, anchors: dict[str, Tensor] | None = None, **_: object) -> tuple[Tensor, None]:
        raise NotImplementedError


class AnyKeywords(nn.Module):
    def forward(self, **kwargs: Any) -> Tensor:
        raise NotImplementedError


class DeclaredKeywords(nn.Module):
    def forward(self, **kwargs: Unpack[Batch]) -> Tensor:
        raise NotImplementedError


class AllOptional(nn.Module):
    def forward(self, where: Tensor | None = None) -> Tensor:
        raise NotImplementedError


class OnDict(nn.Module):
    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        raise NotImplementedError


def models_that_leave_their_keys_open() -> object:
    return (
        paired_batches >> ByDomain(),  # static: typedflow-unverified, the optional "anchors"
        paired_batches >> AnyKeywords(),  # static: typedflow-unverified, takes **kwargs
        paired_batches >> AllOptional(),  # static: typedflow-unverified, may get nothing
        paired_batches >> DeclaredKeywords(),
    )


def calls_of_such_models(anchors: dict[str, Tensor]) -> None:
    ByDomain()(**paired_batches(samples))  # static: typedflow-unverified, the optional "anchors"
    ByDomain()(**paired_batches(samples), anchors=anchors)
    AnyKeywords()(**paired_batches(samples))  # static: typedflow-unverified, takes **kwargs
    DeclaredKeywords()(**paired_batches(samples))
    OnDict()(paired_batches(samples))  # static: typedflow-unverified, does not say which keys
