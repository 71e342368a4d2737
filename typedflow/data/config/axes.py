"""The names that a config gives to the axes of an array."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator

from typedflow.schema.wording import listed, quoted
from typedflow.specs.forms import NAMES, TEXT, also, completed_as

CASE, TIME, ROW, CHANNEL = RESERVED = ("case", "time", "row", "channel")
SPACE = ("x", "y", "z")
# A batch's types name these axes beside those of a grid.
_TAKEN = ("batch", "history", "horizon")


def _words(given: object) -> object:
    return given.replace(",", " ").split() if isinstance(given, str) else given


def _checked(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not name.isidentifier() or name.startswith("_") or name in _TAKEN:
            raise ValueError(f'{quoted(name)} cannot name an axis. Write names as in "case time x y".')
        if names.count(name) > 1 and name != CHANNEL:
            raise ValueError(f"two axes are named {quoted(name)}. Give each its own name.")
        if name == "t":
            raise ValueError(
                'write "time" for the steps of a trajectory. An axis of a grid needs another name than "t".'
            )
        # Either would else be taken for an axis of a grid.
        if (meant := name.lower().removesuffix("s")) in RESERVED and meant != name:
            raise ValueError(f"{quoted(name)} would be an axis of a grid. Write {quoted(meant)}.")
    if ROW in names and (grid := grid_axes_among(names)):
        raise ValueError(f'an array has "row" or the axes of a grid, such as {listed(grid)}, but not both.')
    return names


def _of_a_grid(names: tuple[str, ...]) -> tuple[str, ...]:
    if reserved := [name for name in names if name in RESERVED]:
        raise ValueError(f'{quoted(reserved[0])} is no axis of a grid. Name only those, as in "x y".')
    return names


Axes = Annotated[
    tuple[Annotated[str, completed_as("axis")], ...],
    also({**TEXT, NAMES: "axis"}, read=_words),
    AfterValidator(_checked),
]
GridAxes = Annotated[Axes, AfterValidator(_of_a_grid)]


def grid_axes_among(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in RESERVED)


def grid_order(arrays: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The axes of the grid that some arrays lie on: x, y and z in that order, others as they first come."""
    names = tuple(dict.fromkeys(name for axes in arrays for name in grid_axes_among(axes)))
    return tuple(sorted(names)) if set(names) <= set(SPACE) else names
