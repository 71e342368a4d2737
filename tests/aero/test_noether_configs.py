import pickle

import pytest
import torch
import yaml
from pydantic import BaseModel, ConfigDict, RootModel
from torch.testing import assert_close

from tests.aero.making import AB_UPT, POINTS, SPECS, STATISTICS, UPT, case, config_for, settings
from tests.aero.test_prediction import oracle
from typedflow import CheckError, ConfigError, TypedflowWarning, aero, debug
from typedflow.compat.noether import AeroConfig, AeroMultistagePipeline

CASES = [case(0), case(1)]


@pytest.mark.parametrize(
    ("stock", "meant"),
    [
        ({**UPT, **AB_UPT}, AB_UPT),
        ({**POINTS, "num_geometry_points": 16, "num_surface_anchor_points": 0}, POINTS),
        (
            {**POINTS, "sample_query_points": False, "num_surface_queries": 3},
            {**POINTS, "sample_query_points": False},
        ),
    ],
)
def test_counts_that_noether_passes_over_are_passed_over(stock, meant):
    with pytest.raises(ConfigError):
        config_for(stock)
    pipeline = AeroMultistagePipeline(pipeline_config=settings(stock, kind="pipeline.AeroMultistagePipeline"))
    assert_close(
        pickle.loads(pickle.dumps(pipeline))(CASES), aero.AeroMultistagePipeline(config_for(meant))(CASES)
    )


def test_a_misspelt_count_is_still_refused():
    with pytest.raises(ConfigError, match='Did you mean "num_surface_points"'):
        AeroConfig.model_validate(settings(AB_UPT, num_surfce_points=5))


class Dims(RootModel[dict[str, int]]):
    pass


class Specs(BaseModel):
    position_dim: int = 3
    surface_output_dims: Dims = Dims({"pressure": 1})
    volume_output_dims: Dims | None = None
    use_physics_features: bool = False


class Statistics(BaseModel):
    model_config = ConfigDict(extra="allow")


class PipelineConfig(BaseModel):
    kind: str = "pipeline.AeroMultistagePipeline"
    data_specs: Specs = Specs()
    dataset_statistics: Statistics = Statistics(**STATISTICS, reference_area=2.0)
    num_surface_points: int = 12
    num_supernodes: int | None = None
    collators: list[str] = []
    seed: int | None = 0


def test_a_pydantic_object_is_a_config():
    batch = AeroMultistagePipeline(PipelineConfig())(CASES)
    assert {key: value.shape for key, value in batch.items()} == {
        "surface_position": (2, 12, 3),
        "surface_pressure_target": (2, 12, 1),
    }
    with pytest.warns(TypedflowWarning, match='does not read "collators"'):
        AeroMultistagePipeline(pipeline_config=PipelineConfig(collators=["mine"]))
    with pytest.raises(ConfigError, match="one config"):
        AeroMultistagePipeline()


def test_a_statistics_file_may_hold_keys_of_no_known_form(tmp_path):
    (tmp_path / "stats.yaml").write_text(yaml.safe_dump({**STATISTICS, "_zero": [0], "source": "run 4"}))
    given = settings(POINTS, normalize=True, dataset_statistics=str(tmp_path / "stats.yaml"))
    expected = aero.AeroMultistagePipeline(config_for(POINTS, normalize=True, dataset_statistics=STATISTICS))
    assert_close(
        AeroMultistagePipeline(AeroConfig.model_validate(given).model_copy(update={"seed": 0}))(CASES),
        expected(CASES),
    )


def test_conditioning_may_have_a_leading_axis():
    pipeline = AeroMultistagePipeline(settings(UPT))
    samples = [{**each, "design": each["design"][None]} for each in CASES]
    with debug():
        assert_close(pipeline(samples), aero.AeroMultistagePipeline(config_for(UPT))(CASES))
    assert torch.equal(
        aero.predict(oracle, pipeline, samples[0], 7)["volume_velocity"], case()["volume_velocity"]
    )
    with pytest.raises(CheckError, match=r"must be \[5\] or \[1, 5\]"):
        pipeline([{**case(), "design": torch.ones(2, 5)}])


def test_the_pipeline_is_an_aero_pipeline():
    assert isinstance(
        AeroMultistagePipeline(config_for(POINTS, data_specs=SPECS)), aero.AeroMultistagePipeline
    )


@pytest.mark.filterwarnings("error")
def test_both_kinds_of_moments_are_refused_until_the_config_chooses():
    statistics = {**STATISTICS, "volume_velocity_mean": [0], "volume_velocity_std": [1]}
    given = settings(POINTS, normalize=True, dataset_statistics=statistics)
    with pytest.raises(ConfigError, match='both plain and log moments for "volume_velocity"'):
        AeroMultistagePipeline(given)
    for choice in [], ["volume_velocity"]:
        AeroMultistagePipeline({**given, "logscale": choice})
