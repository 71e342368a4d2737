"""Reading the fields of one case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.associations import association, warn_of_odd_cases
from typedflow.data.axes import Laid, evenly_spaced, lines_among, spanned
from typedflow.data.case_tables import table_values
from typedflow.data.config.axes import TIME, grid_axes_among
from typedflow.data.config.dataset import Association, EvenlySpaced
from typedflow.data.config.rescaling import Rescaling, mesh_rescaling
from typedflow.data.faults import naming
from typedflow.data.fields import Field
from typedflow.data.formats import KEY_SUFFIXES
from typedflow.data.formats.protocol import Floats, FluidSide, MeshRows
from typedflow.data.graph_fields import CaseEdges, read_edges, read_patches
from typedflow.data.layout import Layout
from typedflow.data.mapped_rows import MappedFile
from typedflow.data.open_files import OpenFiles
from typedflow.data.places import check_same_places, flattened
from typedflow.data.precision import are_coarse, check_rounding, rounded_points
from typedflow.data.store.reading import open_field
from typedflow.data.store.record import SourceMesh, StoredCase
from typedflow.data.tensors import as_field, check_finite, check_rows, joined, picked, real_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted


class CaseReader:
    """Reads `keys` of a case. Values keep their file's precision until they become a sample's.

    A key that varies in time comes as `[rows, steps, width]`, at `steps`, or at all if that is None. Given
    the step that is the `present`, those that are no outputs come at that step alone, as `[rows, width]`.
    """

    def __init__(
        self,
        layout: Layout,
        case: str,
        keys: Sequence[str] = (),
        steps: range | None = None,
        present: int | None = None,
    ) -> None:
        self._layout = layout
        self._case = case
        self._keys = keys
        self._steps, self._present = steps, present
        self._first_step = steps[0] if steps else 0
        self._files = OpenFiles(layout, case, keys, step=self._first_step)
        self._grids: dict[str, tuple[str, tuple[int, ...]]] = {}
        """By domain, the first key that was read on a grid, and the sizes of its axes."""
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
        self._files = OpenFiles(self._layout, self._case, self._keys, in_pass, self._first_step)
        fields, graphs, stepwise = {}, {}, []
        # The shape of a grid without positions is known from its other keys.
        for key in sorted(self._keys, key=self._comes_last) if self._layout.has_axes else self._keys:
            with naming(self._case, key):
                if field := stored and self._stored_field(stored, key):
                    fields[key] = field
                elif self._layout.fields[key].role == "edges":
                    graphs[key] = self._edges(key)
                    fields[key] = Field(graphs[key].edges, None)
                elif not self._layout.varies(key):
                    fields[key] = self._field(key, self._precise(key))
                elif TIME in self._layout.source(key).axes:
                    fields[key] = self._field(key, self._precise(key, self.steps_of(key)), self.steps_of(key))
                else:
                    stepwise.append(key)
        fields |= self._step_by_step(stepwise, in_pass) if stepwise else {}
        fields = {key: fields[key] for key in self._keys}
        if stored is not None and stored.record.orders:
            for field in fields.values():
                field.shuffled = field.point_set in stored.record.orders
        check_rows(self._case, fields, self._layout.fields)
        for key, graph in graphs.items():
            with naming(self._case, key):
                graph.require_rows(fields, self._layout.fields[key].describes or "")
        for domain in self._row_meshes:
            self._check_places(domain)
            # A pass compares all cases at its end.
            if not in_pass:
                at = self._association(domain)
                first, usual = self._layout.first_associations.setdefault(domain, (self._case, at))
                warn_of_odd_cases({first: {domain: usual}, self._case: {domain: at}})
        return fields

    def opened(self) -> dict[str, Field]:
        """The fields for a sample. Of a store, they outlast a conversion that goes on meanwhile."""
        store = self._layout.store
        return store.read(self._case, self.fields) if store else self.fields()

    def times(self) -> Floats:
        """Those of all steps of the case."""
        return self._files.times()

    def steps_of(self, key: str) -> range:
        """Those at which a key that varies is read."""
        if self._present is not None and not self._layout.fields[key].is_target:
            return range(self._present, self._present + 1)
        return range(len(self.times())) if self._steps is None else self._steps

    def read(self, in_pass: bool = False) -> dict[str, Tensor]:
        """The values for one pass, which may lie in their files and so need not fit in memory."""
        stored = self._layout.store.case(self._case) if self._layout.store else None
        return {key: torch.from_numpy(each.view()) for key, each in self.fields(stored, in_pass).items()}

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

    def files(self, key: str, steps: Sequence[int] = ()) -> list[Path]:
        """Every file that a key's values are made of, the one that its source names first.

        Of a trajectory, by default at all steps; or at some `steps`, the first of which is 0.
        """
        source, domain = self._layout.source(key), self._layout.fields[key].domain
        found = [self._layout.file(self._case, key)] if source.table else self._files.reader(key).files()
        if source.opens_each_step and self._layout.varies(key):
            found = []
            for step in steps or range(len(self.times())):
                self._files.go_to(step)
                found += self._files.reader(key).files()
            self._files.go_to(self._first_step)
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
            if domain and self._is_reordered(self._layout.specs.position_key(domain))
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
                    reader, at = self._files.reader(key), self._association(domain)
                    file = layout.relative(self._case, reader.path if source.is_series else path)
                    return SourceMesh(
                        file=file,
                        at=at,
                        block=source.block,
                        time=reader.options.time,
                        as_grid=self._is_reordered(key),
                    )
        return None

    def _stored_field(self, stored: StoredCase, key: str) -> Field | None:
        """A key that a store declares with the spec's domain and width. Its file is opened, and no more."""
        layout, wanted = self._layout, self._layout.fields[key]
        entry = stored.record.fields.get(layout.stored_keys.get(key, ""))
        if entry is None or not entry.serves(wanted):
            if wanted.describes:
                raise layout.not_stored(self._case, key)
            return None
        if not stored.record.times:
            return open_field(stored, entry, None, layout.mmap)
        if entry.varies != layout.varies(key):
            raise DataError("it has steps in other cases, but not in this one. Give it steps in all.")
        present = None if wanted.is_target else self._present
        steps = (self.steps_of(key) if present is None else present) if entry.varies else None
        return open_field(stored, entry, steps, layout.mmap)

    def _edges(self, key: str) -> CaseEdges:
        graph = read_edges(self._files, key, self._association, self._grid_shape)
        if graph.other_mesh:
            self._row_meshes.setdefault(self._layout.fields[key].describes or "", {}).setdefault(
                graph.other_mesh, key
            )
        return graph

    def _comes_last(self, key: str) -> bool:
        return isinstance(self._layout.source(key), EvenlySpaced) or self._layout.fields[key].is_structure

    def _step_by_step(self, keys: list[str], in_pass: bool) -> dict[str, Field]:
        """The keys whose steps are files or meshes. Only one step's are open at a time."""
        layout, steady, parts = self._layout, self._row_meshes, {key: list[NDArray[Any]]() for key in keys}
        wanted = {key: self.steps_of(key) for key in keys}
        first_places: dict[str, tuple[int, Floats]] = {}
        # A pass goes by runs of steps, each of which must have the rows of the first.
        for step in sorted({*(step for steps in wanted.values() for step in steps), *[0] * in_pass}):
            self._files.go_to(step)
            self._row_meshes, self._distances = {domain: dict(each) for domain, each in steady.items()}, {}
            for key in (key for key in keys if step in wanted[key] or (in_pass and not step)):
                with naming(self._case, key):
                    values = self._precise(key)
                    if parts[key] and len(values) != len(parts[key][0]):
                        raise other_rows(len(values), step, len(parts[key][0]), wanted[key][0])
                    parts[key] += [values] * (step in wanted[key])
            for domain, meshes in self._row_meshes.items():
                self._check_places(domain)
                if layout.varies(key := layout.specs.position_key(domain)):
                    places = next(reversed(meshes)).positions(self._association(domain))
                    first, before = first_places.setdefault(domain, (step, places))
                    with naming(self._case, key):
                        if len(places) != len(before):
                            raise other_rows(len(places), step, len(before), first)
                        check_same_places(before, places, f"the steps {first} and {step}", domain, [domain])
        self._files.go_to(self._first_step)
        self._row_meshes, fields = steady, {}
        for key in keys:
            with naming(self._case, key):
                fields[key] = self._field(key, np.concatenate(parts.pop(key)), wanted[key])
        return fields

    def _precise(self, key: str, steps: range | None = None) -> NDArray[Any]:
        """A key's values before they are rounded. Those of several `steps` come one after the other."""
        field, origin = self._layout.fields[key], self._layout.origin
        if field.role == "shape":
            return np.array(self._grid_shape(key))
        if field.steps and not self._layout.varies(key):
            raise DataError('it has no steps. Under "dataset.fields", name "time" among its "axes".')
        self.require_solved(key)
        source = self._layout.source(key)
        if source.derive == "block":
            return read_patches(self._files, key, self._association(field.domain or ""))
        if isinstance(source, EvenlySpaced):
            return evenly_spaced(self._even_grid(key)).copy()
        given = values = self._shaped(key, steps)
        is_rescaled = (source.scale or source.offset) and not source.derive
        if is_rescaled or source.opens_each_step:
            several = field._replace(domain=field.domain or "") if steps else field
            shape = as_field(values, several._replace(dtype="float32"), self._label(key)).shape
            values = (
                Rescaling.of(source).apply(values.reshape(shape)) if is_rescaled else values.reshape(shape)
            )
        if origin and field.role == "position" and (values.shape[1:] or (1,)) == (len(origin),):
            values = values - np.array(origin)
        if field.role == "position":
            self._check_points(given, key)
        return values

    def _field(self, key: str, values: NDArray[Any], steps: range | None = None) -> Field:
        field, source = self._layout.fields[key], self._layout.source(key)
        if steps is None:
            converted = as_field(values, field, self._label(key))
        else:
            if field.domain is None and TIME not in source.axes:
                values = values.reshape(-1, field.width)
            converted = as_field(values, field._replace(domain=field.domain or ""), self._label(key))
            if field.domain is not None:
                converted = converted.reshape(len(steps), -1, field.width).swapaxes(0, 1)
            if self._present is not None and not field.is_target:
                converted = converted[..., 0, :]
        # What is derived has no reference value, and on an even mesh differs by rounding alone.
        if key not in self._layout.allow_rounding and not source.derive and field.dtype == "float32":
            self._check_rounding(key, values, steps)
        if key in self._mapped and np.may_share_memory(self._mapped[key][0], converted):
            return Field(converted, field.domain, *self._mapped[key][1:])
        return Field(converted, field.domain)

    def _check_rounding(self, key: str, values: NDArray[Any], steps: range | None) -> None:
        try:
            check_rounding(values, key, self._layout.fields[key])
        except DataError:
            if steps is None:
                raise
            # A flow may start nearly at rest, so its range is that of the whole trajectory.
            last, parts = len(self.times()) - 1, [values]
            for step in (0, last // 2, last):
                parts.append(CaseReader(self._layout, self._case, [key], range(step, step + 1))._precise(key))
            check_rounding(np.concatenate(parts), key, self._layout.fields[key])

    def _along_axes(self, key: str, steps: range | None) -> list[object]:
        layout, arrays = self._layout, self._files.named_arrays(key)
        domain, case = layout.fields[key].domain, layout.number(self._case)
        grid, steps = layout.grid_axes(domain), steps or self._files.steps_of(key)
        parts: list[Laid]
        if layout.fields[key].role == "position" and (lines := lines_among(arrays)):
            parts = [spanned(lines, case, steps, grid)]
        else:
            parts = [array.read(case, steps, grid) for array in arrays]
        for part in parts if domain and parts[0].grid else ():
            first, shape = self._grids.setdefault(domain or "", (key, part.grid))
            if part.grid != shape:
                raise DataError(
                    f'its grid has the shape {list(part.grid)} along "{" ".join(grid)}", but that of '
                    f'{quoted(first)} has {list(shape)}. See that both name their "axes" in the right order.'
                )
        if file := arrays[0].file.mapped_file:
            entry = f"{arrays[0].name or ''}{arrays[0].axes}{grid}[{case}, {steps}, {self._present}]"
            self._mapped[key] = parts[0].values, file, entry
        return [part.values for part in parts]

    def _grid_shape(self, key: str) -> tuple[int, ...]:
        layout = self._layout
        domain = layout.fields[key].describes or layout.fields[key].domain or ""
        if domain in self._grids:
            return self._grids[domain][1]
        if not (grid := layout.grid_axes(domain)):
            if mesh := self._files.mesh(layout.specs.position_key(domain)):
                return mesh.grid_shape(self._association(domain), layout.fields[key].width)
            raise DataError(f'{quoted(domain)} lies on no grid. Name the "axes" of its arrays, as in "x y".')
        arrays = self._files.named_arrays(key)
        sizes = {axis: size for each in lines_among(arrays) or arrays for axis, size in each.sizes().items()}
        return tuple(sizes[axis] for axis in grid)

    def _even_grid(self, key: str) -> tuple[int, ...]:
        """Positions that a case does have are not passed over."""
        layout = self._layout
        if not layout.evenly_spaced_holders.issuperset([holder := (layout.holder(self._case), key)]):
            files = [layout.folder(self._case) / (key + suffix) for suffix in KEY_SUFFIXES]
            if any(map(Path.exists, files)) or key in (
                each.name for each in self._files.reader(key).arrays()
            ):
                raise DataError(
                    'the case has these positions. List them under "dataset.fields", with their "axes".'
                )
            layout.evenly_spaced_holders.add(holder)
        return self._grid_shape(key)

    def _check_points(self, points: NDArray[Any], key: str) -> None:
        # A store's positions were judged when they were converted.
        if key not in self._layout.allow_rounding and not self._layout.store and are_coarse(points):
            raise rounded_points(key)

    def require_solved(self, key: str) -> None:
        """Geometry and conditioning are known before a run starts, and other arrays are its results."""
        source, role = self._layout.source(key), self._layout.fields[key].role
        if source.table or source.derive or role in ("position", "conditioning", "edges"):
            return
        if (file := self._files.reader(key)).is_unsolved():
            time = f"{file.times()[0]:.8g}"
            raise DataError(
                f"{file.path}: has only the time {time}, the initial state, so its run crashed or has not "
                f'started. Name the case under "dataset.exclude", or write "time: {time}" if you mean it.'
            )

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
            return picked(values, source.columns, field, self._label(key), is_laid_out)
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
            return evenly_spaced(self._grid_shape(key))
        if (
            not source.derive
            and not grid_axes_among(source.axes)
            and self._layout.grid_axes(field.domain)[1:]
        ):
            raise DataError(
                f"the other fields of {quoted(field.domain)} lie on a grid, and the order of these rows on "
                "it is "
                'not known. Save the array in the grid\'s shape, and name its "axes".'
            )
        parts: Sequence[object]
        if source.axes:
            parts, field = self._along_axes(key, steps), field._replace(domain=field.domain or "")
        elif field.domain is None or (mesh := self._files.mesh(key)) is None:
            self._require_known_order(key)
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

    def _require_known_order(self, key: str) -> None:
        """Plain rows beside a structured mesh may be in its file's order, or in the grid's."""
        layout, domain = self._layout, self._layout.fields[key].domain
        if domain and layout.is_on_grid(key) and self._is_reordered(layout.specs.position_key(domain)):
            raise DataError(
                f"{quoted(domain)} is the grid of a mesh, and the order of these rows on it is not known. "
                'Save the array in the mesh\'s file, or remove "grid" to pair the rows by their number.'
            )

    def _is_reordered(self, key: str) -> bool:
        if not self._layout.is_on_grid(key) or self._layout.source(key).table:
            return False
        return bool((mesh := self._files.mesh(key)) and mesh.as_grid)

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


def other_rows(rows: int, step: int, expected: int, first: int) -> DataError:
    return DataError(
        f"has {rows:,} rows at step {step}, but {expected:,} at step {first}. A row's history needs the same "
        "points at each step, so map the results onto one mesh."
    )


def _no_array(mesh: MeshRows, name: str | None) -> DataError:
    cause = "no array is chosen" if name is None else f"there is no array {quoted(name)}"
    points, cells = mesh.names("point"), mesh.names("cell")
    nearest = did_you_mean(name, points + cells) if name else ""
    return DataError(
        f'{mesh.path}: {cause}.{nearest} Set "array" to one of its point data ({listed(points)}) '
        f"or cell data ({listed(cells)})."
    )
