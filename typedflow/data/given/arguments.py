"""A caller's arguments, beside the keys that a model takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from typedflow.data.config.dataset import FieldSource, Time
from typedflow.data.config.structure import GridConfig
from typedflow.data.formats.protocol import Floats, Reader
from typedflow.data.geometry_sources import DomainRows, GeometrySources
from typedflow.data.given.grids import GivenGrid
from typedflow.data.given.opening import open_rows
from typedflow.data.store.record import file_name
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField
from typedflow.specs.model import ModelDataSpecs

# The argument that stands for the body, also where the data spec has no such domain.
BODY = "surface"


class Training(NamedTuple):
    """What a state says of the cases that a model takes."""

    specs: ModelDataSpecs
    geometry: GeometrySources
    wanted: Mapping[str, SampleField]
    """The keys to read, at one time step. An optional one is left out unless given or derivable."""
    grid: GridConfig | None

    @property
    def positions(self) -> dict[str, str]:
        """The key of each domain's positions."""
        fields = self.wanted.items()
        return {each.domain: key for key, each in fields if each.role == "position" and each.domain}

    @property
    def needed(self) -> list[str]:
        """The arguments that can neither be derived, nor read from a mesh, nor left out."""
        keys = [
            key
            for key, field in self.wanted.items()
            if key not in self.positions.values() and key not in self.geometry.derived
            if not (field.optional or field.is_structure or (field.is_target and field.domain))
        ]
        return [*(domain for domain in self.positions if self.even_grid(domain) is None), *keys]

    def even_grid(self, domain: str) -> tuple[int, ...] | None:
        """The shape of a grid whose positions ran evenly from 0 to 1, as training's files had none."""
        is_grid = self.grid is not None and self.grid.domain == domain
        return self.geometry.rows.get(domain, DomainRows()).even_grid if is_grid else None


class GivenArguments:
    """Each domain's points are `given` by its name, and any other value by its key.

    Matching them to the model's keys fills `sources` and `readers`, which say how to read each key.
    """

    def __init__(self, training: Training, given: Mapping[str, object]) -> None:
        self.geometry, self.wanted = training.geometry, training.wanted
        self.given = {name: value for name, value in given.items() if value is not None}
        self.grid = GivenGrid(training.grid) if training.grid else None
        self.positions, self.even_grid = training.positions, training.even_grid
        self.readers: dict[str, Reader] = {}
        self.sources: dict[str, FieldSource] = {}
        self._check_names(training)

    def reader(self, name: str, block: tuple[str, ...], time: Time = None) -> Reader:
        if label_of(name) not in self.readers:
            self.readers[label_of(name)] = open_rows(Path(label_of(name)), self.given[name], block, time)
        return self.readers[label_of(name)]

    def trained_rows(self, domain: str) -> DomainRows:
        return self.geometry.rows.get(domain, DomainRows())

    def has_faces(self, domain: str) -> bool:
        mesh = self.readers[label_of(domain)].mesh()
        return mesh is not None and mesh.dimension in (1, 2)

    def points(self, domain: str) -> Floats:
        reader, at = self.readers[label_of(domain)], self.sources[self.positions[domain]].at
        return mesh.positions(at or "point") if (mesh := reader.mesh()) else np.asarray(reader.array(None))

    def described(self, name: str) -> str:
        domain, width, *_ = self.wanted[self.positions.get(name, name)]
        if grid := self.grid_of(domain):
            mesh = ", a structured mesh or the grid's positions" * (name in self.positions)
            return f"{quoted(name)}{mesh} as {grid.form(width)}"
        if name in self.positions:
            return f"{quoted(name)}, a mesh file, a mesh or an array of points"
        per_row = f" for each row of {quoted(domain)}" if domain else ""
        return f"{quoted(name)}, {counted(width, 'number')}{per_row}"

    def mesh_argument(self, key: str) -> str | None:
        """The argument whose mesh a key is derived from, unless the key has to be given one itself."""
        derived, own = self.geometry.derived, self.wanted[key].domain
        if isinstance(mesh := derived[key].mesh, str):
            return mesh
        if derived[key].derive == "block":
            return None
        derived = {name: each for name, each in derived.items() if each.derive != "block"}
        # Training took it from a mesh apart, such as the body's STL beside the solver's wall. Of several such
        # meshes, or one that the surface has a distance to, nothing says which is the body.
        distances = {name: each for name, each in derived.items() if each.mesh != self.wanted[name].domain}
        is_only = {each.mesh for each in distances.values()} == {mesh}
        is_apart = any(
            each.derive == "sdf" and self.wanted[name].domain == BODY and name != "surface_sdf"
            for name, each in distances.items()
        )
        return BODY if is_only and not is_apart and own else None

    def grid_of(self, domain: str | None) -> GivenGrid | None:
        return self.grid if self.grid and self.grid.domain == domain else None

    def _check_names(self, training: Training) -> None:
        others = [key for key in self.wanted if key not in self.positions.values()]
        meshes = [self.mesh_argument(key) for key in others if key in self.geometry.derived]
        known = list(dict.fromkeys([*self.positions, *filter(None, meshes), *others]))
        for name in self.given:
            if name not in known:
                keys = {training.specs.position_key(domain): domain for domain in self.positions}
                fix = did_you_mean(keys.get(name, name), known)
                raise CheckError(
                    f"The model takes no {quoted(name)}.{fix} Its arguments are {listed(known)}."
                )
        if missing := [name for name in training.needed if name not in self.given]:
            raise CheckError(
                f"The model needs {'; '.join(map(self.described, missing))}. Give each by its name."
            )


def label_of(argument: str) -> str:
    """The file name that stands for an argument in a `GivenLayout`."""
    return file_name(argument, "")
