"""Auditing 10,000 small cases, against measuring their statistics."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import in_turn, report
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


def processor_seconds(job: Callable[[], object]) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


def main(count: int = CASES, rounds: int = 3) -> None:
    for rows in 200, 2000:
        with tempfile.TemporaryDirectory() as folder:
            write_cases(Path(folder), count, rows)
            config = AeroConfig.model_validate({"data_specs": SPECS, "dataset": {"root": folder}})

            def audit_sound_cases(config: AeroConfig = config) -> None:
                assert not (found := audit(config)).findings, found

            jobs: dict[str, Callable[[], object]] = {
                "audit": audit_sound_cases,
                "stats": partial(measure, config),
            }
            times = in_turn({name: partial(processor_seconds, job) for name, job in jobs.items()}, rounds)
            report(f"{count:,} cases of {rows:,} points, CPU time", times, subject="audit")
