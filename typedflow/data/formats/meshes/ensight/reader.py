"""EnSight cases. VTK's readers make up values, drop variables by their names, and crash on cut files."""

from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from typedflow.data.config.dataset import Association
from typedflow.data.formats.mesh import Piece, put
from typedflow.data.formats.meshes.blocks import distinct_names
from typedflow.data.formats.meshes.ensight.case import CaseFile, CaseVariable, FileLine, StepFile
from typedflow.data.formats.meshes.ensight.parts import GeometryFile, GeometryPart, particles
from typedflow.data.formats.meshes.ensight.streams import Encoding, Singles, open_step, possible_encodings
from typedflow.data.formats.meshes.ensight.variables import by_row, part_values
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.timelines import shown_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# Parts are numbered from 1.
_PARTICLES = -1


class EnSightReader(MeshReader):
    revision = 1

    def files(self) -> list[Path]:
        return self._case.files()

    def times(self) -> list[float]:
        """The times of all time sets. One that two time steps of a set have is listed twice."""
        found = Counter[float]()
        for each in self._case.time_sets.values():
            found |= Counter(each.times)
        return sorted(found.elements())

    def _read(self) -> list[Piece]:
        case, (geometry, encoding) = self._case, self._geometry()
        parts = dict(geometry.parts)
        if "measured" in case.geometries:
            parts[_PARTICLES] = particles(open_step(self._latest(case.geometries["measured"]), encoding))
        unread: dict[Association, list[str]] = {"point": [], "cell": []}
        wanted, refused = self.options.wanted, {}
        # One file holds a variable for all parts, so they share what is unread and refused.
        for variable in case.variables:
            at: Association = "cell" if variable.per == "element" else "point"
            if wanted is not None and variable.name not in wanted:
                unread[at].append(variable.name)
                continue
            try:
                steps = [self._step(entry, variable.name) for entry in variable.entries]
                found = _values(variable, steps, geometry, encoding, parts.get(_PARTICLES))
            except DataError as error:
                unread[at].append(variable.name)
                refused[variable.name], found = error, {}
            for number, values in found.items():
                if len(values):
                    rows = values[:, 0] if values.shape[1] == 1 else values
                    put(parts[number].data, at, variable.name, rows)
        for name, value in self._constants().items():
            for part in parts.values():
                part.data.field_data[name] = [value]
        blocks = zip(distinct_names([part.name for part in parts.values()]), parts.values(), strict=True)
        return [Piece(block, part.data, unread, refused) for block, part in blocks]

    @cached_property
    def _case(self) -> CaseFile:
        return CaseFile(self.path)

    def _geometry(self) -> tuple[GeometryFile, Encoding]:
        case, model = self._case, self._case.geometries["model"]
        step, failures = self._latest(model), []
        with_cells = step if case.cells_step is None else case.step(model, case.cells_step)
        for encoding in possible_encodings(with_cells.path):
            stream = open_step(with_cells, encoding)
            try:
                geometry = GeometryFile(stream, case.is_gold)
            except DataError as error:
                failures.append((stream.at, error))
                continue
            if step != with_cells:
                geometry = GeometryFile(open_step(step, encoding), case.is_gold, geometry)
            return geometry, encoding
        # The right byte order gets furthest.
        raise max(failures, key=lambda failure: failure[0])[1]

    def _place(self, times: list[float]) -> int | None:
        """The index among `times` of the time that is read, or None if they lack it."""
        places = [place for place, time in enumerate(times) if time == self.time]
        if len(places) > 1 and self.options.time != "last":
            raise DataError(
                f"{self.path}: {len(places)} steps have the time {shown_time(times[places[0]])}. "
                'Correct its "time values".'
            )
        return places[-1] if places else None

    def _latest(self, geometry: FileLine) -> StepFile:
        """The geometry's file at the time that is read. A geometry holds until its next time step."""
        times, now = self._case.times_of(geometry), self.time or 0
        if (place := self._place(times)) is None:
            place = max((place for place, time in enumerate(times) if time < now), default=0)
        return self._case.step(geometry, place)

    def _step(self, entry: FileLine, name: str) -> StepFile:
        if (place := self._place(times := self._case.times_of(entry))) is None and times:
            raise DataError(
                f"{self.path}: {quoted(name)} has no values at the time {shown_time(self.time or 0)}. "
                f'Set "time" to one of its own, which run from {shown_time(times[0])} to '
                f"{shown_time(times[-1])}."
            )
        return self._case.step(entry, place or 0)

    def _constants(self) -> dict[str, float]:
        found = {}
        for name, (time_set, values) in self._case.constants.items():
            times = self._case.time_sets.get(time_set or 1) if len(values) > 1 else None
            if (place := self._place(times.times) if times else 0) is not None and place < len(values):
                found[name] = values[place]
        return found


def _values(
    variable: CaseVariable,
    steps: list[StepFile],
    geometry: GeometryFile,
    encoding: Encoding,
    measured: GeometryPart | None,
) -> dict[int, Singles]:
    """A variable's values by the number of their part. A complex scalar has two columns."""
    if variable.per == "measured node" and measured:
        (stream := open_step(steps[0], encoding)).line()
        return {_PARTICLES: by_row(stream, measured.data.n_points, variable.width)}
    per_node = variable.per != "element"
    read = [part_values(open_step(step, encoding), geometry, variable.width, per_node) for step in steps]
    return {
        number: np.hstack([each[number] for each in read])
        for number in read[0]
        if all(number in each for each in read)
    }
