"""Drafts with axes, time, grids and graphs."""

import shutil

import h5py
import numpy as np
import pytest
import pyvista
import zarr

from tests.aero_data.cases import mesh_case
from tests.cli.test_init import block, names, sphere
from tests.formats.matlab_files import save_mat
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def values(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def batch_of(config, count=2):
    dataset = open_dataset(config, "all")
    return AeroMultistagePipeline(config)([dataset[index] for index in range(count)])


def axes_of(config):
    return {key: " ".join(source.axes) for key, source in config.dataset.fields.items()}


def image(shift=0, size=5):
    grid = pyvista.ImageData(dimensions=(size, 4, 1))
    grid["p"] = grid.points[:, 0] + 10 * grid.points[:, 1] + shift
    return grid


@pytest.mark.parametrize(
    ("folder", "flags", "key", "shape", "cases"),
    [
        ("formats/darcy_grid", [], "volume_features", (2, 1, 16, 16), 1050),
        ("formats/burgers_times", [], "volume_y_history", (2, 1, 1, 16), 400),
        ("formats/npy_stacked_airfoil", [], "surface_snapshots_p_airfoil_target", (2, 128, 1), 100),
        ("formats/openfoam_cavity", [], "volume_velocity_target", (2, 128, 1, 3), 1),
        ("cfd/su2_naca0012_pitching", ["--graph"], "volume_velocity_history", (2 * 5233, 1, 2), 1),
    ],
)
def test_real_sets_go_from_a_draft_to_normalized_batches_of_a_store(
    shared_data, tmp_path, cli, folder, flags, key, shape, cases
):
    file = tmp_path / "draft.yaml"
    assert f"{cases} case" in cli("init", shared_data / folder, "-o", file, *flags).out
    assert len(set(names(AeroConfig.load(file)))) == cases
    if cases > 100:
        # A few of the cases show as much.
        file.write_text(
            file.read_text().replace("dataset:\n", "dataset:\n  exclude: ['*/???', '*/[2-9]?']\n")
        )
    assert (done := cli("stats", file, "-o", tmp_path / "stats.yaml")).code == 0, done.err
    file.write_text(file.read_text() + "dataset_statistics: stats.yaml\nnormalize: true\n")
    assert (done := cli("convert", file, "-o", tmp_path / "store")).code == 0, done.err
    assert batch_of(AeroConfig.load(tmp_path / "store/config.yaml"))[key].shape == shape


@pytest.mark.parametrize(
    ("arrays", "flags", "axes"),
    [
        ({"coeff": (12, 9, 9), "sol": (12, 9, 9)}, [], "case x y"),
        ({"sol": (9, 9, 12)}, [], "x y case"),
        ({"sol": (12, 3, 9, 9)}, [], "case channel x y"),
        ({"sol": (12, 9, 7, 2)}, [], "case x y channel"),
        ({"sol": (12, 9, 9, 9)}, [], "case x y z"),
        ({"sol": (12, 6, 9, 7)}, [], "case time x y"),
        ({"sol": (12, 6, 9, 7)}, ["--no-time"], "case x y z"),
        ({"sol": (12, 9, 9, 6), "a": (12, 9, 9)}, [], "case x y time"),
        ({"sol": (12, 9), "a": (12, 9)}, [], "case x"),
        ({"sol": (12, 6, 9)}, ["--time"], "case time x"),
        ({"sol": (12, 9, 9)}, ["--time"], "time x y"),
        ({"sol": (12, 9, 9), "t": (12,)}, [], "time x y"),
        ({"sol": (9, 12, 6)}, ["--axes", "x case time"], "x case time"),
        ({"sol": (12, 40, 3), "points": (12, 40, 2)}, [], "case row channel"),
        ({"sol": (12, 6, 40), "x": (40,), "y": (40,)}, [], "case time row"),
        ({"sol": (12, 9, 7), "coords": (9, 7, 2)}, [], "case x y"),
        ({"sol": (12, 9, 7), "X": (9, 7), "Y": (9, 7)}, [], "case x y"),
    ],
)
def test_axes_by_their_sizes(data, drafted, arrays, flags, axes):
    saved = {
        name: np.arange(12.0) if name == "t" else values(*shape) + len(name) for name, shape in arrays.items()
    }
    np.savez(data / "flow.npz", **saved)
    config, text = drafted(data, *flags)
    (domain,) = config.data_specs.domains
    assert axes_of(config)[f"{domain}_sol"] == axes
    assert f'"sol" {list(arrays["sol"])} has the axes "{axes}"' in text
    assert list(config.data_specs.outputs(domain)) == [f"{domain}_sol"]
    assert (config.time is not None, config.grid is not None) == ("time" in axes, "x" in axes)
    read = {name for source in config.dataset.fields.values() for name in (*source.arrays, source.times)}
    assert read - {None} == set(arrays)


def test_a_file_for_each_trajectory_or_grid(data, drafted):
    for run in range(3):
        np.savez(data / f"run_{run}.npz", points=values(40, 2), velocity=values(6 + run, 40, 2))
    config, _ = drafted(data)
    assert axes_of(config) == {"surface_position": "row channel", "surface_velocity": "time row channel"}
    assert (len(open_dataset(config, "all")), names(config, "test")[0]) == (5 + 6 + 7, "run_2.npz")


def test_matlab_s_vectors_are_coordinates_and_conditioning(data, drafted):
    lines = {"x": np.arange(9.0), "y": np.arange(7.0), "t": np.arange(6) / 2, "re": np.arange(12.0)}
    save_mat(data / "ns.mat", {"w": values(12, 9, 7, 6), **lines}, "7.3")
    dataset = open_dataset(drafted(data)[0], "all")
    assert (dataset.window(6), dataset[6]["re"].tolist()) == (("data/1", range(1, 3), (0.5, 1.0)), [1])
    assert dataset[6]["volume_position"][-1].tolist() == [8, 6]


def as_the_well(path):
    """All sizes are equal, so only the attributes tell the axes."""
    with h5py.File(path, "w") as file:
        for name in ("time", "x", "y"):
            file[f"dimensions/{name}"] = np.arange(2.0)
            file[f"dimensions/{name}"].attrs["sample_varying"] = False
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        for name, rank in {"t1_fields/field": 5, "t0_fields/constant_field": 3}.items():
            file[name] = values(*[2] * rank)
            file[name].attrs.update(sample_varying=True, time_varying=rank == 5, dim_varying=[True, True])


def test_the_well(data, drafted):
    for name in ("train/flow_1", "train/flow_2", "valid/flow_1", "test/flow_1"):
        (data / name).parent.mkdir(exist_ok=True)
        as_the_well(data / f"{name}.hdf5")
    config, text = drafted(data)
    assert axes_of(config) == {
        "volume_position": "x y",
        "volume_field": "case time x y channel",
        "volume_constant_field": "case x y",
    }
    assert (config.dataset.fields["volume_field"].times, "as its file names them" in text) == (
        "dimensions/time",
        True,
    )
    assert sorted(set(names(config, "val"))) == ["valid/flow_1.hdf5/0", "valid/flow_1.hdf5/1"]
    assert batch_of(config)["volume_field_target"].shape == (2, 2, 1, 2, 2)


@pytest.mark.parametrize(
    ("arrays", "outputs", "axes"),
    [
        ({"tensor": (8, 5, 8), "t-coordinate": (6,)}, {"tensor": 1}, "case time x"),
        ({"tensor": (8, 1, 8, 8), "nu": (8, 8, 8), "y-coordinate": (8,)}, {"tensor": 1}, "case channel x y"),
        (
            dict.fromkeys(["Vx", "Vy", "density"], (8, 5, 8, 8))
            | {"t-coordinate": (6,), "y-coordinate": (8,)},
            {"density": 1, "v": 2},
            "case time x y",
        ),
    ],
)
def test_pdebench(data, drafted, arrays, outputs, axes):
    for number in range(3):
        with h5py.File(data / f"Sols_Nu0.{number}.hdf5", "w") as file:
            for name, shape in {**arrays, "x-coordinate": (8,)}.items():
                file[name] = values(*shape) if shape[1:] else np.arange(*shape) / 2
    config, _ = drafted(data)
    assert (
        config.data_specs.domains["volume"].output_dims,
        axes_of(config)[f"volume_{next(iter(outputs))}"],
    ) == (outputs, axes)
    assert (len(set(names(config))), open_dataset(config, "all")[0]["volume_position"].max()) == (24, 3.5)


def test_one_time_too_many_is_no_conditioning(data, drafted):
    np.savez(data / "u.npz", p=values(12, 11, 32), x=np.arange(32) / 2, t=np.arange(12) / 100)
    config, _ = drafted(data)
    assert (axes_of(config)["volume_pressure"], config.data_specs.conditioning_dims) == ("case time x", {})


def test_a_group_for_each_case_is_refused(data, cli):
    with h5py.File(data / "diff-react.h5", "w") as file:
        for seed in range(3):
            file[f"{seed:04}/data"] = values(5, 8, 8, 2)
    assert "has a group for each case" in cli("init", data, "-o", data / "draft.yaml").err


@pytest.mark.parametrize("form", ["nc", "zarr2", "zarr3"])
def test_named_dimensions_say_what_sizes_cannot(data, drafted, form):
    dimensions = ("lon", "valid_time", "member", "lat")
    arrays = {name: (np.arange(3.0) * len(name), (name,)) for name in dimensions}
    arrays["t2m"] = values(3, 3, 3, 3), dimensions
    if form == "nc":
        with h5py.File(data / "weather.nc", "w") as file:
            for name, (array, _) in arrays.items():
                file[name] = array
            for axis, name in zip(file["t2m"].dims, dimensions, strict=True):
                file[name].make_scale(name)
                axis.attach_scale(file[name])
    else:
        group = zarr.open_group(data / "weather.zarr", mode="w", zarr_format=int(form[-1]))
        for name, (array, own) in arrays.items():
            named = (
                {"dimension_names": own} if form == "zarr3" else {"attributes": {"_ARRAY_DIMENSIONS": own}}
            )
            group.create_array(name, data=array, **named)
    config, _ = drafted(data)
    assert axes_of(config) == {"volume_position": "lon lat", "volume_t2m": "lon time case lat"}
    assert open_dataset(config, "all").window(1).times == (10, 20)


def test_netcdf_3_is_refused_with_its_remedy(data, cli):
    (data / "old.nc").write_bytes(b"CDF\1" + bytes(40))
    assert "nccopy -k nc4" in cli("init", data, "-o", data / "draft.yaml").err


@pytest.mark.parametrize("ending", ["vti", "vtr", "vts"])
def test_structured_meshes_are_grids(data, drafted, ending):
    for run in range(3):
        cast = {"vtr": "cast_to_rectilinear_grid", "vts": "cast_to_structured_grid"}.get(ending, "copy")
        getattr(image(run), cast)().save(data / f"run_{run}.{ending}")
    target = batch_of(drafted(data)[0])["volume_pressure_target"]
    assert (target.shape, target[1, 0, 4, 2]) == ((2, 1, 5, 4), 4 + 20 + 1)


@pytest.mark.parametrize(("sizes", "flags"), [((5, 5, 5), ["--no-grid"]), ((5, 6, 7), [])])
def test_grids_give_points_if_asked_or_if_they_differ(data, drafted, sizes, flags):
    for run, size in enumerate(sizes):
        image(size=size).save(data / f"run_{run}.vti")
    assert batch_of(drafted(data, *flags)[0])["volume_pressure_target"].shape == (2, 8, 1)


@pytest.mark.parametrize(
    ("name", "flags", "cases"),
    [
        ("run_{run}/step_{step}/flow.vtp", [], ["run_1", "run_2"]),
        ("run_{run}/run_{run}_time{step}.5.vtp", [], ["run_1", "run_2"]),
        ("run_{run}/flow_{step}_wall.vtp", ["--time"], ["run_1", "run_2"]),
        ("flow.{step}.vtp", ["--time"], ["data"]),
        ("{step}/wall.vtp", ["--time"], ["data"]),
    ],
)
def test_series_of_files_and_folders(data, drafted, name, flags, cases):
    for run in (1, 2):
        for step in (8, 9, 10, 11):
            mesh, path = sphere(), data / name.format(run=run, step=step)
            mesh["p"] *= step
            mesh_case(path.parent, mesh, path.name, "")
    config, text = drafted(data, *flags)
    dataset = open_dataset(config, "all")
    assert (list(dataset.windows_by_case()), len(dataset)) == (cases, 3 * len(cases))
    assert dataset[2]["surface_pressure"].amax(0).ravel().tolist() == pytest.approx([10, 11], rel=0.01)
    assert (config.dataset.fields["surface_position"].varies, "stands still" in text) == (False, True)


@pytest.mark.parametrize("form", ["arrays", "still mesh", "moving mesh"])
def test_what_never_changes_is_a_feature(data, drafted, form):
    modulus = values(20)
    if form == "arrays":
        np.savez(data / "a.npz", p=values(6, 7, 20), modulus=np.tile(modulus, (6, 7, 1)))
    for step in range(0 if form == "arrays" else 4):
        mesh = image(step).translate([step * (form == "moving mesh"), 0, 0])
        mesh["modulus"] = modulus
        mesh.save(data / f"step_{step}.vti")
    config, _ = drafted(data, "--time")
    domain = config.data_specs.domains["volume"]
    assert (domain.output_dims, domain.feature_dim) == ({"pressure": 1}, {"volume_modulus": 1})
    assert sorted(open_dataset(config, "all")[0]["volume_modulus"].ravel()) == pytest.approx(sorted(modulus))


def test_a_draft_has_no_anchors(shared_data, drafted):
    assert "&id" not in drafted(shared_data / "formats" / "openfoam_cavity", "--graph")[1]


def test_numbered_files_are_cases_until_told_otherwise(data, drafted):
    for number in range(3):
        sphere().save(data / f"flow_{number}.vtp")
    config, text = drafted(data)
    assert (config.time, len(names(config)), "draft with `--time`" in text) == (None, 3, True)


@pytest.mark.parametrize(
    ("times", "in_time", "is_uneven"),
    [
        ([0, 0.1, 0.2, 0.3], True, False),
        ([0, 0.1, 0.15, 0.9], True, True),
        ([300, 400, 500, 600], False, False),
        ([0.5, 0.5, 0.5, 0.5], False, False),
    ],
)
def test_numbered_files_that_state_rising_times_are_steps(data, drafted, times, in_time, is_uneven):
    for number, time in enumerate(times):
        (mesh := sphere()).field_data["TimeValue"] = [time]
        mesh.save(data / f"flow_{number}.vtp")
    config, text = drafted(data)
    assert (config.time is not None, "do not follow" in text) == (in_time, is_uneven)
    assert not is_uneven or open_dataset(config, "all")[2]["time_step"].tolist() == [0.75]


@pytest.mark.parametrize(("flags", "time"), [([], "last"), (["--time"], "all")])
def test_the_iterations_of_a_steady_run(shared_data, data, drafted, flags, time):
    source = shared_data / "formats/openfoam_cavity"
    shutil.copytree(source, data / "run", ignore=shutil.ignore_patterns("[012]", "?.5"))
    for iteration, saved in {"0": "0", "100": "1", "200": "2", "257": "2.5"}.items():
        shutil.copytree(source / saved, data / "run" / iteration, ignore=shutil.ignore_patterns("uniform"))
    config, text = drafted(data, *flags)
    assert config.dataset.fields["volume_velocity"].time == time
    assert (
        bool(config.time and config.time.uneven_steps) == bool(flags) == ("uneven, from 200 to 257" in text)
    )


def test_what_lacks_steps_is_left_out(data, drafted):
    for run, steps in {"run_1": 3, "run_2": 3, "run_3": 1}.items():
        for step in range(steps):
            mesh = block()
            mesh.cell_data.update({"late": np.arange(27.0)} if step else {})
            mesh_case(data, mesh, f"step_{step}.vtu", run)
    config, text = drafted(data)
    assert (config.dataset.exclude, config.data_specs.domains["volume"].output_dims) == (
        ("run_3",),
        {"velocity": 3},
    )
    assert '"late" (not at the first step)' in text


def test_steps_whose_rows_differ_are_no_trajectory(data, drafted, cli):
    for step in range(3):
        image(size=5 + step).cast_to_unstructured_grid().save(data / f"step_{step}.vtu")
    config, text = drafted(data)
    assert (config.time, "Not drafted in time" in text) == (None, True)
    assert "20 rows at its first step" in cli("init", data, "-o", data / "draft.yaml", "--time").err


@pytest.mark.parametrize(("save", "edges"), [(pyvista.PolyData.save, "mesh"), (None, 8)])
def test_a_graph_has_the_mesh_s_edges_or_else_neighbours(data, drafted, save, edges):
    save(sphere(), data / "a.vtp") if save else np.savez(data / "a.npz", points=values(40, 3), p=values(40))
    config, _ = drafted(data, "--graph")
    assert getattr(config.graph.edges, "nearest", config.graph.edges) == edges
    assert batch_of(config, 1)["surface_edge_index"].shape[1] > 0


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--time"], 1, "has no time steps"),
        (["--grid"], 1, "is no structured grid"),
        (["--axes", "case time x"], 1, "no array fits the axes"),
        (["--axes", "x x"], 2, "two axes are named"),
        (["--grid", "--graph"], 2, "a grid or a graph"),
    ],
)
def test_a_flag_that_the_files_contradict(data, cli, flags, code, said):
    sphere().save(data / "a.vtp")
    done = cli("init", data, "-o", data / "draft.yaml", *flags)
    assert (done.code, said in done.err, (data / "draft.yaml").exists()) == (code, True, False)
