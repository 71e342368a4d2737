"""The dict of DAGPipeline."""

from typing import Any, assert_type

from jaxtyping import Float
from torch import Tensor
from typedflow import DAGPipeline, Input, Output, Pipeline, PipelineKey, RandomPartition

from .library import (
    Area,
    Center,
    Flat,
    Join,
    Mesh,
    Meshing,
    Points,
    Project,
    Split,
    Vertices,
    flatten,
    halves,
    partition,
)


def outputs_are_inferred(points: Tensor) -> None:
    split, area = Split(), Area()
    out = DAGPipeline({split: Input(Points), area: split["flat"], Output("area"): area, Output(): split}).transform(points)
    assert_type(out["area"], list[float])
    assert_type(out["flat"], list[Tensor])
    out["areas"]  # static: typeddict-item, has no key


def dict_in_a_variable() -> object:
    split, area = Split(), Area()
    dag = {
        split: Input(Float[Tensor, "n 3"]),
        area: split["points"],  # error: shape, Split["points"] -> Area
        Output("area"): area,
    }
    return DAGPipeline(dag)


def dict_in_a_variable_twin() -> object:
    split, area = Split(), Area()
    dag = {split: Input(Float[Tensor, "n 3"]), area: split["flat"], Output("area"): area}
    return DAGPipeline(dag)


def join_of_swapped_streams() -> object:
    center, join, entry = Center(), Join(), Input(Points)
    return DAGPipeline(
        {
            center: entry,
            flatten: entry,
            join: {"points": flatten, "flat": center},  # error: shape
            Output("out"): join,
        }
    )


def join_with_a_spare_stream() -> object:
    center, join, entry = Center(), Join(), Input(Points)
    return DAGPipeline(
        {
            center: entry,
            flatten: entry,
            join: {"points": center, "flat": flatten, "more": center},  # error: port
            Output("out"): join,
        }
    )


def join_twin() -> object:
    center, join, entry = Center(), Join(), Input(Points)
    return DAGPipeline({center: entry, flatten: entry, join: {"points": center, "flat": flatten}, Output("out"): join})


def unknown_port_of_an_imported_partition() -> object:
    return DAGPipeline({partition: Input(Mesh), Output("valid"): partition["valid"]})  # error: port


def graph_as_a_node() -> object:
    area = Area()
    return DAGPipeline({halves: Input(Points), area: halves["points"], Output("area"): area})  # error: shape


def graph_as_a_node_twin() -> object:
    area = Area()
    return DAGPipeline({halves: Input(Points), area: halves["flat"], Output("area"): area})


def graph_in_a_chain() -> object:
    return Project() >> halves  # error: shape


def chain_as_a_node() -> object:
    chain = Vertices() >> Center()
    shuffle = RandomPartition(Flat, ("a", "b"), [0.5])
    return DAGPipeline({chain: Input(Mesh), shuffle: chain, Output(): shuffle})  # error: shape, Center -> RandomPartition


def one_name_twice() -> object:
    one, two = Center(), Center()
    return DAGPipeline(
        {
            one: Input(Points),
            two: one,  # error: graph, Two stages are named "Center"
            Output("out"): two,
        }
    )


def one_name_twice_twin() -> object:
    one = Center()
    two, same = one.named("again"), one
    return DAGPipeline({one: Input(Points), two: same, Output("out"): two})


def one_output_twice() -> object:
    center = Center()
    return DAGPipeline({center: Input(Points), Output("a"): center, Output(): {"a": center}})  # error: graph


def unnamed_output_of_one_stream() -> object:
    center = Center()
    return DAGPipeline({center: Input(Points), Output(): center})  # error: graph, needs a name


def no_output() -> object:
    return DAGPipeline({Center(): Input(Points)})  # error: graph, has no output


def class_for_a_stage() -> object:
    return DAGPipeline({Center: Input(Points)})  # error: graph, The class Center


class Signed(Pipeline[Any, Any]):
    def transform(self, item: Any) -> Any:
        raise NotImplementedError


def signature_in_the_call() -> object:
    signed, area = Signed(Mesh, {"points": Points}), Area()
    return DAGPipeline({signed: Input(Mesh), area: signed["points"], Output("area"): area})  # error: shape


def signature_in_the_call_twin() -> object:
    signed, area = Signed(Mesh, {"flat": Flat}), Area()
    return DAGPipeline({signed: Input(Mesh), area: signed["flat"], Output("area"): area})


class Halving(Pipeline[Any, Any]):
    def __init__(self) -> None:
        super().__init__(input_type=Points, output_type={"points": Points, "flat": Flat})

    def transform(self, item: Any) -> Any:
        raise NotImplementedError


def signature_in_the_constructor() -> object:
    halving, area = Halving(), Area()
    return DAGPipeline({halving: Input(Points), area: halving["points"], Output("area"): area})  # error: shape


def signature_in_the_constructor_twin() -> object:
    halving, area = Halving(), Area()
    return DAGPipeline({halving: Input(Points), area: halving["flat"], Output("area"): area})


def signature_in_an_imported_constructor() -> object:
    return Meshing() >> Area()  # error: shape, Meshing -> Area


def signature_in_an_imported_constructor_twin() -> object:
    return Meshing() >> Center()


def port_made_by_hand() -> object:
    return PipelineKey(Halving(), "flats")  # error: port, has no output "flats"


def port_made_by_hand_twin() -> object:
    halving = Halving()
    return DAGPipeline({halving: Input(Points), Output("flat"): PipelineKey(halving, "flat")})


def input_type_of_a_stage() -> object:
    center, area = Center(), Area()
    return DAGPipeline({center: Input(center.input_type), area: center, Output("area"): area})  # error: shape


def input_type_of_a_stage_twin() -> object:
    project, area = Project(), Area()
    return DAGPipeline({project: Input(project.input_type), area: project, Output("area"): area})
