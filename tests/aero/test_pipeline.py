import pickle
from typing import TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor

from tests.aero.making import AB_UPT, MODES, POINTS, SPECS, STATISTICS, UPT, case, config_for
from tests.clouds import same
from typedflow import CheckError, ConfigError, Patch, TypeMismatchException, debug
from typedflow.aero import AeroMultistagePipeline
from typedflow.stages import DefaultCollator, DropOutliers

TARGETS = ("surface_pressure_target", "volume_velocity_target")
QUERIES = {
    "surface_query_position": (2, 6, 3),
    "volume_query_position": (2, 7, 3),
    TARGETS[0]: (2, 6, 1),
    TARGETS[1]: (2, 7, 3),
}
INPUT_FEATURES = {"surface_features": (2, 12, 4), "volume_features": (2, 20, 4)}
QUERY_FEATURES = {**INPUT_FEATURES, "surface_query_features": (2, 6, 4), "volume_query_features": (2, 7, 4)}
DENSE = {"surface_position": (2, 12, 3), "volume_position": (2, 20, 3)}
SPARSE = {
    "surface_position": (24, 3),
    "surface_position_batch_idx": (24,),
    "surface_position_supernode_idx": (8,),
}
BATCHES = [
    (POINTS, {**DENSE, TARGETS[0]: (2, 12, 1), TARGETS[1]: (2, 20, 3)}, INPUT_FEATURES),
    (UPT, {**DENSE, **SPARSE, **QUERIES}, QUERY_FEATURES),
    ({**UPT, "num_supernodes": 0}, {**DENSE, **QUERIES}, QUERY_FEATURES),
    (
        AB_UPT,
        {
            "geometry_position": (32, 3),
            "geometry_batch_idx": (32,),
            "geometry_supernode_idx": (10,),
            "surface_anchor_position": (2, 8, 3),
            "volume_anchor_position": (2, 9, 3),
            TARGETS[0]: (2, 8, 1),
            TARGETS[1]: (2, 9, 3),
        },
        {"surface_anchor_features": (2, 8, 4), "volume_anchor_features": (2, 9, 4)},
    ),
    (
        {"num_volume_points": "all"},
        {"volume_position": (2, 50, 3), TARGETS[1]: (2, 50, 3)},
        {"volume_features": (2, 50, 4)},
    ),
]


def batch_of(counts, samples=None, **more):
    return AeroMultistagePipeline(config_for(counts, **more))(samples or [case(0), case(1)])


@pytest.mark.parametrize("physics", [False, True])
@pytest.mark.parametrize(("counts", "shapes", "features"), BATCHES)
def test_batch_keys_shapes_and_dtypes(counts, shapes, features, physics):
    with debug():
        batch = batch_of(counts, use_physics_features=physics)
    assert {key: value.shape for key, value in batch.items()} == {
        **shapes,
        **(features if physics else {}),
        "design": (2, 5),
    }
    assert all(
        value.dtype == (torch.int64 if key.endswith("idx") else torch.float32) for key, value in batch.items()
    )


@pytest.mark.parametrize("shared_queries", [False, True])
@pytest.mark.parametrize(("mode", "role"), [("points", ""), ("upt", "_query"), ("ab-upt", "_anchor")])
def test_targets_and_features_stay_with_their_points(mode, role, shared_queries):
    counts = MODES[mode]
    if shared_queries and mode != "ab-upt":
        counts, role = {**POINTS, "sample_query_points": False}, "_query"
    batch = batch_of(counts, use_physics_features=True)
    surface, volume = (batch[f"{domain}{role}_position"][..., :1] for domain in ("surface", "volume"))
    assert torch.equal(batch[TARGETS[0]], surface + 100)
    assert torch.equal(batch[TARGETS[1]], (volume + 300).expand(-1, -1, 3))
    assert torch.equal(batch[f"surface{role}_features"], torch.cat([surface * 0, *[surface + 200] * 3], -1))
    assert torch.equal(batch[f"volume{role}_features"], torch.cat([volume + 400, *[volume + 500] * 3], -1))
    if "sample_query_points" in counts:
        assert torch.equal(batch["volume_position"], batch["volume_query_position"])


def test_feature_columns_follow_the_spec():
    reordered = {
        "position_dim": 3,
        "volume_output_dims": {"velocity": 3},
        "volume_feature_dim": {"volume_normals": 3, "volume_sdf": 1},
    }
    batch = batch_of(
        {"num_volume_points": 5, "num_volume_queries": 5}, data_specs=reordered, use_physics_features=True
    )
    for prefix in "volume", "volume_query":
        assert (batch[f"{prefix}_features"] - batch[f"{prefix}_position"][..., :1])[0, 0].tolist() == [
            500,
            500,
            500,
            400,
        ]


def test_the_seed_fixes_every_draw_and_keeps_them_apart():
    counts = {**UPT, "num_volume_queries": 20}
    batch = batch_of(counts)
    assert same(batch, batch_of(counts))
    assert not torch.equal(batch["volume_position"], batch["volume_query_position"])
    other_seed = batch_of(counts, seed=1)
    assert not torch.equal(batch["volume_position"][1], other_seed["volume_position"][0])
    assert not torch.equal(
        batch["surface_position_supernode_idx"], other_seed["surface_position_supernode_idx"]
    )


@pytest.mark.parametrize(
    ("counts", "prefix", "each"), [(UPT, "surface_position", 4), (AB_UPT, "geometry", 5)]
)
def test_supernodes_point_into_their_own_sample(counts, prefix, each):
    batch = batch_of(counts)
    assert batch[f"{prefix}_batch_idx"][batch[f"{prefix}_supernode_idx"]].tolist() == [0] * each + [1] * each


def test_any_domain_and_field_names_serve():
    specs = {
        "position_dim": 2,
        "domains": {"rear_wing": {"output_dims": {"wall_shear": 2}, "feature_dim": {"curvature": 1}}},
    }
    sample = {
        "rear_wing_position": torch.rand(9, 2),
        "rear_wing_wall_shear": torch.rand(9, 2),
        "curvature": torch.rand(9, 1),
    }
    batch = batch_of(
        {"num_rear_wing_anchor_points": 3}, [sample], data_specs=specs, use_physics_features=True
    )
    assert batch.keys() == {
        "rear_wing_anchor_position",
        "rear_wing_anchor_features",
        "rear_wing_wall_shear_target",
    }


@pytest.mark.parametrize("mode", MODES)
def test_the_inverse_undoes_normalizing_renaming_and_packing(mode):
    raw = AeroMultistagePipeline(config_for(MODES[mode], use_physics_features=True))
    scaled = AeroMultistagePipeline(
        raw.config.model_copy(update={"normalize": True, "dataset_statistics": STATISTICS})
    )
    plain, batch = raw([case()]), scaled([case()])
    torch.testing.assert_close(batch[TARGETS[0]], (plain[TARGETS[0]] - 100) / 50)
    torch.testing.assert_close(
        batch[TARGETS[1]], (plain[TARGETS[1]].log1p() - torch.tensor([1, 2, 3])) / torch.tensor([2, 2, 1])
    )
    restored = scaled.inverse(batch)
    assert {"surface_pressure", "volume_velocity", "volume_sdf", "volume_normals"} <= restored.keys()
    torch.testing.assert_close(restored, raw.inverse(plain), atol=1e-3, rtol=1e-5)
    assert torch.equal(
        scaled.inverse({"surface_pressure": batch[TARGETS[0]]})["surface_pressure"],
        restored["surface_pressure"],
    )


@pytest.mark.parametrize(
    ("normalize", "own_statistics", "given"),
    [(False, {}, 7), (True, {}, 2), (True, {"surface_sdf_mean": [5], "surface_sdf_std": [4]}, 0.5)],
)
def test_a_made_sdf_is_always_zero_under_the_volumes_statistics(normalize, own_statistics, given):
    samples = [case(), {**case(), "surface_sdf": torch.full((30, 1), 7.0)}]
    batch = batch_of(
        POINTS,
        samples,
        use_physics_features=True,
        normalize=normalize,
        dataset_statistics=STATISTICS | own_statistics,
    )
    assert batch["surface_features"][:, 0, 0].tolist() == [-1.5, given]


@pytest.mark.parametrize(
    ("statistics", "error", "message"),
    [
        (None, ConfigError, 'no "dataset_statistics"'),
        ("absent.yaml", ConfigError, "absent.yaml, which does not exist"),
        ({**STATISTICS, "raw_pos_max": None}, ConfigError, "raw_pos_max"),
        ({**STATISTICS, "surface_pressure_std": None}, ConfigError, "surface_pressure_std"),
        ({**STATISTICS, "surface_pressure_mean": [0, 0, 0]}, TypeMismatchException, "3 channels"),
    ],
)
def test_statistics_that_do_not_serve_are_refused_at_build(statistics, error, message):
    AeroMultistagePipeline(config_for(POINTS, normalize=True, dataset_statistics=STATISTICS))
    with pytest.raises(error, match=message):
        AeroMultistagePipeline(config_for(POINTS, normalize=True, dataset_statistics=statistics))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"surface_pressure": torch.zeros(29, 1)}, '"surface_pressure" .*"29 1"'),
        ({"volume_velocity": torch.zeros(50, 2)}, '"volume_velocity" .*"50 2"'),
        ({"volume_position": torch.zeros(50, 3).double()}, "Float64"),
        (case(4, surface=3), "has 3 rows"),
    ],
)
def test_a_bad_case_is_named_in_every_mode(mode, change, message):
    with pytest.raises(CheckError, match=f"(?s)index 4.*{message}"):
        batch_of(MODES[mode], [case(3), {**case(4), **change}])


def test_short_cases_follow_when_short():
    samples = [case(0), case(1, surface=5)]
    assert batch_of(POINTS, samples, when_short="repeat")["surface_position"].shape == (2, 12, 3)
    assert batch_of(POINTS, samples[1:], when_short="all")["surface_position"].shape == (1, 5, 3)
    with pytest.raises(CheckError, match="batch size of 1"):
        batch_of(POINTS, samples, when_short="all")


def test_a_config_without_counts_is_no_pipeline():
    with pytest.raises(ConfigError, match="Every count"):
        AeroMultistagePipeline(config_for({}, data_specs=SPECS))


class HasSdf(TypedDict):
    volume_sdf: Float[Tensor, "n 1"]


class HasWeight(TypedDict):
    weight: Float[Tensor, "n 1"]


class Weigh(Patch[HasSdf, HasWeight]):
    def apply(self, sample):
        return {"weight": 1 / sample["volume_sdf"]}


class Weighted(AeroMultistagePipeline):
    def _build_sample_processor_pipeline(self):
        return [*super()._build_sample_processor_pipeline(), Weigh()]

    def _build_collator_pipeline(self):
        return [*super()._build_collator_pipeline(), DefaultCollator(["weight"])]


def test_rows_that_are_filtered_after_the_draws_are_stacked_only_if_the_config_says_all():
    class Trimmed(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            trim = DropOutliers(TARGETS[0], ["surface_position"], max_value=1e9)
            return [*super()._build_sample_processor_pipeline(), trim]

    with pytest.raises(TypeMismatchException, match="filtered rows are stacked"):
        Trimmed(config_for(POINTS))
    for config in (config_for({**POINTS, "num_surface_points": "all"}), config_for(POINTS, when_short="all")):
        assert len(Trimmed(config)([case()])["surface_position"]) == 1


def test_a_subclass_adds_stages_which_are_checked_against_the_config():
    pipeline = pickle.loads(pickle.dumps(Weighted(config_for(POINTS, use_physics_features=True))))
    assert pipeline([case()])["weight"].shape == (1, 20, 1)
    with pytest.raises(TypeMismatchException, match='"volume_sdf" is missing'):
        Weighted(config_for(POINTS, use_physics_features=False))
