"""Writing fields, such as predictions, onto copies of a case's meshes."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.config.dataset import Association
from typedflow.aero.data.faults import naming
from typedflow.aero.data.formats.meshes import MeshReader, mesh_bytes
from typedflow.aero.data.layout import Layout, file_name
from typedflow.aero.data.reader import CaseReader
from typedflow.aero.data.store.manifest import read_manifest, read_record
from typedflow.aero.data.tensors import as_float32
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.support.extras import needs_extra
from typedflow.support.files import atomic_path

with needs_extra("vtk", "Writing VTK files"):
    import pyvista


@dataclass(frozen=True)
class _Target:
    """The mesh that takes a domain's fields."""

    data: pyvista.DataSet
    at: Association
    source: Path
    name: str

    @property
    def rows(self) -> int:
        return self.data.n_points if self.at == "point" else self.data.n_cells


def write_results(layout: Layout, case: str, fields: Mapping[str, object], directory: Path) -> list[Path]:
    targets = _Targets(layout, case)
    filled: dict[Path, _Target] = {}
    for name, value in fields.items():
        with naming(case, name):
            values = _rows(name, value)
            target = targets.taking(name, len(values))
            attributes = target.data.point_data if target.at == "point" else target.data.cell_data
            attributes.set_array(values, name)
            path = directory / target.name
            if path.exists() and path.samefile(target.source):
                raise DataError(
                    f"{path} is the case's own mesh, which would be lost. Write to another folder."
                )
            if filled.setdefault(path, target).data is not target.data:
                raise DataError(
                    f"two meshes are named {quoted(target.name)}. Write each domain to its own folder."
                )
    with ExitStack() as files:
        for path, target in filled.items():
            files.enter_context(atomic_path(path)).write_bytes(mesh_bytes(target.data, path.suffix))
    return list(filled)


def _rows(name: str, value: object) -> NDArray[Any]:
    if not name or not name.isprintable() or set(name) & set('"<>&'):
        raise DataError('VTK files cannot hold a name that is empty or has a line break or one of "<>&.')
    tensor = as_float32(value, "the field")
    if tensor.ndim not in (1, 2) or not tensor.numel():
        raise DataError(f"has shape {list(tensor.shape)}. Give [rows] or [rows, width], with no batch axis.")
    return np.ascontiguousarray(tensor.numpy())


class _Targets:
    """The meshes of a case, each read when it is first needed."""

    def __init__(self, layout: Layout, case: str) -> None:
        self._layout = layout
        self._case = case
        self._by_domain: dict[str, _Target] = {}
        self._by_file: dict[Path, pyvista.DataSet] = {}

    def taking(self, name: str, rows: int) -> _Target:
        named = self._named_domain(name)
        specs = self._layout.specs
        present = [each for each in specs.domains if self._layout.find(self._case, specs.position_key(each))]
        sizes = {domain: self._target(domain).rows for domain in ([named] if named else present)}
        fitting = [domain for domain, size in sizes.items() if size == rows]
        if not fitting:
            have = ", ".join(f"{quoted(domain)} has {size}" for domain, size in sizes.items())
            raise DataError(
                f"has {rows} rows, but {have}. Give every row of the mesh, as `predict` returns them."
            )
        if len(fitting) > 1:
            raise DataError(f"has the rows of {listed(fitting)}. Start its name with the domain's.")
        return self._target(fitting[0])

    def _named_domain(self, name: str) -> str | None:
        """The domain of the longest sample key or domain that is a word of `name`."""
        domains = {key: field.domain for key, field in self._layout.fields.items() if field.domain}
        domains |= {domain: domain for domain in self._layout.specs.domains if domain not in domains}
        words = [word for word in domains if f"_{word}_" in f"_{name}_"]
        return domains[max(words, key=len)] if words else None

    def _target(self, domain: str) -> _Target:
        if domain not in self._by_domain:
            found = self._source_mesh(domain)
            self._by_domain[domain] = self._on_mesh(*found) if found else self._on_points(domain)
        return self._by_domain[domain]

    def _source_mesh(self, domain: str) -> tuple[Path, Association] | None:
        root, case = self._layout.root, self._case
        manifest, record = read_manifest(root), read_record(root / case)
        if not (manifest and record):
            mesh = CaseReader(self._layout, case).source_mesh(domain)
            return (root / case / mesh.file, mesh.at) if mesh else None
        if not (mesh := record.meshes.get(domain)):
            return None
        path = (root / manifest.source / case / mesh.file).resolve()
        stamps = {
            (each.bytes, each.modified_ns) for each in record.sources.values() if each.file == mesh.file
        }
        if not path.is_file() or stamps != {(path.stat().st_size, path.stat().st_mtime_ns)}:
            raise DataError(
                f"{path}, which the store was converted from, is gone or has changed. "
                "Run `typedflow convert` again, or write through the data set of the source's config."
            )
        return path, mesh.at

    def _on_mesh(self, path: Path, at: Association) -> _Target:
        if path not in self._by_file:
            self._by_file[path] = MeshReader(path).mesh().data
        # STL files hold no fields.
        name = f"{path.stem}.vtp" if path.suffix.lower() == ".stl" else path.name
        return _Target(self._by_file[path], at, path, name)

    def _on_points(self, domain: str) -> _Target:
        key = self._layout.specs.position_key(domain)
        positions = CaseReader(self._layout, self._case, [key]).read()[key].numpy()[:, :3]
        points = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
        return _Target(
            pyvista.PolyData(points), "point", self._layout.file(self._case, key), file_name(domain, ".vtp")
        )
