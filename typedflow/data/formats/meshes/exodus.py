"""Exodus II: a mesh of element blocks and its results, as variables of a netCDF file.

A block has the nodes that its elements use. A value that netCDF marks as unwritten is NaN. Each part of a
vector or a tensor can be read by its own name too. The tests compare the order of points and cells with VTK's
reader, for eight types of element.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyvista import CellType
from scipy.io import netcdf_file

from typedflow.data.config.dataset import Association
from typedflow.data.faults import damaged, file_head, reading
from typedflow.data.formats.cf_attributes import unpacked
from typedflow.data.formats.hdf5 import NETCDF_FILLS, member, open_hdf5, stored_values
from typedflow.data.formats.mesh import Numbering, Piece, put
from typedflow.data.formats.meshes.blocks import distinct_names
from typedflow.data.formats.meshes.building import (
    CURVED_HEXAHEDRON,
    CURVED_WEDGE,
    Cells,
    in_space,
    require_points,
    unstructured,
)
from typedflow.data.formats.meshes.filling import Filling
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.text_files import unpadded
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists
from typedflow.data.timelines import shown_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# By the first letters of a type's name, which are all that Exodus fixes, and then by its number of nodes.
_LINES = {2: CellType.LINE, 3: CellType.QUADRATIC_EDGE}
_TRIANGLES = {3: CellType.TRIANGLE, 6: CellType.QUADRATIC_TRIANGLE}
_QUADS = {4: CellType.QUAD, 8: CellType.QUADRATIC_QUAD, 9: CellType.BIQUADRATIC_QUAD}
_TYPES = {
    "sph": {1: CellType.VERTEX},
    "cir": {1: CellType.VERTEX},
    **dict.fromkeys(("bar", "bea", "tru", "edg", "rod", "str"), _LINES),
    "tri": _TRIANGLES,
    "qua": _QUADS,
    "she": {2: CellType.LINE} | _TRIANGLES | _QUADS,
    "tet": {4: CellType.TETRA, 10: CellType.QUADRATIC_TETRA},
    "pyr": {5: CellType.PYRAMID, 13: CellType.QUADRATIC_PYRAMID},
    "wed": {6: CellType.WEDGE, 15: CellType.QUADRATIC_WEDGE},
    "hex": {8: CellType.HEXAHEDRON, 20: CellType.QUADRATIC_HEXAHEDRON, 27: CellType.TRIQUADRATIC_HEXAHEDRON},
}
_ORDERS = {
    CellType.QUADRATIC_WEDGE: CURVED_WEDGE,
    CellType.QUADRATIC_HEXAHEDRON: CURVED_HEXAHEDRON,
    CellType.TRIQUADRATIC_HEXAHEDRON: [*CURVED_HEXAHEDRON, 23, 24, 25, 26, 21, 22, 20],
}
# Exodus stores only scalars, and has these endings for the parts of a symmetric tensor or a vector.
_PARTS = ("xx yy zz xy yz xz", "xx yy zz xy yz zx", "x y z", "x y")


@dataclass(frozen=True)
class _Variables:
    """The variables of a netCDF file, which is classic or HDF5."""

    path: Path
    find: Callable[[str], Any]
    read: Callable[[Any, tuple[slice, ...]], NDArray[Any]]
    attribute: Callable[[Any, str], object]

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def values(self, name: str, *rows: int) -> NDArray[Any]:
        """A variable, or what it has at some indices of its first axes."""
        if (variable := self.find(name)) is None:
            raise damaged(self.path, f"it has no variable {name}")
        values = self.read(variable, tuple(slice(row, row + 1) for row in rows))
        if 0 in values.shape[: len(rows)]:
            raise DataError(f'{self.path}: its run stopped before it wrote {name}. Set an earlier "time".')
        values = values[(0,) * len(rows)].astype(values.dtype.newbyteorder("="))
        fill = {"_FillValue": NETCDF_FILLS["f8"]} if values.dtype.kind == "f" else {}
        return unpacked(values, fill, name)

    def integers(self, name: str) -> Indices:
        return self.values(name).astype(np.int64)

    def names(self, name: str) -> list[str]:
        # Writers make room for names that they never write.
        with suppress(DataError):
            return [unpadded(row.tobytes()) for row in self.values(name)]
        return []


class ExodusReader(MeshReader):
    revision = 1

    def times(self) -> list[float]:
        return sorted(set(self._steps))

    @cached_property
    def _steps(self) -> list[float]:
        with _opened(self.path) as file:
            return file.values("time_whole").astype(np.float64).tolist() if "time_whole" in file else []

    def _read(self) -> list[Piece]:
        steps = [step for step, time in enumerate(self._steps) if time == self.time]
        if len(steps) > 1:
            raise DataError(
                f"{self.path}: has {len(steps)} steps at the time {shown_time(self._steps[steps[0]])}, as "
                "modes or a restart may have. Export the one that you mean."
            )
        with _opened(self.path) as file:
            apart = [file.values(name) for name in ("coordx", "coordy", "coordz") if name in file]
            points = np.stack(apart or list(file.values("coord")), axis=1)
            numbers = file.integers("eb_prop1").tolist()
            given = file.names("eb_names") or [""] * len(numbers)
            names = distinct_names(
                [name or f"Unnamed block ID: {n}" for name, n in zip(given, numbers, strict=True)]
            )
            pieces = []
            for place in np.argsort(numbers, kind="stable").tolist():
                if (cells := _cells(file, place + 1)) is None:
                    continue
                section, listed = cells
                require_points(self.path, listed, len(points))
                # A block's points come in the order in which its cells first name them.
                used, firsts = np.unique(listed, return_index=True)
                used = used[np.argsort(firsts)]
                own = np.zeros(len(points), np.int64)
                own[used] = np.arange(len(used))
                placed = in_space(points[used])
                data = unstructured(self.path, placed, [section._replace(members=own[section.members])])
                put(data, "cell", "ObjectId", np.full(section.number, numbers[place], np.int32))
                filling = Filling(f"Element Blocks/{names[place]}", data, self.options.wanted)
                if steps:
                    _Results(file, steps[0], place + 1, used).offer(filling, points.shape[1])
                pieces.append(filling.piece._replace(numbering=Numbering(self.path, used.copy)))
        return pieces


class _Results(NamedTuple):
    """The result variables of one block at one time step."""

    file: _Variables
    step: int
    block: int
    points: Indices

    def offer(self, filling: Filling, dimension: int) -> None:
        def joined(parts: list[Callable[[], NDArray[Any]]]) -> NDArray[Any]:
            values = np.stack([read() for read in parts], axis=1) if len(parts) > 1 else parts[0]()
            return in_space(values) if len(parts) == dimension == 2 else values

        for at, scalars in self._scalars().items():
            for name, (parts, is_listed) in _grouped(list(scalars)).items():
                filling.offer(name, at, partial(joined, [scalars[part] for part in parts]), is_listed)

    def _scalars(self) -> dict[Association | None, dict[str, Callable[[], NDArray[Any]]]]:
        """A function that reads each scalar variable, for points, for cells and for the whole model."""
        nodal, elemental, overall = (
            enumerate(self.file.names(f"name_{kind}_var")) for kind in ("nod", "elem", "glo")
        )
        stored = {name: f"vals_elem_var{number + 1}eb{self.block}" for number, name in elemental}
        return {
            "point": {name: partial(self._nodal, number) for number, name in nodal},
            "cell": {
                name: partial(self.file.values, each, self.step)
                for name, each in stored.items()
                if each in self.file
            },
            None: {name: partial(self._overall, number) for number, name in overall},
        }

    def _nodal(self, number: int) -> NDArray[Any]:
        if "vals_nod_var" in self.file:
            return self.file.values("vals_nod_var", self.step, number)[self.points]
        return self.file.values(f"vals_nod_var{number + 1}", self.step)[self.points]

    def _overall(self, number: int) -> NDArray[Any]:
        return self.file.values("vals_glo_var", self.step)[number : number + 1]


def _grouped(names: list[str]) -> dict[str, tuple[list[str], bool]]:
    """Each array's scalars, and whether it is listed. A part of a listed array is read only by its name."""
    found = {name: ([name], True) for name in names}
    by_ending = {(name[:-n], name[-n:].lower()): name for name in names for n in (1, 2) if len(name) > n}
    for endings in map(str.split, _PARTS):
        for stem in (stem for stem, ending in by_ending if ending == endings[0]):
            parts = [by_ending.get((stem, ending), "") for ending in endings]
            if not all(parts) or stem in found:
                continue
            is_symmetric = len(endings) == 6 and (stem, "yx") not in by_ending
            if is_symmetric or names[names.index(parts[0]) :][: len(parts)] == parts:
                is_listed = all(found[part][1] for part in parts)
                found |= {stem: (parts, is_listed)} | {part: ([part], False) for part in parts}
    return found


def _cells(file: _Variables, block: int) -> tuple[Cells, Indices] | None:
    """A block's cells, if it has any, and all the nodes that they name, from 0."""
    if f"facconn{block}" in file:
        numbers = range(1, len(file.integers("fa_prop1")) + 1)
        faces = Lists.joined([_lists(file, f"fbconn{number}", f"fbepecnt{number}") for number in numbers])
        of_cells = _lists(file, f"facconn{block}", f"ebepecnt{block}")
        cells = Cells.polyhedra(faces[of_cells.members], of_cells.sizes)
        return cells, cells.members
    if (variable := file.find(f"connect{block}")) is None:
        return None
    lists = _lists(file, f"connect{block}", f"ebepecnt{block}")
    sizes, members = lists.sizes, lists.members
    name = np.asarray(file.attribute(variable, "elem_type"), "S").tobytes().decode().rstrip("\0")
    if name.lower().startswith("nsi"):
        return Cells(CellType.POLYGON, sizes, members), members
    # Nodes beyond those of the richest type that VTK has are points, but shape no cell.
    fitting = {size: kind for size, kind in _TYPES.get(name[:3].lower(), {}).items() if size <= sizes[0]}
    if not fitting:
        raise DataError(
            f"{file.path}: has elements of the type {quoted(name)} with {sizes[0]} nodes, which typedflow "
            "does not read. Export the mesh without them."
        )
    nodes, kind = members.reshape(len(sizes), -1), fitting[size := max(fitting)]
    nodes[:, :size] = nodes[:, _ORDERS.get(kind, [*range(size)])]
    return Cells.regular(kind, nodes[:, :size]), members


def _lists(file: _Variables, name: str, counts: str) -> Lists:
    """Lists that are the rows of a table, or have counts beside them. Their members count from 0."""
    members = file.integers(name) - 1
    sizes = file.integers(counts) if members.ndim == 1 else np.full(len(members), members.shape[1])
    if sizes.sum() != members.size or sizes.min() < 1 or members.min() < 0:
        raise damaged(file.path, f"{name} does not fit its elements")
    return Lists.of_sizes(sizes, members.ravel())


@contextmanager
def _opened(path: Path) -> Iterator[_Variables]:
    if (head := file_head(path)).startswith(b"CDF\x05"):
        raise DataError(
            f'{path}: is in netCDF\'s CDF-5 form, which is not read. Convert it with "nccopy -k nc4".'
        )
    if not head.startswith(b"CDF"):
        with open_hdf5(path) as file:
            yield _Variables(path, partial(member, file), stored_values, lambda each, name: each.attrs[name])
        return
    with (
        reading(path, "an Exodus file"),
        path.open("rb") as stream,
        netcdf_file(stream, mmap=True) as classic,
    ):
        variables = dict(classic.variables)
        try:
            yield _Variables(path, variables.get, lambda each, part: np.array(each.data[part]), getattr)
        finally:
            # The mapping is closed only if no variable is left to hold it.
            for variable in variables.values():
                vars(variable).clear()
