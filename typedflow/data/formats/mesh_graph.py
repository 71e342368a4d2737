"""A mesh's rows as the nodes of a graph: their edges, and the patches that they lie on."""

import zlib
from collections.abc import Hashable, Sequence
from glob import has_magic

import numpy as np

from typedflow.data.config.dataset import Association
from typedflow.data.edges import Pairs, among, distinct_pairs
from typedflow.data.formats.mesh import Mesh, is_structured, size
from typedflow.data.formats.meshes.blocks import matching_blocks
from typedflow.data.formats.protocol import MeshRows, Reader
from typedflow.data.geometry.cells import cell_lists
from typedflow.data.geometry.connectivity import Connectivity
from typedflow.data.geometry.welding import Origins
from typedflow.data.rows import Rows
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted


def row_pairs(rows: MeshRows, at: Association) -> Pairs:
    """The edges between a mesh's rows. Each copy of a point that blocks share has all of its edges."""
    data = (mesh := _with_cells(rows)).data
    with mesh.naming_file():
        if at == "cell":
            pairs, nodes = _cell_pairs(mesh), mesh.row_places(at)
        else:
            points = _connectivity(mesh)
            pairs, nodes = points.node_pairs(), points.nodes[mesh.row_places(at)]
    return pairs if np.array_equal(nodes, np.arange(size(data, at))) else among(pairs, nodes)


def cells_checksum(rows: MeshRows) -> int:
    """A checksum of which points each cell has. It stays the same when the points move."""
    checksum = 0
    for piece in _with_cells(rows).pieces:
        data = piece.data
        lists = (
            [data.dimensions]
            if is_structured(data)
            else cell_lists(data.cast_to_unstructured_grid().GetCells())
        )
        for each in lists:
            checksum = zlib.crc32(np.ascontiguousarray(each, np.int64).data, checksum)
    return checksum


def patch_numbers(rows: MeshRows, at: Association, file: Reader, entries: Sequence[str]) -> Rows:
    """For each row, which of the `entries` names its block, counted from 1. The first counts; 0 is none."""
    mesh = _with_cells(rows)
    own = mesh.row_blocks(at) if mesh.path == file.path else {}
    numbers, connectivity = np.zeros(mesh.rows(at), np.int64), None
    for number, blocks in enumerate(_named_blocks(file, entries, [*own]), 1):
        for block in blocks:
            if (is_on := own.get(block)) is None:
                patch = _with_cells(file.mesh([block] if block else ()))
                with mesh.naming_file():
                    connectivity = connectivity or _connectivity(mesh)
                    found = (connectivity.points_on if at == "point" else connectivity.cells_on)(patch.data)
                if not (is_on := found[mesh.row_places(at)]).any():
                    raise DataError(
                        f"{file.path}: none of the domain's {at}s lies on {quoted(block or file.path.name)}. "
                        "Name only patches that have the points of the domain's own mesh."
                    )
            numbers[is_on & (numbers == 0)] = number
    return numbers


def _named_blocks(file: Reader, entries: Sequence[str], own: list[str]) -> list[list[str]]:
    """The blocks of each entry. The config's order numbers them, so no case or split can change that."""
    if not (blocks := file.blocks()):
        if own or entries[1:]:
            raise DataError(f'{file.path}: is one mesh, without patches. Name a "file" that has them.')
        return [[""]]
    found = [matching_blocks(file.path, blocks, entry) for entry in entries]
    if not found or (len(found) == 1 and found[0][1:]):
        raise DataError(
            f'{file.path}: "derive: block" numbers the entries of "block" from 1, so give each kind of patch '
            f"its own, as in block: [{', '.join(map(quoted, found[0] if found else blocks))}]."
        )
    unnamed = [each for each in blocks if [each] != own and not any(each in some for some in found)]
    for entry, some in zip(entries, found, strict=True):
        # A case may lack a patch. But where it has one that nothing names, that may be the one meant.
        if not some and not has_magic(entry) and unnamed:
            hint = did_you_mean(entry, [each.rpartition("/")[2] for each in blocks])
            raise DataError(
                f"{file.path}: has no block {quoted(entry)}, only {listed(blocks)}.{hint} For a patch that "
                f"only some cases have, write a pattern, such as {quoted(f'{entry}*')}."
            )
    return found


def _cell_pairs(mesh: Mesh) -> Pairs:
    """Neighbouring cells, from the solver's own list if there is one, since only that knows baffles."""
    if len(mesh.pieces) == 1 and (listed_pairs := mesh.pieces[0].neighbours):
        return distinct_pairs(*listed_pairs())
    pairs, start = _connectivity(mesh).cell_pairs(), 0
    for piece in mesh.pieces:
        stop = start + piece.data.n_cells
        if piece.neighbours:
            others = pairs[:, (pairs[0] < start) | (pairs[1] >= stop)]
            pairs = distinct_pairs(*np.concatenate([others, start + piece.neighbours()], axis=1))
        start = stop
    return pairs


def _connectivity(mesh: Mesh) -> Connectivity:
    return Connectivity(mesh.data, lambda: _origins(mesh))


def _origins(mesh: Mesh) -> Origins:
    scopes: dict[Hashable, int] = {}
    parts, numbers, is_declared = [], [], []
    for number, piece in enumerate(mesh.pieces):
        count = piece.data.n_points
        for part, points in enumerate(piece.part_sizes or [count]):
            scope = piece.numbering.scope if piece.numbering else (number, part)
            parts.append(np.full(points, scopes.setdefault(scope, len(scopes))))
        if piece.numbering:
            numbers.append(piece.numbering.numbers())
        else:
            # A structured block can close on itself, as round a cylinder, only by repeating points.
            has_copies = piece.is_soup or is_structured(piece.data)
            numbers.append(np.full(count, -1) if has_copies else np.arange(count))
        is_declared.append(np.full(count, piece.numbering is not None))
    whole = Origins(
        np.concatenate(parts), np.concatenate(numbers), np.concatenate(is_declared), mesh.is_ghost_point
    )
    return whole.only(mesh.kept_points)


def _with_cells(rows: MeshRows | None) -> Mesh:
    if not isinstance(rows, Mesh):
        raise DataError("edges and patches need the mesh's own rows, and no others. Give a mesh with enough.")
    return rows
