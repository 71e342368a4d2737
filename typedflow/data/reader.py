"""Reading the fields of one case."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.associations import association, warn_of_odd_cases
from typedflow.data.case_tables import table_values
from typedflow.data.config.dataset import Association
from typedflow.data.config.rescaling import Rescaling, mesh_rescaling
from typedflow.data.faults import naming
from typedflow.data.fields import Field
from typedflow.data.formats.arrays import read_declared
from typedflow.data.formats.protocol import Floats, FluidSide, MeshRows
from typedflow.data.layout import Layout
from typedflow.data.mapped_rows import MappedFile
from typedflow.data.open_files import OpenFiles
from typedflow.data.places import check_same_places, flattened
from typedflow.data.precision import are_coarse, check_rounding, rounded_points
from typedflow.data.store.record import SourceMesh, StoredCase
from typedflow.data.tensors import as_field, check_finite, check_rows, joined, picked, real_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted


class CaseReader:
    """Reads `keys` of a case. Values keep their file's precision until they become a sample's."""

    def __init__(self, layout: Layout, case: str, keys: Sequence[str] = ()) -> None:
        self._layout = layout
        self._case = case
        self._keys = keys
        self._files = OpenFiles(layout, case, keys)
        self._associations: dict[str, Association] = {}
        self._row_meshes: dict[str, dict[MeshRows, str]] = {}
        """By domain, each mesh that gave it rows, and the first key that it gave."""
        self._distances: dict[tuple[MeshRows, str, Rescaling], tuple[Floats, Floats]] = {}
        self._mapped: dict[str, tuple[NDArray[Any], MappedFile, str]] = {}
        """By key, the array that a mapped file gave, the file, and the array's name in it."""

    def fields(self, stored: StoredCase | None = None, in_pass: bool = False) -> dict[str, Field]:
        """The fields. Those that their files hold just as a sample needs them stay unread.

        Args:
            stored: The case's place in a store, whose word is then taken for what the files hold.
            in_pass: Whether all values of all cases are gone through, so that checksums cost little more.
        """
        self._files = OpenFiles(self._layout, self._case, self._keys, verify=in_pass)
        is_shuffled, fields = stored is not None and stored.record.shuffle_seed is not None, {}
        for key in self._keys:
            with naming(self._case, key):
                fields[key] = field = (stored and self._stored_field(stored, key)) or self._field(key)
                field.shuffled = is_shuffled and field.point_set is not None
        check_rows(self._case, fields, self._layout.fields)
        for domain in self._row_meshes:
            self._check_places(domain)
            # A pass compares all cases at its end.
            if not in_pass:
                at = self._association(domain)
                first, usual = self._layout.first_associations.setdefault(domain, (self._case, at))
                warn_of_odd_cases({first: {domain: usual}, self._case: {domain: at}})
        return fields

    def read(self, in_pass: bool = False) -> dict[str, Tensor]:
        """The values for one pass, which may lie in their files and so need not fit in memory."""
        return {key: torch.from_numpy(each.view()) for key, each in self.fields(in_pass=in_pass).items()}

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
        meshes = {key: self._files.mesh(key) for key in keys if self._are_mesh_points(key)}
        return {
            key: mesh.on_faces(count)
            for key, mesh in meshes.items()
            if mesh and mesh.dimension == 2 and self._layout.fields[key].width == 3
            if not self._layout.source(key).columns and np.isfinite(mesh.points).all()
        }

    def files(self, key: str) -> list[Path]:
        """Every file that a key's values are made of, the one that its source names first."""
        source, domain = self._layout.source(key), self._layout.fields[key].domain
        found = [self._layout.file(self._case, key)] if source.table else self._files.reader(key).files()
        if source.derive and domain is not None:
            found = [*found, *self.files(self._layout.specs.position_key(domain))]
        return list(dict.fromkeys(found))

    def revision(self, key: str) -> dict[str, int]:
        """The setting that tells a key's values from those that an earlier reader gave, if one is needed."""
        source, domain = self._layout.source(key), self._layout.fields[key].domain
        keys = [key, *([self._layout.specs.position_key(domain)] if source.derive and domain else [])]
        revision = 0 if source.table else max(self._files.reader(each).revision for each in keys)
        return {"revision": revision} if revision else {}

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
                    file, at = layout.relative(self._case, path), self._association(domain)
                    return SourceMesh(
                        file=file,
                        at=at,
                        block=source.block,
                        time=source.one_time,
                    )
        return None

    def _stored_field(self, stored: StoredCase, key: str) -> Field | None:
        """A key that a store declares with the spec's domain and width. Its file is opened, and no more."""
        layout, wanted = self._layout, self._layout.fields[key]
        entry = stored.record.fields.get(layout.stored_keys.get(key, ""))
        if entry is None or (entry.inputs.domain, entry.shape[-1]) != (wanted.domain, wanted.width):
            return None
        path = os.path.join(str(stored.folder), entry.file)  # noqa: PTH118
        values, file = read_declared(path, np.dtype(entry.dtype), entry.shape, entry.offset, layout.mmap)
        field = Field(values, wanted.domain, file)
        field.recorded_bounds = entry.bounds
        return field

    def _field(self, key: str) -> Field:
        field, origin = self._layout.fields[key], self._layout.origin
        self.require_solved(key)
        source = self._layout.source(key)
        given = values = self._shaped(key)
        if (source.scale or source.offset) and not source.derive:
            shaped = as_field(values, field, self._label(key))
            values = Rescaling.of(source).apply(values.reshape(shaped.shape))
        if origin and field.role == "position" and (values.shape[1:] or (1,)) == (len(origin),):
            values = values - np.array(origin)
        converted = as_field(values, field, self._label(key))
        if field.role == "position":
            self._check_points(given, key)
        # What is derived has no reference value, and on an even mesh differs by rounding alone.
        if key not in self._layout.allow_rounding and not source.derive:
            check_rounding(values, key, field)
        if key in self._mapped and np.may_share_memory(self._mapped[key][0], converted):
            return Field(converted, field.domain, *self._mapped[key][1:])
        return Field(converted, field.domain)

    def _check_points(self, points: NDArray[Any], key: str) -> None:
        # A store's positions were judged when they were converted.
        if key not in self._layout.allow_rounding and not self._layout.store and are_coarse(points):
            raise rounded_points(key)

    def require_solved(self, key: str) -> None:
        """Geometry and conditioning are known before a run starts, and other arrays are its results."""
        source, role = self._layout.source(key), self._layout.fields[key].role
        if source.table or source.derive or role in ("position", "conditioning"):
            return
        if (file := self._files.reader(key)).is_unsolved():
            time = f"{file.times()[0]:.8g}"
            raise DataError(
                f"{file.path}: has only the time {time}, the initial state, so its run crashed or has not "
                f'started. Name the case under "dataset.exclude", or write "time: {time}" if you mean it.'
            )

    def _shaped(self, key: str) -> NDArray[Any]:
        """A key's values in the columns that the spec asks for."""
        field, source, values = self._layout.fields[key], self._layout.source(key), self._values(key)
        if source.columns:
            # A mesh's arrays have a row for each of its points or cells.
            is_laid_out = source.transpose is not None or bool(
                not source.table and self._files.reader(key).associations
            )
            return picked(values, source.columns, field, self._label(key), is_laid_out)
        planar = field.width == self._layout.specs.position_dim == 2 and not source.table
        if planar and len(source.arrays) < 2 and self._files.reader(key).associations:
            return flattened(values, field.role == "position")
        return values

    def _values(self, key: str) -> NDArray[Any]:
        field, source = self._layout.fields[key], self._layout.source(key)
        if source.table:
            return table_values(self._layout, self._case, key)
        file, names = self._files.reader(key), self._files.array_names(key)
        if field.domain is None or (mesh := self._files.mesh(key)) is None:
            # A case's one file, and a mesh's field data, hold several arrays, so the key is the name.
            by_key = file.associations or (self._layout.case_files and source.file is None)
            chosen: Sequence[str | None] = names or [key if by_key else None]
            parts = [file.array(name, source.block) for name in chosen]
            if source.transpose:
                parts = [real_array(part, self._label(key)).T for part in parts]
            if file.mapped_file:
                entry = (chosen[0] or "") + ".T" * bool(source.transpose)
                self._mapped[key] = real_array(parts[0], self._label(key)), file.mapped_file, entry
        elif source.derive:
            return self._derived(key, mesh, field.domain)
        else:
            parts = self._on_mesh(key, mesh, field.domain)
        label = self._label(key)
        return joined([real_array(part, label) for part in parts], field, label)

    def _on_mesh(self, key: str, mesh: MeshRows, domain: str) -> list[object]:
        names = self._files.array_names(key)
        if not names and self._layout.fields[key].role != "position":
            raise _no_array(mesh, None)
        for name in names:
            if not mesh.associations(name):
                raise _no_array(mesh, name)
        at = self._association(domain)
        self._row_meshes.setdefault(domain, {}).setdefault(mesh, key)
        if names:
            return [mesh.array(name, at) for name in names]
        self._check_points(mesh.points, key)
        return [mesh.positions(at)]

    def _derived(self, key: str, mesh: MeshRows, domain: str) -> Floats:
        source, position_key = self._layout.source(key), self._layout.specs.position_key(domain)
        surface, placed = mesh.surface, mesh_rescaling(key, self._layout.sources, self._layout.fields)
        length, side = placed.scale[0], source.sign
        if (source.at and source.derive == "area") or self._files.mesh(position_key) is mesh:
            at = self._association(domain)
            self._row_meshes.setdefault(domain, {}).setdefault(mesh, key)
            if source.derive == "sdf":
                return np.zeros((mesh.rows(at), 1))
            if source.derive == "normals":
                return side * mesh.of_rows(surface.normals(at), at)
            return length ** min(mesh.dimension, 2) * mesh.shares_of_rows(surface.areas(at), at)
        if source.derive == "area":
            raise DataError(
                f"{mesh.path}: areas belong to this mesh's rows, but {quoted(position_key)} is read from "
                f'{self._place(position_key)}. Name that here too, or add "at" if the two have the same rows.'
            )
        self._check_points(mesh.points, key)
        if (mesh, domain, placed) not in self._distances:
            positions = self._points(position_key)
            rounded = as_field(self._shaped(position_key), self._layout.fields[position_key], position_key)
            check_finite(torch.from_numpy(rounded))
            if positions.shape[1] > 3:
                raise DataError(
                    '"derive" needs positions of at most 3 dimensions. Store this field in a file.'
                )
            positions = self._beside_mesh(positions, position_key, placed)
            self._distances[mesh, domain, placed] = surface.distances(positions)
        distances, directions = self._distances[mesh, domain, placed]
        return side * (length * distances if source.derive == "sdf" else directions)

    def _beside_mesh(self, points: Floats, position_key: str, placed: Rescaling) -> Floats:
        """What `_points` gave, in the coordinates of the file of a mesh that is so placed."""
        source, width = self._layout.source(position_key), points.shape[1]
        if (own := Rescaling.of(source)) == placed:
            return points
        kept = tuple(range(self._layout.specs.position_dim))
        axes = source.columns if source.columns and self._are_mesh_points(position_key) else kept
        return placed.on_axes(axes, width).undo(own.on_axes(axes, width).apply(points))

    def _are_mesh_points(self, position_key: str) -> bool:
        return bool(self._files.mesh(position_key)) and not self._files.array_names(position_key)

    def _points(self, position_key: str) -> Floats:
        """A domain's positions in the files' own coordinates. A mesh's keep all three of them."""
        own = self._are_mesh_points(position_key)
        values = self._values(position_key) if own else self._shaped(position_key)
        return np.asarray(values, np.float64).reshape(len(values), -1)

    def _check_places(self, domain: str) -> None:
        """Rows from several files are paired by their number, so they must be the same points."""
        position_key, meshes = self._layout.specs.position_key(domain), list(self._row_meshes[domain].items())
        at = self._association(domain)
        if position_key in self._keys and not self._files.mesh(position_key):
            first_key, first = position_key, self._points(position_key)
        elif len(meshes) > 1:
            mesh, first_key = meshes.pop(0)
            first = mesh.positions(at)
        else:
            return
        for mesh, key in meshes:
            sources = " and ".join(f"{quoted(each)} from {self._place(each)}" for each in (first_key, key))
            with naming(self._case, key):
                if len(second := mesh.positions(at)) == len(first):
                    check_same_places(first, second, sources, domain, self._layout.allow_other_places)

    def _association(self, domain: str) -> Association:
        if domain not in self._associations:
            self._associations[domain] = association(self._files, domain)
        return self._associations[domain]

    def _label(self, key: str) -> str:
        source = self._layout.source(key)
        path = source.table or self._files.reader(key).path
        return f"{listed(source.arrays)} of {path}" if source.arrays else str(path)

    def _place(self, key: str) -> str:
        """A source as the config has it, which is the same for all cases."""
        source = self._layout.source(key)
        file = quoted(source.file) if source.file else "its own file"
        place = f"the block {listed(source.block)} of {file}" if source.block else file
        return place if source.time is None else f"{place} at the time {quoted(source.time)}"


def _no_array(mesh: MeshRows, name: str | None) -> DataError:
    cause = "no array is chosen" if name is None else f"there is no array {quoted(name)}"
    points, cells = mesh.names("point"), mesh.names("cell")
    nearest = did_you_mean(name, points + cells) if name else ""
    return DataError(
        f'{mesh.path}: {cause}.{nearest} Set "array" to one of its point data ({listed(points)}) '
        f"or cell data ({listed(cells)})."
    )
