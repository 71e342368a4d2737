"""What a file of any format can be asked."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.config.dataset import ASSOCIATIONS, Association
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted

if TYPE_CHECKING:
    import pyvista


@dataclass(frozen=True)
class Mesh:
    path: Path
    data: "pyvista.DataSet"
    names: dict[Association, list[str]]
    """The file's arrays, those that were left unread included."""

    def associations(self, name: str) -> list[Association]:
        return [at for at in ASSOCIATIONS if name in self.names[at]]

    def positions(self, at: Association) -> NDArray[np.float64]:
        points = self.data.points if at == "point" else self.data.cell_centers(vertex=False).points
        return np.array(points, np.float64)

    def array(self, name: str, at: Association) -> NDArray[Any]:
        found = self.associations(name)
        if not found:
            raise self.no_array(name)
        if at not in found:
            raise DataError(
                f"{self.path}: {quoted(name)} is {found[0]} data, but the domain's rows are {at}s. "
                'Correct "at", or give point data and cell data a domain each.'
            )
        return np.array(self.data.get_array(name, at))

    def no_array(self, name: str | None) -> DataError:
        cause = "no array is chosen" if name is None else f"there is no array {quoted(name)}"
        nearest = did_you_mean(name, self.names["point"] + self.names["cell"]) if name else ""
        return DataError(
            f'{self.path}: {cause}.{nearest} Set "array" to one of its point data '
            f"({listed(self.names['point'])}) or cell data ({listed(self.names['cell'])})."
        )


@dataclass
class Reader:
    associations: ClassVar[tuple[Association, ...]] = ()
    """Where on a mesh the arrays of this format can lie."""
    path: Path
    wanted: Collection[str] | None = None
    """The arrays that will be asked for, or None for all. Others may be left unread."""

    def array(self, name: str | None) -> object:
        """An array that lies on no mesh, in the stored dtype and shape."""
        raise NotImplementedError

    def mesh(self) -> Mesh | None:
        return None
