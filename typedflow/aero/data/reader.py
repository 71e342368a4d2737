"""Reading the fields of one case."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from typedflow.aero.config.dataset import Association, FieldSource
from typedflow.aero.data.faults import naming
from typedflow.aero.data.formats import reader_for
from typedflow.aero.data.formats.protocol import Mesh, Reader
from typedflow.aero.data.layout import Layout, SourceMesh
from typedflow.aero.data.tensors import as_field, check_finite, check_rows
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

if TYPE_CHECKING:
    from typedflow.aero.data.geometry.cells import Floats
    from typedflow.aero.data.geometry.surfaces import Surface


class CaseReader:
    """Opens each mesh of a case once, with only the arrays that `keys` need."""

    def __init__(self, layout: Layout, case: str, keys: Sequence[str] = ()) -> None:
        self._layout = layout
        self._case = case
        self._keys = keys
        self._files: dict[Path, Reader] = {}
        self._surfaces: dict[Path, Surface] = {}
        self._distances: dict[tuple[Path, str], tuple[Floats, Floats]] = {}

    def read(self, finite: bool = False) -> dict[str, Tensor]:
        """The fields. Asking for `finite` values costs a pass over every row."""
        tensors = {}
        for key in self._keys:
            with naming(self._case, key):
                tensors[key] = self._field(key)
                if finite:
                    check_finite(tensors[key])
        check_rows(self._case, tensors, self._layout.fields)
        return tensors

    def source_mesh(self, domain: str) -> SourceMesh | None:
        """The mesh whose points or cells are a domain's rows, if there is one."""
        position_key = self._layout.specs.position_key(domain)
        sources = self._layout.sources_on(domain)
        for key in sorted(sources, key=lambda key: key != position_key):
            with naming(self._case, key):
                path = None if sources[key].derive else self._layout.find(self._case, key)
                if path and self._open(path).associations:
                    file = self._layout.relative(self._case, path)
                    return SourceMesh(file=file, at=self._association(domain))
        return None

    def _field(self, key: str) -> Tensor:
        field, path = self._layout.fields[key], self._layout.file(self._case, key)
        source, file = self._layout.sources.get(key), self._open(path)
        if source is None or (mesh := file.mesh()) is None:
            if source and source.derive:
                raise DataError(f'{path}: is no mesh. "derive" needs the file of the surface mesh.')
            return as_field(file.array(source.array if source else None), field, path)
        if field.domain is None:
            return as_field(
                file.array(source.array or key), field, f"{quoted(source.array or key)} of {path}"
            )
        if source.derive:
            values = self._derived(source, mesh, field.domain)
        elif source.array and mesh.associations(source.array):
            values = mesh.array(source.array, self._association(field.domain))
        elif field.role == "position" and not source.array:
            values = mesh.positions(self._association(field.domain))
        else:
            raise mesh.no_array(source.array)
        # VTK gives a plane's points and vectors a third component.
        if field.width == self._layout.specs.position_dim == 2 and values.shape[1:] == (3,):
            flat = values[0, 2] if field.role == "position" else 0
            values = values[:, :2] if (values[:, 2] == flat).all() else values
        return as_field(values, field, f"{quoted(source.array)} of {path}" if source.array else path)

    def _open(self, path: Path) -> Reader:
        if path not in self._files:
            sources = self._layout.sources
            arrays = {name for key in self._keys if key in sources and (name := sources[key].array)}
            self._files[path] = reader_for(path)(path, arrays)
        return self._files[path]

    def _derived(self, source: FieldSource, mesh: Mesh, domain: str) -> Floats:
        from typedflow.aero.data.geometry.surfaces import Surface

        if mesh.path not in self._surfaces:
            self._surfaces[mesh.path] = Surface(mesh.data)
        surface = self._surfaces[mesh.path]
        position_key = self._layout.specs.position_key(domain)
        position_file = self._layout.file(self._case, position_key)
        if position_file == mesh.path or (source.at and source.derive == "area"):
            at = self._association(domain)
            if source.derive == "sdf":
                return np.zeros((len(mesh.positions(at)), 1))
            return surface.normals(at) if source.derive == "normals" else surface.areas(at)
        if source.derive == "area":
            raise DataError(
                f"{mesh.path}: areas belong to this mesh's rows, but {quoted(position_key)} is read from "
                f'{position_file.name}. Name that file, or add "at" if the two have the same rows.'
            )
        if (mesh.path, domain) not in self._distances:
            positions = self._field(position_key)
            check_finite(positions)
            if positions.shape[1] > 3:
                raise DataError(
                    '"derive" needs positions of at most 3 dimensions. Store this field in a file.'
                )
            self._distances[mesh.path, domain] = surface.distances(positions.double().numpy())
        distances, directions = self._distances[mesh.path, domain]
        return distances if source.derive == "sdf" else directions

    def _association(self, domain: str) -> Association:
        """Whether a domain's rows are points or cells. It must not depend on which keys are read."""
        layout = self._layout
        if declared := layout.declared_association(domain):
            return declared
        arrays = {
            key: source.array
            for key, source in layout.sources_on(domain).items()
            if source.array and reader_for(layout.find(self._case, key) or Path(source.file)).associations
        }
        if not arrays:
            return "point"
        for reader in (self, *(CaseReader(layout, case) for case in layout.examples if case != self._case)):
            if shown := reader._shown_association(arrays):
                return shown
        # No array is to be found, which is reported best by reading one.
        if any(key in self._keys for key in arrays):
            return "point"
        raise DataError(
            f"the case has none of the arrays of {quoted(domain)}, which would show whether its rows are "
            'points or cells. Add "at: point" or "at: cell" to this key under "dataset.fields".'
        )

    def _shown_association(self, arrays: dict[str, str]) -> Association | None:
        paths = {key: path for key in arrays if (path := self._layout.find(self._case, key))}
        needed = {self._layout.find(self._case, key) for key in self._keys}
        shown = None
        for key in sorted(paths, key=lambda key: paths[key] not in needed):
            if shown and paths[key] not in needed:
                break
            mesh = self._open(paths[key]).mesh()
            found = mesh.associations(arrays[key]) if mesh else []
            if len(found) > 1:
                raise DataError(
                    f"{paths[key]}: {quoted(arrays[key])} is both point data and cell data. "
                    f'Add "at: point" or "at: cell" to {quoted(key)} under "dataset.fields".'
                )
            shown = shown or next(iter(found), None)
        return shown
