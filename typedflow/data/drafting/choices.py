"""What a user has said about files that allow several readings."""

from typing import NamedTuple


class Choices(NamedTuple):
    """None leaves a choice to be guessed."""

    time: bool | None = None
    grid: bool | None = None
    graph: bool = False
    axes: tuple[str, ...] = ()
    """Those of the largest array that has so many."""
