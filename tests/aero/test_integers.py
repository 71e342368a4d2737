"""Keys of whole numbers reach a batch as they are, beside the packed features."""

import pytest
import torch
from jaxtyping import Float, Int64
from torch import Tensor
from torch.testing import assert_close

import typedflow
from tests.aero.windows import MODES
from typedflow import CheckError, ConfigError, computed
from typedflow.aero import AeroConfig, AeroMultistagePipeline, predict

BIG = 2**40
SPECS = {
    "position_dim": 2,
    "conditioning_dims": {"family": 2},
    "dtypes": dict.fromkeys(["surface_type", "label", "family"], "int64"),
    "domains": {
        "surface": {
            "output_dims": {"p": 1},
            "feature_dim": {"surface_type": 2, "depth": 1},
            "auxiliary_dims": {"label": 1},
        }
    },
}
STATISTICS = {"raw_pos_min": 0, "raw_pos_max": 1000} | {
    f"{key}_{moment}": 2
    for key in ("surface_p", "depth", "surface_type", "family")
    for moment in ("mean", "std")
}


def config_for(mode="points", specs=(), stages=(), **more):
    scaling = {"normalize": True, "dataset_statistics": STATISTICS, "use_physics_features": True}
    return AeroConfig.model_validate(
        {"data_specs": SPECS | dict(specs), **MODES[mode], **scaling, **more}, stages=stages
    )


def case():
    rows = torch.arange(20)[:, None]
    floats = {"surface_position": rows.repeat(1, 2), "surface_p": rows, "depth": rows}
    whole = {"surface_type": BIG + rows.repeat(1, 2), "label": rows, "family": torch.tensor([3, 1])}
    return {key: each.float() for key, each in floats.items()} | whole


@pytest.mark.parametrize("mode", MODES)
def test_they_are_neither_normalized_nor_packed_nor_turned(mode):
    pipeline = AeroMultistagePipeline(
        config_for(mode, augmentations=[{"stage": "RandomMirror", "axis": "y"}])
    )
    with typedflow.debug():
        batch = pipeline([case()])
    prefixes = [key.removesuffix("_features") for key in batch if key.endswith("_features")]
    assert len(prefixes) == (2 if mode.startswith("queries") else 1)
    for prefix in prefixes:
        rows = batch[f"{prefix}_position"].reshape(-1, 2)[:, 0].round().long()
        assert_close(batch[f"{prefix}_type"][0], case()["surface_type"][rows])
        assert_close(batch[f"{prefix}_features"][0], (case()["depth"][rows] - 2) / 2)
    assert_close(batch["label"][0], case()["label"][rows])
    assert_close(batch["family"][0], case()["family"])
    assert_close(pipeline.inverse(batch)["surface_type"], batch[f"{prefixes[0]}_type"])
    assert pipeline.unverified_edges() == {}


@pytest.mark.parametrize("mode", MODES)
def test_predict_gives_them_chunk_by_chunk(mode):
    def model(batch):
        kinds = batch.get("surface_query_type", batch.get("surface_type"))
        return {"surface_p": (kinds[..., :1] - BIG - 2) / 2}

    unlabelled = {key: each for key, each in case().items() if key not in ("label", "surface_p")}
    found = predict(model, AeroMultistagePipeline(config_for(mode)), unlabelled, 8)
    assert_close(found["surface_p"], case()["surface_p"])


def test_a_step_may_make_one_and_one_may_weight_the_draws():
    @computed
    def label(depth: Float[Tensor, "n 1"]) -> Int64[Tensor, "n 1"]:
        return (depth > 9).long()

    config = config_for(stages=[label], transforms=["label"], sampling_weights={"surface": "label"})
    batch = AeroMultistagePipeline(config)([{key: each for key, each in case().items() if key != "label"}])
    assert_close(batch["label"], torch.ones(1, 7, 1, dtype=torch.int64))


def test_floats_are_refused_for_them():
    with pytest.raises(CheckError, match=r"(?s)label.*Int64"):
        AeroMultistagePipeline(config_for())([case() | {"label": torch.zeros(20, 1)}])


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ({"dtypes": {"surface_position": "int64"}}, "a position moves with its case"),
        ({"kinds": {"surface_type": "vector"}}, "a vector moves with its case"),
        ({"dtypes": {"surface_p": "int64"}}, 'List labels under "auxiliary_dims"'),
    ],
)
def test_what_cannot_be_whole_is_refused(specs, message):
    with pytest.raises(ConfigError, match=message):
        config_for(specs=specs)
