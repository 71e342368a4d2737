"""How each kind of field turns, and how to tell from some rows which way a case was turned."""

from dataclasses import dataclass

import numpy as np

from .fields import Case, describe

_SYMMETRIC_ORDER = {2: ([0, 1, 0], [0, 1, 1]), 3: ([0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2])}
_PLANES = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}


@dataclass(frozen=True)
class Chance:
    """What the random steps drew for one sample."""

    degrees: float = 0.0
    mirrored: bool = False
    shift: np.ndarray | float = 0.0


def rotation_matrix(axis: str, degrees: float, dim: int) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.eye(dim)
    matrix[np.ix_(_PLANES[axis], _PLANES[axis])] = [[cos, -sin], [sin, cos]]
    return matrix


def rotation_degrees(axis: str, matrix: np.ndarray) -> float:
    first, second = _PLANES[axis]
    return float(np.degrees(np.arctan2(matrix[second, first], matrix[first, first])))


def mirror_matrix(axis: str, mirrored: bool, dim: int) -> np.ndarray:
    return np.diag([-1.0 if mirrored and name == axis else 1.0 for name in "xyz"[:dim]])


def turn(case: Case, matrix: np.ndarray) -> Case:
    return {key: _turn_values(values, describe(key).kind, matrix) for key, values in case.items()}


def move(case: Case, shift: np.ndarray | float) -> Case:
    return {key: values + shift for key, values in case.items() if describe(key).kind == "position"}


def _turn_values(values: np.ndarray, kind: str, matrix: np.ndarray) -> np.ndarray:
    dim = len(matrix)
    if kind in ("position", "vector"):
        return (values.reshape(-1, dim) @ matrix.T).reshape(values.shape)
    if kind == "pseudovector":
        return np.linalg.det(matrix) * (values @ matrix.T if dim == 3 else values)
    if kind == "tensor":
        return values @ np.kron(matrix, matrix).T
    if kind == "symmetric_tensor":
        rows, columns = _SYMMETRIC_ORDER[dim]
        full = np.empty((len(values), dim, dim))
        full[:, rows, columns] = full[:, columns, rows] = values
        return (matrix @ full @ matrix.T)[:, rows, columns]
    return values


def fit_motion(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orthogonal matrix and the shift that best take the points `before` to `after`."""
    left, _, right = np.linalg.svd((after - after.mean(0)).T @ (before - before.mean(0)))
    matrix = left @ right
    return matrix, after.mean(0) - matrix @ before.mean(0)
