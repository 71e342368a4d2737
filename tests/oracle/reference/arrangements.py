"""Lattices, the edges between rows, and the steps and layouts of a grid."""

from dataclasses import dataclass

import numpy as np

from .fields import Case, take_rows
from .motions import Chance, mirror_matrix, move, turn
from .steps import Step

Edges = set[tuple[int, int]]


def lattice(shape: tuple[int, ...]) -> np.ndarray:
    """From 0 to 1 along each axis, as `[*shape, axes]`."""
    return np.stack(np.meshgrid(*(np.linspace(0, 1, size) for size in shape), indexing="ij"), axis=-1)


def cell_corners(shape: tuple[int, ...]) -> np.ndarray:
    """For each cell of a lattice of points, its points in VTK's order."""
    square = [(0, 0), (1, 0), (1, 1), (0, 1)]
    offsets = square if len(shape) == 2 else [(*corner, level) for level in (0, 1) for corner in square]
    first = np.indices([size - 1 for size in shape]).reshape(len(shape), -1)
    return np.stack(
        [np.ravel_multi_index(first + np.array(each)[:, None], shape) for each in offsets], axis=1
    )


def lattice_edges(shape: tuple[int, ...], rows: np.ndarray) -> Edges:
    """Between those of these rows that are neighbours, as points along an edge or as cells at a face."""
    places = np.stack(np.unravel_index(rows, shape), axis=1)
    return _pairs(np.abs(places[:, None] - places).sum(-1) == 1)


def neighbour_edges(points: np.ndarray, nearest: int = 0, radius: float = 0) -> Edges:
    distances = np.linalg.norm(points[:, None] - points, axis=-1) + np.diag(np.full(len(points), np.inf))
    reach = np.sort(distances, axis=1)[:, nearest - 1, None] if nearest else radius
    return _pairs((distances <= reach) | (distances <= reach).T)


def _pairs(joined: np.ndarray) -> Edges:
    return set(map(tuple, np.argwhere(joined).tolist()))


def as_grid(rows: np.ndarray, shape: tuple[int, ...], layout: str) -> np.ndarray:
    """`[n, w]` or `[n, t, w]` in a batch's layout, without the batch's axis."""
    space, steps = "xyz"[: len(shape)], "t" * (rows.ndim - 2)
    order = f"w{steps}{space}" if layout == "channels_first" else f"{steps}{space}w"
    return np.einsum(f"{space}{steps}w->{order}", rows.reshape(*shape, *rows.shape[1:]))


def as_rows(values: np.ndarray, dim: int, layout: str) -> tuple[np.ndarray, tuple[int, ...]]:
    """The reverse, and the grid's shape."""
    space, steps = "xyz"[:dim], "t" * (values.ndim - dim - 1)
    order = f"w{steps}{space}" if layout == "channels_first" else f"{steps}{space}w"
    spread = np.einsum(f"{order}->{space}{steps}w", values)
    return spread.reshape(-1, *spread.shape[dim:]), spread.shape[:dim]


@dataclass(frozen=True)
class GridChance(Chance):
    starts: tuple[int, ...] = ()


def _sliced(case: Case, slices: list[slice]) -> Case:
    shape = case["volume_shape"]
    kept = np.arange(shape.prod()).reshape(shape)[tuple(slices)]
    return take_rows(case, "volume", kept.ravel()) | {"volume_shape": np.array(kept.shape)}


@dataclass
class GridCrop(Step):
    start: int
    stop: dict[str, int]

    def apply(self, case, chance):
        axes = "xyz"[: len(case["volume_shape"])]
        return _sliced(case, [slice(self.start, self.stop.get(axis)) for axis in axes])


@dataclass
class GridStride(Step):
    step: list[int]

    def apply(self, case, chance):
        return _sliced(case, [slice(None, None, step) for step in self.step])


@dataclass
class RandomGridCrop(Step):
    size: int

    def apply(self, case, chance):
        return _sliced(case, [slice(start, start + self.size) for start in chance.starts])


@dataclass
class GridMirror(Step):
    """The mirror goes through the grid's middle, and its rows are reversed so that they stay in order."""

    axis: str
    probability: float

    def entry(self, keys):
        return {**super().entry(keys), "stage": "RandomMirror"}

    def apply(self, case, chance):
        if not chance.mirrored:
            return {}
        points = case["volume_position"]
        middle, dim = (points.min(0) + points.max(0)) / 2, points.shape[1]
        image = turn(case | move(case, -middle), mirror_matrix(self.axis, True, dim))
        reverse = [slice(None, None, -1 if axis == self.axis else 1) for axis in "xyz"[:dim]]
        return _sliced(image | move(image, middle), reverse)
