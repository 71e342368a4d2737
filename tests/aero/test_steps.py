"""A config's steps in training batches."""

import pickle
from typing import TypedDict

import pytest
import torch
import yaml
from jaxtyping import Float
from torch import Tensor
from torch.testing import assert_close

from tests.aero.stepping import (
    CP,
    MODES,
    NORMALIZED,
    POINTS,
    SPECS,
    STATISTICS,
    STEPS,
    VARIANTS,
    OneWay,
    Position,
    Pressure,
    ToCp,
    case,
    config_for,
    pipeline_for,
)
from typedflow import (
    CheckError,
    ConfigError,
    MultiStagePipeline,
    Patch,
    RowWise,
    TypeMismatchException,
    computed,
    debug,
    source,
)
from typedflow.aero import AeroConfig, AeroMultistagePipeline
from typedflow.loader import Loader
from typedflow.stages import MomentNormalization, Nondimensionalize
from typedflow.stages.frames import Center, RandomMirror, RandomRotation, RandomTranslation

CASES = [case(0), case(1)]


def with_stage(stage, counts=POINTS, section="transforms", **more):
    name = stage.__name__ if isinstance(stage, type) else stage.name
    settings = {"data_specs": SPECS, "seed": 0, **counts, section: [name], **more}
    return AeroMultistagePipeline(AeroConfig.model_validate(settings, stages=[stage]))


@pytest.mark.parametrize("variant", VARIANTS)
def test_steps_act_as_if_on_the_whole_case_before_any_draw(variant):
    counts = VARIANTS[variant]
    config = config_for(counts, transforms=[*STEPS["transforms"], "RowWiseCp"], **NORMALIZED)
    with debug():
        batch = AeroMultistagePipeline(config)(CASES)
    by_hand = []
    for sample in CASES:
        surface = sample["surface_position"]
        middle = (surface.amin(0) + surface.amax(0)) / 2
        moved = {key: sample[key] - middle for key in ("surface_position", "volume_position")}
        by_hand.append(
            {**sample, **moved, "surface_pressure": sample["surface_pressure"] / (0.5 * sample["u_inf"] ** 4)}
        )
    assert batch.pop("center").shape == (2, 3)
    assert_close(batch, pipeline_for(counts, **NORMALIZED)(by_hand))


@pytest.mark.parametrize("variant", VARIANTS)
def test_augmentations_are_the_same_on_the_drawn_rows_as_on_the_whole_case(variant):
    steps = [*STEPS["augmentations"], {"stage": "RandomTranslation", "distance": 0.5}]
    late, early = (
        pipeline_for(VARIANTS[variant], transforms=STEPS["transforms"], augmentations=each)(CASES)
        for each in (steps, [*steps, "WholeCase"])
    )
    assert_close(late, early)
    plain = pipeline_for(VARIANTS[variant], transforms=STEPS["transforms"])(CASES)
    assert not torch.allclose(late["wind"], plain["wind"])


@pytest.mark.parametrize(("mode", "drawn"), [("points", 12), ("upt", 18), ("ab-upt", 24)])
@pytest.mark.parametrize("row_wise", [False, True])
def test_a_row_wise_step_sees_the_drawn_rows_once_under_the_samples_keys(mode, drawn, row_wise):
    seen = []

    class Look(Patch[Pressure, Pressure], *[RowWise] * row_wise):
        def apply(self, sample):
            seen.append((len(sample["surface_pressure"]), sorted(sample)))
            return {"surface_pressure": sample["surface_pressure"]}

    with_stage(Look, MODES[mode])([case()])
    assert seen == [(drawn if row_wise else 30, sorted(case()))]


def test_the_centre_belongs_to_the_case_and_not_to_its_index():
    pipeline, first = pipeline_for(transforms=["Center"]), case()
    shifted = {**first, "surface_position": first["surface_position"] + 5}
    assert_close(pipeline([shifted])["center"], pipeline([first])["center"] + 5)


def test_center_sees_what_the_steps_before_it_did():
    scaled = {**CP, "items": ["surface_position", "volume_position"]}
    batch = pipeline_for({"num_surface_points": "all"}, transforms=[scaled, "Center"])([case()])
    positions = batch["surface_position"][0]
    assert_close(positions.amin(0), -positions.amax(0))


def test_a_mirror_moves_positions_vectors_and_pseudovectors_together():
    counts = {"num_surface_points": "all", "num_volume_points": "all"}
    batch = pipeline_for(counts, augmentations=[{"stage": "RandomMirror", "axis": "y", "probability": 1}])(
        [case()]
    )
    flip, sample = torch.tensor([1.0, -1.0, 1.0]), case()
    expected = {
        "surface_position": sample["surface_position"] * flip,
        "volume_position": sample["volume_position"] * flip,
        "surface_features": sample["surface_normals"] * flip,
        "surface_friction_target": sample["surface_friction"] * flip,
        "wind": sample["wind"] * flip,
        "volume_vorticity_target": sample["volume_vorticity"] * -flip,
        "surface_pressure_target": sample["surface_pressure"],
    }
    assert_close({key: batch[key][0] for key in expected}, expected)


@pytest.mark.parametrize("axis", "xyz")
def test_a_rotation_is_uniform_within_its_bounds_and_keeps_cross_products(axis):
    rotate = RandomRotation(axis, 20, seed=0, kinds={"a": "vector", "curl": "pseudovector"})
    sample = {"position": torch.eye(3), "a": torch.rand(3, 3)}
    sample["curl"] = torch.linalg.cross(sample["position"], sample["a"])
    at, angles = "xyz".index(axis), []
    for index in range(200):
        turned = rotate({**sample, "index": index})
        assert_close(turned["curl"], torch.linalg.cross(turned["position"], turned["a"]))
        assert_close(turned["position"][at], torch.eye(3)[at])
        angles.append(turned["position"][(at + 1) % 3, (at + 2) % 3].asin().rad2deg())
    assert_close(
        torch.stack(angles).quantile(torch.linspace(0, 1, 5)), torch.linspace(-20, 20, 5), atol=3, rtol=0
    )
    assert torch.stack(angles).abs().max() <= 20


def test_in_a_plane_vorticity_is_one_value_that_a_mirror_reverses():
    sample, kinds = {"position": torch.ones(2, 2), "curl": torch.ones(2, 1)}, {"curl": "pseudovector"}
    assert RandomMirror("x", 1, kinds=kinds)(sample)["curl"].tolist() == [[-1], [-1]]
    assert RandomRotation("z", 90, kinds=kinds)(sample)["curl"].tolist() == [[1], [1]]
    with pytest.raises(ConfigError, match=r'cannot turn 2-D positions about "x"'):
        RandomRotation("x", 90, kinds=kinds)(sample)


def test_in_a_chain_the_steps_know_positions_and_ask_for_other_kinds():
    chain = Center() >> RandomTranslation([0, 0, 2], seed=0)
    sample = {"surface_position": torch.rand(5, 3), "rgb": torch.rand(5, 3)}
    offset = chain.inverse(chain(sample))["surface_position"] - sample["surface_position"]
    assert_close(offset, offset[:1].expand(5, 3) * torch.tensor([0, 0, 1]))
    assert offset.abs().max() > 0.01
    with pytest.raises(CheckError, match=r'"rgb" is as wide as the positions'):
        (chain >> RandomMirror("x"))(sample)
    assert (chain >> RandomMirror("x", 1, kinds={"rgb": "scalar"}))(sample)["rgb"] is sample["rgb"]


def test_a_wide_field_of_no_kind_is_an_error_at_build_unless_it_is_unused_or_derived():
    specs = {
        **SPECS,
        "kinds": {key: kind for key, kind in SPECS["kinds"].items() if key != "surface_normals"},
    }
    with pytest.raises(ConfigError, match=r'RandomMirror: "surface_normals" is as wide as the positions'):
        pipeline_for(data_specs=specs, **STEPS)
    pipeline_for(data_specs=specs, use_physics_features=False, **STEPS)
    dataset = {"root": ".", "fields": {"surface_normals": {"file": "a.vtp", "derive": "normals"}}}
    assert_close(
        pipeline_for(data_specs=specs, dataset=dataset, **STEPS)(CASES), pipeline_for(**STEPS)(CASES)
    )


@pytest.mark.parametrize("mode", MODES)
def test_auxiliary_fields_and_global_outputs_come_with_the_targets(mode):
    samples = [{**each, "surface_area": each["surface_pressure"] * 3} for each in CASES]
    batch = pipeline_for(MODES[mode], **NORMALIZED, augmentations=STEPS["augmentations"])(samples)
    assert_close(batch["surface_area"], (batch["surface_pressure_target"] * 2 + 0.5) * 3)
    assert_close(batch["cd_target"], (torch.tensor([[0.3], [1.3]]) - 0.5) / 2)


@pytest.mark.parametrize("steps", [{}, STEPS])
@pytest.mark.parametrize("mode", MODES)
def test_every_draw_of_a_domain_follows_its_weights(mode, steps):
    sample = case(surface=400)
    sample["surface_area"] = (torch.arange(400) < 40).float()[:, None]
    sample["surface_position"][40:, 2] = 100
    batch = pipeline_for(MODES[mode], sampling_weights={"surface": "surface_area"}, **steps)([sample])
    heights = [batch[key][..., 2] for key in batch if key.endswith("position") and "volume" not in key]
    assert all(each.max() < 3 for each in heights)
    assert batch["surface_area"].min() == 1


@pytest.mark.parametrize("weights", [{}, {"surface": "surface_area"}])
@pytest.mark.parametrize("mode", MODES)
def test_a_step_may_add_a_key_of_the_spec(mode, weights):
    config = config_for(MODES[mode], transforms=["AreaFromPosition"], sampling_weights=weights)
    assert "surface_area" not in config.sample_fields()
    sample = {key: value for key, value in case().items() if key != "surface_area"}
    with debug():
        batch = AeroMultistagePipeline(config)([sample])
    role = {"points": "", "upt": "_query", "ab-upt": "_anchor"}[mode]
    assert_close(batch["surface_area"], batch[f"surface{role}_position"].norm(dim=-1, keepdim=True))
    assert config._transformed(sample)["surface_area"].shape == (30, 1)


def test_a_step_gets_keys_that_the_batch_does_not_need():
    @computed("surface_pressure")
    def tilted(surface_normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n 1"]:
        return surface_normals[:, :1]

    pipeline = with_stage(tilted, {"num_surface_points": "all"})
    assert {"surface_normals", "surface_pressure"} & pipeline.config.sample_fields().keys() == {
        "surface_normals"
    }
    assert torch.equal(pipeline([case()])["surface_pressure_target"][0], case()["surface_normals"][:, :1])


def test_isotropic_scaling_keeps_shapes_and_unnormalized_keys_stay():
    counts, sample = {"num_surface_points": "all"}, case()
    plain = pipeline_for(counts, **NORMALIZED)([sample])
    batch = pipeline_for(
        counts, **NORMALIZED, position_scaling="isotropic", unnormalized=["surface_normals"]
    )([sample])
    shifted = sample["surface_position"] - torch.tensor(STATISTICS["raw_pos_min"])
    assert_close(batch["surface_position"][0], sample["surface_position"] * 125 + 500)
    assert_close(plain["surface_position"][0], shifted * torch.tensor([125, 250, 500]))
    assert torch.equal(batch["surface_features"][0], sample["surface_normals"])
    assert not torch.equal(plain["surface_features"][0], sample["surface_normals"])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("last", ["ToCp", "RowWiseCp", "Gauge"])
def test_the_inverse_undoes_each_step_with_each_cases_own_values(variant, last):
    pipeline = pipeline_for(VARIANTS[variant], transforms=[*STEPS["transforms"], last], **NORMALIZED)
    raw = pipeline_for(VARIANTS[variant])
    batch = pipeline(CASES)
    kept = {key: value.clone() for key, value in batch.items()}
    restored = pipeline.inverse(batch)
    del restored["center"]
    assert_close(restored, raw.inverse(raw(CASES)), atol=2e-3, rtol=1e-3)
    assert_close(batch, kept, atol=0, rtol=0)


@pytest.mark.parametrize("step", [CP, "ToCp"])
def test_the_inverse_of_outputs_asks_for_the_cases_values(step):
    pipeline = pipeline_for({"num_surface_points": 2}, transforms=[step], **NORMALIZED)
    batch = pipeline(CASES)
    outputs = {"surface_pressure": batch["surface_pressure_target"].requires_grad_()}
    with pytest.raises(CheckError, match=r'needs the case.s "u_inf"'):
        pipeline.inverse(outputs)
    physical = pipeline.inverse({**outputs, "u_inf": batch["u_inf"]})["surface_pressure"]
    assert_close(
        physical, pipeline_for({"num_surface_points": 2})(CASES)["surface_pressure_target"], atol=1e-4, rtol=0
    )
    assert physical.requires_grad
    assert pipeline.inverse({"cd": batch["cd_target"]})["cd"].flatten().tolist() == pytest.approx([0.3, 1.3])


def test_the_inverse_refuses_a_step_that_has_none():
    pipeline = pipeline_for(transforms=["OneWay"])
    with pytest.raises(CheckError, match=r'OneWay changes "surface_pressure", but has no method'):
        pipeline.inverse(pipeline(CASES))


def test_evaluation_goes_without_augmentations_and_a_fixed_loader_asks_for_it():
    pipeline = pickle.loads(pickle.dumps(pipeline_for(MODES["upt"], **STEPS)))
    evaluation = pipeline.for_evaluation()
    assert_close(evaluation(CASES), pipeline_for(MODES["upt"], transforms=STEPS["transforms"])(CASES))
    assert (pipeline.augments, evaluation.augments) == (True, False)
    with pytest.raises(ConfigError, match=r"for_evaluation"):
        Loader(CASES, pipeline, fixed_sampling=True)
    Loader(CASES, evaluation, fixed_sampling=True)


@pytest.mark.parametrize("stage", [RandomRotation("z", 10), RandomMirror("y"), RandomTranslation(1)])
def test_a_random_step_counts_as_an_augmentation_in_any_pipeline(stage):
    with pytest.raises(ConfigError, match=f"{stage.name} augments"):
        Loader(CASES, MultiStagePipeline([stage]), fixed_sampling=True)
    Loader(CASES, MultiStagePipeline([RandomMirror("y", probability=1)]), fixed_sampling=True)


def test_a_steps_edges_are_checked_at_build_and_its_results_in_every_mode():
    class Wide(TypedDict):
        surface_pressure: Float[Tensor, "n 2"]

    class Widen(Patch[Pressure, Wide]):
        def apply(self, sample):
            raise AssertionError

    class Double(Patch[Position, Position]):
        def apply(self, sample):
            return {"surface_position": sample["surface_position"].double()}

    with pytest.raises(TypeMismatchException, match=r'(?s)Widen.*"surface_pressure"'):
        with_stage(Widen)
    with pytest.raises(TypeMismatchException, match=r'"u_in" is missing'):
        pipeline_for(transforms=[{**CP, "by": "u_in"}])
    with pytest.raises(TypeMismatchException, match=r'"wind"'):
        pipeline_for(transforms=[{**CP, "by": "wind"}])
    with pytest.raises(CheckError, match=r"(?s)Double.*Float64"):
        with_stage(Double)([case()])
    assert not pipeline_for(transforms=["ToCp", *STEPS["transforms"]], **NORMALIZED).unverified_edges()


def test_a_case_without_inflow_is_named():
    with pytest.raises(CheckError, match=r'index 1: "u_inf" is 0'):
        pipeline_for(transforms=[CP])([case(0), {**case(1), "u_inf": torch.zeros(1)}])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transforms": ["Centre"]}, 'transforms.0: unknown stage "Centre". Did you mean "Center"'),
        ({"transforms": ["os.system"]}, "unknown stage.*--stages"),
        ({"transforms": [{"axis": "y"}]}, 'no "stage"'),
        ({"transforms": [{"stage": "ToCp", "facter": 2}]}, 'no argument "facter". Did you mean "factor"'),
        ({"transforms": [{"stage": "SortByX", "axis": 2}]}, 'SortByX has no argument "axis"'),
        ({"transforms": [{**CP, "items": ["surface_presure"]}]}, 'Did you mean "surface_pressure"'),
        ({"augmentations": ["RandomMirror"]}, 'RandomMirror needs "axis"'),
        ({"augmentations": [{"stage": "RandomMirror", "axis": "Y"}]}, 'Did you mean "y"'),
        ({"augmentations": [{"stage": "RandomMirror", "axis": "y", "probability": 50}]}, "from 0 to 1"),
        ({"augmentations": [{"stage": "RandomTranslation", "distance": [1, 2]}]}, "2 distances for 3 axes"),
        ({"sampling_weights": {"surface": "surface_normals"}}, "no field of width 1"),
        ({"sampling_weights": {"surfac": "surface_area"}}, 'Did you mean "surface"'),
        ({"unnormalized": ["surface_normal"]}, 'Did you mean "surface_normals"'),
        ({"unnormalized": ["cd"], "logscale": ["cd"]}, "under both"),
        ({"position_scaling": "isotropc"}, 'Did you mean "isotropic"'),
        ({"data_specs": {**SPECS, "kinds": {"cd": "vector"}}}, "has the width 1"),
        ({"data_specs": {**SPECS, "kinds": {"wind": "vektor"}}}, 'Did you mean "vector"'),
        ({"data_specs": {**SPECS, "units": {"pressure": "Pa"}}}, 'units: unknown key "pressure"'),
        ({"data_specs": {**SPECS, "global_output_dims": {"wind": 3}}}, "would be both"),
    ],
)
def test_a_mistake_in_the_config_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        pipeline_for(**settings)


def test_a_file_names_offered_stages_and_its_copies_and_pickles_keep_them(tmp_path):
    steps = [{"stage": "ToCp", "factor": 2, "name": "Cp"}]
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"data_specs": SPECS, **POINTS, "transforms": steps}))
    with pytest.raises(ConfigError, match=r'unknown stage "ToCp"'):
        AeroConfig.load(tmp_path / "a.yaml")
    config = AeroConfig.load(tmp_path / "a.yaml", stages=[ToCp])
    assert config.model_dump(mode="json")["transforms"] == steps
    assert pickle.loads(pickle.dumps(config)).model_copy(update={"seed": None}) == config
    other = config.model_copy(update={"transforms": ["ToCp"]})
    assert other.describe_transforms() != config.describe_transforms()
    assert "Cp" in [stage.name for stage in AeroMultistagePipeline(config).sample_processors]


def test_text_becomes_the_number_that_an_argument_asks_for():
    quoted = config_for(transforms=[{**CP, "power": "2"}, {"stage": "ToCp", "factor": "1e3"}])
    assert (quoted.transforms[0].built.power, quoted.transforms[1].built.factor) == (2, 1000)
    with pytest.raises(ConfigError, match='factor: expected a number, got "half"'):
        config_for(transforms=[{"stage": "ToCp", "factor": "half"}])


def test_a_subclass_cannot_lose_the_steps():
    class Own(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            return [each for each in super()._build_sample_processor_pipeline() if each.name != "ToCp"]

    Own(config_for())
    with pytest.raises(ConfigError, match=r'leaves out the config.s steps "ToCp"'):
        Own(config_for(transforms=["ToCp"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"surface_normals_std": None}, 'no value for "surface_normals_std"'),
        ({"u_inf_mean": None, "u_imf_mean": [1]}, 'no value for "u_inf_mean". Did you mean "u_imf_mean"'),
    ],
)
def test_half_of_a_keys_moments_is_an_error(change, message):
    with pytest.raises(ConfigError, match=message):
        pipeline_for(normalize=True, dataset_statistics={**STATISTICS, **change})


def test_a_vector_that_a_transform_adds_needs_a_kind():
    @computed
    def inflow(u_inf: Float[Tensor, "1"]) -> Float[Tensor, "3"]:
        return u_inf.expand(3)

    mirror = {"stage": "RandomMirror", "axis": "y", "probability": 1}
    with pytest.raises(TypeMismatchException, match='"inflow" is as wide as the positions'):
        with_stage(inflow, augmentations=[mirror])
    pipeline = with_stage(inflow, augmentations=[{**mirror, "kinds": {"inflow": "vector"}}])
    assert pipeline([case()])["inflow"].tolist() == [[10, -10, 10]]


def test_the_inverse_refuses_a_chain_in_which_a_stage_has_none():
    pipeline = with_stage((ToCp() >> OneWay()).named("Both"))
    with pytest.raises(CheckError, match='OneWay changes "surface_pressure"'):
        pipeline.inverse(pipeline(CASES))


@pytest.mark.parametrize(
    "step", [RandomMirror("y", kinds={"u": "vector"}), Nondimensionalize(["u"], by="speed")]
)
def test_normalized_values_are_neither_turned_nor_divided(step):
    class Flow(Position):
        u: Float[Tensor, "n 3"]
        speed: Float[Tensor, "1"]

    source(Flow) >> step >> MomentNormalization("u", 1, 2)
    with pytest.raises(TypeMismatchException, match="normalized, not physical"):
        source(Flow) >> MomentNormalization("u", 1, 2) >> step
