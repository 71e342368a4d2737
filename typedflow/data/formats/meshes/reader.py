"""What all mesh formats share: choosing a time and blocks, and listing arrays."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from typedflow.data.config.dataset import ASSOCIATIONS
from typedflow.data.formats.mesh import Mesh, Piece, attributes
from typedflow.data.formats.meshes.blocks import chosen_blocks
from typedflow.data.formats.protocol import Reader, StoredArray
from typedflow.data.timelines import shown_times, step_at
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted


class MeshReader(Reader):
    associations = ASSOCIATIONS
    may_crash = True

    @abstractmethod
    def _read(self) -> list[Piece]:
        """Every block at the time that is read."""

    def is_unsolved(self) -> bool:
        # Without "last", one step at time 0 is how many solvers export a steady result.
        return self.options.time == "last" and self.times() == [0]

    def blocks(self) -> list[str]:
        return self._blocks if len(self._blocks) > 1 else []

    def mesh(self, block: Sequence[str] = ()) -> Mesh:
        chosen = self._chosen(block)
        if chosen not in self._meshes:
            self._meshes[chosen] = Mesh(self.path, self._pieces_of(chosen))
        return self._meshes[chosen]

    def _pieces_of(self, chosen: tuple[str, ...]) -> list[Piece]:
        return [each for each in self.pieces if each.block in chosen]

    def _chosen(self, patterns: Sequence[str]) -> tuple[str, ...]:
        return chosen_blocks(self.path, self._blocks, patterns)

    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]:
        mesh = self.mesh(block)
        first, found = mesh.pieces[0].data, []
        for at in ASSOCIATIONS:
            for name in mesh.names(at):
                if all(name in attributes(piece.data, at) for piece in mesh.pieces):
                    values = attributes(first, at)[name]
                    if values.dtype.kind in "fiub":
                        found.append(StoredArray(name, math.prod(values.shape[1:]), mesh.rows(at), at))
        for name, values in first.field_data.items():
            # Readers keep text as single bytes.
            if values.dtype.kind in "fiu" and values.itemsize > 1:
                found.append(StoredArray(name, math.prod(values.shape[1:]), len(values)))
        return found

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        held = [piece.data.field_data for piece in (self.mesh(block).pieces if block else self.pieces)]
        found = [np.array(each[name]) for each in held if name and name in each]
        if not found:
            names = list(dict.fromkeys(name for each in held for name in each))
            raise DataError(
                f"{self.path}: has no field data {quoted(name)}, only {listed(names)}."
                f'{did_you_mean(name, names)} Correct "array".'
            )
        if not all(np.array_equal(found[0], other) for other in found[1:]):
            raise DataError(f'{self.path}: {quoted(name)} differs among {listed(self._blocks)}. Set "block".')
        return found[0]

    @cached_property
    def pieces(self) -> list[Piece]:
        if not (pieces := [piece for piece in self._read() if piece.data.n_points]):
            raise DataError(f"{self.path}: the mesh has no points. Export it again.")
        return pieces

    @cached_property
    def time(self) -> float | None:
        """The time that is read."""
        given, wanted = self.times(), self.options.time
        times = sorted(filter(math.isfinite, given))
        if len(times) < len(given) and wanted in (None, "last"):
            raise DataError(
                f"{self.path}: a step has no time, as when a run stops while it writes. "
                'Set "time" to the number of an earlier one.'
            )
        if wanted == "last" or (wanted is None and len(times) < 2):
            return times[-1] if times else None
        if not times:
            raise DataError(f'{self.path}: has no times. Remove "time".')
        if wanted is None:
            raise DataError(
                f'{self.path}: has several times. Set "time" to "last", or to one of '
                f"{shown_times(np.array(times))}."
            )
        return times[step_at(np.array(times), wanted, self.path)]

    @cached_property
    def _blocks(self) -> list[str]:
        return list(dict.fromkeys(piece.block for piece in self.pieces))

    @cached_property
    def _meshes(self) -> dict[tuple[str, ...], Mesh]:
        return {}

    @property
    def _kind(self) -> str:
        return f"a {self.path.suffix.lower() or self.path.name} file"
