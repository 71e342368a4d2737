"""`>>`, `.expect`, and how stages get to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Generic, Literal, TypedDict, TypeVar, assert_type, reveal_type

from jaxtyping import Float, Float32
from torch import Tensor
from typedflow import KeyStage, Processor, source
from typedflow.schema.effects import Const, Drops, Needs
from typedflow.stages import (
    AnchorPointSampling,
    ConcatTensor,
    DefaultTensor,
    DropOutliers,
    DuplicateKeys,
    MomentNormalization,
    PointSampling,
    PositionNormalization,
    RenameKeys,
    ReplaceKey,
    SupernodeSampling,
)

from . import library
from .library import (
    PRESSURE,
    SURFACE,
    Area,
    Center,
    Flat,
    HasRadius,
    Load,
    Mean,
    Mesh,
    Paired,
    Points,
    PressureLoss,
    Project,
    Radius,
    Same,
    Sample,
    Split,
    Stub,
    Vertices,
    first,
    flatten,
    positions_only,
    to_target,
    unsourced,
)

KEY_MAP: Final = {PRESSURE: "target"}
A = TypeVar("A")
B = TypeVar("B")


def output_is_inferred(sample: Sample) -> None:
    out = (source(Sample) >> Radius() >> to_target)(sample)
    assert_type(out["radius"], Tensor)
    assert_type(out["target"], Tensor)
    assert_type(out["index"], int)
    out["raduis"]  # static: typeddict-item, Did you mean "radius"?


def declared_output_keeps_its_name(sample: Sample) -> None:
    reveal_type((source(Sample) >> Radius()).expect(HasRadius))  # static: reveal, cases.library.HasRadius
    assert_type((Load() >> Same())("path"), Mesh | None)


def key_stage_from_another_module() -> object:
    return source(Sample) >> to_target >> PressureLoss()  # error: key, renamed to "target"


def key_stage_as_a_module_attribute() -> object:
    return source(Sample) >> library.to_target >> PressureLoss()  # error: key


def point_sets_from_another_module() -> object:
    return positions_only >> PressureLoss()  # error: rows, drawn by PointSampling


def point_sets_from_another_module_twin() -> object:
    return positions_only >> Radius()


def sub_chain_keeps_its_effects() -> object:
    return (source(Sample) >> unsourced).expect(HasRadius)  # error: key, renamed to "r"


def sub_chain_keeps_its_effects_twin() -> object:
    return (source(Sample) >> unsourced).expect(Paired)


def sub_chain_meets_its_source() -> object:
    rest = RenameKeys({"surface_position": "a"}) >> RenameKeys({"presure": "b"})
    return source(Sample) >> rest  # error: key, RenameKeys -> RenameKeys_2


def named_sub_chain() -> object:
    rest = (Radius() >> RenameKeys({"raduis": "r"})).named("features")
    return source(Sample) >> rest  # error: key, features/RenameKeys


def final_arguments() -> object:
    return source(Sample) >> RenameKeys(KEY_MAP) >> MomentNormalization(PRESSURE, [0], [1])  # error: key


def variable_assigned_once() -> object:
    items = ["surface_position"]
    return source(Sample) >> PointSampling(items, 8) >> PressureLoss()  # error: rows


def straight_line_reassignment() -> object:
    chain = source(Sample)
    chain = chain >> Radius()
    chain = chain >> RenameKeys({"radius": "r"})
    return chain >> RenameKeys({"radius": "again"})  # error: key, renamed to "r"


def two_mistakes_are_both_found() -> object:
    return (
        source(Flat)
        >> Center()  # error: shape
        >> Center()
        >> Area()  # static: typedflow-shape
    )


def decorated_function() -> object:
    return flatten >> Center()  # error: shape, flatten -> Center


def decorated_function_twin() -> object:
    return flatten >> Area()


def generic_stages() -> object:
    return source(list[Points]) >> first >> Same() >> Area()  # error: shape


def generic_stages_twin() -> object:
    return source(list[Flat]) >> first >> Same() >> Area()


def filled_generic() -> object:
    return Same[Float[Tensor, "n 3"]]() >> Area()  # error: shape


def union_as_a_value() -> object:
    return source(Float[Tensor, "n 3"] | Float[Tensor, "n 2"]) >> Center()  # error: shape


def expected_shape() -> object:
    return Project().expect(Float[Tensor, "n 3"])  # error: shape


def expected_shape_twin() -> object:
    return Project().expect(Float[Tensor, "rows 2"]) >> Area()


def fork_in_the_middle() -> object:
    return Center() >> Split() >> Center()  # error: port, has named outputs


def port_of_a_chain() -> object:
    return (Center() >> Split())["flatt"]  # error: port, Did you mean "flat"?


def port_of_a_chain_twin() -> object:
    return (Center() >> Split())["flat"]


def class_for_a_stage(center: Center) -> object:
    return center >> Project  # static: typedflow-type, is a class


class Bare(Processor):  # type: ignore[type-arg]
    def __call__(self, points: Points) -> Flat:
        raise NotImplementedError


def types_from_the_method() -> object:
    return Bare() >> Center()  # error: shape


def local_class() -> object:
    class Local(Stub, Processor[Mesh, Flat]): ...

    return Local() >> Center()  # error: shape


@dataclass
class Forget(KeyStage[Drops[Literal["keys"]], Needs[Const[Literal["index"]]]]):
    keys: Sequence[str]

    def __call__(self, sample: Mapping[str, Any]) -> Any:
        raise NotImplementedError


def third_party_effect() -> object:
    return source(Sample) >> Forget([PRESSURE]) >> PressureLoss()  # error: key, dropped by Forget


def third_party_constant() -> object:
    return source(Paired) >> Forget([PRESSURE])  # error: key, "index"


def third_party_twin() -> object:
    return source(Sample) >> Forget(["volume_velocity"]) >> PressureLoss() >> Same()


class Features(TypedDict):
    features: Float32[Tensor, "n 5"]


def join_sums_widths() -> object:
    return (source(Sample) >> ConcatTensor(SURFACE, "features", dim=1)).expect(Features)  # error: shape, 4


def join_sums_widths_twin() -> object:
    return (
        source(Sample)
        >> DefaultTensor("sdf", 1, matching_item_key="surface_position")
        >> ConcatTensor((*SURFACE, "sdf"), "features", dim=-1)
    ).expect(Features)


def stale_index() -> object:
    return (
        source(Sample)
        >> SupernodeSampling("surface_position", 4)
        >> PointSampling(SURFACE, 8)  # error: index, goes stale
    )


def statistics_of_another_width() -> object:
    return source(Sample) >> MomentNormalization(PRESSURE, (0.0, -1.0, 0.0), (1, 1, 1))  # error: shape


def filter_without_its_pair() -> object:
    return source(Sample) >> DropOutliers(PRESSURE, max_value=1.0) >> PressureLoss()  # error: rows


def every_key_stage(sample: Sample) -> None:
    out = (
        source(Sample)
        >> DropOutliers(PRESSURE, {"surface_position"}, max_value=1.0)
        >> PositionNormalization({"surface_position"}, [0.0], [1.0])
        >> AnchorPointSampling(SURFACE, 4, keep_queries=True)
        >> SupernodeSampling("volume_position", 4, items_at_supernodes=["volume_velocity"])
        >> DuplicateKeys({"index": "case"})
        >> ReplaceKey("volume_velocity", ["u", "v"])
    )(sample)
    print(out["surface_anchor_pressure"], out["surface_query_position"], out["supernode_idx"], out["case"])
    print(out["supernode_volume_velocity"], out["u"], out["v"])
    out["volume_velocity"]  # static: typeddict-item, has no key


def then(before: Processor[A, B], after: Processor[B, float]) -> Processor[A, float]:
    return before >> after


def wrong_way_round(before: Processor[A, B], after: Processor[B, float]) -> object:
    return after >> before  # static: operator


class Each(Stub, Processor[list[A], list[B]], Generic[A, B]):
    def __init__(self, inner: Processor[A, B]) -> None: ...


def shapes_through_inference(points: Processor[str, list[Flat]]) -> None:
    _ = points >> Each(Center())  # static: typedflow-shape
    _ = points >> Each(Area())


def declared_parameter(load: Processor[Mesh, Points]) -> None:
    _ = load >> Area()  # static: typedflow-shape
    _ = load >> Project()


class Holder:
    def __init__(self) -> None:
        self.vertices = Vertices() >> Project()

    def extended(self) -> None:
        _ = self.vertices >> Mean()  # static: typedflow-shape
        _ = self.vertices >> Area()


def a_union_wipes_no_stage(flag: bool = True) -> object:
    print(to_target if flag else RenameKeys({"index": "a"}), RenameKeys({"index": "a"}) if flag else to_target)
    return source(Sample) >> to_target >> PressureLoss()  # error: key


def united_sets() -> object:
    items = {"surface_position"} | {"volume_velocity"}
    return source(Sample) >> PointSampling(sorted(items), 8)  # error: rows


def united_sets_twin() -> object:
    items = {"surface_position"} | {"surface_pressure"}
    return source(Sample) >> PointSampling(sorted(items), 8) >> PressureLoss()
