"""What is measured of one key of one case, with a trajectory's time steps added as they come."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.formats.protocol import Floats
from typedflow.data.statistics.moments import Moments, step_blocks
from typedflow.specs.fields import SampleField

Quantity = Literal["plain", "logscale", "delta"]
StepValues = NDArray[np.float32]
"""`[rows, steps, channels]`. What stands still has one step, and a value of the whole case one row."""


def with_steps(tensor: Tensor, field: SampleField) -> StepValues:
    """A key's values with an axis of rows and one of time steps, whether or not it has them."""
    values = tensor.numpy() if field.domain else tensor.numpy()[None]
    return values if values.ndim == 3 else values[:, None]


class Boxes(NamedTuple):
    """How the low ends, the high ends and the sizes of positions vary over steps or cases."""

    least: Floats
    greatest: Floats
    rows: int
    """The fewest rows that any of them has."""

    @classmethod
    def of(cls, steps: Moments) -> Self:
        boxes = np.array([steps.low, steps.high, steps.high - steps.low])
        return cls(boxes.min(axis=1), boxes.max(axis=1), steps.count)

    def merged(self, other: "Boxes") -> "Boxes":
        least, greatest = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return Boxes(least, greatest, min(self.rows, other.rows))


@dataclass
class Tally:
    of: SampleField
    on_log_scale: bool = True
    moments: dict[Quantity, Moments] = field(default_factory=dict)
    telling: dict[Quantity, Moments] = field(default_factory=dict)
    """The moments of the time step that shows the case's scale: the first for positions, else the greatest.

    Over all steps, a flow that soon dies away would seem to be in other units than one that lasts.
    """
    boxes: Boxes | None = None
    steps: int = 0

    def add(self, values: StepValues) -> None:
        is_position = self.of.role == "position"
        quantities: list[Quantity] = (
            ["plain", "logscale"] if self.on_log_scale and not is_position else ["plain"]
        )
        for block, quantity in product(step_blocks(values), quantities):
            self._merge(quantity, steps := Moments.of(values[:, block], logscale=quantity == "logscale"))
            if is_position:
                self.telling.setdefault(quantity, steps.at(0))
                self.boxes = self.boxes.merged(Boxes.of(steps)) if self.boxes else Boxes.of(steps)
            else:
                greatest = steps.at(int(_magnitude(steps).argmax()))
                self.telling[quantity] = max(self.telling.get(quantity, greatest), greatest, key=_magnitude)
        self.steps += values.shape[1]

    def add_deltas(self, values: StepValues, stride: int) -> None:
        """Add the changes between each two time steps of `values` that lie `stride` apart."""
        later, earlier = values[:, stride:], values[:, :-stride]
        for block in step_blocks(later):
            self._merge("delta", Moments.of(np.subtract(later[:, block], earlier[:, block], dtype=float)))

    def count_once(self) -> None:
        """For a key that stands still, but that a transform has made anew for each window."""
        rows = round(self.moments["plain"].count / self.steps)
        self.moments = {quantity: each.with_count(rows) for quantity, each in self.moments.items()}

    def _merge(self, quantity: Quantity, steps: Moments) -> None:
        known = self.moments.get(quantity)
        self.moments[quantity] = known.merged(steps.pooled()) if known else steps.pooled()


Tallies = Mapping[str, Tally]


def _magnitude(moments: Moments) -> Floats:
    return np.asarray((moments.mean**2 + moments.squared_deviations / moments.count).sum(axis=-1))
