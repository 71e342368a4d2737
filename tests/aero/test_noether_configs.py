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
    given["logscale"] = ["volume_velocity"]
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


@pytest.mark.parametrize("choice", [{}, {"logscale": []}])
def test_log_moments_are_used_only_where_the_config_says_so(choice):
    def targets(statistics, **more):
        given = settings({"num_volume_points": "all"}, normalize=True, dataset_statistics=statistics, **more)
        return AeroMultistagePipeline(given)([case()])["volume_velocity_target"][0]

    wing, raw = {**STATISTICS, "volume_velocity_magnitude_mean": 20}, case()["volume_velocity"]
    with pytest.raises(ConfigError, match='only log moments for "volume_velocity"'):
        targets(wing, **choice)
    assert_close(targets(wing, logscale=["volume_velocity"])[:, 0], (raw[:, 0].log1p() - 1) / 2)
    by_magnitude = {**wing, "volume_velocity_mean": [0], "volume_velocity_std": [20]}
    assert_close(targets(by_magnitude, logscale=[]), raw / 20)


@pytest.mark.parametrize(
    ("counts", "count", "key"),
    [
        (POINTS, "num_surface_points", "surface_position"),
        (UPT, "num_volume_queries", "volume_query_position"),
        (UPT, "num_supernodes", "surface_position_supernode_idx"),
        (AB_UPT, "num_surface_anchor_points", "surface_anchor_position"),
        (AB_UPT, "num_geometry_points", "geometry_position"),
        (AB_UPT, "num_geometry_supernodes", "geometry_supernode_idx"),
    ],
)
def test_a_billion_gives_every_row_in_random_order(counts, count, key):
    def rows(pipeline):
        return pipeline([case()])[key].flatten()

    stock = settings({**counts, count: 1_000_000_000})
    ordered = rows(aero.AeroMultistagePipeline(aero.AeroConfig.model_validate(stock)))
    assert torch.equal(rows(AeroMultistagePipeline({**stock, count: "all"})), ordered)
    pipeline = AeroMultistagePipeline(AeroConfig.model_validate(stock).model_copy(update={"seed": 0}))
    with debug():
        shuffled = rows(pipeline)
    assert not torch.equal(shuffled, ordered)
    assert torch.equal(shuffled.sort().values, ordered)
    assert torch.equal(rows(pickle.loads(pickle.dumps(pipeline))), shuffled)
    assert torch.equal(rows(AeroMultistagePipeline(pipeline.config.model_dump())), shuffled)
    assert torch.equal(
        aero.predict(oracle, pipeline, case(), 7)["surface_pressure"], case()["surface_pressure"]
    )
    # As earlier releases stored it.
    del pipeline.config.__pydantic_private__["_shuffled_counts"]
    assert torch.equal(rows(pickle.loads(pickle.dumps(pipeline))), ordered)


def test_shuffled_targets_stay_at_their_points_in_a_new_order_for_each_case():
    batch = AeroMultistagePipeline(settings({"num_surface_points": "1e9"}))(CASES)
    assert torch.equal(batch["surface_pressure_target"], batch["surface_position"][..., :1] + 100)
    assert not torch.equal(*batch["surface_position"])


def test_flattening_the_conditioning_is_no_addition_to_the_state():
    assert not AeroMultistagePipeline(settings(UPT)).state_dict()["additions"]
