"""Steps from real solver output, through stores, statistics and workers, back to the files' values."""

import numpy as np
import pytest
import pyvista
import torch
import yaml
from torch.testing import assert_close

from tests.aero.stepping import CP, STEPS, oracle
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, force, measure, open_dataset, predict
from typedflow.loader import Loader

# For each data set: its cases, and the file and the array of each output.
SETS = {
    "ahmedml": (
        "run_[12]",
        {
            "surface_pressure": ("boundary_*.vtp", "pMean"),
            "surface_friction": ("boundary_*.vtp", "wallShearStressMean"),
        },
    ),
    "su2_naca0012_pitching": (
        "step_14[45]",
        {
            "surface_pressure": ("surface.vtp", "Pressure"),
            "surface_friction": ("surface.vtp", "Momentum"),
            "volume_velocity": ("volume.vtu", "Velocity"),
        },
    ),
}
COUNTS = {"points": ["points"], "upt": ["points", "queries"], "ab-upt": ["anchor_points"]}
GRAPHS = {"upt": {"num_supernodes": 8}, "ab-upt": {"num_geometry_points": 40, "num_geometry_supernodes": 8}}


def write_config(name, source, folder):
    pattern, outputs = SETS[name]
    cases = sorted(path.name for path in (source / name).glob(pattern))
    (folder / "cases.csv").write_text(
        "case,u_inf,cd\n" + "".join(f"{case},{20 + 15 * at},0.{at + 2}\n" for at, case in enumerate(cases))
    )
    wall = outputs["surface_pressure"][0]
    fields = {key: {"file": file, "array": array} for key, (file, array) in outputs.items()}
    fields |= {key.split("_")[0] + "_position": {"file": file} for key, (file, _) in outputs.items()}
    fields |= {f"surface_{key}": {"file": wall, "derive": key} for key in ("normals", "area")}
    fields |= {key: {"table": "cases.csv", "key": "case", "array": key} for key in ("u_inf", "cd")}
    surface = {
        "output_dims": {"pressure": 1, "friction": 3},
        "feature_dim": {"surface_normals": 3},
        "auxiliary_dims": {"surface_area": 1},
    }
    volume = {"volume": {"output_dims": {"velocity": 3}}} if "volume_velocity" in outputs else {}
    settings = {
        "data_specs": {
            "position_dim": 3,
            "conditioning_dims": {"u_inf": 1},
            "global_output_dims": {"cd": 1},
            "kinds": {key: "vector" for key in outputs if "pressure" not in key},
            "domains": {"surface": surface, **volume},
        },
        **STEPS,
        "sampling_weights": {"surface": "surface_area"},
        "position_scaling": "isotropic",
        "unnormalized": ["surface_normals"],
        "use_physics_features": True,
        "seed": 0,
        "dataset": {"root": str(source / name), "cases": pattern, "fields": fields},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder / "config.yaml"


def in_mode(config, mode, **more):
    counts = {f"num_{domain}_{kind}": 64 for domain in config.data_specs.domains for kind in COUNTS[mode]}
    return config.model_copy(update={**counts, **GRAPHS.get(mode, {}), **more})


@pytest.fixture(params=SETS)
def project(request, shared_data, tmp_path):
    return request.param, AeroConfig.load(write_config(request.param, shared_data / "cfd", tmp_path))


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_model_that_returns_its_targets_gives_the_files_values(project, shuffled, shared_data, tmp_path):
    name, config = project
    if shuffled:
        assert not convert(config, tmp_path / "store", shuffle=True).failed
        config = AeroConfig.load(tmp_path / "store" / "config.yaml")
    statistics = measure(config).statistics
    for mode in COUNTS:
        used = in_mode(config, mode, normalize=True, dataset_statistics=statistics)
        dataset, pipeline = open_dataset(used), AeroMultistagePipeline(used)
        predicted = predict(oracle, pipeline, dataset[1], chunk_size=777)
        assert predicted.pop("cd").tolist() == pytest.approx([0.3])
        written = dataset.write_vtk(1, predicted, tmp_path / mode)
        for key, (file, array) in SETS[name][1].items():
            [source] = (shared_data / "cfd" / name / dataset.case_name(1)).glob(file)
            [result] = [path for path in written if path.name == source.name]
            truth = pyvista.read(source)[array]
            np.testing.assert_allclose(
                pyvista.read(result)[key], truth, rtol=1e-5, atol=2e-6 * abs(truth).max()
            )


def test_statistics_are_those_after_the_transforms(project):
    _, config = project
    everything = {f"num_{domain}_points": "all" for domain in config.data_specs.domains}
    used = config.model_copy(
        update={**everything, "normalize": True, "dataset_statistics": measure(config).statistics}
    )
    pipeline = AeroMultistagePipeline(used).for_evaluation()
    batches = [pipeline([case]) for case in open_dataset(used)]
    pressure = torch.cat([batch["surface_pressure_target"] for batch in batches], 1)
    assert (float(pressure.mean()), float(pressure.std())) == pytest.approx((0, 1), abs=0.01)
    assert min(float(batch["surface_area"].min()) for batch in batches) > 0


def test_workers_give_the_same_batches_from_a_shuffled_store(shared_data, tmp_path):
    config = AeroConfig.load(write_config("su2_naca0012_pitching", shared_data / "cfd", tmp_path))
    convert(config, tmp_path / "store", shuffle=True)
    stored = in_mode(AeroConfig.load(tmp_path / "store" / "config.yaml"), "upt")
    assert stored.draw_blocks
    pipeline = AeroMultistagePipeline(stored)
    here, there = (list(Loader(open_dataset(stored), pipeline, num_workers=workers)) for workers in (0, 1))
    assert_close(here, there, atol=0, rtol=0)
    # Whatever the rotation, each drawn speed is that of the row at that distance from the centre.
    case, batch = open_dataset(stored)[0], here[0]
    distances = (case["volume_position"] - batch["center"][0]).norm(dim=1)
    for position, velocity in zip(
        batch["volume_query_position"][0], batch["volume_velocity_target"][0], strict=True
    ):
        speeds = case["volume_velocity"][(distances - position.norm()).abs() < 1e-5].norm(dim=1)
        assert (speeds - velocity.norm()).abs().min() < 1e-3


def test_the_force_on_a_turned_sample_is_the_turned_force(shared_data, tmp_path):
    config = AeroConfig.load(write_config("ahmedml", shared_data / "cfd", tmp_path))
    turns = [
        {"stage": "RandomMirror", "axis": "y", "probability": 1},
        {"stage": "RandomRotation", "axis": "z", "degrees": 90},
    ]
    changes = {"num_surface_points": "all", "augmentations": turns, "normalize": True}
    config = config.model_copy(update={**changes, "dataset_statistics": measure(config).statistics})
    case, pipeline = open_dataset(config)[0], AeroMultistagePipeline(config)
    batch = pipeline([case])
    turned = {key: value[0] for key, value in pipeline.inverse(batch).items()}
    before, after = (
        force(
            each["surface_pressure"], each["surface_normals"], each["surface_area"], each["surface_friction"]
        )
        for each in (case, turned)
    )
    matrix = torch.linalg.lstsq(
        *(each["surface_position"] - batch["center"][0] for each in (case, turned))
    ).solution
    assert (matrix.det(), abs(matrix[0, 1]) > 0.05) == (pytest.approx(-1, abs=1e-4), True)
    assert_close(after, before @ matrix, atol=1e-6, rtol=1e-3)


def test_the_commands_honour_the_steps(cli, shared_data, tmp_path):
    path = write_config("ahmedml", shared_data / "cfd", tmp_path)
    units = {"surface_pressure": "Pa", "surface_area": "m2", "u_inf": "m/s"}
    settings = yaml.safe_load(path.read_text())
    settings["data_specs"]["units"] = units
    settings |= {"num_surface_points": 64, "normalize": True, "dataset_statistics": "stats.yaml"}
    path.write_text(yaml.safe_dump(settings, sort_keys=False))
    assert cli("generate", path, "-o", tmp_path / "schemas.py").code == 0
    assert cli("preview", path, "-o", tmp_path / "batch.png", "--batch-size", 1).code == 0
    assert cli("stats", path, "-o", tmp_path / "stats.yaml").code == 0
    assert cli("generate", path, "-o", tmp_path / "schemas.py", "--check").code == 0
    assert cli("check", path, "--strict", "--run").code == 0
    assert all(step["stage"] in cli("graph", path).out for step in (CP, *STEPS["augmentations"]))
    assert "cd_target" in cli("run", path, "--debug").out
