"""CGNS: each zone and each of its boundary conditions is a block, with the file's arrays for it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvista
from numpy.typing import NDArray

from typedflow.data.config.dataset import ASSOCIATIONS, Association
from typedflow.data.formats.mesh import Mesh, Piece
from typedflow.data.formats.meshes.building import (
    in_space,
    unstructured,
)
from typedflow.data.formats.meshes.cgns.nodes import CgnsNode, open_tree, tree_files
from typedflow.data.formats.meshes.cgns.states import ZoneAtTime, converted_values, step_times
from typedflow.data.formats.meshes.cgns.walls import Fluid
from typedflow.data.formats.meshes.cgns.zones import (
    StructuredZone,
    UnstructuredZone,
    Zone,
    ZoneRegion,
    conditions_of,
    has_own_region,
    location_of,
)
from typedflow.data.formats.meshes.filling import Filling
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.protocol import BlockKind
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted

_ZONES = {"Structured": StructuredZone, "Unstructured": UnstructuredZone}


class _Holder(NamedTuple):
    """A node of arrays: a solution, a sub-region, or the data of a boundary condition."""

    node: CgnsNode
    name: str
    region: ZoneRegion | DataError
    rank: int = 0
    """Of several arrays of one name, the name alone means the one of the highest rank."""
    doubt: str = ""
    """Why a name alone never means one of its arrays."""


class _HeldArray(NamedTuple):
    holder: _Holder
    parts: list[CgnsNode]
    at: Association
    rows: Indices | None


class CgnsReader(MeshReader):
    revision = 1

    def files(self) -> list[Path]:
        return tree_files(self.path)

    def times(self) -> list[float]:
        return self._times

    def is_unsolved(self) -> bool:
        """Never, since a steady result has the time 0 too."""
        return False

    def block_kinds(self) -> dict[str, BlockKind]:
        with open_tree(self.path) as root:
            zones = [zone for base in root.labelled("CGNSBase_t") for zone in base.labelled("Zone_t")]
            kinds = {
                f"{zone.path}/Patches/{condition.name}": _kind(condition, root)
                for zone in zones
                for condition in conditions_of(zone)
            }
        return {block: kind for block in self._blocks if (kind := kinds.get(block))}

    def mesh(self, block: Sequence[str] = ()) -> Mesh:
        mesh = super().mesh(block)
        for piece in mesh.pieces:
            if piece.block in self._unplaced:
                raise self._unplaced[piece.block]
        return mesh

    def _chosen(self, patterns: Sequence[str]) -> tuple[str, ...]:
        """A pattern that matches a zone leaves out its patches, which would give its points again."""
        if not patterns:
            zones = tuple(block for block in self._blocks if not _zone_of_patch(block))
            return zones if len(zones) == 1 else super()._chosen(patterns)
        chosen = set[str]()
        for pattern in patterns:
            found = set(super()._chosen([pattern]))
            chosen.update(block for block in found if _zone_of_patch(block) not in found)
        return tuple(block for block in self._blocks if block in chosen)

    @cached_property
    def _times(self) -> list[float]:
        with open_tree(self.path) as root:
            times = {time for base in root.labelled("CGNSBase_t") for time in step_times(base)}
        return sorted(times) or [0.0]

    @cached_property
    def _unplaced(self) -> dict[str, DataError]:
        """The patches that cannot be read. They keep no other block from being read."""
        return {}

    def _read(self) -> list[Piece]:
        time, pieces = self.time, list[Piece]()
        with open_tree(self.path) as root:
            if not (bases := root.labelled("CGNSBase_t")):
                raise DataError(
                    f"{self.path}: has no node that is labelled CGNSBase_t, as the standard asks. meshio, "
                    "for one, writes no labels. Export it with the CGNS library, or in another format."
                )
            for base in bases:
                times = step_times(base)
                steps = [step for step, each in enumerate(times) if each == time] if times else [0]
                for node in base.labelled("Zone_t") if steps else ():
                    if (kind := _ZONES.get(node["ZoneType"].text())) is None:
                        raise DataError(f"{self.path}: {node} is neither Structured nor Unstructured.")
                    cell_dimension, dimension = base.integers().tolist()
                    state = ZoneAtTime(kind(node, cell_dimension), steps[-1], len(times) or 1)
                    pieces.extend(self._zone_pieces(state, dimension))
        return pieces

    def _zone_pieces(self, state: ZoneAtTime, dimension: int) -> Iterator[Piece]:
        if (points := state.points(dimension)) is None:
            return
        zone, conditions = state.zone, conditions_of(state.zone.node)
        holders, path = list(_zone_holders(state)), zone.node.path
        reading = _ZoneFiller(zone, dimension, self.options.wanted)
        inside = f"{path}/Internal" if zone.has_faces or conditions else path
        whole = {"point": ZoneRegion("point", None), "cell": ZoneRegion("cell", None)}
        yield (inner := reading.filled(inside, zone.grid(points), whole, holders).piece)
        fluid = Fluid(inner.data) if zone.dimension == 3 else None
        for condition in conditions:
            block = f"{path}/Patches/{condition.name}"
            try:
                used, faces, cells = zone.patch(condition)
            except DataError as error:
                self._unplaced[block] = error
                yield Piece(block, pyvista.PolyData(points[:1]))
                continue
            wound = fluid.outwards(cells[0]) if fluid and cells else None
            own = [
                each._replace(members=np.searchsorted(used, each.members))
                for each in ([wound] if wound else cells)
            ]
            data = unstructured(self.path, points[used], own)
            rows = {"point": ZoneRegion("point", used), "cell": ZoneRegion("face", faces)}
            filling = reading.filled(
                block, data, rows, [*holders, *_condition_holders(zone, condition, faces)]
            )
            offered = {*filling.piece.unread["point"], *filling.piece.unread["cell"], *data.array_names}
            for name in (*inner.data.cell_data, *inner.unread["cell"]):
                if name not in offered:
                    filling.refuse(name, "cell", self._not_on_patch(name, block))
            yield filling.piece._replace(fluid_hull=fluid.hull if fluid and wound else None)

    def _not_on_patch(self, name: str, block: str) -> DataError:
        return DataError(
            f"{self.path}: has {quoted(name)} at the cells' centres, but not on {quoted(block)}, where it "
            "may differ. Export it on that boundary or at the vertices, or choose the zone itself."
        )


def _zone_of_patch(block: str) -> str | None:
    """The block of the zone that a patch bounds. No name in a CGNS file has a slash."""
    parts = block.split("/")
    return "/".join([*parts[:2], "Internal"]) if len(parts) == 4 else None


def _kind(condition: CgnsNode, root: CgnsNode) -> BlockKind | None:
    kind = condition.text()
    if kind == "FamilySpecified" and (family := condition.first("FamilyName_t")):
        name = family.text()
        found: CgnsNode | None = root if name.startswith("/") else root[condition.path.partition("/")[0]]
        for part in filter(None, name.split("/")):
            found = found and found.children.get(part)
        kind = declared.text() if found and (declared := found.first("FamilyBC_t")) else ""
    if not kind.startswith("BC") or kind in ("BCGeneral", "BCTypeNull", "BCTypeUserDefined"):
        return None
    return "wall" if kind.startswith("BCWall") else "boundary"


def _region(zone: Zone, node: CgnsNode, location: str) -> ZoneRegion | DataError:
    try:
        return zone.region(node, location)
    except DataError as error:
        return error


def _zone_holders(state: ZoneAtTime) -> Iterator[_Holder]:
    zone = state.zone
    conditions = {condition.name: condition for condition in conditions_of(zone.node)}
    for kind in ("FlowSolution", "ZoneSubRegion"):
        current = state.current(kind)
        for node in zone.node.labelled(f"{kind}_t"):
            if node not in current and state.is_dated(node):
                continue
            named = node.children.get("BCRegionName")
            place = conditions.get(named.text()) if named else node
            if place and (kind == "FlowSolution" or has_own_region(place)):
                doubt = "" if node in current else "the file does not say that it is of this time"
                region = _region(zone, place, location_of(node, location_of(place)))
                yield _Holder(node, node.name, region, int(kind == "ZoneSubRegion"), doubt)


def _condition_holders(zone: Zone, condition: CgnsNode, faces: Indices) -> Iterator[_Holder]:
    for dataset in condition.labelled("BCDataSet_t"):
        location = location_of(dataset, own := location_of(condition))
        if has_own_region(dataset):
            region = _region(zone, dataset, location)
        elif (location == "Vertex") == (own == "Vertex"):
            region = _region(zone, condition, own)
        else:
            region = DataError(
                f"{dataset.file}: {dataset} lies at {location}, and does not say in which order. "
                "Give it a PointRange or a PointList."
            )
            # Faces are taken to run as the range of their points does, where that runs forwards.
            with suppress(DataError):
                points = zone.region(condition, own).numbers
                is_forwards = own == "Vertex" and points is not None and (np.diff(points) > 0).all()
                region = (
                    ZoneRegion("face", faces) if is_forwards and isinstance(zone, StructuredZone) else region
                )
        for data in dataset.labelled("BCData_t"):
            doubt = "NeumannData may be its derivative across the boundary" * (data.name == "NeumannData")
            yield _Holder(data, f"{dataset.name}/{data.name}", region, 1, doubt)


class _ZoneFiller(NamedTuple):
    """Puts the arrays of a zone on its blocks."""

    zone: Zone
    dimension: int
    wanted: Collection[str] | None

    def filled(
        self, block: str, data: pyvista.DataSet, rows: dict[str, ZoneRegion], holders: list[_Holder]
    ) -> Filling:
        filling = Filling(block, data, self.wanted)
        found: dict[tuple[str, Association], list[_HeldArray]] = {}
        for holder in holders:
            for at in ASSOCIATIONS:
                for name, array in self._arrays(holder, at, rows[at]):
                    found.setdefault((name, at), []).append(array)
        for (name, at), arrays in found.items():
            sure = [each for each in arrays if not each.holder.doubt]
            best = [each for each in sure if each.holder.rank == max(other.holder.rank for other in sure)]
            by_path = {f"{each.holder.name}/{name}": each for each in arrays}
            offered = {name: best[0]} if len(best) == 1 else by_path
            if len(best) != 1:
                filling.refuse(name, at, _choices(block, name, by_path))
            for each, array in (by_path | offered).items():
                filling.offer(each, at, partial(self._values, array), is_listed=each in offered)
        self._put_constants(data)
        return filling

    def _arrays(self, holder: _Holder, at: Association, rows: ZoneRegion) -> Iterator[tuple[str, _HeldArray]]:
        """A holder's arrays by name, if it covers the rows. VelocityX, Y and Z are also Velocity."""
        places = None
        if isinstance(holder.region, DataError):
            if at == "point" or rows.kind != "face":
                return
        elif holder.region.kind != rows.kind:
            return
        elif (held := holder.region.numbers) is None:
            places = rows.numbers
        else:
            sizes = self.zone.sizes if at == "point" else self.zone.cell_sizes
            numbers = np.arange(np.prod(sizes)) if rows.numbers is None else rows.numbers
            if not len(numbers) or not np.isin(numbers, held).all():
                return
            order = np.argsort(held, kind="stable")
            places = order[np.searchsorted(held, numbers, sorter=order)]
        nodes = {node.name: node for node in holder.node.labelled("DataArray_t")}
        for name, node in nodes.items():
            stem = name[:-1]
            # A flow in a plane may swirl.
            axes = [stem + axis for axis in "XYZ"[: 3 if f"{stem}Z" in nodes else self.dimension]]
            is_part = name in axes and nodes.keys() >= set(axes) and stem.rstrip("_") not in (*nodes, "")
            if is_part and name == axes[0]:
                yield stem.removesuffix("_"), _HeldArray(holder, [nodes[each] for each in axes], at, places)
            if not is_part or {name, f"{holder.name}/{name}"} & set(self.wanted or ()):
                yield name, _HeldArray(holder, [node], at, places)

    def _values(self, array: _HeldArray) -> NDArray[Any]:
        if isinstance(region := array.holder.region, DataError):
            raise region
        columns = []
        for node in array.parts:
            values = converted_values(node)
            if region.numbers is None:
                values = self.zone.core(
                    values, node, self.zone.sizes if array.at == "point" else self.zone.cell_sizes
                )
            elif values.size == 1 and array.holder.node.label == "BCData_t":
                values = values.repeat(len(region.numbers))
            elif values.size != len(region.numbers):
                raise DataError(
                    f"{node.file}: {node} has {values.size:,} values for {len(region.numbers):,} "
                    f"{region.kind}s. Export it with one for each, and without a rind."
                )
            columns.append(values.ravel() if array.rows is None else values.ravel()[array.rows])
        return columns[0] if len(columns) == 1 else in_space(np.stack(columns, axis=1))

    def _put_constants(self, data: pyvista.DataSet) -> None:
        zone = self.zone.node
        states = [each.first("ReferenceState_t") for each in (zone.parent, zone) if each]
        for holder in filter(None, (*states, *zone.labelled("UserDefinedData_t"))):
            for node in holder.labelled("DataArray_t"):
                if (values := converted_values(node)).itemsize > 1 and values.size:
                    data.field_data[node.name] = values.ravel()


def _choices(block: str, name: str, by_path: dict[str, _HeldArray]) -> DataError:
    doubts = [each.holder.doubt for each in by_path.values()]
    cause = doubts[0] if all(doubts) else "the file does not say which is meant"
    return DataError(
        f"{next(iter(by_path.values())).holder.node.file}: {quoted(block)} has {quoted(name)} as "
        f'{listed(by_path)}, and {cause}. Set "array" to the whole name of the one that you mean.'
    )
