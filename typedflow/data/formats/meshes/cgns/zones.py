"""Where the points, cells and boundary faces of a CGNS zone lie, and how its nodes refer to them."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.meshes.building import Cells, require_points, structured, unstructured
from typedflow.data.formats.meshes.cgns.elements import Elements
from typedflow.data.formats.meshes.cgns.nodes import CgnsNode
from typedflow.data.formats.protocol import Floats
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError

_NONE = np.empty(0, np.int64)


class ZoneRegion(NamedTuple):
    """Some of a zone's points, cells or faces, in the order in which a node's arrays list them."""

    kind: Literal["point", "cell", "face"]
    numbers: Indices | None
    """None for all. Points count from 0, and the others as their kind of zone numbers them."""


class ZonePatch(NamedTuple):
    """The numbers of a condition's points and faces, and those faces as lists of the zone's points."""

    points: Indices
    faces: Indices
    cells: list[Cells]


def location_of(node: CgnsNode, default: str = "Vertex") -> str:
    if {"ElementRange", "ElementList"} & node.children.keys():
        return "FaceCenter"
    return declared.text() if (declared := node.first("GridLocation_t")) else default


def has_own_region(node: CgnsNode) -> bool:
    return _selection(node) is not None


def _selection(node: CgnsNode) -> CgnsNode | None:
    names = ("PointRange", "PointList", "ElementRange", "ElementList")
    return next((node.children[name] for name in names if name in node.children), None)


class Zone(ABC):
    def __init__(self, node: CgnsNode, dimension: int) -> None:
        self.node = node
        self.dimension = dimension
        self.sizes: list[int] = node.integers().reshape(3, -1)[0].tolist()
        """The points along each index."""

    @property
    @abstractmethod
    def cell_sizes(self) -> list[int]: ...

    @property
    @abstractmethod
    def has_faces(self) -> bool: ...

    @abstractmethod
    def grid(self, points: Floats) -> pyvista.DataSet: ...

    @abstractmethod
    def region(self, node: CgnsNode, location: str) -> ZoneRegion: ...

    @abstractmethod
    def patch(self, condition: CgnsNode) -> ZonePatch: ...

    def core(self, values: NDArray[Any], array: CgnsNode, sizes: list[int]) -> NDArray[Any]:
        """An array over all points or cells, flat and without the rind that its parent declares."""
        rind = array.parent and array.parent.first("Rind_t")
        planes = rind.integers().reshape(-1, 2).tolist() if rind else [[0, 0]] * len(sizes)
        shape = [low + size + high for size, (low, high) in zip(sizes, planes, strict=True)][::-1]
        long_axes = [size for size in shape if size != 1]
        if list(values.squeeze().shape) not in (long_axes, [math.prod(shape)]):
            raise damaged(
                array.file, f"{array} has the shape {list(values.shape)[::-1]}, and its zone {shape[::-1]}"
            )
        inner = [slice(low, low + size) for size, (low, _) in zip(sizes, planes, strict=True)]
        return values.reshape(shape)[*inner[::-1]].ravel()

    def _indices(self, selection: CgnsNode) -> Indices:
        """A selection as `[members, indices]`, from 0. A range may run backwards; its first index fastest."""
        given = selection.integers().reshape(-1, len(self.sizes)) - 1
        if selection.name.endswith("List"):
            return given
        ends = given.T.tolist()
        require_room(selection.file, str(selection), 8 * math.prod(abs(b - a) + 1 for a, b in ends))
        axes = [np.arange(a, b + 1) if a <= b else np.arange(a, b - 1, -1) for a, b in ends]
        return np.stack([each.ravel() for each in np.meshgrid(*axes[::-1], indexing="ij")[::-1]], axis=1)


class StructuredZone(Zone):
    """A face has the number of its first point, plus the count of all points for each earlier axis."""

    @property
    def cell_sizes(self) -> list[int]:
        return [max(size - 1, 1) for size in self.sizes]

    @property
    def has_faces(self) -> bool:
        return True

    def grid(self, points: Floats) -> pyvista.DataSet:
        return structured(points, [*self.sizes, 1, 1][:3])

    def region(self, node: CgnsNode, location: str) -> ZoneRegion:
        if (selection := _selection(node)) is None:
            if location in ("Vertex", "CellCenter"):
                return ZoneRegion("point" if location == "Vertex" else "cell", None)
            raise _unplaced(node, location)
        indices = self._indices(selection)
        if location == "Vertex":
            return ZoneRegion("point", self._numbers(indices, self.sizes, selection))
        if location == "CellCenter":
            return ZoneRegion("cell", self._numbers(indices, self.cell_sizes, selection))
        axis = "IJK".find(location[0]) if location[1:] == "FaceCenter" else self._facing(node, indices)
        self._numbers(indices + (np.arange(len(self.sizes)) != axis), self.sizes, selection)
        return ZoneRegion(
            "face", self._numbers(indices, self.sizes, selection) + axis * math.prod(self.sizes)
        )

    def patch(self, condition: CgnsNode) -> ZonePatch:
        kind, numbers = self.region(condition, location_of(condition))
        if numbers is None or kind == "cell":
            raise _unplaced(condition, location_of(condition))
        faces = np.unique(numbers) if kind == "face" else self._faces_among(numbers)
        axes, firsts = np.divmod(faces, math.prod(self.sizes))
        strides = np.cumprod([1, *self.sizes[:-1]])
        count = len(self.sizes)
        one, other = strides[(axes + 1) % count], strides[(axes + 2) % count]
        steps = [0 * one, one, one + other, other] if count == 3 else [0 * one, one]
        corners = firsts[:, None] + np.stack(steps, axis=1)
        cells = Cells.regular(CellType.QUAD if count == 3 else CellType.LINE, corners)
        used = np.unique(corners if kind == "face" else numbers)
        return ZonePatch(used, faces, [cells] if len(faces) else [])

    def _numbers(self, indices: Indices, sizes: list[int], selection: CgnsNode) -> Indices:
        if (indices < 0).any() or (indices >= sizes).any():
            raise damaged(selection.file, f"{selection} reaches beyond its zone of {self.sizes} points")
        return np.asarray(np.ravel_multi_index(tuple(indices.T), sizes, order="F"))

    def _facing(self, node: CgnsNode, indices: Indices) -> int:
        """The axis across faces that do not declare it: that along which they lie at an end of the zone."""
        if normal := node.children.get("InwardNormalIndex"):
            return int(np.abs(normal.integers()).argmax())
        # No cell has the last point's index, but a zone that is one cell thick has only the first.
        for end in (np.subtract(self.sizes, 1), 0):
            if len(axes := np.flatnonzero((indices == end).all(axis=0))) == 1:
                return int(axes[0])
        raise _unplaced(node, "FaceCenter")

    def _faces_among(self, points: Indices) -> Indices:
        indices, count = np.stack(np.unravel_index(points, self.sizes, order="F"), axis=1), len(self.sizes)
        strides, faces = np.cumprod([1, *self.sizes[:-1]]), [_NONE]
        for axis in range(count if count > 1 else 0):
            along, others = indices[:, axis], np.arange(count) != axis
            is_whole = (indices + others < self.sizes).all(axis=1)
            if np.ptp(along):
                is_whole &= (along == 0) | (along == self.sizes[axis] - 1)
            for steps in product((0, 1), repeat=count - 1):
                is_whole &= np.isin(points + strides[others] @ steps, points)
            faces.append(np.unique(points[is_whole]) + axis * math.prod(self.sizes))
        return np.concatenate(faces)


class UnstructuredZone(Zone):
    """Cells and faces have the numbers of their elements."""

    @property
    def cell_sizes(self) -> list[int]:
        return [len(self.cells)]

    @property
    def has_faces(self) -> bool:
        return len(self._faces) > 0

    @cached_property
    def cells(self) -> Elements:
        return self._elements[self._elements.dimensions == self.dimension]

    def grid(self, points: Floats) -> pyvista.DataSet:
        if 0 < len(self._elements) < (declared := self.node.integers().ravel()[1]):
            raise damaged(self.node.file, f"{self.node} has {len(self.cells):,} of its {declared:,} cells")
        return unstructured(self.node.file, points, self.cells.cells(self._faces, self.node.file))

    def region(self, node: CgnsNode, location: str) -> ZoneRegion:
        selection = _selection(node)
        numbers = self._indices(selection)[:, 0] if selection else None
        if location == "Vertex":
            return ZoneRegion("point", numbers)
        if numbers is None:
            return (
                ZoneRegion("cell", None)
                if location == "CellCenter"
                else ZoneRegion("face", self._faces.numbers)
            )
        # Older writers say CellCenter of boundary faces too.
        if location == "CellCenter" and np.isin(numbers + 1, self.cells.numbers).all():
            return ZoneRegion("cell", np.searchsorted(self.cells.numbers, numbers + 1))
        return ZoneRegion("face", numbers + 1)

    def patch(self, condition: CgnsNode) -> ZonePatch:
        kind, numbers = self.region(condition, location_of(condition))
        if numbers is None or kind == "cell" or not has_own_region(condition):
            raise _unplaced(condition, location_of(condition))
        file, lower = self.node.file, self._elements[self._elements.dimensions < self.dimension]
        faces = (
            lower.numbered(numbers, file, str(condition)) if kind == "face" else self._own_faces(condition)
        )
        used = np.unique(faces.points() if kind == "face" else numbers)
        require_points(file, used, self.sizes[0])
        return ZonePatch(used, faces.numbers, faces.cells(lower, file))

    @cached_property
    def _elements(self) -> Elements:
        return Elements.of_zone(self.node)

    @cached_property
    def _faces(self) -> Elements:
        return self._elements[self._elements.dimensions == self.dimension - 1]

    def _own_faces(self, condition: CgnsNode) -> Elements:
        """The faces between a condition's points, or none if one of them could be another condition's."""
        own, (possible, taken) = self._fitting(condition), self._claims
        own = own[~np.isin(own, taken)]
        is_sure = np.isin(possible, own).sum() == len(own)
        return self._faces.numbered(own if is_sure else _NONE, self.node.file, str(condition))

    @cached_property
    def _claims(self) -> tuple[Indices, Indices]:
        """The faces that fit each condition on points, and those that other conditions and cells name."""
        possible, taken = [_NONE], [_NONE]
        for condition in conditions_of(self.node):
            kind, numbers = self.region(condition, location_of(condition))
            if kind == "point":
                possible.append(self._fitting(condition))
            elif kind == "face" and numbers is not None:
                taken.append(numbers)
        sides, counts = np.unique(self.cells.sides(), return_counts=True)
        return np.concatenate(possible), np.concatenate([*taken, sides[counts > 1]])

    def _fitting(self, condition: CgnsNode) -> Indices:
        faces, listed = self._faces, self.region(condition, "Vertex").numbers
        outside = ~np.isin(faces.points(), _NONE if listed is None else listed)
        owners = np.arange(len(faces)).repeat(faces.sizes)
        return faces[np.bincount(owners[outside], minlength=len(faces)) == 0].numbers


def conditions_of(zone: CgnsNode) -> list[CgnsNode]:
    return [condition for each in zone.labelled("ZoneBC_t") for condition in each.labelled("BC_t")]


def _unplaced(node: CgnsNode, location: str) -> DataError:
    return DataError(
        f"{node.file}: {node} lies at {location}, and does not say on which faces. Export it at Vertex, or "
        "with a PointRange at IFaceCenter, JFaceCenter or KFaceCenter."
    )
