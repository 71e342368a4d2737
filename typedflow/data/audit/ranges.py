"""Held-out cases that a model could only reach by extrapolating."""

from collections.abc import Collection, Iterator

import numpy as np

from typedflow.data.audit.cohort import Cohort
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import FEWEST_CASES, logarithm
from typedflow.data.causes import shown_number
from typedflow.data.formats.protocol import Floats

# How often a case that is drawn like the training cases may count as outside their range.
_CHANCE = 3e-4
# As shares of the value itself. Where all training cases are nearly alike, their range is no measure.
_NOTABLE = 0.1
_NOTABLE_IN_SHAPE = 0.25


def find_out_of_range(
    cohort: Cohort, training: Collection[str], held_out: Collection[str]
) -> Iterator[CaseFinding]:
    """Held-out cases whose conditioning, or whose extent, lies well outside the training cases'."""
    is_trained, is_held = cohort.among(training), cohort.among(held_out)
    if is_trained.sum() < FEWEST_CASES:
        return
    is_shape = cohort.field.role == "position"
    columns = cohort.extents if is_shape else cohort.mean
    for channel, values in enumerate(columns.T):
        known = values[is_trained]
        margin = _margin(len(known))
        least = _NOTABLE * np.abs(known).max()
        if is_shape:
            least = max(_NOTABLE_IN_SHAPE * np.median(known), 1e-3 * columns[is_trained].max())
        is_out = _beyond(values, known) > max(margin * np.ptp(known), least)
        if (known > 0).all():
            # A sweep over decades thins out upwards.
            is_far = _beyond(logarithm(values), np.log(known)) > 0.7 * margin * np.ptp(np.log(known))
            is_out &= is_far | (values < known.min())
        for row in np.flatnonzero(is_out & is_held):
            where = cohort.in_channel(channel)
            fact = f"It {'measures' if is_shape else 'is'} {shown_number(values[row])}{where}"
            span_of_training = f"{shown_number(known.min())} to {shown_number(known.max())}"
            yield cohort.finding(row, "out-of-range", f"{fact}, and the training cases {span_of_training}.")


def _beyond(values: Floats, known: Floats) -> Floats:
    return np.asarray(np.maximum(known.min() - values, values - known.max()))


def _margin(cases: int) -> float:
    """As a share of the range. Of a random split, 2 in `cases` + 1 lie outside it, but not far."""
    of_even_draws = (2 / ((cases + 1) * _CHANCE)) ** (1 / (cases - 1)) - 1
    return float(max(of_even_draws, 0.25 + 1.6 / np.sqrt(cases)))
