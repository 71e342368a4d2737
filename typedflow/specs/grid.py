"""How a grid's rows lie in a sample, and in a batch."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from typedflow.schema.wording import quoted
from typedflow.specs.fields import shape_key

if TYPE_CHECKING:
    from torch import Tensor


class Grid(NamedTuple):
    """A domain whose rows are the points of a grid, with the last axis fastest."""

    domain: str
    axes: tuple[str, ...]
    channels_first: bool = True

    @property
    def position_key(self) -> str:
        return f"{self.domain}_position"

    @property
    def shape_key(self) -> str:
        return shape_key(self.domain)

    def shaped(self, rows: "Tensor", shape: Sequence[int], start: int = 0) -> "Tensor":
        """`[n, t, w]` as `[w, t, x, y]` or `[t, x, y, w]`, after `start` axes that stay."""
        spread = rows.reshape(*rows.shape[:start], *shape, *rows.shape[start + 1 :])
        return spread.permute(self._order(spread.ndim, start))

    def as_rows(self, shaped: "Tensor", start: int) -> "Tensor":
        order = self._order(shaped.ndim, start)
        spread = shaped.permute([order.index(at) for at in range(shaped.ndim)])
        # As a view, the rows would lie on the memory of the values that they are later written over.
        return spread.flatten(start, start + len(self.axes) - 1).contiguous()

    def in_order(self, width: str, steps: Sequence[str] = ()) -> list[str]:
        """The names of a shaped array's axes."""
        return [width, *steps, *self.axes] if self.channels_first else [*steps, *self.axes, width]

    def _order(self, count: int, start: int) -> list[int]:
        end = start + len(self.axes)
        *steps, width = range(end, count)
        if self.channels_first:
            return [*range(start), width, *steps, *range(start, end)]
        return [*range(start), *steps, *range(start, end), width]


def shape_fault(shape: Sequence[int], rows: int, domain: str) -> str | None:
    """Why the sizes of a grid's axes do not account for a domain's rows."""
    if min(shape) > 0 and math.prod(shape) == rows:
        return None
    return (
        f"is {list(shape)}, but {quoted(f'{domain}_position')} has {rows} rows. A grid has one row for each "
        "of its points, with the last axis fastest. Correct the shape, or keep every row."
    )
