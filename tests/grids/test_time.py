import pytest
import torch

import typedflow
from tests.grids.making import LAYOUTS, STATISTICS, case_of, config_of, pipeline_of, spread
from tests.grids.test_prediction import Wrapping
from typedflow.aero import AeroMultistagePipeline, predict, rollout

DELTAS = {f"volume_{key}_delta_{moment}": 0.5 for key in "up" for moment in ("mean", "std")}
NORMALIZED = {"normalize": True, "dataset_statistics": STATISTICS | DELTAS}


def in_time(values, layout):
    """`[x, y, t, w]` as in a batch of one."""
    return (values.permute(3, 2, 0, 1) if layout == "channels_first" else values.permute(2, 0, 1, 3))[None]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_histories_and_targets_have_time_before_the_grid(layout):
    case = case_of((6, 7), steps=[5]) | {"volume_b": torch.arange(84).reshape(42, 2)}
    keys = {"time": {"history": 3, "horizon": 2}, "specs": {"dtypes": {"volume_b": "int64"}}}
    with typedflow.debug():
        batch = pipeline_of(layout=layout, **keys)([case])
    for key in ("volume_u", "volume_p"):
        assert torch.equal(batch[f"{key}_history"], in_time(spread(case, key)[:, :, :3], layout))
        assert torch.equal(batch[f"{key}_target"], in_time(spread(case, key)[:, :, 3:], layout))
    whole = spread(case, "volume_b")
    assert torch.equal(batch["volume_b"][0], whole.movedim(-1, 0) if layout == "channels_first" else whole)
    assert batch["volume_b"].dtype == torch.int64
    assert all(each.is_contiguous() for each in batch.values())


def test_a_mirror_turns_the_histories():
    case, steps = case_of((6, 7), steps=[3]), [{"stage": "RandomMirror", "axis": "y", "probability": 1}]
    batch = pipeline_of(time={"history": 2}, augmentations=steps)([case])
    mirrored = spread(case, "volume_u").flip(1) * torch.tensor([1, -1])
    assert torch.equal(batch["volume_u_history"], in_time(mirrored[:, :, :2], LAYOUTS[0]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_inverse_makes_states_of_deltas_on_the_grid(layout):
    case = case_of((6, 7), steps=[5])
    pipeline = pipeline_of(layout=layout, time={"history": 3, "horizon": 2, "target": "delta"}, **NORMALIZED)
    undone = pipeline.inverse(pipeline([case]))
    torch.testing.assert_close(undone["volume_u"], in_time(spread(case, "volume_u")[:, :, 3:], layout))
    torch.testing.assert_close(
        undone["volume_u_history"], in_time(spread(case, "volume_u")[:, :, :3], layout)
    )


@pytest.mark.parametrize("kind", [AeroMultistagePipeline, Wrapping])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_predict_gives_rows_of_states(layout, kind):
    case = case_of((6, 7), steps=[3])
    steps = [{"stage": "GridStride", "step": {"x": 2}}]
    config = config_of(layout=layout, time={"history": 3, "horizon": 3}, transforms=steps, **NORMALIZED)
    found = predict(lambda batch: {"volume_u": batch["volume_u_history"]}, kind(config), case)
    wanted = spread(case, "volume_u").clone()
    wanted[1::2] = torch.nan
    torch.testing.assert_close(found["volume_u"], wanted.flatten(0, 1), equal_nan=True)


@pytest.mark.parametrize("section", ["transforms", "augmentations"])
def test_a_rollout_goes_on_at_the_points_that_the_model_gets(section):
    case = case_of((6, 7), steps=[2])
    keys = {"time": {"target": "delta"}, section: [{"stage": "GridStride", "step": {"x": 2}}]}

    def model(batch):
        return {key: batch[f"{key}_history"] for key in ("volume_u", "volume_p")}

    found = rollout(model, pipeline_of(**keys), case, steps=3)["volume_u"]
    wanted = spread(case, "volume_u")[:, :, :1] * torch.tensor([[2], [4], [8]])
    if section == "transforms":
        wanted[1::2] = torch.nan
    torch.testing.assert_close(found, wanted.flatten(0, 1), equal_nan=True)
