import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import pyvista
import torch
import yaml

from tests.handover.bodies import CP, FIELDS, SPECS, air, body, config_in, model, pipeline_in, write_cases
from typedflow import CheckError, ConfigError, DataError, ExtrapolationError, SampleProcessor
from typedflow.aero import AeroConfig, AeroMultistagePipeline, Predictor, convert, open_dataset, predict
from typedflow.stages import BatchRenameKeys

BOX = pyvista.Box((-2, 2, -1, 1, 0.1, 1.1)).triangulate()
PROBES = [[3.0, 0.0, 0.5], [4.0, 0.5, 1.0]]
FAR = (5e6, 0, 0)


def files(folder):
    return {"surface": folder / "data/car_3/skin.vtp", "volume": folder / "data/car_3/air.vtu", "u_inf": 24.0}


def expected(config):
    return predict(model, AeroMultistagePipeline(config), open_dataset(config, "test")[0])


def predictor_for(config, **options):
    return Predictor(model, AeroMultistagePipeline(config).state_dict(), **options)


def assert_equal(got, wanted):
    torch.testing.assert_close(dict(got), dict(wanted), rtol=0, atol=0)


def batches_of(config, **inputs):
    seen = []
    state = AeroMultistagePipeline(config).state_dict()
    outputs = Predictor(lambda batch: seen.append(batch) or model(batch), state).predict(**inputs)
    return outputs, seen


@pytest.mark.parametrize("at", ["point", "cell"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"transforms": ["Center", CP], "augmentations": [{"stage": "RandomMirror", "axis": "y"}], "seed": 3},
        {"sampling_weights": {"surface": "surface_area"}, "logscale": ["volume_sdf"], "num_supernodes": 4},
        {"fields": {key: {**FIELDS[key], "scale": -1} for key in ("volume_sdf", "surface_normals")}},
        {"fields": {key: {**FIELDS[key], "file": "cad.ply"} for key in ("volume_sdf", "volume_normals")}},
    ],
)
def test_files_and_meshes_give_what_predict_gives(tmp_path, at, settings):
    write_cases(tmp_path, at)
    config = config_in(tmp_path, **settings)
    predictor, wanted = predictor_for(config), expected(config)
    # A PLY file holds float32.
    exact = {} if "cad.ply" in str(settings) else {"rtol": 0, "atol": 0}
    close = exact or {"rtol": 1e-3, "atol": 1e-3}
    torch.testing.assert_close(dict(predictor.predict(**files(tmp_path))), wanted, **close)
    grid = air().cast_to_unstructured_grid()
    for volume in (air(), grid.points, torch.tensor(air().points), air().points.tolist()):
        got = predictor.predict(surface=body(), volume=volume, u_inf=torch.tensor([24]))
        torch.testing.assert_close(dict(got), wanted, **close)


@pytest.mark.parametrize("at", ["point", "cell"])
def test_the_domains_own_mesh_under_a_features_key_gives_the_same(tmp_path, at):
    write_cases(tmp_path, at)
    config = config_in(tmp_path)
    given, skin = files(tmp_path), body()
    by_key = dict.fromkeys(["surface_normals", "surface_area"], given["surface"])
    for surface in (given["surface"], skin.points if at == "point" else skin):
        assert_equal(predictor_for(config).predict(**given | by_key | {"surface": surface}), expected(config))


def test_normals_from_a_mesh_apart_are_made_as_in_training(project):
    shutil.copy(project / "data/car_3/skin.vtp", project / "shell.vtp")
    apart = {
        key: {**FIELDS[key], "file": "../../shell.vtp"} for key in FIELDS if key.endswith(("sdf", "normals"))
    }
    config = config_in(project, fields=apart)
    assert_equal(predictor_for(config).predict(**files(project)), expected(config))


def test_of_several_meshes_apart_each_is_given_by_its_key(project):
    pyvista.Plane(i_size=40, j_size=40).save(project / "ground.vtp")
    config = config_in(project, fields={"volume_sdf": {"file": "../../ground.vtp", "derive": "sdf"}})
    predictor = predictor_for(config)
    with pytest.raises(
        CheckError, match=r'"volume_sdf" is derived from a mesh. Give a mesh with faces as "volume_sdf"'
    ):
        predictor.predict(**files(project))
    assert_equal(predictor.predict(**files(project), volume_sdf=project / "ground.vtp"), expected(config))


def test_a_volume_alone_takes_its_body_as_the_surface(project):
    def velocity(batch):
        return {"volume_velocity": batch["volume_features"][..., :3]}

    config = config_in(
        project,
        num_surface_points=0,
        num_surface_queries=0,
        num_volume_queries=0,
        num_volume_points=16,
        transforms=[],
    )
    pipeline = AeroMultistagePipeline(config)
    got = Predictor(velocity, pipeline.state_dict()).predict(**files(project))
    assert_equal(got, predict(velocity, pipeline, open_dataset(config, "test")[0]))
    first, second = (
        Predictor(velocity, pipeline.state_dict()).predict(surface=body(run), volume=air(), u_inf=24)
        for run in (3, 4)
    )
    first.write_vtk(project / "out")
    with pytest.raises(DataError, match="would be lost"):
        second.write_vtk(project / "out")


def test_geometry_is_given_before_the_origin_and_after_the_scale(tmp_path):
    write_cases(tmp_path, placed=lambda mesh: mesh.translate(FAR).scale(1024))
    scaled = {key: {**FIELDS[key], "scale": 1 / 1024} for key in ("surface_position", "volume_position")}
    config = config_in(tmp_path, fields=scaled, dataset={"origin": list(FAR)})
    predictor, volume = predictor_for(config), air().points + FAR
    got = predictor.predict(surface=body().translate(FAR), volume=volume, u_inf=24)
    torch.testing.assert_close(dict(got), expected(config))
    assert np.array_equal(pyvista.read(got.write_vtk(tmp_path / "out")[1]).points, volume)
    with pytest.raises(DataError, match="Has it another origin"):
        predictor.predict(surface=body(), volume=air(), u_inf=24)


def test_a_stores_state_needs_nothing_else(project, tmp_path, monkeypatch):
    config = config_in(project, transforms=["Center", CP])
    wanted = expected(config)
    convert(config, project / "store", shuffle=True)
    state = AeroMultistagePipeline(AeroConfig.load(project / "store/config.yaml")).state_dict()
    torch.save(state, tmp_path / "model.pt")
    shutil.rmtree(project)
    monkeypatch.chdir(tmp_path)
    body().save("new.vtp")
    np.save("probes.npy", air().points)
    state = torch.load("model.pt", weights_only=True)
    # This writer sorts keys, and the features' columns are in the order of theirs.
    for given in (state, yaml.safe_load(yaml.safe_dump(state))):
        predictor = pickle.loads(pickle.dumps(Predictor(model, given)))
        assert_equal(predictor.predict(surface="new.vtp", volume="probes.npy", u_inf=24), wanted)
        with pytest.raises(ExtrapolationError):
            predictor.predict(surface="new.vtp", volume=PROBES, u_inf=86.4)


def test_a_state_of_version_1_predicts_as_it_did():
    stored = json.loads((Path(__file__).parent / "state_version_1.json").read_text())
    got = Predictor(model, stored["state"]).predict(surface=body(), volume=PROBES, u_inf=24)
    torch.testing.assert_close(
        {key: got[key][:2].tolist() for key in got}, stored["outputs"], rtol=1e-4, atol=0
    )


def test_points_take_their_features_by_key(project):
    config = config_in(project)
    case, predictor = open_dataset(config, "test")[0], predictor_for(config)
    features = {key: case[key] for key in ("surface_normals", "surface_area", "volume_sdf", "volume_normals")}
    points = {"surface": case["surface_position"], "volume": case["volume_position"], "u_inf": 24}
    assert_equal(predictor.predict(**points, **features), expected(config))
    with pytest.raises(
        CheckError, match=r'"surface_normals" is derived from a mesh. Give a mesh with faces as "surface"'
    ):
        predictor.predict(**points)


def test_a_distance_that_training_read_is_not_made_up(project):
    specs = json.loads(json.dumps(SPECS))
    specs["domains"]["surface"]["feature_dim"] = {"surface_normals": 3, "surface_sdf": 1}
    fields = {key: each for key, each in FIELDS.items() if key != "surface_area"}
    made = config_in(project, data_specs=specs, dataset={"fields": fields})
    assert_equal(predictor_for(made).predict(**files(project)), expected(made))
    fields["surface_sdf"] = {"file": "skin.vtp", "array": "p"}
    with pytest.raises(CheckError, match='needs "surface_sdf", 1 number for each row of "surface"'):
        predictor_for(config_in(project, data_specs=specs, dataset={"fields": fields})).predict(
            **files(project)
        )


@pytest.mark.parametrize(("at", "rows"), [("point", 8), ("cell", 12)])
def test_a_coarse_mesh_is_sampled_on_its_faces(tmp_path, at, rows):
    write_cases(tmp_path, at)
    config = config_in(tmp_path, normalize=False, transforms=[])
    inputs = {"surface": BOX, "volume": PROBES, "u_inf": 24}
    outputs, [batch] = batches_of(config, **inputs)
    points, features = batch["surface_position"][0], batch["surface_features"][0]
    assert len(points.unique(dim=0)) == 48
    on_side = ((points - torch.tensor([0, 0, 0.6])) / torch.tensor([2, 1, 0.5])).round(decimals=5)
    assert (on_side.abs().amax(dim=1) == 1).all()
    inner = (on_side.abs() == 1).sum(dim=1) == 1
    assert inner.sum() >= 40
    torch.testing.assert_close(features[inner, :3], on_side[inner].trunc())
    torch.testing.assert_close(
        features[:, 3], torch.full([48], 28 / max(48 + rows, {"point": 82, "cell": 160}[at]))
    )
    # The top and the bottom have 16 of the 28 units of area.
    assert 20 <= (on_side[inner, 2].abs() == 1).sum() <= 34
    given = torch.tensor(BOX.points if at == "point" else BOX.cell_centers().points).float()
    torch.testing.assert_close(batch["surface_query_position"][0, :rows], given)
    torch.testing.assert_close(outputs["surface_pressure"], model(batch)["surface_pressure"][0, :rows])
    assert_equal(batches_of(config, **inputs)[0], outputs)
    assert len(pyvista.read(outputs.write_vtk(tmp_path / "out")[0])["surface_pressure"]) == rows

    _, [batch] = batches_of(config, **inputs, surface_area=given[:, 0])
    error = batch["surface_features"][0, :, 3] - batch["surface_position"][0, :, 0]
    assert error.abs().max() < (1e-5 if at == "point" else 2.7)


def test_short_cases_that_training_took_stay_as_they_are(project):
    config = config_in(project, num_surface_points=500, when_short="repeat")
    assert_equal(predictor_for(config).predict(**files(project)), expected(config))
    _, [batch] = batches_of(config, surface=BOX, volume=PROBES, u_inf=24)
    assert len(batch["surface_position"][0].unique(dim=0)) == body().n_points
    # Areas that are given do not depend on the rows that are added.
    _, [batch] = batches_of(config, surface=BOX, surface_area=np.ones(8), volume=PROBES, u_inf=24)
    assert len(batch["surface_position"][0].unique(dim=0)) == 500


def test_too_few_points_for_the_inputs_are_refused(project):
    predictor = predictor_for(config_in(project, num_volume_points=32))
    with pytest.raises(CheckError, match='takes 32 points of "volume" as its input, but it has 2 rows'):
        predictor.predict(surface=body(), volume=PROBES, u_inf=24)


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"u_inf": None}, CheckError, 'needs "u_inf", 1 number'),
        ({"volume": None}, CheckError, 'needs "volume", a mesh file, a mesh or an array of points'),
        ({"uinf": 24}, CheckError, 'takes no "uinf". Did you mean "u_inf"'),
        ({"surface_position": PROBES}, CheckError, 'Did you mean "surface"'),
        ({"surface_pressure": 0}, CheckError, 'takes no "surface_pressure"'),
        ({"surface": "nwe.stl"}, DataError, "nwe.stl: there is no such file"),
        ({"surface": object()}, DataError, "surface holds object, not an array"),
        ({"surface": pyvista.MultiBlock({"a": BOX, "b": BOX})}, DataError, 'has the blocks "a", "b"'),
        ({"volume": [1, 2, 3]}, DataError, r"shape \[3\]. Give points as \[rows, 3\]"),
        ({"volume": [[0, 0, np.nan]]}, DataError, "NaN in row 0"),
        ({"u_inf": [24, 0]}, DataError, r"u_inf has shape \[2\]"),
        ({"u_inf": "24"}, DataError, 'is the text "24". Give "u_inf", 1 number'),
        ({"u_inf": float("inf")}, DataError, "infinity"),
        ({"volume_sdf": [1.0]}, DataError, 'has 1 row, but "volume" has 2 points'),
    ],
)
def test_a_wrong_argument_is_named(project, change, error, cause):
    with pytest.raises(error, match=cause):
        predictor_for(config_in(project)).predict(
            **{"surface": body(), "volume": PROBES, "u_inf": 24, **change}
        )


def test_results_go_onto_copies_of_what_was_given(project, tmp_path):
    predictor, mesh = predictor_for(config_in(project)), body()
    got = predictor.predict(surface=mesh, volume=PROBES, u_inf=24)
    for _ in range(2):
        assert got.write_vtk(tmp_path / "out") == [tmp_path / "out/surface.vtp", tmp_path / "out/volume.vtp"]
    skin, cloud = (pyvista.read(tmp_path / f"out/{name}.vtp") for name in ("surface", "volume"))
    assert np.array_equal(skin.faces, mesh.faces)
    assert np.array_equal(skin.point_data["surface_pressure"], got["surface_pressure"][:, 0])
    assert np.array_equal(cloud.point_data["volume_velocity"], got["volume_velocity"])
    assert not mesh.point_data
    del got["volume_velocity"]
    assert got.write_vtk(tmp_path / "one.vtp") == [tmp_path / "one.vtp"]
    with pytest.raises(DataError, match=r"End its name in \.vtp"):
        got.write_vtk(tmp_path / "one.vtu")
    assert_equal(pickle.loads(pickle.dumps(got)), got)


def test_a_result_for_a_mesh_in_memory_replaces_only_its_own(project, tmp_path):
    predictor = predictor_for(config_in(project))

    def write(run):
        predictor.predict(surface=body(run), volume=PROBES, u_inf=24).write_vtk(tmp_path / "out")

    write(3), write(3)
    with pytest.raises(DataError, match="would be lost"):
        write(4)
    assert np.array_equal(pyvista.read(tmp_path / "out/surface.vtp").points, body(3).points)


def test_no_result_replaces_an_input_or_another_file(project):
    given, folder = files(project), project / "data"
    before = {path: path.read_bytes() for path in folder.glob("*/*")}
    got = predictor_for(config_in(project)).predict(**given)
    for place, cause in [("car_3", "own mesh"), ("car_3/skin.vtp", "own mesh"), ("car_4", "would be lost")]:
        with pytest.raises(DataError, match=cause):
            got.write_vtk(folder / place)
    assert {path: path.read_bytes() for path in folder.glob("*/*")} == before
    assert [path.name for path in got.write_vtk(project / "out")] == ["skin.vtp", "air.vtu"]


class Center(SampleProcessor):
    def __init__(self, by=2.0, weights=None):
        self.by, self.weights = by, None if weights is None else torch.rand(3)

    def __call__(self, sample):
        return {**sample, "u_inf": sample["u_inf"] * self.by}


def test_users_steps_come_by_stages_alone(project):
    config = config_in(project, stages=[Center], transforms=["Center"])
    assert_equal(predictor_for(config, stages=[Center]).predict(**files(project)), expected(config))
    with pytest.raises(ConfigError, match=r'step "Center", and a state holds no code.* stages=\[Center\]'):
        predictor_for(config)
    with pytest.raises(ConfigError, match='other "by" than in training'):
        predictor_for(config, stages=[Center(3.0)])
    built_in = config_in(project, transforms=["Center"])
    assert_equal(predictor_for(built_in, stages=[Center]).predict(**files(project)), expected(built_in))


@pytest.mark.parametrize(
    ("weights", "cause"), [(True, 'other "weights"'), (np.ones(1), "a state cannot hold")]
)
def test_a_step_that_cannot_be_built_again_is_refused(project, weights, cause):
    config = config_in(project).model_copy(
        update={"transforms": [{"stage": "Center", "weights": weights}], "reuse_statistics": True},
        stages=[Center],
    )
    with pytest.raises(ConfigError, match=cause):
        predictor_for(config, stages=[Center])


def test_a_state_imports_nothing_and_opens_no_file(project, monkeypatch):
    state = pipeline_in(project).state_dict()
    (project / "named.py").write_text("class Step: ...")
    monkeypatch.syspath_prepend(project)
    for is_built_in in (True, False):
        step = state["transforms"][0] | {"stage": "named.Step", "is_built_in": is_built_in}
        with pytest.raises(ConfigError, match=r"named.Step"):
            Predictor(model, state | {"transforms": [step]})
    assert "named" not in sys.modules
    with pytest.raises(ConfigError, match="statistics: expected `key: value` entries"):
        Predictor(model, state | {"statistics": str(project / "moments.yaml")})


def test_a_pipeline_that_no_config_describes_is_refused(project):
    class Renaming(AeroMultistagePipeline):
        def _build_batch_processor_pipeline(self):
            return [BatchRenameKeys({"u_inf": "speed"})]

    class Wrapping(AeroMultistagePipeline):
        def __call__(self, samples):
            return super().__call__(samples)

    config = config_in(project)
    appended, shortened, changed = (AeroMultistagePipeline(config) for _ in range(3))
    assert Predictor(model, appended.state_dict())
    appended.batch_processors.append(lambda batch: batch)
    shortened.sample_processors.remove(
        shortened.get_sample_processor(lambda each: each.name == "PositionNormalization")
    )
    changed.get_sample_processor(lambda each: each.name == "MomentNormalization_u_inf").mean = (0.0,)
    for pipeline in (Renaming(config), Wrapping(config), appended, shortened, changed):
        with pytest.raises(ConfigError, match="which no config describes"):
            Predictor(model, pipeline.state_dict())


def test_a_data_set_that_may_normalize_for_itself_is_refused(project):
    config = config_in(project, normalize=False)
    assert_equal(predictor_for(config).predict(**files(project)), expected(config))
    with pytest.raises(ConfigError, match="may have normalized for itself"):
        predictor_for(config.model_copy(update={"dataset": None}))


def test_a_model_that_takes_areas_gets_them_at_the_fineness_of_its_training(tmp_path):
    write_cases(tmp_path)
    config = config_in(tmp_path, normalize=False, transforms=[], num_surface_points=8)
    inputs = {"volume": PROBES, "u_inf": 24}
    usual, coarse = (
        batches_of(config, surface=body(resolution=each), **inputs)[1][0]["surface_features"][..., 3].mean()
        for each in (10, 5)
    )
    assert 0.5 < coarse / usual < 2
    predictor, fine = predictor_for(config), body(resolution=40)
    with pytest.raises(ExtrapolationError, match=r'"surface_area" is on average 1/1.* coarser mesh'):
        predictor.predict(surface=fine, **inputs)
    assert (
        len(predictor.predict(surface=fine, extrapolate=True, **inputs)["surface_pressure"]) == fine.n_points
    )


def test_results_are_not_written_under_the_name_of_another_format(project):
    result = predictor_for(config_in(project)).predict(**files(project))
    with pytest.raises(ConfigError, match="written as VTK files"):
        result.write_vtk(project / "out.stl")


def test_an_anchor_model_with_a_global_output_and_areas(project):
    def anchored(batch):
        seen = batch["geometry_position"].mean() + batch["surface_anchor_features"].mean()
        return {"surface_pressure": batch["surface_area"] + seen, "drag": seen.reshape(1, 1)}

    surface = {"output_dims": {"pressure": 1}, "feature_dim": {"surface_normals": 3}}
    surface["auxiliary_dims"] = {"surface_area": 1}
    specs = {**SPECS, "domains": {"surface": surface}, "global_output_dims": {"drag": 1}, "kinds": {}}
    fields = {key: each for key, each in FIELDS.items() if "volume" not in key} | {"drag": FIELDS["u_inf"]}
    counts = dict.fromkeys(["num_surface_points", "num_surface_queries", "num_volume_queries"], 0)
    counts |= {"num_surface_anchor_points": 16, "num_geometry_points": 64, "num_geometry_supernodes": 8}
    pipeline = pipeline_in(project, data_specs=specs, dataset={"fields": fields}, **counts)
    predictor, case = Predictor(anchored, pipeline.state_dict()), open_dataset(pipeline.config, "test")[0]
    assert_equal(predictor.predict(surface=body(), u_inf=24), predict(anchored, pipeline, case))
    coarse = predictor.predict(surface=BOX, u_inf=24)
    assert {key: list(each.shape) for key, each in coarse.items()} == {
        "surface_pressure": [8, 1],
        "drag": [1],
    }
    written = pyvista.read(coarse.write_vtk(project / "box.vtp")[0])
    assert written.field_data["drag"].item() == coarse["drag"].item()


def test_curves_in_blocks_of_one_file_for_each_case(tmp_path):
    def case(radius, sides=40):
        wall = pyvista.Polygon(radius=radius, n_sides=sides, fill=False)
        wall = pyvista.lines_from_points(wall.points, close=True)
        field = pyvista.Plane(i_size=9, j_size=6)
        wall["p"], field["p"] = wall.points[:, 0], field.points[:, 1]
        return pyvista.MultiBlock({"wall": wall, "fluid": field})

    def distance(batch):
        return {
            "volume_pressure": batch["volume_query_features"] + batch["surface_position"].norm(dim=-1).mean()
        }

    for number in range(3):
        case(1 + number / 10).save(tmp_path / f"run_{number}.vtm")
    domains = {"surface": {}, "volume": {"output_dims": {"pressure": 1}, "feature_dim": {"volume_sdf": 1}}}
    fields = {
        "surface_position": {"block": "wall"},
        "volume_pressure": {"block": "fluid", "array": "p"},
        "volume_sdf": {"block": "wall", "derive": "sdf"},
    }
    config = AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 2, "domains": domains},
            "dataset": {"root": tmp_path, "files": "*.vtm", "fields": fields},
            "use_physics_features": True,
            "num_surface_points": 32,
            "num_volume_queries": 8,
        }
    )
    pipeline = AeroMultistagePipeline(config)
    convert(config, tmp_path / "store")
    assert (
        AeroMultistagePipeline(AeroConfig.load(tmp_path / "store/config.yaml")).state_dict()
        == pipeline.state_dict()
    )
    predictor, wanted = (
        Predictor(distance, pipeline.state_dict()),
        predict(distance, pipeline, open_dataset(config)[0]),
    )
    for given in (tmp_path / "run_0.vtm", case(1)):
        assert_equal(predictor.predict(surface=given, volume=given), wanted)
    assert_equal(predictor.predict(surface=case(1), volume=case(1)["fluid"].points), wanted)
    with pytest.raises(DataError, match="does not lie in one xy plane"):
        predictor.predict(surface=body(), volume=[[0, 0]])
    # The points of a square with its corners at 1 are 0.81 from its middle on average.
    square = predictor.predict(surface=case(1, 4)["wall"], volume=[[0, 0]])
    assert square["volume_pressure"].item() == pytest.approx(0.83 - 0.5**0.5, abs=0.03)
