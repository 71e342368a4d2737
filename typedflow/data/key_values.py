"""The values that a key's source gives, in their file's precision."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typedflow.data.associations import Associations
from typedflow.data.axes import evenly_spaced
from typedflow.data.case_grids import CaseGrids
from typedflow.data.case_tables import table_values
from typedflow.data.config.axes import grid_axes_among
from typedflow.data.config.dataset import EvenlySpaced
from typedflow.data.config.rescaling import Rescaling, mesh_rescaling
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats, MeshRows
from typedflow.data.graph_fields import CaseEdges, read_edges, read_patches, require_first_cells
from typedflow.data.mapped_rows import MappedFile
from typedflow.data.open_files import OpenFiles
from typedflow.data.places import check_same_places, flattened
from typedflow.data.precision import are_coarse, rounded_points
from typedflow.data.renumbering import RowNumbering
from typedflow.data.store.reading import open_field
from typedflow.data.tensors import as_field, check_finite, picked, real_array, vector_of
from typedflow.data.timelines import shown_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted


class KeyValues:
    """Reads the keys of one case. A key with a file or a mesh for each time step is read at the open one."""

    def __init__(self, files: OpenFiles) -> None:
        self._files, self._layout, self._case = files, files.layout, files.case
        self.association = Associations(files).of
        self._distances: dict[tuple[MeshRows, str, Rescaling], tuple[Floats, Floats]] = {}
        self._numbering = RowNumbering(files)
        self.grids = CaseGrids(files, self.association)
        self.row_meshes: dict[str, dict[MeshRows, str]] = {}
        """By domain, each mesh that gave it rows, and the first key that it gave."""
        self.mapped: dict[str, tuple[NDArray[Any], MappedFile, str]] = {}
        """By key, the array that a mapped file gave, the file, and the array's name in it."""

    def read(self, key: str, steps: range | None = None) -> NDArray[Any]:
        """A key's values before they are rounded. Those of several `steps` come one after the other."""
        field, origin = self._layout.fields[key], self._layout.origin
        if field.role == "shape":
            return np.array(self.grids.shape(key))
        if field.time_steps and not self._layout.varies(key):
            raise DataError('it has no steps. Under "dataset.fields", name "time" among its "axes".')
        self.require_solved(key)
        source = self._layout.source(key)
        if source.derive == "block":
            return read_patches(self._files, key, self.association(field.domain or ""))
        if isinstance(source, EvenlySpaced):
            return evenly_spaced(self.grids.even_shape(key)).copy()
        given = values = self._shaped(key, steps)
        is_rescaled = (source.scale or source.offset) and not source.derive
        if is_rescaled or source.opens_each_step:
            several = field.in_rows() if steps else field
            shape = as_field(values, several._replace(dtype="float32"), self.label(key)).shape
            values = (
                Rescaling.of(source).apply(values.reshape(shape)) if is_rescaled else values.reshape(shape)
            )
        if origin and field.role == "position" and (values.shape[1:] or (1,)) == (len(origin),):
            values = values - np.array(origin)
        if field.role == "position":
            self._check_points(given, key)
        return values

    def go_to(self, step: int, steady: Mapping[str, Mapping[MeshRows, str]]) -> None:
        """Forget the meshes of the step before, and keep the `steady` ones."""
        self._files.go_to(step)
        self.row_meshes, self._distances = {domain: dict(each) for domain, each in steady.items()}, {}

    def edges(self, key: str) -> CaseEdges:
        graph = read_edges(self._files, key, self.association, self.grids.shape)
        if graph.other_mesh:
            self.row_meshes.setdefault(self._layout.fields[key].describes or "", {}).setdefault(
                graph.other_mesh, key
            )
        return graph

    def require_solved(self, key: str) -> None:
        """Refuse a result from a file with only an initial state. Geometry and conditioning may be read."""
        source, role = self._layout.source(key), self._layout.fields[key].role
        if source.table or source.derive or role in ("position", "conditioning", "edges"):
            return
        if (file := self._files.reader(key)).is_unsolved():
            time = shown_time(file.times()[0])
            raise DataError(
                f"{file.path}: has only the time {time}, the initial state, so its run crashed or has not "
                f'started. Name the case under "dataset.exclude", or write "time: {time}" if you mean it.'
            )

    def check_places(self, domain: str) -> None:
        """Rows from several files are paired by their number, so they must be the same points."""
        position_key, meshes = self._layout.specs.position_key(domain), list(self.row_meshes[domain].items())
        at = self.association(domain)
        require_first_cells(self._files, domain, at)
        self._numbering.check(domain, self.row_meshes[domain], at)
        if position_key in self._files.keys and not self._files.mesh(position_key):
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

    def are_mesh_points(self, position_key: str) -> bool:
        return bool(self._files.mesh(position_key)) and not self._files.array_names(position_key)

    def label(self, key: str) -> str:
        source = self._layout.source(key)
        path = source.table or self._files.reader(key).path
        return f"{listed(source.arrays)} of {path}" if source.arrays else str(path)

    def _check_points(self, points: NDArray[Any], key: str) -> None:
        # A store's positions were judged when they were converted.
        if key not in self._layout.allow_rounding and not self._layout.store and are_coarse(points):
            raise rounded_points(key)

    def _shaped(self, key: str, steps: range | None = None) -> NDArray[Any]:
        """A key's values in the columns that the spec asks for."""
        field, source, values = self._layout.fields[key], self._layout.source(key), self._values(key, steps)
        if source.columns:
            # A mesh's arrays have a row for each of its points or cells.
            is_laid_out = (
                source.transpose is not None
                or bool(source.axes)
                or bool(not source.table and self._files.reader(key).associations)
            )
            return picked(values, source.columns, field, self.label(key), is_laid_out)
        planar = field.width == self._layout.specs.position_dim == 2 and not source.table
        if planar and len(source.arrays) < 2 and self._files.reader(key).associations:
            return flattened(values, field.role == "position")
        return values

    def _values(self, key: str, steps: range | None = None) -> NDArray[Any]:
        field, source = self._layout.fields[key], self._layout.source(key)
        if source.table:
            return table_values(self._layout, self._case, key)
        store, trajectory = self._layout.store, self._layout.stored_trajectory(self._case, key)
        if store and trajectory and not source.axes:
            return open_field(store.case(self._case), trajectory, self._files.step, mmap=False).view()
        file, names = self._files.reader(key), self._files.array_names(key)
        if isinstance(source, EvenlySpaced):
            return evenly_spaced(self.grids.even_shape(key))
        if (
            not source.derive
            and not grid_axes_among(source.axes)
            and self._layout.grid_axes(field.domain)[1:]
        ):
            raise DataError(
                f"the other fields of {quoted(field.domain)} lie on a grid, and the order of these rows on "
                'it is not known. Save the array in the grid\'s shape, and name its "axes".'
            )
        parts: Sequence[object]
        if source.axes:
            parts, field = self._along_axes(key, steps), field.in_rows()
        elif field.domain is None or (mesh := self._files.mesh(key)) is None:
            self.grids.require_known_order(key)
            # A case's one file, and a mesh's field data, hold several arrays, so the key is the name.
            by_key = file.associations or (self._layout.case_files and source.file is None)
            chosen: Sequence[str | None] = names or [key if by_key else None]
            is_unlisted = field.role == "position" and by_key and not names and self._layout.has_axes
            if is_unlisted and key not in (each.name for each in file.arrays()):
                raise DataError('only a grid may go without positions. List them under "dataset.fields".')
            parts = [file.array(name, source.block) for name in chosen]
            if source.transpose:
                parts = [real_array(part, self.label(key)).T for part in parts]
            if file.mapped_file:
                entry = (chosen[0] or "") + ".T" * bool(source.transpose)
                self.mapped[key] = real_array(parts[0], self.label(key)), file.mapped_file, entry
        elif source.derive:
            return self._derived(key, mesh, field.domain)
        else:
            parts = self._on_mesh(key, mesh, field.domain)
        label = self.label(key)
        return vector_of([real_array(part, label) for part in parts], field, label)

    def _along_axes(self, key: str, steps: range | None) -> list[NDArray[Any]]:
        arrays, steps = self._files.named_arrays(key), steps or self._files.steps_of(key)
        steps = self._files.in_file(key, steps)
        parts, first = self.grids.parts(key, arrays, steps), arrays[0]
        if file := first.file.mapped_file:
            grid, case = (
                self._layout.grid_axes(self._layout.fields[key].domain),
                self._layout.number(self._case),
            )
            self.mapped[key] = parts[0], file, f"{first.name or ''}{first.axes}{grid}[{case}, {steps}]"
        return parts

    def _on_mesh(self, key: str, mesh: MeshRows, domain: str) -> list[object]:
        names = self._files.array_names(key)
        if not names and self._layout.fields[key].role != "position":
            raise _no_array(mesh, None)
        for name in names:
            if not mesh.associations(name):
                raise _no_array(mesh, name)
        at = self.association(domain)
        self.row_meshes.setdefault(domain, {}).setdefault(mesh, key)
        if names:
            return [mesh.array(name, at) for name in names]
        self._check_points(mesh.points, key)
        return [mesh.positions(at)]

    def _derived(self, key: str, mesh: MeshRows, domain: str) -> Floats:
        source, position_key = self._layout.source(key), self._layout.specs.position_key(domain)
        surface, placed = mesh.surface, mesh_rescaling(key, self._layout.sources, self._layout.fields)
        length, side = placed.scale[0], source.sign
        if (source.at and source.derive == "area") or self._files.mesh(position_key) is mesh:
            at = self.association(domain)
            self.row_meshes.setdefault(domain, {}).setdefault(mesh, key)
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
        axes = source.columns if source.columns and self.are_mesh_points(position_key) else kept
        return placed.on_axes(axes, width).undo(own.on_axes(axes, width).apply(points))

    def _points(self, position_key: str) -> Floats:
        """A domain's positions in the files' own coordinates. A mesh's keep all three of them."""
        own = self.are_mesh_points(position_key)
        values = self._values(position_key) if own else self._shaped(position_key)
        return np.asarray(values, np.float64).reshape(len(values), -1)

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
