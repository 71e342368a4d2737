"""Whether the processors' folders make up one mesh. An earlier run may have left some of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from typedflow.data.formats.meshes.openfoam.case import Case, State
from typedflow.data.formats.meshes.openfoam.dictionaries import word
from typedflow.data.formats.meshes.openfoam.polymesh import Patch, PolyMesh
from typedflow.data.geometry.cells import Floats
from typedflow.schema.errors import DataError


def require_paired_cuts(case: Case, time: float | None, meshes: Sequence[PolyMesh]) -> None:
    """By the lists of patches alone, which are short."""
    faces = Counter[tuple[int, int]]()
    for own, mesh in enumerate(meshes):
        for other, patch in _cuts(mesh):
            faces[own, other] += len(patch.faces)
    for other in sorted({other for _, other in faces if other >= len(meshes)}):
        case.require_processor(other, time)
    for own, other in faces:
        if faces[own, other] != faces[other, own]:
            raise _unjoined(case, own, other)


def require_touching_cuts(case: Case, meshes: Mapping[int, PolyMesh]) -> None:
    """Among the processors that are read anyway. Slabs of another decomposition have as many faces."""
    places = {
        (own, other): _place(mesh, patch)
        for own, mesh in meshes.items()
        for other, patch in _cuts(mesh)
        if other in meshes and patch.kind == "processor" and patch.faces
    }
    for (own, other), place in places.items():
        # Text has six digits by default.
        slack = 1e-3 * np.ptp(place, axis=0).max() + 1e-5 * np.abs(place).max()
        if not np.abs(place - places.get((other, own), np.inf)).max() <= slack:
            raise _unjoined(case, own, other)


def require_one_run(case: Case, first: State, region: str, meshes: Sequence[PolyMesh]) -> None:
    """Results in the case's own folder must be on the mesh that the processors have, if that is fixed."""
    own = case.latest_own_results()
    if own is None or not (own.has_fixed_mesh(region) and first.has_fixed_mesh(region)):
        return
    cut = sum(len(patch.faces) for mesh in meshes for _, patch in _cuts(mesh) if patch.kind == "processor")
    whole, joined = _faces(PolyMesh(partial(own.mesh_file, region))), sum(map(_faces, meshes)) - cut // 2
    if whole != joined:
        raise DataError(
            f"{case.path}: {own.results} is on a mesh of {whole:,} faces, and the processors' on one of "
            f"{joined:,}, so they are of two runs. Remove the earlier run's folders."
        )


def _cuts(mesh: PolyMesh) -> list[tuple[int, Patch]]:
    """Each with the number of the processor beyond it."""
    named = ((word(patch.entries, "neighbProcNo"), patch) for patch in mesh.patches.values())
    return [(int(other), patch) for other, patch in named if other.isdecimal()]


def _faces(mesh: PolyMesh) -> int:
    return max((patch.faces.stop for patch in mesh.patches.values()), default=0)


def _place(mesh: PolyMesh, patch: Patch) -> Floats:
    corners = mesh.points[mesh.faces[mesh.face_numbers(patch)].members].astype(np.float64)
    return np.stack([corners.min(axis=0), corners.mean(axis=0), corners.max(axis=0)])


def _unjoined(case: Case, own: int, other: int) -> DataError:
    return DataError(
        f"{case.path}: processor{own} does not fit processor{other}, so they are of two decompositions. "
        "Remove the folders that an earlier one has left, or copy the case again."
    )
