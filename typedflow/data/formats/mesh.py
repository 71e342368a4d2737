"""A mesh's rows: the points or cells of the blocks chosen, without ghosts."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import ASSOCIATIONS, Association
from typedflow.data.formats.protocol import Floats, Geometry
from typedflow.data.geometry.cells import Mask, cell_centres
from typedflow.data.geometry.face_points import FacePoints
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Reading and writing meshes"):
    import pyvista
    from vtkmodules.vtkCommonDataModel import vtkDataSetAttributes as Flags
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

GHOST_TYPE = "vtkGhostType"
# Older VTK and VisIt mark each ghost with a number other than 0.
GHOST_ARRAYS = (GHOST_TYPE, "vtkGhostLevels", "avtGhostZones", "avtGhostNodes")
_NO_ROW: dict[Association, int] = {
    "point": Flags.DUPLICATEPOINT | Flags.HIDDENPOINT,
    "cell": Flags.DUPLICATECELL | Flags.HIDDENCELL | Flags.REFINEDCELL,
}

# The array in which each point and cell of a mesh without ghosts has its number in the whole mesh.
_PLACE = "place"


class Numbering(NamedTuple):
    """A file's own numbers of a piece's points. Pieces of one `scope` have the same for the same point."""

    scope: Hashable
    numbers: Callable[[], NDArray[Any]]


class Piece(NamedTuple):
    """A block of a file, or one of the partitions of a block."""

    block: str
    data: pyvista.DataSet
    unread: Mapping[Association, Sequence[str]] = {}
    """The arrays that the file has, but that nobody asked for."""
    refused: Mapping[str, DataError] = {}
    """Why some of `unread` cannot be read. It is raised only for a key that needs them of this piece."""
    fluid_hull: Callable[[], pyvista.PolyData] | None = None
    """For faces that the file winds out of a fluid: gives that fluid's whole boundary, wound likewise."""
    neighbours: Callable[[], NDArray[Any]] | None = None
    """Where the file lists them: gives the two cells of each inner face, as `[2, faces]`."""
    numbering: Numbering | None = None
    part_sizes: Sequence[int] = ()
    """Where its reader has appended several partitions: how many points each has."""
    is_soup: bool = False
    """Whether its format writes each cell with points of its own."""


def attributes(data: pyvista.DataSet, at: Association) -> pyvista.DataSetAttributes:
    return data.point_data if at == "point" else data.cell_data


def put(data: pyvista.DataSet, at: Association, name: str, values: NDArray[Any]) -> None:
    attributes(data, at).set_array(values, name)


def size(data: pyvista.DataSet, at: Association) -> int:
    return data.n_points if at == "point" else data.n_cells


def is_structured(data: pyvista.DataSet) -> bool:
    return isinstance(data, pyvista.Grid | pyvista.StructuredGrid)


def merged(parts: Sequence[pyvista.DataSet]) -> pyvista.UnstructuredGrid:
    append = vtkAppendFilter()
    for part in parts:
        append.AddInputData(part)
    # VTK would make float32 of the points that an image or a rectilinear grid implies.
    if any(_implies_float64(part) for part in parts):
        append.SetOutputPointsPrecision(append.DOUBLE_PRECISION)
    append.Update()
    return pyvista.UnstructuredGrid(append.GetOutput())


def _implies_float64(data: pyvista.DataSet) -> bool:
    if isinstance(data, pyvista.RectilinearGrid):
        return any(axis.dtype != np.float32 for axis in (data.x, data.y, data.z))
    return isinstance(data, pyvista.ImageData)


class Mesh:
    """Pieces, one after the other. Points that two of them share stay two rows."""

    def __init__(self, path: Path, pieces: Sequence[Piece]) -> None:
        self.path = path
        self.pieces = pieces
        self._positions: dict[Association, Floats] = {}

    def names(self, at: Association) -> list[str]:
        """The arrays that any piece has, read or not."""
        held = (
            name for each in self.pieces for name in (*attributes(each.data, at), *each.unread.get(at, ()))
        )
        return [name for name in dict.fromkeys(held) if name not in GHOST_ARRAYS]

    def associations(self, name: str) -> list[Association]:
        return [at for at in ASSOCIATIONS if name in self.names(at)]

    def rows(self, at: Association) -> int:
        return size(self.whole, at) if self._real is None else int(self._real[at].sum())

    def row_blocks(self, at: Association) -> dict[str, Mask]:
        """For each block, which rows are its own."""
        blocks = list(dict.fromkeys(piece.block for piece in self.pieces))
        owners = np.repeat(
            [blocks.index(each.block) for each in self.pieces], [size(each.data, at) for each in self.pieces]
        )
        owners = owners if self._real is None else owners[self._real[at]]
        return {block: owners == number for number, block in enumerate(blocks)}

    def row_places(self, at: Association) -> NDArray[np.int64]:
        """The number of each row among the points or cells of `data`."""
        return self.of_rows(np.arange(size(self.data, at), dtype=np.float64), at).astype(np.int64)

    @property
    def kept_points(self) -> NDArray[np.int64]:
        """The number of each point of `data` among those of `whole`."""
        return (
            np.arange(self.data.n_points) if self._real is None else np.asarray(self.data.point_data[_PLACE])
        )

    @property
    def is_ghost_point(self) -> Mask:
        """For each point of `whole`, whether it is a copy of another piece's."""
        return np.asarray(self._flags("point") & Flags.DUPLICATEPOINT != 0)

    def array(self, name: str, at: Association) -> NDArray[Any]:
        if at not in (found := self.associations(name)):
            raise DataError(
                f"{self.path}: {quoted(name)} is {found[0]} data, but the domain's rows are {at}s. "
                'Correct "at", or give point data and cell data a domain each.'
            )
        parts = []
        for piece in self.pieces:
            if name in piece.refused and name not in attributes(piece.data, at):
                raise piece.refused[name]
            if name not in attributes(piece.data, at):
                parted = sum(each.block == piece.block for each in self.pieces) > 1
                which = "one of its pieces" if parted else f"the block {quoted(piece.block)}"
                fix = "Export it again" if parted else 'Leave it out of "block"'
                raise DataError(
                    f"{self.path}: {which} has no {at} data {quoted(name)}, though others have. {fix}."
                )
            parts.append(np.asarray(attributes(piece.data, at)[name]))
        if len({part.shape[1:] for part in parts}) > 1:
            raise DataError(f'{self.path}: the blocks differ in the width of {quoted(name)}. Narrow "block".')
        values = np.concatenate(parts)
        return values if self._real is None else values[self._real[at]]

    def positions(self, at: Association) -> Floats:
        if at not in self._positions:
            points = np.array(self.data.points, np.float64) if at == "point" else cell_centres(self.data)
            self._positions[at] = self.of_rows(points, at)
        return self._positions[at]

    @cached_property
    def whole(self) -> pyvista.DataSet:
        """The pieces as one data set, with their ghosts and the arrays that all of them have."""
        if len(self.pieces) == 1:
            return self.pieces[0].data
        whole = merged([piece.data for piece in self.pieces])
        for at in ASSOCIATIONS:
            if (flags := self._flags(at)).any():
                put(whole, at, GHOST_TYPE, flags)
        return whole

    @cached_property
    def data(self) -> pyvista.DataSet:
        """The geometry, without ghost cells. `of_rows` takes what is computed on it to the rows."""
        return self.whole if self._real is None else self._without_ghost_cells

    @property
    def points(self) -> NDArray[Any]:
        return np.asarray(self.data.points)

    @property
    def dimension(self) -> int:
        """The highest dimension among its cells: 2 for a surface, 3 for a volume."""
        return self.data.GetMaxSpatialDimension() if self.data.n_cells else 0

    @cached_property
    def surface(self) -> Geometry:
        data = self.data
        with self.naming_file():
            return self._surface_of(data)

    @contextmanager
    def naming_file(self) -> Iterator[None]:
        """Put the file's path before the errors of geometry code, which does not know it."""
        try:
            yield
        except DataError as error:
            raise DataError(f"{self.path}: {error}") from None

    def _surface_of(self, data: pyvista.DataSet) -> Geometry:
        # Only derived fields need libigl.
        from typedflow.data.geometry.surfaces import Surface
        from typedflow.data.geometry.walls import FluidWall

        if None not in (hulls := dict.fromkeys(piece.fluid_hull for piece in self.pieces)):
            return FluidWall(data, list(filter(None, hulls)))
        if len(hulls) > 1:
            raise DataError('only some of the blocks are the boundary of a fluid. Narrow "block".')
        return Surface(data)

    @property
    def knows_fluid(self) -> bool:
        return any(piece.fluid_hull for piece in self.pieces)

    def on_faces(self, count: int) -> Floats:
        """The positions of `count` points that lie evenly on its faces."""
        return FacePoints.on(self.data, count).interpolated(self.points)

    def of_rows(self, values: Floats, at: Association) -> Floats:
        """Values for the points or cells of `data`, cut down to those that are rows."""
        if self._real is None:
            return values
        on_whole = np.zeros((size(self.whole, at), *values.shape[1:]))
        on_whole[attributes(self.data, at)[_PLACE]] = values
        return on_whole[self._real[at]]

    def shares_of_rows(self, shares: Floats, at: Association) -> Floats:
        """As `of_rows`, for what adds up: a ghost point's share goes to the point that it copies."""
        if self._real is not None and at == "point":
            ghosts = ~self._real[at][self.data.point_data[_PLACE]]
            _, place = np.unique(self.data.points, axis=0, return_inverse=True)
            owed = np.bincount(place, shares[:, 0] * ghosts)
            shares = shares + (owed / np.bincount(place, ~ghosts).clip(1))[place, None]
        return self.of_rows(shares, at)

    def on_whole(self, values: NDArray[np.float32], at: Association) -> NDArray[np.float32]:
        """The values of the rows, with NaN at the ghosts."""
        if self._real is None:
            return values
        filled = np.full((size(self.whole, at), *values.shape[1:]), np.nan, np.float32)
        filled[self._real[at]] = values
        return filled

    @cached_property
    def as_grid(self) -> "GridMesh | None":
        """The same mesh with its rows in a grid's order, if it is one structured block."""
        return GridMesh(self.path, self.pieces) if is_structured(self.whole) else None

    def grid_shape(self, at: Association, axes: int) -> tuple[int, ...]:
        cause = (
            "is no structured grid" if len(self.pieces) == 1 else f"has {len(self.pieces)} blocks or pieces"
        )
        fix = "Resample it onto one" if len(self.pieces) == 1 else 'Choose a structured one with "block"'
        raise DataError(f'{self.path}: {cause}. {fix}, or remove "grid" to take its rows as points.')

    @cached_property
    def _real(self) -> dict[Association, Mask] | None:
        """Which points and cells of `whole` are rows, or None if all are."""
        real = {at: self._flags(at) & _NO_ROW[at] == 0 for at in ASSOCIATIONS}
        if real["point"].all() and real["cell"].all():
            return None
        used = {at: np.zeros(size(self.whole, at), bool) for at in ASSOCIATIONS}
        for at in ASSOCIATIONS:
            used[at][attributes(self._without_ghost_cells, at)[_PLACE]] = True
        return {at: real[at] & used[at] for at in ASSOCIATIONS}

    @cached_property
    def _without_ghost_cells(self) -> pyvista.DataSet:
        bare = self.whole.copy(deep=False)
        bare.clear_data()
        real = self._flags("cell") & _NO_ROW["cell"] == 0
        if bare.n_cells and (hidden := self._flags("point") & Flags.HIDDENPOINT != 0).any():
            # To blank a point is to blank the cells around it.
            bare.point_data["hidden"] = hidden.astype(np.float32)
            real &= bare.point_data_to_cell_data().cell_data["hidden"] == 0
        if bare.n_cells and not real.any():
            raise DataError(f"{self.path}: has only ghost or blanked cells. Export the mesh again.")
        for at in ASSOCIATIONS:
            put(bare, at, _PLACE, np.arange(size(bare, at)))
        # PyVista annotates its indices with a dtype that no array has.
        cells: NDArray[Any] = np.flatnonzero(real)
        kept: pyvista.DataSet = bare if real.all() else merged([bare]).extract_cells(cells)
        return kept

    def _flags(self, at: Association) -> NDArray[np.uint8]:
        parts = []
        for piece in self.pieces:
            flags, held = np.zeros(size(piece.data, at), np.uint8), attributes(piece.data, at)
            for name in filter(held.__contains__, GHOST_ARRAYS):
                flags |= np.asarray(held[name] if name == GHOST_TYPE else held[name] != 0).astype(np.uint8)
            parts.append(flags)
        return np.concatenate(parts)


class GridMesh(Mesh):
    """A structured block whose rows have its last axis fastest, as a sample's. VTK has the first fastest."""

    @property
    def as_grid(self) -> Self:
        return self

    def grid_shape(self, at: Association, axes: int) -> tuple[int, ...]:
        """Its sizes as a grid with that number of `axes`. Axes of size 1 drop out, the last first."""
        sizes = list(self._sizes(at))
        if (spread := sum(size > 1 for size in sizes)) > axes or axes > len(sizes):
            raise DataError(
                f"{self.path}: its {at}s are a grid of {' by '.join(map(str, sizes))}, which does not lie "
                f'on {axes} of its axes. Name {spread} under "grid.axes", as in "x y z".'
            )
        while len(sizes) > axes:
            del sizes[max(place for place, size in enumerate(sizes) if size == 1)]
        return tuple(sizes)

    def array(self, name: str, at: Association) -> NDArray[Any]:
        return _transposed(super().array(name, at), self._sizes(at)[::-1])

    def of_rows(self, values: Floats, at: Association) -> Floats:
        return _transposed(super().of_rows(values, at), self._sizes(at)[::-1])

    def on_whole(self, values: NDArray[np.float32], at: Association) -> NDArray[np.float32]:
        return super().on_whole(_transposed(values, self._sizes(at)), at)

    def _sizes(self, at: Association) -> tuple[int, ...]:
        """The rows along VTK's i, j and k, without the layers of ghosts."""
        sizes = tuple(count if at == "point" else max(count - 1, 1) for count in self.whole.dimensions)
        if self._real is None:
            return sizes
        places = np.nonzero(self._real[at].reshape(sizes, order="F"))
        sizes = tuple(int(np.ptp(each)) + 1 for each in places)
        if math.prod(sizes) != len(places[0]):
            raise DataError(
                f"{self.path}: has blanked or ghost {at}s within its grid, which has a value at every place. "
                'Export it without them and with a mask, or remove "grid" to take its rows as points.'
            )
        return sizes


def _transposed(rows: NDArray[Any], sizes: Sequence[int]) -> NDArray[Any]:
    """Rows that fill three axes, with the order of those reversed."""
    return rows.reshape(*sizes, *rows.shape[1:]).swapaxes(0, 2).reshape(rows.shape)
