import pytest
import torch

from tests.aero.making import MODES, POINTS, STATISTICS, case, config_for
from tests.aero.test_pipeline import Weighted
from typedflow import CheckError, ConfigError, debug
from typedflow.aero import AeroMultistagePipeline, predict

OUTPUTS = ("surface_pressure", "volume_velocity")
VARIANTS = {
    **MODES,
    "queries at the inputs": {**POINTS, "sample_query_points": False},
    "supernodes without queries": {**POINTS, "num_supernodes": 6},
    "queries only": {"num_surface_queries": 3, "num_volume_queries": 3},
}


def oracle(batch):
    return {key.removesuffix("_target"): value for key, value in batch.items() if key.endswith("_target")}


def pipeline_for(counts, **more):
    return AeroMultistagePipeline(config_for(counts, use_physics_features=True, **more))


@pytest.mark.parametrize("chunk_size", [1, 7, 25, 1000])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_row_comes_back_in_order_and_in_physical_units(variant, chunk_size):
    pipeline = pipeline_for(VARIANTS[variant], normalize=True, dataset_statistics=STATISTICS)
    with debug(chunk_size == 7):
        predicted = predict(oracle, pipeline, case(), chunk_size)
    torch.testing.assert_close(predicted, {key: case()[key] for key in OUTPUTS}, rtol=1e-5, atol=0)


@pytest.mark.parametrize(("mode", "role"), [("points", ""), ("upt", "_query"), ("ab-upt", "_query")])
def test_without_targets_the_model_sees_each_row_once_and_fixed_inputs(mode, role):
    seen = []

    def model(batch):
        seen.append(batch)
        return {
            "surface_pressure": batch[f"surface{role}_features"][0, :, 1],
            "volume_velocity": batch[f"volume{role}_position"],
        }

    sample = {key: value for key, value in case().items() if key not in OUTPUTS}
    predicted = predict(model, pipeline_for(MODES[mode], seed=None), sample, chunk_size=16)
    assert torch.equal(predicted["volume_velocity"], sample["volume_position"])
    assert torch.equal(predicted["surface_pressure"], sample["surface_normals"][:, :1])
    assert [batch[f"volume{role}_position"].shape[1] for batch in seen] == (
        [16, 16, 16, 2] if role else [12, 13, 12, 13]
    )
    assert not any(key.endswith("_target") for key in seen[0])
    fixed = [key for key in seen[0] if role and "_query_" not in key]
    assert all(torch.equal(batch[key], seen[0][key]) for batch in seen for key in fixed)


def test_a_point_models_chunks_cover_the_whole_mesh():
    spans = []

    def model(batch):
        spans.append(float(batch["volume_position"].max() - batch["volume_position"].min()))
        return oracle(batch)

    predict(model, pipeline_for(POINTS), case(volume=1000), chunk_size=50)
    assert min(spans) > 900


def test_a_module_runs_in_evaluation_mode_and_is_left_as_it_was():
    class Model(torch.nn.Dropout):
        def forward(self, batch):
            assert not torch.is_grad_enabled()
            return {"volume_velocity": super().forward(batch["volume_position"])}

    model = Model()
    assert torch.equal(
        predict(model, pipeline_for(POINTS), case())["volume_velocity"], case()["volume_position"]
    )
    assert model.training


def test_a_subclasss_stages_take_part_and_edited_lists_are_refused():
    pipeline = Weighted(config_for(POINTS, use_physics_features=True))
    predicted = predict(
        lambda batch: {"volume_velocity": batch["weight"].expand(-1, -1, 3)}, pipeline, case(), 16
    )
    assert torch.equal(predicted["volume_velocity"][:, :1], 1 / case()["volume_sdf"])
    pipeline.batch_processors.append(dict)
    with pytest.raises(ConfigError, match="were edited"):
        predict(oracle, pipeline, case())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: batch["volume_position"], "must return a dict"),
        (lambda batch: {"surface_presure": 0}, 'Did you mean "surface_pressure"'),
        (
            lambda batch: {"volume_velocity": batch["volume_position"][..., :2]},
            r"\[1, 50, 2\].*needs \[1, 50, 3\]",
        ),
    ],
)
def test_a_wrong_model_output_is_explained(model, message):
    with pytest.raises(CheckError, match=message):
        predict(model, pipeline_for(POINTS), case(), 50)


def test_a_sample_and_a_list_of_samples_are_not_taken_for_each_other():
    pipeline = pipeline_for(POINTS)
    with pytest.raises(CheckError, match=r"takes one sample, such as dataset\[0\], not list"):
        predict(oracle, pipeline, [case()])
    with pytest.raises(CheckError, match=r"got one sample. Write \[sample\]"):
        pipeline(case())


@pytest.mark.parametrize("mode", MODES)
def test_the_inverse_refuses_outputs_of_which_it_knows_none(mode):
    pipeline = pipeline_for(MODES[mode], normalize=True, dataset_statistics=STATISTICS)
    values = torch.zeros(1, 4, 1)
    assert pipeline.inverse({"surface_pressure": values, "loss": 1}).keys() == {"surface_pressure", "loss"}
    with pytest.raises(
        CheckError, match=r'nothing to undo for "surface_presure". Did you mean "surface_pressure"'
    ):
        pipeline.inverse({"surface_presure": values})
