"""What is measured of one key of one case, which takes a trajectory's steps as they come."""

from dataclasses import dataclass, field
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.statistics.moments import Floats, Moments, step_blocks
from typedflow.specs.fields import SampleField

Form = Literal["plain", "logscale", "delta"]
StepValues = NDArray[np.float32]
"""`[rows, steps, channels]`. What stands still has one step, and a value of the whole case one row."""


def with_steps(tensor: Tensor, field: SampleField) -> StepValues:
    """Of a key that is steady or that varies."""
    values = tensor.numpy() if field.domain else tensor.numpy()[None]
    return values if values.ndim == 3 else values[:, None]


class Boxes(NamedTuple):
    """How the low ends, the high ends and the sizes of positions vary over steps or cases."""

    least: Floats
    greatest: Floats
    rows: int
    """The fewest."""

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
    moments: dict[Form, Moments] = field(default_factory=dict)
    telling: dict[Form, Moments] = field(default_factory=dict)
    """Those of the step that tells the case's scale: the first of positions, and else the greatest.

    Over all steps, a flow that soon dies away would seem to be in other units than one that lasts.
    """
    boxes: Boxes | None = None
    steps: int = 0

    def add(self, values: StepValues) -> None:
        is_position = self.of.role == "position"
        forms: list[Form] = ["plain", "logscale"] if self.on_log_scale and not is_position else ["plain"]
        for block, form in product(step_blocks(values), forms):
            self._merge(form, steps := Moments.of(values[:, block], logscale=form == "logscale"))
            if is_position:
                self.telling.setdefault(form, steps.at(0))
                self.boxes = self.boxes.merged(Boxes.of(steps)) if self.boxes else Boxes.of(steps)
            else:
                greatest = steps.at(int(_magnitude(steps).argmax()))
                self.telling[form] = max(self.telling.get(form, greatest), greatest, key=_magnitude)
        self.steps += values.shape[1]

    def add_deltas(self, values: StepValues, stride: int) -> None:
        """Those between each two of `values` that lie so many steps apart."""
        later, earlier = values[:, stride:], values[:, :-stride]
        for block in step_blocks(later):
            self._merge("delta", Moments.of(np.subtract(later[:, block], earlier[:, block], dtype=float)))

    def count_once(self) -> None:
        """For a key that stands still, but that a transform has made anew for each window."""
        rows = round(self.moments["plain"].count / self.steps)
        self.moments = {form: each.with_count(rows) for form, each in self.moments.items()}

    def _merge(self, form: Form, steps: Moments) -> None:
        known = self.moments.get(form)
        self.moments[form] = known.merged(steps.pooled()) if known else steps.pooled()


def _magnitude(moments: Moments) -> Floats:
    return np.asarray((moments.mean**2 + moments.squared_deviations / moments.count).sum(axis=-1))
