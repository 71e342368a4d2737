"""From a caller's meshes, arrays and numbers to a sample."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from typedflow.data.config.dataset import Association, FieldSource, Time
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats, Reader
from typedflow.data.geometry_sources import Derivation, DomainRows, GeometrySources
from typedflow.data.given.layout import GivenArray, GivenLayout, GivenMesh
from typedflow.data.given.opening import MESHES, opened
from typedflow.data.places import flattened
from typedflow.data.reader import CaseReader
from typedflow.data.stamps import StampedValues, stamp_of
from typedflow.data.store.record import file_name
from typedflow.data.tensors import as_field, check_finite_fields, real_array
from typedflow.schema.errors import CheckError, DataError
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField, spec_fields
from typedflow.specs.model import ModelDataSpecs
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path

# The argument that stands for the body, also where the data spec has no such domain.
BODY = "surface"


class GivenCase:
    """Matches a caller's arguments to the keys of a sample.

    Args:
        specs: The data spec.
        geometry: How the training cases were made of their meshes.
        wanted: The keys to read. An optional one is left out unless it is given or can be derived.
        given: Each domain's points by its name, and any other value by its key.
    """

    def __init__(
        self,
        specs: ModelDataSpecs,
        geometry: GeometrySources,
        wanted: Mapping[str, SampleField],
        given: Mapping[str, object],
    ) -> None:
        self._geometry, self._wanted = geometry, wanted
        self._given = {name: value for name, value in given.items() if value is not None}
        self._positions = {
            each.domain: key for key, each in wanted.items() if each.role == "position" and each.domain
        }
        self._check_names(specs)
        files = [user_path(each) for each in self._given.values() if isinstance(each, str | os.PathLike)]
        self.name = files[0].name if files else "given"
        self._readers: dict[str, Reader] = {}
        self._sources: dict[str, FieldSource] = {}
        self.rows: dict[str, int] = {}
        """The number of each domain's given rows."""
        for domain, key in self._positions.items():
            with naming(self.name, key):
                self._add_positions(domain, key)
        for key in [key for key in wanted if key not in self._sources]:
            with naming(self.name, key):
                self._add_values(key)
        root = (files[0].parent if files else Path()).resolve()
        self.layout = GivenLayout(
            root, specs, spec_fields(specs), self._sources, (), origin=geometry.origin, readers=self._readers
        )

    def read(self, added_rows: Mapping[str, int], allow_rounding: bool) -> dict[str, Tensor]:
        """The sample, with further rows on the faces of some domains, after the given ones."""
        readers, keys = dict(self._readers), [key for key in self._wanted if key in self._sources]
        for domain, count in added_rows.items():
            mesh, at = self._readers[_label(domain)], self._sources[self._positions[domain]].at
            assert isinstance(mesh, GivenMesh)
            sampled = unseen_by_mypy(MESHES).SampledMesh(mesh.rows, at, count)
            readers[_label(domain)] = GivenMesh(sampled, mesh.source)
            for key in keys:
                if self._wanted[key].domain == domain and isinstance(
                    each := readers.get(_label(key)), GivenArray
                ):
                    readers[_label(key)] = GivenArray(each.path, sampled.extended(each.values))
        self.layout = replace(self.layout, allow_rounding=tuple(keys))
        lenient = replace(self.layout, readers=readers)
        try:
            layout = lenient if allow_rounding else replace(lenient, allow_rounding=())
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

    @property
    def identity(self) -> str:
        """Its name, with a stamp of the points that no file holds."""
        stamps = []
        for name in sorted(self._given):
            reader = self._readers.get(_label(name))
            has_points = name in self._positions or isinstance(reader, GivenMesh)
            if reader and has_points and not isinstance(self._given[name], str | os.PathLike):
                points = mesh.points if (mesh := reader.mesh()) else reader.array(None)
                stamps.append(StampedValues.of(np.asarray(points)).stamp)
        return f"{self.name} {stamp_of(stamps)}" if stamps else self.name

    def has_faces(self, domain: str) -> bool:
        mesh = self._readers[_label(domain)].mesh()
        return mesh is not None and mesh.dimension in (1, 2)

    def _check_names(self, specs: ModelDataSpecs) -> None:
        others = [key for key in self._wanted if key not in self._positions.values()]
        meshes = [self._mesh_argument(key) for key in others if key in self._geometry.derived]
        known = list(dict.fromkeys([*self._positions, *filter(None, meshes), *others]))
        for name in self._given:
            if name not in known:
                keys = {specs.position_key(domain): domain for domain in self._positions}
                fix = did_you_mean(keys.get(name, name), known)
                raise CheckError(
                    f"The model takes no {quoted(name)}.{fix} Its arguments are {listed(known)}."
                )
        needed = [
            key for key in others if not self._wanted[key].optional and key not in self._geometry.derived
        ]
        if missing := [name for name in (*self._positions, *needed) if name not in self._given]:
            raise CheckError(
                f"The model needs {'; '.join(map(self._described, missing))}. Give each by its name."
            )

    def _described(self, name: str) -> str:
        if name in self._positions:
            return f"{quoted(name)}, a mesh file, a mesh or an array of points"
        domain, width, *_ = self._wanted[name]
        return f"{quoted(name)}, {counted(width, 'number')}" + f" for each row of {quoted(domain)}" * bool(
            domain
        )

    def _mesh_argument(self, key: str) -> str | None:
        """The argument whose mesh a key is derived from, unless the key has to be given one itself."""
        derived, own = self._geometry.derived, self._wanted[key].domain
        if isinstance(mesh := derived[key].mesh, str):
            return mesh
        # Training took it from a mesh apart, such as the body's STL beside the solver's wall. Of several such
        # meshes, or one that the surface has a distance to, nothing says which is the body.
        distances = {name: each for name, each in derived.items() if each.mesh != self._wanted[name].domain}
        is_only = {each.mesh for each in distances.values()} == {mesh}
        is_apart = any(
            each.derive == "sdf" and self._wanted[name].domain == BODY and name != "surface_sdf"
            for name, each in distances.items()
        )
        return BODY if is_only and not is_apart and own else None

    def _add_positions(self, domain: str, key: str) -> None:
        rows = self._geometry.rows.get(domain, DomainRows())
        reader = self._reader(domain, rows.block, rows.time)
        at: Association | None = None
        columns, width = rows.columns, self._wanted[key].width
        if mesh := reader.mesh():
            at = rows.at if rows.at and mesh.dimension else "point"
            self.rows[domain] = mesh.rows(at)
            if width == 2 and not columns and flattened(mesh.positions(at), True).shape[1] > width:
                raise DataError(f"{reader.path} does not lie in one xy plane, as the training cases did.")
        else:
            points = real_array(reader.array(None), reader.path)
            if width == 2 and not columns:
                points = flattened(points, True)
                self._readers[_label(domain)] = GivenArray(reader.path, points)
            if points.ndim != 2 or points.shape[1] != width or not len(points):
                raise DataError(
                    f"{reader.path} has the shape {list(points.shape)}. Give points as [rows, {width}]."
                )
            self.rows[domain], columns = len(points), ()
        self._sources[key] = FieldSource(file=_label(domain), at=at, columns=columns)

    def _add_values(self, key: str) -> None:
        field, derivation = self._wanted[key], self._geometry.derived.get(key)
        if field.domain is None and isinstance(text := self._given.get(key), str):
            raise DataError(f"is the text {quoted(text)}. Give {self._described(key)}.")
        if (
            key in self._given
            and not (reader := self._reader(key, derivation.block if derivation else ())).mesh()
        ):
            values = as_field(reader.array(None), field, reader.path)
            if field.domain and len(values) != self.rows[field.domain]:
                at = self._sources[self._positions[field.domain]].at or "point"
                raise DataError(
                    f"has {counted(len(values), 'row')}, but {quoted(field.domain)} has "
                    f"{counted(self.rows[field.domain], at)}. Give one row for each."
                )
            self._readers[_label(key)], self._sources[key] = (
                GivenArray(reader.path, values),
                FieldSource(file=_label(key)),
            )
        elif derivation:
            self._add_derived(key, derivation)
        elif key in self._given:
            raise DataError(f"was not derived from a mesh in training. Give {self._described(key)}.")

    def _add_derived(self, key: str, derivation: Derivation) -> None:
        field = self._wanted[key]
        argument = key if key in self._given else self._mesh_argument(key)
        rows = self._geometry.rows.get(field.domain or "", DomainRows())
        mesh = self._reader(argument, derivation.block) if argument and argument in self._given else None
        if argument == key and derivation.mesh == field.domain and self._takes_as_rows(field.domain, mesh):
            argument, mesh = field.domain, self._readers[_label(field.domain)]
        is_own = argument == field.domain == derivation.mesh
        if (
            not isinstance(mesh, GivenMesh)
            or not mesh.rows.dimension
            or (derivation.derive == "area" and not is_own)
        ):
            if field.optional and key not in self._given:
                return
            source = f"a mesh with faces as {quoted(argument or key)}"
            if derivation.derive == "area":
                source = f"a mesh with faces as {quoted(field.domain)}"
            raise CheckError(
                f"{quoted(key)} is derived from a mesh. Give {source}, or {self._described(key)}."
            )
        if rows.at is None if derivation.derive == "area" else derivation.fluid_side is None:
            raise CheckError(
                f"The state was made without the data, so it does not say how {quoted(key)} lay on the mesh: "
                "at points or cells, and facing which side. Give it, or make the state again beside the data."
            )
        if derivation.fluid_side == "unclear" and not mesh.rows.knows_fluid:
            raise CheckError(
                f"In training {quoted(key)} faced the fluid, whose side the walls' shape does not show, as a "
                "floor's does not. Give a case of OpenFOAM or CGNS, which says where its fluid is, or "
                f"{self._described(key)}."
            )
        if rows.columns and not self._readers[_label(field.domain or "")].mesh():
            raise CheckError(
                f"The positions of {quoted(field.domain)} are only some coordinates of a mesh's points, so "
                f"{quoted(key)} cannot be derived at an array. Give a mesh, or {self._described(key)}."
            )
        label, meshes, faces = _label(argument or key), unseen_by_mypy(MESHES), mesh.rows
        sides = {each.fluid_side for each in self._geometry.derived.values() if each.derive != "area"}
        # As in training, the rows are not this mesh's own, so a normal is the way to its nearest face.
        if not is_own and (argument == field.domain or len(sides) > 1):
            label, faces = f"{label}@{derivation.fluid_side}", meshes.twin_of(faces)
        if derivation.derive != "area":
            self._readers[label] = GivenMesh(meshes.facing(faces, derivation.fluid_side), mesh.source)
        self._sources[key] = FieldSource(
            file=label,
            derive=derivation.derive,
            columns=derivation.columns,
            scale=(-1,) * (derivation.sign < 0),
        )

    def _takes_as_rows(self, domain: str, given: Reader | None) -> bool:
        """Whether a mesh under a feature's key has the domain's very rows. It then stands for bare points."""
        if not isinstance(given, GivenMesh) or not given.rows.dimension:
            return False
        rows, points = self._geometry.rows.get(domain, DomainRows()), self._points(domain)
        if not np.array_equal(given.rows.positions(at := rows.at or "point")[:, : points.shape[1]], points):
            return False
        if not self.has_faces(domain):
            self._readers[_label(domain)] = given
            source = FieldSource(file=_label(domain), at=at, columns=rows.columns)
            self._sources[self._positions[domain]] = source
        return True

    def _points(self, domain: str) -> Floats:
        reader, at = self._readers[_label(domain)], self._sources[self._positions[domain]].at
        return mesh.positions(at or "point") if (mesh := reader.mesh()) else np.asarray(reader.array(None))

    def _reader(self, name: str, block: tuple[str, ...], time: Time = None) -> Reader:
        if _label(name) not in self._readers:
            self._readers[_label(name)] = opened(Path(_label(name)), self._given[name], block, time)
        return self._readers[_label(name)]


def _label(argument: str) -> str:
    return file_name(argument, "")
