"""Which way the axes of a grid run. A convolution sees only that, and not the positions."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.schema.errors import ExtrapolationError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import shape_key


def trained_directions(layout: Layout, domain: str) -> tuple[int, ...]:
    """As `_directions`, with 0 where the first training cases differ. Empty without a grid or its data."""
    keys = [layout.specs.position_key(domain), shape_key(domain)]

    def directions(case: str) -> list[int]:
        positions, shape = CaseReader(layout, case, keys, range(1)).opened().values()
        return _directions(positions.read(), shape.read().tolist())

    found = layout.ask_examples(directions) if layout.is_on_grid(keys[0]) else ()
    return tuple(first * all(each == first for each in rest) for first, *rest in zip(*found, strict=True))


def require_directions(
    trained: Sequence[int], key: str, positions: Tensor, shape: Sequence[int], axes: Sequence[str]
) -> None:
    for axis, then, now in zip(axes, trained, _directions(positions, shape), strict=False):
        if then and now == -then:
            raise ExtrapolationError(
                f"{quoted(key)} {'rises' if now > 0 else 'falls'} along the grid's axis {quoted(axis)}, "
                "against training, so the model would get mirrored arrays. Reverse that axis in the grid and "
                "its arrays, or pass extrapolate=True to allow it."
            )


def _directions(positions: Tensor, shape: Sequence[int]) -> list[int]:
    """For each axis, the one coordinate that changes along it, from 1, negative if it falls; or else 0."""
    points, found = positions.numpy().reshape(*shape, -1), []
    for axis in range(len(shape)):
        line = np.moveaxis(points, axis, 0).reshape(shape[axis], -1, points.shape[-1])[:, 0]
        changing = np.flatnonzero(np.ptp(line, axis=0))
        sign = np.sign(line[-1] - line[0])[changing]
        found.append(int(sign[0] * (changing[0] + 1)) if len(changing) == 1 else 0)
    return found
