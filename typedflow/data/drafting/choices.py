"""What a user has said about files that allow several readings."""

from typing import NamedTuple


class Choices(NamedTuple):
    """The flags of `init`. None leaves a choice to be guessed."""

    time: bool | None = None
    grid: bool | None = None
    graph: bool = False
    axes: tuple[str, ...] = ()
    """The axis names of the largest array that has so many axes."""
