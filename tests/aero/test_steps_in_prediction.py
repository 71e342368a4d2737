"""`predict` through steps and subclasses' stages: it follows the rows and the units, or refuses."""

from typing import TypedDict

import pytest
import torch
from jaxtyping import Float
from torch.testing import assert_close

from tests.aero.stepping import (
    CP,
    MODES,
    NORMALIZED,
    OUTPUTS,
    POINTS,
    STEPS,
    VARIANTS,
    OneWay,
    Position,
    Pressure,
    SortByHand,
    SortByX,
    ToCp,
    case,
    config_for,
    oracle,
    pipeline_for,
    without_targets,
)
from typedflow import CheckError, ConfigError, Patch, Select, debug
from typedflow.aero import AeroMultistagePipeline, predict
from typedflow.stages import BatchRenameKeys, DropOutliers, MomentNormalization, PointSampling
from typedflow.stages.frames import RandomMirror, RandomRotation

ROLES = {"points": "", "upt": "_query", "ab-upt": "_query"}
SURFACE = ["surface_position", "surface_pressure", "surface_friction", "surface_normals", "surface_area"]


def assert_true_values(predicted, sample, keys=OUTPUTS):
    assert_close(predicted, {key: sample[key] for key in keys}, atol=1e-3, rtol=1e-3)


def extended(before=(), after=(), on_batch=(), counts=POINTS, **more):
    class Mine(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            return [*before, *super()._build_sample_processor_pipeline(), *after]

        def _build_batch_processor_pipeline(self):
            return [*on_batch]

    return Mine(config_for(counts, **more))


@pytest.mark.parametrize("chunk_size", [7, 1000])
@pytest.mark.parametrize("own", [[], ["SortByX", "ToCp", "Gauge"]])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_that_returns_its_targets_gives_the_cases_values(variant, own, chunk_size):
    steps = {**STEPS, "transforms": [*STEPS["transforms"], *own[:2]], **NORMALIZED}
    steps["transforms"] = [*own[2:], *steps["transforms"]]
    pipeline = pipeline_for(VARIANTS[variant], **steps)
    with debug(chunk_size == 7):
        predicted = predict(oracle, pipeline, case(1), chunk_size)
    for key, values in predicted.items():
        assert_close(values, case(1)[key], atol=1e-3, rtol=1e-3)
    assert predicted.keys() == pipeline._plan.outputs.keys()


@pytest.mark.parametrize(
    "step", [CP, {"stage": "ToCp", "factor": 0.5}, {"stage": "RowWiseCp", "factor": 0.5}]
)
@pytest.mark.parametrize("mode", MODES)
def test_a_case_without_targets_is_predicted_with_its_own_inflow(mode, step):
    def model(batch):
        assert not any(key.endswith("_target") for key in batch)
        assert "surface_area" not in batch
        return {"surface_pressure": batch[f"surface{ROLES[mode]}_features"][..., :1], "cd": torch.ones(1, 1)}

    transforms = ["SortByX", step, "AreaFromPressure"] if step is not CP else [step]
    sample = without_targets(case(2))
    del sample["surface_area"]
    pipeline = pipeline_for(MODES[mode], transforms=transforms, unnormalized="surface_normals", **NORMALIZED)
    predicted = predict(model, pipeline, sample, 7)
    assert_close(predicted["surface_pressure"], (sample["surface_normals"][:, :1] * 2 + 0.5) * 0.5 * 12**2)
    assert_close(predicted["cd"], torch.tensor([2.5]))


def test_a_global_output_is_the_mean_over_all_rows():
    def model(batch):
        return {"cd": batch["surface_position"][..., :1].mean(1)}

    predicted = predict(model, pipeline_for({"num_surface_points": 4}), case(), 7)
    assert_close(predicted, {"cd": case()["surface_position"][:, :1].mean(0)})


class OnlyItsOwnKeyBack(ToCp):
    def inverse(self, record):
        return {"surface_pressure": super().inverse(record)["surface_pressure"]}


class Targets(TypedDict):
    surface_friction_target: Float[torch.Tensor, "n 3"]


class SortQueries(Select[Targets]):
    def rows(self, sample):
        return torch.arange(len(sample["surface_friction_target"])).flip(0).roll(2)


def shuffle_drawn_rows(sample):
    role = "surface_query" if "surface_query_position" in sample else "surface"
    order = sample[f"{role}_position"][:, 1].argsort()
    keys = [f"{role}_position", f"{role}_features", "surface_pressure_target", "surface_friction_target"]
    return {**sample, **{key: sample[key][order] for key in keys if key in sample}}


@pytest.mark.parametrize("targets", ["true", "zeros", "none"])
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("mode", MODES)
def test_rows_are_followed_through_a_subclasss_stage_that_reorders_them(mode, place, targets):
    sort = SortQueries() if ROLES[mode] else SortByX()
    stages = {"before": [SortByX()]} if place == "before" else {"after": [sort]}
    pipeline = extended(**stages, counts=MODES[mode])
    zeros = {key: torch.zeros_like(case()[key]) for key in OUTPUTS}
    sample = {"true": case(), "zeros": case() | zeros, "none": without_targets(case())}[targets]
    predicted = predict(
        lambda batch: {"surface_friction": batch[f"surface{ROLES[mode]}_position"]}, pipeline, sample, 7
    )
    assert torch.equal(predicted["surface_friction"], sample["surface_position"])


@pytest.mark.parametrize(
    "stages",
    [
        {"before": [ToCp()]},
        {"before": [OnlyItsOwnKeyBack()]},
        {"after": [MomentNormalization("surface_pressure_target", 3, 4)]},
        {"on_batch": [MomentNormalization("cd_target", 3, 4)]},
    ],
)
def test_a_subclasss_stage_is_undone_wherever_it_stands(stages):
    pipeline = extended(**stages, counts=MODES["upt"], unnormalized=list(OUTPUTS))
    assert_true_values(predict(oracle, pipeline, case(), 7), case())


def test_outputs_are_followed_under_a_subclasss_names():
    pipeline = extended(
        on_batch=[BatchRenameKeys({"surface_pressure_target": "y"}), MomentNormalization("y", 3, 4)]
    )
    predicted = predict(lambda batch: {"surface_pressure": batch["y"]}, pipeline, case(), 7)
    assert_true_values(predicted, case(), ["surface_pressure"])


def test_the_inverse_gives_a_subclasss_stage_the_outputs_under_its_name_for_them():
    pipeline = extended(after=[MomentNormalization("surface_pressure_target", 3, 4)])
    assert pipeline.inverse({"surface_pressure": torch.ones(1, 2, 1)})["surface_pressure"].max() == 7


class WrongWayBack(OneWay):
    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] * record["u_inf"]}


def sort_and_move(sample):
    moved = SortByHand().apply(sample)
    return {
        **sample,
        **moved,
        "surface_position": moved["surface_position"] + 1,
        "surface_pressure": moved["surface_pressure"] * 2,
    }


KINDS = {
    "surface_friction": "vector",
    **dict.fromkeys(["surface_normals", "volume_vorticity", "wind"], "scalar"),
}


@pytest.mark.parametrize("targets", [False, True])
@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (OneWay(), 'OneWay: it changes the values of "surface_pressure", but has no method'),
        (WrongWayBack(), "WrongWayBack: .* its inverse does not give them back"),
        (RandomMirror("y", 1, kinds=KINDS), 'RandomMirror: .*"surface_friction".*augmentation'),
        (PointSampling(SURFACE, 20, name="Thin"), "Thin: it picks rows of .*Select"),
        (DropOutliers("surface_area", SURFACE[:-1], max_value=1.5), "DropOutliers: it picks rows"),
        (SortByHand(), "SortByHand: it picks rows of .*Select"),
        (lambda sample: {**sample, **{key: sample[key][:9] for key in SURFACE}}, "other rows of .*Select"),
        (sort_and_move, "sort_and_move: it changes the values or the order"),
    ],
)
def test_a_stage_that_cannot_be_undone_is_refused_by_name(stage, message, targets):
    with pytest.raises(CheckError, match=message):
        predict(oracle, extended([stage]), case() if targets else without_targets(case()))


def test_a_random_rotation_is_left_out_wherever_it_stands():
    def model(batch):
        return {"surface_friction": batch["surface_position"]}

    rotation = RandomRotation("z", 90, kinds=KINDS)
    for pipeline in (pipeline_for(transforms=STEPS["augmentations"][1:]), extended([rotation])):
        assert torch.equal(predict(model, pipeline, case())["surface_friction"], case()["surface_position"])


@pytest.mark.parametrize("targets", ["true", "zeros", "none"])
@pytest.mark.parametrize("mode", MODES)
def test_an_undeclared_order_of_the_drawn_rows_is_refused(mode, targets):
    zeros = {key: torch.zeros_like(case()[key]) for key in OUTPUTS}
    sample = {"true": case(), "zeros": case() | zeros, "none": without_targets(case())}[targets]
    with pytest.raises(CheckError, match=r"through shuffle_drawn_rows: .*Select"):
        predict(oracle, extended(after=[shuffle_drawn_rows], counts=MODES[mode]), sample, 7)


def test_a_case_cannot_be_scaled_by_a_target_that_it_lacks():
    pipeline = pipeline_for(transforms=[{**CP, "items": ["surface_position"], "by": "cd"}])
    assert_true_values(predict(oracle, pipeline, case()), case())
    with pytest.raises(
        CheckError, match=r'Nondimensionalize: what it makes of "surface_position" depends on'
    ):
        predict(oracle, pipeline, without_targets(case()))


def test_a_stage_that_knows_only_the_anchors_is_refused():
    def halve(sample):
        return {**sample, "surface_anchor_position": sample["surface_anchor_position"] / 2}

    def reverse(sample):
        return {**sample, "surface_pressure_target": sample["surface_pressure_target"].flip(0)}

    with pytest.raises(CheckError, match='halve: it changes "surface_anchor_position", but not'):
        predict(oracle, extended(after=[halve], counts=MODES["ab-upt"]), case())
    with pytest.raises(CheckError, match="through reverse"):
        predict(oracle, extended(after=[reverse], counts=MODES["ab-upt"]), case())


def test_a_mirror_of_a_symmetric_body_is_not_taken_for_a_new_order():
    def mirror(sample):
        return {**sample, "surface_position": -sample["surface_position"]}

    sample = case()
    sample["surface_position"][15:] = -sample["surface_position"][:15]
    assert_true_values(predict(oracle, extended([mirror]), sample), sample)


def test_inputs_that_depend_on_absent_targets_are_refused_and_random_ones_are_not():
    class Both(Position, Pressure):
        pass

    class Leak(Patch[Both, Position]):
        def __init__(self, noise):
            self.noise = noise

        def apply(self, sample):
            shift = torch.rand(30, 1) if self.noise else sample["surface_pressure"]
            return {"surface_position": sample["surface_position"] + shift}

    def model(batch):
        return {"cd": batch["u_inf"]}

    predict(model, extended([Leak(noise=False)]), case())
    predict(model, extended([Leak(noise=True)]), without_targets(case()))
    with pytest.raises(
        CheckError, match=r'Leak: what it makes of "surface_position" depends on .*"surface_pressure"'
    ):
        predict(model, extended([Leak(noise=False)]), without_targets(case()))


def test_a_stage_that_swallows_a_target_is_refused():
    def pack(batch):
        return {"x": batch["surface_position"], "y": torch.cat([batch["surface_pressure_target"]] * 2, -1)}

    def model(batch):
        return {"surface_pressure": batch["y"][..., 0]}

    with pytest.raises(CheckError, match=r"through pack: .* goes into something else.*Keep its key"):
        predict(model, extended(on_batch=[pack]), case())
    keeping = extended(on_batch=[lambda batch: {**batch, **pack(batch)}])
    torch.testing.assert_close(
        predict(model, keeping, case())["surface_pressure"], case()["surface_pressure"]
    )


@pytest.mark.parametrize("undoes", [False, True])
def test_a_subclass_with_its_own_call_takes_part(undoes):
    class Doubling(AeroMultistagePipeline):
        def __call__(self, samples):
            batch = super().__call__(samples)
            return {**batch, "surface_pressure_target": batch["surface_pressure_target"] * 2}

    class Undoing(Doubling):
        def inverse(self, batch):
            return super().inverse({**batch, "surface_pressure_target": batch["surface_pressure_target"] / 2})

    config = config_for(MODES["upt"], **STEPS, **NORMALIZED)
    if undoes:
        assert_true_values(predict(oracle, Undoing(config), case(), 7), case())
    else:
        with pytest.raises(CheckError, match=r'through Doubling: it changes .*"surface_pressure"'):
            predict(oracle, Doubling(config), case(), 7)


def test_the_inputs_are_prepared_once_and_a_model_cannot_spoil_them():
    calls, seen = [], []

    def count(sample):
        calls.append(1)
        return sample

    def model(batch):
        seen.append(batch["surface_position"].clone())
        batch["surface_position"] += 1
        return oracle(batch)

    assert_true_values(predict(model, extended([count], counts=MODES["upt"]), case(), 7), case())
    assert (len(calls), len(seen)) == (1, 8)
    assert all(torch.equal(each, seen[0]) for each in seen)


def test_many_chunks_go_through_in_blocks(monkeypatch):
    monkeypatch.setattr("typedflow.surrogate.prediction.predicting._BLOCK_ROWS", 10)
    for counts in MODES.values():
        assert_true_values(predict(oracle, pipeline_for(counts, **STEPS, **NORMALIZED), case(), 3), case())


class AbUpt(torch.nn.Module):
    """It has AB-UPT's names, and returns the positions."""

    def forward(self, geometry_position, surface_anchor_position, query_surface_position=None):
        at_queries = (
            {} if query_surface_position is None else {"query_surface_friction": query_surface_position}
        )
        return {"surface_friction": surface_anchor_position, **at_queries}


@pytest.mark.parametrize("chunk_size", [5, 8])
def test_a_model_takes_tensors_by_keyword_and_under_ab_upts_names(chunk_size):
    sample, pipeline = case(surface=32), pipeline_for(MODES["ab-upt"])

    def lone(surface_query_position):
        return {"surface_friction": surface_query_position}

    def other_names(where, volume_anchor_position):
        return {"tau": where}

    names = {"surface_query_position": "where", "surface_friction": "tau"}
    for model, given in [(AbUpt(), None), (other_names, names), (lone, None)]:
        predicted = predict(model, pipeline, sample, chunk_size, names=given)
        assert torch.equal(predicted["surface_friction"], sample["surface_position"])
    with pytest.raises(CheckError, match=r'The model takes "where", but the batch has'):
        predict(other_names, pipeline, sample)
    with pytest.raises(ConfigError, match=r'Did you mean "surface_query_position"'):
        predict(other_names, pipeline, sample, names={"surface_queries_position": "where"})


@pytest.mark.parametrize(
    ("rows", "chunk_size", "anchors"), [(32, 8, 8), (30, 8, 8), (30, 1000, 30), (30, 1, 1)]
)
def test_values_at_the_anchors_never_pass_for_those_of_a_chunk(rows, chunk_size, anchors):
    pipeline = pipeline_for({"num_surface_anchor_points": anchors})
    with pytest.raises(CheckError, match=f"Those are its values at the {anchors} anchor points"):
        predict(
            lambda batch: {"surface_friction": batch["surface_anchor_position"]},
            pipeline,
            case(surface=rows),
            chunk_size,
        )
    assert_true_values(
        predict(oracle, pipeline, case(surface=rows), chunk_size), case(surface=rows), [*OUTPUTS[:2], "cd"]
    )


def test_a_stage_that_takes_fractions_only_needs_no_targets():
    class Logit(Patch[Pressure, Pressure]):
        def apply(self, sample):
            return {"surface_pressure": sample["surface_pressure"].logit()}

        def inverse(self, record):
            return {**record, "surface_pressure": record["surface_pressure"].sigmoid()}

    predicted = predict(
        lambda batch: {"surface_pressure": torch.zeros(30)}, extended([Logit()]), without_targets(case()), 30
    )
    assert torch.equal(predicted["surface_pressure"], torch.full((30, 1), 0.5))


def test_a_change_of_a_small_column_is_seen_beside_a_large_one():
    def flip(sample):
        return {**sample, "surface_friction": sample["surface_friction"] * torch.tensor([1, 1, -1])}

    sample = {**case(), "surface_friction": case()["surface_friction"] * torch.tensor([60, 1, 0.01])}
    with pytest.raises(CheckError, match="through flip"):
        predict(oracle, extended([flip]), sample)
