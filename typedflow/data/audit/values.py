"""The checks of a field's values."""

import math
from collections.abc import Iterator

import numpy as np

from typedflow.data import causes
from typedflow.data.audit.circumstances import Circumstances
from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import Gap, centred, few, logarithm, stand_apart
from typedflow.data.audit.sketch import MEDIAN, SAMPLED_ROWS
from typedflow.data.audit.turns import Profile, Turn, turned_cases
from typedflow.data.causes import shown_number, shown_vector

_PEAK = Gap(math.log(2.5), per_range=0.8, doubt=4, family=math.log(10))
_LEVEL = Gap(1.0, per_range=0.6, doubt=4, family=math.asinh(15))
_REPEATS = Gap(0.06, per_range=1, doubt=0.6, family=0.12)
_ROUGHNESS = Gap(0.1, per_range=0.5, doubt=0.5, family=0.25)
_PATTERN = Gap(0.1, per_range=1.2, doubt=1.5)
_FEWEST_FOR_PATTERN = 10
# A few times the precision of float32.
_ROUNDING = 3e-7


def find_constants(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    is_flat = cohort.extents <= _ROUNDING * np.abs(cohort.mean)
    whole = np.all(is_flat, axis=1) & (cohort.rows > 1)
    # An input may well be the same all over in many cases.
    if not whole.all() and (cohort.field.is_target or whole.sum() <= few(len(cohort))):
        for row in np.flatnonzero(whole & ~around.explains(cohort, whole)):
            value = shown_vector(cohort.mean[row])
            cause = "Is it the initial state?" if cohort.field.is_target else "Was it never filled in?"
            yield cohort.finding(row, "constant", f"It is {value} everywhere. {cause}")
    for channel, flat in enumerate((is_flat & ~np.all(is_flat, axis=1, keepdims=True)).T):
        # In a plane flow, a channel is 0 in one export and rounding noise in the next.
        matters = np.median(cohort.std[:, channel]) > 1e-3 * np.median(cohort.spread)
        if matters and len(cohort) > 4 and flat.sum() <= few(len(cohort)):
            for row in np.flatnonzero(flat & ~around.explains(cohort, flat)):
                fact = (
                    f"Its {cohort.channel(channel)} is {shown_number(cohort.mean[row, channel])} everywhere."
                )
                yield cohort.finding(row, "constant", f"{fact} Was that part not exported?")


def find_blow_ups(cohort: Cohort, _: Circumstances) -> Iterator[CaseFinding]:
    middle, quantiles = cohort.quantiles[..., MEDIAN], cohort.quantiles
    reach = np.maximum(cohort.high - middle, middle - cohort.low)
    peaks, bodies = logarithm(reach.max(axis=1)), logarithm(cohort.body)
    # A field that is flat over most rows has only its peak to compare.
    is_flat = np.isnan(bodies)
    bodies[:] = 0 if is_flat.mean() > 0.1 else np.where(is_flat, np.median(bodies[~is_flat]), bodies)
    for row in np.flatnonzero(stand_apart(peaks - bodies, _PEAK) & (centred(peaks) > math.log(2))):
        channel = int(reach[row].argmax())
        extreme = max(
            cohort.low[row, channel],
            cohort.high[row, channel],
            key=lambda end: abs(end - middle[row, channel]),
        )
        where = cohort.in_channel(channel)
        most = " and ".join(shown_number(quantiles[row, channel, level]) for level in (2, -3))
        cause = "Are some points astray?" if cohort.field.role == "position" else "Did the run diverge there?"
        yield cohort.finding(
            row,
            "blow-up",
            f"It reaches {shown_number(extreme)}{where}, while most of it is between {most}. {cause}",
        )


def find_flipped_signs(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    return _turned(cohort, around, Profile.of(cohort))


def find_flipped_slopes(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """Values that are spread evenly about 0, as normals are, show their sign by where they are high."""
    return _turned(cohort, around, Profile.of(cohort).with_odd(cohort.relative_slopes))


def _turned(cohort: Cohort, around: Circumstances, profile: Profile) -> Iterator[CaseFinding]:
    for row, turn in turned_cases(cohort, around, profile, least=0.2).items():
        yield turn.finding(cohort, row)


def find_offsets(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    spread = np.maximum(cohort.spread, np.median(cohort.spread))
    for channel, means in enumerate(cohort.mean.T):
        odd = stand_apart(np.arcsinh(centred(means) / np.where(spread > 0, spread, np.nan)), _LEVEL, _LEVEL)
        odd &= ~cohort.is_shared_out(means)
        for row in np.flatnonzero(odd & ~around.explains(cohort, odd)):
            usual, where = np.median(means[~odd]), cohort.in_channel(channel)
            fact = f"Its mean{where} is {shown_number(means[row])}, and the usual one {shown_number(usual)}."
            yield cohort.finding(row, "offset", f"{fact} {causes.of_offset(means[row] - usual)}")


def find_filled_parts(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    # A field that dies away is nearly constant in all cases, though exactly so only in some.
    exactly, nearly = cohort.repeated.T
    # Of a few rows, two may be equal by symmetry.
    by_chance = 2 / cohort.rows
    odd = stand_apart(nearly - by_chance, _REPEATS) & (exactly > 0.08 + by_chance) & (exactly < 1)
    for row in np.flatnonzero(odd & ~around.explains(cohort, odd)):
        fact = f"{exactly[row]:.0%} of its rows have one and the same value."
        yield cohort.finding(row, "missing", f"{fact} Was a part left unwritten, or clipped?")


def find_rough_values(cohort: Cohort, _: Circumstances) -> Iterator[CaseFinding]:
    sampled = np.minimum(cohort.rows, SAMPLED_ROWS)
    # Fewer points lie farther apart, and tell less surely.
    coarseness = np.maximum(np.median(sampled) / sampled, 1) ** (1 / min(2, cohort.slopes.shape[2]))
    roughness = cohort.roughness.clip(max=1) / coarseness
    odd = stand_apart(roughness, _ROUGHNESS) & (centred(roughness) > 3 / np.sqrt(sampled))
    if odd.sum() > few(len(cohort)):
        odd &= cohort.roughness > min(0.75, 3 * np.nanmedian(roughness))
    for row in np.flatnonzero(odd):
        ratio = cohort.roughness[row] / max(np.nanmedian(cohort.roughness), 0.01)
        fact = f"Neighbouring points differ {ratio:.1f} times as much as in the others."
        yield cohort.finding(row, "mismatch", f"{fact} Are its rows in another order, or of another case?")


def find_misplaced_values(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """On a regular mesh, values in a wrong order may be smooth, but are high in the wrong places."""
    if len(cohort) < _FEWEST_FOR_PATTERN:
        return
    patterns = cohort.relative_slopes.reshape(len(cohort), -1)
    distances = lengths(patterns - np.median(patterns, axis=0))
    odd = stand_apart(distances, _PATTERN) & (distances > 4 / np.sqrt(cohort.rows))
    # Another shape has another pattern, but then other values too.
    shapes = Profile.of(cohort, from_zero=False).turned(np.arange(len(cohort)), Turn.none(cohort.field.width))
    unlikeness = lengths(shapes - np.median(shapes, axis=0))
    is_alike = unlikeness < 1.2 * unlikeness[~odd].max()
    for row in np.flatnonzero(odd & is_alike & ~around.explains(cohort, odd)):
        fact = "It has the usual values, but is high in other places than the others."
        yield cohort.finding(row, "mismatch", f"{fact} Are its rows in another order?")
