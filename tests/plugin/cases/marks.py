"""Units, normalization and column order, and the many ways to write a mark."""

import typing
from enum import Enum
from signal import Signals
from typing import Annotated, Final, Literal, NotRequired, TypeAlias, TypedDict, assert_type
from typing import Annotated as Noted

import numpy as np
import typedflow
from jaxtyping import Float, Int64
from numpy.typing import NDArray
from torch import Tensor
from typedflow import (
    DAGPipeline,
    Indexes,
    Input,
    KeyStage,
    MultiStagePipeline,
    Normalized,
    Output,
    Processor,
    Unit,
    source,
    stage,
)
from typedflow.effects import Const, SetsUnit
from typedflow.stages import (
    ConcatTensor,
    MomentNormalization,
    PointSampling,
    RenameKeys,
    SparseTensorOffsetCollator,
)
from typing_extensions import TypeAliasType

from . import library
from .library import (
    PASCAL,
    Column,
    Drag,
    InPascal,
    Kinematic,
    Nodes,
    Pascals,
    Physical,
    Pressure,
    Sample,
    Scores,
    Stub,
    Unpack,
    normalized,
    packed_backwards,
)

normalize = MomentNormalization("pressure", [0.0], [1.0])


def normalized_twice() -> object:
    return source(Physical) >> normalize >> normalize  # error: normalized, "pressure" is normalized twice


def normalized_twice_twin() -> object:
    return source(Physical) >> normalize >> MomentNormalization("friction", [0.0], [1.0])


def normalized_twice_on_purpose() -> object:
    return source(Physical) >> normalize >> MomentNormalization("pressure", [0.0], [1.0], again=True)


def normalized_in_another_module() -> object:
    return normalized >> PointSampling(["pressure"], 8) >> normalize  # error: normalized


def normalized_again_as_a_batch() -> object:
    return MultiStagePipeline(
        [normalize],
        batch_processors=[MomentNormalization("pressure", [0.0], [1.0])],  # error: normalized
        input_type=Physical,
    )


def normalized_again_in_a_graph() -> object:
    again = normalize.named("again")
    return DAGPipeline(
        {
            normalize: Input(Physical),
            again: normalize,  # error: normalized
            Output("out"): again,
        }
    )


def told_once() -> object:
    twice = (source(Physical) >> normalize >> normalize).named("twice")  # error: normalized
    return source(Physical) >> twice


def normalized_into_a_drag() -> object:
    return normalized >> Drag()  # error: unit, the values are normalized


def kinematic_into_a_drag() -> object:
    return source(Kinematic) >> Pascals()  # error: unit, the unit does not fit


def drag_twin() -> object:
    return source(Physical) >> PointSampling(["pressure"], 8) >> Drag()


def mark_follows_a_rename() -> object:
    return source(Physical) >> RenameKeys({"position": "pressure", "pressure": "p"}) >> Drag()  # error: shape


def unpacked_in_another_order() -> object:
    return packed_backwards >> Unpack()  # error: columns, another order


def unpacked_twin() -> object:
    return source(Physical) >> ConcatTensor(["pressure", "friction"], "target", dim=1) >> Unpack()


class PerDensity(Stub, KeyStage[SetsUnit[Literal["item"], Const[Literal["m^2/s^2"]]]]):
    def __init__(self, item: str) -> None:
        self.item = item


def a_key_stage_sets_the_unit() -> object:
    return source(Physical) >> PerDensity("pressure") >> Drag()  # error: unit


def a_key_stage_sets_the_unit_twin() -> object:
    return source(Physical) >> PerDensity("friction") >> Drag()


KILO: Final = "kPa"
KILOPASCAL = Unit(KILO)
Explicit: TypeAlias = Annotated[Column, Unit("kPa")]
Quoted: TypeAlias = "Annotated[Column, Unit('kPa')]"
Named = TypeAliasType("Named", Annotated[Column, Unit("kPa")])
Bare = Annotated[Tensor, Unit("kPa")]
Functional = TypedDict("Functional", {"pressure": Annotated[Column, Unit("kPa")]})


class Spellings(TypedDict):
    plain: Annotated[Column, Unit("kPa")]
    across_lines: Annotated[
        Float[Tensor, "n 1"],
        "a comment",
        Unit(
            name="kPa",
        ),
    ]
    quoted: "Annotated[Float[Tensor, 'n 1'], Unit('kPa')]"
    qualified: typing.Annotated[Column, typedflow.Unit("kPa")]
    respelt: Noted[Column, Unit(KILO)]
    constant: Annotated[Column, KILOPASCAL]
    overruled: Annotated[Pressure, Unit("kPa")]
    größe: Annotated[Column, Unit("kPa")]


def plain() -> object:
    return source(Spellings) >> RenameKeys({"plain": "pressure"}) >> Drag()  # error: unit, kPa


def across_lines() -> object:
    return source(Spellings) >> RenameKeys({"across_lines": "pressure"}) >> Drag()  # error: unit, kPa


def quoted() -> object:
    return source(Spellings) >> RenameKeys({"quoted": "pressure"}) >> Drag()  # error: unit, kPa


def qualified() -> object:
    return source(Spellings) >> RenameKeys({"qualified": "pressure"}) >> Drag()  # error: unit, kPa


def respelt() -> object:
    return source(Spellings) >> RenameKeys({"respelt": "pressure"}) >> Drag()  # error: unit, kPa


def constant() -> object:
    return source(Spellings) >> RenameKeys({"constant": "pressure"}) >> Drag()  # error: unit, kPa


def overruled() -> object:
    return source(Spellings) >> RenameKeys({"overruled": "pressure"}) >> Drag()  # error: unit, kPa


def after_other_letters() -> object:
    return source(Spellings) >> RenameKeys({"größe": "pressure"}) >> Drag()  # error: unit, kPa


def explicit_alias() -> object:
    return source(Explicit) >> Pascals()  # error: unit


def named_alias() -> object:
    return source(Named) >> Pascals()  # error: unit


def bare_tensor() -> object:
    return source(Bare) >> Pascals()  # error: unit


def functional_record() -> object:
    return source(Functional) >> Drag()  # error: unit


@stage
def in_a_quoted_alias(path: str) -> Quoted:
    raise NotImplementedError


def quoted_alias() -> object:
    return in_a_quoted_alias >> Pascals()  # error: unit


def as_an_argument() -> object:
    return source(Annotated[Column, Normalized()]) >> Pascals()  # error: unit


def constant_of_another_module() -> object:
    return source(Scores).expect(Annotated[Column, library.PASCAL])  # error: unit


def constant_of_another_module_twin() -> object:
    return source(Annotated[Column, PASCAL]) >> Pascals()


def generic_alias() -> object:
    return source(Kinematic).expect(InPascal[Column])  # error: unit


def generic_alias_twin() -> object:
    return source(InPascal[Column]) >> Pascals()


class InBase(Stub, Processor[Annotated[NDArray[np.float32] | None, Unit("m")], float]): ...


def in_a_base_class() -> object:
    return source(Annotated[NDArray[np.float32], Unit("mm")]) >> InBase()  # error: unit


def in_a_base_class_twin() -> object:
    return source(Annotated[NDArray[np.float32], Unit("m")]) >> InBase()


class Perhaps(TypedDict):
    pressure: NotRequired[Annotated[Column, Normalized()]]


def on_an_optional_key() -> object:
    return source(Physical).expect(Perhaps)  # error: unit, not normalized


@stage
def two_in_one_string(path: str) -> "tuple[Annotated[Column, Unit('Pa')], Annotated[Column, Unit('kPa')]]":
    raise NotImplementedError


@stage
def two_in_one_column(
    pair: tuple[
        Annotated[Column, Unit("Pa")],
        Annotated[Column, Unit("kPa")],
    ],
) -> float:
    raise NotImplementedError


def each_keeps_its_own() -> object:
    return two_in_one_string.expect(tuple[Pressure, Pressure])  # error: unit, value[1]


def each_keeps_its_own_as_a_parameter() -> object:
    return source(tuple[Pressure, Pressure]) >> two_in_one_column  # error: unit, value[1]


def each_keeps_its_own_twin() -> object:
    return two_in_one_string >> two_in_one_column


class WithNodes(Sample):
    aliased: Nodes
    quoted: "Annotated[Int64[Tensor, 'k'], Indexes('surface')]"


def index_in_an_alias() -> object:
    collator = SparseTensorOffsetCollator("aliased", "volume_position")
    return MultiStagePipeline(collators=[collator], input_type=WithNodes)  # error: index


def index_in_a_string() -> object:
    collator = SparseTensorOffsetCollator("quoted", "volume_position")
    return MultiStagePipeline(collators=[collator], input_type=WithNodes)  # error: index


def index_twin() -> object:
    collators = [SparseTensorOffsetCollator("aliased", "surface_position"), SparseTensorOffsetCollator("quoted", "surface_position")]
    return MultiStagePipeline(collators=collators, input_type=WithNodes)


class Misdeclared(Processor[Pressure, Pressure]):
    def __call__(self, item: Pressure) -> Scores:  # static: typedflow-signature, normalized
        raise NotImplementedError


class Side(Enum):
    LEFT = 1


def literals_are_left_alone(side: Literal[Side.LEFT], signal: Literal[Signals.SIGINT]) -> None:
    assert_type(side, Literal[Side.LEFT])
