import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import contents, mesh_case, write_cases
from typedflow.aero import AeroConfig, open_dataset


def sphere(radius=1):
    mesh = pyvista.Sphere(radius=radius)
    mesh.clear_data()
    mesh.point_data["p"] = mesh.points[:, 0]
    return mesh


def block():
    grid = pyvista.ImageData(dimensions=(4, 4, 4)).cast_to_unstructured_grid()
    grid.cell_data["U"], grid.cell_data["cellID"] = np.arange(81.0).reshape(27, 3), np.arange(27)
    grid.point_data["U"] = grid.points
    return grid


@pytest.fixture
def drafted(cli, tmp_path):
    def draft(folder):
        file = tmp_path / "project" / "config.yaml"
        file.parent.mkdir()
        for done in (cli("init", folder, "-o", file), cli("run", file, "--debug")):
            assert done.code == 0, done.err
        return AeroConfig.load(file), file.read_text()

    return draft


def names(config, split="all"):
    dataset = open_dataset(config, split)
    return [dataset.case_name(index) for index in range(len(dataset))]


def test_a_folder_for_each_case(tmp_path, drafted):
    root = tmp_path / "data"
    for run in (1, 2, 10):
        mesh_case(root, sphere(run), f"boundary_{run}.vtp", f"run_{run}")
        mesh_case(root, sphere(run), f"body_{run}.stl", f"run_{run}")
        mesh_case(root, block(), "internal.vtu", f"run_{run}")
    mesh_case(root, block(), "internal.vtu", "run_0")
    (root / "scripts").mkdir()
    (root / "forces.csv").write_text("run,cd\n1,0.3\n")
    config, text = drafted(root)
    assert (names(config, "train"), names(config, "test")) == (["run_1", "run_2"], ["run_10"])
    sample = open_dataset(config, "test")[0]
    assert (sample["surface_pressure"].max(), sample["volume_velocity"].sum()) == (
        pytest.approx(10, 0.01),
        81 * 40,
    )
    comments = "".join(line for line in text.splitlines() if line.startswith("#"))
    assert [
        each for each in ("body_1.stl", "forces.csv", "cellID", 'have: "run_0"') if each not in comments
    ] == []


@pytest.mark.parametrize("files", [("a_1.vtp", "a_2.vtp"), ("saloon.vtp", "truck.vtp")])
def test_a_file_for_each_case(tmp_path, drafted, files):
    for file in files:
        mesh_case(tmp_path, sphere(), file, "data")
    assert names(drafted(tmp_path / "data")[0]) == list(files)


def test_files_named_after_their_cases_two_levels_down(tmp_path, drafted):
    for case in ("cars/saloon", "cars/estate", "vans/tall"):
        mesh_case(tmp_path / "data", sphere(), f"{case.partition('/')[2]}.vtp", case)
    assert names(drafted(tmp_path / "data")[0]) == ["cars/estate", "cars/saloon", "vans/tall"]


def test_a_file_for_each_key(tmp_path, drafted):
    cases = write_cases(tmp_path / "data")
    sample = open_dataset(drafted(tmp_path / "data")[0], "all")[0]
    assert all(np.array_equal(sample[key].squeeze(), values) for key, values in cases["run_1"].items())


def test_the_columns_of_a_table_are_joined_into_vectors(tmp_path, drafted):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/flow.csv").write_text(
        "PointID,x,y,Pressure,Momentum_x,Momentum_y\n0,1,2,3,4,5\n1,6,7,8,9,0"
    )
    sample = open_dataset(drafted(tmp_path / "data")[0], "all")[0]
    found = {key: value[0].tolist() for key, value in sample.items() if key != "index"}
    assert found == {"surface_position": [1, 2], "surface_pressure": [3], "surface_momentum": [4, 5]}


def test_the_walls_among_the_blocks_are_one_surface(tmp_path, drafted):
    inlet = pyvista.Plane(i_resolution=50, j_resolution=50)
    inlet.point_data["p"] = inlet.points[:, 0]
    blocks = pyvista.MultiBlock({"fluid": block(), "inlet": inlet, "roof": sphere(), "wheel": sphere(2)})
    mesh_case(tmp_path, blocks, "case.vtm", "data")
    sample = open_dataset(drafted(tmp_path / "data")[0], "all")[0]
    assert (len(sample["surface_pressure"]), len(sample["volume_velocity"])) == (2 * 842, 27)


def test_a_mesh_without_arrays(tmp_path, drafted):
    mesh_case(tmp_path, sphere(), "body.stl", "data")
    assert open_dataset(drafted(tmp_path / "data")[0], "all")[0]["surface_position"].shape == (842, 3)


def test_odd_names_stay_text(tmp_path, drafted):
    mesh = sphere()
    mesh.point_data["${a}: #b"], mesh.point_data["1e3"], mesh.point_data["position"] = mesh.points.T
    mesh_case(tmp_path, mesh, "[a]\u2028seed: 1\n.vtp", "[data]")
    config, _ = drafted(tmp_path / "[data]")
    assert (config.seed, len(config.data_specs.outputs("surface"))) == (None, 4)


def test_nothing_is_overwritten_or_written_for_a_folder_without_cases(tmp_path, cli):
    mesh_case(tmp_path, sphere(), "body.vtp", "data")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.yaml").write_text("mine")
    before = contents(tmp_path)
    assert "would be lost" in cli("init", tmp_path / "data", "-o", tmp_path / "notes/mine.yaml").err
    assert 'It has "mine.yaml"' in cli("init", tmp_path / "notes", "-o", tmp_path / "new.yaml").err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("folder", "key", "mean"),
    [
        ("formats/openfoam_cavity", "volume_pressure", 0.02226479),
        ("formats/vtm_step", "volume_pressure", -3.429216),
        ("formats/pvtu_vessels", "volume_density", 0.336121),
        ("formats/ensight_cylinder", "surface_pressure", -210.235),
        ("formats/cgns_plaid", "surface_pressure", -34.04337),
        ("formats/fluent_room", "volume_pressure", 30.693),
        ("formats/xdmf_wall_shear", "surface_tawss", 6.220107),
        ("formats/vtkhdf_can", "volume_velocity", None),
        ("formats/tecplot_flow", "volume_pressure", -48.42048),
        ("formats/su2_csv", "surface_pressure", 0.9039192),
        ("formats/hdf5_artery", "surface_pressure_vector_0", 0.3845364),
        ("cfd/ahmedml", "surface_friction", None),
        ("cfd/legacy_vtk", "surface_pressure", None),
        ("cfd/openfoam_cavity", "volume_velocity", None),
        ("cfd/su2_naca0012_euler", "volume_pressure", None),
        ("cfd/su2_naca0012_pitching", "surface_pressure", None),
        ("cfd/su2_naca0012_rans", "volume_velocity", None),
        ("cfd/su2_sphere", "volume_velocity", None),
    ],
)
def test_real_folders(shared_data, drafted, folder, key, mean):
    values = open_dataset(drafted(shared_data / folder)[0], "all")[0][key].double()
    assert values.std() > 0
    assert mean is None or values.mean() == pytest.approx(mean, rel=1e-5)
