"""Whether values that are marked `Normalized()` look it."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from typedflow.core.runtime.leaves import Key
from typedflow.core.translate.values import is_array
from typedflow.inspection.summaries import numbers_in, table_number
from typedflow.schema.marks import Normalized
from typedflow.schema.nodes import Array, Instance, Record, Schema, Tuple, Union

Range: TypeAlias = tuple[float, float]

# One case may well lie two or three standard deviations from the data set's mean, and a single value further.
_MOST_DEVIATIONS, _MOST_DEVIATIONS_OF_FEW = 3, 5
_FEW_ROWS = 16
_LEAST_SIZE = 0.02
# A longer last axis holds pixels or features, which are judged together.
_MOST_CHANNELS = 16
_MOST_COLOURS = 4
# A turn takes the corners of a box out of it, by up to 37% of its width.
_MARGIN = 0.5


def normalized_at(schema: Schema, key: Key) -> Array | None:
    """The array that a schema declares under a key, if it is marked as normalized."""
    match schema:
        case Array() if not key:
            # Packed keys and grids were judged as plain rows. One window's deltas may have any size.
            is_grid = any(axis.keeps_name and not axis.is_time for axis in schema.shape or ())
            is_exempt = schema.delta_mark or (schema.marked_by and (schema.columns or is_grid))
            return schema if schema.unit == Normalized() and not is_exempt else None
        case Record() if key and isinstance(key[0], str) and key[0] in schema.fields:
            return normalized_at(schema.fields[key[0]], key[1:])
        case Tuple(repeated=None) if key and isinstance(key[0], int) and key[0] < len(schema.items):
            return normalized_at(schema.items[key[0]], key[1:])
        case Instance(args=(element,)):
            return normalized_at(element, key)
        case Union():
            return next(filter(None, (normalized_at(each, key) for each in schema.members)), None)
    return None


def abnormality(leaves: Sequence[Any], bounds: Range | None) -> str | None:
    """What is wrong with the values, if they lie far outside `bounds`, or else far from 0 ± 1."""
    import numpy as np

    if (values := numbers_in(leaves)) is None or not (finite := values[np.isfinite(values)]).size:
        return None
    if bounds is not None:
        (low, high), least, greatest = bounds, float(finite.min()), float(finite.max())
        if max(low - least, greatest - high) <= _MARGIN * (high - low):
            return None
        expected = f"[{table_number(float(low))}, {table_number(float(high))}]"
        return f"it runs from {table_number(least)} to {table_number(greatest)}, far outside {expected}"
    channels = list(values.T) if 1 < values.shape[1] <= _MOST_CHANNELS else [finite]
    with np.errstate(all="ignore"):
        for number, channel in enumerate(each[np.isfinite(each)] for each in channels):
            most = _MOST_DEVIATIONS if channel.size >= _FEW_ROWS else _MOST_DEVIATIONS_OF_FEW
            if channel.size and max(abs(channel.mean()), channel.std()) > most:
                return _moments(f"its channel {number}" if channels[1:] else "it", channel)
        # One channel may be nearly constant in a case, but values that all vanish were divided by too much.
        vanishes = finite.size >= _FEW_ROWS and finite.std() > 0 and np.square(finite).mean() < _LEAST_SIZE**2
        return _moments("it", finite) if vanishes else _flatness(leaves)


def _flatness(leaves: Sequence[Any]) -> str | None:
    """What is wrong with pictures, `[..., colours, height, width]`, that are nearly constant."""
    spreads: list[float] = []
    for leaf in leaves:
        if not is_array(leaf) or len(shape := leaf.shape) < 3:
            return None
        if shape[-3] > _MOST_COLOURS or min(shape[-2:]) <= _MOST_CHANNELS:
            return None
        if (values := numbers_in([leaf])) is None or values.size != math.prod(shape):
            return None
        spreads += values.reshape(-1, shape[-2] * shape[-1]).std(axis=1).tolist()
    if not 0 < max(spreads, default=0) < _LEAST_SIZE:
        return None
    return f"none of its channels has a spread above {table_number(max(spreads))}, far from 1"


def _moments(subject: str, values: Any) -> str:
    mean, spread = table_number(float(values.mean())), table_number(float(values.std()))
    return f"{subject} has mean {mean} and spread {spread}, far from 0 and 1"
