"""The meshes that take a case's results: its own, or ones that are made of its positions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import ASSOCIATIONS, Association, Time
from typedflow.data.formats import stem
from typedflow.data.formats.mesh import GHOST_ARRAYS, Mesh, Piece, attributes, put
from typedflow.data.formats.meshes.writing import is_written_as_read, writable
from typedflow.data.formats.protocol import Reader, ReadOptions
from typedflow.data.layout import Layout, path_in_case
from typedflow.data.reader import CaseReader
from typedflow.data.store.record import SourceMesh, StoredCase, StoredField, file_name, unshuffled
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import shape_key
from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Writing VTK files"):
    import pyvista

Arrays = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class ResultMesh:
    """The mesh that takes a domain's fields."""

    mesh: Mesh
    at: Association
    name: str
    sources: list[Path]
    order: NDArray[Any] | None
    """For each row of a sample, its place among the mesh's."""

    def copy(self, bare: bool) -> pyvista.DataSet:
        """A `bare` one has none of the file's own values, which are those of some other time."""
        data = self.mesh.whole.copy(deep=False)
        if bare:
            data.clear_data()
            for at in ASSOCIATIONS:
                for name in filter((held := attributes(self.mesh.whole, at)).__contains__, GHOST_ARRAYS):
                    put(data, at, name, held[name])
        return data

    def fill(self, data: pyvista.DataSet, fields: Arrays, of_case: Arrays) -> None:
        for name, values in of_case.items():
            data.field_data[name] = values
        for name, values in fields.items():
            put(data, self.at, name, self.mesh.on_whole(unshuffled(values, self.order), self.at))


class ResultMeshes:
    """The meshes of a case, each read when it is first needed. One that moves is at first that of `step`."""

    def __init__(self, layout: Layout, case: str, step: int = 0) -> None:
        self._layout = layout
        self._case = case
        self._step = step
        self._stored = layout.store.case(case) if layout.store else None
        self._by_domain: dict[str, tuple[int, ResultMesh]] = {}
        self._by_file: dict[tuple[Path, Time], Reader] = {}
        self._were_touched: dict[str, bool] = {}

    def moves(self, domain: str) -> bool:
        """Whether each step has its own positions."""
        return self._layout.varies(self._layout.specs.position_key(domain))

    def of_domain(self, domain: str, step: int | None = None) -> ResultMesh:
        step = (self._step if step is None else step) if self.moves(domain) else 0
        if domain in self._by_domain and self._by_domain[domain][0] != step:
            del self._by_domain[domain]
            self._by_file.clear()
        if domain not in self._by_domain:
            layout, case = self._layout, self._case
            if self._stored:
                result = self._on_stored_mesh(domain, self._stored, step)
            else:
                source = CaseReader(layout, case, (), range(step, step + 1)).provenance.source_mesh(domain)
                result = self._on_mesh(domain, layout.root / case, source) if source else None
            self._by_domain[domain] = step, result or self._on_positions(domain, step)
        return self._by_domain[domain][1]

    def is_of_case(self, name: str, size: int, in_time: bool = False) -> bool:
        """Whether a field is one vector for the case: it has the name and the width of such a key."""
        fields = [
            (key, field) for key, field in self._layout.fields.items() if field.time_steps or not in_time
        ]
        return any(
            field.domain is None and size == field.width and (key == name or not self._named_domain(name))
            for key, field in fields
            if f"_{key}_" in f"_{name}_" and not field.is_structure
        )

    def first_domain(self) -> str:
        return self._present()[0]

    def find_domain(self, name: str, rows: int) -> str:
        named = self._named_domain(name)
        sizes = {domain: self._rows(domain) for domain in ([named] if named else self._present())}
        fitting = [domain for domain, size in sizes.items() if size == rows]
        if not fitting:
            have = ", ".join(f"{quoted(domain)} has {size}" for domain, size in sizes.items())
            raise DataError(
                f"has {rows} rows, but {have}. Give every row of the mesh, as `predict` returns them."
            )
        if len(fitting) > 1:
            raise DataError(f"has the rows of {listed(fitting)}. Start its name with the domain's.")
        return fitting[0]

    def _present(self) -> list[str]:
        specs = self._layout.specs
        found = [each for each in specs.domains if self._layout.has(self._case, specs.position_key(each))]
        return found or list(specs.domains)

    def _named_domain(self, name: str) -> str | None:
        """The domain of the longest sample key or domain that is a word of `name`."""
        domains = {key: field.domain for key, field in self._layout.fields.items() if field.domain}
        domains |= {domain: domain for domain in self._layout.specs.domains if domain not in domains}
        words = [word for word in domains if f"_{word}_" in f"_{name}_"]
        return domains[max(words, key=len)] if words else None

    def _rows(self, domain: str) -> int:
        result = self._by_domain[domain][1] if domain in self._by_domain else self.of_domain(domain)
        return result.mesh.rows(result.at)

    def _order(self, domain: str) -> NDArray[Any] | None:
        return self._stored.order(domain) if self._stored else None

    def _on_mesh(self, domain: str, folder: Path, source: SourceMesh) -> ResultMesh | None:
        path = path_in_case(folder, source.file)
        file = self._by_file.setdefault(
            (path, source.time),
            self._layout.open(path, ReadOptions(source.time, in_trajectory=source.in_trajectory)),
        )
        path = file.path
        if not isinstance(mesh := file.mesh(source.block), Mesh):
            return None
        mesh = (mesh.as_grid if source.as_grid else None) or mesh
        suffix = writable(mesh.whole)[1]
        if file.blocks():
            name = f"{stem(path)}_{file_name(domain, suffix)}"
        else:
            name = path.name if is_written_as_read(path) else stem(path) + suffix
        return ResultMesh(mesh, source.at, name, file.files(), self._order(domain))

    def _on_stored_mesh(self, domain: str, stored: StoredCase, step: int) -> ResultMesh | None:
        """The source's mesh, if it is still what was converted. A copy has other times, and will do."""
        store, record, source = self._layout.store, stored.record, stored.record.meshes.get(domain)
        if source is None or store is None or store.manifest.source is None:
            return None
        folder, key = store.root / store.manifest.source / self._case, self._layout.specs.position_key(domain)
        on_mesh = {
            name: field
            for name, field in record.fields.items()
            if field.inputs.domain == domain and field.inputs.files[0].file == source.file
        }
        if domain not in self._were_touched:
            self._were_touched[domain] = _were_touched(folder, list(on_mesh.values()))
        if key in on_mesh and on_mesh[key].varies:
            source = _at_step(source, on_mesh[key], stored, step)
        if (result := self._on_mesh(domain, folder, source)) is None:
            return None
        settings = on_mesh[key].inputs.settings if key in on_mesh else None
        are_its_points = settings is not None and "array" not in settings
        # A run that was continued or reconstructed is read from other files, and may have other rows.
        read = {path.resolve() for path in result.sources}
        is_superseded = bool(on_mesh) and not any(_is_read(each, folder, read) for each in on_mesh.values())
        if is_superseded and not are_its_points:
            raise _changed_source(path_in_case(folder, source.file))
        # Only the ends of the files have been compared, so the rows must show that they are the same.
        if settings is not None and are_its_points and (is_superseded or step or self._were_touched[domain]):
            then = stored.in_source_order(key, range(step, step + 1))
            then = then.reshape(len(then), -1)
            columns: Any = settings.get("columns", slice(then.shape[1]))
            points = result.mesh.positions(source.at)[:, columns]
            now = self._layout.total_rescaling(key).apply(points) - np.array(record.origin or 0.0)
            if not np.array_equal(now.astype(then.dtype), then):
                raise _changed_source(path_in_case(folder, source.file))
        return result

    def moved_to(self, domain: str, positions: NDArray[np.float32]) -> pyvista.DataSet:
        """The bare mesh with its points at `positions`, which are as a sample has them."""
        layout, key, result = self._layout, self._layout.specs.position_key(domain), self.of_domain(domain, 0)
        if result.at != "point" or positions.size != len(positions) * layout.fields[key].width:
            raise DataError(
                f"{quoted(key)} can place only the points of a mesh, with all their coordinates. Give it "
                "another name."
            )
        given = self._in_files(key, unshuffled(positions.reshape(len(positions), -1), result.order))
        stored = self._stored and self._stored.record.fields.get(key)
        settings: Any = stored.inputs.settings if stored else layout.settings(key)
        columns = None if settings.keys() & {"array", "axes"} else settings.get("columns")
        data = result.copy(bare=True)
        if isinstance(data, pyvista.ImageData | pyvista.RectilinearGrid):
            data = data.cast_to_structured_grid()
        points, placed = np.array(data.points, np.float64), result.mesh.on_whole(given, "point")
        is_row = np.flatnonzero(~np.isnan(placed[:, 0]))
        points[is_row[:, None], columns or [*range(given.shape[1])]] = placed[is_row]
        data.SetPoints(pyvista.vtk_points(points))
        return data

    def _in_files(self, key: str, positions: NDArray[Any]) -> NDArray[Any]:
        """A sample's positions in the coordinates of the source's files, which all results have."""
        if origin := self._layout.total_origin:
            positions = positions + np.array(origin)
        return self._layout.total_rescaling(key).undo(positions)

    def _on_positions(self, domain: str, step: int) -> ResultMesh:
        """A structured grid for a `grid` that VTK can hold, or else a cloud."""
        layout, key, order = self._layout, self._layout.specs.position_key(domain), self._order(domain)
        keys = [key, *filter(layout.fields.__contains__, [shape_key(domain)])]
        positions, *grid = CaseReader(layout, self._case, keys, range(step, step + 1)).opened().values()
        shape = grid[0].view().tolist() if grid else []
        if is_structured := 0 < len(shape) <= 3:
            # VTK's first axis runs fastest, and a sample's last.
            places = np.arange(positions.shape[0]).reshape(shape, order="F").ravel()
            order = places if order is None else places[order]
        points = self._in_files(key, unshuffled(positions.view().reshape(positions.shape[0], -1), order))
        points = np.pad(points[:, :3], ((0, 0), (0, max(3 - points.shape[1], 0))))
        data = _structured(points, shape) if is_structured else pyvista.PolyData(points)
        path = layout.file(self._case, key)
        return ResultMesh(
            Mesh(path, [Piece("", data)]), "point", file_name(domain, writable(data)[1]), [path], order
        )


def _structured(points: NDArray[Any], shape: list[int]) -> pyvista.StructuredGrid:
    grid = pyvista.StructuredGrid()
    grid.points, grid.dimensions = points, [*shape, 1, 1][:3]
    return grid


def _were_touched(folder: Path, fields: list[StoredField]) -> bool:
    """Whether their files have been written since they were converted. One that differs is refused."""
    files = {path_in_case(folder, each.file): each for field in fields for each in field.inputs.files}
    for path, file in files.items():
        if not path.exists() or file.has_changed(path, by_time=False):
            raise _changed_source(path)
    return any(file.has_changed(path) for path, file in files.items())


def _is_read(field: StoredField, folder: Path, read: set[Path]) -> bool:
    """Whether the files that are `read` for a mesh are a field's, which may have those of many steps."""
    converted = {path_in_case(folder, each.file).resolve() for each in field.inputs.files}
    return read <= converted if field.varies else read >= converted


def _at_step(first: SourceMesh, positions: StoredField, stored: StoredCase, step: int) -> SourceMesh:
    if first.time is not None:
        return first.model_copy(update={"time": stored.record.times[step]})
    return first.model_copy(update={"file": positions.inputs.files[step].file})


def _changed_source(path: Path) -> DataError:
    return DataError(
        f"{path}, which the store was converted from, is gone or has changed. "
        "Run `typedflow convert` again, or write through the data set of the source's config."
    )
