"""A model as the last stage of a pipeline, and a batch on its way to the model's device."""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence

from tests.clouds import SURFACE, VOLUME, Sample, between, make_sample
from typedflow import CheckError, MultiStagePipeline, TypeMismatchException, debug, source, to_device
from typedflow.stages import DefaultCollator, PointSampling

Points = Float[Tensor, "batch n 3"]
Values = Float[Tensor, "batch n 1"]


class Inputs(TypedDict):
    surface_position: Points
    surface_pressure: Values


class OnRecord(nn.Module):
    def forward(self, batch: Inputs) -> Values:
        return batch["surface_position"][..., :1] + batch["surface_pressure"]


class ByKeyword(nn.Module):
    def forward(
        self, surface_position: Points, surface_pressure: Values, mask: Values | None = None
    ) -> Values:
        return surface_position[..., :1] + surface_pressure


class Bare(nn.Module):
    def forward(self, batch):
        return batch["surface_position"][..., :1] + batch["surface_pressure"]


class BareByKeyword(nn.Module):
    def forward(self, surface_position, surface_pressure):
        return surface_position[..., :1] + surface_pressure


class AllOptional(nn.Module):
    def forward(self, features=None, surface_position=None, surface_pressure=None):
        return surface_position[..., :1] + surface_pressure


class Open(nn.Module):
    def forward(self, surface_position: Points, **rest) -> Values:
        return surface_position[..., :1] + rest["surface_pressure"]


def pipeline(*draws, items=None):
    steps = [PointSampling(keys, 8) for keys in draws or (SURFACE, VOLUME)]
    return MultiStagePipeline(steps, [DefaultCollator(items)], input_type=Sample, seed=0)


def samples():
    return [make_sample(0), make_sample(1)]


def module(forward):
    return type("Net", (nn.Module,), {"forward": forward})()


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        *(OnRecord(), ByKeyword(), Bare(), BareByKeyword(), AllOptional(), Open()),
        nn.DataParallel(ByKeyword()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_form_of_forward_gets_its_batch(model, checked):
    with debug(checked):
        result = pickle.loads(pickle.dumps(pipeline() >> model))(samples())
    # A row's pressure is 2000 more than its first coordinate.
    assert result.shape == (2, 8, 1)
    assert torch.equal(result % 2, torch.zeros(2, 8, 1))


@pytest.mark.parametrize("model", [OnRecord(), ByKeyword()])
def test_an_annotated_model_is_checked_at_build(model):
    assert (pipeline() >> model).unverified_edges() == {}
    assert (pipeline() >> model).output_type.dim_str == "batch n 1"
    with pytest.raises(TypeMismatchException, match="rows do not line up"):
        pipeline(SURFACE[:1], SURFACE[1:]) >> model
    with pytest.raises(TypeMismatchException, match='"surface_pressure" is missing'):
        pipeline(items=["surface_position"]) >> model
    with pytest.raises(TypeMismatchException, match="number of axes"):
        source(Sample) >> model


def test_a_model_hands_its_output_on_with_the_rows_of_the_batch():
    assert (pipeline() >> OnRecord() >> between(Float[Tensor, "b 8 1"], object)).unverified_edges() == {}
    with pytest.raises(TypeMismatchException, match="shape"):
        pipeline() >> OnRecord() >> between(Float[Tensor, "b 9 1"], object)


def test_an_unannotated_model_is_unverified_but_its_keywords_are_checked():
    assert (pipeline() >> Bare()).unverified_edges() == {"Bare": ("Bare is untyped",)}
    with pytest.raises(TypeMismatchException, match='"surface_pressure" is missing'):
        pipeline(items=["surface_position"]) >> BareByKeyword()


def test_a_parameter_without_an_annotation_is_unverified():
    def forward(self, surface_position: Points, surface_pressure) -> Values: ...

    ((reason,),) = (pipeline() >> module(forward)).unverified_edges().values()
    assert 'no annotation on "surface_pressure"' in reason


def test_a_lone_tensor_comes_by_its_name_or_by_itself():
    def forward(self, surface_position: Points) -> Values:
        return surface_position[..., :1]

    assert (pipeline() >> module(forward))(samples()).shape == (2, 8, 1)
    assert (source(Points) >> module(forward))(torch.zeros(1, 5, 3)).shape == (1, 5, 1)


def test_a_lone_parameter_without_an_annotation_gets_its_key_unless_it_is_named_like_a_record():
    assert (source(dict) >> module(lambda self, position: position))({"position": 3}) == 3
    assert (source(dict) >> module(lambda self, batch: batch["batch"]))({"batch": 3}) == 3
    with pytest.raises(TypeError) as caught:
        (source(dict) >> module(lambda self, x: x + 1))({"x": 3})
    assert "write `x: Tensor`" in caught.value.__notes__[0]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_modules_whose_annotations_say_nothing_true_are_untyped():
    assert (pipeline() >> nn.Identity())(samples())["index"].tolist() == [0, 1]
    assert (source(Tensor) >> torch.jit.trace(nn.ReLU(), torch.ones(1)))(-torch.ones(1)) == 0


def test_the_model_is_checked_against_lists_that_were_edited():
    edited = pipeline()
    edited.collators[0] = DefaultCollator(["surface_position"])
    with pytest.raises(TypeMismatchException, match="missing"):
        edited >> OnRecord()


def test_sizes_come_from_the_model():
    def forward(self, surface_position: Float[Tensor, "batch n {self.width}"]) -> Tensor: ...

    model = module(forward)
    model.width = 3
    assert (pipeline() >> model).unverified_edges() == {}
    model.width = 2
    with pytest.raises(TypeMismatchException, match='"batch n 2"'):
        pipeline() >> model


def test_debug_mode_holds_a_model_to_its_result():
    def forward(self, surface_position: Points) -> Values:
        return surface_position[..., 0]

    chain = pipeline() >> module(forward)
    chain(samples())
    with debug(), pytest.raises(CheckError, match=r"Net, on the samples with indices 0, 1, in its output"):
        chain(samples())


def test_a_layer_that_works_in_place_leaves_the_callers_tensor():
    given = -torch.ones(3)
    with debug():
        assert (source(Tensor) >> nn.ReLU(inplace=True))(given).sum() == 0
    assert given.sum() == -3


def test_a_model_with_shapes_promises_not_to_write():
    def forward(self, surface_position: Points) -> Points:
        return surface_position.mul_(2)

    with debug(), pytest.raises(CheckError, match='changed "surface_position" in place'):
        (pipeline() >> module(forward))(samples())
    batch = {"surface_position": torch.ones(1, 2, 3)}
    assert (source(dict) >> module(forward))(batch).sum() == 2 * batch["surface_position"].sum()


def test_a_dict_of_tensors_stands_for_any_batch_and_is_unverified():
    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"x": batch["x"]}

    chain = source(TypedDict("Named", {"x": Tensor, "name": str})) >> module(forward)
    assert "does not say which keys" in chain.unverified_edges()["Net"][0]
    with debug():
        assert chain({"x": torch.ones(1), "name": "car"}).keys() == {"x"}


def test_gradients_reach_the_weights():
    layer = nn.Linear(3, 1)
    with debug():
        (source(Points) >> layer)(torch.ones(1, 5, 3)).sum().backward()
    assert layer.weight.grad.tolist() == [[5, 5, 5]]


class Pair(NamedTuple):
    first: Tensor
    name: str


@dataclass(frozen=True)
class Held:
    values: list[Tensor]


class Graph:
    """It moves in place, as the graphs of PyTorch Geometric do."""

    def __init__(self):
        self.nodes, self.waited = torch.ones(1), None

    def to(self, device, non_blocking=False):
        self.nodes, self.waited = self.nodes.to(device), not non_blocking
        return self


class Boxes(Graph):
    def to(self, device):
        self.nodes = self.nodes.to(device)


class Quantity:
    def __array_ufunc__(self, *arguments): ...

    def to(self, unit):
        raise ValueError(f"{unit} is no unit")


def test_to_device_lets_an_object_move_itself_and_leaves_the_given_one():
    batch = {"graph": Graph(), "boxes": [Boxes()], "packed": pack_sequence([torch.ones(2)])}
    batch |= {"layer": nn.Linear(1, 1), "length": Quantity(), "class": Graph}
    moved = to_device(batch, "meta", non_blocking=True)
    for each, device in (moved, "meta"), (batch, "cpu"):
        tensors = [each["graph"].nodes, each["boxes"][0].nodes, each["packed"].data, each["layer"].weight]
        assert {tensor.device.type for tensor in tensors} == {device}
    assert moved["graph"].waited is False
    assert moved["packed"].batch_sizes.is_cpu
    assert (moved["length"], moved["class"]) == (batch["length"], Graph)


class Store:
    __slots__ = ("inner", "tensors")

    def __init__(self, inner=None):
        self.tensors, self.inner = {"x": [torch.ones(1)]}, inner

    def to(self, dtype=None, device=None):
        self.tensors["x"][0] = self.tensors["x"][0].to(device)
        if self.inner:
            self.inner.to(device=device)
        return self


@dataclass
class Length:
    value: Tensor

    def to(self, unit):
        return Length(self.value * {"mm": 1000}[unit])


def test_to_device_leaves_what_an_object_holds_and_calls_no_other_kind_of_to():
    batch = Store(Store()), Length(torch.ones(1))
    for (store, length), device in (to_device(batch, "meta"), "meta"), (batch, "cpu"):
        tensors = [*store.tensors["x"], *store.inner.tensors["x"], length.value]
        assert {tensor.device.type for tensor in tensors} == {device}


def test_to_device_keeps_every_container_and_leaves_the_batch():
    one = torch.ones(1)
    batch = OrderedDict(pair=Pair(one, "a"), held=Held([one]), nested={"both": (one, None)}, size=one.shape)
    moved = to_device(batch, "meta")
    assert (type(moved), type(moved["pair"]), type(moved["held"])) == (OrderedDict, Pair, Held)
    assert (moved["pair"].name, moved["nested"]["both"][1], moved["size"]) == ("a", None, (1,))
    for each, device in (moved, "meta"), (batch, "cpu"):
        tensors = [each["pair"].first, each["held"].values[0], each["nested"]["both"][0]]
        assert {tensor.device.type for tensor in tensors} == {device}
