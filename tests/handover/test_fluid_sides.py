"""A solver's walls face their fluid, and an STL faces outwards. A model must get what it was trained on."""

import shutil

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.cases import config_of
from tests.formats.foam_cases import SIDES, field, grid
from typedflow import CheckError, ConfigError
from typedflow.aero import AeroConfig, AeroMultistagePipeline, Predictor, convert, open_dataset
from typedflow.data.sources import open_source

SPECS = {
    "position_dim": 3,
    "domains": {
        "surface": {"output_dims": {"normal": 3}, "feature_dim": {"surface_normals": 3}},
        "volume": {"output_dims": {"distance": 1}, "feature_dim": {"volume_sdf": 1}},
    },
}
DUCT = ["floor", "roof", "back", "front"]


def echo(surface_query_features: torch.Tensor, volume_query_features: torch.Tensor):
    return {"surface_normal": surface_query_features, "volume_distance": volume_query_features}


@pytest.fixture
def case(tmp_path):
    # Its ends are slanted, so that some cells lie beside a mouth.
    grid(tmp_path / "cases/a", (3, 3, 3), lambda x, y, z: (x + 0.4 * y + 0.3 * z, y, z), body=[(1, 1, 1)])
    field(tmp_path / "cases/a/1/p", range(26))
    return tmp_path / "cases/a/case.foam"


def trained(case, patches, wall=None):
    foam = {"file": "case.foam", "time": "last", "at": "cell"}
    wall, cells = wall or {**foam, "block": patches}, {**foam, "block": "internalMesh"}
    fields = {
        "surface_position": wall,
        "surface_normal": {**wall, "derive": "normals"},
        "surface_normals": {**wall, "derive": "normals"},
        "volume_position": cells,
        "volume_distance": {**cells, "array": "p"},
        "volume_sdf": {**wall, "derive": "sdf"},
    }
    counts = {"num_surface_queries": 4, "num_volume_queries": 4}
    return config_of(
        case.parents[1], {"fields": fields}, data_specs=SPECS, use_physics_features=True, **counts
    )


def state_of(config):
    return AeroMultistagePipeline(config).state_dict()


def exported(config, folder):
    """The walls as a plain mesh, which says nothing of the fluid."""
    dataset = open_dataset(config)
    (path,) = dataset.write_vtk(0, {"surface_normal": dataset[0]["surface_normal"]}, folder)
    return pyvista.read(path).extract_surface(algorithm=None)


def assert_as_in_training(config, state, surface):
    sample = open_dataset(config)[0]
    got = Predictor(echo, state).predict(surface=surface, volume=sample["volume_position"])
    assert ((got["surface_normal"] * sample["surface_normals"]).sum(1) > 0.99).all()
    np.testing.assert_allclose(got["volume_distance"], sample["volume_sdf"], atol=1e-5)


@pytest.mark.parametrize("patches", [["body"], DUCT, list(SIDES)])
def test_a_plain_mesh_faces_the_side_that_the_fluid_was_on(case, tmp_path, patches):
    config = trained(case, patches)
    state, walls = state_of(config), exported(config, tmp_path / "out")
    for surface in (case, walls, walls.flip_faces()):
        assert_as_in_training(config, state, surface)


def test_the_fluid_goes_on_through_the_open_ends_of_a_duct(case, tmp_path):
    config = trained(case, DUCT)
    probes = [[-0.5, 1.5, 1.5], [2, 1, 1], [2, -1, 1]]
    got = Predictor(echo, state_of(config)).predict(surface=exported(config, tmp_path / "out"), volume=probes)
    assert got["volume_distance"].sign().ravel().tolist() == [1, 1, -1]


def test_measuring_does_not_look_for_that_side(case):
    source = open_source(trained(case, DUCT), None)[0]
    assert not source.read("a").fluid_sides
    assert source.survey("a").read(["volume_sdf"]).fluid_sides == {"volume_sdf": "inside"}


def test_stores_keep_that_side(case, tmp_path):
    config = trained(case, DUCT)
    state = state_of(config)
    assert state["geometry"]["derived"]["volume_sdf"]["fluid_side"] == "inside"
    for name in ("first", "second"):
        convert(config, tmp_path / name, shuffle=True)
        config = AeroConfig.load(tmp_path / name / "config.yaml")
    shutil.rmtree(case.parent)
    assert state_of(config) == state


@pytest.mark.parametrize("patches", [["floor"], ["body", *DUCT]])
def test_walls_whose_shape_does_not_show_the_fluid_need_a_case(case, tmp_path, patches):
    config = trained(case, patches)
    assert_as_in_training(config, state := state_of(config), case)
    with pytest.raises(CheckError, match="faced the fluid, whose side the walls' shape does not show"):
        assert_as_in_training(config, state, exported(config, tmp_path / "out"))


@pytest.mark.parametrize("patches", [["body", "floor"], ["body", *SIDES]])
def test_a_small_body_does_not_make_its_tunnel_a_duct(case, patches):
    def wide(*xyz):
        return [(-50, 0, 1, 50)[int(each)] for each in xyz]

    grid(case.parent, (3, 3, 3), wide, body=[(1, 1, 1)])
    assert state_of(trained(case, patches))["geometry"]["derived"]["volume_sdf"]["fluid_side"] == "unclear"


@pytest.mark.parametrize(("patches", "resumes"), [(["body"], True), (DUCT, False)])
def test_training_on_plain_meshes_keeps_their_outside(case, tmp_path, patches, resumes):
    solved = trained(case, patches)
    exported(solved, tmp_path / "out").save(case.with_name("walls.vtp"))
    plain = trained(case, None, {"file": "walls.vtp", "at": "cell"})
    state = state_of(plain)
    for each in (state["geometry"]["rows"]["surface"], *state["geometry"]["derived"].values()):
        each["block"] = patches
    assert_as_in_training(plain, state, case)
    if resumes:
        AeroMultistagePipeline(solved).load_state_dict(state)
    else:
        with pytest.raises(ConfigError, match='side of the mesh of "surface_normals" was "undeclared"'):
            AeroMultistagePipeline(solved).load_state_dict(state)


def test_a_state_that_was_made_without_the_data_derives_nothing(case, tmp_path):
    config = trained(case, DUCT)
    walls = exported(config, tmp_path / "out")
    shutil.rmtree(case.parent)
    with pytest.raises(CheckError, match="made without the data"):
        Predictor(echo, state_of(config)).predict(surface=walls, volume=[[1, 1, 1]])
