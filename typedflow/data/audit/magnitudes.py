"""Values on another scale than the case's conditioning and its other fields let one expect."""

import math
from collections.abc import Iterator

import numpy as np

from typedflow.data.audit import causes
from typedflow.data.audit.causes import number
from typedflow.data.audit.circumstances import Causes, Circumstances
from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import Finding
from typedflow.data.audit.outliers import Gap, Mask, apart, centred, few, logarithm, trend
from typedflow.data.statistics.moments import Floats
from typedflow.schema.wording import quoted

# A second operating point at ten times the speed has a hundred times the pressure.
_LARGER = Gap(math.log(2), per_range=0.4, doubt=12, family=math.log(250))
# What goes with a parameter that may be near 0 has a long tail downwards.
_SMALLER = _LARGER._replace(per_range=0.7)
_FAMILY_OFF_TREND = math.log(30)
# One number for a case, such as its lift, may pass through 0.
_SMALLER_NUMBER = Gap(math.log(8), per_range=1.5, doubt=12, family=math.log(250))
# A run may be set up at any speed, so conditioning is only wrong by itself where no sweep would go.
_SETTING = Gap(math.log(12), per_range=0.6, doubt=12, family=math.log(250))
_OFF_THE_SWEEP = Gap(0.1, per_range=0.5, doubt=1)
_FEWEST_FOR_SIGN = 8


def scales(cohort: Cohort, around: Circumstances) -> Iterator[Finding]:
    is_field, inputs = cohort.field.domain is not None, around.inputs(cohort)
    magnitudes = cohort.spread if is_field else lengths(cohort.mean)
    given = centred(logarithm(magnitudes))
    larger, smaller = _LARGER, _SMALLER if is_field else _SMALLER_NUMBER
    if cohort.field.role == "conditioning":
        larger, smaller, inputs = _SETTING, _SETTING._replace(per_range=1.5), {}
    views = [inputs, inputs | around.results(cohort)] if cohort.field.is_target else [inputs]
    if not (is_field or _have_one_sign(cohort, np.zeros(len(cohort), bool))):
        views = [{}]
    # A long tail makes the spread large, and leaves most values as they are.
    is_peaked = (
        centred(logarithm(cohort.body)) < given - math.log(3) if is_field else np.zeros(len(cohort), bool)
    )
    for parts in (trend(given, each) for each in views):
        expected = sum(parts.values(), np.zeros(len(cohort)))
        left = centred(given - expected)
        gaps = [each._replace(family=_FAMILY_OFF_TREND) if parts else each for each in (larger, smaller)]
        odd = apart(left, *gaps) & ~_follows_a_power(given, inputs)
        if is_field:
            odd &= (left < 0) | ~is_peaked
        else:
            odd &= ((left > 0) | _have_one_sign(cohort, odd)) & ~around.explains(cohort, odd)
        # A trend may fail at its ends, and its cause may be what is wrong.
        is_own = np.abs(given) > np.abs(expected)
        is_own |= np.all([_is_inner(inputs[name]) if name in inputs else is_own for name in parts], axis=0)
        for row in np.flatnonzero(odd & is_own):
            yield cohort.finding(row, "scale", _scale_message(cohort, row, math.exp(left[row]), parts))
        # Without the cause, as at an angle of exactly 0, only a large value is surely wrong.
        for row in np.flatnonzero(np.isnan(expected) & apart(given, larger)):
            yield cohort.finding(row, "scale", _scale_message(cohort, row, math.exp(given[row]), {}))
        for name in parts.keys() & inputs.keys() if is_field else ():
            if around.cohorts[name[0]].field.role == "conditioning":
                off = odd & ~is_own & _is_inner(given) & apart(inputs[name], _OFF_THE_SWEEP, _OFF_THE_SWEEP)
                yield from _contradicted(cohort, around, name[0], off)


def numbers(cohort: Cohort, around: Circumstances) -> Iterator[Finding]:
    """A value of the whole case that is 0 or has the other sign, where the rest keep well away from 0."""
    for channel, values in enumerate(cohort.mean.T if len(cohort) >= _FEWEST_FOR_SIGN else ()):
        signed = values * np.sign(np.median(values))
        odd = signed <= 0
        matters = np.median(signed) > 1e-3 * np.median(lengths(cohort.mean))
        if not (matters and 0 < odd.sum() <= len(cohort) // 4):
            continue
        low, high = signed[~odd].min(), signed[~odd].max()
        is_far = low - signed[odd].max() > (0.8 if odd.sum() <= few(len(cohort)) else 2) * (high - low)
        for row in np.flatnonzero(odd & is_far & ~around.explains(cohort, odd)):
            where = f" in {cohort.channel(channel)}" * (cohort.field.width > 1)
            others = f"{number(values[~odd].min())} to {number(values[~odd].max())}"
            fact = f"It is {number(values[row])}{where}, and the others are {others}."
            if values[row]:
                yield cohort.finding(row, "sign", f"{fact} Is its sign flipped?")
            else:
                yield cohort.finding(row, "missing", f"{fact} Was it never computed?")


def are_beyond_sweeps(cohort: Cohort, odd: Mask, around: Circumstances) -> Mask:
    """Whether the `odd` cases are larger than another operating point would make them."""
    magnitudes = lengths(np.hstack([cohort.mean, cohort.std]))
    is_far = magnitudes > math.exp(_LARGER.family) * np.median(magnitudes[~odd])
    return is_far & ~around.explains(cohort, odd) & (cohort.field.role != "conditioning")


def _scale_message(cohort: Cohort, row: np.integer, ratio: float, parts: Causes) -> str:
    usual = "the usual one"
    if parts:
        usual = "what is usual for its " + " and ".join(dict.fromkeys(quoted(key) for key, _ in parts))
    if cohort.field.domain is None:
        value = ", ".join(map(number, cohort.mean[row]))
        return f"It is {value}, {causes.times(ratio)} {usual}. Is it in another unit?"
    level, usual_level = lengths(cohort.mean[row]), np.median(lengths(cohort.mean))
    # Another unit would scale the mean too.
    is_flat = ratio < 1 and level > 10 * cohort.spread[row] and 0.3 * usual_level < level < 3 * usual_level
    cause = "It is nearly constant. Did the run end early?" if is_flat else causes.of_scale(ratio)
    return f"Its spread is {causes.times(ratio)} {usual}. {cause}"


def _contradicted(cohort: Cohort, around: Circumstances, key: str, odd: Mask) -> Iterator[Finding]:
    for row in np.flatnonzero(odd):
        value = ", ".join(map(number, around.conditioning(cohort)[key][row]))
        fact = f"It is {value}, far from the others', but {quoted(cohort.key)} is as usual."
        yield Finding(cohort.cases[row], key, "scale", f"{fact} Is it in another unit, or mistyped?")


def _follows_a_power(scales: Floats, inputs: Causes) -> Mask:
    """One fast run among many at one speed makes no trend, but its pressure goes with the square."""
    follows = np.zeros(len(scales), bool)
    for (_, count), cause in inputs.items():
        if not count and (is_off := apart(cause, _OFF_THE_SWEEP, _OFF_THE_SWEEP)).any():
            for power in (1, 2, 3):
                follows |= is_off & (np.abs(scales - power * centred(cause)) < np.abs(scales) / 3)
    return follows


def _have_one_sign(cohort: Cohort, odd: Mask) -> bool:
    others = cohort.mean[~odd]
    return bool(((others > 0).all(axis=0) | (others < 0).all(axis=0)).any())


def _is_inner(values: Floats) -> Mask:
    low, high = np.nanquantile(values, [0.05, 0.95])
    return np.asarray((low <= values) & (values <= high))
