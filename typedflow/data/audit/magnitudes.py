"""Values on another scale than the case's conditioning and its other fields let one expect."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from typedflow.data import causes
from typedflow.data.audit.circumstances import Circumstances, Covariates
from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import Gap, Mask, centred, few, logarithm, stand_apart, trend
from typedflow.data.causes import shown_number, shown_vector
from typedflow.data.formats.protocol import Floats
from typedflow.schema.wording import quoted

# A second operating point at ten times the speed has a hundred times the pressure.
_LARGER = Gap(math.log(2), per_range=0.4, doubt=12, family=math.log(250))
# What goes with a parameter that may be near 0 has a long tail downwards.
_SMALLER = _LARGER._replace(per_range=0.7)
_FAMILY_OFF_TREND = math.log(30)
# One number for a case, such as its lift, may pass through 0.
_SMALLER_NUMBER = Gap(math.log(8), per_range=1.5, doubt=12, family=math.log(250))
# A run may be set up at any speed, so conditioning is only wrong by itself where no sweep would go.
_CONDITIONING = Gap(math.log(12), per_range=0.6, doubt=12, family=math.log(250))
_OFF_THE_SWEEP = Gap(0.1, per_range=0.5, doubt=1)
_FEWEST_FOR_SIGN = 8


class _Fit(NamedTuple):
    """Logarithms of magnitudes, less their median."""

    given: Floats
    parts: Covariates
    expected: Floats
    left: Floats
    odd: Mask

    @classmethod
    def of(cls, given: Floats, view: Covariates, smaller: Gap) -> Self:
        parts = trend(given, view)
        expected = sum(parts.values(), np.zeros(len(given)))
        left = centred(given - expected)
        gaps = (each._replace(family=_FAMILY_OFF_TREND) if parts else each for each in (_LARGER, smaller))
        # Without the cause, as at an angle of exactly 0, only a large value is surely wrong.
        is_unknown = np.isnan(expected)
        odd = np.where(is_unknown, stand_apart(given, _LARGER), stand_apart(left, *gaps))
        return cls(given, parts, np.nan_to_num(expected), np.where(is_unknown, given, left), odd)

    @property
    def is_own(self) -> Mask:
        """Whether a magnitude is farther out than its covariates predict. If not, those may be wrong."""
        return np.abs(self.given) > np.abs(self.expected)


def find_field_scales(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    given, inputs = centred(logarithm(cohort.spread)), around.inputs(cohort)
    # A long tail makes the spread large, and leaves most values as they are.
    is_tail = centred(logarithm(cohort.body)) < given - math.log(3)
    # The other results may share the mistake, so the inputs are asked alone too.
    for view in [inputs, inputs | around.results(cohort)][: 1 + cohort.field.is_target]:
        fit = _Fit.of(given, view, _SMALLER)
        odd = fit.odd & ~_follows_a_power(given, inputs) & ~(is_tail & (fit.left > 0))
        odd &= ~cohort.is_shared_out(cohort.spread)
        is_sure = [_is_inner(inputs[name]) if name in inputs else fit.is_own for name in fit.parts]
        for row in np.flatnonzero(odd & (fit.is_own | np.all(is_sure, axis=0))):
            yield cohort.finding(row, "scale", _scale_message(cohort, row, fit))
        for name in (each for each in fit.parts if around.cohorts[each[0]].field.role == "conditioning"):
            is_off = stand_apart(inputs[name], _OFF_THE_SWEEP, _OFF_THE_SWEEP)
            yield from _contradicted(cohort, around, name[0], odd & is_off & ~fit.is_own & _is_inner(given))


def find_output_scales(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """Odd magnitudes of an output that a case has once, such as its lift."""
    given = centred(logarithm(lengths(cohort.mean)))
    inputs = around.inputs(cohort) if _have_one_sign(cohort.mean) else {}
    fit = _Fit.of(given, inputs, _SMALLER_NUMBER)
    odd = fit.odd & fit.is_own & ((fit.left > 0) | _have_one_sign(cohort.mean[~fit.odd]))
    for row in np.flatnonzero(odd & ~around.explains(cohort, fit.odd)):
        yield cohort.finding(row, "scale", _scale_message(cohort, row, fit))


def find_conditioning_scales(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
    """Odd magnitudes of conditioning. Where the results go along with it, the run was set up so."""
    given = centred(logarithm(lengths(cohort.mean)))
    odd = stand_apart(given, _CONDITIONING, _CONDITIONING._replace(per_range=1.5))
    odd &= ((given > 0) | _have_one_sign(cohort.mean[~odd])) & ~around.explains(cohort, odd)
    for results in around.results(cohort).values():
        odd &= ~(centred(results) * given > 0.7 * given**2)
    for row in np.flatnonzero(odd):
        value, ratio = shown_vector(cohort.mean[row]), causes.as_multiple(math.exp(given[row]))
        cause = causes.of_conditioning(cohort.mean[row], cohort.mean[~odd])
        yield cohort.finding(row, "scale", f"It is {value}, {ratio} the usual one. {cause}")


def find_output_signs(cohort: Cohort, around: Circumstances) -> Iterator[CaseFinding]:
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
            where = cohort.in_channel(channel)
            others = f"{shown_number(values[~odd].min())} to {shown_number(values[~odd].max())}"
            fact = f"It is {shown_number(values[row])}{where}, and the others are {others}."
            if values[row]:
                yield cohort.finding(row, "sign", f"{fact} Is its sign flipped?")
            else:
                yield cohort.finding(row, "missing", f"{fact} Was it never computed?")


def are_beyond_sweeps(cohort: Cohort, odd: Mask, around: Circumstances) -> Mask:
    """Whether the `odd` cases are larger than another operating point would make them."""
    magnitudes = lengths(np.hstack([cohort.mean, cohort.std]))
    is_far = magnitudes > math.exp(_LARGER.family) * np.median(magnitudes[~odd])
    return is_far & ~around.explains(cohort, odd) & (cohort.field.role != "conditioning")


def _scale_message(cohort: Cohort, row: np.integer, fit: _Fit) -> str:
    ratio, usual = math.exp(fit.left[row]), "the usual one"
    if parts := [name for name, part in fit.parts.items() if np.isfinite(part[row])]:
        usual = "what is usual for its " + " and ".join(dict.fromkeys(quoted(key) for key, _ in parts))
    if cohort.field.domain is None:
        value = shown_vector(cohort.mean[row])
        return f"It is {value}, {causes.as_multiple(ratio)} {usual}. Is it in another unit?"
    level, usual_level = lengths(cohort.mean[row]), np.median(lengths(cohort.mean))
    # Another unit would scale the mean too.
    is_flat = ratio < 1 and level > 10 * cohort.spread[row] and 0.3 * usual_level < level < 3 * usual_level
    cause = (
        "It is nearly constant. Did the run end early?"
        if is_flat
        else causes.of_scale(ratio, cohort.field.width == 1)
    )
    return f"Its spread is {causes.as_multiple(ratio)} {usual}. {cause}"


def _contradicted(cohort: Cohort, around: Circumstances, key: str, odd: Mask) -> Iterator[CaseFinding]:
    for row in np.flatnonzero(odd):
        values = around.conditioning(cohort)[key]
        fact = (
            f"It is {shown_vector(values[row])}, far from the others', but {quoted(cohort.key)} is as usual."
        )
        yield CaseFinding(
            cohort.cases[row], key, "scale", f"{fact} {causes.of_conditioning(values[row], values[~odd])}"
        )


def _follows_a_power(scales: Floats, inputs: Covariates) -> Mask:
    """One fast run among many at one speed makes no trend, but its pressure goes with the square."""
    follows = np.zeros(len(scales), bool)
    for (_, count), cause in inputs.items():
        if not count and (is_off := stand_apart(cause, _OFF_THE_SWEEP, _OFF_THE_SWEEP)).any():
            for power in (1, 2, 3):
                follows |= is_off & (np.abs(scales - power * centred(cause)) < np.abs(scales) / 3)
    return follows


def _have_one_sign(values: Floats) -> bool:
    return bool(((values > 0).all(axis=0) | (values < 0).all(axis=0)).any())


def _is_inner(values: Floats) -> Mask:
    low, high = np.nanquantile(values, [0.08, 0.92])
    return np.asarray((low <= values) & (values <= high))
