"""Whether the processors' folders make up one mesh. An earlier run may have left some of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial

import numpy as np

from typedflow.data.formats.meshes.openfoam.case import FoamCase, FolderAtTime
from typedflow.data.formats.meshes.openfoam.dictionaries import word
from typedflow.data.formats.meshes.openfoam.polymesh import FoamPatch, PolyMesh
from typedflow.data.geometry.cells import Floats, Indices
from typedflow.data.geometry.lists import Lists
from typedflow.data.geometry.welding import components
from typedflow.schema.errors import DataError


class Decomposition:
    """One region's `meshes`, in the order of their processors."""

    def __init__(self, case: FoamCase, meshes: Sequence[PolyMesh]) -> None:
        self._case = case
        self._numbers = {mesh: number for number, mesh in enumerate(meshes)}
        # A body may have dozens of patches on the same processors.
        self._places = cache(_places_of_cuts)

    def require_paired_cuts(self, time: float | None) -> None:
        """Refuse cuts whose two sides differ in their number of faces. Only the lists of patches are read."""
        faces = Counter[tuple[int, int]]()
        for mesh, own in self._numbers.items():
            for other, patch in _cuts(mesh):
                faces[own, other] += len(patch.faces)
        for other in sorted({other for _, other in faces if other >= len(self._numbers)}):
            self._case.require_processor(other, time)
        for own, other in faces:
            if faces[own, other] != faces[other, own]:
                raise self._unjoined(own, other)

    def require_touching_cuts(self, meshes: Iterable[PolyMesh]) -> None:
        """Refuse cuts of these meshes whose sides lie apart, though they may have as many faces."""
        places = {self._numbers[mesh]: self._places(mesh) for mesh in meshes}
        for own, cuts in places.items():
            for other in filter(places.__contains__, cuts):
                # Text has six digits by default.
                slack = 1e-3 * np.ptp(cuts[other], axis=0).max() + 1e-5 * np.abs(cuts[other]).max()
                if not np.abs(cuts[other] - places[other].get(own, np.inf)).max() <= slack:
                    raise self._unjoined(own, other)

    def neighbours(self, meshes: Sequence[PolyMesh]) -> Indices:
        """The two cells of each inner face and of each face of a cut, counted through all the meshes."""
        pairs, start = [], 0
        sides: dict[tuple[int, int], Indices] = {}
        for mesh in meshes:
            owner = mesh.owner.astype(np.int64) + start
            pairs.append(np.stack([owner[: len(mesh.neighbour)], mesh.neighbour.astype(np.int64) + start]))
            for other, patch in _cuts(mesh):
                if patch.kind == "processor":
                    sides[self._numbers[mesh], other] = owner[mesh.face_numbers(patch)]
            start += mesh.cell_count
        # Both processors list the faces of a cut in one order.
        pairs += [
            np.stack([cells, sides[other, own]])
            for (own, other), cells in sides.items()
            if (other, own) in sides
        ]
        return np.concatenate(pairs, axis=1)

    def point_numbers(self, meshes: Sequence[PolyMesh]) -> dict[PolyMesh, Indices]:
        """For the points of each mesh, numbers that are the same on both sides of a cut."""
        starts = np.cumsum([0, *(len(mesh.points) for mesh in meshes)])
        sides: dict[tuple[int, int], Indices] = {}
        for mesh, start in zip(meshes, starts, strict=False):
            for other, patch in _cuts(mesh):
                if patch.kind == "processor" and patch.faces:
                    faces, own = mesh.faces[mesh.face_numbers(patch)], self._numbers[mesh]
                    # Both list a face from the same corner, and in opposite directions.
                    corners = np.arange(len(faces.members))
                    if own > other:
                        corners = (
                            Lists(faces.offsets, faces.following).turned(np.ones(len(faces), bool)).members
                        )
                    sides[own, other] = faces.members[corners].astype(np.int64) + start
        links = [np.empty((2, 0), np.int64)]
        for (own, other), corners in sides.items():
            if len(corners) != len(sides.get((other, own), ())):
                raise self._unjoined(own, other)
            links.append(np.stack([corners, sides[other, own]]))
        numbers = components(np.concatenate(links, axis=1), starts[-1])
        return dict(zip(meshes, np.split(numbers, starts[1:-1]), strict=True))

    def require_one_run(self, first: FolderAtTime, region: str) -> None:
        """Results in the case's own folder must be on the mesh that the processors have, if that is fixed."""
        own, meshes = self._case.latest_own_results(), self._numbers
        if own is None or not (own.has_fixed_mesh(region) and first.has_fixed_mesh(region)):
            return
        cut = sum(
            len(patch.faces) for mesh in meshes for _, patch in _cuts(mesh) if patch.kind == "processor"
        )
        whole = PolyMesh(partial(own.mesh_file, region)).declared_faces
        if whole != (joined := sum(mesh.declared_faces for mesh in meshes) - cut // 2):
            raise DataError(
                f"{self._case.path}: {own.results} is on a mesh of {whole:,} faces, and the processors' on "
                f"one of {joined:,}, so they are of two runs. Remove the earlier run's folders."
            )

    def _unjoined(self, own: int, other: int) -> DataError:
        return DataError(
            f"{self._case.path}: processor{own} does not fit processor{other}, so they are of two "
            "decompositions. Remove the folders that an earlier one has left, or copy the case again."
        )


def _cuts(mesh: PolyMesh) -> list[tuple[int, FoamPatch]]:
    """The patches that border on other processors, each after the number of that processor."""
    named = ((word(patch.entries, "neighbProcNo"), patch) for patch in mesh.patches.values())
    return [(int(other), patch) for other, patch in named if other.isdecimal()]


def _places_of_cuts(mesh: PolyMesh) -> dict[int, Floats]:
    """The least, the mean and the greatest corner of each cut, by the processor beyond it."""
    places = {}
    for other, patch in _cuts(mesh):
        if patch.kind == "processor" and patch.faces:
            corners = mesh.points[mesh.faces[mesh.face_numbers(patch)].members].astype(np.float64)
            places[other] = np.stack([corners.min(axis=0), corners.mean(axis=0), corners.max(axis=0)])
    return places
