"""Arrays that come in the shape of a grid, laid out as one case of a batch."""

from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.config.structure import GridConfig
from typedflow.schema.errors import DataError, ExtrapolationError
from typedflow.schema.wording import quoted
from typedflow.specs.grid import Grid

# How much more one axis may be refined than another, and within what two refinements count as the same.
_TIMES_UNEVEN, _SAME = 8, 1.1


class GivenGrid:
    """The grid of a given case. The first array or mesh settles its `shape`, which all must have."""

    def __init__(self, config: GridConfig) -> None:
        self.domain, self.axes = config.domain, config.axes
        self._grid = Grid(config.domain, config.axes, config.layout == "channels_first")
        self.shape: tuple[int, ...] = ()
        self._shown_by = ""

    def settle(self, name: str, shape: tuple[int, ...]) -> None:
        if not self.shape:
            self.shape, self._shown_by = shape, name
        if shape != self.shape:
            raise DataError(
                f'lies on a grid of {list(shape)} along "{" ".join(self.axes)}", but '
                f"{quoted(self._shown_by)} on one of {list(self.shape)}. Give all arrays at one resolution, "
                "with their axes in that order."
            )

    def fits(self, shape: tuple[int, ...], width: int) -> bool:
        """Whether this is the shape of one time step's array. A width of 1 needs no axis."""
        if len(shape) == len(self.axes):
            return width == 1 and all(shape)
        return (
            len(shape) == len(self.axes) + 1
            and shape[0 if self._grid.channels_first else -1] == width
            and all(shape)
        )

    def rows(self, name: str, values: NDArray[Any], width: int) -> NDArray[Any]:
        if not self.fits(values.shape, width):
            raise DataError(f"has the shape {list(values.shape)}. Give {self.form(width)}.")
        spread = values[..., None]
        if values.ndim > len(self.axes):
            spread = np.moveaxis(values, 0 if self._grid.channels_first else -1, -1)
        self.settle(name, spread.shape[:-1])
        return spread.reshape(-1, width)

    def shaped(self, rows: Tensor) -> Tensor:
        return self._grid.shaped(rows, self.shape)

    def axis_of_steps(self, shape: tuple[int, ...], width: int) -> int | None:
        if len(shape) == len(self.axes) + 2:
            return int(self._grid.channels_first)
        lacks_channel = (
            len(shape) == len(self.axes) + 1 and shape[0 if self._grid.channels_first else -1] != 1
        )
        return 0 if width == 1 and lacks_channel else None

    def form(self, width: int, steps: int = 0) -> str:
        times = [str(steps)] * bool(steps)
        forms = [self._grid.in_order(str(width), times), *[[*times, *self.axes]] * (width == 1)]
        return " or ".join(f"[{', '.join(each)}]" for each in forms)

    def require_proportions_of(self, trained: tuple[int, ...]) -> None:
        """Without positions, only its proportions show that an array is transposed, or is plain rows."""

        def unevenness(shape: tuple[int, ...]) -> float:
            factors = np.divide(shape, trained)
            return float(factors.max() / factors.min())

        given = unevenness(self.shape)
        is_transposed = given > _SAME**3 and min(map(unevenness, permutations(self.shape))) < _SAME
        if given >= _TIMES_UNEVEN or is_transposed:
            raise ExtrapolationError(
                f"{quoted(self._shown_by)} lies on a grid of {list(self.shape)} along "
                f'"{" ".join(self.axes)}", whose proportions are far from those of {list(trained)} in '
                "training. Are its axes in another order? Correct it, or pass extrapolate=True to allow it."
            )
