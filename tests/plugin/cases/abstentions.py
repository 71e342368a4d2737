"""Right programs that the plugin cannot follow. None of them may get an error."""

from collections.abc import Callable
from typing import Any, NamedTuple, NewType, Protocol, TypedDict, assert_type

from typedflow import (
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    Pipeline,
    Processor,
    RandomPartition,
    source,
)
from typedflow.stages import DefaultCollator, DuplicateKeys, PointSampling, RenameKeys

from .library import (
    SURFACE,
    Area,
    Center,
    Legacy,
    Mesh,
    Points,
    PressureLoss,
    Project,
    Radius,
    Same,
    Sample,
    Stub,
    to_target,
)


def chosen_by_an_expression(flag: bool = False) -> object:
    rename = RenameKeys({"index": "a"}) if flag else RenameKeys({"index": "b"})
    return source(Sample) >> rename >> RenameKeys({"b": "c"})


def chosen_by_a_statement(flag: bool = False) -> object:
    if flag:
        rename = RenameKeys({"index": "a"})
    else:
        rename = RenameKeys({"index": "b"})
    return source(Sample) >> rename >> RenameKeys({"b": "c"})


def chosen_among_classes(flag: bool = False) -> object:
    return source(Sample) >> (Radius() if flag else DuplicateKeys({"index": "b"})) >> RenameKeys({"b": "c"})


def chosen_from_a_list() -> object:
    stages = [to_target, RenameKeys({"index": "b"})]
    return source(Sample) >> stages[1] >> PressureLoss()


def chain_chosen_from_a_list() -> object:
    chains = [Center() >> Center(), Center() >> Project()]
    return chains[1] >> Area()


def grown_in_a_loop() -> object:
    chain = source(Sample)
    for key in ("a", "b"):
        chain = chain >> DuplicateKeys({"index": key})
    chain >>= RenameKeys({"a": "c"})
    return chain >> RenameKeys({"b": "d"})


def grown_in_a_branch(flag: bool = True) -> object:
    chain = Center() >> Center()
    if flag:
        chain = chain >> Project()
    return chain >> Area()


def parameter_is_reassigned(chain: Processor[Points, Points]) -> object:
    chain = chain >> Same()
    return chain >> Center()


def list_of_chains_grows() -> object:
    chains = [source(Sample) >> Radius()]
    chains.append(source(Sample) >> to_target)
    return chains


def items_grow() -> object:
    items = ["surface_position"]
    items.append("surface_pressure")
    return source(Sample) >> PointSampling(items, 8) >> PressureLoss()


def unpacked_arguments() -> object:
    arguments: dict[str, Any] = {"items": SURFACE, "num_points": 8}
    return source(Sample) >> PointSampling(**arguments) >> PressureLoss()


class Prefixed(RenameKeys):
    def __init__(self, key_map: dict[str, str]) -> None:
        super().__init__({f"surface_{key}": new for key, new in key_map.items()})


def subclass_changes_the_arguments() -> object:
    return source(Sample) >> Prefixed({"pressure": "p"}) >> RenameKeys({"p": "q"})


def tidy(sample: dict[str, Any]) -> dict[str, Any]:
    return sample


def untyped_stages() -> object:
    return source(Sample) >> Radius() >> tidy >> Legacy() >> (lambda sample: sample) >> PressureLoss()


def list_of_stages_grows() -> object:
    stages: list[Any] = [Radius()]
    stages.append(to_target)
    return MultiStagePipeline(stages, [DefaultCollator(["target"])], input_type=Sample)


def dict_grows() -> object:
    center = Center()
    dag: dict[Any, Any] = {center: Input(Points)}
    dag[Output("out")] = center
    return DAGPipeline(dag)


def stages_from_a_function() -> object:
    center = Center()

    def get() -> Center:
        return center

    return DAGPipeline({get(): Input(Points), Output("out"): get()})


def computed_ports() -> object:
    partition = RandomPartition(Mesh, [f"fold{each}" for each in range(2)], [0.5])
    return DAGPipeline({partition: Input(Mesh), Output("a"): partition["fold0"], Output(): partition})["fold1"]


class Magenta(Pipeline[Any, Any]):
    def __init__(self, number: int) -> None:
        super().__init__(Mesh, {f"out{number}": Mesh}, f"magenta{number}")

    def transform(self, item: Any) -> Any:
        raise NotImplementedError


def signature_and_name_in_a_constructor() -> object:
    one, two = Magenta(1), Magenta(2)
    return DAGPipeline({one: Input(Mesh), two: one["out1"], Output(): two})


class Tree(TypedDict):
    children: list["Tree"]


class Pair(NamedTuple):
    left: int
    right: str


class Sized(Protocol):
    def __len__(self) -> int: ...


Name = NewType("Name", str)


class Odd(TypedDict):
    tree: Tree
    pair: Pair
    name: Name
    call: Callable[[int], str]
    kind: type[Mesh]
    rest: tuple[int, ...]


class Measure(Stub, Processor[Sized, int]): ...


def odd_types_are_kept(odd: Odd) -> None:
    out = (source(Odd) >> Same())(odd)
    assert_type(out["call"](1), str)
    assert_type(out["pair"].left, int)
    renamed = (source(Odd) >> RenameKeys({"name": "title"}))(odd)
    assert_type(renamed["title"], Name)
    assert_type(renamed["pair"].right, str)
    assert_type(renamed["rest"], tuple[int, ...])
    print(renamed["call"](1), renamed["kind"](), renamed["tree"]["children"])


def protocol() -> object:
    return source(list[int]) >> Measure()


def list_is_edited_afterwards() -> object:
    pipeline = MultiStagePipeline(input_type=Sample)
    pipeline.sample_processors.append(to_target)
    print(lambda samples: pipeline(samples)["target"])
    return pipeline


def name_is_assigned() -> object:
    one, two = Center(), Center()
    two.name = "two"
    return DAGPipeline({one: Input(Points), two: one, Output("out"): two})


class Joining(Pipeline[dict[str, Mesh], object]):
    def __init__(self) -> None:
        super().__init__({"a": Mesh, "b": Mesh}, Points)

    def transform(self, item: dict[str, Mesh]) -> list[object]:
        raise NotImplementedError


def dict_signature_in_a_constructor() -> object:
    entry, join, center = Input(Mesh), Joining(), Center()
    return DAGPipeline({join: {"a": entry, "b": entry}, center: join, Output("out"): center})


def nested_arguments_grow() -> object:
    key_map = {"a": ["surface_position"]}
    key_map["a"].append("surface_pressure")
    return source(Sample) >> PointSampling(key_map["a"], 8) >> PressureLoss()


def items_grow_through_a_holder() -> object:
    items = ["surface_position"]
    for each in [items]:
        each.append("surface_pressure")
    return source(Sample) >> PointSampling(items, 8) >> PressureLoss()


def one_stage_under_two_names() -> object:
    center = Center()
    (same,) = [center]
    return DAGPipeline({center: Input(Points), Output("out"): same})


def input_type_in_a_variable(hint: Any = Points) -> object:
    center, project = Center(), Project()
    return DAGPipeline({center: Input(Points), project: Input(hint), Output("a"): center, Output("b"): project})


def chains_with_other_keys(flag: bool = True) -> object:
    chains = [source(Sample) >> DuplicateKeys({"index": "a"}), source(Sample) >> Radius()]
    return chains[0 if flag else 1] >> RenameKeys({"a": "b"})
