"""`inverse` and `predict` give the case's own values or refuse, whatever the steps do to each other."""

import copy
import pickle
from typing import Annotated, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Float
from torch import Tensor
from torch.testing import assert_close

from tests.aero.stepping import (
    CP,
    MODES,
    NORMALIZED,
    OFFERED,
    POINTS,
    SPECS,
    VARIANTS,
    Position,
    Pressure,
    SortByHand,
    case,
    oracle,
    without_targets,
)
from typedflow import (
    CheckError,
    ConfigError,
    DataError,
    Kind,
    Patch,
    RowWise,
    SampleProcessor,
    Select,
    computed,
    debug,
    stage,
)
from typedflow.aero import AeroConfig, AeroMultistagePipeline, predict
from typedflow.stages import BatchRenameKeys, DefaultCollator, DuplicateKeys, MomentNormalization, RenameKeys

Column, Vectors, One = Float[Tensor, "n 1"], Float[Tensor, "n 3"], Float[Tensor, "1"]
CASES = [case(0), case(1)]
ROTATION = {"stage": "RandomRotation", "axis": "z", "degrees": 90}


def pipeline_with(transforms=(), augmentations=(), counts=POINTS, kind=AeroMultistagePipeline, **more):
    """Steps may be given as stages, or as their classes."""
    own = [each for each in (*transforms, *augmentations) if not isinstance(each, str | dict)]
    steps = {
        section: [getattr(each, "__name__", None) or each.name if each in own else each for each in given]
        for section, given in {"transforms": transforms, "augmentations": augmentations}.items()
    }
    settings = {"data_specs": SPECS, "seed": 0, **counts, **steps, **more}
    return kind(AeroConfig.model_validate(settings, stages=[*OFFERED, *own]))


def raw(key, counts=POINTS, **more):
    return pipeline_with(counts=counts, **more)(CASES)[key]


def ones(batch):
    return {"surface_pressure": torch.ones_like(batch["surface_position"][..., :1])}


@computed("u_inf", row_wise=True)
def log_inflow(u_inf: One) -> One:
    return u_inf.log()


@pytest.mark.parametrize("section", ["transforms", "augmentations"])
@pytest.mark.parametrize("step", [CP, "ToCp", "RowWiseCp"])
@pytest.mark.parametrize("mode", MODES)
def test_an_inverse_gets_the_cases_value_from_before_a_later_step_changed_it(mode, step, section):
    steps = ([step, log_inflow], []) if section == "transforms" else ([step], [log_inflow])
    pipeline = pipeline_with(*steps, MODES[mode], **NORMALIZED)
    batch = pipeline(CASES)
    wanted = raw("surface_pressure_target", MODES[mode])
    assert_close(pipeline.inverse(batch)["surface_pressure"], wanted, atol=1e-3, rtol=0)
    assert_close(
        predict(oracle, pipeline, case())["surface_pressure"], case()["surface_pressure"], atol=1e-3, rtol=0
    )
    assert pipeline.for_evaluation()(CASES).keys() == batch.keys()
    with pytest.raises(CheckError, match=r'needs the case.s "u_inf_at_'):
        pipeline.inverse({key: batch[key] for key in ("surface_pressure_target", "u_inf")})


def test_a_batch_has_no_copy_of_a_value_that_no_step_changes():
    assert pipeline_with([log_inflow, CP])(CASES).keys() == pipeline_with()(CASES).keys()


@computed("surface_position")
def stretched(surface_position: Vectors) -> Vectors:
    return surface_position * 2


def test_a_key_that_cannot_be_undone_is_left_out_beside_outputs_and_refused_alone():
    pipeline = pipeline_with(["Center", stretched])
    batch = pipeline(CASES)
    physical = pipeline.inverse(batch)
    assert "surface_position" not in physical
    assert_close(physical["volume_position"], raw("volume_position"))
    with pytest.raises(CheckError, match='stretched changes "surface_position"'):
        pipeline.inverse({key: batch[key] for key in ("surface_position", "center")})


def with_weight(surface_pressure, surface_position):
    return surface_pressure + surface_position[:, 2:]


@computed("surface_pressure", inverse=with_weight, row_wise=True)
def less_weight(surface_pressure: Column, surface_position: Vectors) -> Column:
    return surface_pressure - surface_position[:, 2:]


def test_rows_that_an_inverse_needs_must_be_as_its_step_left_them():
    pipeline = pipeline_with([less_weight, stretched])
    assert_close(predict(oracle, pipeline, case())["surface_pressure"], case()["surface_pressure"])
    with pytest.raises(CheckError, match=r'To undo less_weight on "surface_pressure".*stretched changes'):
        pipeline.inverse(pipeline(CASES))


@computed("surface_friction", inverse=lambda surface_friction, wind: surface_friction + wind)
def less_wind(surface_friction: Vectors, wind: Float[Tensor, "3"]) -> Vectors:
    return surface_friction - wind


@computed("surface_friction", inverse=lambda surface_friction: surface_friction + torch.eye(3)[1])
def less_one_along_y(surface_friction: Vectors) -> Vectors:
    return surface_friction - torch.eye(3)[1]


@pytest.mark.parametrize(
    ("step", "key", "turn", "holds"),
    [
        (less_wind, "surface_friction", ROTATION, True),
        (less_weight, "surface_pressure", ROTATION, True),
        (less_weight, "surface_pressure", {**ROTATION, "axis": "x"}, False),
        (less_weight, "surface_pressure", {"stage": "RandomTranslation", "distance": 1}, False),
        (less_one_along_y, "surface_friction", ROTATION, False),
        (less_one_along_y, "surface_friction", {"stage": "RandomMirror", "axis": "x"}, True),
        (
            less_one_along_y,
            "surface_friction",
            {"stage": "RandomMirror", "axis": "y", "probability": 0.1, "seed": 3},
            False,
        ),
    ],
)
def test_under_a_random_turn_an_inverse_is_used_only_where_it_holds(step, key, turn, holds):
    pipeline = pipeline_with([step], [turn])
    if holds:
        assert_close(pipeline.inverse(pipeline(CASES))[key], raw(f"{key}_target", augmentations=[turn]))
    else:
        with pytest.raises(CheckError, match=f'does not hold for "{key}".*for_evaluation'):
            pipeline.inverse(pipeline(CASES))


class Untyped(SampleProcessor):
    change = staticmethod(lambda sample: {})

    def __call__(self, sample):
        return {**copy.deepcopy(sample), **self.change(sample)}


def untyped(change):
    return type("Mine", (Untyped,), {"change": staticmethod(change)})


def surface_rows(sample, rows):
    return {key: value[rows] for key, value in sample.items() if key.startswith("surface")}


@pytest.mark.parametrize(
    "change",
    [
        lambda sample: {"note": sample["surface_pressure"].max()},
        lambda sample: surface_rows(sample, sample["surface_position"][:, 0].argsort()[:20]),
    ],
)
def test_the_inverse_goes_through_an_untyped_step_that_keeps_the_values(change):
    counts = {"num_surface_points": 4}
    pipeline = pipeline_with([untyped(change)], counts=counts, **NORMALIZED)
    plain = pipeline_with([untyped(change)], counts=counts)(CASES)
    assert_close(pipeline.inverse(pipeline(CASES))["surface_pressure"], plain["surface_pressure_target"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda sample: {"surface_pressure": sample["surface_pressure"] / 1000},
            'Mine changes "surface_pressure"',
        ),
        (lambda sample: {"surface_pressure": sample["surface_pressure"].clamp(max=1e4)}, "Mine changes"),
        (lambda sample: {"cd": sample["cd"] * len(sample["name"])}, "could not be tried"),
    ],
)
def test_the_inverse_refuses_an_untyped_step_that_does_not(change, message):
    pipeline = pipeline_with([untyped(change)])
    batch = pipeline([{**case(), "name": "car"}])
    with pytest.raises(CheckError, match=message):
        pipeline.inverse(batch)


def test_the_inverse_goes_through_a_patch_that_declares_new_rows():
    pipeline, plain = (
        pipeline_with([SortByHand], use_physics_features=True, **more) for more in (NORMALIZED, {})
    )
    assert_close(
        pipeline.inverse(pipeline(CASES))["surface_pressure"], plain(CASES)["surface_pressure_target"]
    )


@pytest.mark.parametrize("name", ["surface_pressure", "surface_pressure_target", "y"])
def test_an_output_may_come_under_any_name_that_it_had(name):
    class Mine(AeroMultistagePipeline):
        def _build_batch_processor_pipeline(self):
            return [BatchRenameKeys({"surface_pressure_target": "y"}), MomentNormalization("y", 3, 4)]

    assert pipeline_with(kind=Mine).inverse({name: torch.ones(1, 1, 1)}) == {"surface_pressure": 7}


def test_an_output_beside_its_own_target_is_refused_with_a_remedy_that_works():
    pipeline = pipeline_with(**NORMALIZED, unnormalized=["surface_friction"])
    batch = pipeline(CASES)
    with pytest.raises(CheckError, match='leave out the batch\'s "surface_pressure_target", or give them'):
        pipeline.inverse({**batch, **ones(batch)})
    renamed = pipeline.inverse({**batch, "surface_pressure_target": ones(batch)["surface_pressure"]})
    assert_close(renamed["surface_pressure"], pipeline.inverse(ones(batch))["surface_pressure"])


def test_a_batch_that_has_an_output_under_two_names_is_undone():
    class Twice(DuplicateKeys):
        def inverse(self, record):
            return {key: each for key, each in record.items() if key != "surface_pressure"}

    class Mine(AeroMultistagePipeline):
        def _build_batch_processor_pipeline(self):
            return [Twice({"surface_pressure_target": "surface_pressure"})]

    pipeline = pipeline_with(kind=Mine)
    assert_close(pipeline.inverse(pipeline(CASES))["surface_pressure"], raw("surface_pressure_target"))


def test_a_model_can_undo_the_queries_that_predict_gives_it():
    pipeline = pipeline_with(
        ["Center"], counts=MODES["ab-upt"], **NORMALIZED, unnormalized=["surface_friction"]
    )

    def model(batch):
        return {"surface_friction": pipeline.inverse(batch)["surface_query_position"]}

    assert_close(
        predict(model, pipeline, without_targets(case()))["surface_friction"], case()["surface_position"]
    )


class Front(Select[Position]):
    def rows(self, sample):
        return sample["surface_position"][:, 0] < 1.6


@pytest.mark.parametrize("variant", [each for each in VARIANTS if each != "volume only"][:5])
def test_rows_that_a_select_leaves_out_are_nan_and_the_rest_are_in_place(variant):
    sample = case(surface=60, volume=60)
    pipeline = pipeline_with(["SortByX", Front, CP], counts=VARIANTS[variant], **NORMALIZED)
    with debug():
        predicted = predict(oracle, pipeline, sample, 7)
    kept = sample["surface_position"][:, :1] < 1.6
    wanted = sample["surface_pressure"].where(kept, torch.nan)
    assert_close(predicted["surface_pressure"], wanted, equal_nan=True, atol=1e-3, rtol=0)
    assert_close(predicted["volume_vorticity"], sample["volume_vorticity"])


def test_a_select_serves_training_alone_as_an_augmentation():
    pipeline = pipeline_with(augmentations=[Front])
    assert pipeline([case(surface=60)])["surface_position"][..., 0].max() < 1.6
    assert_close(predict(oracle, pipeline, case())["surface_pressure"], case()["surface_pressure"])


def test_a_select_cannot_go_by_a_target_that_the_case_lacks():
    class ByPressure(Select[Pressure]):
        def rows(self, sample):
            return sample["surface_pressure"][:, 0].argsort()

    pipeline = pipeline_with([ByPressure])
    assert_close(predict(oracle, pipeline, case())["surface_pressure"], case()["surface_pressure"])
    with pytest.raises(CheckError, match='its rows depend on "surface_pressure"'):
        predict(ones, pipeline, without_targets(case()))


@pytest.mark.parametrize("row_wise", [False, True])
def test_a_step_that_crops_some_keys_only_is_sent_to_select(row_wise):
    class Crop(Patch[Position, Position], *[RowWise] * row_wise):
        def apply(self, sample):
            return {"surface_position": sample["surface_position"][1:]}

    with pytest.raises(CheckError, match=r"(?s)Crop.*typedflow.Select"):
        pipeline_with([Crop])([case()])


class Body(Position, Pressure):
    pass


class Scaled(Body):
    length: One


class ByLength(Patch[Body, Scaled]):
    """It makes an input, a target and a value for its inverse, of which only the target needs the target."""

    def apply(self, sample):
        length = sample["surface_position"][:, :1].amax(0).to(sample["surface_pressure"])
        return {**{key: sample[key] / length for key in Body.__annotations__}, "length": length}

    def inverse(self, record):
        return {**record, **{key: record[key] * record["length"] for key in Body.__annotations__}}


@pytest.mark.parametrize("checked", [False, True])
def test_a_step_of_inputs_and_targets_together_needs_no_targets(checked):
    with debug(checked):
        predicted = predict(ones, pipeline_with([ByLength]), without_targets(case()))
    assert_close(predicted["surface_pressure"], case()["surface_position"][:, 0].max().expand(30, 1))


def written_in_place(position, pressure):
    position = position.clone()
    position[:, :1] = pressure
    return position


@pytest.mark.parametrize(
    "leak",
    [
        lambda position, pressure: position * (pressure > 0),
        lambda position, pressure: position * 2 if pressure.max() > 1e4 else position,
        lambda position, pressure: position * float(np.sign(pressure.numpy()).max()),
        lambda position, pressure: torch.cat([position[:, :2], pressure.nan_to_num()], dim=1),
        lambda position, pressure: position * Tensor(pressure),
        written_in_place,
    ],
)
def test_no_input_is_made_of_a_target_that_the_case_lacks(leak):
    @computed("surface_position")
    def leaking(surface_position: Vectors, surface_pressure: Column) -> Vectors:
        return leak(surface_position, surface_pressure)

    predict(ones, pipeline_with([leaking]), case())
    with pytest.raises(CheckError, match='what it makes of "surface_position" depends on "surface_pressure"'):
        predict(ones, pipeline_with([leaking]), without_targets(case()))


def test_a_step_that_objects_to_made_up_values_is_still_undone():
    @computed("surface_pressure", inverse=lambda surface_pressure: surface_pressure + 1e5)
    def gauge(surface_pressure: Column) -> Column:
        assert surface_pressure.min() > 5e4
        return surface_pressure - 1e5

    assert predict(ones, pipeline_with([gauge]), without_targets(case()))["surface_pressure"].min() == 100_001


def test_an_inverse_cannot_use_a_target_that_the_model_does_not_give():
    @computed("surface_pressure", inverse=lambda surface_pressure, cd: surface_pressure * cd)
    def per_drag(surface_pressure: Column, cd: One) -> Column:
        return surface_pressure / cd

    pipeline = pipeline_with([per_drag])
    both = predict(lambda batch: {**ones(batch), "cd": torch.tensor([4.0])}, pipeline, case())
    assert_close(both["surface_pressure"], torch.full((30, 1), 4.0))
    with pytest.raises(CheckError, match='depends on "cd", which the model does not give'):
        predict(ones, pipeline, case())


@pytest.mark.parametrize(
    ("counts", "chunk_size", "sizes"),
    [
        ({"num_surface_points": 12}, None, [12, 12, 12]),
        ({"num_surface_points": 29}, 29, [29, 29]),
        ({"num_surface_points": 12}, 29, [15, 15]),
        ({"num_surface_points": "all"}, None, [30]),
        ({"num_surface_points": 45, "when_short": "repeat"}, None, [45]),
        ({"num_surface_points": 45, "when_short": "all"}, None, [30]),
        ({"num_surface_points": 12, "num_supernodes": 12}, None, [12, 12, 12]),
    ],
)
def test_a_point_model_gets_as_many_points_as_it_was_trained_on(counts, chunk_size, sizes):
    seen = []

    def model(batch):
        seen.append(batch["surface_position"].reshape(-1, 3))
        return oracle(batch)

    predicted = predict(model, pipeline_with(counts=counts), case(), chunk_size)
    assert [len(each) for each in seen] == sizes
    assert [len(each.unique(dim=0)) for each in seen] == [min(size, 30) for size in sizes]
    assert_close(predicted["surface_pressure"], case()["surface_pressure"])


def test_a_model_is_called_in_one_way_by_a_chain_and_by_predict():
    class Module(torch.nn.Module):
        def forward(self, query_surface_position: Float[Tensor, "b n 3"]):
            return {"surface_friction": query_surface_position}

    def function(volume_position, query_surface_position):
        return {"surface_friction": query_surface_position}

    pipeline = pipeline_with(counts=MODES["upt"])
    for model in (Module(), function):
        assert (pipeline >> model)(CASES)["surface_friction"].shape == (2, 6, 3)
        assert torch.equal(predict(model, pipeline, case())["surface_friction"], case()["surface_position"])


@pytest.mark.parametrize("counts", [MODES["upt"], VARIANTS["all rows"], VARIANTS["short"]])
def test_a_row_wise_step_may_give_a_record_of_its_own(counts):
    keys = pipeline_with(counts=counts).config.sample_fields()

    class Rebuilds(SampleProcessor, RowWise):
        def __call__(self, sample):
            return {key: sample[key] for key in (*keys, "index")}

    assert_close(pipeline_with([Rebuilds], counts=counts)(CASES), pipeline_with(counts=counts)(CASES))


def test_rows_of_weight_zero_go_to_no_set_when_a_step_waits():
    counts = {"num_surface_points": 20, "num_surface_queries": "all", "when_short": "all"}
    sample = {**case(), "surface_area": (torch.arange(30) < 10).float()[:, None]}
    plain, stepped = (
        pipeline_with(steps, counts=counts, sampling_weights={"surface": "surface_area"})([sample])
        for steps in ([], ["RowWiseCp"])
    )
    assert plain["surface_position"].shape[1] == 10
    assert all(
        torch.equal(stepped[key], plain[key]) for key in ("surface_position", "surface_query_position")
    )


def test_weights_that_the_batch_lacks_go_with_a_row_wise_step():
    counts = {
        "num_surface_points": 4,
        "num_volume_queries": 4,
        "sampling_weights": {"surface": "surface_area"},
    }
    batch = pipeline_with(augmentations=[log_inflow], counts=counts)(CASES)
    assert torch.equal(batch["surface_position"], raw("surface_position", counts))


def test_a_default_is_made_only_for_the_cases_that_lack_the_field():
    default = {"stage": "DefaultTensor", "item_key_name": "surface_area", "feature_dim": 1}
    pipeline = pipeline_with([{**default, "matching_item_key": "surface_position", "default_value": -1}])
    assert pipeline.config.sample_fields()["surface_area"].optional
    areas = pipeline([case(), {key: each for key, each in case().items() if key != "surface_area"}])[
        "surface_area"
    ]
    assert (areas[0].min() >= 1, areas[1].max()) == (True, -1)


class Notes(TypedDict):
    u_inf: Float[Tensor, "batch 1"]


@stage
def only_the_inflow(batch: Notes) -> Notes:
    return {"u_inf": batch["u_inf"]}


def test_a_pickle_holds_the_arguments_and_the_stages_that_were_added():
    pipeline = pipeline_with(["Center", CP], [ROTATION], MODES["upt"], **NORMALIZED).for_evaluation()
    assert b"PickRows" not in pickle.dumps(pipeline)
    assert_close(pickle.loads(pickle.dumps(pipeline))(CASES), pipeline(CASES))
    pipeline.sample_processors.insert(1, log_inflow)
    pipeline.batch_processors.append(only_the_inflow)
    assert_close(pickle.loads(pickle.dumps(pipeline))(CASES), pipeline(CASES))


@computed("surface_pressure")
def from_height(surface_position: Vectors) -> Column:
    return surface_position[:, 2:]


ONE_OUTPUT = {
    "data_specs": {"position_dim": 3, "surface_output_dims": {"pressure": 1}},
    "num_volume_points": 0,
}


def test_an_output_that_is_made_after_a_select_is_put_back_too():
    positions = case()["surface_position"]
    predicted = predict(oracle, pipeline_with(["SortByX", Front, from_height], **ONE_OUTPUT), case())
    wanted = positions[:, 2:].where(positions[:, :1] < 1.6, torch.nan)
    assert_close(predicted["surface_pressure"], wanted, equal_nan=True)


class SortsPositions(Patch[Position, Position]):
    def apply(self, sample):
        return {"surface_position": sample["surface_position"].flip(0)}


@pytest.mark.parametrize(
    "step",
    [
        SortsPositions,
        untyped(lambda sample: {"surface_position": sample["surface_position"].flip(0) + 1}),
        {"stage": "DropOutliers", "item": "surface_position", "max_value": 1.9},
    ],
)
def test_undeclared_rows_are_refused_before_any_output_is_there(step):
    predict(oracle, pipeline_with([stretched, from_height], **ONE_OUTPUT), case())
    with pytest.raises(CheckError, match=r'"surface_position" (other rows )?without saying which'):
        predict(oracle, pipeline_with([step, from_height], **ONE_OUTPUT), case())


def test_a_select_is_put_back_around_a_subclasss_own_call():
    class Counting(AeroMultistagePipeline):
        def __call__(self, samples):
            return {**super().__call__(samples), "cases": len(samples)}

    predicted = predict(oracle, pipeline_with(["SortByX", Front, CP], kind=Counting), case())
    wanted = case()["surface_pressure"].where(case()["surface_position"][:, :1] < 1.6, torch.nan)
    assert_close(predicted["surface_pressure"], wanted, equal_nan=True)


def test_a_select_after_an_untyped_step_keeps_to_its_domain():
    pipeline = pipeline_with([untyped(lambda sample: {}), Front], counts=dict.fromkeys(POINTS, "all"))
    batch = pipeline([case(surface=50, volume=50)])
    assert batch["surface_position"].shape[1] < batch["volume_position"].shape[1] == 50


def test_two_steps_of_one_name_each_keep_the_cases_value():
    pipeline = pipeline_with([CP, {**CP, "items": ["cd"]}, log_inflow])
    assert_close(pipeline.inverse(pipeline(CASES))["cd"], raw("cd_target"))


@computed("surface_pressure", inverse=lambda surface_pressure, surface_area: surface_pressure * surface_area)
def per_area(surface_pressure: Column, surface_area: Column) -> Column:
    return surface_pressure / surface_area


@computed("surface_area")
def doubled_area(surface_area: Column) -> Column:
    return 2 * surface_area


def test_an_inverse_does_not_use_rows_that_an_augmentation_has_changed():
    harmless, spoiling = (pipeline_with([step], [doubled_area]) for step in (CP, per_area))
    assert_close(harmless.inverse(harmless(CASES))["surface_area"], 2 * raw("surface_area"))
    with pytest.raises(CheckError, match='doubled_area has changed "surface_area" at random'):
        spoiling.inverse(spoiling(CASES))


def test_an_augmentation_that_adds_a_key_is_not_run_by_predict():
    @computed
    def shift(u_inf: One) -> One:
        return u_inf

    shift.augments = True
    with pytest.raises(CheckError, match='through shift: it augments, and adds "shift"'):
        predict(oracle, pipeline_with([shift]), case())


class RandomFeatures:
    def __init__(self):
        self.weights = torch.randn(3, 3)

    def __call__(self, batch):
        return {**batch, "features": batch["surface_position"] @ self.weights}


class WithRandomFeatures(AeroMultistagePipeline):
    def _build_batch_processor_pipeline(self):
        return [RandomFeatures()]


def test_a_subclasss_stage_keeps_its_random_weights_in_pickles_evaluation_and_prediction():
    pipeline = pipeline_with(augmentations=[log_inflow], kind=WithRandomFeatures)
    for twin in (pickle.loads(pickle.dumps(pipeline)), copy.deepcopy(pipeline), pipeline.for_evaluation()):
        assert torch.equal(twin(CASES)["features"], pipeline(CASES)["features"])
    predicted = predict(lambda batch: {"surface_friction": batch["features"]}, pipeline, case())
    assert_close(
        predicted["surface_friction"], case()["surface_position"] @ pipeline.batch_processors[0].weights
    )


def with_first(*stages, collated=()):
    """A subclass that puts its own stages before the draws."""

    class Own(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            return [*stages, *super()._build_sample_processor_pipeline()]

        def _build_collator_pipeline(self):
            return [*super()._build_collator_pipeline(), *(DefaultCollator(key) for key in collated)]

    return Own


@computed(
    "surface_pressure",
    inverse=lambda surface_pressure, surface_position: surface_pressure + surface_position[:, 2:],
)
def less_height(surface_pressure: Column, surface_position: Vectors) -> Column:
    return surface_pressure - surface_position[:, 2:]


@pytest.mark.parametrize("mode", MODES)
def test_a_subclasss_stage_is_undone_with_the_positions_of_the_outputs(mode):
    pipeline = pipeline_with(counts=MODES[mode], kind=with_first(less_height))
    undone = pipeline.inverse(pipeline(CASES))["surface_pressure"]
    assert_close(undone, raw("surface_pressure_target", MODES[mode]))


class ByPeak(SampleProcessor):
    def __call__(self, sample):
        peak = sample["surface_pressure"].amax(0)
        return {**sample, "surface_pressure": sample["surface_pressure"] / peak, "found": peak}

    def inverse(self, record):
        return {**record, "surface_pressure": record["surface_pressure"] * record["found"]}


def test_a_subclasss_own_keys_reach_its_inverses_and_are_undone():
    stages = ByPeak(), MomentNormalization("found", [1.0], [2.0]), RenameKeys({"found": "peak"})
    pipeline = pipeline_with(kind=with_first(*stages, collated=["peak"]))
    undone = pipeline.inverse(pipeline(CASES))
    assert_close(undone["surface_pressure"], raw("surface_pressure_target"))
    assert_close(undone["found"], torch.stack([each["surface_pressure"].amax(0) for each in CASES]))
    assert "peak" not in undone


@computed(
    "surface_pressure",
    inverse=lambda surface_pressure, surface_position: surface_pressure * surface_position.max(),
)
def by_extent(surface_pressure: Column, surface_position: Vectors) -> Column:
    return surface_pressure / surface_position.max()


def test_an_inverse_that_needs_the_whole_case_is_refused_on_drawn_rows():
    drawing = pipeline_with([by_extent])
    with pytest.raises(CheckError, match='by_extent makes "surface_pressure" of several rows'):
        drawing.inverse(drawing(CASES))
    assert_close(predict(oracle, drawing, case())["surface_pressure"], case()["surface_pressure"])
    whole = pipeline_with([by_extent], counts=dict.fromkeys(POINTS, "all"))
    assert_close(whole.inverse(whole([case()]))["surface_pressure"][0], case()["surface_pressure"])


class Changing(SampleProcessor):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def __call__(self, sample):
        return {**sample, **self.change(sample)}


def through_numpy(sample):
    arrays = {key: each.numpy() for key, each in sample.items() if isinstance(each, Tensor)}
    arrays["surface_position"] = -arrays["surface_position"]
    return {key: torch.from_numpy(each) for key, each in arrays.items()}


@pytest.mark.parametrize(
    "change",
    [
        through_numpy,
        lambda sample: {key: Tensor(each) for key, each in sample.items() if isinstance(each, Tensor)},
        lambda sample: {"surface_position": sample["surface_position"] + torch.rand(1)},
    ],
)
def test_an_untyped_step_that_makes_nothing_of_the_targets_needs_none_and_shows_none(change):
    def model(batch):
        assert not any(key.endswith("_target") for key in batch)
        return ones(batch)

    predicted = predict(model, pipeline_with(kind=with_first(Changing(change))), without_targets(case()))
    assert predicted["surface_pressure"].tolist() == [[1.0]] * 30


@pytest.mark.parametrize(
    "leak",
    [
        lambda position, pressure: -position if pressure.mean() < 0 else position,
        lambda position, pressure: position * Tensor(pressure),
        lambda position, pressure: position * float(np.sign(pressure.numpy()).max() + 1),
    ],
)
def test_no_untyped_step_makes_an_input_of_a_target_that_the_case_lacks(leak):
    step = Changing(
        lambda each: {"surface_position": leak(each["surface_position"], each["surface_pressure"])}
    )
    pipeline = pipeline_with(kind=with_first(step))
    predict(ones, pipeline, case())
    with pytest.raises(CheckError, match='what it makes of "surface_position" depends on'):
        predict(ones, pipeline, without_targets(case()))


@computed
def axis(surface_position: Vectors) -> Annotated[Float[Tensor, "3"], Kind("vector")]:
    return torch.tensor([1.0, 2.0, 3.0])


@computed("surface_friction")
def marked_friction(surface_friction: Vectors) -> Annotated[Vectors, Kind("pseudovector")]:
    return surface_friction


class Idle(SampleProcessor):
    def __call__(self, sample):
        return sample


MIRROR = {"stage": "RandomMirror", "axis": "y", "probability": 1}


def test_a_steps_mark_outlasts_an_untyped_step():
    assert pipeline_with([axis, Idle], [MIRROR])([case()])["axis"].tolist() == [[1, -2, 3]]


def test_a_steps_mark_gives_a_key_of_the_spec_its_kind_and_must_agree_with_the_spec():
    kinds = {key: kind for key, kind in SPECS["kinds"].items() if key != "surface_friction"}
    mirrored = pipeline_with([marked_friction], [MIRROR], data_specs={**SPECS, "kinds": kinds})(CASES)
    assert_close(
        mirrored["surface_friction_target"], raw("surface_friction_target") * torch.tensor([-1, 1, -1])
    )
    with pytest.raises(
        ConfigError, match='marks "surface_friction" as a pseudovector, but the data spec as a vector'
    ):
        pipeline_with([marked_friction], [MIRROR])


class Nothing(Select[Position]):
    def rows(self, sample):
        return []


def test_a_case_of_which_the_transforms_leave_nothing_cannot_be_measured():
    with pytest.raises(DataError, match='The transforms leave no rows of "surface_'):
        pipeline_with([Nothing]).config._transformed(case())


def test_a_step_whose_inverse_is_a_lambda_can_be_pickled():
    pipeline = pickle.loads(pickle.dumps(pipeline_with([less_height])))
    assert_close(pipeline.inverse(pipeline(CASES))["surface_pressure"], raw("surface_pressure_target"))
