"""Where the values of a case come from: its files, its meshes and their readers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats, FluidSide
from typedflow.data.key_values import KeyValues
from typedflow.data.open_files import OpenFiles
from typedflow.data.store.record import SourceMesh


class Provenance:
    def __init__(self, files: OpenFiles, values: KeyValues) -> None:
        self._files, self._values = files, values
        self._layout, self._case, self._keys = files.layout, files.case, files.keys

    def require_solved(self, key: str) -> None:
        self._values.require_solved(key)

    def lacks(self, key: str) -> bool:
        """Whether a key that cannot be read is absent, as before a run. Its file may be at fault instead."""
        source = self._layout.source(key)
        if source.table or self._layout.find(self._case, key) is None:
            return True
        file = self._files.reader(key)
        names = self._files.array_names(key) or [key] * bool(file.associations)
        return file.is_unsolved() or not {each.name for each in file.arrays(source.block)}.issuperset(names)

    def last_times(self) -> dict[str, float]:
        """By key, the time that "last" has stood for."""
        keys = [key for key in self._keys if self._layout.source(key).time == "last"]
        return {key: max(times) for key in keys if (times := self._files.reader(key).times())}

    def on_faces(self, count: int) -> dict[str, Floats]:
        """By the key of a surface's positions in space, points that lie evenly on it in its file."""
        keys = [key for key in self._keys if self._layout.fields[key].role == "position"]
        meshes = {key: self._files.mesh(key) for key in keys if self._values.are_mesh_points(key)}
        return {
            key: mesh.on_faces(count)
            for key, mesh in meshes.items()
            if mesh and mesh.dimension == 2 and self._layout.fields[key].width == 3
            if not self._layout.source(key).columns and np.isfinite(mesh.points).all()
        }

    def files(self, key: str, steps: Sequence[int] = ()) -> list[Path]:
        """Every file that a key's values are made of, the one that its source names first.

        Of a trajectory, by default at all steps; or at some `steps`, the first of which is 0. Of a series,
        the file of each step comes first, in order, and then the pieces that those name.
        """
        source, domain = self._layout.source(key), self._layout.fields[key].domain
        found = [self._layout.file(self._case, key)] if source.table else self._files.reader(key).files()
        if source.opens_each_step and self._layout.varies(key):
            by_step, opened = [], self._files.step
            for step in steps or range(len(self._files.times())):
                self._files.go_to(step)
                by_step.append(self._files.reader(key).files())
            self._files.go_to(opened)
            found = [*(own for own, *_ in by_step), *(piece for _, *pieces in by_step for piece in pieces)]
        if source.derive and domain is not None:
            found = [*found, *self.files(self._layout.specs.position_key(domain), steps)]
        return list(dict.fromkeys(found))

    def revision(self, key: str) -> dict[str, int]:
        """The setting that tells a key's values from those that an earlier reader gave, if one is needed."""
        source, domain = self._layout.source(key), self._layout.fields[key].domain
        keys = [key, *([self._layout.specs.position_key(domain)] if source.derive and domain else [])]
        revision = 0 if source.table else max(self._files.reader(each).revision for each in keys)
        return {"revision": revision} if revision else {}

    def arrangement(self, key: str) -> dict[str, bool]:
        """The setting that tells a structured mesh's rows in a grid's order from those in its file's."""
        domain = self._layout.fields[key].domain
        return (
            {"as_grid": True}
            if domain and self._values.grids.is_reordered(self._layout.specs.position_key(domain))
            else {}
        )

    def fluid_side(self, key: str) -> FluidSide:
        """Of the mesh that a key is derived from, or was when a store was converted."""
        store, derive = self._layout.store, self._layout.source(key).derive
        if store and not derive and (stored := store.case(self._case).record.fields.get(key)):
            return stored.fluid_side
        with naming(self._case, key):
            mesh = self._files.mesh(key) if derive in ("normals", "sdf") else None
            return mesh.surface.fluid_side if mesh and mesh.knows_fluid else "undeclared"

    def source_meshes(self) -> dict[str, SourceMesh]:
        """By domain, for those whose positions are read."""
        specs = self._layout.specs
        domains = [domain for domain in specs.domains if specs.position_key(domain) in self._keys]
        return {domain: mesh for domain in domains if (mesh := self.source_mesh(domain))}

    def source_mesh(self, domain: str) -> SourceMesh | None:
        """The mesh whose points or cells are a domain's rows, if there is one."""
        layout, position_key = self._layout, self._layout.specs.position_key(domain)
        for key in dict.fromkeys([position_key, *layout.sources_on(domain)]):
            source = layout.source(key)
            with naming(self._case, key):
                path = None if source.derive else layout.find(self._case, key)
                if path and self._files.reader(key).associations:
                    reader, at = self._files.reader(key), self._values.association(domain)
                    file = layout.relative(self._case, reader.path if source.is_series else path)
                    return SourceMesh(
                        file=file,
                        at=at,
                        block=source.block,
                        time=reader.options.time,
                        in_trajectory=reader.options.in_trajectory,
                        as_grid=self._values.grids.is_reordered(key),
                    )
        return None
