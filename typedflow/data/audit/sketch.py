"""What is kept of a case: a few hundred numbers, whatever its rows and their order."""

from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from typedflow.data.formats.protocol import Floats
from typedflow.data.statistics.moments import Moments
from typedflow.data.tensors import row_chunks
from typedflow.specs.fields import SampleField

Float32s = NDArray[np.float32]
Indices = NDArray[np.intp]

# Symmetric about the median, so that those of a negated field are these in reverse.
LEVELS = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
MEDIAN = len(LEVELS) // 2
SAMPLED_ROWS = 2048
_PAIRS = 384
CELLS_PER_AXIS = {1: 32, 2: 12, 3: 6}


class FieldSketch(NamedTuple):
    moments: Moments
    quantiles: Floats
    """`[channels, LEVELS]`."""
    slopes: Floats
    """`[channels, axes]`: the change of a channel over one standard deviation of a coordinate."""
    roughness: float = np.nan
    """How much neighbours differ, as a share of how much any two rows do. Values in a wrong order give 1."""
    repeated: Floats = np.zeros(2)
    """The share of the rows that have one and the same value: exactly, and nearly."""
    occupancy: Float32s = np.empty(0, np.float32)
    """Of positions: the share of the rows in each cell of a coarse grid over their bounds."""
    gaps: Float32s = np.empty(0, np.float32)
    """Of positions: on each axis, the longest stretch without a point that has many on both sides."""


def sketch(tensors: Mapping[str, Tensor], fields: Mapping[str, SampleField]) -> dict[str, FieldSketch]:
    """A sketch for each of `fields` that the case has. The values must be finite."""
    found, present = {}, [key for key in fields if key in tensors]
    for key in present:
        if fields[key].domain is None:
            moments = Moments.of(np.atleast_2d(tensors[key].numpy()))
            found[key] = FieldSketch(moments, moments.mean[:, None], np.empty((len(moments.mean), 0)))
        elif fields[key].role == "position":
            others = (each for each in present if fields[each].domain == fields[key].domain)
            found |= _of_domain({each: tensors[each] for each in (key, *others)})
    return found


def by_faces(positions: FieldSketch, on_faces: Floats) -> FieldSketch:
    """With the occupancy and gaps of the faces, as a decimated mesh has no points on its flat parts."""
    points = (on_faces - on_faces.min(axis=0)).astype(np.float32)
    own, sides = Moments.of(points), positions.moments.high - positions.moments.low
    gaps = (_gaps(np.sort(points.T)) / np.where(own.high > 0, own.high, np.inf) * sides).astype(np.float32)
    return positions._replace(occupancy=_occupancy(torch.from_numpy(points), own), gaps=gaps)


@lru_cache(maxsize=64)
def sampled_rows(rows: int, count: int) -> Indices:
    """Random rows. Row numbers at even strides could fall on one line of a structured grid."""
    return np.random.default_rng(0).choice(rows, min(rows, count), replace=False)


def _of_domain(tensors: Mapping[str, Tensor]) -> dict[str, FieldSketch]:
    """The positions come first. All channels go through NumPy together, as small cases pay for each call."""
    positions = next(iter(tensors.values()))
    rows, axes = positions.shape
    moments, slopes = _moments_and_slopes(list(tensors.values()), axes)
    chosen = sampled_rows(rows, SAMPLED_ROWS)
    sample = np.concatenate([each.numpy()[chosen].T for each in tensors.values()])
    ordered = np.sort(sample)
    quantiles = ordered[:, (LEVELS * len(chosen)).astype(int)].astype(np.float64)
    repeats = _repeats(ordered, quantiles)
    near, far = _differences(sample.clip(quantiles[:, 1:2], quantiles[:, -2:-1]), sample[:axes].T)
    found, start = {}, 0
    for key, tensor in tensors.items():
        own = slice(start, start := start + tensor.shape[1])
        found[key] = FieldSketch(
            Moments(
                rows, moments.mean[own], moments.squared_deviations[own], moments.low[own], moments.high[own]
            ),
            quantiles[own],
            slopes[own],
            float(near[own].sum() / far[own].sum()) if far[own].any() else np.nan,
            repeats[own].min(axis=0),
        )
    key = next(iter(tensors))
    gaps = _gaps(ordered[:axes])
    return found | {key: found[key]._replace(occupancy=_occupancy(positions, found[key].moments), gaps=gaps)}


def _gaps(ordered: Float32s) -> Float32s:
    tenth = ordered.shape[1] // 10
    return np.asarray(np.diff(ordered[:, tenth : ordered.shape[1] - tenth]).max(axis=1, initial=0))


def _moments_and_slopes(tensors: list[Tensor], axes: int) -> tuple[Moments, Floats]:
    """Taken over all rows, so that a copy in another order gives the same numbers."""
    parts: list[Moments] = []
    products = np.zeros(())
    for chunks in zip(*map(row_chunks, tensors), strict=True):
        parts.append(Moments.of(chunk := np.concatenate(chunks, axis=1)))
        # About any point near the mean, the products do not cancel.
        shifted = chunk - parts[0].mean
        products = products + np.einsum("rc,ra->ca", shifted, shifted[:, :axes])
    moments = reduce(Moments.merged, parts)
    shift, lengths = moments.mean - parts[0].mean, moments.std[:axes]
    covariances = products / moments.count - np.outer(shift, shift[:axes])
    return moments, covariances / np.where(lengths > 0, lengths, np.inf)


def _repeats(ordered: Float32s, quantiles: Floats) -> Floats:
    """`[channels, 2]`: the largest share of the rows that equal a quantile, exactly and nearly."""
    within = (quantiles[:, -1] - quantiles[:, 0])[:, None, None] * np.array([[0], [1e-5]])
    ends = zip(ordered, quantiles[:, None] - within, quantiles[:, None] + within, strict=True)
    counts = [values.searchsorted(high, "right") - values.searchsorted(low) for values, low, high in ends]
    return np.asarray(np.max(counts, axis=2) / ordered.shape[1])


def _differences(values: Floats, points: Float32s) -> tuple[Floats, Floats]:
    """For each channel, the sum of the differences between neighbours, and between rows that are none."""
    if len(points) < 2:
        return np.zeros(len(values)), np.zeros(len(values))
    first = values[:, :_PAIRS]
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    nearest = np.asarray(tree.query(points[:_PAIRS], [2])[1])[:, 0]
    others = np.arange(first.shape[1]) - 1
    return np.abs(first - values[:, nearest]).sum(axis=1), np.abs(first - values[:, others]).sum(axis=1)


def _occupancy(positions: Tensor, moments: Moments) -> Float32s:
    low, sides = moments.low[:3], (moments.high - moments.low)[:3]
    count = CELLS_PER_AXIS[len(sides)]
    # The thickness of a flat domain is rounding.
    scale = count / np.where(sides > 1e-4 * sides.max(), sides, np.inf)
    strides, rows = count ** np.arange(len(sides)), np.zeros(count ** len(sides), np.intp)
    for chunk in row_chunks(positions):
        cells = np.minimum(((chunk[:, :3] - low) * scale).astype(np.intp), count - 1)
        rows += np.bincount(cells @ strides, minlength=len(rows))
    return (rows / moments.count).astype(np.float32)
