"""From a caller's meshes, arrays and numbers to a sample."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from typedflow.data.config.dataset import Association, FieldSource, Time
from typedflow.data.faults import naming
from typedflow.data.formats import open_file
from typedflow.data.formats.protocol import Reader
from typedflow.data.geometry_sources import Derivation, DomainRows, GeometrySources
from typedflow.data.given.layout import GivenArray, GivenLayout, GivenMesh
from typedflow.data.places import flattened
from typedflow.data.reader import CaseReader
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
_MESHES = "typedflow.data.given.meshes"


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
            sampled = unseen_by_mypy(_MESHES).SampledMesh(mesh.rows, at, count)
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
        if derivation.derive == "area" and rows.at is None:
            raise CheckError(
                f"The state was made without the data, so it does not say whether {quoted(key)} is the area "
                "of points or of cells. Give it, or make the state again beside the data."
            )
        if rows.columns and not self._readers[_label(field.domain or "")].mesh():
            raise CheckError(
                f"The positions of {quoted(field.domain)} are only some coordinates of a mesh's points, so "
                f"{quoted(key)} cannot be derived at an array. Give a mesh, or {self._described(key)}."
            )
        label = _label(argument or key)
        if argument == field.domain and not is_own:
            # As in training, the rows are not this mesh's own, so a normal is the way to its nearest face.
            label += "@apart"
            self._readers.setdefault(
                label, GivenMesh(unseen_by_mypy(_MESHES).twin_of(mesh.rows), mesh.source)
            )
        self._sources[key] = FieldSource(
            file=label,
            derive=derivation.derive,
            columns=derivation.columns,
            scale=(-1,) * (derivation.sign < 0),
        )

    def _reader(self, name: str, block: tuple[str, ...], time: Time = None) -> Reader:
        if _label(name) not in self._readers:
            self._readers[_label(name)] = _opened(Path(_label(name)), self._given[name], block, time)
        return self._readers[_label(name)]


def _label(argument: str) -> str:
    return file_name(argument, "")


def _opened(name: Path, value: object, block: tuple[str, ...], time: Time) -> Reader:
    """Training's `block` and `time` choose only where there is a choice."""
    if isinstance(value, str | os.PathLike):
        if not (path := user_path(value).absolute()).exists():
            raise DataError(f"{path}: there is no such file. Correct the path.")
        if not (source := open_file(path)).associations:
            return GivenArray(path, real_array(source.array(None), path))
        if len(source.times()) > 1:
            source = open_file(path, time if time in source.times() else "last")
    # Every object of VTK has it, and so has a mesh's array of points. Other arrays need no VTK.
    elif hasattr(value, "IsA") and not isinstance(value, np.ndarray):
        source = unseen_by_mypy(_MESHES).MemoryReader(name, value)
    else:
        return GivenArray(name, np.array(real_array(value, name)))
    blocks = source.blocks()
    try:
        mesh = source.mesh(block if blocks else ())
    except DataError as error:
        then = listed(block) if block else "one mesh"
        raise DataError(
            f"{source.path}: has the blocks {listed(blocks)}, and training read {then}. "
            "Give one mesh, such as a block of pyvista.read(file), or all of them by its combine()."
        ) from error
    assert mesh is not None
    return GivenMesh(mesh, source)
