"""The blocks of one region, each joined from the processors' parts: its cells, patches and clouds."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pyvista

from typedflow.data.config.dataset import ASSOCIATIONS, Association
from typedflow.data.formats.mesh import Numbering, Piece, merged
from typedflow.data.formats.meshes.building import polygons
from typedflow.data.formats.meshes.filling import Filling
from typedflow.data.formats.meshes.openfoam.case import FolderAtTime
from typedflow.data.formats.meshes.openfoam.clouds import particle_positions, particle_values
from typedflow.data.formats.meshes.openfoam.conditions import Boundary
from typedflow.data.formats.meshes.openfoam.decomposition import Decomposition
from typedflow.data.formats.meshes.openfoam.dictionaries import FoamFile, word
from typedflow.data.formats.meshes.openfoam.fields import FoamField, field_class
from typedflow.data.formats.meshes.openfoam.polymesh import FoamPatch, PolyMesh
from typedflow.data.formats.meshes.openfoam.shapes import volume_mesh
from typedflow.data.formats.meshes.openfoam.streams import existing
from typedflow.data.geometry.cells import Floats, Indices
from typedflow.data.geometry.lists import Lists
from typedflow.schema.errors import DataError

_HEADER_BYTES = 1 << 14
# What OpenFOAM takes for a backup, or for the time step before. Such a file is read only if it is named.
_SPARE = re.compile(r".*(~|_0|\.(bak|BAK|old|orig|save))")
_ASSOCIATIONS: dict[str, tuple[Association, ...]] = {"vol": ("cell",), "point": ("point",), "": ASSOCIATIONS}


class RegionPart:
    """A region in a case's own folder, or in a processor's."""

    def __init__(self, state: FolderAtTime, region: str) -> None:
        assert state.results is not None
        self.mesh = PolyMesh(partial(state.mesh_file, region))
        self.folder = state.results / region
        self._case = state.case
        self._fields: dict[str, FoamField] = {}

    def open(self, name: str, limit: int = -1) -> FoamFile:
        if (path := existing(self.folder / name)) is None:
            remedy = "Copy that too."
            if self.is_unreconstructed(name):
                remedy = "The processors have it: run reconstructPar for it, or remove this time's folder."
            raise DataError(f"{self.folder / name} is missing. {remedy}")
        return FoamFile(path, self._case, limit)

    def is_unreconstructed(self, name: str) -> bool:
        """Whether the processors have a file of this time. A time is read from them only as a whole."""
        return existing(self._case / "processor0" / self.folder.relative_to(self._case) / name) is not None

    def field(self, name: str) -> FoamField:
        if name not in self._fields:
            self._fields[name] = FoamField(self.open(name))
            if self._fields[name].place == "surface":
                raise DataError(
                    f"{self._fields.pop(name).path}: lies on the faces between cells, which are no block. "
                    "Choose a field of the cells."
                )
        return self._fields[name]

    def in_cells(self, name: str) -> Floats:
        field = self.field(name)
        values = field.internal(len(self.mesh.points) if field.place == "point" else self.mesh.cell_count)
        return values if field.level is None else values + field.level

    def on_patch(self, boundary: Boundary, name: str) -> Floats:
        field = self.field(name)
        values = boundary.at_points(field) if field.place == "point" else boundary.at_faces(field)
        return values if field.level is None else values + field.level


class FoamRegion:
    def __init__(
        self,
        parts: Sequence[RegionPart],
        decomposition: Decomposition,
        wanted: Collection[str] | None,
        is_fluid: bool,
    ) -> None:
        self._parts = parts
        self._decomposition = decomposition
        self._wanted = wanted
        self._is_fluid = is_fluid

    @cached_property
    def patches(self) -> dict[str, list[tuple[RegionPart, FoamPatch]]]:
        """The patches that have faces, with their part on each processor, but not the cuts between those."""
        found: dict[str, list[tuple[RegionPart, FoamPatch]]] = {}
        is_cut = len(self._parts) > 1
        for part in self._parts:
            for patch in part.mesh.patches.values():
                # Where the two sides of a cyclic face fall to two processors, it moves to a patch of its own.
                name = (is_cut and word(patch.entries, "referPatch")) or patch.name
                if not (is_cut and patch.kind == "processor"):
                    found.setdefault(name, []).extend([(part, patch)] if patch.faces else [])
        return {name: parts for name, parts in found.items() if parts}

    @cached_property
    def blocks(self) -> dict[str, Callable[[str], Piece]]:
        """What makes each block, given its whole path."""
        return {
            "internalMesh": self._cells,
            **{f"boundary/{name}": partial(self._patch, name) for name in self.patches},
            **{cloud: partial(self._cloud, cloud) for cloud in self._clouds},
        }

    def _cells(self, block: str) -> Piece:
        self._decomposition.require_touching_cuts(part.mesh for part in self._parts)
        grids = [volume_mesh(part.mesh) for part in self._parts]
        grid = merged(grids) if len(grids) > 1 else grids[0]
        piece = self._filled(block, grid, self._fields, [part.in_cells for part in self._parts])
        return piece._replace(
            neighbours=partial(self._decomposition.neighbours, [part.mesh for part in self._parts]),
            numbering=Numbering(self, lambda: np.concatenate([*self._point_numbers.values()])),
        )

    def _patch(self, name: str, block: str) -> Piece:
        parts = self.patches[name]
        self._decomposition.require_touching_cuts(part.mesh for part, _ in parts)
        readers = [partial(part.on_patch, Boundary(part.mesh, patch)) for part, patch in parts]
        piece = self._filled(block, _surface(parts), self._fields, readers)
        numbering = Numbering(self, partial(self._numbers_on, parts))
        return piece._replace(fluid_hull=self._hull if self._is_fluid else None, numbering=numbering)

    def _numbers_on(self, parts: Sequence[tuple[RegionPart, FoamPatch]]) -> Indices:
        numbers = self._point_numbers
        return np.concatenate([numbers[part.mesh][part.mesh.surface(patch)[0]] for part, patch in parts])

    @cached_property
    def _point_numbers(self) -> dict[PolyMesh, Indices]:
        return self._decomposition.point_numbers([part.mesh for part in self._parts])

    def _hull(self) -> pyvista.PolyData:
        return _surface([each for parts in self.patches.values() for each in parts])

    def _cloud(self, cloud: str, block: str) -> Piece:
        parts = self._clouds[cloud]
        positions = [particle_positions(part.open(f"{cloud}/positions")) for part in parts]

        def values(part: RegionPart, count: int, name: str) -> Floats:
            return particle_values(part.open(f"{cloud}/{name}"), count)

        readers = [partial(values, part, len(each)) for part, each in zip(parts, positions, strict=True)]
        return self._filled(
            block, pyvista.PolyData(np.concatenate(positions)), self._listed(parts, cloud), readers
        )

    @cached_property
    def _clouds(self) -> dict[str, list[RegionPart]]:
        """The folders of the clouds that have particles, each with the parts that hold some."""
        found: dict[str, list[RegionPart]] = {}
        for part in self._parts:
            for cloud in (f"lagrangian/{each.name}" for each in part.folder.glob("lagrangian/*")):
                positions = f"{cloud}/positions"
                if existing(part.folder / positions) and part.open(positions, _HEADER_BYTES).stream.count():
                    found.setdefault(cloud, []).append(part)
        return dict(sorted(found.items()))

    @cached_property
    def _fields(self) -> dict[str, tuple[Association, ...]]:
        left = filter(self._parts[0].is_unreconstructed, sorted(self._wanted or ()))
        return {**dict.fromkeys(left, _ASSOCIATIONS["vol"]), **self._listed(self._parts, "")}

    def _listed(self, parts: Sequence[RegionPart], folder: str) -> dict[str, tuple[Association, ...]]:
        """The fields in a folder, by the names of their files, and where they lie."""
        holders = {
            path.name.removesuffix(".gz"): part
            for part in parts
            for path in (part.folder / folder).glob("*")
            if path.is_file()
        }
        found = {}
        for name, part in sorted(holders.items()):
            try:
                kind = field_class(part.open(str(Path(folder, name)), _HEADER_BYTES).kind)
            except DataError:
                kind = None
            at = _ASSOCIATIONS.get(kind[0]) if kind and bool(kind[0]) != bool(folder) else None
            if name in (self._wanted or ()):
                # Reading it tells why it is no field.
                found[name] = at or ("cell",)
            elif at and not _SPARE.fullmatch(name):
                found[name] = at
        return found

    def _filled(
        self,
        block: str,
        data: pyvista.DataSet,
        fields: dict[str, tuple[Association, ...]],
        readers: Sequence[Callable[[str], Floats]],
    ) -> Piece:
        @cache
        def joined(name: str) -> Floats:
            return np.concatenate([read(name) for read in readers])

        filling = Filling(block, data, self._wanted)
        for name, associations in fields.items():
            for at in associations:
                filling.offer(name, at, partial(joined, name))
        return filling.piece


def _surface(parts: Sequence[tuple[RegionPart, FoamPatch]]) -> pyvista.PolyData:
    points, faces, count = [], [], 0
    for part, patch in parts:
        used, own = part.mesh.surface(patch)
        points.append(part.mesh.points[used])
        faces.append(Lists(own.offsets, own.members + count))
        count += len(used)
    return polygons(parts[0][0].folder, np.concatenate(points), Lists.joined(faces))
