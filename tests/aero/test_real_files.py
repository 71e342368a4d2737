"""From real solver output to batches and back, compared with the files as PyVista reads them."""

import numpy as np
import pytest
import pyvista
import torch
from matplotlib.image import imread

from tests.aero.test_prediction import oracle
from tests.conftest import ROOT
from typedflow.aero import AeroConfig, AeroMultistagePipeline, GetitemDataset, measure, open_dataset, predict

CONFIGS = ROOT / "examples" / "configs"
# For each config: a case's folder, and for each output its file, array and association.
TRUTHS = {
    "ahmedml": (
        "ahmedml/run_1",
        {
            "surface_pressure": ("boundary_1_mapped.vtp", "pMean", "point"),
            "surface_friction": ("boundary_1_mapped.vtp", "wallShearStressMean", "point"),
        },
    ),
    "naca0012_points": (
        "su2_naca0012_pitching/step_144",
        {
            "surface_pressure": ("surface.vtp", "Pressure", "point"),
            "volume_velocity": ("volume.vtu", "Velocity", "point"),
        },
    ),
    "cavity": (
        "openfoam_cavity",
        {
            "surface_pressure": ("fixedWalls.vtp", "p", "cell"),
            "volume_pressure": ("internal.vtu", "p", "cell"),
            "volume_velocity": ("internal.vtu", "U", "cell"),
        },
    ),
}
ROLES = {"points": "", "upt": "_query", "ab-upt": "_anchor"}


def config_in(name, mode):
    config = AeroConfig.load(CONFIGS / f"{name}.yaml")
    kinds = {"points": ["points"], "upt": ["points", "queries"], "ab-upt": ["anchor_points"]}[mode]
    counts = {f"num_{domain}_points": 0 for domain in config.used_domains}
    counts |= {f"num_{domain}_{kind}": 50 for domain in config.used_domains for kind in kinds}
    graph = {
        "upt": {"num_supernodes": 8},
        "ab-upt": {"num_geometry_points": 40, "num_geometry_supernodes": 8},
    }
    return config.model_copy(update=counts | graph.get(mode, {}))


def from_file(folder, file, array, at):
    mesh = pyvista.read(folder / file)
    positions, data = (
        (mesh.points, mesh.point_data) if at == "point" else (mesh.cell_centers().points, mesh.cell_data)
    )
    return (
        torch.from_numpy(np.array(each, np.float32)).reshape(len(positions), -1)
        for each in (positions, data[array])
    )


@pytest.mark.parametrize("mode", ROLES)
@pytest.mark.parametrize("name", TRUTHS)
class TestRealFiles:
    def test_every_sampled_row_is_a_row_of_its_file_with_its_own_target(self, name, mode, shared_data):
        config, (case, outputs) = config_in(name, mode), TRUTHS[name]
        batch = AeroMultistagePipeline(config)([open_dataset(config, "all")[0]])
        for key, where in outputs.items():
            in_file = set(map(tuple, torch.cat([*from_file(shared_data / "cfd" / case, *where)], 1).tolist()))
            positions = batch[f"{key.split('_')[0]}{ROLES[mode]}_position"]
            sampled = set(map(tuple, torch.cat([positions, batch[f"{key}_target"]], 2)[0].tolist()))
            assert len(sampled) == 50
            assert sampled <= in_file

    def test_a_model_that_returns_its_targets_gives_the_files_values(self, name, mode, shared_data, tmp_path):
        config, (case, outputs) = config_in(name, mode), TRUTHS[name]
        config = config.model_copy(
            update={"normalize": True, "dataset_statistics": measure(config).statistics}
        )
        dataset = open_dataset(config, "all")
        predicted = predict(oracle, AeroMultistagePipeline(config), dataset[0], chunk_size=333)
        dataset.write_vtk(0, predicted, tmp_path)
        for key, (file, array, at) in outputs.items():
            _, truth = from_file(shared_data / "cfd" / case, file, array, at)
            _, written = from_file(tmp_path, file, key, at)
            torch.testing.assert_close(written, truth, rtol=1e-5, atol=1e-6 * float(truth.abs().max()))


def test_real_cars_run_through_a_getitem_data_set(shared_data):
    cars = torch.load(shared_data / "cfd" / "shapenet_car" / "mini_car.pt", weights_only=True)

    class Cars(GetitemDataset):
        def __len__(self):
            return len(cars)

        def getitem_surface_position(self, index):
            return cars[index]["vertices"]

        def getitem_surface_pressure(self, index):
            return cars[index]["press"].T

    specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 3586})
    batch = AeroMultistagePipeline(config)(list(Cars(config)))
    for car, positions, pressure in zip(
        cars, batch["surface_position"], batch["surface_pressure_target"], strict=True
    ):
        in_file = torch.cat([car["vertices"], car["press"].T], 1).tolist()
        assert sorted(torch.cat([positions, pressure], 1).tolist()) == sorted(in_file)


@pytest.mark.parametrize(
    ("name", "panels"), [("ahmedml", 2), ("naca0012_upt", 2), ("naca0012_abupt", 2), ("cavity", 3)]
)
def test_a_preview_has_coloured_points_in_a_panel_for_each_target(name, panels, cli, shared_data, tmp_path):
    assert cli("preview", CONFIGS / f"{name}.yaml", "-o", tmp_path / "batch.png", "--batch-size", 1).code == 0
    coloured = np.ptp(imread(tmp_path / "batch.png")[..., :3], axis=2) > 0.1
    # The left part of each panel leaves out its colour bar.
    assert all(panel[:, :480].sum() > 200 for panel in np.array_split(coloured, panels, axis=1))
    assert cli("preview", CONFIGS / f"{name}.yaml", "-o", tmp_path / "batch.txt").code == 1
