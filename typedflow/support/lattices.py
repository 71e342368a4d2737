"""Made-up points for a grid."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def directions(axes: Sequence[str], dimensions: int) -> list[int | None]:
    """The axis that each column of the positions runs along. A flat grid lacks some, as its names say."""
    if len(axes) == dimensions:
        return list(range(dimensions))
    names = [*"xyz", *[""] * dimensions][:dimensions]
    return [axes.index(name) if name in axes else None for name in names]


def made_up_points(axes: Sequence[str], sizes: Sequence[int], dimensions: int) -> NDArray[np.float64]:
    """Evenly spaced points strictly between 0 and 1, with the last axis fastest.

    Unlike the positions that `data.axes.evenly_spaced` gives a real case, a flat grid may lie in a space of
    more `dimensions`, whose other columns are 0.
    """
    places = (np.indices(sizes).reshape(len(sizes), -1).T + 1) / np.add(sizes, 1)
    columns = [np.zeros(len(places)) if at is None else places[:, at] for at in directions(axes, dimensions)]
    return np.stack(columns, axis=1)
