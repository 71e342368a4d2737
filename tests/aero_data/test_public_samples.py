"""Each file of ../shared/data/formats, against the value that its SOURCES.md gives."""

import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import config_of, write_cases
from typedflow.aero import open_dataset

FOAM = {"file": "case.foam", "time": "last", "array": "p"}
CYLINDER = {"file": "*.case", "array": "pressure"}
MESHES = [
    ("openfoam_cavity", {**FOAM, "block": "internalMesh"}, 400, 0.02226479),
    ("vtm_step", {"file": "bfs.vtm", "block": "internalField", "array": "pMean"}, 24660, -3.429216),
    ("pvtu_vessels", {"file": "*.pvtu", "array": "density"}, 39353, 0.336121),
    ("ensight_cylinder", {**CYLINDER, "block": "fluid"}, 14831, -68.78747),
    ("ensight_cylinder", {**CYLINDER, "block": "wall*"}, 63, -210.235),
    ("cgns_plaid", {"file": "*.cgns", "array": "pressure"}, 3586, -34.04337),
    ("fluent_room", {"file": "room.cas.h5", "array": "SV_P"}, 4338, 30.693),
    ("xdmf_wall_shear", {"file": "TAWSS.xdmf", "array": "TAWSS"}, 3896, 6.220107),
    ("vtkhdf_can", {"file": "can-vtu.hdf", "array": "EQPS"}, 4800, 0.7760453),
    ("tecplot_flow", {"file": "flow.tec", "array": "P"}, 441, -48.42048),
]
ARRAYS = [
    ("su2_csv", {"array": ["x", "y"]}, {"file": "surface_flow.csv", "array": "Pressure"}, 347, 0.9039192),
    (
        "npz_stokes",
        {"array": "arr_0", "columns": [0, 1]},
        {"file": "*.npz", "array": "arr_0", "columns": 0},
        10201,
        8.985165e-04,
    ),
    (
        "hdf5_artery",
        {"file": "mesh.h5", "array": "mesh/coordinates", "columns": [0, 1]},
        {"file": "p.h5", "array": "pressure/vector_0"},
        5508,
        0.3845364,
    ),
]


def dataset_of(shared_data, case, position, source, dimensions=3, width=1):
    fields = {"flow_position": {"file": source["file"], **position}, "flow_p": source}
    specs = {"position_dim": dimensions, "domains": {"flow": {"output_dims": {"p": width}}}}
    return open_dataset(
        config_of(shared_data / "formats", {"cases": case, "fields": fields}, data_specs=specs)
    )


@pytest.mark.parametrize(
    ("case", "position", "source", "rows", "mean"), [*((case, {}, *rest) for case, *rest in MESHES), *ARRAYS]
)
def test_values_are_read_and_written(shared_data, tmp_path, case, position, source, rows, mean):
    dataset = dataset_of(shared_data, case, position, source, 2 if position else 3)
    values = dataset[0]["flow_p"]
    assert len(values) == rows
    assert values.double().mean().item() == pytest.approx(mean, rel=1e-5)
    (path,) = dataset.write_vtk(0, {"guess": values}, tmp_path)
    assert np.array_equal(pyvista.read(path)["guess"], values[:, 0])


@pytest.mark.parametrize(
    ("case", "source", "rows"),
    [
        ("openfoam_cavity", {**FOAM, "array": "U", "block": ["*Wall", "fixedWalls"]}, 80),
        ("fluent_room", {"file": "room.cas.h5", "array": ["SV_U", "SV_V"]}, 4338),
        (
            "vtm_step",
            {"file": "bfs.vtm", "block": "internalField", "array": "UMean", "columns": [0, 1]},
            24660,
        ),
    ],
)
def test_velocities_in_a_plane(shared_data, case, source, rows):
    sample = dataset_of(shared_data, case, {}, source, 2, 2)[0]
    assert sample["flow_position"].shape == sample["flow_p"].shape == (rows, 2)


@pytest.mark.parametrize(
    ("table", "key", "column", "rows", "mean"),
    [
        ("ahmedml_tables/data/force_mom_all.csv", "run", "cd", 500, 0.2997593),
        ("ahmedml_tables/data/geo_parameters_all.csv", "run", "body-length", 499, 999.7663),
        ("drivaerml_splits/train.csv", "run_idx", "drag", 436, 457.9003),
        ("drivaerml_splits/validation.csv", "run_idx", "drag", 48, 453.1933),
    ],
)
def test_tables(shared_data, tmp_path, table, key, column, rows, mean):
    path = shared_data / "formats" / table
    runs = np.genfromtxt(path, delimiter=",", names=True)[key]
    write_cases(tmp_path, [f"run_{run:.0f}" for run in runs], {"body_position": (1, 3)})
    specs = {"position_dim": 3, "conditioning_dims": {"value": 1}, "domains": {"body": {}}}
    fields = {"value": {"table": path, "key": key, "array": column}}
    values = [
        each["value"].item()
        for each in open_dataset(config_of(tmp_path, {"fields": fields}, data_specs=specs))
    ]
    assert (len(values), np.mean(values)) == (rows, pytest.approx(mean, rel=1e-6))
