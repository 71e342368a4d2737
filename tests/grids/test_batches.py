import functools
import operator
import pickle
from typing import TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor

import typedflow
from tests.grids.making import LAYOUTS, NORMALIZED, case_of, config_of, laid_out, pipeline_of, spread
from typedflow import CheckError, ConfigError, TypeMismatchException
from typedflow.aero import AeroMultistagePipeline
from typedflow.data.rows import mark_shuffled

SURFACE = {
    "domains": {
        "volume": {"output_dims": {"p": 1}},
        "surface": {"output_dims": {"heat": 1}},
    },
    "conditioning_dims": {"speed": 1},
    "kinds": {},
}


def with_surface(case):
    return case | {
        "surface_position": torch.rand(30, 2),
        "surface_heat": torch.rand(30, 1),
        "speed": torch.ones(1),
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 3, 4), (2, 3, 4, 5), (1, 4)])
def test_every_key_keeps_the_grids_shape(shape, layout):
    grid = {"domain": "volume", "layout": layout, "axes": list("pqrs"[: len(shape)])}
    cases = [case_of(shape, index) for index in range(2)]
    with typedflow.debug():
        batch = pipeline_of(len(shape), grid=grid)(cases)
    for at, case in enumerate(cases):
        wanted = {
            "volume_position": spread(case, "volume_position"),
            "volume_features": torch.cat([spread(case, "volume_a"), spread(case, "volume_b")], -1),
            "volume_u_target": spread(case, "volume_u"),
            "volume_p_target": spread(case, "volume_p"),
            "weight": spread(case, "weight"),
        }
        assert batch.keys() == wanted.keys()
        for key, values in wanted.items():
            assert torch.equal(batch[key][at], laid_out(values, layout)[0])
            assert batch[key].is_contiguous()


def test_shaping_copies_nothing():
    pipeline, case = pipeline_of(), case_of((3, 4))
    shaped = functools.reduce(operator.rshift, pipeline.sample_processors)(case)
    assert shaped["volume_u_target"].shape == (2, 3, 4)
    assert shaped["volume_u_target"].data_ptr() == case["volume_u"].data_ptr()


def test_without_the_section_the_same_case_is_points():
    batch = pipeline_of(grid=None, num_volume_points=5)([case_of((3, 4))])
    assert batch["volume_u_target"].shape == (1, 5, 2)


@pytest.mark.parametrize(
    ("counts", "rows"),
    [
        ({"num_surface_points": 8}, 8),
        ({"num_surface_points": 8, "num_surface_queries": 6}, 6),
        ({"num_surface_points": 8, "sample_query_points": False}, 8),
        ({"num_surface_anchor_points": 7}, 7),
    ],
)
def test_a_grid_stands_beside_other_domains(counts, rows):
    batch = pipeline_of(specs=SURFACE, **counts)([with_surface(case_of((3, 4)))] * 2)
    assert batch["volume_p_target"].shape == (2, 1, 3, 4)
    assert batch["surface_heat_target"].shape == (2, rows, 1)
    assert batch["speed"].shape == (2, 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cases_of_unequal_shape_are_refused_in_one_batch(layout):
    pipeline, cases = pipeline_of(layout=layout), [case_of((3, 4)), case_of((4, 3))]
    with pytest.raises(CheckError, match=r"3 by 4 in one case and 4 by 3 in another.*batch size of 1"):
        pipeline(cases)
    assert pipeline(cases[1:])["weight"].squeeze().shape == (4, 3)


@pytest.mark.parametrize("shape", [[3, 5], [-3, -4]])
def test_a_shape_that_does_not_account_for_the_rows_is_refused(shape):
    with pytest.raises(CheckError, match=r'"volume_shape" is .*has 12 rows'):
        pipeline_of()([case_of((3, 4)) | {"volume_shape": torch.tensor(shape)}])


def test_shuffled_rows_are_refused():
    case = case_of((3, 4))
    mark_shuffled(case["volume_p"])
    with pytest.raises(CheckError, match="shuffled store"):
        pipeline_of()([case])


def test_sampling_weights_are_refused():
    with pytest.raises(ConfigError, match="is a grid, which keeps all its rows"):
        config_of(sampling_weights={"volume": "weight"})


class First(TypedDict):
    volume_u_target: Float[Tensor, "batch 2 x y"]


class Last(TypedDict):
    volume_u_target: Float[Tensor, "batch x y 2"]


class Swapped(TypedDict):
    volume_u_target: Float[Tensor, "batch 2 y x"]


@pytest.mark.parametrize(
    ("layout", "right", "wrong"),
    [("channels_first", First, Last), ("channels_last", Last, First), ("channels_first", First, Swapped)],
)
def test_a_swapped_layout_is_a_mismatch(layout, right, wrong):
    assert not AeroMultistagePipeline(config_of(layout=layout), batch=right).unverified_edges()
    with pytest.raises(TypeMismatchException):
        AeroMultistagePipeline(config_of(layout=layout), batch=wrong)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_inverse_gives_physical_values_in_the_shape_that_it_got(layout):
    cases = [case_of((3, 4), index) for index in range(2)]
    pipeline = pipeline_of(
        layout=layout, transforms=[{"stage": "Center", "of": "volume_position"}], **NORMALIZED
    )
    batch = pipeline(cases)
    undone = pipeline.inverse(batch)
    assert undone.keys() >= {"volume_position", "volume_u", "volume_p", "volume_a", "volume_b", "weight"}
    assert "volume_shape" not in undone
    for key in undone.keys() - {"center"}:
        wanted = torch.cat([laid_out(spread(case, key), layout) for case in cases])
        torch.testing.assert_close(undone[key], wanted)
    alone = pipeline.inverse({"volume_u": batch["volume_u_target"][1]})
    torch.testing.assert_close(alone["volume_u"], undone["volume_u"][1])


def test_inverse_refuses_what_is_not_on_the_grid():
    pipeline = pipeline_of(**NORMALIZED)
    with pytest.raises(CheckError, match=r"\[batch, width, x, y\]"):
        pipeline.inverse({"volume_u": torch.zeros(12, 2)})
    with pytest.raises(CheckError, match=r"\[1, 3, 4, 2\], but its width is 2"):
        pipeline.inverse({"volume_u": torch.zeros(1, 3, 4, 2)})
    with pytest.raises(CheckError, match="do not lie on one grid"):
        pipeline.inverse({"volume_u": torch.zeros(1, 2, 3, 4), "volume_p": torch.zeros(1, 3, 4, 1)})


def test_a_pickled_pipeline_gives_the_same_batch():
    steps = [{"stage": "RandomMirror", "axis": "x"}, {"stage": "RandomGridCrop", "size": 3}]
    pipeline, cases = pipeline_of(augmentations=steps, seed=1), [case_of((5, 6), index) for index in range(4)]
    torch.testing.assert_close(pickle.loads(pickle.dumps(pipeline))(cases), pipeline(cases))
