"""A field's values on a patch. For some conditions the solver writes none, and computes them on reading."""

from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from typedflow.data.formats.meshes.openfoam.dictionaries import word
from typedflow.data.formats.meshes.openfoam.fields import FoamField
from typedflow.data.formats.meshes.openfoam.polymesh import FoamPatch, PolyMesh
from typedflow.data.geometry.cells import Floats, unit
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# Between a symmetric tensor's six components and a tensor's nine.
_FULL = [0, 3, 5, 3, 1, 4, 5, 4, 2]
_SYMMETRIC = [0, 4, 8, 1, 5, 2]


class Boundary:
    """One patch of one mesh."""

    def __init__(self, mesh: PolyMesh, patch: FoamPatch) -> None:
        self._mesh = mesh
        self._patch = patch
        self._faces = mesh.face_numbers(patch)

    def at_points(self, field: FoamField) -> Floats:
        """The solver keeps the values of most conditions of a point field among the internal ones."""
        points, entries = self._mesh.surface(self._patch)[0], field.condition(self._patch)
        if "value" in entries:
            return field.values(entries, "value", len(points))
        return field.internal(len(self._mesh.points))[points]

    def at_faces(self, field: FoamField) -> Floats:
        if self._patch.kind == "processorCyclic":
            raise self._refusal(field, "joins cells of two processors", "Run reconstructPar")
        entries = field.condition(self._patch)
        kind = word(entries, "type")

        def given(key: str, width: int | None = None) -> Floats:
            return field.values(entries, key, len(self._faces), width)

        def blend(free: Floats) -> Floats:
            return free + given("valueFraction", 1) * (given("refValue") - free)

        match kind:
            # The solver ignores a value that an edit has left in these.
            case "zeroGradient" | "empty":
                return self._inner(field)
            case "noSlip":
                return np.zeros((len(self._faces), field.width))
            case "slip" | "symmetry" | "symmetryPlane":
                inner = self._inner(field)
                return (inner + _transformed(np.eye(3) - 2 * self._across, inner)) / 2
            case "wedge":
                return _transformed(self._wedge_turn, self._inner(field))
            case "cyclic" | "cyclicSlip":
                return self._cyclic(field)
            case _ if "value" in entries:
                return given("value")
            case "extrapolatedCalculated":
                return self._inner(field)
            case "uniformFixedValue":
                return given("uniformValue")
            case "fixedGradient":
                return self._inner(field) + given("gradient") * np.abs(self._heights)
            case "mixed":
                return blend(self._inner(field) + given("refGradient") * np.abs(self._heights))
            case "partialSlip":
                entries = {"refValue": ["0"] * field.width, **entries}
                return blend(_transformed(np.eye(3) - self._across, self._inner(field)))
            case "fixedNormalSlip" if field.width == 3:
                along = _transformed(np.eye(3) - self._across, self._inner(field))
                return along + _transformed(self._across, given("fixedValue"))
        raise self._refusal(
            field,
            f"has the condition {quoted(kind)} and no value, so only the solver knows its values",
            'Export the patch with foamToVTK, or leave it out of "block"',
        )

    def _inner(self, field: FoamField) -> Floats:
        return field.internal(self._mesh.cell_count)[self._mesh.owner[self._faces]]

    @cached_property
    def _geometry(self) -> tuple[Floats, Floats]:
        """The faces' centres, and their unit normals out of the cells."""
        centres, areas = self._mesh.face_geometry(self._faces)
        return centres, unit(areas)

    @cached_property
    def _across(self) -> Floats:
        """For each face, the projection onto its normal."""
        normals = self._geometry[1]
        return normals[:, :, None] * normals[:, None]

    @cached_property
    def _heights(self) -> Floats:
        """The distance from the centre of each face's cell to the face, along its normal."""
        centres, normals = self._geometry
        reach = centres - self._mesh.cell_centres(self._mesh.owner[self._faces])
        return np.asarray((reach * normals).sum(axis=1, keepdims=True))

    @cached_property
    def _wedge_turn(self) -> Floats:
        """The rotation from the coordinate plane in the middle of the wedge to this side."""
        normal = self._geometry[1].mean(axis=0)
        return _turn(np.sign(normal) * (np.abs(normal) == np.abs(normal).max()), normal)

    def _cyclic(self, field: FoamField) -> Floats:
        """The values between the cells on the two sides, weighted by their distances."""
        twin = self._mesh.patches.get(word(self._patch.entries, "neighbourPatch"))
        if twin is None or len(twin.faces) != len(self._faces):
            raise self._refusal(field, "has no neighbourPatch of its own size", "Run foamUpgradeCyclics")
        other = Boundary(self._mesh, twin)
        beyond = other._inner(field)
        if field.width > 1:
            beyond = _transformed(self._turn_from(other, field), beyond)
        share = self._heights / (self._heights + other._heights)
        return self._inner(field) * (1 - share) + beyond * share

    def _turn_from(self, other: "Boundary", field: FoamField) -> Floats:
        entries, (centres, normals), (far_centres, far_normals) = (
            self._patch.entries,
            self._geometry,
            other._geometry,
        )
        if "rotationAxis" in entries and "rotationCentre" in entries:
            axis = unit(field.values(entries, "rotationAxis", 1, 3))[0]
            hub = field.values(entries, "rotationCentre", 1, 3)
            start, end = np.cross(axis, far_centres - hub), np.cross(axis, centres - hub)
            angle = np.arctan2((np.cross(start, end) @ axis).sum(), (start * end).sum())
            return Rotation.from_rotvec(angle * axis).as_matrix()
        if (normals[0] @ far_normals[0]) > 1 - 1e-8:
            raise self._refusal(
                field, "turns by half a circle about an unknown axis", "Give its rotationAxis"
            )
        return _turn(-far_normals[0], normals[0])

    def _refusal(self, field: FoamField, cause: str, remedy: str) -> DataError:
        name = word(self._patch.entries, "referPatch") or self._patch.name
        return DataError(f"{field.path}: the patch {quoted(name)} {cause}. {remedy}.")


def _turn(start: Floats, end: Floats) -> Floats:
    """The smallest rotation that takes one direction to another."""
    axis = np.cross(start, end)
    angle = np.arctan2(np.linalg.norm(axis), start @ end)
    return Rotation.from_rotvec(angle * unit(axis[None])[0]).as_matrix()


def _transformed(matrices: Floats, values: Floats) -> Floats:
    """Vectors or tensors under one matrix, or under one for each row. Scalars stay as they are."""
    match values.shape[1]:
        case 3:
            return (matrices @ values[:, :, None])[:, :, 0]
        case 6:
            return _transformed(matrices, values[:, _FULL])[:, _SYMMETRIC]
        case 9:
            return (matrices @ values.reshape(-1, 3, 3) @ matrices.swapaxes(-1, -2)).reshape(-1, 9)
    return values
