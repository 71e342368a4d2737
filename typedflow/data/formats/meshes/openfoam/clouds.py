"""The particles of a Lagrangian cloud."""

import numpy as np

from typedflow.data.faults import damaged
from typedflow.data.formats.meshes.openfoam.dictionaries import FoamFile
from typedflow.data.formats.meshes.openfoam.fields import field_class, in_vtk_order
from typedflow.data.formats.meshes.openfoam.streams import bracketed_numbers
from typedflow.data.geometry.cells import Floats
from typedflow.schema.errors import DataError


def particle_positions(file: FoamFile) -> Floats:
    """Each particle is its position and its cell, and in early versions its face and a fraction of a step."""
    stream = file.stream
    count = stream.count() or 0
    stream.expect("(")
    if stream.is_binary:
        data, scalar, label = stream.rest().lstrip(), stream.scalar.itemsize, stream.label.itemsize
        for size in (3 * scalar + label, 4 * scalar + 2 * label):
            step = size + len(b"()\n")
            if len(data) > count * step and data[size + 1 : count * step : step] == b")" * count:
                return np.ndarray((count, 3), stream.scalar, data, 1, (step, scalar)).astype(np.float64)
    elif len(bracketed_numbers(file.path, (text := stream.nested_text()).partition(b")")[0])) == 3:
        if len(values := bracketed_numbers(file.path, text)) not in (4 * count, 6 * count):
            raise damaged(file.path, f"it declares {count} particles and holds {len(values)} numbers")
        return values.reshape(count, -1)[:, :3]
    raise DataError(f"{file.path}: holds no Cartesian positions. Export barycentric ones with foamToVTK.")


def particle_values(file: FoamFile, count: int) -> Floats:
    if (found := field_class(file.kind)) is None or found[0]:
        raise DataError(
            f"{file.path}: is of the class {file.kind}, which has not one value for each particle."
        )
    if len(values := file.stream.list_of(found[1]).rows()) != count:
        raise damaged(file.path, f"it has {len(values)} values for {count} particles")
    return in_vtk_order(values)
