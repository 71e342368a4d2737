"""Putting a file's arrays on one of its blocks, and keeping note of those that are unread or refused."""

from collections.abc import Callable, Collection
from typing import Any

import pyvista
from numpy.typing import NDArray

from typedflow.data.config.dataset import ASSOCIATIONS, Association
from typedflow.data.formats.mesh import GHOST_ARRAYS, Piece, attributes, put
from typedflow.schema.errors import DataError

# The places of VTK's xx yy zz xy yz xz in a symmetric tensor's upper triangle, xx xy xz yy yz zz.
DIAGONAL_FIRST = [0, 3, 5, 1, 4, 2]


class Filling:
    """A `Piece` that is being given its arrays. One that cannot be read fails only the keys that need it."""

    def __init__(self, block: str, data: pyvista.DataSet, wanted: Collection[str] | None) -> None:
        self._wanted = wanted
        self._unread: dict[Association, list[str]] = {at: [] for at in ASSOCIATIONS}
        self._refused: dict[str, DataError] = {}
        self.piece = Piece(block, data, self._unread, self._refused)

    def offer(
        self, name: str, at: Association | None, read: Callable[[], NDArray[Any]], is_listed: bool = True
    ) -> None:
        """Read an array if it is wanted, as field data without `at`. An unlisted one must be named."""
        is_named = name in (self._wanted or ())
        if not (is_named or name in GHOST_ARRAYS or (is_listed and self._wanted is None)):
            if at and is_listed:
                self._unread[at].append(name)
            return
        try:
            values = read()
        except DataError as error:
            # Every key needs the ghosts, and field data keeps no refusals.
            if name in GHOST_ARRAYS or (is_named and not at):
                raise
            if at:
                self.refuse(name, at, error)
            return
        if at:
            put(self.piece.data, at, name, values[:, 0] if values.shape[1:] == (1,) else values)
        else:
            self.piece.data.field_data[name] = values

    def refuse(self, name: str, at: Association, error: DataError) -> None:
        # An earlier array of the same name may have been read already.
        attributes(self.piece.data, at).pop(name, None)
        self._unread[at].append(name)
        self._refused[name] = error
