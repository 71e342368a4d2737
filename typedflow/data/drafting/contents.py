"""The sets of rows that a case's files hold, and a guess at the part that each plays."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association
from typedflow.data.drafting.survey import is_openfoam
from typedflow.data.formats import stem
from typedflow.data.formats.protocol import Reader, StoredArray
from typedflow.schema.wording import listed, quoted

Source = dict[str, object]
"""The keys of one entry of `dataset.fields`."""

_WALL = re.compile("wall|body|surf|foil|wing|car|hull|blade", re.IGNORECASE)
_OPENING = re.compile("inlet|outlet|inflow|outflow|far|symm|front|back|empty|proc|cycl", re.IGNORECASE)
_POSITION = re.compile("position|points?$|coord|vertices|xyz|(^|_)pos$", re.IGNORECASE)
_BOOKKEEPING = re.compile("^vtk|^avt|(ID|Id|_id)s?$|^ids?$")
_COMPONENT = re.compile(r"(.*?)(?:[_:]?([xyzXYZ])|:([012]))|(|.*_)([UVWuvw])")


class Column(NamedTuple):
    """An array, or several that are the parts of one vector."""

    name: str
    width: int
    source: Source
    flat: bool = False
    """Whether it has a third channel that a 2-D case goes without."""

    def width_in(self, position_dim: int) -> int:
        return 2 if self.flat and position_dim == 2 else self.width


@dataclass
class Candidate:
    """Rows that could be a domain."""

    label: str
    rows: int
    position: Column
    columns: list[Column]
    cell_dimension: int = 0
    unused: list[str] = field(default_factory=list)
    times: Sequence[float] = ()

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


def mesh_candidates(reader: Reader, file: str) -> list[Candidate]:
    """Each block, with the blocks that look like walls merged into one."""
    blocks = {block: _mesh_candidate(reader, file, [block]) for block in reader.blocks()}
    if not blocks:
        return [_mesh_candidate(reader, file, [])]
    rim = max(each.space for each in blocks.values()) - 1
    walls = [
        block
        for block, each in blocks.items()
        if each.cell_dimension == rim and not _OPENING.search(block.rpartition("/")[2])
    ]
    merged = [_mesh_candidate(reader, file, walls)] if walls else []
    return [*(each for block, each in blocks.items() if block not in walls), *merged]


def _mesh_candidate(reader: Reader, file: str, blocks: list[str]) -> Candidate:
    mesh, times, arrays = reader.mesh(blocks), reader.times(), reader.arrays(blocks)
    assert mesh is not None
    block = blocks[0] if len(blocks) == 1 else blocks
    source: Source = {"file": file, "block": block, "time": "last" if len(times) > 1 else None}
    if is_openfoam(file) and times:
        # The typical case is a solved one, unless none is.
        source["time"] = "last" if any(times) else 0
    values = {each: mesh.array(each.name, each.at) for each in arrays if each.at}
    fields = [each for each in values if _is_field(each.name, values[each])]
    # Where a file has both, the point data is usually interpolated from the cells.
    counts = Counter(each.at for each in fields)
    at: Association = "cell" if fields and counts["cell"] >= counts["point"] else "point"
    used = [each for each in fields if each.at == at]
    flat = {each.name for each in used if each.width == 3 and not values[each][:, 2].any()}
    return Candidate(
        f"{quoted(file)}{f', block {listed(blocks)}' if blocks else ''}",
        mesh.rows(at),
        Column("position", 3, {**source, "at": at}, not np.ptp(mesh.points[:, 2])),
        [each._replace(flat=each.name in flat) for each in _columns(used, source)],
        mesh.dimension,
        [f"{quoted(each.name)} ({each.at or 'field'} data)" for each in arrays if each not in used],
        times,
    )


def _is_field(name: str, values: NDArray[Any]) -> bool:
    """Not ids, and not what a boundary condition fixes, such as the velocity at a wall."""
    is_real = values.dtype.kind == "f" and not _BOOKKEEPING.search(name)
    return is_real and bool(np.isfinite(values).all() and np.ptp(values, axis=0).any())


def array_candidates(folder: Path, readers: dict[str, Reader]) -> Iterator[Candidate]:
    """Arrays that lie on no mesh belong to the positions that have as many rows."""
    by_rows: dict[int, list[Column]] = {}
    for file, reader in readers.items():
        arrays = [each for each in reader.arrays() if not _BOOKKEEPING.search(each.name)]
        for rows in {each.rows for each in arrays}:
            columns = _columns([each for each in arrays if each.rows == rows], {"file": file})
            by_rows.setdefault(rows, []).extend(
                each._replace(name=each.name or stem(folder / file)) for each in columns
            )
    for rows, columns in by_rows.items():
        places = [each for each in columns if each.width in (2, 3) and _POSITION.search(each.name)]
        for position in places:
            prefix = _POSITION.split(position.name)[0] if len(places) > 1 else ""
            own = [each for each in columns if each not in places and each.name.startswith(prefix)]
            yield Candidate(
                f"{quoted(position.name)} of {quoted(position.source['file'])}", rows, position, own
            )


def _columns(arrays: list[StoredArray], source: Source) -> list[Column]:
    vectors: dict[str, dict[int, str]] = {}
    for each in arrays:
        if each.width == 1 and (parts := _COMPONENT.fullmatch(each.name)):
            axis = "xyz012uvw".index((parts[2] or parts[3] or parts[5]).lower()) % 3
            name = (parts[1] or "position") if parts[5] is None else f"{parts[4]}velocity"
            vectors.setdefault(name, {})[axis] = each.name
    whole = {name: [axes[at] for at in sorted(axes)] for name, axes in vectors.items() if {0, 1} <= set(axes)}
    joined = {part for parts in whole.values() for part in parts}
    return [
        *(
            Column(each.name, each.width, {**source, "array": each.name})
            for each in arrays
            if each.name not in joined
        ),
        *(Column(name, len(parts), {**source, "array": parts}) for name, parts in whole.items()),
    ]
