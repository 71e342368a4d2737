"""Windows through the pipeline: histories, targets, deltas and noise, and their way back."""

import pickle
from typing import Annotated, TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor
from torch.testing import assert_close

import typedflow
from tests.aero.windows import (
    MODES,
    MOMENTS,
    NORMALIZED,
    OUTPUTS,
    SPECS,
    STATISTICS,
    config_for,
    pipeline_for,
    rows_of,
    scaled,
    window,
)
from typedflow import CheckError, ConfigError, Normalized, TypeMismatchException, computed
from typedflow.aero import AeroMultistagePipeline
from typedflow.loader import Loader

DELTA = {"target": "delta"}
TARGETS_AT = {
    "points": "surface_position",
    "all": "surface_position",
    "queries": "surface_query_position",
    "queries at the inputs": "surface_query_position",
    "anchors": "surface_anchor_position",
}
BY_SPEED = [{"stage": "Nondimensionalize", "items": list(OUTPUTS), "by": "speed"}]
MIRROR = [{"stage": "RandomMirror", "axis": "y", "probability": 1}]


@pytest.mark.parametrize("transforms", [[], BY_SPEED], ids=["plain", "with a step that waits"])
@pytest.mark.parametrize("mode", MODES)
def test_histories_and_targets_are_the_windows_steps_at_the_targets_rows(mode, transforms):
    pipeline, case = pipeline_for(mode, transforms=transforms), window()
    with typedflow.debug():
        batch = pipeline([case])
    true = {key: case[key] / (2 if transforms else 1) for key in OUTPUTS}
    rows = rows_of(batch, TARGETS_AT[mode])
    assert_close(batch["surface_u_history"][0], true["surface_u"][rows, :2])
    assert_close(batch["surface_u_target"][0], true["surface_u"][rows, 2:])
    assert_close(batch["lift_history"][0], true["lift"][:2])
    assert_close(batch["lift_target"][0], true["lift"][2:])
    assert ("surface_u_input_history" in batch) == mode.startswith("queries")
    if mode.startswith("queries"):
        at_inputs = true["surface_u"][rows_of(batch, "surface_position"), :2]
        assert_close(batch["surface_u_input_history"][0], at_inputs)
    assert pipeline.unverified_edges() == {}


def test_deltas_are_from_the_step_before_and_have_their_own_statistics():
    case = window()
    batch = pipeline_for("all", time=DELTA, **NORMALIZED)([case])
    for key in OUTPUTS:
        assert_close(batch[f"{key}_history"][0], scaled(case[key][..., :2, :], key))
        deltas = case[key][..., 2:, :] - case[key][..., 1:-1, :]
        assert_close(batch[f"{key}_target"][0], scaled(deltas, f"{key}_delta"))


def test_deltas_are_never_on_log_scale_and_keep_their_direction_by_magnitude():
    u = window()["surface_u"]
    deltas = u.diff(dim=1)[:, 1:]
    batch = pipeline_for("all", time=DELTA, **NORMALIZED | {"logscale": ["surface_u"]})([window()])
    assert_close(
        batch["surface_u_history"][0], scaled(u.sign() * u.abs().log1p(), "surface_u_logscale")[:, :2]
    )
    assert_close(batch["surface_u_target"][0], scaled(deltas, "surface_u_delta"))
    batch = pipeline_for("all", time=DELTA, by_magnitude=["surface_u"], **NORMALIZED)([window()])
    assert_close(batch["surface_u_target"][0], deltas / torch.tensor(MOMENTS["surface_u_delta"]).norm())


def test_deltas_need_their_statistics():
    statistics = {key: each for key, each in STATISTICS.items() if not key.startswith("lift_delta")}
    settings = NORMALIZED | {"dataset_statistics": statistics}
    pipeline_for(**settings)
    with pytest.raises(ConfigError, match=r'deltas of "lift".*"lift_delta_mean".*typedflow stats'):
        pipeline_for(time=DELTA, **settings)


@pytest.mark.parametrize("target", ["state", "delta"])
@pytest.mark.parametrize(
    "scaling",
    [{}, NORMALIZED, NORMALIZED | {"logscale": ["surface_u"]}, NORMALIZED | {"by_magnitude": ["surface_u"]}],
    ids=["raw", "moments", "logscale", "by_magnitude"],
)
def test_noise_is_in_the_batchs_units_and_the_target_leads_to_the_true_state(scaling, target):
    pipeline = pipeline_for("all", time={"noise": 0.1, "target": target}, **scaling)
    case = window(rows=2000)
    noisy, clean = pipeline([case]), pipeline.for_evaluation()([case])
    noise = noisy["surface_u_history"] - clean["surface_u_history"]
    assert_close(noise.std((0, 1)), torch.full((2, 2), 0.1), rtol=0.1, atol=0)
    assert noise.mean().abs() < 0.01
    assert not torch.equal(noisy["lift_history"], clean["lift_history"])
    assert torch.equal(noisy["surface_u_target"], clean["surface_u_target"]) == (target == "state")
    assert_close(pipeline.inverse(noisy)["surface_u"][0], case["surface_u"][:, 2:], rtol=1e-4, atol=1e-4)


def test_noise_follows_the_seed_the_index_and_the_epoch():
    def history(seed=0, **more):
        return pipeline_for("all", time={"noise": 1}, seed=seed)([window() | more])["surface_u_history"]

    assert torch.equal(history(), history())
    for other in (history(seed=1), history(index=1), history(epoch=1)):
        assert not torch.equal(other, history())


def test_noise_may_be_for_some_outputs_and_is_the_same_at_the_same_rows():
    pipeline = pipeline_for("queries at the inputs", time={"noise": {"surface_p": 1}})
    noisy, clean = pipeline([window()]), pipeline.for_evaluation()([window()])
    changed = {key for key in noisy if not torch.equal(noisy[key], clean[key])}
    assert changed == {"surface_p_history", "surface_p_input_history"}
    assert torch.equal(noisy["surface_p_history"], noisy["surface_p_input_history"])


def test_noise_is_an_augmentation():
    pipeline = pipeline_for(time={"noise": 0.1})
    assert (pipeline.augments, pipeline.for_evaluation().augments, pipeline_for().augments) == (
        True,
        False,
        False,
    )
    assert not pickle.loads(pickle.dumps(pipeline.for_evaluation())).augments
    assert_close(pickle.loads(pickle.dumps(pipeline))([window()]), pipeline([window()]))
    Loader([window()], pipeline.for_evaluation(), fixed_sampling=True)
    with pytest.raises(ConfigError, match="augments its samples"):
        Loader([window()], pipeline, fixed_sampling=True)


@pytest.mark.parametrize("mode", ["all", "queries"])
def test_histories_and_deltas_turn_with_their_case(mode):
    turn = [{"stage": "RandomRotation", "axis": "z", "degrees": 180}]
    pipeline = pipeline_for(mode, time=DELTA, augmentations=turn)
    turned, plain = pipeline([window()]), pipeline.for_evaluation()([window()])
    matrix = torch.linalg.lstsq(
        *(each["surface_position"].reshape(-1, 2) for each in (plain, turned))
    ).solution
    assert (matrix - torch.eye(2)).abs().max() > 0.1
    for key in [key for key in plain if key.startswith("surface_u")]:
        assert_close(turned[key], plain[key] @ matrix, rtol=1e-3, atol=1e-3)
    assert torch.equal(turned["surface_p_history"], plain["surface_p_history"])


def test_a_turn_that_would_blow_up_the_deltas_is_refused():
    turn = {"augmentations": [{"stage": "RandomRotation", "axis": "z", "degrees": 90}], **NORMALIZED}
    turn["dataset_statistics"] = STATISTICS | {"surface_u_delta_std": [1, 0.01]}
    pipeline_for(**turn)
    with pytest.raises(ConfigError, match='"surface_u" would be turned'):
        pipeline_for(time=DELTA, **turn)


@pytest.mark.parametrize("target", ["state", "delta"])
@pytest.mark.parametrize("mode", MODES)
def test_inverse_gives_physical_states(mode, target):
    pipeline = pipeline_for(mode, time={"target": target}, transforms=[*BY_SPEED, "Center"], **NORMALIZED)
    cases = [window(), window(index=1)]
    undone = pipeline.inverse(pipeline(cases))
    at = "surface_position" if mode == "anchors" else TARGETS_AT[mode]
    for number, (case, rows) in enumerate(zip(cases, rows_of(undone, at).reshape(2, -1), strict=True)):
        assert_close(undone["surface_p"][number], case["surface_p"][rows, 2:])
        assert_close(undone["surface_p_history"][number], case["surface_p"][rows, :2])
        assert_close(undone["lift"][number], case["lift"][2:])
    if mode.startswith("queries"):
        rows = rows_of(undone, "surface_position").reshape(2, -1)[1]
        assert_close(undone["surface_p_input_history"][1], cases[1]["surface_p"][rows, :2])


def test_inverse_takes_states_alone_and_deltas_with_their_history():
    states, deltas = (
        pipeline_for("all", time=each, transforms=BY_SPEED, **NORMALIZED) for each in ({}, DELTA)
    )
    true, batch = window()["surface_u"][None], states([window()])
    undone = states.inverse({"surface_u": batch["surface_u_target"], "speed": batch["speed"]})
    assert_close(undone, {"speed": batch["speed"], "surface_u": true[:, :, 2:]})
    batch = deltas([window()])
    known = {key: batch[key] for key in ("speed", "surface_u_history")}
    assert_close(deltas.inverse(known), known | {"surface_u_history": true[:, :, :2]})
    assert_close(
        deltas.inverse(known | {"surface_u": batch["surface_u_target"]})["surface_u"], true[:, :, 2:]
    )
    with pytest.raises(CheckError, match='holds deltas, so `inverse` needs "surface_u_history"'):
        deltas.inverse({"surface_u": batch["surface_u_target"], "speed": batch["speed"]})
    with pytest.raises(CheckError, match="may differ only in their number of time steps"):
        deltas.inverse(known | {"surface_u": batch["surface_u_target"][:, :, 0]})


def test_an_inverse_that_needs_the_history_says_so():
    def from_first(surface_p, sign):
        return torch.cat([surface_p[:, :1], surface_p[:, 1:] + sign * surface_p[:, :1]], 1)

    @computed("surface_p", inverse=lambda surface_p: from_first(surface_p, 1))
    def rise(surface_p: Float[Tensor, "n t 1"]) -> Float[Tensor, "n t 1"]:
        return from_first(surface_p, -1)

    pipeline = pipeline_for("all", [rise], transforms=["rise"])
    batch = pipeline([window()])
    assert_close(pipeline.inverse(batch)["surface_p"][0], window()["surface_p"][:, 2:])
    with pytest.raises(CheckError, match="Give the outputs and their histories together"):
        pipeline.inverse({"surface_p": batch["surface_p_target"]})


def test_uneven_steps_reach_the_batch_as_they_are():
    steps = torch.tensor([0.1, 0.2, 0.1, 0.4])
    pipeline = pipeline_for(time={"uneven_steps": True}, augmentations=MIRROR, **NORMALIZED)
    assert torch.equal(pipeline([window() | {"time_step": steps}])["time_step"], steps[None])


def test_taking_a_delta_for_a_state_is_a_type_error():
    class States(TypedDict):
        surface_u_history: Annotated[Float[Tensor, "batch n 2 2"], Normalized()]
        surface_u_target: Annotated[Float[Tensor, "batch n 3 2"], Normalized()]

    AeroMultistagePipeline(config_for(**NORMALIZED), batch=States)
    with pytest.raises(TypeMismatchException, match=r"(?s)surface_u_target.*Delta\(\)"):
        AeroMultistagePipeline(config_for(time=DELTA, **NORMALIZED), batch=States)


@pytest.mark.parametrize("name", ["lift_history", "surface_u_input_history", "surface_p_delta"])
def test_a_key_that_time_needs_is_refused(name):
    specs = SPECS | {"conditioning_dims": {name: 1}}
    with pytest.raises(ConfigError, match=f'needs the name "{name}"'):
        config_for(data_specs=specs)


@pytest.mark.parametrize("name", ["surface_p_history", "surface_p_input_history"])
def test_a_step_cannot_add_a_historys_key(name):
    with pytest.raises(ConfigError, match=f'DuplicateKeys adds "{name}"'):
        pipeline_for("queries", transforms=[{"stage": "DuplicateKeys", "key_map": {"surface_p": name}}])


def test_a_sample_without_its_future_makes_no_batch():
    with pytest.raises(CheckError, match="surface_u"):
        pipeline_for()([window(steps=2)])


def test_steps_that_need_one_value_refuse_a_series():
    with pytest.raises(TypeMismatchException, match="lift"):
        pipeline_for(transforms=[{"stage": "Nondimensionalize", "items": ["surface_p"], "by": "lift"}])
    with pytest.raises(ConfigError, match='"surface_p" is no field of width 1'):
        config_for(sampling_weights={"surface": "surface_p"})


def test_outliers_are_judged_by_all_steps_of_a_row():
    keys = {"item": "surface_p", "affected_items": ["surface_position", "surface_u"]}
    batch = pipeline_for("all", transforms=[{"stage": "DropOutliers", "max_value": 19, **keys}])([window()])
    assert_close(batch["surface_p_target"][0], window()["surface_p"][:3, 2:])


def test_steps_that_lie_one_after_the_other_stay_so_and_give_the_same_batch():
    pipeline = pipeline_for("all", time={"target": "delta", "noise": 0.1}, **NORMALIZED)
    by_step = {key: window()[key].transpose(0, 1).contiguous().transpose(0, 1) for key in OUTPUTS[:2]}
    batch, sample = pipeline([window() | by_step] * 2), window() | by_step
    assert_close(batch, pipeline([window()] * 2), rtol=0, atol=0)
    assert all(each.is_contiguous() for each in batch.values())
    for stage in pipeline.sample_processors:
        sample = stage(sample)
    assert all(sample[f"surface_u_{part}"].transpose(0, 1).is_contiguous() for part in ("history", "target"))
