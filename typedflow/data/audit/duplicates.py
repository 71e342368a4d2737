"""Cases that are one case twice, even with their rows in another order or their values rounded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import few
from typedflow.data.audit.sketch import Indices
from typedflow.data.formats.protocol import Floats
from typedflow.data.stamps import Stamp
from typedflow.schema.wording import quoted

Stamps = Mapping[str, Mapping[str, Stamp | None]]
"""The stamp of each key of each case."""

# As a share of a field's spread. Rounding to three digits moves a mean by less.
_NOISE = 1e-3
_REORDERING = 1e-10
_NEIGHBOURS = 12
# A tree of more dimensions would compare nearly all pairs.
_SEARCHED_DIMENSIONS = 5
# How often a sound data set may have two cases as close as a pair that counts as one.
_CHANCE = 0.003


def _exact_copies(keys: Sequence[str], stamps: Stamps, cases: Sequence[str]) -> dict[str, str]:
    """For each of `cases` that equals an earlier one in `keys` to the last bit, the first of those."""
    first: dict[tuple[Stamp | None, ...], str] = {}
    pairs = ((case, first.setdefault(tuple(map(stamps[case].get, keys)), case)) for case in cases)
    return {case: original for case, original in pairs if case != original}


def find_rare_copies(keys: Sequence[str], stamps: Stamps, cases: Sequence[str]) -> dict[str, str]:
    """As `_exact_copies`, but empty where many cases are equal in `keys`, as that is then meant."""
    found = _exact_copies(keys, stamps, cases)
    return found if len(found) <= min(few(len(cases)), len(cases) // 10) else {}


def find_originals(cohorts: Sequence[Cohort], stamps: Stamps, cases: Sequence[str]) -> dict[str, str]:
    """As `_exact_copies` for the keys of `cohorts`, but for rounding and the order of rows."""
    found = _exact_copies([each.key for each in cohorts], stamps, cases)
    if len(distinct := [case for case in cases if case not in found]) < 2:
        return found
    rows = [each.rows_of(distinct) for each in cohorts]
    signatures = np.hstack([_signature(each)[at] for each, at in zip(cohorts, rows, strict=True)])
    counts = np.column_stack([each.rows[at] for each, at in zip(cohorts, rows, strict=True)])
    conditioning = [each.key for each in cohorts if each.field.role == "conditioning"]
    settings = np.unique(
        [str([*map(stamps[case].get, conditioning)]) for case in distinct], return_inverse=True
    )[1]
    for later, earlier in sorted(_close_pairs(signatures, settings), reverse=True):
        if (counts[later] == counts[earlier]).all():
            found[distinct[later]] = distinct[earlier]
    for case in cases:
        if case in found:
            found[case] = found.get(found[case], found[case])
    return found


def find_borrowed_values(cohort: Cohort, positions: str, stamps: Stamps) -> Iterator[CaseFinding]:
    """Results that are another case's to the last bit, on other points. Where that is common, it is meant."""
    first: dict[Stamp | None, str] = {}
    pairs = [
        (row, first.setdefault(stamps[case][cohort.key], case))
        for row, case in enumerate(cohort.cases)
        if cohort.key in stamps[case]
    ]
    pairs = [
        (row, other)
        for row, other in pairs
        if stamps[cohort.cases[row]][positions] != stamps[other][positions]
    ]
    meshes = Counter(stamps[case][positions] for case in cohort.cases if positions in stamps[case])
    for row, other in pairs if len(pairs) <= len(meshes) // 10 and len(pairs) <= few(len(cohort)) else ():
        fact = f"It has exactly the values of {quoted(other)}, on other points."
        yield cohort.finding(row, "mismatch", f"{fact} Was a file copied from one to the other?")


def _signature(cohort: Cohort) -> Floats:
    """Numbers that rounding and the order of rows hardly change. Slopes tell mirror images apart."""
    if cohort.field.domain is None:
        usual = np.median(np.abs(cohort.mean), axis=0) + 1e-3 * np.abs(cohort.mean).max(axis=0)
        # Conditioning is one number against the thousands of a field, and tells as much.
        return np.asarray(10 * np.arcsinh(cohort.mean / np.where(usual > 0, usual, 1)))
    spread = np.where(cohort.spread > 0, cohort.spread, 1)[:, None]
    shape = np.hstack([cohort.std, cohort.slopes.reshape(len(cohort), -1)]) / spread
    # Far from 0, a change of the mean by a spread still counts.
    level = np.arcsinh((cohort.mean - np.median(cohort.mean, axis=0)) / spread)
    return np.hstack([np.log(spread), level, shape])


def _close_pairs(signatures: Floats, settings: Indices) -> Iterator[tuple[int, int]]:
    """The later and the earlier row of pairs that are far closer to each other than to any third.

    In a dense sweep, neighbours are within the noise of each other too, but so are the next ones. There,
    only a copy has the very same conditioning, and so the same number in `settings`.
    """
    count, width = signatures.shape
    projected = signatures @ np.random.default_rng(0).normal(size=(width, _SEARCHED_DIMENSIONS))
    ranks = list(range(1, min(count, _NEIGHBOURS + 1) + 1))
    near = np.asarray(KDTree(projected).query(projected, ranks)[1])
    distances = np.column_stack([lengths(signatures - signatures[each]) for each in near.T])
    distances[near == np.arange(count)[:, None]] = np.inf
    order = distances.argsort(axis=1)
    near, distances = np.take_along_axis(near, order, 1), np.take_along_axis(distances, order, 1).clip(max=1)
    # The chance of a ratio of distances is that ratio to the power of the number of the sweep's parameters.
    ratios = distances[:, :-1] / distances[:, 1:].clip(min=1e-300)
    parameters = (
        np.clip(np.log(0.5) / np.log(np.median(ratios[:, 0]).clip(1e-9, 0.9)), 1, 2) if count >= 20 else 1
    )
    is_set_alike = settings[near] == settings[:, None]
    is_only_pair = (np.bincount(settings)[settings] == 2)[:, None] & is_set_alike[:, :-1] & (ratios < 0.1)
    is_edge = (distances[:, :-1] < _NOISE) & (is_only_pair | (ratios**parameters < _CHANCE / count))
    if count > len(ranks):
        # Nothing is known beyond the last neighbour, but no sweep is as fine as this.
        is_edge[:, -1] = distances[:, -2] < _REORDERING
    for row, edge in np.argwhere(is_edge).tolist():
        if (earliest := int(near[row, : edge + 1].min())) < row:
            yield row, earliest
