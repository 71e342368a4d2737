"""Random cases and configs, in the layout of ShapeNet-Car."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib import format as npy

from typedflow.aero import AeroConfig, convert

WIDTHS = {
    "surface_position": 3,
    "surface_pressure": 1,
    "surface_normals": 3,
    "volume_position": 3,
    "volume_velocity": 3,
    "volume_sdf": 1,
    "volume_normals": 3,
}
MODES = ("points", "UPT", "AB-UPT")
_SPECS = {
    "position_dim": 3,
    "surface_output_dims": {"pressure": 1},
    "surface_feature_dim": {"surface_sdf": 1, "surface_normals": 3},
    "volume_output_dims": {"velocity": 3},
    "volume_feature_dim": {"volume_sdf": 1, "volume_normals": 3},
}
_STATISTICS = {
    "raw_pos_min": [0.0],
    "raw_pos_max": [1.0],
    **{f"{key}_{moment}": [0.4] * width for key, width in WIDTHS.items() for moment in ("mean", "std")},
    # Otherwise the made "surface_sdf" would be normalized, and is refused beside raw values.
    "volume_sdf_mean": [0.0],
}


class Size(NamedTuple):
    name: str
    rows: tuple[int, int]
    drawn: tuple[int, int]
    batch: int


CAR = Size("ShapeNet size", (3586, 28_504), (3586, 4096), 4)
LARGE = Size("9M points", (1_000_000, 8_000_000), (16_384, 16_384), 1)
# As a case of DrivAerML.
LARGEST = Size("149M points", (9_000_000, 140_000_000), (16_384, 16_384), 1)


def config_for(size: Size, mode: str, **more: object) -> AeroConfig:
    surface, volume = size.drawn
    points = {"num_surface_points": surface, "num_volume_points": volume}
    counts = {
        "points": points,
        "UPT": {
            **points,
            "num_surface_queries": surface,
            "num_volume_queries": volume,
            "num_supernodes": 1024,
        },
        "AB-UPT": {
            "num_surface_anchor_points": surface,
            "num_volume_anchor_points": volume,
            "num_geometry_points": surface,
            "num_geometry_supernodes": 1024,
        },
    }[mode]
    return AeroConfig.model_validate(
        {"data_specs": _SPECS, "dataset_statistics": _STATISTICS, "seed": 0, **counts, **more}
    )


def random_case(rows: tuple[int, int]) -> dict[str, Any]:
    return {key: torch.rand(rows[key.startswith("volume")], width) for key, width in WIDTHS.items()}


@contextmanager
def store_of(size: Size, shuffle: bool = True) -> Iterator[Path]:
    """The temporary folder of a store with one batch of random cases."""
    with tempfile.TemporaryDirectory() as temporary:
        source, store = Path(temporary, "cases"), Path(temporary, "store")
        needed = 2.2 * size.batch * sum(4 * width * _rows(size, key) for key, width in WIDTHS.items())
        if shutil.disk_usage(temporary).free < needed:
            raise SystemExit(f"{size.name} need {needed / 1e9:.1f} GB free. Set TMPDIR to a larger disk.")
        for case in range(size.batch):
            _write_case(source / f"run_{case}", size, np.random.default_rng(case))
        convert(config_for(size, "points", dataset={"root": source}), store, shuffle=shuffle)
        shutil.rmtree(source)
        yield store


def _rows(size: Size, key: str) -> int:
    return size.rows[key.startswith("volume")]


def _write_case(folder: Path, size: Size, rng: np.random.Generator) -> None:
    folder.mkdir(parents=True)
    for key, width in WIDTHS.items():
        rows, piece = _rows(size, key), 1 << 20
        with (folder / f"{key}.npy").open("wb") as file:
            npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)})
            for start in range(0, rows, piece):
                file.write(rng.random((min(piece, rows - start), width), np.float32).data)
