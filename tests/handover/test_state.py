import json
import pickle
import shutil
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.handover.bodies import CP, FIELDS, SPECS, config_in, model, pipeline_in, write_cases
from typedflow import ConfigError, SampleProcessor
from typedflow.aero import AeroConfig, AeroMultistagePipeline, Predictor, convert, measure, open_dataset
from typedflow.aero.config.held_numbers import held_numbers
from typedflow.compat import noether
from typedflow.stages import BatchRenameKeys

TURN = {"stage": "RandomRotation", "axis": "z", "degrees": 5}
NONE = {"dataset_statistics": None}


class Shift(SampleProcessor):
    def __init__(self, by=1.0):
        self.by = by

    def __call__(self, sample):
        return {**sample, "u_inf": sample["u_inf"] + self.by}


def stored(config, folder, **options):
    convert(config, folder, **options)
    return AeroConfig.load(folder / "config.yaml")


def test_a_state_is_plain_data_that_names_no_path(project):
    pipeline = pipeline_in(project, transforms=["Center", CP], augmentations=[TURN])
    state = pipeline.state_dict()
    torch.save({"pipeline": state}, project / "model.pt")
    assert torch.load(project / "model.pt", weights_only=True)["pipeline"] == state
    assert json.loads(text := json.dumps(state, allow_nan=False)) == state
    for name in ("/", "car_", "skin", "air.", "speeds", "moments", "project", '"data"'):
        assert name not in text
    assert (
        state == pipeline.for_evaluation().state_dict() == pickle.loads(pickle.dumps(pipeline)).state_dict()
    )
    state["statistics"].clear()
    assert pipeline.state_dict()["statistics"]


@pytest.mark.parametrize("at", ["point", "cell"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_source_and_its_store_have_one_state(tmp_path, at, shuffle):
    write_cases(tmp_path, at)
    sdf = {"volume_sdf": {"file": "cad.ply", "derive": "sdf", "scale": -1}}
    source = config_in(tmp_path, transforms=["Center", CP], fields=sdf, dataset={"origin": [1, 0, 2]})
    state = AeroMultistagePipeline(source).state_dict()
    assert state["geometry"]["rows"]["surface"]["at"] == at
    assert {key: each["mesh"] for key, each in state["geometry"]["derived"].items()} == {
        **dict.fromkeys(["surface_normals", "surface_area", "volume_normals"], "surface"),
        "volume_sdf": 0,
    }
    store = stored(source, tmp_path / "store", shuffle=shuffle)
    shutil.rmtree(tmp_path / "data")
    assert AeroMultistagePipeline(store).state_dict() == state
    again = store.model_copy(update={"dataset_statistics": measure(store).statistics})
    assert AeroMultistagePipeline(again).state_dict() == state
    AeroMultistagePipeline(again).load_state_dict(state)


def test_a_store_of_a_store_knows_what_was_derived(project):
    source = config_in(project)
    second = stored(stored(source, project / "first"), project / "second", shuffle=True)
    assert AeroMultistagePipeline(second).state_dict() == AeroMultistagePipeline(source).state_dict()


FACING = dict.fromkeys(["surface_normals", "surface_area", "volume_sdf", "volume_normals"], 1)
TENFOLD = {"surface_position": 10, "volume_position": 10}


@pytest.mark.parametrize("converts_again", [False, True])
@pytest.mark.parametrize(
    ("scales", "signs"),
    [
        ({"surface_normals": -1}, {**FACING, "surface_normals": -1}),
        ({**TENFOLD, "volume_sdf": -10, "surface_area": 100}, {**FACING, "volume_sdf": -1}),
        (TENFOLD, {"surface_normals": 1, "volume_normals": 1}),
        ({"volume_sdf": 10}, {"surface_normals": 1, "surface_area": 1, "volume_normals": 1}),
        ({"surface_position": 10}, {}),
    ],
)
def test_a_stored_field_that_is_scaled_is_derived_only_if_it_still_fits_its_mesh(
    project, scales, signs, converts_again
):
    store = stored(config_in(project, measured=False, normalize=False, **NONE), project / "first")
    fields = {key: {"file": f"{key}.npy", "scale": scale} for key, scale in scales.items()}
    config = store.model_copy(update={"dataset": {"root": project / "first", "fields": fields}})
    config = stored(config, project / "second") if converts_again else config
    derived = AeroMultistagePipeline(config).state_dict()["geometry"]["derived"]
    assert {key: each["sign"] for key, each in derived.items()} == signs


def test_a_moved_project_resumes_also_without_its_data(project):
    state = pipeline_in(project).state_dict()
    moved = project.rename(project.with_name("elsewhere"))
    assert AeroMultistagePipeline(AeroConfig.load(moved / "project.yaml")).state_dict() == state
    shutil.rmtree(moved / "data")
    AeroMultistagePipeline(AeroConfig.load(moved / "project.yaml")).load_state_dict(state)


REVERSED = json.loads(json.dumps(SPECS))
REVERSED["domains"]["surface"]["feature_dim"] = {"surface_area": 1, "surface_normals": 3}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"dataset": {"exclude": ["car_6"]}}, r'statistics\' "surface_pressure_std" was \[.*\], and is \['),
        (
            {"transforms": [CP | {"factor": 1}]},
            "list of transforms was .*'factor': 0.5.*and is .*'factor': 1",
        ),
        ({"transforms": ["Center", CP]}, "list of transforms .* and is .*Center"),
        ({"augmentations": [TURN | {"degrees": 1}]}, r"list of augmentations was \[\], and is .*Rotation"),
        ({"logscale": ["volume_sdf"]}, r'"logscale" was \[\], and is \[\'volume_sdf\'\]'),
        ({"position_scaling": "per_axis"}, '"position_scaling" was "isotropic", and is "per_axis"'),
        ({"normalize": False}, '"normalize" was True, and is False'),
        ({"dataset": {"origin": [0, 0, 1]}}, r"origin was not given, and is \[0.0, 0.0, 1.0\]"),
        ({"data_specs": REVERSED}, "list of features"),
        ({"fields": {"volume_sdf": FIELDS["volume_sdf"] | {"scale": -1}}}, 'way to derive "volume_sdf"'),
    ],
)
def test_resuming_with_other_values_is_refused(project, change, named):
    state = pipeline_in(project).state_dict()
    with pytest.raises(ConfigError, match=named):
        pipeline_in(project, **change).load_state_dict(state)


@pytest.mark.parametrize(
    "change",
    [
        {"num_surface_points": 32, "seed": 4},
        {
            "transforms": [
                {"stage": "Center", "of": "surface_position", "name": "middle"},
                CP | {"power": 2.0},
            ]
        },
        {"position_scaling": "isotropic", "logscale": []},
    ],
)
def test_the_same_values_by_another_config_resume(project, change):
    state = pipeline_in(project, transforms=["Center", CP]).state_dict()
    pipeline_in(project, **{"transforms": ["Center", CP], **change}).load_state_dict(state)


def test_a_users_step_is_held_to_its_settings(project):
    def pipeline(step):
        return pipeline_in(
            project, stages=[step], transforms=["Shift"], normalize=False, measured=False, **NONE
        )

    state = pipeline(Shift).state_dict()
    pipeline(Shift(1.0)).load_state_dict(state)
    with pytest.raises(ConfigError, match=r"'by': 1.0.*and is.*'by': 2.0"):
        pipeline(Shift(2.0)).load_state_dict(state)


class Projecting(SampleProcessor):
    def __init__(self):
        self.layers = [{"weights": torch.rand(3, dtype=torch.cfloat).conj()}]
        self.layers[0]["owner"] = self

    def __call__(self, sample):
        return sample


def test_random_weights_are_found_wherever_a_step_holds_them(project):
    def pipeline(seed):
        torch.manual_seed(seed)
        options = {"stages": [Projecting], "transforms": ["Projecting"], "normalize": False}
        return pipeline_in(project, measured=False, **options, **NONE)

    state = pipeline(0).state_dict()
    pipeline(0).load_state_dict(state)
    with pytest.raises(ConfigError, match="'layers'"):
        pipeline(1).load_state_dict(state)


@dataclass
class Gas:
    density: float


def test_held_numbers_go_by_their_names_and_not_by_their_order():
    def stamps(**entries):
        return held_numbers(SimpleNamespace(table=entries))

    assert stamps(a=1.2, b=3) == stamps(b=3.0, a=1.2) != stamps(b=1.2, a=3)


@pytest.mark.parametrize("held_as", [float, np.float32, Gas, lambda each: {"p": [(each,)]}])
def test_a_number_that_a_step_has_looked_up_is_compared_and_a_count_is_not(project, held_as):
    class Referring(SampleProcessor):
        reference = 5

        def __init__(self):
            self.held, self.calls = held_as(self.reference), 0

        def __call__(self, sample):
            self.calls += 1
            return sample

    def pipeline():
        options = {"stages": [Referring], "transforms": ["Referring"], "normalize": False}
        return pipeline_in(project, measured=False, **options, **NONE)

    used = pipeline()
    used([open_dataset(used.config, "train")[0]])
    assert used.config.transforms[0].author.calls
    pipeline().load_state_dict(state := used.state_dict())
    Predictor(model, state, [Referring])
    Referring.reference = 500
    with pytest.raises(ConfigError, match='the step "Referring" holds other "held"'):
        pipeline().load_state_dict(state)
    with pytest.raises(ConfigError, match='other "held" than in training'):
        Predictor(model, state, [Referring])


def test_added_stages_are_part_of_the_state(project):
    class Renaming(AeroMultistagePipeline):
        def _build_batch_processor_pipeline(self):
            return [BatchRenameKeys({"u_inf": "speed"})]

    class Typed(AeroMultistagePipeline):
        pass

    config = config_in(project)
    plain, state = AeroMultistagePipeline(config), Renaming(config).state_dict()
    assert Typed(config).state_dict() == plain.state_dict()
    Renaming(config).load_state_dict(state)
    with pytest.raises(ConfigError, match=r"added stages was \['BatchRenameKeys'\], and is \[\]"):
        plain.load_state_dict(state)


def test_a_normalizer_as_earlier_releases_pickled_it_is_no_addition(project):
    pipeline = pipeline_in(project)
    pipeline.get_sample_processor(lambda each: each.name == "PositionNormalization").again = True
    assert pipeline.state_dict()["additions"] == []


def test_what_is_no_state_is_refused(project):
    pipeline = pipeline_in(project)
    state = pipeline.state_dict()
    for given, cause in [
        ({"model": {}, "pipeline": state}, r'give checkpoint\["pipeline"\]'),
        ("model.pt", "This str is not the state of a pipeline"),
        (state | {"version": 2}, "version 2, but this typedflow reads version 1"),
        ({key: state[key] for key in state if key != "statistics"}, '"statistics" is missing'),
    ]:
        with pytest.raises(ConfigError, match=cause):
            pipeline.load_state_dict(given)


def test_noethers_pipeline_has_the_same_state(project):
    config = config_in(project)
    assert noether.AeroMultistagePipeline(config).state_dict() == AeroMultistagePipeline(config).state_dict()
