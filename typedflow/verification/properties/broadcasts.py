"""An [n] does not meet an [n, 1]."""

import itertools
import re
from typing import Any

import numpy as np

from typedflow.schema.nodes import arrays_in
from typedflow.verification.operations import Operation
from typedflow.verification.places import Place
from typedflow.verification.sizes import MOST_CHANNELS

_ELEMENTWISE = re.compile(
    r"_*r?(add|sub(tract)?|mul(tiply)?|(true_?)?div(ide)?|pow(er)?|a(rc)?tan2|hypot|where|maximum|minimum"
    r"|eq|ne|[lg][te]|(not_)?equal|(less|greater)(_equal)?|(logical_|bitwise_)?(and|or)|\w+_loss)_*"
)


def crosses_rows(operation: Operation) -> bool:
    """Whether an elementwise operation broadcasts an [n] against an [n, 1], to [n, n]."""
    operands = operation.operands if _ELEMENTWISE.fullmatch(operation.name) else []
    return any(
        # `x[:, None] - x` means all pairs.
        flat.ndim == 1 and len(flat) > 1 and column.shape == (len(flat), 1) and _at(column) != _at(flat)
        for column in operands
        for flat in operands
        if not getattr(flat, "is_nested", False) and not getattr(column, "is_nested", False)
    )


def declares_pairs(place: Place) -> bool:
    """Whether a stage promises a new array with one axis twice, such as "n n"."""
    came = [*arrays_in(place.edge.produced)]
    shapes = (each.shape or () for each in arrays_in(place.edge.output) if each not in came)
    return any(
        first == second and (first.name or (first.size or 0) > MOST_CHANNELS)
        for shape in shapes
        for first, second in itertools.pairwise(shape)
    )


def _at(array: Any) -> object:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()
