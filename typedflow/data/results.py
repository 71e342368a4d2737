"""Writing fields, such as predictions, onto copies of a case's meshes."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association, Time
from typedflow.data.faults import naming
from typedflow.data.formats import stem
from typedflow.data.formats.mesh import Mesh, Piece, put
from typedflow.data.formats.meshes.writing import is_written_as_read, mesh_bytes, writable
from typedflow.data.formats.protocol import Reader, ReadOptions
from typedflow.data.layout import Layout, located
from typedflow.data.reader import CaseReader
from typedflow.data.result_files import ResultFiles
from typedflow.data.store.record import SourceMesh, StoredCase, file_name, unshuffled
from typedflow.data.tensors import as_float32
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.support.extras import needs_extra
from typedflow.support.files import atomic_path

with needs_extra("vtk", "Writing VTK files"):
    import pyvista


@dataclass(frozen=True)
class _Target:
    """The mesh that takes a domain's fields."""

    mesh: Mesh
    at: Association
    name: str
    sources: list[Path]
    order: NDArray[Any] | None

    def add(self, name: str, values: NDArray[np.float32]) -> None:
        put(self.mesh.whole, self.at, name, self.mesh.on_whole(unshuffled(values, self.order), self.at))


def write_results(
    layout: Layout, case: str, fields: Mapping[str, object], directory: Path, file: str | None = None
) -> list[Path]:
    """`file` is the name of the one result, in place of its mesh's."""
    targets, results = _Targets(layout, case), ResultFiles(layout, case, directory)
    filled: dict[Path, _Target] = {}
    of_case = {}

    def fill(target: _Target) -> None:
        path = directory / (file or target.name)
        if path not in filled:
            results.require_free(path, target.sources)
            if file and path.suffix.lower() not in (suffix := writable(target.mesh.whole)[1], ".vtk"):
                raise DataError(f"{path} cannot hold this kind of mesh. End its name in {suffix} or .vtk.")
        if filled.setdefault(path, target).mesh is not target.mesh:
            fix = "Name a folder." if file else "Write each domain to its own folder."
            raise DataError(f"two meshes are named {quoted(path.name)}. {fix}")

    for name, value in fields.items():
        with naming(case, name):
            values = _rows(name, value)
            if targets.is_of_case(name, values.size):
                of_case[name] = values.reshape(1, -1)
            else:
                fill(target := targets.taking(name, len(values)))
                target.add(name, values)
    for name, values in of_case.items():
        with naming(case, name):
            if not filled:
                fill(targets.first())
            for target in filled.values():
                target.mesh.whole.field_data[name] = values
    with ExitStack() as files:
        for path, target in filled.items():
            content = mesh_bytes(writable(target.mesh.whole)[0], path.suffix, results.mark)
            files.enter_context(atomic_path(path)).write_bytes(content)
    return list(filled)


def _rows(name: str, value: object) -> NDArray[Any]:
    if not name or not name.isprintable() or set(name) & set('"<>&'):
        raise DataError('VTK files cannot hold a name that is empty or has a line break or one of "<>&.')
    tensor = torch.from_numpy(as_float32(value, "the field"))
    if tensor.ndim > 2 or not tensor.numel():
        raise DataError(f"has shape {list(tensor.shape)}. Give [rows] or [rows, width], with no batch axis.")
    return np.ascontiguousarray(tensor.numpy())


class _Targets:
    """The meshes of a case, each read when it is first needed."""

    def __init__(self, layout: Layout, case: str) -> None:
        self._layout = layout
        self._case = case
        self._stored = layout.store.case(case) if layout.store else None
        self._by_domain: dict[str, _Target] = {}
        self._by_file: dict[tuple[Path, Time], Reader] = {}

    def is_of_case(self, name: str, size: int) -> bool:
        """Whether a field is one vector for the case: it has the name and the width of such a key."""
        fields = self._layout.fields.items()
        return any(
            field.domain is None and size == field.width and (key == name or not self._named_domain(name))
            for key, field in fields
            if f"_{key}_" in f"_{name}_"
        )

    def first(self) -> _Target:
        return self._target(self._present()[0])

    def taking(self, name: str, rows: int) -> _Target:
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
        return self._target(fitting[0])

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
        target = self._target(domain)
        return target.mesh.rows(target.at)

    def _target(self, domain: str) -> _Target:
        if domain not in self._by_domain:
            layout, case = self._layout, self._case
            if self._stored:
                target = self._on_stored_mesh(domain, self._stored)
            else:
                source = CaseReader(layout, case).source_mesh(domain)
                target = self._on_mesh(domain, layout.root / case, source) if source else None
            self._by_domain[domain] = target or self._on_points(domain)
        return self._by_domain[domain]

    def _order(self, domain: str) -> NDArray[Any] | None:
        return self._stored.order(domain) if self._stored else None

    def _on_mesh(self, domain: str, folder: Path, source: SourceMesh) -> _Target | None:
        path = located(folder, source.file)
        file = self._by_file.setdefault(
            (path, source.time), self._layout.open(path, ReadOptions(source.time))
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
        return _Target(mesh, source.at, name, file.files(), self._order(domain))

    def _on_stored_mesh(self, domain: str, stored: StoredCase) -> _Target | None:
        """The source's mesh, if it is still what was converted. A copy has other times, and will do."""
        store, record, source = self._layout.store, stored.record, stored.record.meshes.get(domain)
        if source is None or store is None or store.manifest.source is None:
            return None
        folder = store.root / store.manifest.source / self._case
        on_mesh = {
            key: field.inputs
            for key, field in record.fields.items()
            if field.inputs.domain == domain and field.inputs.files[0].file == source.file
        }
        files = {located(folder, each.file): each for inputs in on_mesh.values() for each in inputs.files}
        for path, file in files.items():
            if not path.exists() or file.has_changed(path, by_time=False):
                raise _changed_source(path)
        if (target := self._on_mesh(domain, folder, source)) is None:
            return None
        key = self._layout.specs.position_key(domain)
        are_its_points = key in on_mesh and "array" not in on_mesh[key].settings
        # A run that was continued or reconstructed is read from other files, and may have other rows.
        read = {path.resolve() for path in target.sources}
        converted = ({located(folder, each.file).resolve() for each in one.files} for one in on_mesh.values())
        is_superseded = bool(on_mesh) and not any(map(read.issuperset, converted))
        if is_superseded and not are_its_points:
            raise _changed_source(located(folder, source.file))
        # Only the ends of the files have been compared, so the rows must show that they are the same.
        if are_its_points and (is_superseded or any(file.has_changed(path) for path, file in files.items())):
            then = stored.in_source_order(key)
            columns: Any = on_mesh[key].settings.get("columns", slice(then.shape[1]))
            points = target.mesh.positions(source.at)[:, columns]
            now = self._layout.total_rescaling(key).apply(points) - np.array(record.origin or 0.0)
            if not np.array_equal(now.astype(then.dtype), then):
                raise _changed_source(located(folder, source.file))
        return target

    def _on_points(self, domain: str) -> _Target:
        key, order = self._layout.specs.position_key(domain), self._order(domain)
        positions = unshuffled(CaseReader(self._layout, self._case, [key]).read()[key].numpy(), order)
        # Meshes keep their files' coordinates, and a cloud beside them must too.
        if origin := self._layout.total_origin:
            positions = positions + np.array(origin)
        positions = self._layout.total_rescaling(key).undo(positions)
        points = np.pad(positions[:, :3], ((0, 0), (0, max(3 - positions.shape[1], 0))))
        path = self._layout.file(self._case, key)
        cloud = Mesh(path, [Piece("", pyvista.PolyData(points))])
        return _Target(cloud, "point", file_name(domain, ".vtp"), [path], order)


def _changed_source(path: Path) -> DataError:
    return DataError(
        f"{path}, which the store was converted from, is gone or has changed. "
        "Run `typedflow convert` again, or write through the data set of the source's config."
    )
