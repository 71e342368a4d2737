"""When a number stands apart from the others. No rule here assumes a distribution."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.data.formats.protocol import Floats

Mask = NDArray[np.bool_]

FEWEST_CASES = 3
_FEWEST_TO_FIT = 6
# A trend counts if it leaves at most this share of the scatter.
_LEFT_OVER = 0.6


class Gap(NamedTuple):
    """The empty stretch that must lie between a case and the bulk of the cases.

    A sweep or a long tail has cases all the way out, however far that is, and a mistake has none in between.
    """

    least: float
    per_range: float
    """How much wider the gap must be for each unit of the bulk's own range."""
    doubt: float
    """Divided by the number of cases, it widens the gap too, as few cases leave gaps by chance."""
    family: float = math.inf
    """Many cases together are a second family or operating point, unless they lie this far from the bulk."""


def few(cases: int) -> int:
    """The most cases that are not yet a family of their own."""
    return max(1, int(min(0.1 * cases, 0.6 * math.sqrt(cases))))


def stand_apart(values: Floats, above: Gap | None, below: Gap | None = None) -> Mask:
    """Which values lie beyond a gap from the bulk, which is more than half of them. NaN is left out."""
    ordered = np.sort(values[np.isfinite(values)])
    if (count := len(ordered)) < FEWEST_CASES:
        return np.zeros(len(values), bool)
    least = min(gap.least + gap.doubt / count for gap in (above, below) if gap)
    clusters = np.split(ordered, np.flatnonzero(np.diff(ordered) > least) + 1)
    middle = ordered[count // 2]
    first = last = next(at for at, each in enumerate(clusters) if each[-1] >= middle)
    members = len(clusters[first])

    def is_apart(cluster: Floats, distance: float, gap: Gap | None) -> bool:
        if gap is None or 2 * members <= count:
            return False
        if abs(np.median(cluster) - middle) < gap.family:
            is_farther = ordered >= cluster[0] if cluster[0] > middle else ordered <= cluster[-1]
            company = int(np.count_nonzero(is_farther & (np.abs(ordered - middle) <= gap.family)))
            if max(len(cluster), company) > few(count):
                return False
        return bool(distance > gap.least + gap.doubt / count + gap.per_range * (high - low))

    while True:
        low, high = float(clusters[first][0]), float(clusters[last][-1])
        joining = []
        for at, gap in ((first - 1, below), (last + 1, above)):
            if 0 <= at < len(clusters):
                distance = float(low - clusters[at][-1] if at < first else clusters[at][0] - high)
                joining += [] if is_apart(clusters[at], distance, gap) else [(distance, at)]
        if not joining:
            return np.asarray(np.isfinite(values) & ((values < low) | (values > high)))
        _, at = min(joining)
        first, last, members = min(first, at), max(last, at), members + len(clusters[at])


def centred(values: Floats) -> Floats:
    known = values[np.isfinite(values)]
    return np.asarray(values - np.median(known, axis=0)) if len(known) else values


def logarithm(values: Floats) -> Floats:
    """The logarithms of the absolute values, and NaN for 0."""
    return np.log(np.where(values != 0, np.abs(values), np.nan))


def trend(values: Floats, causes: Mapping[tuple[str, int], Floats]) -> dict[tuple[str, int], Floats]:
    """What each of the one or two `causes` that tell most about `values` adds to their median.

    That is NaN for a case that lacks the cause.
    """
    found: dict[tuple[str, int], Floats] = {}
    for _ in range(2 if len(values) >= 3 * _FEWEST_TO_FIT else int(len(values) >= _FEWEST_TO_FIT)):
        fits = {name: _fitted(values, cause) for name, cause in causes.items() if name not in found}
        best = min(fits, key=lambda name: _scatter(values - fits[name]), default=None)
        if best is None or not _scatter(values - fits[best]) < _LEFT_OVER * _scatter(values):
            break
        found[best], values = fits[best], values - fits[best]
    return found


def _fitted(values: Floats, cause: Floats) -> Floats:
    """A line whose slope is the median of those between pairs of cases, which bad cases do not move."""
    known = np.flatnonzero(np.isfinite(values + cause))
    order = known[np.argsort(cause[known], kind="stable")]
    lower, upper = order[: len(order) // 2], order[len(order) - len(order) // 2 :]
    run, rise = cause[upper] - cause[lower], values[upper] - values[lower]
    if np.count_nonzero(run) < _FEWEST_TO_FIT // 2 or len(known) < 0.7 * len(values):
        return np.zeros(len(values))
    return np.asarray(centred(cause) * np.median(rise[run != 0] / run[run != 0]))


def _scatter(values: Floats) -> float:
    deviations = np.abs(centred(values))
    return float(np.nanquantile(deviations, 0.7)) if np.isfinite(deviations).any() else 0.0
