"""Auditing 10,000 small cases, and long trajectories, against measuring their statistics."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyvista

from benchmarks.timing import Job, in_turn, report, time_of
from typedflow.aero import AeroConfig, audit, measure

CASES = 10_000
SPECS = {
    "position_dim": 3,
    "surface_output_dims": {"pressure": 1, "friction": 3},
    "conditioning_dims": {"speed": 1},
}


def write_cases(root: Path, count: int, rows: int) -> None:
    """Ellipsoids in a flow along x."""
    rng = np.random.default_rng(0)
    for number in range(count):
        directions, speed = rng.normal(size=(rows, 3)), rng.uniform(10, 50, 1)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        fields = {
            "surface_position": directions * [2, 1, 0.7] * rng.uniform(0.8, 1.2, 3),
            "surface_pressure": speed**2 * (2.25 * directions[:, :1] ** 2 - 1.25),
            "surface_friction": speed * ([1, 0, 0] - directions[:, :1] * directions),
            "speed": speed,
        }
        (folder := root / f"run_{number}").mkdir()
        for key, values in fields.items():
            np.save(folder / f"{key}.npy", values.astype(np.float32))


def write_meshes(root: Path, count: int) -> dict[str, object]:
    """The same as a mesh file for each case. Returns the keys of `dataset` that read them."""
    rng, sphere = np.random.default_rng(0), pyvista.Sphere(radius=1, theta_resolution=15, phi_resolution=15)
    for number in range(count):
        mesh, speed = sphere.copy(), rng.uniform(10, 50, 1)
        mesh.field_data["speed"] = speed
        mesh.point_data["surface_pressure"] = speed**2 * (2.25 * sphere.points[:, 0] ** 2 - 1.25)
        mesh.point_data["surface_friction"] = speed * ([1, 0, 0] - sphere.points[:, :1] * sphere.points)
        mesh.points = sphere.points * [2, 1, 0.7] * rng.uniform(0.8, 1.2, 3)
        mesh.save(root / f"run_{number}.vtp")
    return {"files": "*.vtp"}


def write_trajectories(root: Path, steps: int) -> AeroConfig:
    """Four waves that travel over a grid of 64 by 64."""
    x, y = np.indices((64, 64), np.float32) / 10
    time = np.arange(steps, dtype=np.float32)[:, None, None] / 7
    np.save(root / "u.npy", [np.sin(x + time * (1 + case / 9)) * np.cos(y + case) for case in range(4)])
    return AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 2, "volume_output_dims": {"u": 1}},
            "time": {"history": 2},
            "grid": {"domain": "volume"},
            "dataset": {"root": root, "fields": {"volume_u": {"file": "u.npy", "axes": "case time x y"}}},
        }
    )


def audit_sound_cases(config: AeroConfig) -> None:
    assert not (found := audit(config)).findings, found


def compare(title: str, config: AeroConfig, rounds: int) -> None:
    jobs: dict[str, Job] = {"audit": partial(audit_sound_cases, config), "stats": partial(measure, config)}
    times = in_turn({name: partial(time_of, job, 1) for name, job in jobs.items()}, rounds)
    report(title, times, subject="audit")


def main(count: int = CASES, rounds: int = 1) -> None:
    writers: dict[str, Callable[[Path, int], dict[str, object] | None]] = {
        "200 points in .npy files": partial(write_cases, rows=200),
        "2,000 points in .npy files": partial(write_cases, rows=2000),
        "197 points in a .vtp file": write_meshes,
    }
    for name, write in writers.items():
        with tempfile.TemporaryDirectory() as folder:
            dataset = {"root": folder, **(write(Path(folder), count) or {})}
            config = AeroConfig.model_validate({"data_specs": SPECS, "dataset": dataset})
            compare(f"{count:,} cases of {name}", config, rounds)
    with tempfile.TemporaryDirectory() as folder:
        config = write_trajectories(Path(folder), steps := max(count // 4, 10))
        compare(f"4 trajectories of {steps:,} steps on a grid of 64 by 64", config, rounds)
