import json
import os
import re
import shutil

import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import contents, mesh_case, write_cases
from typedflow.aero import AeroConfig, open_dataset
from typedflow.data.reader import CaseReader

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")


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


def write_rows(path, rows=20):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.random.default_rng(rows).random((rows, 4))
    np.savez(path, position=values[:, :3], p=values[:, 3])


def numbered(form, count):
    return [form.format(number) for number in range(1, count + 1)]


@pytest.mark.parametrize("ending", ["/flow.npz", ".npz"])
@pytest.mark.parametrize(
    "splits",
    [
        {"train": numbered("train/run_{}", 4), "test": numbered("test/run_{}", 2)},
        {"train": numbered("Training/a{}", 3), "val": ["validation/b1"], "test": ["test_set/c1"]},
        {"train": numbered("train/test_{}", 3), "val": numbered("valid/test_{}", 2)},
        {"train": numbered("train/run_{}", 3), "test": numbered("unusual/run_{}", 2)},
        {"train": numbered("train_{}", 4), "val": ["val_1"], "test": numbered("test_{}", 2)},
        {"train": numbered("car_{}", 12), "test": numbered("car_test_{}", 3)},
        {"train": ["bus_train", "car_train"], "test": ["cab_test", "van_test"]},
    ],
)
def test_names_of_splits_are_honoured(tmp_path, drafted, splits, ending):
    for case in (case for cases in splits.values() for case in cases):
        write_rows(tmp_path / "data" / f"{case}{ending}")
    config, text = drafted(tmp_path / "data")
    assert {split: [each.removesuffix(".npz") for each in names(config, split)] for split in splits} == splits
    assert "# - The splits follow the names" in text


@pytest.mark.parametrize(
    "cases",
    [
        numbered("test_{}", 5),
        ["baseline", *numbered("test_{}", 4)],
        ["bus", "car", "train", "van"],
        ["contest", "latest", "strain", "valve"],
    ],
)
def test_names_that_only_sound_like_splits(tmp_path, drafted, cases):
    for case in cases:
        write_rows(tmp_path / "data" / case / "flow.npz")
    assert names(drafted(tmp_path / "data")[0], "train") == cases[:-1]


def test_a_table_in_a_split_s_folder_is_no_case(tmp_path, drafted):
    for split in ("train", "test"):
        write_rows(tmp_path / "data" / split / "run_1/flow.npz")
        (tmp_path / "data" / split / "forces.csv").write_text("run,cd\n1,0.3\n")
    assert names(drafted(tmp_path / "data")[0], "test") == ["test/run_1"]


@pytest.mark.parametrize("designs", [3, 100])
def test_whole_top_folders_are_held_out(tmp_path, drafted, designs):
    for design in range(designs):
        for condition in "ab":
            write_rows(tmp_path / f"data/design_{design}/{condition}/flow.npz")
    config, text = drafted(tmp_path / "data")
    train, test = ({name.partition("/")[0] for name in names(config, split)} for split in ("train", "test"))
    assert (len(train) + len(test), "whole top folders" in text) == (designs, True)


def test_the_counts_fit_cases_of_unequal_size_and_few_are_read(tmp_path, drafted, cli, monkeypatch):
    for run in range(40):
        write_rows(tmp_path / f"data/run_{run}.npz", 300 if run == 17 else 3000 + run)
    config, _ = drafted(tmp_path / "data")
    assert config.num_surface_points == 128
    assert not config.model_fields_set & {"when_short", "position_scaling"}
    read, reads = CaseReader.read, []
    monkeypatch.setattr(CaseReader, "read", lambda self: reads.append(self) or read(self))
    assert (cli("init", tmp_path / "data", "-o", tmp_path / "again.yaml").code, len(reads)) == (0, 5)


@pytest.mark.parametrize("empty", [1, 3])
def test_a_nearly_empty_case_is_refused_and_does_not_lower_the_counts(tmp_path, cli, empty):
    for run in range(1, 6):
        write_rows(tmp_path / f"data/run_{run}.npz", 7 if run == empty else 2000)
    file = tmp_path / "config.yaml"
    assert cli("init", tmp_path / "data", "-o", file).code == 0
    assert AeroConfig.load(file).num_surface_points == 512
    assert f'nearly empty in "run_{empty}.npz"' in file.read_text()
    done = cli("run", file)
    assert (done.code, f"run_{empty}.npz" in done.err) == (1, True)
    file.write_text(file.read_text().replace("dataset:\n", f"dataset:\n  exclude: [run_{empty}]\n"))
    assert cli("run", file).code == 0


@pytest.mark.parametrize("kept", [["0", "2.5"], ["2.5"]])
def test_a_run_with_only_its_initial_state_is_excluded(shared_data, tmp_path, drafted, kept):
    for run, times in {"run_1": ["0"], "run_2": kept, "run_3": kept}.items():
        dropped = {"0", "0.5", "1", "1.5", "2", "2.5"} - set(times)
        source = shared_data / "formats/openfoam_cavity"
        shutil.copytree(source, tmp_path / "data" / run, ignore=shutil.ignore_patterns(*dropped))
    config, text = drafted(tmp_path / "data")
    assert (names(config), config.dataset.fields["volume_velocity"].time) == (["run_2", "run_3"], "last")
    assert 'from the case "run_2"' in text
    assert 'only their initial state: "run_1"' in text


def test_where_no_run_has_a_later_time_the_draft_reads_time_0_and_says_so(shared_data, tmp_path, drafted):
    source = shared_data / "formats/openfoam_cavity"
    shutil.copytree(
        source, tmp_path / "data", ignore=shutil.ignore_patterns("0", "0.5", "1", "1.5", "2", "2.5")
    )
    shutil.copytree(source / "2.5", tmp_path / "data/0")
    config, text = drafted(tmp_path / "data")
    assert (config.dataset.fields["volume_velocity"].time, "No case has a time after 0" in text) == (0, True)
    assert open_dataset(config)[0]["volume_velocity"].any()


def test_pairing_the_rows_of_two_files_is_listed_as_a_guess(tmp_path, drafted):
    write_cases(tmp_path / "data")
    assert 'The rows of "surface_pressure" stand in the order of' in drafted(tmp_path / "data")[1]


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


@pytest.mark.parametrize(
    "header",
    [
        "X (m),Y (m),Z (m),Pressure (Pa),Velocity[i] (m/s),Velocity[j] (m/s),Velocity[k] (m/s)",
        "Centroid[X] (m),Centroid[Y] (m),Centroid[Z] (m),Pressure (Pa),Velocity[i],Velocity[j],Velocity[k]",
        "x-coordinate,y-coordinate,z-coordinate,pressure,x-velocity,y-velocity,z-velocity,nodenumber",
        "X [ m ],Y [ m ],Z [ m ],Pressure [ Pa ],Velocity u [ m s^-1 ],Velocity v [ m/s ],Velocity w",
        "Points:0,Points:1,Points:2,p,U:0,U:1,U:2",
        "Points_0,Points_1,Points_2,p,U_0,U_1,U_2,Point ID",
        "CoordinateX,CoordinateY,CoordinateZ,Pressure,VelocityX,VelocityY,VelocityZ",
        "Points_0,Points_1,Points_2,p,U_0,U_1,U_2,Points_Magnitude",
        "% x,y,z,p (Pa),u (m/s),v (m/s),w (m/s)",
        "X Location (m),Y Location (m),Z Location (m),Pressure,X Velocity,Y Velocity,Z Velocity,Node Number",
        "x[m],y[m],z[m],p (Pa),u (m/s),v (m/s),w (m/s)",
    ],
)
def test_tables_as_solvers_export_them(tmp_path, drafted, header):
    (tmp_path / "data").mkdir()
    rows = np.arange(4 * len(header.split(","))).reshape(4, -1)
    np.savetxt(tmp_path / "data/flow.csv", rows, delimiter=",", header=header, comments="")
    sample = open_dataset(drafted(tmp_path / "data")[0], "all")[0]
    found = {key: value[0].tolist() for key, value in sample.items() if key != "index"}
    assert found == {"surface_position": [0, 1, 2], "surface_pressure": [3], "surface_velocity": [4, 5, 6]}


def test_the_zones_of_a_volume_are_merged_but_not_its_steps_or_a_solid(tmp_path, drafted):
    zones = {f"zone_{number}": block().translate([3 * number, 0, 0]) for number in range(12)}
    solid = block().translate([0, 3, 0])
    solid.clear_data()
    mesh_case(tmp_path, pyvista.MultiBlock({"earlier": block(), **zones, "solid": solid}), "case.vtm", "data")
    config, _ = drafted(tmp_path / "data")
    assert config.dataset.fields["volume_velocity"].block == ("zone_*",)
    assert len(open_dataset(config, "all")[0]["volume_velocity"]) == 12 * 27


def test_a_case_with_more_zones_than_the_first_is_read_whole(tmp_path, drafted):
    for count in (2, 3):
        zones = {f"zone_{number}": block().translate([3 * number, 0, 0]) for number in range(count)}
        mesh_case(tmp_path / "data", pyvista.MultiBlock({**zones, "wall": sphere()}), "a.vtm", f"run_{count}")
    dataset = open_dataset(drafted(tmp_path / "data")[0], "all")
    assert [len(sample["volume_velocity"]) for sample in dataset] == [2 * 27, 3 * 27]


def test_runs_that_foam_to_vtk_exported_at_different_steps(tmp_path, drafted):
    inside = block()
    inside.cell_data["wallShearStress"] = np.zeros((27, 3))
    inside.point_data["wallShearStress"] = inside.points
    for run, steps in (("run_1", (0, 20)), ("run_2", (0, 35))):
        for step in steps:
            blocks = pyvista.MultiBlock({"internal": inside, "floor": sphere(), "atmosphere": sphere(2)})
            mesh_case(tmp_path / "data", blocks, f"{run}_{step}.vtm", run)
        files = [{"name": f"{run}_{step}.vtm", "time": step} for step in steps]
        (tmp_path / f"data/{run}/{run}.vtm.series").write_text(json.dumps({"files": files}))
    config, _ = drafted(tmp_path / "data")
    assert names(config) == ["run_1", "run_2"]
    sample = open_dataset(config, "all")[1]
    assert np.array_equal(sample["volume_velocity"], inside.cell_data["U"])
    assert (len(sample["surface_pressure"]), "volume_friction" in sample) == (842, False)


def test_walls_go_by_the_types_of_the_patches_and_not_by_their_names(shared_data, tmp_path, drafted):
    shutil.copytree(shared_data / "formats/openfoam_cavity", tmp_path / "data", copy_function=shutil.copyfile)
    for file in (*tmp_path.glob("data/*/[Up]"), *tmp_path.glob("data/*/phi"), *tmp_path.rglob("boundary")):
        text = file.read_text().replace("fixedWalls", "frontFlap").replace("movingWall", "carWall")
        file.write_text(re.sub(r"(carWall\s*{\s*type\s+)wall;(\s*inGroups[^;]*;)?", r"\1patch;", text))
    config, _ = drafted(tmp_path / "data")
    assert config.dataset.fields["surface_position"].block == ("boundary/frontFlap",)


def test_openfoam_s_wall_shear_is_turned_onto_the_body(tmp_path, drafted):
    mesh = sphere()
    mesh.point_data["wallShearStress"] = mesh.points
    mesh_case(tmp_path, mesh, "body.vtp", "data")
    config, text = drafted(tmp_path / "data")
    assert np.array_equal(open_dataset(config, "all")[0]["surface_friction"], -mesh.points)
    assert '"surface_friction" is scaled by -1' in text


def test_arrays_with_a_column_for_each_point_are_transposed_and_grids_keep_their_shape(tmp_path, drafted):
    (tmp_path / "data").mkdir()
    values = np.random.default_rng(0).random((4, 50))
    np.savez(tmp_path / "data/flow.npz", points=values[:3], p=values[3], grid=np.zeros((50, 16, 16)))
    config, text = drafted(tmp_path / "data")
    assert np.allclose(open_dataset(config, "all")[0]["surface_position"], values[:3].T)
    assert '"grid" [50, 16, 16]' in text


def test_a_first_case_that_cannot_be_read_does_not_stop_the_draft(tmp_path, cli):
    for run in (1, 2):
        mesh_case(tmp_path / "data", sphere(), "body.vtp", f"run_{run}")
    os.truncate(file := tmp_path / "data/run_1/body.vtp", file.stat().st_size - 500)
    assert cli("init", tmp_path / "data", "-o", tmp_path / "config.yaml").code == 0
    assert "run_1/body.vtp" in (tmp_path / "config.yaml").read_text()


def test_geometry_beside_results_that_cannot_be_read_gives_the_reason_and_no_draft(tmp_path, cli):
    mesh_case(tmp_path, sphere(), "body.stl", "data")
    os.truncate(mesh_case(tmp_path, sphere(), "wall.vtp", "data"), 900)
    done = cli("init", tmp_path / "data", "-o", tmp_path / "config.yaml")
    assert (done.code, "wall.vtp" in done.err, (tmp_path / "config.yaml").exists()) == (1, True, False)


def test_a_mesh_without_arrays(tmp_path, drafted, cli):
    mesh_case(tmp_path, sphere(), "body.stl", "data")
    assert open_dataset(drafted(tmp_path / "data")[0], "all")[0]["surface_position"].shape == (842, 3)
    assert "no array that could be an output" in cli("init", tmp_path / "data", "-o", tmp_path / "b.yaml").out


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
    is_transient = folder in ("formats/openfoam_cavity", "cfd/su2_naca0012_pitching")
    config, _ = drafted(shared_data / folder, *["--no-time"] * is_transient)
    assert config.time is None
    values = open_dataset(config, "all")[0][key].double()
    assert values.std() > 0
    assert mean is None or values.mean() == pytest.approx(mean, rel=1e-5)
