"""Reading a graph's edges and the numbers of its rows' patches, both at a case's first time step."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.edges import EdgeIndex, Pairs, both_ways, ends_of, grid_pairs, rows_fault, undirected
from typedflow.data.faults import naming
from typedflow.data.fields import Field
from typedflow.data.formats import KEY_SUFFIXES
from typedflow.data.formats.protocol import MeshRows
from typedflow.data.layout import Layout
from typedflow.data.open_files import OpenFiles
from typedflow.data.remembering import remembered
from typedflow.data.rows import Rows
from typedflow.data.stamps import file_stamp
from typedflow.data.tensors import as_int64
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.extras import unseen_by_mypy

Result = TypeVar("Result")

# It needs VTK, and arrays do not.
_MESH_GRAPH = "typedflow.data.formats.mesh_graph"


class CaseEdges(NamedTuple):
    edges: EdgeIndex
    nodes: int | None = None
    """The rows of the mesh that they are made of."""
    other_mesh: MeshRows | None = None
    """That mesh, if the config names it apart from the positions, whose places it must then have."""

    def require_rows(self, fields: Mapping[str, Field], domain: str) -> None:
        if (position_key := f"{domain}_position") not in fields:
            return
        rows = fields[position_key].shape[0]
        if self.nodes not in (None, rows):
            raise DataError(
                f"its mesh has {self.nodes:,} rows, but {quoted(position_key)} has {rows:,}. Name the mesh "
                'of those very rows, and say with "at" whether they are its points or its cells.'
            )
        if self.nodes is None and (fault := rows_fault(ends_of(self.edges), rows, domain)):
            raise DataError(fault)


def read_edges(
    files: OpenFiles,
    key: str,
    association: Callable[[str], Association],
    grid: Callable[[str], Sequence[int]],
) -> CaseEdges:
    """From the domain's mesh, from the `grid` that its arrays lie on, or from an array of their own."""
    layout, source = files.layout, files.layout.source(key)
    domain, first = layout.fields[key].describes or "", _at_first_step(files)
    is_implied = are_implied(layout, key)
    if is_implied and layout.section and not layout.case_files:
        for path in filter(Path.exists, (layout.folder(files.case) / (key + each) for each in KEY_SUFFIXES)):
            raise DataError(
                f"{path}: the first training cases have no such file. Give it to all, or to none."
            )
    if _come_from_mesh(first, key):
        at = source.at or association(domain)
        pairs, nodes = _mesh_pairs(first, key, at), _mesh_rows(first, key, at)
        return CaseEdges(
            both_ways(pairs), nodes, first.mesh(key) if key in layout.sources and not is_implied else None
        )
    if is_implied and layout.grid_axes(domain):
        shape = tuple(grid(key))
        return CaseEdges(both_ways(remembered((grid_pairs, shape), lambda: grid_pairs(shape))))
    file = first.reader(key)
    if is_implied and key not in (each.name for each in file.arrays()):
        raise DataError(
            f"{file.path} is no mesh, so it has no edges. Save them as {key}.npy, name their source under "
            '"dataset.fields", or write "edges: {nearest: 8}" under "graph".'
        )
    [name] = [key] if is_implied or (layout.case_files and not source.array) else source.arrays or [None]
    return CaseEdges(_as_edges(file.array(name), source.transpose, file.path))


def read_patches(files: OpenFiles, key: str, at: Association) -> Rows:
    return _patches(_at_first_step(files), key, at)[:, None].copy()


def require_first_cells(files: OpenFiles, domain: str, at: Association) -> None:
    """Refuse an open step for which the edges or the patches of the first step do not hold."""
    layout, position_key = files.layout, files.layout.specs.position_key(domain)
    for key, field in layout.fields.items() if files.step and not layout.store else ():
        source = layout.source(key)
        with naming(files.case, key):
            if field.role == "edges" and field.describes == domain:
                if source.opens_each_step and _come_from_mesh(files, key):
                    _require_as_at_first(files, key, partial(_mesh_pairs, key=key, at=source.at or at))
            elif (
                source.derive == "block"
                and field.domain == domain
                and layout.source(position_key).opens_each_step
            ):
                _require_as_at_first(files, position_key, partial(_patches, key=key, at=at))


def cells_checksum(mesh: MeshRows | None) -> int:
    return int(unseen_by_mypy(_MESH_GRAPH).cells_checksum(mesh))


def are_implied(layout: Layout, key: str) -> bool:
    """Whether edges have no source of their own, and are those of the positions' mesh or grid."""
    position_key = layout.specs.position_key(layout.fields[key].describes or "")
    return key in layout.sources and layout.sources[key] == layout.sources.get(position_key)


def _come_from_mesh(files: OpenFiles, key: str) -> bool:
    has_array = files.layout.source(key).array and not are_implied(files.layout, key)
    return bool(files.reader(key).associations) and not has_array


def _require_as_at_first(files: OpenFiles, mesh_key: str, read: Callable[[OpenFiles], NDArray[Any]]) -> None:
    def checksum(step: OpenFiles) -> int:
        return _once(step, [mesh_key], "cells", lambda: cells_checksum(step.mesh(mesh_key)))

    first = _at_first_step(files)
    # Cells in another order may leave the points' edges as they are.
    if checksum(files) != checksum(first) and not np.array_equal(read(files), read(first)):
        raise DataError(
            f"the mesh has other cells at step {files.step} than at step 0, or has them in another order, "
            "and a case has one set of edges and patches. Map the results onto one mesh, or leave out the "
            "steps of the other."
        )


def _mesh_pairs(files: OpenFiles, key: str, at: Association) -> Pairs:
    row_pairs: Callable[..., Pairs] = unseen_by_mypy(_MESH_GRAPH).row_pairs
    return _once(files, [key], at, lambda: row_pairs(files.mesh(key), at))


def _mesh_rows(files: OpenFiles, key: str, at: Association) -> int:
    return _once(files, [key], f"{at} rows", lambda: mesh.rows(at) if (mesh := files.mesh(key)) else 0)


def _patches(files: OpenFiles, key: str, at: Association) -> Rows:
    layout = files.layout
    position_key = layout.specs.position_key(layout.fields[key].domain or "")
    if not files.reader(position_key).associations:
        raise DataError(f'"derive: block" needs {quoted(position_key)} to be read from a mesh. Name that.')

    def numbers() -> Rows:
        number: Callable[..., Rows] = unseen_by_mypy(_MESH_GRAPH).patch_numbers
        return number(files.mesh(position_key), at, files.reader(key), layout.source(key).block)

    return _once(files, [key, position_key], at, numbers)


def _at_first_step(files: OpenFiles) -> OpenFiles:
    return OpenFiles(files.layout, files.case) if files.step else files


def _once(files: OpenFiles, keys: Sequence[str], question: str, compute: Callable[[], Result]) -> Result:
    """`compute()`, remembered while the keys' files are unchanged. A mesh in memory is never remembered."""
    if files.layout.section is None:
        return compute()
    facts = [
        (
            files.layout.source(key).block,
            file.options.time,
            *(file_stamp(each.stat()) for each in file.files()),
        )
        for key in keys
        for file in [files.reader(key)]
    ]
    return remembered((question, files.layout.is_on_grid(keys[0]), *facts), compute)


def _as_edges(value: object, transpose: bool | None, label: object) -> EdgeIndex:
    edges = as_int64(value, label)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise DataError(
            f"{label} has shape {list(edges.shape)}, but edges are [2, edges] or [edges, 2]. For cells, name "
            "the file of a mesh."
        )
    edges = np.array(edges.T if len(edges) != 2 or (transpose and edges.shape[1] == 2) else edges, order="C")
    if edges.min(initial=0) < 0:
        raise DataError(f"{label} names the row {edges.min()}. Count from 0, and leave out any padding.")
    return undirected(edges)
