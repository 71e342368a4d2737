"""A batch from a store of 9 million rows with transforms and augmentations, against one without."""

import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cases import LARGE, MODES, config_for
from benchmarks.disk import warm_medians
from benchmarks.timing import Job, report
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, open_dataset

_SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"u_inf": 1},
    "global_output_dims": {"cd": 1},
    "kinds": {"surface_friction": "vector", "volume_velocity": "vector"},
    "domains": {
        "surface": {"output_dims": {"pressure": 1, "friction": 3}, "auxiliary_dims": {"surface_area": 1}},
        "volume": {"output_dims": {"velocity": 3}},
    },
}
_STEPS = {
    "transforms": [
        {"stage": "Center"},
        {
            "stage": "Nondimensionalize",
            "items": ["surface_pressure"],
            "by": "u_inf",
            "power": 2,
            "factor": 0.5,
        },
    ],
    "augmentations": [
        {"stage": "RandomMirror", "axis": "y"},
        {"stage": "RandomRotation", "axis": "z", "degrees": 10},
    ],
}


def _config(mode: str, root: Path, **more: object) -> AeroConfig:
    keys = ("surface_pressure", "surface_friction", "volume_velocity", "cd")
    moments = {f"{key}_{moment}": 0.4 for key in keys for moment in ("mean", "std")}
    statistics = {"raw_pos_min": 0, "raw_pos_max": 1, **moments}
    return config_for(
        LARGE,
        mode,
        data_specs=_SPECS,
        dataset_statistics=statistics,
        normalize=True,
        dataset={"root": root},
        **more,
    )


def _write_store(folder: Path) -> Path:
    config, rng = _config("points", folder / "cases"), np.random.default_rng(0)
    (folder / "cases" / "run_0").mkdir(parents=True)
    for key, field in config.sample_fields().items():
        rows = () if field.domain is None else (LARGE.rows[field.domain == "volume"],)
        np.save(folder / "cases" / "run_0" / f"{key}.npy", 1 + rng.random((*rows, field.width), np.float32))
    convert(config, folder / "store", shuffle=True)
    shutil.rmtree(folder / "cases")
    return folder / "store"


def _batches(config: AeroConfig) -> Job:
    """Opens the case and makes a batch of it. Each call has a new index, so that it draws other rows."""
    pipeline, dataset, indices = AeroMultistagePipeline(config), open_dataset(config), itertools.count()
    return lambda: pipeline([dataset[0] | {"index": next(indices)}])


def main() -> None:
    draws: dict[str, dict[str, object]] = {
        "exact draws": {},
        "block draws": {"draw_blocks": 32},
        "a weighted surface": {"sampling_weights": {"surface": "surface_area"}},
    }
    with tempfile.TemporaryDirectory() as temporary:
        store = _write_store(Path(temporary))
        for (name, draw), mode in itertools.product(draws.items(), MODES):
            jobs = {
                "typedflow": _batches(_config(mode, store, **draw, **_STEPS)),
                "without steps": _batches(_config(mode, store, **draw)),
            }
            report(f"Steps on a store of {LARGE.name}, {mode}, {name}", warm_medians(jobs, store))
