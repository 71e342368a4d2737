"""Fluent's case and data files in HDF5. A mesh is a list of faces, each with the cells on its two sides."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyvista import CellType

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.hdf5 import member, open_hdf5, stored_values
from typedflow.data.formats.mesh import Piece, put
from typedflow.data.formats.meshes.blocks import below
from typedflow.data.formats.meshes.grids import Cells, require_points, turned_spans, unstructured
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.protocol import Floats
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted


class FluentReader(MeshReader):
    revision = 1

    def files(self) -> list[Path]:
        return [self.path, self._results] if self._results.exists() else [self.path]

    def times(self) -> list[float]:
        return []

    @property
    def _results(self) -> Path:
        return self.path.with_name(self.path.name[: -len("cas.h5")] + "dat.h5")

    def _read(self) -> list[Piece]:
        with open_hdf5(self.path) as file:
            if member(file, "meshes/1") is None or member(file, "meshes/2") is not None:
                raise DataError(f"{self.path}: is no Fluent case with one mesh. Write the case again.")
            mesh = _Mesh(self.path, member(file, "meshes/1"))
            zones = list(mesh.zones())
            pieces = [mesh.piece(below(str(place), name), cells) for place, (name, cells) in enumerate(zones)]
        if not self._results.exists():
            return pieces
        with open_hdf5(self._results) as file:
            fields = dict(_fields(file))
            for name, field in fields.items():
                if any(_ends(section)[1] > mesh.cells for section in _sections(field)):
                    raise DataError(
                        f"{self._results}: has {quoted(name)} for more than the {mesh.cells:,} cells of "
                        f"{self.path.name}. Write the case and its data together."
                    )
            return [self._filled(each, cells, fields) for each, (_, cells) in zip(pieces, zones, strict=True)]

    def _filled(self, piece: Piece, cells: Indices, fields: dict[str, Any]) -> Piece:
        """With the fields that its zone has: a solid has no velocity."""
        unread, refused = [], {}
        for name, field in fields.items():
            ends = [(each, *_ends(each)) for each in _sections(field)]
            inside = [(each, cells[(first <= cells) & (cells <= last)] - first) for each, first, last in ends]
            if not (held := sum(len(rows) for _, rows in inside)):
                continue
            if held != len(cells):
                refused[name] = DataError(
                    f"{self._results}: has {quoted(name)} for {held:,} of the {len(cells):,} cells of "
                    f"{quoted(piece.block)}. Write the case and its data together."
                )
            if name in refused or (self.options.wanted is not None and name not in self.options.wanted):
                unread.append(name)
            else:
                values = np.concatenate([_rows(each)[rows] for each, rows in inside if len(rows)])
                put(piece.data, "cell", name, values.reshape(len(cells), -1) if values.ndim > 1 else values)
        return piece._replace(unread={"cell": unread}, refused=refused)


class _Mesh:
    """Points, faces and cells are numbered from 1, and the cell 0 is the outside."""

    def __init__(self, path: Path, group: Any) -> None:
        self._path, self._group = path, group
        self._dimension, self.cells, faces = (
            _number(group, name) for name in ("dimension", "cellCount", "faceCount")
        )
        require_room(path, "its mesh", 16 * (faces + self.cells))
        self._points = self._coordinates()
        runs = _sections(member(group, "faces/nodes"))
        self._sizes = np.concatenate([_integers(run, "nnodes") for run in runs])
        self._starts = self._sizes.cumsum() - self._sizes
        self._corners = np.concatenate([_integers(run, "nodes") for run in runs]) - 1
        require_points(path, self._corners, len(self._points))
        if len(self._sizes) != faces or self._sizes.sum() != len(self._corners):
            raise damaged(path, f"its lists of points do not fit its {faces:,} faces")
        self._sides = np.zeros((2, faces), np.int64)
        for side, name in zip(self._sides, ("c0", "c1"), strict=True):
            for section in _sections(member(group, f"faces/{name}")):
                side[_ends(section)[0] - 1 : _ends(section)[1]] = _rows(section)
        whole = self._sides.copy()
        # A cell beside refined or non-conformal ones is named by its face, and again by that face's parts.
        for parts, parents in self._divided_faces():
            for side in self._sides:
                side[parts[(side[parts] == whole[:, parents]).any(axis=0)]] = 0

    def zones(self) -> Iterator[tuple[str, Indices]]:
        """The names and cells of the cell zones. A cell that was refined has no values, and is left out."""
        topology = member(self._group, "cells/zoneTopology")
        firsts, lasts = _integers(topology, "minId"), _integers(topology, "maxId")
        names, is_used = _names(member(topology, "name")), np.ones(self.cells + 1, bool)
        for run in _sections(member(self._group, "cells/tree")):
            is_used[_ends(run)[0] : _ends(run)[1] + 1] = _integers(run, "nkids") == 0
        if lasts.max() > self.cells:
            raise damaged(self._path, f"its zones have more than its {self.cells:,} cells")
        for zone in np.argsort(firsts):
            if len(cells := np.flatnonzero(is_used[firsts[zone] : lasts[zone] + 1]) + firsts[zone]):
                yield names[zone] if len(names) == len(firsts) else "", cells

    def piece(self, block: str, cells: Indices) -> Piece:
        sides, faces = np.nonzero(np.isin(self._sides, cells))
        order = np.argsort(owners := np.searchsorted(cells, self._sides[sides, faces]), kind="stable")
        sides, faces, owners = sides[order], faces[order], owners[order]
        counts, sizes, starts = (
            np.bincount(owners, minlength=len(cells)),
            self._sizes[faces],
            self._starts[faces],
        )
        if counts.min() <= self._dimension:
            raise damaged(self._path, f"cell {cells[counts.argmin()]} has {counts.min()} faces")
        # By the right hand, a face looks into its first cell, and an edge runs round it.
        corners = self._corners[turned_spans(starts, sizes, sides == (0 if self._dimension == 3 else 1))]
        is_used = np.bincount(corners, minlength=len(self._points)) > 0
        corners = (is_used.cumsum() - 1)[corners]
        if self._dimension == 3:
            section = Cells(CellType.POLYHEDRON, sizes, corners, counts)
        else:
            kinds: Any = np.select(
                [counts == 3, counts == 4], [CellType.TRIANGLE, CellType.QUAD], CellType.POLYGON
            )
            section = Cells(kinds, counts, self._rings(owners, counts, *corners.reshape(-1, 2).T))
        return Piece(block, unstructured(self._path, self._points[is_used], [section]))

    def _rings(self, owners: Indices, counts: Indices, tails: Indices, heads: Indices) -> Indices:
        """The points of each polygon in turn, from its edges."""
        leaving, arriving = (owners * len(self._points) + ends for ends in (tails, heads))
        order = np.argsort(leaving)
        if (leaving[order] != np.sort(arriving)).any():
            raise DataError(f"{self._path}: the edges of a cell do not close. Export it as CGNS or EnSight.")
        following = order[np.searchsorted(leaving[order], arriving)]
        edges, firsts = np.empty_like(tails), counts.cumsum() - counts
        edges[firsts] = firsts
        for step in range(1, counts.max()):
            places = firsts[counts > step] + step
            edges[places] = following[edges[places - 1]]
        return np.asarray(tails[edges])

    def _coordinates(self) -> Floats:
        given = np.concatenate([_rows(each) for each in _sections(member(self._group, "nodes/coords"))])
        if len(given) != (declared := _number(self._group, "nodeCount")):
            raise damaged(self._path, f"it has {len(given):,} of its {declared:,} points")
        return np.pad(given.astype(np.float64), [(0, 0), (0, 3 - given.shape[1])])

    def _divided_faces(self) -> Iterator[tuple[Indices, Indices]]:
        """Faces that are part of another, and that other, from 0."""
        for run in _sections(member(self._group, "faces/tree")):
            children = _integers(run, "nkids")
            yield _integers(run, "kids") - 1, (np.arange(len(children)) + _ends(run)[0] - 1).repeat(children)
        if (interfaces := member(self._group, "faces/interface")) is not None:
            table = _integers(interfaces, "nciTopology").reshape(_number(interfaces, "nZones"), -1)
            for zone, first, last in table[:, :3]:
                for side in ("pf0", "pf1"):
                    yield np.arange(first - 1, last), _integers(interfaces, f"{zone}/{side}") - 1


def _fields(results: object) -> Iterator[tuple[str, Any]]:
    """The first phase is the mixture, and Fluent counts the others from 1."""
    for phase in count():
        if (cells := member(results, f"results/1/phase-{phase + 1}/cells")) is None:
            return
        for name in _names(member(cells, "fields")):
            yield f"phase_{phase}-" * bool(phase) + name, member(cells, name)


def _sections(group: Any) -> list[Any]:
    """The parts of a long list, each of which states its first and last number."""
    return sorted((member(group, name) for name in (() if group is None else group)), key=_ends)


def _ends(section: Any) -> tuple[int, int]:
    return _number(section, "minId"), _number(section, "maxId")


def _rows(section: Any) -> NDArray[Any]:
    (first, last), values = _ends(section), stored_values(section)
    if len(values) != last - first + 1:
        where = Path(section.file.filename)
        raise damaged(where, f"{section.name} has {len(values):,} rows for the numbers {first} to {last}")
    return values


def _number(node: Any, name: str) -> int:
    return int(np.ravel(node.attrs[name])[0])


def _integers(group: object, name: str) -> Indices:
    dataset: Any = member(group, name)
    return stored_values(dataset).astype(np.int64)


def _names(dataset: Any) -> list[str]:
    return list(filter(None, stored_values(dataset).ravel()[0].decode(errors="replace").split(";")))
