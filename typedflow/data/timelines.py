"""Judging the times of trajectories. A step here is always a time step."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from typedflow.data.formats.protocol import Floats
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.numbers import FLOAT32_EPSILON

# Solvers print times with six digits or more, or with some decimals, and some formats keep them as float32.
_PRINTED_DIGITS = range(6, 10)
_DECIMALS_OF_A_STEP = 100
_SAME_TIME = 1e-6
# As shares of a step: what counts as the same length, and what no rounding of the times excuses.
_SAME_LENGTH = 1e-3
_OTHER_LENGTH = 0.25
# Six digits of the times leave a step's length with far fewer.
_SAME_RECORDED_LENGTH = 5e-3
_DECLARE = 'If that is meant, write "uneven_steps: true" under "time", which gives a model the lengths.'


class Timeline(NamedTuple):
    times: Floats
    is_stated: bool = True
    """False where the steps are only counted."""
    skipped: int = 0
    """How many earlier steps the files have."""

    def between(self, since: float | None, until: float | None, label: object) -> "Timeline":
        if since is None and until is None:
            return self
        slack = _slack(self.times)
        start = 0 if since is None else int(self.times.searchsorted(since - slack))
        stop = None if until is None else int(self.times.searchsorted(until + slack, "right"))
        if not len(times := self.times[start:stop]):
            raise DataError(
                f'{label}: "since" and "until" leave none of its times {shown_times(self.times)}.'
            )
        return Timeline(times, self.is_stated, start)


class StepFault(NamedTuple):
    case: str
    step: int | None
    """The first that is uneven; None if the case's steps are even, but of another length than usual."""
    usual: str
    """The case whose steps have the usual length."""


def checked_times(times: Floats, label: object) -> Floats:
    if not np.isfinite(times).all():
        raise DataError(
            f"{label}: a step has no time, as when a run stops while it writes. Remove that step."
        )
    if (np.diff(times) <= 0).any():
        raise DataError(
            f"{label}: its times do not increase: {shown_times(times)}. Sort the steps, and keep each once."
        )
    return times


def nearest_step(times: Floats, wanted: float) -> int:
    return int(np.abs(times - wanted).argmin())


def is_same_time(time: float, wanted: float) -> bool:
    return bool(abs(time - wanted) <= _SAME_TIME * abs(wanted))


def step_at(times: Floats, wanted: float | str, label: object) -> int:
    """The step of a time, or of "last"."""
    if isinstance(wanted, str):
        return len(times) - 1
    if not is_same_time(times[step := nearest_step(times, wanted)], wanted):
        raise DataError(
            f'{label}: has no time {shown_time(wanted)}. Set "time" to "last", or to one of '
            f"{shown_times(times)}."
        )
    return step


def shared_timeline(case: str, timelines: Mapping[str, Timeline]) -> Timeline:
    """The timeline of a case. Those of its keys must agree, since they are paired step by step."""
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
                f"case {quoted(case)}: {quoted(key)} has the times {shown_times(first.times)}, but "
                f"{quoted(other)} has {shown_times(second.times)}. Give all fields the same steps, by "
                "`since` and `until` if need be."
            )
    return ordered[0][1]


def step_length(times: Floats) -> float | None:
    """The mean length of the steps, or None for a single one."""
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


def is_on_time(time: float, due: float, length: float) -> bool:
    """Whether `time` is `due`, as far as a printed time can tell, in a run with steps of that `length`."""
    printed = min(10.0 ** (1 - _PRINTED_DIGITS[0]) * abs(due), _OTHER_LENGTH * length)
    return abs(time - due) <= max(printed, length / _DECIMALS_OF_A_STEP)


def step_alike(times: Floats, others: Floats) -> bool:
    """Whether two even trajectories have steps of one length."""
    first, second = step_length(times), step_length(others)
    if first is None or second is None:
        return True
    rounding = sum(_slack(each) / (len(each) - 1) for each in (times, others))
    return abs(first - second) <= max(rounding, _SAME_LENGTH * first)


def is_same_length(first: float, second: float) -> bool:
    """Whether two lengths of steps agree, where the times behind them are no longer known."""
    return math.isclose(first, second, rel_tol=_SAME_RECORDED_LENGTH)


def step_faults(times: Mapping[str, Floats], training: Collection[str] = ()) -> Iterator[StepFault]:
    """The cases whose steps are uneven, and then those whose length is not the median of the `training`."""
    # The cases of one file share their times.
    distinct = {id(each): each for each in times.values()}
    uneven = {identity: first_uneven_step(each) for identity, each in distinct.items()}
    steps = {case: uneven[id(each)] for case, each in times.items() if len(each) > 1}
    yield from (StepFault(case, step, case) for case, step in steps.items() if step is not None)
    if even := [case for case, step in steps.items() if step is None]:
        judges = [case for case in even if case in training] or even
        usual = sorted(judges, key=lambda case: step_length(times[case]) or 0)[(len(judges) - 1) // 2]
        alike = {identity: step_alike(times[usual], each) for identity, each in distinct.items()}
        yield from (StepFault(case, None, usual) for case in even if not alike[id(times[case])])


def require_even(times: Mapping[str, Floats], training: Collection[str] = ()) -> None:
    """Refuse steps that differ in length, within a case or from case to case."""
    for case, step, usual in step_faults(times, training):
        each = times[case]
        if step is not None:
            raise DataError(
                f"case {quoted(case)}: its time steps are uneven, from {shown_time(each[step])} to "
                f"{shown_time(each[step + 1])} among {shown_times(each)}. Add the steps that are missing. "
                f"{_DECLARE}"
            )
        raise DataError(
            f"case {quoted(case)}: its time step is {step_length(each):.6g}, but that of {quoted(usual)} "
            f'is {step_length(times[usual]):.6g}. Name one kind under "dataset.exclude". {_DECLARE}'
        )


def _slack(times: Floats) -> float:
    """How far a time may be from its place."""
    length, rounding = step_length(times), _printed_rounding(times) + _float32_rounding(times)
    return rounding if length is None else min(max(_SAME_LENGTH * length, rounding), _OTHER_LENGTH * length)


def _printed_rounding(times: Floats) -> float:
    """The largest unit of a last digit, of the ways to print them that give just these times."""
    sizes, length = np.abs(times[times != 0]), step_length(times)
    places, noise = (
        10 ** np.floor(np.log10(sizes) + 1),
        FLOAT32_EPSILON if _float32_rounding(times) else 1e-13,
    )
    ways = [places / 10**digits for digits in _PRINTED_DIGITS]
    if length:
        ways.append(np.full(len(sizes), 10 ** np.floor(np.log10(length / _DECIMALS_OF_A_STEP))))
    fitting = (each for each in ways if np.allclose((sizes / each).round() * each, sizes, rtol=noise, atol=0))
    # What was printed may have been float32.
    return max((float((each + FLOAT32_EPSILON * sizes).max(initial=0)) for each in fitting), default=0)


def _float32_rounding(times: Floats) -> float:
    with np.errstate(over="ignore"):
        are_float32 = (times.astype(np.float32) == times).all()
    return FLOAT32_EPSILON * float(np.abs(times).max(initial=0)) * bool(are_float32)


def shown_time(time: float) -> str:
    """Without the noise of float32, and with every second of a date."""
    return f"{time:.{8 if abs(time) < 1e7 else 14}g}"


def shown_times(times: Floats) -> str:
    if len(times) <= 8:
        return ", ".join(map(shown_time, times))
    return f"{shown_times(times[:4])}, ..., {shown_times(times[-2:])} ({len(times)} steps)"
