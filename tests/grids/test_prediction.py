import pytest
import torch

from tests.grids.making import LAYOUTS, NORMALIZED, case_of, config_of, pipeline_of, spread
from tests.grids.test_batches import SURFACE, with_surface
from typedflow import CheckError, ExtrapolationError
from typedflow.aero import AeroMultistagePipeline, predict


def copying(layout, seen=None):
    """A model whose `u` is the feature `b`."""

    def model(batch):
        features = batch["volume_features"]
        if seen is not None:
            seen.append(tuple(features.shape))
        return {"volume_u": features[:, 1:] if layout == "channels_first" else features[..., 1:]}

    return model


def physical(case):
    return case["volume_b"] * torch.tensor([3, 0.5]) + torch.tensor([1, -2])


def without_targets(case):
    return {key: each for key, each in case.items() if key not in ("volume_u", "volume_p", "weight")}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(6,), (3, 4), (2, 3, 4)])
@pytest.mark.parametrize("given", [dict, without_targets])
def test_predict_gives_rows_of_the_whole_grid(shape, layout, given):
    case, seen = case_of(shape), []
    found = predict(copying(layout, seen), pipeline_of(len(shape), layout, **NORMALIZED), given(case), 2)
    torch.testing.assert_close(found["volume_u"], physical(case))
    assert seen == [(1, 3, *shape) if layout == "channels_first" else (1, *shape, 3)]


def test_predict_without_normalizers_gives_rows_too():
    case = case_of((3, 4))
    assert torch.equal(predict(copying(LAYOUTS[0]), pipeline_of(), case)["volume_u"], case["volume_b"])


@pytest.mark.parametrize("shape", [(2, 2), (64, 48)])
def test_another_resolution_is_no_extrapolation(shape):
    statistics = NORMALIZED["dataset_statistics"] | {"raw_pos_min": 0, "raw_pos_max": 1}
    steps = [{"stage": "RandomMirror", "axis": "x"}, {"stage": "RandomGridCrop", "size": 8}]
    pipeline = pipeline_of(normalize=True, dataset_statistics=statistics, augmentations=steps)
    case, model = case_of(shape), copying(LAYOUTS[0])
    torch.testing.assert_close(predict(model, pipeline, case)["volume_u"], physical(case))
    with pytest.raises(ExtrapolationError):
        predict(model, pipeline, case | {"volume_position": 8 * case["volume_position"]})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_points_that_a_transform_leaves_out_are_nan(layout):
    steps = [{"stage": "GridCrop", "start": {"x": 1}}, {"stage": "GridStride", "step": 2}]
    case = case_of((6, 5))
    found = predict(copying(layout), pipeline_of(2, layout, transforms=steps), without_targets(case))
    wanted = torch.full((6, 5, 2), torch.nan)
    wanted[1::2, ::2] = spread(case, "volume_b")[1::2, ::2]
    torch.testing.assert_close(found["volume_u"], wanted.flatten(0, 1), equal_nan=True)


def test_a_stride_for_training_alone_leaves_predict_every_point():
    case, pipeline = case_of((6, 5)), pipeline_of(augmentations=[{"stage": "GridStride", "step": 2}])
    assert pipeline([case])["weight"].shape == (1, 1, 3, 3)
    assert torch.equal(predict(copying(LAYOUTS[0]), pipeline, case)["volume_u"], case["volume_b"])


@pytest.mark.parametrize("shape", [(1, 1, 3, 4), (1, 3, 4), (3, 4)])
def test_a_model_may_leave_out_axes_of_one(shape):
    found = predict(
        lambda batch: {"volume_p": torch.arange(12.0).reshape(shape)}, pipeline_of(), case_of((3, 4))
    )
    assert found["volume_p"].flatten().tolist() == list(range(12))


@pytest.mark.parametrize("shape", [(1, 3, 4, 2), (1, 2, 4, 3), (1, 12, 2), (1, 2, 3)])
def test_outputs_in_another_layout_are_refused(shape):
    with pytest.raises(CheckError, match=r"the grid needs \[1, 2, 3, 4\]"):
        predict(lambda batch: {"volume_u": torch.zeros(shape)}, pipeline_of(), case_of((3, 4)))


@pytest.mark.parametrize(
    "counts", [{"num_surface_points": 8}, {"num_surface_points": 4, "num_surface_queries": 5}]
)
def test_every_chunk_of_another_domain_sees_the_whole_grid(counts):
    def model(batch):
        assert batch["volume_position"].shape == (1, 2, 3, 4)
        points = batch.get("surface_query_position", batch["surface_position"])
        return {"volume_p": batch["volume_position"][:, 1:], "surface_heat": points[..., :1]}

    case = with_surface(case_of((3, 4)))
    found = predict(model, pipeline_of(specs=SURFACE, **counts), case, 7)
    assert torch.equal(found["volume_p"], case["volume_position"][:, 1:])
    assert torch.equal(found["surface_heat"], case["surface_position"][:, :1])


class Wrapping(AeroMultistagePipeline):
    def __call__(self, samples):
        return {**super().__call__(samples), "note": 1}


def test_predict_goes_through_a_subclass_with_its_own_call():
    case = case_of((3, 4))
    found = predict(copying(LAYOUTS[0]), Wrapping(config_of(**NORMALIZED)), case)
    torch.testing.assert_close(found["volume_u"], physical(case))
