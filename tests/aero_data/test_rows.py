"""Which points and cells of a mesh are rows, and where they lie."""

import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import config_of, fault, mesh_case, same, surface_config
from tests.aero_data.solver_files import plate
from typedflow import TypedflowWarning
from typedflow.aero import AeroConfig, convert, measure, open_dataset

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


def test_positions_far_from_the_origin_warn(tmp_path):
    config, _ = far_away(tmp_path)
    with pytest.warns(TypedflowWarning, match=r'"air_position" loses precision.*dataset\.origin'):
        sample = open_dataset(config)[0]
    np.testing.assert_allclose(sample["air_sdf"][:, 0], np.arange(100) * 0.01, atol=1e-6)


@pytest.mark.parametrize("through_store", [False, True])
def test_the_origin_is_subtracted_before_rounding(tmp_path, through_store):
    config, points = far_away(tmp_path / "cases", FAR.tolist())
    dataset = open_dataset(stored(config, tmp_path) if through_store else config)
    assert same(dataset[0]["air_position"], points - FAR)
    np.testing.assert_allclose(dataset[0]["air_sdf"][:, 0], np.arange(100) * 0.01, atol=1e-6)
    (path,) = dataset.write_vtk(0, {"air_sdf": dataset[0]["air_sdf"]}, tmp_path / "out")
    np.testing.assert_allclose(pyvista.read(path).points, points, rtol=0, atol=1e-6)


def test_points_that_a_file_has_rounded_warn_in_spite_of_the_origin(tmp_path):
    pyvista.Sphere(radius=5, center=FAR).save(tmp_path / "m.stl")
    specs = {"position_dim": 3, "domains": {"body": {}}}
    with pytest.warns(TypedflowWarning, match='"body_position" has lost precision'):
        open_dataset(config_of(tmp_path, {"files": "*.stl", "origin": FAR.tolist()}, data_specs=specs))[0]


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
def test_other_fields_warn_only_if_rounding_matters(tmp_path, values, lost):
    (tmp_path / "a").mkdir()
    np.savez(tmp_path / "a" / "c.npz", x=np.random.default_rng(0).random((1000, 3)) + 30, p=values)
    dataset = open_dataset(
        surface_config(tmp_path, "c.npz", {"p": 1}, position={"array": "x"}, p={"array": "p"})
    )
    if lost:
        with pytest.warns(TypedflowWarning, match='"surface_p" loses precision'):
            dataset[0]
    else:
        assert same(dataset[0]["surface_p"], values)


@pytest.fixture
def sphere(tmp_path):
    mesh = pyvista.Sphere()
    mesh.point_data["p"] = mesh.points[:, 0]
    mesh_case(tmp_path, mesh, "wall.vtp")
    return mesh


def two_files(root, positions):
    return open_dataset(surface_config(root, positions, {"p": 1}, p={"file": "wall.vtp", "array": "p"}))


def test_the_same_points_in_another_order_are_refused(tmp_path, sphere):
    mesh_case(tmp_path, sphere, "body.stl")
    np.save(tmp_path / "a" / "points.npy", sphere.points[::-1])
    for file in ("body.stl", "points.npy"):
        found = fault(lambda: two_files(tmp_path, file)[0])  # noqa: B023
        assert f'"{file}" and "surface_p" from "wall.vtp" have the same points in another order' in found


def test_points_in_other_places_warn(tmp_path, sphere):
    mesh_case(tmp_path, sphere, "copy.vtk", binary=False)
    assert same(two_files(tmp_path, "copy.vtk")[0]["surface_p"], sphere["p"])
    mesh_case(tmp_path, sphere.scale(1000), "millimetres.vtp")
    with pytest.warns(TypedflowWarning, match="not in the same places"):
        two_files(tmp_path, "millimetres.vtp")[0]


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
