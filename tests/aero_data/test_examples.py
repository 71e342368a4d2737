from pathlib import Path

import numpy as np
import pytest
import pyvista
import torch
from matplotlib.path import Path as Polygon

from tests.aero_data.cases import config_of, same
from typedflow.aero import AeroConfig, open_dataset

CONFIGS = Path(__file__).resolve().parents[2] / "examples" / "configs"
MODES = {
    "ahmedml": "points",
    "naca0012_points": "points",
    "naca0012_upt": "queries",
    "naca0012_abupt": "anchors",
    "cavity": "points",
}


@pytest.mark.parametrize("name", MODES)
def test_samples_equal_the_real_files(shared_data, name):
    config = AeroConfig.load(CONFIGS / f"{name}.yaml")
    dataset = open_dataset(config, "all")
    assert (config.mode, len(dataset)) == (MODES[name], 1 if name == "cavity" else 5)
    for index, sample in enumerate(dataset):
        for key, source in config.dataset.fields.items():
            if not source.derive:
                mesh = pyvista.read(next((config.dataset.root / dataset.case_name(index)).glob(source.file)))
                positions = mesh.cell_centers().points if name == "cavity" else mesh.points
                assert same(sample[key], mesh[source.array] if source.array else positions)


def test_the_real_legacy_file(shared_data):
    arrays = {"pressure": "Pressure", "momentum": "Momentum", "coefficient": "Pressure_Coefficient"}
    fields = {f"surface_{name}": {"file": "*.vtk", "array": array} for name, array in arrays.items()}
    specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1, "momentum": 3, "coefficient": 1}}
    dataset = {"cases": "legacy_vtk", "fields": {"surface_position": "*.vtk", **fields}}
    sample = open_dataset(config_of(shared_data / "cfd", dataset, data_specs=specs))[0]
    mesh = pyvista.read(shared_data / "cfd" / "legacy_vtk" / "surface_flow.vtk")
    assert same(sample["surface_position"], mesh.points)
    assert all(same(sample[f"surface_{name}"], mesh[array]) for name, array in arrays.items())


def test_fields_derived_from_the_real_airfoil(shared_data):
    sample = open_dataset(AeroConfig.load(CONFIGS / "naca0012_upt.yaml"), "all")[0]
    wall = pyvista.read(shared_data / "cfd" / "su2_naca0012_pitching" / "step_144" / "surface.vtp")
    start, end = wall.points[wall.lines.reshape(-1, 3)[:, 1:].T]
    offsets, along = sample["volume_position"].numpy()[:, None] - start, end - start
    shares = ((offsets * along).sum(-1) / (along**2).sum(-1)).clip(0, 1)
    distances = np.linalg.norm(offsets - shares[..., None] * along, axis=-1).min(axis=1)
    np.testing.assert_allclose(sample["volume_sdf"][:, 0], distances, rtol=1e-5, atol=1e-6)
    outline = Polygon(wall.points[:, :2])
    for domain in ("surface", "volume"):
        moved = sample[f"{domain}_position"] + 1e-4 * sample[f"{domain}_normals"]
        assert not outline.contains_points(moved[:, :2]).any()
        np.testing.assert_allclose(sample[f"{domain}_normals"].norm(dim=1), 1, rtol=1e-5)


SHAPENET_FILES = {
    "surface_position": ("surface_points", (5, 3)),
    "surface_pressure": ("surface_pressure", (5,)),
    "surface_normals": ("surface_normals", (5, 3)),
    "volume_position": ("volume_points", (7, 3)),
    "volume_velocity": ("volume_velocity", (7, 3)),
    "volume_sdf": ("volume_sdf", (7,)),
    "volume_normals": ("volume_normals", (7, 3)),
}
CAE_FILES = {
    "surface_position": ("surface_position_vtp", (5, 3)),
    "surface_pressure": ("surface_pressure", (5,)),
    "surface_friction": ("surface_wallshearstress", (5, 3)),
    "volume_position": ("volume_cell_position", (7, 3)),
    "volume_pressure": ("volume_cell_totalpcoeff", (7,)),
    "volume_velocity": ("volume_cell_velocity", (7, 3)),
    "volume_vorticity": ("volume_cell_vorticity", (7, 3)),
}


@pytest.mark.parametrize(
    ("name", "variable", "files", "cases"),
    [
        ("noether_shapenet_car", "SHAPENET_CAR", SHAPENET_FILES, ["param0/1a2b", "param1/9f", "param8/c3"]),
        ("noether_ahmedml_drivaerml", "CAE_ML", CAE_FILES, ["run_10", "run_1", "run_11"]),
    ],
)
def test_noethers_layouts(tmp_path, monkeypatch, cli, name, variable, files, cases):
    monkeypatch.setenv(variable, str(tmp_path / "data"))
    for case in cases:
        (tmp_path / "data" / case).mkdir(parents=True)
        for file, shape in files.values():
            torch.save(torch.rand(shape), tmp_path / "data" / case / f"{file}.pt")
    copy = tmp_path / "config.yaml"
    copy.write_text((CONFIGS / f"{name}.yaml").read_text())
    assert cli("stats", copy, "-o", AeroConfig.load(copy).statistics_file).code == 0
    assert cli("convert", copy, "-o", tmp_path / "store").code == 0
    for config in (AeroConfig.load(copy), AeroConfig.load(tmp_path / "store" / "config.yaml")):
        assert len(config.dataset_statistics.moments("volume_velocity")[1]) == 3
        assert len(open_dataset(config, "train")) == 2
        (sample,) = open_dataset(config, "test")
        assert set(sample) == {*files, "index"}
        for key, (file, _) in files.items():
            assert same(sample[key], torch.load(tmp_path / "data" / cases[0] / f"{file}.pt").numpy())
