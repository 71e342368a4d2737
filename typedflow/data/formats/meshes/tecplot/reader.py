"""Tecplot files in text form. VTK's reader guesses the coordinates, and skips or scrambles many zones."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyvista

from typedflow.data.config.dataset import Association
from typedflow.data.formats.mesh import Mesh, Piece, put, size
from typedflow.data.formats.meshes.blocks import chosen_blocks, distinct_names
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.tecplot.records import TecplotFile, read_records, unquoted
from typedflow.data.formats.meshes.tecplot.zones import ZoneData
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed

# The unit of "X [m]" or "X (m)", and the scale of "x/c".
_UNIT = re.compile(r"\s*[\[(/].*")


class TecplotReader(MeshReader):
    revision = 1

    def times(self) -> list[float]:
        return sorted({time for zone in self._records.zones if (time := zone.time) is not None})

    def mesh(self, block: Sequence[str] = ()) -> Mesh:
        """Without `time`, each time step is a block, and any blocks of one time may be chosen."""
        chosen = chosen_blocks(self.path, list(self._zones), block) if block else self._zones
        if len({self._zones[each].zone.time for each in chosen} - {None}) > 1:
            _ = self.time  # It asks for one, and lists them.
        mesh = super().mesh(block)
        blocks = tuple(piece.block for piece in mesh.pieces)
        unplaced = [self._zones[each].zone for each in blocks if not self._axes(self._zones[each])]
        if unplaced and not isinstance(mesh, _Unplaced):
            self._meshes[blocks] = _Unplaced(mesh, [unquoted(name) for name in unplaced[0].variables])
        return self._meshes[blocks]

    def _read(self) -> list[Piece]:
        return [Piece(block, self._grid(data)) for block, data in self._zones.items()]

    @cached_property
    def _records(self) -> TecplotFile:
        return read_records(self.path)

    @cached_property
    def _zones(self) -> dict[str, ZoneData]:
        """The zones of the time that is read, by their blocks."""
        zones: list[ZoneData] = []
        for zone in self._records.zones:
            zones.append(ZoneData(zone, self._records.text, zones))
        if self.options.time is not None:
            zones = [each for each in zones if each.zone.time in (None, self.time)]
        return dict(zip(distinct_names([each.zone.title for each in zones]), zones, strict=True))

    def _axes(self, data: ZoneData) -> Mapping[int, int]:
        """For each axis the place of its variable, or nothing if the file leaves that open."""
        names = [unquoted(name).strip().lower() for name in data.zone.variables]
        nodal = {place: name for place, name in enumerate(names) if data.locations[place] == "point"}
        aux = {key.lower(): value.strip() for key, value in self._records.aux.items()}
        given = (aux.get(f"common.{letter}var", "") for letter in "xyz")
        declared = {axis: int(each) - 1 for axis, each in enumerate(given) if each.isdigit() and int(each)}
        least, named = 3 if data.is_volume else 2, _named_axes(nodal)
        for axes in (named if declared.items() <= named.items() else declared, named):
            if len(axes) >= least and set(axes.values()) <= set(nodal):
                return axes
        # The leading variables are the default. But for a volume, the third may be z or a field.
        is_clear = data.is_volume or len(nodal) == 2 < len(names)
        leading = {axis: axis for axis in range(least)}
        return leading if is_clear and set(leading) <= set(nodal) and named.items() <= leading.items() else {}

    def _grid(self, data: ZoneData) -> pyvista.DataSet:
        zone, values, axes, wanted = data.zone, data.values, self._axes(data), self.options.wanted or ()
        if not values:
            return pyvista.PolyData()
        points = np.zeros((data.rows("point"), 3))
        for axis, place in axes.items():
            # Tecplot takes a passive variable for 0, and that is how a plane's z is left out.
            points[:, axis] = values.get(place, 0)
        grid = data.grid(points)
        for place, name in enumerate(distinct_names([unquoted(name) for name in zone.variables])):
            spellings = dict.fromkeys([name, _as_in_paraview(zone.variables[place])])
            for spelling in spellings if place in values else ():
                if spelling in wanted or (spelling == name and place not in axes.values()):
                    put(grid, data.locations[place], spelling, values[place])
        for name, value in (self._records.aux | zone.aux).items():
            with suppress(ValueError):
                grid.field_data[name] = [float(value)]
        return grid


class _Unplaced(Mesh):
    """Zones whose coordinates are not known. They have arrays, of which a source may name the positions."""

    def __init__(self, mesh: Mesh, variables: list[str]) -> None:
        super().__init__(mesh.path, mesh.pieces)
        self._variables = variables

    def rows(self, at: Association) -> int:
        return sum(size(piece.data, at) for piece in self.pieces)

    @cached_property
    def whole(self) -> pyvista.DataSet:
        raise DataError(
            f"{self.path}: does not say which of {listed(self._variables)} are its coordinates. For point "
            'data, name them as the "array" of the positions. Or number them in the file, in lines such as '
            'DATASETAUXDATA Common.XVar="1", with YVar and, in three dimensions, ZVar.'
        )


def _named_axes(names: dict[int, str]) -> dict[int, int]:
    """The variables that are called x, y and z, or that differ from the first one in just that letter."""
    stems = {_UNIT.sub("", name): place for place, name in reversed(names.items())}
    places = stems | {name: place for place, name in reversed(names.items())}
    first = _UNIT.sub("", names.get(0, ""))
    like_first = [(first[:at], first[at + 1 :]) for at, letter in enumerate(first) if letter in "xyz"]
    plain = [("", ""), ("coordinate", "")]
    for before, after in plain + like_first if {"x", "y"} <= set(names.values()) else like_first + plain:
        forms = enumerate(before + letter + after for letter in "xyz")
        if len(axes := {axis: places[name] for axis, name in forms if name in places}) > 1:
            return axes
    return {}


def _as_in_paraview(name: str) -> str:
    return name[1:-1].translate(str.maketrans("()/", "[]_")) if name.startswith('"') else name.upper()
