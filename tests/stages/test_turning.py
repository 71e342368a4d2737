"""Tensors and stacked vectors turn with the positions."""

from typing import Annotated, TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor
from torch.testing import assert_close

from tests.clouds import consumer
from typedflow import CheckError, ConfigError, Kind, TypeMismatchException, computed, debug, source, verify
from typedflow.aero import AeroConfig, AeroMultistagePipeline
from typedflow.stages import Center, PointSampling, RandomMirror, RandomRotation, RenameKeys

SYMMETRIC = {2: [(0, 0), (1, 1), (0, 1)], 3: [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2)]}


def outer(points):
    """Each row with its neighbour, so that it is not symmetric."""
    return points[:, :, None] * points.roll(1, 0)[:, None, :]


def symmetric(points):
    return torch.stack([points[:, i] * points[:, j] for i, j in SYMMETRIC[points.shape[1]]], 1)


FIELDS = {
    "tensor": ("tensor", lambda points: outer(points).flatten(1)),
    "square tensor": ("tensor", outer),
    "symmetric": ("symmetric_tensor", symmetric),
    "vectors": ("vector", lambda points: torch.cat([points, points.roll(1, 0), -points], 1)),
    "tensors": (
        "symmetric_tensor",
        lambda points: torch.cat([symmetric(points), symmetric(points.roll(1, 0))], 1),
    ),
}
TURNS = {
    "rotation": lambda **keys: RandomRotation("z", 180, seed=1, **keys),
    "mirror": lambda **keys: RandomMirror("y", 1, **keys),
}


def cloud(dimensions=3):
    return torch.randn(12, dimensions, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("field", FIELDS)
def test_a_field_made_of_the_positions_is_made_of_the_turned_ones(field, turn, dimensions):
    (kind, made_of), points = FIELDS[field], cloud(dimensions)
    sample = {"position": points, "field": made_of(points)}
    turned = TURNS[turn](kinds={"field": kind})(sample)
    assert not torch.allclose(turned["field"], sample["field"])
    assert_close(turned["field"], made_of(turned["position"]))
    with pytest.raises(CheckError, match=r'"field" is as wide as .* no declared kind.*"symmetric_tensor"'):
        TURNS[turn]()(sample)


def test_stacked_pseudovectors_turn_too():
    def curls(points):
        return torch.cat([torch.linalg.cross(points, points.roll(step, 0)) for step in (1, 2)], 1)

    turned = RandomMirror("x", 1, kinds={"curl": "pseudovector"})(
        {"position": cloud(), "curl": curls(cloud())}
    )
    assert_close(turned["curl"], curls(turned["position"]))


@pytest.mark.parametrize("shape", [(12,), (12, 1), (12, 5), (300,)])
def test_what_cannot_hold_a_vector_needs_no_kind(shape):
    field = torch.ones(shape)
    assert RandomMirror("x", 1)({"position": cloud(), "field": field})["field"] is field


class Stressed(TypedDict):
    position: Float[Tensor, "n 3"]
    stress: Float[Tensor, "n 6"]
    pressure: Float[Tensor, "n"]


def test_a_tensor_of_no_kind_is_refused_at_build_and_six_rows_are_no_tensor():
    drawn = source(Stressed) >> PointSampling(["position", "stress", "pressure"], 6)
    turning = drawn >> RandomMirror("x", kinds={"stress": "symmetric_tensor"})
    assert turning({"position": cloud(), "stress": symmetric(cloud()), "pressure": torch.ones(12)})
    with pytest.raises(TypeMismatchException, match='"stress" is as wide as a tensor or several vectors'):
        drawn >> RandomMirror("x")


def pipeline(kinds, width=6):
    specs = {"position_dim": 3, "surface_output_dims": {"stress": width}, "kinds": kinds}
    steps = [{"stage": "RandomRotation", "axis": axis, "degrees": 180} for axis in "xz"]
    return AeroMultistagePipeline(
        AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 5, "augmentations": steps})
    )


def test_a_data_spec_gives_the_kind():
    case = {"surface_position": cloud(), "surface_stress": symmetric(cloud())}
    batch = pipeline({"surface_stress": "symmetric_tensor"})([case])
    assert_close(batch["surface_stress_target"][0], symmetric(batch["surface_position"][0]))
    with pytest.raises(ConfigError, match='"surface_stress" is as wide as a tensor or several vectors'):
        pipeline({})
    with pytest.raises(ConfigError, match="has the width 6, but a tensor has 9"):
        pipeline({"surface_stress": "tensor"})
    pipeline({}, width=5)


Points = Float[torch.Tensor, "n 3"]


class Marked(TypedDict):
    nodes: Annotated[Points, Kind("position")]
    flow: Annotated[Points, Kind("vector")]
    camera_position: Annotated[Points, Kind("scalar")]


@computed
def gust(flow: Points) -> Annotated[Points, Kind("vector")]:
    return flow + 1


@computed("flow")
def doubled(flow: Points) -> Points:
    return 2 * flow


@pytest.mark.parametrize("checked", [False, True])
def test_a_mark_tells_a_keys_kind_whatever_its_name(checked):
    sample = dict.fromkeys(Marked.__annotations__, torch.ones(2, 3))
    steps = gust >> doubled >> RenameKeys({"flow": "u"}) >> Center("nodes") >> RandomMirror("y", 1)
    with debug(checked):
        moved = (source(Marked) >> steps.named("steps"))(sample)
    rows = {key: moved[key][0].tolist() for key in ("nodes", "u", "gust", "camera_position")}
    assert rows == {"nodes": [0, 0, 0], "u": [2, -2, 2], "gust": [2, -2, 2], "camera_position": [1, 1, 1]}
    assert not verify(source(Marked) >> steps).unverified


def test_the_inverse_goes_by_the_marks_too():
    class Two(Marked):
        probes: Annotated[Float[torch.Tensor, "m 3"], Kind("position")]

    chain, sample = source(Two) >> Center("nodes"), dict.fromkeys(Two.__annotations__, torch.ones(2, 3))
    assert not chain(sample)["probes"].any()
    torch.testing.assert_close(chain.inverse(chain(sample)), sample)


def test_kinds_that_differ_do_not_fit():
    source(Marked) >> consumer(flow=Annotated[Points, Kind("vector")])
    with pytest.raises(TypeMismatchException, match="the kinds differ"):
        source(Marked) >> consumer(flow=Annotated[Points, Kind("pseudovector")])
