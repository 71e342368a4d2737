"""Reading a graph's edges and the numbers of its rows' patches. Both are those of a case's first step."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from typedflow.data.config.dataset import Association
from typedflow.data.edges import Edges, Pairs, both_ways, grid_pairs, undirected
from typedflow.data.fields import Field
from typedflow.data.formats import KEY_SUFFIXES
from typedflow.data.formats.protocol import MeshRows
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
    edges: Edges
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
        if self.nodes is None and (last := self.edges.max(initial=0)) >= rows:
            raise DataError(
                f"names the row {last}, but {quoted(position_key)} has the rows 0 to {rows - 1}. "
                "Count from 0."
            )


def read_edges(
    files: OpenFiles,
    key: str,
    association: Callable[[str], Association],
    grid: Callable[[str], Sequence[int]],
) -> CaseEdges:
    """From the domain's mesh, from the `grid` that its arrays lie on, or from an array of their own."""
    layout, source = files.layout, files.layout.source(key)
    domain, first = layout.fields[key].describes or "", _at_first_step(files)
    is_implied = key in layout.sources and source == layout.sources.get(layout.specs.position_key(domain))
    if is_implied and layout.section and not layout.case_files:
        for path in filter(Path.exists, (layout.folder(files.case) / (key + each) for each in KEY_SUFFIXES)):
            raise DataError(
                f"{path}: the first training cases have no such file. Give it to all, or to none."
            )
    if first.reader(key).associations and (is_implied or not source.array):
        at = source.at or association(domain)

        def of_mesh() -> tuple[Pairs, int]:
            mesh: Any = first.mesh(key)
            return unseen_by_mypy(_MESH_GRAPH).row_pairs(mesh, at), mesh.rows(at)

        pairs, nodes = _once(first, [key], at, of_mesh)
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
    layout, first = files.layout, _at_first_step(files)
    position_key = layout.specs.position_key(layout.fields[key].domain or "")
    if not first.reader(position_key).associations:
        raise DataError(f'"derive: block" needs {quoted(position_key)} to be read from a mesh. Name that.')

    def numbers() -> Rows:
        number: Callable[..., Rows] = unseen_by_mypy(_MESH_GRAPH).patch_numbers
        return number(first.mesh(position_key), at, first.reader(key), layout.source(key).block)

    return _once(first, [key, position_key], at, numbers)[:, None].copy()


def _at_first_step(files: OpenFiles) -> OpenFiles:
    return OpenFiles(files.layout, files.case) if files.step else files


def _once(files: OpenFiles, keys: Sequence[str], at: Association, compute: Callable[[], Result]) -> Result:
    """While the keys' files are unchanged. What is given in memory has no stamp."""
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
    return remembered((at, files.layout.is_on_grid(keys[0]), *facts), compute)


def _as_edges(value: object, transpose: bool | None, label: object) -> Edges:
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
