"""`predict` under `time`: states in physical units, and no future in a model's inputs."""

import pytest
import torch
from jaxtyping import Float
from torch import Tensor
from torch.testing import assert_close

from tests.aero.windows import (
    MODES,
    NORMALIZED,
    OUTPUTS,
    SPECS,
    ByPeak,
    Low,
    Series,
    config_for,
    exact_model,
    rows_of,
    window,
)
from typedflow import CheckError, computed
from typedflow.aero import AeroMultistagePipeline, predict
from typedflow.stages import DuplicateKeys

STEPS = ["Center", {"stage": "Nondimensionalize", "items": list(OUTPUTS), "by": "speed"}]
FUTURE = {key: window()[key][..., 2:, :] for key in OUTPUTS}
WITH_FEATURE = {
    "data_specs": SPECS
    | {"domains": {"surface": {"output_dims": {"u": 2, "p": 1}, "feature_dim": {"level": 1}}}},
    "use_physics_features": True,
}


def predicted(config, sample=None, model=None, kind=AeroMultistagePipeline, **keywords):
    return predict(model or exact_model(config), kind(config), sample or window(), **keywords)


def batches_of(config, sample=None, kind=AeroMultistagePipeline):
    seen = []
    predicted(config, sample, lambda batch: exact_model(config)(seen.append(batch) or batch), kind)
    return seen


@pytest.mark.parametrize("target", ["state", "delta"])
@pytest.mark.parametrize("mode", MODES)
def test_an_exact_model_gives_the_true_states(mode, target):
    config = config_for(mode, time={"target": target, "noise": 1}, transforms=STEPS, **NORMALIZED)
    assert_close(predicted(config, chunk_size=8), FUTURE)
    assert_close(predicted(config, window(steps=2)), FUTURE)


@pytest.mark.parametrize("mode", MODES)
def test_the_model_gets_nothing_of_the_future(mode):
    other = window()
    for key in OUTPUTS:
        other[key][..., 2:, :] = torch.nan
    config = config_for(mode, transforms=[{"stage": "DuplicateKeys", "key_map": {"lift": "copy"}}])
    batches = batches_of(config)
    assert_close(batches, batches_of(config, other))
    assert not [key for key in batches[0] if key.endswith("_target") or key == "copy"]


def test_anchors_keep_their_histories_and_the_queries_beside_them_have_their_own():
    [batch], u = batches_of(config_for("anchors")), window()["surface_u"]
    assert_close(batch["surface_u_history"][0], u[rows_of(batch, "surface_anchor_position"), :2])
    assert_close(batch["surface_u_query_history"][0], u[:, :2])


def test_a_model_may_leave_out_a_horizon_of_one_but_no_other():
    def persistence(batch):
        return {key: batch[f"{key}_history"][..., -1, :] for key in OUTPUTS}

    present = {key: window()[key][..., 1:2, :] for key in OUTPUTS}
    assert_close(predicted(config_for(time={"horizon": 1}), window(3), persistence), present)
    with pytest.raises(CheckError, match=r"\[1, 7, 2\].*needs \[1, 7, 3, 2\]"):
        predicted(config_for(), model=persistence)


def test_a_sample_needs_its_history_or_a_whole_window():
    with pytest.raises(CheckError, match=r"\[20, 3, 2\].*the history's 2 steps, or a window's 5"):
        predicted(config_for(), window(steps=3))
    with pytest.raises(CheckError, match='lacks "lift", whose history'):
        predicted(config_for(), {key: each for key, each in window().items() if key != "lift"})


@pytest.mark.parametrize(
    "look",
    [
        lambda p: p.mean(1),
        lambda p: p.amin(1),
        lambda p: p[:, -1],
        lambda p: (p[:, 2] > 1e4).float(),
        lambda p: torch.tensor(p.numpy().max(1)),
    ],
)
def test_a_feature_may_be_made_of_the_history_but_not_of_the_future(look):
    def config_seeing(steps):
        @computed
        def level(surface_p: Series) -> Float[Tensor, "n 1"]:
            return look(surface_p[:, steps])

        return config_for("all", [level], transforms=["level"], **WITH_FEATURE)

    [batch] = batches_of(config_seeing([0, 1, 1]))
    assert_close(batch["surface_features"][0], look(window()["surface_p"][:, [0, 1, 1]]))
    with pytest.raises(CheckError, match=r'level: .*"level" depends on the future of "surface_p".*:2, :\]'):
        predicted(config_seeing([0, 1, 2]))


def test_the_future_is_followed_through_other_keys():
    @computed
    def level(copy: Series) -> Float[Tensor, "n 1"]:
        return copy.mean(1)

    steps = [{"stage": "DuplicateKeys", "key_map": {"surface_p": "copy"}}, "level"]
    with pytest.raises(CheckError, match='"level" depends on the future of "copy"'):
        predicted(config_for("all", [level], transforms=steps, **WITH_FEATURE))


@pytest.mark.parametrize("mode", ["points", "queries"])
def test_a_window_may_be_scaled_by_its_history_but_not_by_its_future(mode):
    def config(steps):
        return config_for(
            mode, [ByPeak], {"target": "delta"}, transforms=[{"stage": "ByPeak", "steps": steps}]
        )

    assert_close(predicted(config(2)), FUTURE)
    with pytest.raises(
        CheckError, match='ByPeak: what it makes of the history of "surface_p" depends on the fut'
    ):
        predicted(config(3))


def test_what_only_a_loss_needs_may_be_made_of_the_future():
    @computed
    def weight(surface_p: Series) -> Float[Tensor, "n 1"]:
        return surface_p[:, -1]

    domains = {"surface": {"output_dims": {"u": 2, "p": 1}, "auxiliary_dims": {"weight": 1}}}
    config = config_for("all", [weight], transforms=["weight"], data_specs=SPECS | {"domains": domains})
    assert "weight" in AeroMultistagePipeline(config)([window()])
    assert_close(predicted(config), FUTURE)
    with pytest.raises(CheckError, match='"weight" depends on "surface_p", whose future no prediction has'):
        predicted(config, model=lambda batch: {"surface_p": batch["weight"]})


def test_rows_may_be_picked_by_the_history_but_not_by_the_future():
    found = predicted(config_for("all", [Low], transforms=[{"stage": "Low", "step": 0}]))["surface_u"]
    assert_close(found[:10], FUTURE["surface_u"][:10])
    assert found[10:].isnan().all()
    with pytest.raises(CheckError, match='Low: its rows depend on the future of "surface_p"'):
        predicted(config_for("all", [Low], transforms=[{"stage": "Low", "step": 2}]))


def test_a_subclass_cannot_hand_the_targets_to_the_model():
    class Copying(AeroMultistagePipeline):
        def _build_batch_processor_pipeline(self):
            return [DuplicateKeys({"surface_p_target": "hint", "surface_p_history": "past"})]

    [batch] = batches_of(config_for("all"), kind=Copying)
    assert "past" in batch
    assert "hint" not in batch


@pytest.mark.parametrize("target", ["state", "delta"])
def test_a_subclasss_own_code_may_use_the_history_but_not_the_future(target):
    def peeking_at(step):
        class Peeking(AeroMultistagePipeline):
            def __call__(self, samples):
                return {**super().__call__(samples), "hint": samples[0]["lift"][None, step]}

        return Peeking

    config = config_for(time={"target": target}, transforms=STEPS, **NORMALIZED)
    assert_close(predicted(config, kind=peeking_at(1)), FUTURE)
    with pytest.raises(CheckError, match='"hint" depends on the future'):
        predicted(config, kind=peeking_at(2))
