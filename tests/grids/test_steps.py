from typing import TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor

import typedflow
from tests.grids.making import NORMALIZED, case_of, config_of, pipeline_of, points_of, spread
from tests.grids.test_batches import SURFACE, with_surface
from typedflow import CheckError, ConfigError, Patch, Select, computed
from typedflow.aero import AeroMultistagePipeline
from typedflow.core.runtime.lazy import LazyRecord
from typedflow.data.fields import Field

LAST = "channels_last"
MIRROR_X = {"stage": "RandomMirror", "axis": "x", "probability": 1}
OTHERS = ["volume_position", "volume_u", "volume_a", "volume_b", "weight"]
KEYS = {"volume_position": "volume_position", "volume_u": "volume_u_target", "weight": "weight"}


@pytest.mark.parametrize(
    ("steps", "box"),
    [
        ([{"stage": "GridCrop", "start": 1, "stop": -1}], (slice(1, -1), slice(1, -1))),
        ([{"stage": "GridCrop", "stop": {"y": 3}}], (slice(None), slice(3))),
        ([{"stage": "GridCrop", "start": [2, -3]}], (slice(2, None), slice(-3, None))),
        ([{"stage": "GridStride", "step": 2}], (slice(None, None, 2),) * 2),
        (
            [{"stage": "GridCrop", "start": {"x": 1}}, {"stage": "GridStride", "step": [3, 1]}],
            (slice(1, None, 3), slice(None)),
        ),
    ],
)
def test_crops_and_strides_are_slices(steps, box):
    case = case_of((7, 9))
    with typedflow.debug():
        batch = pipeline_of(layout=LAST, transforms=steps)([case])
    for key, name in KEYS.items():
        assert torch.equal(batch[name][0], spread(case, key)[box])


def test_a_random_crop_reaches_every_place_and_takes_all_keys_along():
    pipeline = pipeline_of(layout=LAST, augmentations=[{"stage": "RandomGridCrop", "size": [2, 3]}], seed=0)
    case, corners = case_of((4, 4)), set()
    for index in range(40):
        batch = pipeline([case | {"index": index}])
        x, y = (batch["volume_position"][0, 0, 0] * 3).round().int().tolist()
        corners.add((x, y))
        for key, name in KEYS.items():
            assert torch.equal(batch[name][0], spread(case, key)[x : x + 2, y : y + 3])
    assert corners == {(x, y) for x in range(3) for y in range(2)}
    assert pipeline.for_evaluation()([case])["weight"].shape == (1, 4, 4, 1)


def test_a_random_crop_brings_unequal_cases_into_one_batch():
    pipeline = pipeline_of(augmentations=[{"stage": "RandomGridCrop", "size": 3}])
    assert pipeline([case_of((4, 5)), case_of((6, 3))])["volume_u_target"].shape == (2, 2, 3, 3)


def test_a_crop_reads_no_field_whole_even_after_a_row_wise_step():
    @computed("volume_p", row_wise=True)
    def doubled(volume_p: Float[Tensor, "n 1"]) -> Float[Tensor, "n 1"]:
        return 2 * volume_p

    case = case_of((8, 8))
    fields = {
        key: Field(each.numpy(), "volume")
        for key, each in case.items()
        if key not in ("index", "volume_shape")
    }
    steps = {"transforms": ["doubled"], "augmentations": [{"stage": "GridCrop", "stop": {"y": 2}}, MIRROR_X]}
    batch = pipeline_of(layout=LAST, stages=[doubled], **steps)([LazyRecord(case | fields)])
    assert torch.equal(batch["volume_p_target"][0], 2 * spread(case, "volume_p")[:, :2].flip(0))
    assert [key for key, each in fields.items() if each.tensor is not None] == []


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"stage": "GridStride", "step": 0}, "1 or more"),
        ({"stage": "GridStride", "step": 1.5}, "whole numbers"),
        ({"stage": "GridStride", "step": [1, 2, 3]}, "3 numbers"),
        ({"stage": "RandomGridCrop", "size": {"z": 2}}, 'no axis "z"'),
        ({"stage": "GridCrop"}, '"start" or "stop"'),
    ],
)
def test_wrong_arguments_are_refused(step, message):
    with pytest.raises(ConfigError, match=message):
        pipeline_of(augmentations=[step])


def test_a_grids_step_needs_a_grid():
    with pytest.raises(ConfigError, match="works on a grid"):
        pipeline_of(grid=None, num_volume_points=4, transforms=[{"stage": "GridStride", "step": 2}])


@pytest.mark.parametrize(
    "step",
    [
        {"stage": "RandomGridCrop", "size": 4},
        {"stage": "GridCrop", "stop": 4},
        {"stage": "GridCrop", "start": 2, "stop": -1},
    ],
)
def test_a_crop_beyond_the_grid_is_refused(step):
    with pytest.raises(CheckError, match='3 points along "x", too few'):
        pipeline_of(augmentations=[step])([case_of((3, 9))])


@pytest.mark.parametrize(("axis", "along"), [("x", 0), ("y", 1)])
@pytest.mark.parametrize("y", [torch.linspace(1e3, 1001, 5), torch.tensor([0, 0.1, 0.5, 0.9, 1])])
def test_a_mirror_reverses_the_arrays_and_leaves_the_grid(axis, along, y):
    case = case_of((4, 5)) | {"volume_position": points_of(torch.linspace(2, 3, 4), y)}
    with typedflow.debug():
        batch = pipeline_of(layout=LAST, augmentations=[MIRROR_X | {"axis": axis}])([case])
    signs = torch.tensor([-1.0, 1.0]).roll(along)
    assert torch.equal(batch["volume_position"][0], spread(case, "volume_position"))
    assert torch.equal(batch["volume_u_target"][0], spread(case, "volume_u").flip(along) * signs)
    assert torch.equal(batch["volume_p_target"][0], spread(case, "volume_p").flip(along))
    assert torch.equal(batch["volume_features"][0, ..., 1:], spread(case, "volume_b").flip(along))


def test_a_mirror_takes_other_domains_and_the_cases_vectors_along():
    specs = SURFACE | {"conditioning_dims": {"wind": 2}, "kinds": {"wind": "vector"}}
    case = with_surface(case_of((6, 5))) | {"wind": torch.tensor([1.0, 2.0])}
    batch = pipeline_of(specs=specs, num_surface_points="all", augmentations=[MIRROR_X])([case])
    x, y = case["surface_position"].T
    torch.testing.assert_close(batch["surface_position"][0], torch.stack([1 - x, y], 1))
    assert torch.equal(batch["surface_heat_target"][0], case["surface_heat"])
    assert batch["wind"].tolist() == [[-1, 2]]


@pytest.mark.parametrize(("axis", "flips"), [("x", [0]), ("y", []), ("z", [1])])
def test_a_flat_grid_is_mirrored_by_the_names_of_its_axes(axis, flips):
    specs = {"domains": {"volume": {"output_dims": {"u": 3}}}, "kinds": {"volume_u": "vector"}}
    points = points_of(torch.arange(3.0), torch.ones(1), torch.arange(4.0))
    case = {"volume_position": points, "volume_u": torch.rand(12, 3), "volume_shape": torch.tensor([3, 4])}
    grid = {"domain": "volume", "layout": LAST, "axes": "x z"}
    batch = pipeline_of(3, specs=specs, grid=grid, augmentations=[MIRROR_X | {"axis": axis}])([case])
    signs = torch.tensor([-1.0 if each == axis else 1.0 for each in "xyz"])
    assert torch.equal(batch["volume_u_target"][0], spread(case, "volume_u").flip(flips) * signs)


@pytest.mark.parametrize(
    "bend",
    [lambda x, y: (x**2, y), lambda x, y: (x, y + 0.1 * x), lambda x, y: (y, x)],
    ids=["uneven", "sheared", "transposed"],
)
def test_a_grid_that_is_not_its_own_image_is_not_mirrored(bend):
    case = case_of((5, 5))
    case["volume_position"] = torch.stack(bend(*case["volume_position"].T), 1)
    with pytest.raises(CheckError, match='not its own mirror image in "x"'):
        pipeline_of(augmentations=[MIRROR_X | {"probability": 0.01}])([case])


def test_a_grid_far_from_the_origin_may_be_mirrored_under_statistics():
    statistics = NORMALIZED["dataset_statistics"] | {"raw_pos_min": 100, "raw_pos_max": 101}
    keys = {"normalize": True, "dataset_statistics": statistics, "augmentations": [MIRROR_X]}
    assert pipeline_of(**keys).augments
    with pytest.raises(ConfigError, match="far from the origin"):
        pipeline_of(grid=None, num_volume_points=4, **keys)


class Points(TypedDict):
    volume_position: Float[Tensor, "n 2"]


class Sorted(Select[Points]):
    def rows(self, sample):
        return sample["volume_position"][:, 1].argsort()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"stage": "RandomRotation", "axis": "z", "degrees": 5}, "would turn the points of the grid"),
        ({"stage": "Sorted"}, 'Sorted picks rows of "volume"'),
        (
            {"stage": "DropOutliers", "item": "volume_p", "affected_items": OTHERS, "max_value": 1},
            "picks rows",
        ),
    ],
)
def test_steps_that_would_leave_no_grid_are_refused(step, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        pipeline_of(stages=[Sorted], augmentations=[step])
    assert refusal.value.blame.keys == ("augmentations", "0")


def test_a_subclass_cannot_sort_a_grid_either():
    class Sorting(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            return [Sorted(), *super()._build_sample_processor_pipeline()]

    with pytest.raises(ConfigError, match="picks rows"):
        Sorting(config_of())


class Wall(TypedDict):
    surface_position: Float[Tensor, "n 2"]


class Upper(Select[Wall]):
    def rows(self, sample):
        return sample["surface_position"][:, 1] > 0.2


def test_another_domain_may_be_filtered():
    pipeline = pipeline_of(specs=SURFACE, stages=[Upper], transforms=["Upper"], num_surface_points=3)
    assert pipeline([with_surface(case_of((6, 5)))])["volume_p_target"].shape == (1, 1, 6, 5)


def test_a_grids_steps_leave_the_edges_of_another_domain_alone():
    case = with_surface(case_of((8, 5))) | {"surface_edge_index": torch.tensor([[0, 29], [29, 0]])}
    steps = [MIRROR_X, {"stage": "GridStride", "step": 2}]
    batch = pipeline_of(specs=SURFACE, graph={"domain": "surface"}, augmentations=steps)([case, case])
    assert batch["surface_edge_index"].tolist() == [[0, 29, 30, 59], [29, 0, 59, 30]]
    assert batch["volume_p_target"].shape == (2, 1, 4, 3)


class Velocity(TypedDict):
    volume_u: Float[Tensor, "n 2"]


class Offset(Patch[Velocity, Velocity]):
    def __init__(self, by):
        super().__init__()
        self.by = torch.tensor(by)

    def apply(self, sample):
        return {"volume_u": sample["volume_u"] - self.by}

    def inverse(self, record):
        return {**record, "volume_u": record["volume_u"] + self.by}


def test_inverse_after_a_mirror_is_right_or_refused():
    def undone(by):
        steps = {"transforms": [{"stage": "Offset", "by": by}], "augmentations": [MIRROR_X]}
        pipeline = pipeline_of(layout=LAST, stages=[Offset], **steps)
        return pipeline.inverse({"volume_u": pipeline([case])["volume_u_target"]})["volume_u"][0]

    case = case_of((4, 5))
    torch.testing.assert_close(undone([0.0, 3.0]), spread(case, "volume_u").flip(0) * torch.tensor([-1, 1]))
    with pytest.raises(CheckError, match="does not hold"):
        undone([3.0, 0.0])


def test_an_untyped_step_is_tried_on_a_made_up_grid():
    @typedflow.stage
    def passing(sample: dict) -> dict:
        return sample

    steps = ["passing", {"stage": "GridCrop", "start": 40}, {"stage": "GridStride", "step": 2}]
    pipeline = pipeline_of(
        layout=LAST, stages=[passing], transforms=steps, augmentations=[MIRROR_X], **NORMALIZED
    )
    case = case_of((45, 43))
    undone = pipeline.inverse({"volume_p": pipeline([case])["volume_p_target"]})
    torch.testing.assert_close(undone["volume_p"][0], spread(case, "volume_p")[40::2, 40::2].flip(0))


class Padded(Offset):
    def size_before(self):
        return 0


def test_verify_takes_no_stage_for_a_crop_by_the_name_of_a_method():
    steps = [{"stage": "Padded", "by": [1.0, 2.0]}, {"stage": "GridCrop", "start": 20}]
    assert not typedflow.verify(pipeline_of(stages=[Padded], transforms=steps)).unverified


@pytest.mark.parametrize(
    ("step", "harmless"),
    [
        ({"stage": "RandomGridCrop", "size": 3}, {"size": {"y": 3}}),
        ({"stage": "GridStride", "step": 2}, {"step": [1, 2]}),
        ({"stage": "GridCrop", "start": 1}, {"stop": -1}),
    ],
)
def test_a_mirror_comes_before_what_moves_the_middle_of_its_axis(step, harmless):
    with pytest.raises(ConfigError, match=r'moves along "x".* List the mirror first'):
        pipeline_of(augmentations=[step, MIRROR_X])
    case = case_of((6, 5))
    case["weight"] = case["volume_position"][:, :1]
    for steps in ([MIRROR_X, step], [step | harmless, MIRROR_X]):
        batch = pipeline_of(layout=LAST, augmentations=steps)([case])
        torch.testing.assert_close(batch["weight"], 1 - batch["volume_position"][..., :1])


@pytest.mark.parametrize(("axes", "axis", "along"), [("y z", "y", 0), ("y z", "z", 1), ("r z", "z", 1)])
def test_a_mirror_goes_by_the_grids_names_as_a_crop_does(axes, axis, along):
    case, grid = case_of((4, 5)), {"domain": "volume", "layout": LAST, "axes": axes}
    batch = pipeline_of(grid=grid, augmentations=[MIRROR_X | {"axis": axis}])([case])
    signs = torch.tensor([-1.0, 1.0]).roll(along)
    assert torch.equal(batch["volume_u_target"][0], spread(case, "volume_u").flip(along) * signs)
    with pytest.raises(ConfigError, match='has no axis "x"'):
        pipeline_of(grid=grid | {"axes": "y z"}, augmentations=[MIRROR_X])
