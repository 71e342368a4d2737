"""A case as blocks: the cells, the patches and the clouds of each region."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.blocks import block_path
from typedflow.data.formats.meshes.openfoam.case import FoamCase
from typedflow.data.formats.meshes.openfoam.decomposition import Decomposition
from typedflow.data.formats.meshes.openfoam.regions import FoamRegion, RegionPart
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.protocol import BlockKind
from typedflow.schema.errors import DataError

_WALLS = ("wall", "mappedWall", "mappedExtrudedWall", "nonConformalMappedWall")


class OpenFoamReader(MeshReader):
    """Only the blocks that are asked for are made."""

    revision = 1

    def times(self) -> list[float]:
        return self._case.times()

    def is_unsolved(self) -> bool:
        times = self.times()
        is_first = len(times) == 1 and times[0] in (0, self._case.start_time())
        return is_first and self.options.time in (None, "last")

    def files(self) -> list[Path]:
        return self._case.files(self.time)

    def block_kinds(self) -> dict[str, BlockKind]:
        return {
            block_path(path, f"boundary/{name}"): "wall" if parts[0][1].kind in _WALLS else "boundary"
            for path, region in self._regions.items()
            for name, parts in region.patches.items()
        }

    def _pieces_of(self, chosen: tuple[str, ...]) -> list[Piece]:
        return [self._makers[each](each) for each in chosen]

    def _read(self) -> list[Piece]:
        return list(self.mesh(["*"]).pieces)

    @cached_property
    def _blocks(self) -> list[str]:
        return list(self._makers)

    @cached_property
    def _makers(self) -> dict[str, Callable[[str], Piece]]:
        regions = self._regions.items()
        return {
            block_path(path, name): make for path, region in regions for name, make in region.blocks.items()
        }

    @cached_property
    def _regions(self) -> dict[str, FoamRegion]:
        """The regions, by the path that their blocks have in ParaView."""
        case, found = self._case, {}
        states = case.states(self.time)
        if not (names := states[0].regions()):
            raise DataError(
                f"{self.path}: {states[0].folder} has no mesh in constant/polyMesh. Copy that folder too."
            )
        for name in names:
            parts = [RegionPart(state, name) for state in states]
            decomposition = Decomposition(case, [part.mesh for part in parts])
            if states[0].folder != case.folder:
                decomposition.require_paired_cuts(self.time)
                decomposition.require_one_run(states[0], name)
                # A small region may have no cell on a processor.
                parts = [part for part in parts if part.mesh.declared_faces] or parts
            path = name or ("defaultRegion" if len(names) > 1 else "")
            found[path] = FoamRegion(
                parts, decomposition, self.options.wanted, is_fluid=not case.is_solid(name)
            )
        return found

    @cached_property
    def _case(self) -> FoamCase:
        return FoamCase(self.path, self.options.in_trajectory)
