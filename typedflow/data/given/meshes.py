"""A mesh that is in memory, and one with more rows on its faces."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.formats.mesh import Mesh, Piece, size
from typedflow.data.formats.meshes.blocks import leaves
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.protocol import Floats, FluidSide, Geometry, ReadOptions
from typedflow.data.geometry.face_points import FacePoints
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Reading meshes"):
    import pyvista


class MemoryReader(MeshReader):
    def __init__(self, name: Path, mesh: object) -> None:
        super().__init__(name, ReadOptions())
        # Results are put onto the mesh, which must leave the caller's as it is.
        self._copies = [Piece(block, pyvista.wrap(leaf).copy()) for block, leaf in leaves(mesh)]

    def files(self) -> list[Path]:
        return []

    def _read(self) -> list[Piece]:
        return self._copies


def copy_of(mesh: Mesh) -> Mesh:
    """The same geometry as another mesh, whose rows are no domain's."""
    return Mesh(mesh.path, mesh.pieces)


def facing(mesh: Mesh, trained: FluidSide) -> Mesh:
    """The mesh, with normals and distances that face as those of the training meshes did."""
    if trained == "undeclared" and mesh.knows_fluid:
        return Mesh(mesh.path, [piece._replace(fluid_hull=None) for piece in mesh.pieces])
    return _DuctMesh(mesh.path, mesh.pieces) if trained == "inside" and not mesh.knows_fluid else mesh


class _DuctMesh(Mesh):
    def _surface_of(self, data: pyvista.DataSet) -> Geometry:
        # Only derived fields need libigl.
        from typedflow.data.geometry.ducts import Duct

        return Duct(data)


class SampledMesh:
    """A surface's rows, followed by `count` points that lie evenly on its faces. It is its own `surface`."""

    def __init__(self, mesh: Mesh, at: Association, count: int) -> None:
        self._mesh, self._at, self._surface = mesh, at, mesh.surface
        self.path, self.points, self.dimension = mesh.path, mesh.points, mesh.dimension
        self.knows_fluid = mesh.knows_fluid
        self._added = FacePoints.on(mesh.data, count)
        self._positions = np.concatenate([mesh.positions(at), self._added.interpolated(mesh.points)])

    def extended(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values for the mesh's own rows, followed by those that they have at the further points."""
        mesh, at = self._mesh, self._at
        places = mesh.row_places(at)
        on_mesh = np.zeros((size(mesh.data, at), *values.shape[1:]))
        on_mesh[places] = values
        return np.concatenate(
            [values, on_mesh[self._added.cells] if at == "cell" else self._added.interpolated(on_mesh)]
        )

    @property
    def surface(self) -> Geometry:
        return self

    @property
    def fluid_side(self) -> FluidSide:
        return self._surface.fluid_side

    def normals(self, at: Association) -> Floats:
        own = self._mesh.of_rows(self._surface.normals(at), at)
        return np.concatenate([own, self._surface.normals("cell")[self._added.cells]])

    def areas(self, at: Association) -> Floats:
        """As on a mesh of as many even rows."""
        return np.full((self.rows(at), 1), self._surface.areas("cell").sum() / self.rows(at))

    def distances(self, positions: Floats) -> tuple[Floats, Floats]:
        return self._surface.distances(positions)

    def names(self, at: Association) -> list[str]:
        return self._mesh.names(at)

    def associations(self, name: str) -> list[Association]:
        return self._mesh.associations(name)

    def array(self, name: str, at: Association) -> NDArray[Any]:
        return self.extended(self._mesh.array(name, at))

    def rows(self, at: Association) -> int:
        return len(self._positions)

    def positions(self, at: Association) -> Floats:
        return self._positions

    def on_faces(self, count: int) -> Floats:
        return self._mesh.on_faces(count)

    def of_rows(self, values: Floats, at: Association) -> Floats:
        return values

    shares_of_rows = of_rows
