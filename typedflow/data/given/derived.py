"""Deriving a key from a given mesh, as it was derived in training."""

from pathlib import Path

import numpy as np

from typedflow.data.config.dataset import FieldSource
from typedflow.data.formats.protocol import Reader
from typedflow.data.geometry_sources import Derivation
from typedflow.data.given.arguments import GivenArguments, label_of
from typedflow.data.given.layout import GivenMesh
from typedflow.data.given.opening import MESHES, open_given
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import listed, quoted
from typedflow.support.extras import unseen_by_mypy


def add_derived(case: GivenArguments, key: str, derivation: Derivation) -> None:
    field = case.wanted[key]
    argument = key if key in case.given else case.mesh_argument(key)
    rows = case.trained_rows(field.domain or "")
    mesh = case.reader(argument, derivation.block) if argument and argument in case.given else None
    if argument == key and derivation.mesh == field.domain and _takes_as_rows(case, field.domain, mesh):
        argument, mesh = field.domain, case.readers[label_of(field.domain)]
    is_own = argument == field.domain == derivation.mesh
    if (
        not isinstance(mesh, GivenMesh)
        or not mesh.rows.dimension
        or (derivation.derive == "area" and not is_own)
    ):
        if field.optional and key not in case.given:
            return
        source = f"a mesh with faces as {quoted(argument or key)}"
        if derivation.derive == "area":
            source = f"a mesh with faces as {quoted(field.domain)}"
        raise CheckError(f"{quoted(key)} is derived from a mesh. Give {source}, or {case.described(key)}.")
    if rows.at is None if derivation.derive == "area" else derivation.fluid_side is None:
        raise CheckError(
            f"The state was made without the data, so it does not say how {quoted(key)} lay on the mesh: "
            "at points or cells, and facing which side. Give it, or make the state again beside the data."
        )
    if derivation.fluid_side == "unclear" and not mesh.rows.knows_fluid:
        raise CheckError(
            f"In training {quoted(key)} faced the fluid, whose side the walls' shape does not show, as a "
            "floor's does not. Give a case of OpenFOAM or CGNS, which says where its fluid is, or "
            f"{case.described(key)}."
        )
    if rows.columns and not case.readers[label_of(field.domain or "")].mesh():
        raise CheckError(
            f"The positions of {quoted(field.domain)} are only some coordinates of a mesh's points, so "
            f"{quoted(key)} cannot be derived at an array. Give a mesh, or {case.described(key)}."
        )
    label, meshes, faces = label_of(argument or key), unseen_by_mypy(MESHES), mesh.rows
    sides = {each.fluid_side for each in case.geometry.derived.values() if each.derive != "area"}
    # As in training, the rows are not this mesh's own, so a normal is the way to its nearest face.
    if not is_own and (argument == field.domain or len(sides) > 1):
        label, faces = f"{label}@{derivation.fluid_side}", meshes.copy_of(faces)
    if derivation.derive != "area":
        case.readers[label] = GivenMesh(meshes.facing(faces, derivation.fluid_side), mesh.source)
    case.sources[key] = FieldSource(
        file=label,
        derive=derivation.derive,
        columns=derivation.columns,
        scale=(-1,) * (derivation.sign < 0),
    )


def add_patches(case: GivenArguments, key: str, derivation: Derivation) -> None:
    """Training's list of blocks gives the numbers, whatever order the file has them in."""
    domain = case.wanted[key].domain or ""
    own = case.readers[label_of(domain)]
    if key in case.given:
        file = open_given(Path(label_of(key)), case.given[key], None)
    elif isinstance(own, GivenMesh) and own.blocks() and derivation.mesh == domain:
        file = own.source
    else:
        raise CheckError(
            f"{quoted(key)} numbers the patches {listed(derivation.block)} from 1. Give a mesh with "
            f"those blocks as {quoted(case.mesh_argument(key) or key)}, or {case.described(key)}."
        )
    case.readers[label_of(key)] = file
    case.sources[key] = FieldSource(file=label_of(key), derive="block", block=derivation.block)


def _takes_as_rows(case: GivenArguments, domain: str, given: Reader | None) -> bool:
    """Whether a mesh under a feature's key has the domain's very rows. It then stands for bare points."""
    if not isinstance(given, GivenMesh) or not given.rows.dimension:
        return False
    rows, points = case.trained_rows(domain), case.points(domain)
    if not np.array_equal(given.rows.positions(at := rows.at or "point")[:, : points.shape[1]], points):
        return False
    if not case.has_faces(domain):
        case.readers[label_of(domain)] = given
        source = FieldSource(file=label_of(domain), at=at, columns=rows.columns)
        case.sources[case.positions[domain]] = source
    return True
