"""The sets of rows that a case's files hold, and a guess at the part that each plays."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.drafting.columns import Column, SourceKeys, columns_of, is_bookkeeping
from typedflow.data.drafting.survey import is_openfoam, with_any_number
from typedflow.data.formats import stem
from typedflow.data.formats.protocol import Reader, StoredArray
from typedflow.data.stamps import StampedValues
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted

_WALL = re.compile("wall|body|surf|foil|wing|car|hull|blade", re.IGNORECASE)
_OPENING = re.compile(
    "inlet|outlet|inflow|outflow|far|sym|front|back|empty|proc|cycl|period|wedge|axis|interface|interior"
    "|atmos|ambient|free.?stream|opening",
    re.IGNORECASE,
)
POSITION = re.compile("position|points?$|coord|vertices|centroid|xyz|(^|_)pos$", re.IGNORECASE)
# An array with no more rows than a tensor has components, and many columns, has a column for each point.
_TENSOR_WIDTH = 9


@dataclass(eq=False)
class Candidate:
    """Rows that could be a domain."""

    label: str
    rows: int
    position: Column
    columns: list[Column]
    cell_dimension: int = 0
    unused: list[str] = field(default_factory=list)
    times: Sequence[float] = ()
    refused: list[str] = field(default_factory=list)
    """Why some of its arrays cannot be read."""
    is_opening: bool = False
    """Whether its file calls it a boundary that is no wall."""
    features: list[Column] = field(default_factory=list)
    conditioning: list[Column] = field(default_factory=list)
    grid: tuple[int, ...] = ()
    """The sizes of its axes, if its rows are the points of a grid."""
    guesses: list[str] = field(default_factory=list)

    @property
    def is_mesh(self) -> bool:
        return "at" in self.position.source

    @property
    def read(self) -> list[Column]:
        """All that has a source. A grid's positions may have none."""
        return [
            each for each in (self.position, *self.columns, *self.features, *self.conditioning) if each.source
        ]

    @property
    def space(self) -> int:
        return self.position.width_in(2)

    def fills(self, space: int) -> bool:
        if not self.cell_dimension:
            return bool(re.search("vol|intern|fluid", self.label.lower()))
        return self.cell_dimension == space

    def rank(self, space: int) -> tuple[bool, bool, int]:
        """The likeliest domain of its kind ranks highest."""
        blocks = self.position.source.get("block")
        name = blocks.rpartition("/")[2] if isinstance(blocks, str) else "" if blocks else self.label
        return not _OPENING.search(name), not self.fills(space) and bool(_WALL.search(name)), self.rows


def mesh_candidates(reader: Reader, file: str, faults: list[str]) -> list[Candidate]:
    """Each block, with the volume's zones merged into one, and so the walls. `faults` gets the unreadable."""
    if not reader.blocks():
        return [_mesh_candidate(reader, file, [])]
    blocks = {}
    for block in reader.blocks():
        try:
            blocks[block] = _mesh_candidate(reader, file, [block])
        except DataError as error:
            faults += {str(error)} - {*faults}
    if not blocks:
        return []
    space, kinds = max(each.space for each in blocks.values()), reader.block_kinds()
    for block, kind in kinds.items():
        if block in blocks:
            blocks[block].is_opening = kind != "wall"
    walls = [
        block
        for block, each in blocks.items()
        if each.cell_dimension == space - 1
        if (kinds[block] == "wall" if block in kinds else not _OPENING.search(block.rpartition("/")[2]))
    ]
    zones = _zones(reader, {block: each for block, each in blocks.items() if each.cell_dimension == space})
    merged = [_mesh_candidate(reader, file, group) for group in (walls, zones) if len(group) > 1]
    merged += [blocks[group[0]] for group in (walls, zones) if len(group) == 1]
    return [*(each for block, each in blocks.items() if block not in {*walls, *zones}), *merged]


def _zones(reader: Reader, volumes: dict[str, Candidate]) -> list[str]:
    """The volumes that have the largest one's arrays. Of several with the same cells, only the last."""
    if len(volumes) < 2:
        return list(volumes)
    largest = max(volumes.values(), key=lambda each: (bool(each.columns), each.rows))
    by_cells = {}
    for block in volumes:
        mesh = reader.mesh([block])
        assert mesh is not None
        held = {*mesh.names("point"), *mesh.names("cell")}
        if all(held.issuperset(each.arrays) for each in largest.columns):
            by_cells[StampedValues.of(mesh.positions("cell")).stamp] = block
    return [block for block in volumes if block in by_cells.values()]


def _mesh_candidate(reader: Reader, file: str, blocks: list[str]) -> Candidate:
    mesh, times, arrays = reader.mesh(blocks), reader.times(), reader.arrays(blocks)
    assert mesh is not None
    source: SourceKeys = {
        "file": file,
        "block": _block_setting(reader, blocks),
        "time": "last" if len(times) > 1 else None,
    }
    if is_openfoam(file) and times:
        # The typical case is a solved one, unless none is.
        source["time"] = "last" if any(times) else 0
    values, refused = {}, []
    for each in arrays:
        try:
            if each.at:
                values[each] = mesh.array(each.name, each.at)
        except DataError as error:
            refused.append(str(error))
    fields = [each for each in values if _is_field(each.name, values[each])]
    # Where a file has a name as both, the point data is usually interpolated from the cells.
    in_cells = {each.name for each in values if each.at == "cell"}
    counts = Counter(each.at for each in fields if each.at == "cell" or each.name not in in_cells)
    at: Association = "cell" if counts["cell"] >= max(counts["point"], 1) else "point"
    used = [each for each in fields if each.at == at]
    flat = {each.name for each in used if each.width == 3 and not values[each][:, 2].any()}
    is_flat, grid = not np.ptp(mesh.points[:, 2]), tuple[int, ...]()
    with suppress(DataError):
        grid = (mesh.as_grid or mesh).grid_shape(at, 2 if is_flat else 3)
    return Candidate(
        f"{quoted(file)}{f', block {listed(blocks)}' if blocks else ''}",
        mesh.rows(at),
        Column("position", 3, {**source, "at": at}, is_flat),
        [each._replace(flat=each.name in flat) for each in columns_of(used, source)],
        mesh.dimension,
        [f"{quoted(each.name)} ({each.at or 'field'} data)" for each in arrays if each not in used],
        times,
        refused,
        grid=grid,
    )


def _block_setting(reader: Reader, blocks: list[str]) -> str | list[str]:
    """Patterns, where they choose the same blocks, since another case may have more zones."""
    if len(blocks) < 2:
        return blocks[0] if blocks else []
    patterns = ["*"] if blocks == reader.blocks() else list(dict.fromkeys(map(with_any_number, blocks)))
    with suppress(DataError):
        if len(patterns) < len(blocks) and reader.mesh(patterns) is reader.mesh(blocks):
            return patterns[0] if len(patterns) == 1 else patterns
    return blocks


def _is_field(name: str, values: NDArray[Any]) -> bool:
    """Whether an array may be an output: no ids, and no constant, such as the velocity at a wall."""
    is_real = values.dtype.kind == "f" and not is_bookkeeping(name)
    return is_real and bool(np.isfinite(values).all() and np.ptp(values, axis=0).any())


def array_candidates(folder: Path, readers: dict[str, Reader]) -> Iterator[Candidate]:
    """Arrays that lie on no mesh belong to the positions that have as many rows."""
    by_rows: dict[int, list[Column]] = {}
    for file, reader in readers.items():
        arrays = [each for each in reader.arrays() if not is_bookkeeping(each.name) and len(each.shape) < 3]
        turned = [each for each in arrays if each.rows <= _TENSOR_WIDTH and each.width > 3 * _TENSOR_WIDTH]
        groups: dict[tuple[int, bool], list[StoredArray]] = {}
        for each in arrays:
            upright = each._replace(rows=each.width, width=each.rows) if each in turned else each
            groups.setdefault((upright.rows, each in turned), []).append(upright)
        for (rows, transpose), group in groups.items():
            by_rows.setdefault(rows, []).extend(
                each._replace(name=each.name or stem(folder / file))
                for each in columns_of(group, {"file": file, "transpose": transpose or None})
            )
    for rows, columns in by_rows.items():
        places = [each for each in columns if each.width in (2, 3) and POSITION.search(each.name)]
        for position in places:
            prefix = POSITION.split(position.name)[0] if len(places) > 1 else ""
            own = [each for each in columns if each not in places and each.name.startswith(prefix)]
            yield Candidate(
                f"{quoted(position.name)} of {quoted(position.source['file'])}", rows, position, own
            )
