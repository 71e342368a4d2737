"""Which points and cells of a mesh are rows, and where they lie."""

import re

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.cases import config_of, fault, mesh_case, same, surface_config
from tests.aero_data.solver_files import plate
from typedflow import ConfigError, TypedflowWarning
from typedflow.aero import AeroConfig, convert, measure, open_dataset
from typedflow.data.layout import Layout
from typedflow.data.precision import as_own_field
from typedflow.data.statistics.fingerprint import fingerprints
from typedflow.specs.fields import SampleField

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")


def p_of(root, file, dimensions=3, **source):
    return surface_config(root, file, {"p": 1}, dimensions, p={"array": "p", **source})


def stored(config, folder, **options):
    assert not convert(config, folder / "store", **options).failed
    return AeroConfig.load(folder / "store" / "config.yaml")


def with_ghost():
    """Four unit squares in a row, and in their midst a ghost copy of the last, with points of its own."""
    row = pyvista.ImageData(dimensions=(5, 2, 1)).cast_to_unstructured_grid()
    points = np.concatenate([row.points, row.points[[3, 4, 9, 8]]])
    quads = [[n, n + 1, n + 6, n + 5] for n in range(4)]
    mesh = pyvista.PolyData.from_regular_faces(points, [*quads[:2], [10, 11, 12, 13], *quads[2:]])
    mesh.cell_data["p"] = [0.0, 0, 8, 0, 8]
    mesh.cell_data["vtkGhostType"] = np.uint8([0, 0, 1, 0, 0])
    return mesh


@pytest.mark.parametrize("through", ["files", "store", "shuffled store"])
@pytest.mark.parametrize("file", ["m.vtp", "m.vtk"])
def test_a_ghost_cell_is_no_row_and_is_written_as_nan(tmp_path, file, through):
    mesh_case(tmp_path / "cases", with_ghost(), file)
    config = surface_config(
        tmp_path / "cases", file, {"p": 1, "area": 1}, p={"array": "p"}, area={"derive": "area"}
    )
    if through != "files":
        config = stored(config, tmp_path, shuffle=through == "shuffled store")
    dataset = open_dataset(config)
    assert (dataset[0]["surface_p"].mean(), dataset[0]["surface_area"].sum()) == (2, 4)
    (path,) = dataset.write_vtk(0, {"x": dataset[0]["surface_position"][:, 0]}, tmp_path / "out")
    np.testing.assert_array_equal(pyvista.read(path).cell_data["x"], [0.5, 1.5, np.nan, 2.5, 3.5])


def test_the_points_of_ghost_cells_are_no_rows(tmp_path):
    mesh = with_ghost()
    del mesh.cell_data["p"]
    mesh.point_data["p"] = np.arange(14.0)
    mesh_case(tmp_path, mesh, "m.vtp")
    assert same(open_dataset(p_of(tmp_path, "m.vtp"))[0]["surface_p"], range(10))


def test_a_ghost_point_gives_its_area_to_the_point_that_it_copies(tmp_path):
    left, right = plate(), plate(shift=2)
    right.point_data["vtkGhostType"] = np.uint8([1, 0, 0, 1, 0, 0])
    mesh_case(tmp_path / "cases", pyvista.MultiBlock([left, right]), "m.vtm")
    source = {"block": "*", "at": "point"}
    config = surface_config(
        tmp_path / "cases", "m.vtm", {"area": 1}, position=source, area={**source, "derive": "area"}
    )
    dataset = open_dataset(config)
    assert same(dataset[0]["surface_area"] * 4, [1, 2, 2, 1, 2, 2, 2, 1, 2, 1])
    (path,) = dataset.write_vtk(0, {"one": np.ones(10)}, tmp_path)
    assert np.flatnonzero(np.isnan(pyvista.read(path)["one"])).tolist() == [6, 9]
    assert np.flatnonzero(pyvista.read(path).point_data["vtkGhostType"]).tolist() == [6, 9]


@pytest.mark.parametrize("blanked", ["cell", "point"])
def test_blanked_cells_are_no_rows(tmp_path, blanked):
    grid = pyvista.ImageData(dimensions=(5, 2, 2)).cast_to_structured_grid()
    grid.cell_data["p"] = [1.0, 2, 3, -9999]
    grid.BlankCell(3) if blanked == "cell" else grid.BlankPoint(4)
    mesh_case(tmp_path, grid, "m.vts")
    sample = open_dataset(p_of(tmp_path, "m.vts"))[0]
    assert same(sample["surface_p"], [1, 2, 3])
    assert same(sample["surface_position"][:, :1], [0.5, 1.5, 2.5])


FAR = np.array([0, 5e6, 0])


def far_away(root, origin=None):
    """Points 5 cm apart, above the top of a box."""
    points = FAR + np.arange(100)[:, None] * [0, 0.05, 0.01] + [0, 0, 1]
    box = pyvista.Box((-9, 9, -9, 9, -1, 1))
    box.points = box.points.astype(float) + FAR + [0, 0.125, 0]
    mesh_case(root, box, "box.vtp")
    np.save(root / "a" / "air_position.npy", points)
    specs = {"position_dim": 3, "domains": {"air": {"output_dims": {"sdf": 1}}}}
    fields = {"air_sdf": {"file": "box.vtp", "derive": "sdf"}}
    return config_of(root, {"fields": fields, "origin": origin}, data_specs=specs), points


def declaring(config, **keys):
    return config.model_copy(update={"dataset": config.dataset.model_copy(update=keys)})


def test_positions_far_from_the_origin_are_refused_unless_that_is_allowed(tmp_path):
    config, points = far_away(tmp_path)
    found = fault(lambda: open_dataset(config)[0])
    assert re.search(r'"air_position": as float32, points move.*dataset\.origin.*allow_rounding', found)
    sample = open_dataset(declaring(config, allow_rounding="air_position"))[0]
    assert same(sample["air_position"], points)
    np.testing.assert_allclose(sample["air_sdf"][:, 0], np.arange(100) * 0.01, atol=1e-6)


@pytest.mark.parametrize("through_store", [False, True])
def test_the_origin_is_subtracted_before_rounding(tmp_path, through_store):
    config, points = far_away(tmp_path / "cases", FAR.tolist())
    dataset = open_dataset(stored(config, tmp_path) if through_store else config)
    assert same(dataset[0]["air_position"], points - FAR)
    np.testing.assert_allclose(dataset[0]["air_sdf"][:, 0], np.arange(100) * 0.01, atol=1e-6)
    (path,) = dataset.write_vtk(0, {"air_sdf": dataset[0]["air_sdf"]}, tmp_path / "out")
    np.testing.assert_allclose(pyvista.read(path).points, points, rtol=0, atol=1e-6)


BODY = {"position_dim": 3, "domains": {"body": {}}}
CLOUD = np.random.default_rng(0).random((2000, 3))
LARGE_CLOUD = np.random.default_rng(1).random((200_000, 3))


def body_at(root, points, **keys):
    (root / "a").mkdir(parents=True, exist_ok=True)
    np.save(root / "a" / "body_position.npy", points)
    return config_of(root, keys, data_specs=BODY)


@pytest.mark.parametrize(
    ("points", "harm"),
    [
        (CLOUD + 1000, None),
        (CLOUD * 0.01 + 3, None),
        (np.repeat(CLOUD, 2, axis=0) + 1000 + np.tile([[0], [1e-12]], (2000, 1)), None),
        (CLOUD[:1] + FAR, None),
        (np.int64(CLOUD * 1e9), None),
        (np.concatenate([CLOUD * 0.5, CLOUD * 10_000]), None),
        (np.concatenate([CLOUD * 0.5, CLOUD * 10_000]) + 5e6, "fall onto others"),
        (np.concatenate([LARGE_CLOUD * 0.5, CLOUD * 10_000]) + 5e6, "fall onto others"),
        (LARGE_CLOUD + 40, None),
        (CLOUD + 20_000, "points move"),
        (CLOUD * 1e-3 + 5e6, "points move"),
        (np.int64(CLOUD * 100) + 10**9, "points move"),
    ],
)
def test_positions_are_refused_only_if_rounding_harms_them(tmp_path, points, harm):
    if harm:
        assert harm in fault(lambda: open_dataset(body_at(tmp_path, points))[0])
        origin = points[0].tolist()
        assert same(
            open_dataset(body_at(tmp_path, points, origin=origin))[0]["body_position"], points - origin
        )
    else:
        assert same(open_dataset(body_at(tmp_path, points))[0]["body_position"], points)


def test_points_that_a_file_has_rounded_are_refused_in_spite_of_the_origin(tmp_path):
    (sphere := pyvista.Sphere(radius=5, center=FAR)).save(tmp_path / "m.stl")
    config = config_of(tmp_path, {"files": "*.stl", "origin": FAR.tolist()}, data_specs=BODY)
    assert '"body_position": the points have lost precision' in fault(lambda: open_dataset(config)[0])
    points = open_dataset(declaring(config, allow_rounding=["body_position"]))[0]["body_position"]
    assert points.max() == sphere.points[:, 2].max()


@pytest.mark.parametrize("origin", [None, FAR.tolist()])
def test_an_array_of_rounded_points_is_refused_and_its_store_is_not(tmp_path, origin):
    assert len(open_dataset(body_at(tmp_path / "near", np.float32(CLOUD + 1000)))[0]["body_position"]) == 2000
    config = body_at(tmp_path / "cases", points := np.float32(CLOUD + FAR), origin=origin)
    assert "have lost precision" in fault(lambda: open_dataset(config)[0])
    assert "have lost precision" in str(convert(config, tmp_path / "store").failed["a"])
    store = stored(declaring(config, allow_rounding="body_position"), tmp_path)
    assert same(open_dataset(store)[0]["body_position"], points - np.array(origin or 0))


def test_reading_a_store_looks_at_no_row(tmp_path, monkeypatch):
    store = stored(body_at(tmp_path / "cases", np.float32(CLOUD)), tmp_path)
    monkeypatch.setattr("typedflow.data.key_values.are_coarse", lambda _: pytest.fail("rows were read"))
    assert same(open_dataset(store)[0]["body_position"], CLOUD)


def test_distances_to_a_rounded_surface_are_refused(tmp_path):
    config, _ = far_away(tmp_path, FAR.tolist())
    mesh_case(tmp_path, pyvista.Box((-9, 9, 5e6 - 9, 5e6 + 9, -1, 1)), "box.vtp")
    assert '"air_sdf": the points have lost precision' in fault(lambda: open_dataset(config)[0])
    assert open_dataset(declaring(config, allow_rounding="air_sdf"))[0]["air_sdf"].max() == pytest.approx(
        0.99
    )


def test_the_values_of_an_own_data_set_are_judged_alike():
    field = SampleField("body", 3, "position")
    assert "return float32" in fault(lambda: as_own_field(torch.tensor(CLOUD + FAR), field, "it"))
    for points in (CLOUD, np.float32(CLOUD + FAR)):
        assert same(as_own_field(points, field, "it"), points)


def test_a_case_s_own_large_integer_is_read(tmp_path):
    config = body_at(tmp_path, CLOUD).model_copy(
        update={"data_specs": {**BODY, "conditioning_dims": {"re": 1}}}
    )
    np.save(tmp_path / "a" / "re.npy", [17_654_321])
    assert open_dataset(config)[0]["re"].item() == pytest.approx(17_654_321, rel=1e-7)


def test_what_is_allowed_changes_no_store_and_no_fingerprint(tmp_path):
    config = body_at(tmp_path / "cases", CLOUD)
    allowing = declaring(
        config, allow_rounding="body_position", allow_other_places="body", trust_pt_files=True
    )
    stored(config, tmp_path)
    assert convert(allowing, tmp_path / "store").unchanged == ["a"]
    before, after = (fingerprints(Layout.of(each, []), "a", ["body_position"]) for each in (config, allowing))
    assert before == after


@pytest.mark.parametrize(
    ("key", "name"), [("allow_rounding", "body_position"), ("allow_other_places", "body")]
)
def test_a_misspelt_allowance_is_refused(tmp_path, key, name):
    with pytest.raises(ConfigError, match=f'dataset.{key}: unknown key.*Did you mean "{name}".*"data_specs"'):
        config_of(tmp_path, {key: name + "s"}, data_specs=BODY)


def test_another_origin_converts_again(tmp_path):
    config, points = far_away(tmp_path / "cases", FAR.tolist())
    stored(config, tmp_path)
    moved = config.model_copy(update={"dataset": config.dataset.model_copy(update={"origin": [1, 5e6, 0]})})
    assert same(open_dataset(stored(moved, tmp_path))[0]["air_position"], points - FAR - [1, 0, 0])


@pytest.mark.parametrize(
    ("values", "lost"),
    [
        (50_000_000 + np.arange(1000), True),
        (101_325 + np.arange(1000) * 1e-5, True),
        (np.arange(1000) * 2**20, False),
        (101_325 + np.arange(1000) * 0.1, False),
        (1.225 + np.arange(1000) * 1e-15, False),
    ],
)
def test_other_fields_are_refused_only_if_rounding_matters(tmp_path, values, lost):
    (tmp_path / "a").mkdir()
    np.savez(tmp_path / "a" / "c.npz", x=np.random.default_rng(0).random((1000, 3)) + 30, p=values)
    config = surface_config(tmp_path, "c.npz", {"p": 1}, position={"array": "x"}, p={"array": "p"})
    if lost:
        other_key = declaring(config, allow_rounding="surface_position")
        assert '"surface_p": as float32' in fault(lambda: open_dataset(other_key)[0])
        config = declaring(config, allow_rounding="surface_p")
    assert same(open_dataset(config)[0]["surface_p"], values)


@pytest.fixture
def sphere(tmp_path):
    mesh = pyvista.Sphere()
    mesh.point_data["p"] = mesh.points[:, 0]
    mesh_case(tmp_path, mesh, "wall.vtp")
    return mesh


def two_files(root, positions, **keys):
    config = surface_config(root, positions, {"p": 1}, p={"file": "wall.vtp", "array": "p"})
    return open_dataset(declaring(config, **keys))


def test_the_same_points_in_another_order_are_refused(tmp_path, sphere):
    mesh_case(tmp_path, sphere, "body.stl")
    np.save(tmp_path / "a" / "points.npy", sphere.points[::-1])
    for file in ("body.stl", "points.npy"):
        found = fault(lambda: two_files(tmp_path, file, allow_other_places="surface")[0])  # noqa: B023
        assert f'"{file}" and "surface_p" from "wall.vtp" have the same points in another order' in found


@pytest.mark.parametrize("change", [lambda x: x * 1000, lambda x: x + 0.1, lambda x: x + x**2 / 2])
def test_points_in_other_places_are_refused_unless_that_is_allowed(tmp_path, sphere, change):
    mesh_case(tmp_path, pyvista.PolyData(change(sphere.points)), "copy.vtp")
    found = fault(lambda: two_files(tmp_path, "copy.vtp")[0])
    assert re.search('not in the same places.*"surface" under "dataset.allow_other_places"', found)
    assert same(two_files(tmp_path, "copy.vtp", allow_other_places="surface")[0]["surface_p"], sphere["p"])


def test_points_with_fewer_digits_are_the_same_points_unless_two_change_places(tmp_path, sphere):
    mesh_case(tmp_path, sphere, "copy.vtk", binary=False)
    np.save(tmp_path / "a" / "short.npy", short := sphere.points.round(3))
    for file in ("copy.vtk", "short.npy"):
        assert same(two_files(tmp_path, file)[0]["surface_p"], sphere["p"])
    np.save(tmp_path / "a" / "short.npy", short[[0, 1, 3, 2, *range(4, len(short))]])
    assert "not in the same places" in fault(lambda: two_files(tmp_path, "short.npy")[0])


@pytest.mark.parametrize("job", ["read", "convert", "measure"])
def test_point_data_in_one_case_and_cell_data_in_the_others_warn(tmp_path, job):
    for case in ("a", "b", "c"):
        mesh_case(
            tmp_path / "cases", plate().cell_data_to_point_data() if case == "b" else plate(), "m.vtp", case
        )
    config = p_of(tmp_path / "cases", "m.vtp")
    jobs = {
        "read": lambda: [*open_dataset(config)],
        "convert": lambda: stored(config, tmp_path),
        "measure": lambda: measure(config),
    }
    with pytest.warns(TypedflowWarning, match='points in "b", but cells in "a".*"at: cell"'):
        jobs[job]()


@pytest.mark.parametrize("at", ["cell", "point"])
def test_a_mesh_that_is_one_cell_thick_is_read_as_a_plane(tmp_path, at):
    grid = pyvista.ImageData(dimensions=(4, 3, 2), spacing=(0.1, 0.1, 0.01)).cast_to_unstructured_grid()
    places = grid.points if at == "point" else grid.cell_centers().points
    velocity = places * [1, 2, 0]
    config = surface_config(tmp_path, "m.vtu", {"u": 2}, 2, u={"array": "U"})

    def read(noise):
        velocity[3, 2] = noise
        getattr(grid, f"{at}_data")["U"] = velocity
        mesh_case(tmp_path, grid, "m.vtu")
        return open_dataset(config)[0]

    assert same(read(1e-19)["surface_u"], velocity[:, :2])
    np.testing.assert_allclose(read(1e-19)["surface_position"], places[:, :2], atol=1e-7)
    assert 'Take some with "columns: [0, 1]"' in fault(lambda: read(0.01))


def test_a_vector_of_the_case_loses_its_third_component_too(tmp_path):
    mesh = plate()
    mesh.field_data["inflow"] = np.array([[3.0, 4, 0]])
    mesh.save(tmp_path / "m.vtp")
    specs = {"position_dim": 2, "conditioning_dims": {"inflow": 2}, "domains": {"body": {}}}
    assert open_dataset(config_of(tmp_path, {"files": "*.vtp"}, data_specs=specs))[0]["inflow"].tolist() == [
        3,
        4,
    ]


def test_an_origin_on_a_line(tmp_path):
    np.savez(tmp_path / "a.npz", pipe_position=[5e6, 5e6 + 0.125])
    config = config_of(
        tmp_path, {"files": "*.npz", "origin": [5e6]}, data_specs={"position_dim": 1, "domains": {"pipe": {}}}
    )
    assert same(open_dataset(config)[0]["pipe_position"], [0, 0.125])


def test_a_plane_along_another_axis(tmp_path):
    mesh = plate().rotate_x(90)
    mesh_case(tmp_path, mesh, "m.vtp")
    config = surface_config(tmp_path, "m.vtp", {"p": 1}, 2, position={"columns": [0, 2]}, p={"array": "p"})
    assert same(open_dataset(config)[0]["surface_position"], [[0.5, 0.5], [1.5, 0.5]])
