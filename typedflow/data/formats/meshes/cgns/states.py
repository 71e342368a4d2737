"""What belongs to one time step of a CGNS zone: its solutions, and the places of its points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from typedflow.data.formats.meshes.building import in_space
from typedflow.data.formats.meshes.cgns.nodes import CgnsNode
from typedflow.data.formats.meshes.cgns.zones import Zone
from typedflow.data.formats.protocol import Floats
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed

_POINTERS = "Name one for each step under ZoneIterativeData"


def step_times(base: CgnsNode) -> list[float]:
    steps = base.first("BaseIterativeData_t")
    values = steps and (steps.children.get("TimeValues") or steps.children.get("IterationValues"))
    return values.value().astype(np.float64).ravel().tolist() if values else []


def converted_values(array: CgnsNode) -> NDArray[Any]:
    """An array's values, with the scale and offset that restore a normalized one's units."""
    values, conversion, kind = array.value(), array.first("DataConversion_t"), array.inherited("DataClass_t")
    if conversion is None or (kind and kind.text() not in ("NormalizedByDimensional", "Null", "UserDefined")):
        return values
    scale, offset = conversion.value().astype(np.float64).ravel()
    return np.asarray(values * scale + offset)


@dataclass(frozen=True)
class ZoneAtTime:
    zone: Zone
    step: int
    steps: int

    def current(self, kind: str) -> list[CgnsNode]:
        """The zone's nodes of a kind, such as "FlowSolution", that belong to this time step."""
        nodes = self.zone.node.labelled(f"{kind}_t")
        if (pointed := self._pointed(kind)) is not None:
            return [node for node in nodes if node.name in pointed]
        # A run lists its steps, though it kept only the state at its end.
        return nodes if self.step == self.steps - 1 else []

    def is_dated(self, node: CgnsNode) -> bool:
        """Whether the file says of some time step that the node belongs to it."""
        lists = self._lists(node.label.removesuffix("_t"))
        return any(node.name in names for names in lists)

    def points(self, dimension: int) -> Floats | None:
        """The zone's points, or None if it does not exist at this time step."""
        if (grid := self._grid()) is None:
            return None
        names = ["CoordinateX", "CoordinateY", "CoordinateZ"]
        # Some writers give a surface in space the dimension of its cells.
        dimension = 3 if names[2] in grid.children else dimension
        if not grid.children.keys() >= set(names[:dimension]):
            raise DataError(
                f"{grid.file}: {grid} has {listed([each.name for each in grid.labelled('DataArray_t')])}. "
                f"Export it with {listed(names[:dimension])}."
            )
        axes = [
            self.zone.core(converted_values(grid[name]), grid[name], self.zone.sizes)
            for name in names[:dimension]
        ]
        return self._moved(in_space(np.stack(axes, axis=1, dtype=np.float64)))

    def _lists(self, kind: str) -> list[list[str]]:
        """The lists of pointers of a kind. Writers add their own, such as FlowSolutionVertexPointers."""
        steps = self.zone.node.first("ZoneIterativeData_t")
        names = [name for name in steps.children if name.startswith(kind)] if steps else []
        return [steps[name].texts() for name in names if steps and name.endswith("Pointers")]

    def _pointed(self, kind: str) -> list[str] | None:
        node = self.zone.node
        if not (lists := self._lists(kind)):
            return None
        names = [each[self.step] if self.step < len(each) else "?" for each in lists]
        if lacking := [name for name in names if name not in (*node.children, "Null", "")]:
            if self.steps == 1:
                return None
            raise DataError(
                f"{node.file}: {node} has no {listed(lacking)}, which its {kind}Pointers name for this time. "
                'Set another "time", or export it again.'
            )
        return [name for name in names if name in node.children]

    def _grid(self) -> CgnsNode | None:
        node = self.zone.node
        if (pointed := self._pointed("GridCoordinates")) is not None:
            return node[pointed[0]] if pointed else None
        grids = node.labelled("GridCoordinates_t")
        if len(grids) > 1 and (self.steps > 1 or node.first("ArbitraryGridMotion_t")):
            raise DataError(
                f"{node.file}: {node} has the grids {listed([each.name for each in grids])}, and does not "
                f"say which its solution lies on. {_POINTERS}/GridCoordinatesPointers."
            )
        return grids[0] if len(grids) == 1 else node["GridCoordinates"]

    def _moved(self, points: Floats) -> Floats:
        """The points after any rigid motion, which turns them about x, y and z, and then shifts them."""
        node, pointed = self.zone.node, self._pointed("RigidGridMotion")
        motions = node.labelled("RigidGridMotion_t") if pointed is None else [node[name] for name in pointed]
        if not motions:
            return points
        if len(motions) > 1 or (pointed is None and self.steps > 1):
            raise DataError(
                f"{node.file}: {node} is moved by {listed([each.name for each in motions])}, and does not "
                f"say how far at each time. {_POINTERS}/RigidGridMotionPointers."
            )
        (motion,) = motions
        origins = in_space(converted_values(motion["OriginLocation"]).astype(np.float64).reshape(2, -1))
        turn = motion.children.get("RigidRotationAngle")
        if turn is None or not (angles := converted_values(turn).ravel()).any():
            return np.asarray(points + (origins[1] - origins[0]))
        units = turn.inherited("DimensionalUnits_t")
        if (unit := units.texts()[4] if units else None) not in ("Degree", "Radian") or len(angles) != 3:
            raise DataError(
                f"{node.file}: {turn} turns the grid, but not by three angles whose DimensionalUnits are "
                "Degree or Radian. Declare them so, or export the moved grid."
            )
        rotation = Rotation.from_euler("xyz", angles, degrees=unit == "Degree")
        return np.asarray(rotation.apply(points - origins[0]) + origins[1])
