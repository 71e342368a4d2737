"""Values on patches, normals, distances and forces. The reference is OpenFOAM v2412's own."""

import json
import shutil

import numpy as np
import pytest

from tests.aero_data.cases import config_of, fault, surface_config
from tests.formats.foam_cases import FORCE_CASES, SIDES, WALL_CASES, field, grid, listed, nonuniform, put
from tests.formats.foam_reference import REFERENCE
from typedflow.aero import convert, force, open_dataset
from typedflow.data.formats import open_file
from typedflow.data.formats.meshes.openfoam import OpenFoamReader

SOLVER = json.loads(REFERENCE.read_text())
DUCT = ["floor", "roof", "back", "front"]


def mesh(case, *blocks):
    return open_file(case / "case.foam", "last").mesh(blocks)


def on(case, patch, name="T"):
    return mesh(case, patch).array(name, "cell").tolist()


@pytest.mark.parametrize("write", WALL_CASES)
def test_patches_without_a_value_have_the_solvers(tmp_path, write):
    write(tmp_path)
    for key, wanted in SOLVER[write.__name__].items():
        name, patch = key.split()
        wanted = np.array(wanted)[:, [0, 3, 5, 1, 4, 2]] if name == "S" else np.squeeze(wanted)
        np.testing.assert_allclose(
            np.squeeze(on(tmp_path, patch, name)), np.squeeze(wanted), atol=1e-8, err_msg=key
        )


@pytest.mark.parametrize("name", FORCE_CASES)
def test_the_force_is_the_solvers(tmp_path, name):
    (write, patches), wanted = FORCE_CASES[name], SOLVER[name]
    write(tmp_path / "a")
    shears = "".join(f"{each} {{ type calculated; value {nonuniform(wanted[each])}; }}" for each in patches)
    field(tmp_path / "a/1/wallShearStress", [(0, 0, 0)], shears)
    sources = {
        "p": {"array": "p"},
        "normals": {"derive": "normals"},
        "area": {"derive": "area"},
        "shear": {"array": "wallShearStress", "scale": -1},
    }
    sources = {key: {**source, "block": patches} for key, source in sources.items()}
    config = surface_config(tmp_path, "case.foam", {"p": 1, "normals": 3, "area": 1, "shear": 3}, **sources)
    sample = open_dataset(config)[0]
    *parts, shear = (sample[f"surface_{key}"] for key in sources)
    np.testing.assert_allclose(force(*parts), wanted["pressure"], atol=1e-5)
    np.testing.assert_allclose(force(*parts, shear), wanted["total"], atol=1e-5)


@pytest.mark.parametrize(
    ("entry", "wanted"),
    [
        ("type zeroGradient; value uniform 9;", [1, 2]),
        ("type empty; value nonuniform 0();", [1, 2]),
        ("type extrapolatedCalculated;", [1, 2]),
        ("type uniformFixedValue; uniformValue constant 7;", [7, 7]),
        ("type uniformFixedValue; uniformValue { type constant; value 7; }", [7, 7]),
        ("type own; history List<List<scalar>> 2(2(1 2) 2(3 4)); value uniform 5;", [5, 5]),
        ("type own; history List<vector> 1((1 2 3)) linear; value uniform 5;", [5, 5]),
        ("type own; history 2(List<vector> 1((1 2 3)) List<vector> 1((4 5 6))); value uniform 5;", [5, 5]),
        ("type fixedGradient; gradient uniform 100;", [51, 52]),
        ("type ownCondition; code #{ if (a) { b; } #}; value nonuniform 2(3 4);", [3, 4]),
    ],
)
def test_conditions_as_people_type_them(tmp_path, entry, wanted):
    grid(tmp_path)
    field(tmp_path / "1/T", [1, 2, 3, 4], f"floor {{ {entry} }}")
    assert on(tmp_path, "floor") == wanted


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (
            "floor { type totalPressure; p0 uniform 1; }",
            '"floor" has the condition "totalPressure" and no value',
        ),
        ("floor { type uniformFixedValue; uniformValue table ((0 1) (1 2)); }", "can work out table"),
        ("floor { type uniformFixedValue; uniformValue { type sine; } }", "can work out sine"),
        ("floor { type fixedValue; value uniform #eval{ 2*3 }; }", "can work out #eval"),
        ("floor { type fixedValue; value $nowhere; }", "can work out $nowhere"),
        ("floor { type cyclic; }", "has no neighbourPatch"),
        ("", 'no entry for "floor"'),
    ],
)
def test_what_only_the_solver_knows_is_refused_for_that_patch_and_field(tmp_path, entry, cause):
    grid(tmp_path)
    field(tmp_path / "1/T", [1, 2, 3, 4], f"{entry} roof {{ type zeroGradient; }}")
    field(tmp_path / "1/p", [5, 6, 7, 8])
    found = fault(lambda: on(tmp_path, "floor"))
    assert cause in found
    assert "damaged" not in found
    assert (on(tmp_path, "roof"), on(tmp_path, "floor", "p")) == ([3, 4], [5, 6])
    assert on(tmp_path, "internalMesh") == [1, 2, 3, 4]


def test_a_name_goes_before_the_last_group_and_that_before_the_last_pattern(tmp_path):
    kinds = {"left": "patch", "right": "patch", "roof": "wall; inGroups List<word> 1(hot)", "back": "empty"}
    grid(tmp_path, (1, 1, 1), kinds=kinds)
    keys = ["floor", "wall", "hot", '".*"', '"(?i)LE.*|roof"']
    field(
        tmp_path / "1/T",
        [9],
        "".join(f"{key} {{ type fixedValue; value uniform {n}; }}" for n, key in enumerate(keys)),
    )
    assert [on(tmp_path, side) for side in SIDES] == [[4], [3], [0], [2], [9], [1]]


def test_the_reference_level_is_added_everywhere(tmp_path):
    grid(tmp_path, (1, 1, 1))
    boundary = "wall { type zeroGradient; } roof { type fixedValue; value uniform 2; }"
    field(tmp_path / "1/T", [1], boundary, more="referenceLevel 300;")
    assert on(tmp_path, "*") == [301, 301, 301, 301, 302, 301, 301]


def test_walls_are_told_from_other_boundaries(tmp_path):
    grid(tmp_path, kinds={"left": "patch", "right": "cyclic", "roof": "mappedWall", "back": "empty"})
    kinds = open_file(tmp_path / "case.foam").block_kinds()
    assert list(kinds) == [f"boundary/{side}" for side in SIDES]
    assert [side for side in SIDES if kinds[f"boundary/{side}"] == "wall"] == ["floor", "roof", "front"]


@pytest.mark.parametrize("at", ["cell", "point"])
def test_normals_point_into_the_fluid(tmp_path, at):
    grid(tmp_path, (3, 3, 3), body=[(1, 1, 1)])
    for blocks, side in ((["body"], 1), (DUCT, -1), (["floor"], -1), (["roof"], -1)):
        wall = mesh(tmp_path, *blocks)
        assert (side * (wall.surface.normals(at) * (wall.positions(at) - 1.5)).sum(axis=1) > 0.4).all()


@pytest.mark.parametrize("at", ["cell", "point"])
def test_each_side_of_a_baffle_has_its_own_normal(tmp_path, at):
    grid(tmp_path, baffle=[(0, 0, 0)])
    normals = mesh(tmp_path, "plate*").surface.normals(at)
    assert normals.tolist() == np.repeat([[-1, 0, 0], [1, 0, 0]], len(normals) // 2, axis=0).tolist()


def test_points_that_both_sides_of_a_baffle_share_have_no_normal(tmp_path):
    grid(tmp_path, baffle=[(0, 0, 0)])
    boundary = tmp_path / "constant/polyMesh/boundary"
    *others, plate, _ = (line for line in boundary.read_text().splitlines() if "nFaces" in line)
    put(boundary, "polyBoundaryMesh", listed([*others, plate.replace("nFaces 1", "nFaces 2")]))
    surface = mesh(tmp_path, "plate").surface
    assert surface.normals("cell").tolist() == [[-1, 0, 0], [1, 0, 0]]
    assert 'Set "at" to "cell"' in fault(lambda: surface.normals("point"))


@pytest.mark.parametrize(
    ("blocks", "position", "distance", "direction"),
    [
        (["body"], (1.5, 1.5, 1.2), -0.2, (0, 0, -1)),
        (["body"], (1.5, 1.5, 0.5), 0.5, (0, 0, -1)),
        (["body"], (1.5, 1.5, 9), 7, (0, 0, 1)),
        (DUCT, (0.5, 0.25, 1.5), 0.25, (0, 1, 0)),
        (DUCT, (0.5, -1, 1.5), -1, (0, 1, 0)),
        (DUCT, (0.5, 0, 1.5), 0, (0, 1, 0)),
        (DUCT, (-3, 0.5, 1.5), np.hypot(3, 0.5), (-6, 1, 0)),
        (["plate*"], (0.75, 0.5, 0.5), 0.25, (-1, 0, 0)),
        (["plate*"], (1.25, 0.5, 0.5), 0.25, (1, 0, 0)),
        (["plate"], (1.25, 0.5, 0.5), 0.25, (1, 0, 0)),
        (["plate"], (3, 0.5, 0), 2, (1, 0, 0)),
    ],
)
def test_a_distance_is_positive_in_the_fluid(tmp_path, blocks, position, distance, direction):
    grid(tmp_path, (3, 3, 3), body=[(1, 1, 1)], baffle=[(0, 0, 0)])
    distances, directions = mesh(tmp_path, *blocks).surface.distances(np.array([position], float))
    np.testing.assert_allclose(distances, [[distance]], atol=1e-12)
    np.testing.assert_allclose(directions, [direction / np.linalg.norm(direction)], atol=1e-12)


def test_positions_in_front_of_their_faces_need_no_winding_numbers(tmp_path, monkeypatch):
    grid(tmp_path)
    monkeypatch.delattr("igl.fast_winding_number")
    assert mesh(tmp_path, "floor").surface.distances(np.array([[0.5, 1.5, 0.5]]))[0].tolist() == [[1.5]]


def test_a_case_that_an_earlier_reader_has_converted_is_converted_again(tmp_path, monkeypatch):
    grid(tmp_path / "cases/a")
    config = surface_config(tmp_path / "cases", "case.foam", {}, position={"block": "floor"})
    monkeypatch.setattr(OpenFoamReader, "may_crash", False)
    with monkeypatch.context() as patch:
        patch.setattr(OpenFoamReader, "revision", 0)
        convert(config, tmp_path / "store")
    assert [convert(config, tmp_path / "store").converted for _ in range(2)] == [["a"], []]


def test_the_cells_of_a_planar_channel_have_positive_distances(tmp_path):
    grid(tmp_path / "a", (2, 3, 1), kinds={"back": "empty", "front": "empty"})
    fields = {
        "volume_position": {"file": "case.foam", "block": "internalMesh", "at": "cell"},
        "volume_sdf": {"file": "case.foam", "block": ["floor", "roof"], "derive": "sdf"},
    }
    config = config_of(
        tmp_path, {"fields": fields}, data_specs={"position_dim": 2, "volume_output_dims": {"sdf": 1}}
    )
    assert open_dataset(config)[0]["volume_sdf"][:, 0].tolist() == [0.5, 0.5, 1.5, 1.5, 0.5, 0.5]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("constant/regionProperties", "regions (fluid (air) solid 2(oil steel));"),
        ("system/controlDict", "regionSolvers { air fluid; steel solid; }"),
    ],
)
def test_normals_point_out_of_a_solid_region(tmp_path, file, text):
    grid(tmp_path, (1, 1, 1), mesh="constant/air")
    shutil.copytree(tmp_path / "constant/air", tmp_path / "constant/steel")
    put(tmp_path / file, "dictionary", text)
    for region, side in (("air", 1), ("steel", -1)):
        assert mesh(tmp_path, f"{region}/boundary/floor").surface.normals("cell").tolist() == [[0, side, 0]]
    assert "only some of the blocks" in fault(lambda: mesh(tmp_path, "*/floor").surface)


def test_normals_point_out_of_the_mesh_of_a_stress_analysis(tmp_path):
    grid(tmp_path, (1, 1, 1))
    put(tmp_path / "system/controlDict", "dictionary", "application solidDisplacementFoam;")
    assert mesh(tmp_path, "boundary").surface.normals("cell")[0].tolist() == [-1, 0, 0]


def test_a_scale_turns_the_normals_of_a_solid_that_no_file_declares(tmp_path):
    grid(tmp_path / "a", (1, 1, 1))
    source = {"block": "floor", "at": "cell"}
    normals = {**source, "derive": "normals", "scale": -1}
    config = surface_config(tmp_path, "case.foam", {"n": 3}, position=source, n=normals)
    assert open_dataset(config)[0]["surface_n"].tolist() == [[0, -1, 0]]
