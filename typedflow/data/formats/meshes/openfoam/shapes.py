"""OpenFOAM knows a cell by its faces, and VTK by its shape and corners."""

import numpy as np
import pyvista
from numpy.typing import NDArray
from pyvista import CellType

from typedflow.data.formats.meshes.building import assembled
from typedflow.data.formats.meshes.openfoam.polymesh import PolyMesh
from typedflow.data.geometry.cells import CHUNK, Indices, faces_of
from typedflow.data.geometry.lists import Lists

# The sizes of each shape's faces, its base first, and how many corners lie off the base.
_SHAPES = {
    CellType.HEXAHEDRON: ((4, 4, 4, 4, 4, 4), 4),
    CellType.WEDGE: ((3, 3, 4, 4, 4), 3),
    CellType.PYRAMID: ((4, 3, 3, 3, 3), 1),
    CellType.TETRA: ((3, 3, 3, 3), 1),
}


def volume_mesh(mesh: PolyMesh) -> pyvista.UnstructuredGrid:
    """The cells in the solver's order. Those of no other shape are polyhedra."""
    cell_faces = mesh.cell_faces
    face_sizes = mesh.faces.sizes.clip(max=5).astype(np.int8)[cell_faces.members]
    triangles, quads = (
        np.add.reduceat(face_sizes == n, cell_faces.offsets[:-1], dtype=np.int32) for n in (3, 4)
    )
    kinds = np.full(mesh.cell_count, CellType.POLYHEDRON, np.uint8)
    counts, shaped = np.zeros(mesh.cell_count, np.int64), []
    for kind, (sizes, _) in _SHAPES.items():
        fits = (cell_faces.sizes == len(sizes)) & (triangles == sizes.count(3)) & (quads == sizes.count(4))
        alike = np.flatnonzero(fits)
        # The places of the base's corners, in the order that faces outwards.
        base = next(face for face in faces_of(kind) if max(face) < sizes[0])
        for start in range(0, len(alike), CHUNK):
            cells = alike[start : start + CHUNK]
            corners, sound = _corners(mesh, cells, kind, base)
            if not sound.all():
                cells, corners = cells[sound], corners[:, sound]
            kinds[cells], counts[cells] = kind, len(corners)
            shaped.append((cells, corners))
    polyhedra = np.flatnonzero(kinds == CellType.POLYHEDRON)
    faces, points = _polyhedra(mesh, polyhedra)
    counts[polyhedra] = points.sizes
    whole = Lists.of_sizes(counts, np.empty(counts.sum(), np.int64))
    whole.members[whole.places(polyhedra)] = points.members
    for cells, corners in shaped:
        whole.members[whole.offsets[cells, None] + np.arange(len(corners))] = corners.T
    solids = (faces, cell_faces.sizes * (kinds == CellType.POLYHEDRON)) if len(polyhedra) else None
    return assembled(mesh.points, kinds, whole, solids)


def _corners(
    mesh: PolyMesh, cells: Indices, kind: CellType, base_places: list[int]
) -> tuple[Indices, NDArray[np.bool_]]:
    """The corners as `[corners, cells]`, and which cells truly have that shape."""
    sizes, tops = _SHAPES[kind]
    faces = mesh.cell_faces.members.take(mesh.cell_faces.offsets[cells] + np.arange(len(sizes))[:, None])
    if len(set(sizes)) > 1:
        order = np.argsort(mesh.faces.sizes[faces] != sizes[0], axis=0, kind="stable")
        faces = np.take_along_axis(faces, order, axis=0)
    layout = Lists.of_sizes(np.array(sizes), np.concatenate([np.arange(size) for size in sizes]))
    around = mesh.faces.members.take(mesh.faces.offsets.take(faces)[layout.owners] + layout.members[:, None])
    base, others = around[: sizes[0]], around[sizes[0] :]
    base = np.where(mesh.owner[faces[0]] == cells, base, base[::-1])
    # The two other faces at a corner of the base each hold one of its neighbours there, and its third one.
    beside = (around[layout.following] + around[np.argsort(layout.following)])[sizes[0] :]
    meets = others == base[:, None]
    totals = (meets * beside).sum(axis=1, dtype=around.dtype)
    third = (totals - np.roll(base, 1, axis=0) - np.roll(base, -1, axis=0)) // 2
    order = np.argsort(base_places)
    corners = np.concatenate([base[order], third[order][:tops]])
    sound = (meets.sum(axis=1, dtype=np.int8) == 2).all(axis=0)
    sound &= (corners == corners[:, None]).sum(axis=(0, 1), dtype=np.int8) == len(corners)
    sound &= ((third >= 0) & (third < len(mesh.points))).all(axis=0)
    return corners, sound if tops > 1 else sound & (third == third[0]).all(axis=0)


def _polyhedra(mesh: PolyMesh, cells: Indices) -> tuple[Lists, Lists]:
    """The faces of the cells in turn, wound outwards, and the points of each cell."""
    of_cells = mesh.cell_faces[cells]
    faces = mesh.faces[of_cells.members].turned(mesh.owner[of_cells.members] != cells[of_cells.owners])
    return faces, faces.united(of_cells.sizes)
