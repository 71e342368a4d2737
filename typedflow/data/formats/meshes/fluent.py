"""Fluent's case and data files in HDF5. A mesh is a list of faces, each with the cells on its two sides.

A zone has only the fields that Fluent stored for it, and a cell that was refined is left out in favour of its
parts. A data file with values for more cells than the case has, or for only a part of a zone, is refused. The
layout follows the source of VTK's reader.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyvista import CellType

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.hdf5 import member, open_hdf5, stored_values
from typedflow.data.formats.mesh import Numbering, Piece
from typedflow.data.formats.meshes.blocks import block_path
from typedflow.data.formats.meshes.building import (
    Cells,
    in_space,
    require_points,
    unstructured,
)
from typedflow.data.formats.meshes.filling import Filling
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.protocol import Floats
from typedflow.data.geometry.cells import Indices
from typedflow.data.geometry.lists import Lists, rings
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted


class FluentReader(MeshReader):
    revision = 1

    def files(self) -> list[Path]:
        return [self.path, self._results] if self._results.exists() else [self.path]

    @property
    def _results(self) -> Path:
        return self.path.with_name(self.path.name[: -len("cas.h5")] + "dat.h5")

    def _read(self) -> list[Piece]:
        with open_hdf5(self.path) as file:
            if member(file, "meshes/1") is None or member(file, "meshes/2") is not None:
                raise DataError(f"{self.path}: is no Fluent case with one mesh. Write the case again.")
            mesh = _Mesh(self.path, member(file, "meshes/1"))
            zones = list(mesh.zones())
            pieces = [
                mesh.piece(block_path(str(place), name), cells) for place, (name, cells) in enumerate(zones)
            ]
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
        """A zone's piece with the fields that it has. A solid, for one, has no velocity."""
        filling = Filling(piece.block, piece.data, self.options.wanted)
        for name, field in fields.items():
            ends = [(each, *_ends(each)) for each in _sections(field)]
            inside = [(each, cells[(first <= cells) & (cells <= last)] - first) for each, first, last in ends]
            if (held := sum(len(rows) for _, rows in inside)) == len(cells):
                filling.offer(name, "cell", partial(_chosen_rows, inside))
            elif held:
                error = DataError(
                    f"{self._results}: has {quoted(name)} for {held:,} of the {len(cells):,} cells of "
                    f"{quoted(piece.block)}. Write the case and its data together."
                )
                filling.refuse(name, "cell", error)
        return filling.piece._replace(numbering=piece.numbering)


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
        sizes, corners = (
            np.concatenate([_integers(run, name) for run in runs]) for name in ("nnodes", "nodes")
        )
        self._faces = Lists.of_sizes(sizes, corners - 1)
        require_points(path, self._faces.members, len(self._points))
        if len(sizes) != faces or sizes.sum() != len(corners):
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
        counts = np.bincount(owners, minlength=len(cells))
        if counts.min() <= self._dimension:
            raise damaged(self._path, f"cell {cells[counts.argmin()]} has {counts.min()} faces")
        # By the right hand, a face looks into its first cell, and an edge runs round it.
        wound = self._faces[faces[order]].turned(sides[order] == (0 if self._dimension == 3 else 1))
        is_used = np.bincount(wound.members, minlength=len(self._points)) > 0
        wound = Lists(wound.offsets, (is_used.cumsum() - 1)[wound.members])
        section = Cells.polyhedra(wound, counts) if self._dimension == 3 else self._polygons(wound, counts)
        numbering = Numbering(self._path, lambda: np.flatnonzero(is_used))
        return Piece(block, unstructured(self._path, self._points[is_used], [section]), numbering=numbering)

    def _polygons(self, edges: Lists, counts: Indices) -> Cells:
        if (corners := rings(edges.members.reshape(-1, 2), counts)) is None:
            raise DataError(f"{self._path}: the edges of a cell do not close. Export it as CGNS or EnSight.")
        kinds = np.select([counts == 3, counts == 4], [CellType.TRIANGLE, CellType.QUAD], CellType.POLYGON)
        return Cells(kinds, counts, corners)

    def _coordinates(self) -> Floats:
        given = np.concatenate([_rows(each) for each in _sections(member(self._group, "nodes/coords"))])
        if len(given) != (declared := _number(self._group, "nodeCount")):
            raise damaged(self._path, f"it has {len(given):,} of its {declared:,} points")
        return in_space(given.astype(np.float64))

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
    """The cell fields by name. The file's first phase is the mixture; Fluent counts the others from 1."""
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


def _chosen_rows(chosen: list[tuple[Any, Indices]]) -> NDArray[Any]:
    values = np.concatenate([_rows(section)[rows] for section, rows in chosen if len(rows)])
    return values.reshape(len(values), -1)


def _number(node: Any, name: str) -> int:
    return int(np.ravel(node.attrs[name])[0])


def _integers(group: object, name: str) -> Indices:
    dataset: Any = member(group, name)
    return stored_values(dataset).astype(np.int64)


def _names(dataset: Any) -> list[str]:
    return list(filter(None, stored_values(dataset).ravel()[0].decode(errors="replace").split(";")))
