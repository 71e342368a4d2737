"""A polyMesh folder: points, faces, the cells on their two sides, and patches."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.meshes.openfoam.dictionaries import Dictionary, FoamFile, word, words
from typedflow.data.formats.meshes.openfoam.streams import FoamStream, labels
from typedflow.data.geometry.cells import Floats, Indices, ratio, sums
from typedflow.data.geometry.lists import Lists


class FoamPatch(NamedTuple):
    name: str
    kind: str
    faces: range
    entries: Dictionary

    @property
    def groups(self) -> list[str]:
        # The solver puts walls, and patches such as symmetry planes, into the group of their type.
        own = {"patch": [], "mappedWall": ["wall"]}.get(self.kind, [self.kind])
        return [*words(self.entries, "inGroups"), *own]


class PolyMesh:
    """The mesh of one region, or one processor's part of it. Each file is read when it is first needed."""

    def __init__(self, opened: Callable[[str], FoamFile]) -> None:
        self._opened = opened
        self._paths: dict[str, Path] = {}

    @cached_property
    def patches(self) -> dict[str, FoamPatch]:
        file, found = self._open("boundary"), {}
        count = file.stream.count()
        file.stream.expect("(")
        for name, entries in file.dictionary(")").items():
            entries = entries if isinstance(entries, dict) else {}
            start, size = word(entries, "startFace"), word(entries, "nFaces")
            if not (start.isdecimal() and size.isdecimal()):
                raise damaged(file.path, f"the patch {name} lacks startFace or nFaces")
            name = name.strip('"')
            found[name] = FoamPatch(
                name, word(entries, "type"), range(int(start), int(start) + int(size)), entries
            )
        if count not in (None, len(found)):
            raise damaged(file.path, f"it declares {count} patches and holds {len(found)}")
        return found

    @property
    def declared_faces(self) -> int:
        """The number of faces, as the list of patches implies it."""
        return max((patch.faces.stop for patch in self.patches.values()), default=0)

    @cached_property
    def points(self) -> Floats:
        """The points, in the file's precision."""
        return self._list("points", "vector")

    @cached_property
    def faces(self) -> Lists:
        """The corners of each face, wound so that its normal points out of its owner."""
        file = self._open("faces")
        faces = _compact_faces(file.stream) if file.kind == "faceCompactList" else _faces(file.stream)
        if not len(faces) or faces.sizes.min() < 3:
            raise damaged(file.path, "it has no faces, or one with fewer than three corners")
        if faces.members.min() < 0 or faces.members.max() >= len(self.points):
            raise damaged(file.path, f"a face names a point that {self._paths['points']} lacks")
        ends = [end for each in self.patches.values() for end in (each.faces.start, each.faces.stop)]
        if [len(self.neighbour), *ends][::2] != [*ends, len(faces)][::2]:
            raise damaged(
                self._paths["boundary"],
                f"its patches do not cover the faces from {len(self.neighbour)} to {len(faces)} in turn",
            )
        return faces

    @cached_property
    def owner(self) -> Indices:
        owner = self._list("owner", "label")[:, 0]
        if len(owner) != len(self.faces):
            raise damaged(self._paths["owner"], f"it has {len(owner)} owners for {len(self.faces)} faces")
        if owner.min() < 0 or max(owner.max(), self.neighbour.max(initial=0)) >= len(owner):
            raise damaged(self._paths["owner"], "it or its neighbours name a cell that cannot exist")
        return owner

    @cached_property
    def neighbour(self) -> Indices:
        """The second cell of each internal face. These faces come first."""
        cells = self._list("neighbour", "label")[:, 0]
        # Early versions wrote -1 for each boundary face.
        internal = cells[: np.count_nonzero(cells >= 0)]
        if internal.min(initial=0) < 0:
            raise damaged(self._paths["neighbour"], "it names a cell that cannot exist")
        return internal

    @cached_property
    def cell_count(self) -> int:
        return int(max(self.owner.max(), self.neighbour.max(initial=0))) + 1

    @cached_property
    def cell_faces(self) -> Lists:
        """The faces of each cell, in rising order."""
        cells = np.concatenate([self.owner, self.neighbour])
        faces = np.concatenate(
            [np.arange(len(each), dtype=cells.dtype) for each in (self.owner, self.neighbour)]
        )
        shape = self.cell_count, len(self.owner)
        table = csr_array((np.ones(len(cells), bool), (cells, faces)), shape)
        found = Lists(table.indptr, table.indices)
        if found.sizes.min() < 3:
            raise damaged(self._paths["owner"], "a cell has too few faces to be closed")
        return found

    def face_numbers(self, patch: FoamPatch) -> Indices:
        # Reading the faces refuses a patch that lies beyond them.
        return np.arange(patch.faces.start, min(patch.faces.stop, len(self.faces)))

    def surface(self, patch: FoamPatch) -> tuple[Indices, Lists]:
        """A patch's points in the solver's order, that of their first use, and its faces in terms of them."""
        faces = self.faces[self.face_numbers(patch)]
        points, first, members = np.unique(faces.members, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return points[order], Lists(faces.offsets, np.argsort(order)[members])

    def face_geometry(self, chosen: Indices) -> tuple[Floats, Floats]:
        """The solver's centres and vector areas, which come from a fan of triangles about the mean corner."""
        faces = self.faces[chosen]
        corners, face = self.points[faces.members].astype(np.float64), faces.owners
        middles = sums(face, corners, len(faces)) / faces.sizes[:, None]
        spokes = corners - middles[face]
        following = spokes[faces.following]
        wedges = np.cross(spokes, following)
        sizes = np.linalg.norm(wedges, axis=1, keepdims=True)
        shifts = ratio(
            sums(face, sizes * (spokes + following), len(faces)), 3 * sums(face, sizes, len(faces))
        )
        return middles + shifts, sums(face, wedges, len(faces)) / 2

    def cell_centres(self, cells: Indices) -> Floats:
        """The solver's centres, which come from pyramids about the mean of the faces' centres."""
        faces = self.cell_faces[cells]
        (centres, areas), cell = self.face_geometry(faces.members), faces.owners
        middles = sums(cell, centres, len(cells)) / faces.sizes[:, None]
        reach = centres - middles[cell]
        outwards = np.where(self.owner[faces.members] == cells[cell], 1, -1)
        volumes = (outwards * (reach * areas).sum(axis=1))[:, None]
        return middles + ratio(
            sums(cell, 0.75 * reach * volumes, len(cells)), sums(cell, volumes, len(cells))
        )

    def _open(self, name: str) -> FoamFile:
        file = self._opened(name)
        self._paths[name] = file.path
        return file

    def _list(self, name: str, kind: str) -> Indices:
        file = self._open(name)
        rows = file.stream.list_of(kind).rows()
        require_room(file.path, f"its {len(rows):,} items", rows.nbytes)
        return np.require(rows, requirements=["ALIGNED", "WRITEABLE"])


def _compact_faces(stream: FoamStream) -> Lists:
    offsets, members = (stream.list_of("label").rows()[:, 0] for _ in range(2))
    require_room(stream.path, "its faces", offsets.nbytes + members.nbytes)
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != len(members):
        raise damaged(stream.path, "its two lists do not fit each other")
    return Lists(offsets.copy(), members.copy())


def _faces(stream: FoamStream) -> Lists:
    count = stream.count()
    stream.expect("(")
    if stream.is_binary and count:
        each = [stream.list_of("label").rows()[:, 0] for _ in range(count)]
        return Lists.of_sizes(np.array([len(face) for face in each]), np.concatenate(each))
    is_counted = stream.peek() != "("
    values = labels(stream.path, stream.nested_text())[:-1]
    kept = values != -1
    ends = np.flatnonzero(~kept)
    sizes = np.diff(ends, prepend=-1) - 1 - is_counted
    if is_counted:
        kept[starts := ends - sizes - 1] = False
    if count not in (None, len(ends)) or kept[-1:].any() or (is_counted and (values[starts] != sizes).any()):
        raise damaged(stream.path, "its faces or their corners are not as many as it declares")
    return Lists.of_sizes(sizes, values[kept])
