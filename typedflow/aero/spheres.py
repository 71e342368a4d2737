"""Made-up cases with an exact solution: potential flow around spheres, at unit speed and density."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from typedflow.data.formats.arrays import read_npy
from typedflow.data.formats.protocol import Floats
from typedflow.schema.errors import DataError
from typedflow.support.files import atomic_path, require_replaceable, user_path


def write_sphere_cases(
    directory: str | os.PathLike[str], count: int = 6, surface_points: int = 2000, volume_points: int = 8000
) -> list[Path]:
    """Write the folders `sphere_1`, `sphere_2`, ..., with one `.npy` file for each key of ShapeNet-Car.

    Args:
        directory: Where the folders go. Only the files of an earlier call are replaced.
        count: How many cases to write. Each has a sphere of another radius.
        surface_points: The rows of each surface.
        volume_points: The rows of each volume.
    """
    folders = [user_path(directory) / f"sphere_{number}" for number in range(1, count + 1)]
    for number, folder in enumerate(folders):
        for key in _case(number, 1, 1):
            is_made_up = partial(_is_made_up, number, surface_points, volume_points)
            require_replaceable(
                folder / f"{key}.npy", "a file of a made-up case", is_made_up, "Name another folder"
            )
    for number, folder in enumerate(folders):
        for key, values in _case(number, surface_points, volume_points).items():
            with atomic_path(folder / f"{key}.npy") as file:
                np.save(file, values.astype(np.float32))
    return folders


def _is_made_up(number: int, surface_points: int, volume_points: int, file: Path) -> bool:
    """Whether a file has the values that this case gets, at the sizes that its folder has."""
    try:
        found = read_npy(file, mmap=True)
        for domain, rows in (sizes := {"surface": surface_points, "volume": volume_points}).items():
            positions = file.with_name(f"{domain}_position.npy")
            sizes[domain] = read_npy(positions, mmap=True).size // 3 if positions.exists() else rows
    except (DataError, OSError):
        return False
    made = _case(number, *sizes.values())[file.stem]
    is_alike = found.dtype == np.float32 and found.shape == made.shape
    return is_alike and np.allclose(np.asarray(found, np.float64), made)


def _case(number: int, surface_points: int, volume_points: int) -> dict[str, Floats]:
    rng = np.random.default_rng(number)
    radius = rng.uniform(0.5, 1.5)
    on_surface, in_volume = _directions(rng, surface_points), _directions(rng, volume_points)
    distance = radius * rng.uniform(1, 4, (volume_points, 1))
    speed_squared = np.sum(_velocity(on_surface, np.ones((surface_points, 1))) ** 2, axis=1, keepdims=True)
    return {
        "surface_position": radius * on_surface,
        "surface_normals": on_surface,
        "surface_pressure": (1 - speed_squared) / 2,
        "volume_position": distance * in_volume,
        "volume_normals": in_volume,
        "volume_sdf": distance - radius,
        "volume_velocity": _velocity(in_volume, radius / distance),
    }


def _directions(rng: np.random.Generator, count: int) -> Floats:
    vectors = rng.normal(size=(count, 3))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _velocity(direction: Floats, radius_over_distance: Floats) -> Floats:
    """A uniform stream along x, plus the dipole that makes the sphere a stream surface."""
    stream = np.array([1.0, 0.0, 0.0])
    return np.asarray(stream + radius_over_distance**3 / 2 * (stream - 3 * direction[:, :1] * direction))
