"""Judging the times of trajectories."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from typedflow.data.formats.protocol import Floats
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# Solvers print times with six digits, and some formats keep them as float32.
_PRINTED_DIGITS = 6
_FLOAT32_STEP = float(np.finfo(np.float32).eps)
_SAME_TIME = 1e-6
# As shares of a step: what counts as the same length, and what no rounding of the times excuses.
_SAME_LENGTH = 1e-3
_OTHER_LENGTH = 0.25
_DECLARE = 'If that is meant, write "uneven_steps: true" under "time", which gives a model the lengths.'


class Timeline(NamedTuple):
    times: Floats
    is_stated: bool = True
    """False where the steps are only counted."""


def checked_times(times: Floats, label: object) -> Floats:
    if not np.isfinite(times).all():
        raise DataError(
            f"{label}: a step has no time, as when a run stops while it writes. Remove that step."
        )
    if (np.diff(times) <= 0).any():
        raise DataError(
            f"{label}: its times do not increase: {_shown(times)}. Sort the steps, and keep each once."
        )
    return times


def step_at(times: Floats, wanted: float | str, label: object) -> int:
    """The step of a time, or of "last"."""
    if isinstance(wanted, str):
        return len(times) - 1
    step = int(np.abs(times - wanted).argmin())
    if abs(times[step] - wanted) > _SAME_TIME * abs(wanted):
        raise DataError(
            f'{label}: has no time {wanted:.8g}. Set "time" to "last", or to one of {_shown(times)}.'
        )
    return step


def shared_timeline(case: str, timelines: Mapping[str, Timeline]) -> Timeline:
    """That of a case, from those of its keys, which are paired step by step."""
    if not timelines:
        raise DataError(
            f'case {quoted(case)}: no field has steps. Under "dataset.fields", give each output "time: all", '
            '"{time}" in the name of its file, or "time" among its "axes".'
        )
    ordered = sorted(timelines.items(), key=lambda each: not each[1].is_stated)
    for (key, first), (other, second) in pairwise(ordered):
        slack = max(_slack(first.times), _slack(second.times))
        if len(first.times) != len(second.times) or (
            second.is_stated and not np.allclose(first.times, second.times, rtol=0, atol=slack)
        ):
            raise DataError(
                f"case {quoted(case)}: {quoted(key)} has the times {_shown(first.times)}, but "
                f"{quoted(other)} has {_shown(second.times)}. Give all fields the same steps."
            )
    return ordered[0][1]


def step_length(times: Floats) -> float | None:
    """The mean, or None for a single step."""
    return float(times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else None


def first_uneven_step(times: Floats) -> int | None:
    """The first step that is further from the next, or nearer to it, than most are."""
    if len(times) < 3:
        return None
    lengths = np.diff(times)
    odd = np.flatnonzero(np.abs(lengths - np.sort(lengths)[(len(lengths) - 1) // 2]) > _slack(times))
    if len(odd):
        return int(odd[0])
    # Printing hides a small change of the length, but that adds up along a run, as rounding does not.
    counts = np.arange(len(times))
    drift = np.abs(times - np.linspace(times[0], times[-1], len(times)))
    each_step = _SAME_LENGTH * lengths.mean() + _float32_rounding(times)
    excess = drift - _slack(times) - each_step * np.minimum(counts, counts[::-1])
    return int(excess.argmax()) if excess.max() > 0 else None


def step_alike(times: Floats, others: Floats) -> bool:
    """Whether two even trajectories have steps of one length."""
    first, second = step_length(times), step_length(others)
    if first is None or second is None:
        return True
    rounding = sum(_slack(each) / (len(each) - 1) for each in (times, others))
    return abs(first - second) <= max(rounding, _SAME_LENGTH * first)


def require_even(times: Mapping[str, Floats]) -> None:
    """Refuse steps that differ in length, within a case or from case to case."""
    usual = next((case for case, each in times.items() if len(each) > 1), None)
    # The cases of one file share their times.
    for case, each in {id(each): (case, each) for case, each in reversed([*times.items()])}.values():
        if (step := first_uneven_step(each)) is not None:
            raise DataError(
                f"case {quoted(case)}: its time steps are uneven, from {each[step]:.8g} to "
                f"{each[step + 1]:.8g} among {_shown(each)}. Add the steps that are missing. {_DECLARE}"
            )
        if usual is not None and not step_alike(times[usual], each):
            raise DataError(
                f"case {quoted(case)}: its time step is {step_length(each):.6g}, but that of {quoted(usual)} "
                f'is {step_length(times[usual]):.6g}. Name one kind under "dataset.exclude". {_DECLARE}'
            )


def _slack(times: Floats) -> float:
    """How far a time may be from its place."""
    length, rounding = step_length(times), _printed_rounding(times) + _float32_rounding(times)
    return rounding if length is None else min(max(_SAME_LENGTH * length, rounding), _OTHER_LENGTH * length)


def _printed_rounding(times: Floats) -> float:
    """A unit of the last digit, unless the times have more digits than are printed."""
    sizes = np.abs(times[times != 0])
    units = 10 ** (np.floor(np.log10(sizes)) + 1 - _PRINTED_DIGITS)
    are_printed = np.allclose((sizes / units).round() * units, sizes, rtol=_FLOAT32_STEP, atol=0)
    return float(units.max(initial=0)) * (1 + _SAME_LENGTH) * are_printed


def _float32_rounding(times: Floats) -> float:
    with np.errstate(over="ignore"):
        are_float32 = (times.astype(np.float32) == times).all()
    return _FLOAT32_STEP * float(np.abs(times).max(initial=0)) * bool(are_float32)


def _shown(times: Floats) -> str:
    shown = [f"{time:.8g}" for time in (times if len(times) <= 8 else [*times[:4], *times[-2:]])]
    return (
        ", ".join(shown)
        if len(times) <= 8
        else f"{', '.join(shown[:4])}, ..., {', '.join(shown[4:])} ({len(times)} steps)"
    )
