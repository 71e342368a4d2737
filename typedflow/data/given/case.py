"""From a caller's meshes, arrays and numbers to a sample."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from typedflow.data.axes import evenly_spaced
from typedflow.data.config.dataset import Association, FieldSource
from typedflow.data.faults import naming
from typedflow.data.given.arguments import GivenArguments, Training, label_of
from typedflow.data.given.derived import add_derived, add_patches
from typedflow.data.given.grids import GivenGrid
from typedflow.data.given.layout import GivenArray, GivenLayout, GivenMesh
from typedflow.data.given.opening import MESHES, is_mesh, open_given
from typedflow.data.places import flattened
from typedflow.data.reader import CaseReader
from typedflow.data.stamps import StampedValues, stamp_of
from typedflow.data.tensors import as_field, as_int64, check_finite_fields, real_array
from typedflow.schema.errors import CheckError, DataError
from typedflow.schema.wording import counted, listed, quoted
from typedflow.specs.fields import SampleField, shape_key, spec_fields
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path


class GivenCase(GivenArguments):
    """A sample, or one time step of it, made of a caller's arguments."""

    def __init__(self, training: Training, given: Mapping[str, object]) -> None:
        super().__init__(training, given)
        specs, geometry, wanted, _ = training
        files = [user_path(each) for each in self.given.values() if isinstance(each, str | os.PathLike)]
        self.name = files[0].name if files else "given"
        self.rows: dict[str, int] = {}
        """The number of each domain's given rows."""
        if self.grid:
            self._find_shape(self.grid)
        for domain, key in self.positions.items():
            with naming(self.name, key):
                self._add_positions(domain, key)
        fields = spec_fields(specs)
        for key in [key for key in wanted if key not in self.sources]:
            with naming(self.name, key):
                if wanted[key].is_structure:
                    fields[key] = self._add_structure(key)
                else:
                    self._add_values(key)
        root = (files[0].parent if files else Path()).resolve()
        self.layout = GivenLayout(
            root, specs, fields, self.sources, (), origin=geometry.origin, readers=self.readers
        )

    def read(
        self, added_rows: Mapping[str, int], allow_rounding: bool, only: Collection[str] | None = None
    ) -> dict[str, Tensor]:
        """The sample, with further rows on the faces of some domains, after the given ones."""
        readers = dict(self.readers)
        keys = [key for key in self.wanted if key in self.sources and (only is None or key in only)]
        for domain, count in added_rows.items():
            mesh, at = self.readers[label_of(domain)], self.sources[self.positions[domain]].at
            assert isinstance(mesh, GivenMesh)
            sampled = unseen_by_mypy(MESHES).SampledMesh(mesh.rows, at, count)
            readers[label_of(domain)] = GivenMesh(sampled, mesh.source)
            for key in keys:
                each = readers.get(label_of(key))
                if self.wanted[key].domain == domain and isinstance(each, GivenArray):
                    readers[label_of(key)] = GivenArray(each.path, sampled.extended(each.values))
        self.layout = replace(self.layout, allow_rounding=tuple(self.sources))
        lenient = replace(self.layout, readers=readers)
        try:
            # A flow may start nearly at rest, so a few time steps do not show what its values need.
            outputs = tuple(key for key in keys if self.wanted[key].is_target)
            layout = lenient if allow_rounding else replace(lenient, allow_rounding=outputs)
            sample = CaseReader(layout, self.name, keys).read(in_pass=True)
        except DataError as error:
            # The remedies that the reader names are keys of a config. Any other fault is raised again here.
            CaseReader(lenient, self.name, keys).read(in_pass=True)
            raise DataError(
                f"case {quoted(self.name)}: its values lie too far from 0 for float32 to tell them apart. "
                "Has it another origin than the training cases? Correct it, or pass extrapolate=True."
            ) from error
        check_finite_fields(self.name, sample)
        return sample

    def require_proportions(self) -> None:
        grid = self.grid
        if grid and grid.domain not in self.given and (trained := self.even_grid(grid.domain)):
            grid.require_proportions_of(trained)

    @property
    def identity(self) -> str:
        """Its name, with a stamp of the points that no file holds."""
        stamps = []
        for name in sorted(self.given):
            reader = self.readers.get(label_of(name))
            has_points = name in self.positions or isinstance(reader, GivenMesh)
            if reader and has_points and not isinstance(self.given[name], str | os.PathLike):
                points = mesh.points if (mesh := reader.mesh()) else reader.array(None)
                stamps.append(StampedValues.of(np.asarray(points)).stamp)
        return f"{self.name} {stamp_of(stamps)}" if stamps else self.name

    def _find_shape(self, grid: GivenGrid) -> None:
        """Every array on the grid becomes rows, and a grid without positions gets them as in training."""
        domain, key = grid.domain, shape_key(grid.domain)
        rows = self.trained_rows(domain)
        if key in self.given:
            with naming(self.name, key):
                sizes = np.atleast_1d(as_int64(self.given[key], "the shape"))
                if sizes.shape != (len(grid.axes),) or sizes.min() < 1:
                    raise DataError(f'give the grid\'s size along each of its axes, "{" ".join(grid.axes)}".')
            grid.settle(key, tuple(sizes.tolist()))
        for name in self.given:
            field = self.wanted.get(self.positions.get(name, name))
            derivation = self.geometry.derived.get(name)
            if field is None or field.domain != domain or (derivation and is_mesh(self.given[name])):
                continue
            with naming(self.name, name):
                reader = self.reader(name, rows.block, rows.time)
                if not (mesh := reader.mesh()):
                    values = grid.rows(name, real_array(reader.array(None), reader.path), field.width)
                    self.readers[label_of(name)] = GivenArray(reader.path, values)
                else:
                    grid.settle(name, (mesh.as_grid or mesh).grid_shape(rows.at or "point", len(grid.axes)))
        if not grid.shape:
            raise CheckError(f"Nothing shows the size of the grid. Give its arrays, or {key}=[...].")
        if domain not in self.given:
            self.readers[label_of(domain)] = GivenArray(
                Path(label_of(domain)), evenly_spaced(grid.shape).copy()
            )

    def _add_structure(self, key: str) -> SampleField:
        """Edges or a grid's shape come from the domain's mesh, unless given. Returns their field."""
        field = self.wanted[key]
        domain = field.describes or ""
        has_mesh = isinstance(self.readers[label_of(domain)], GivenMesh)
        if field.role == "edges" and key in self.given:
            self.reader(key, self.trained_rows(domain).block)
        elif has_mesh and (field.role == "shape" or not self.geometry.has_own_edges):
            self.sources[key] = self.sources[self.positions[domain]]
            return field
        elif grid := self.grid_of(domain):
            self.readers[label_of(key)] = GivenArray(Path(label_of(key)), np.array(grid.shape))
            field = field._replace(role="auxiliary")
        else:
            argument = key if self.geometry.has_own_edges else domain
            raise CheckError(
                f"The model is a graph, and needs the edges that training had. Give {quoted(key)} "
                f"as [2, edges], or a mesh whose cells have them as {quoted(argument)}."
            )
        self.sources[key] = FieldSource(file=label_of(key), at=self.trained_rows(domain).at)
        return field

    def _add_positions(self, domain: str, key: str) -> None:
        rows = self.trained_rows(domain)
        reader = self.reader(domain, rows.block, rows.time)
        at: Association | None = None
        columns, width = rows.columns, self.wanted[key].width
        if mesh := reader.mesh():
            at = rows.at if rows.at and mesh.dimension else "point"
            self.rows[domain] = mesh.rows(at)
            if width == 2 and not columns and flattened(mesh.positions(at), True).shape[1] > width:
                raise DataError(f"{reader.path} does not lie in one xy plane, as the training cases did.")
        else:
            points = real_array(reader.array(None), reader.path)
            if width == 2 and not columns:
                points = flattened(points, True)
                self.readers[label_of(domain)] = GivenArray(reader.path, points)
            if points.ndim != 2 or points.shape[1] != width or not len(points):
                raise DataError(
                    f"{reader.path} has the shape {list(points.shape)}. Give points as [rows, {width}]."
                )
            self.rows[domain], columns = len(points), ()
        self.sources[key] = FieldSource(file=label_of(domain), at=at, columns=columns)

    def _add_values(self, key: str) -> None:
        field, derivation = self.wanted[key], self.geometry.derived.get(key)
        if field.domain is None and isinstance(text := self.given.get(key), str):
            raise DataError(f"is the text {quoted(text)}. Give {self.described(key)}.")
        if key in self.given and not is_mesh(self.given[key]):
            reader = self.reader(key, ())
            values = as_field(reader.array(None), field, reader.path)
            if field.domain and len(values) != self.rows[field.domain]:
                at = self.sources[self.positions[field.domain]].at or "point"
                raise DataError(
                    f"has {counted(len(values), 'row')}, but {quoted(field.domain)} has "
                    f"{counted(self.rows[field.domain], at)}. Give one row for each."
                )
            self.readers[label_of(key)] = GivenArray(reader.path, values)
            self.sources[key] = FieldSource(file=label_of(key))
        elif field.is_target and field.domain:
            self._add_output(key, field.domain)
        elif derivation and derivation.derive == "block":
            add_patches(self, key, derivation)
        elif derivation:
            add_derived(self, key, derivation)
        elif key in self.given:
            open_given(Path(label_of(key)), self.given[key], None)  # Refuses a path that leads nowhere.
            raise DataError(f"was not derived from a mesh in training. Give {self.described(key)}.")

    def _add_output(self, key: str, domain: str) -> None:
        """Finds a time step of an output on a mesh: under its key, or under the name that training read."""
        rows, argument = self.trained_rows(domain), key if key in self.given else domain
        mesh, trajectory = self.reader(argument, rows.block).mesh(), self.geometry.trajectory
        trained = trajectory.outputs.get(key) if trajectory else None
        source = FieldSource(file=label_of(argument), at=rows.at or "point", array=key)
        if mesh and mesh.associations(key):
            self.sources[key] = source
        elif not (mesh and trained and all(map(mesh.associations, trained.array))):
            names = f"{listed(trained.array)} or " if trained else ""
            raise CheckError(
                f"The model goes on from the history of {quoted(key)}. Give that as an array, or give meshes "
                f"that have it as {names}{quoted(key)}."
            )
        elif trained.is_rescaled:
            raise CheckError(
                f'Training read {listed(trained.array)} with a "scale" or an "offset", so the unit of that '
                f"array is not known. Give {quoted(key)} in the data spec's unit: as an array, or under that "
                "name on the mesh."
            )
        else:
            self.sources[key] = source.model_copy(update={"array": trained.array, "columns": trained.columns})
