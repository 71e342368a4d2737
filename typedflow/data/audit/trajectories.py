"""The checks of trajectories: their times, the course of their values, and the time steps that they share."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from typedflow.data.audit.course import Course, KeyCourse
from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import FEWEST_CASES, Gap, Mask, logarithm, stand_apart
from typedflow.data.causes import shown_number
from typedflow.data.config.structure import TimeConfig
from typedflow.data.formats.protocol import Floats
from typedflow.data.overlaps import Overlap, overlaps
from typedflow.data.splits import Splits, held_out_cases
from typedflow.data.timelines import step_faults, step_length
from typedflow.data.windows import span
from typedflow.schema.wording import counted, quoted

Courses = Mapping[str, Course]

_PEAK = Gap(math.log(8), per_range=0.5, doubt=4)
# How many times more than the usual case one must have grown, to be no case in another unit.
_GROWTH = 5
# Where no other case shows what is usual, a peak must be so many times what came before it.
_SOARING = 1e3
_NEAR_THE_USUAL = 30
# As a share of the greatest change so far. A run that has converged last changed by less.
_ABRUPT = 1e-3
_ROUNDING = 1e-6
_FEWEST_SHARED = 4
_DECLARE = 'If that is meant, write "uneven_steps: true" under "time".'


def find_time_faults(courses: Courses, time: TimeConfig, training: Collection[str]) -> Iterator[CaseFinding]:
    """Too few or uneven time steps, which `open_dataset` would refuse."""
    judged = {}
    for case, course in courses.items():
        if len(course.times) < span(time):
            fact = f"It has {counted(len(course.times), 'step')}, but a window spans {span(time)}."
            yield CaseFinding(case, None, "too-short", f"{fact} Did the run crash, or is it still going?")
        elif not time.uneven_steps:
            judged[case] = course.times
    for case, step, usual in step_faults(judged, training):
        if step is not None:
            yield CaseFinding(case, None, "time-steps", _uneven(courses[case], step), step)
        else:
            own, other = (step_length(judged[each]) for each in (case, usual))
            fact = f"Its time step is {own:.6g}, and the usual one {other:.6g}."
            yield CaseFinding(case, None, "time-steps", f"{fact} {_DECLARE}")


def _uneven(course: Course, step: int) -> str:
    lengths = np.diff(course.times)
    usual = np.quantile(lengths, 0.5, method="lower")
    multiples = lengths / usual
    if np.allclose(multiples, multiples.round(), atol=0.05) and multiples.min() > 0.5:
        absent = int((multiples.round() - 1).sum())
        fact = f"It lacks {counted(absent, 'step')}, the first after {course.when(step)}."
        return f"{fact} Were files lost, or never written?"
    fact = f"After {course.when(step)} comes a step of {lengths[step]:.6g}, among steps of {usual:.6g}."
    return f"{fact} {_DECLARE}"


def find_diverging_runs(courses: Courses, key: str, is_uneven: bool) -> Iterator[CaseFinding]:
    """`is_uneven` says that the key's scale differs from case to case."""
    reaches = {case: each.traces[key].reach for case, each in courses.items() if key in each.traces}
    reaches = {case: reach for case, reach in reaches.items() if reach.any()}
    if not reaches:
        return
    peaks = np.array([reach.max() for reach in reaches.values()])
    growths = peaks / [reach[reach > 0][0] for reach in reaches.values()]
    is_apart = (
        stand_apart(logarithm(peaks), _PEAK) & (growths > _GROWTH * np.median(growths)) & (not is_uneven)
    )
    is_usual = (peaks < _NEAR_THE_USUAL * np.median(peaks)) & (peaks > np.median(peaks) / _NEAR_THE_USUAL)
    is_usual &= is_usual.sum() >= FEWEST_CASES
    for row, (case, reach) in enumerate(reaches.items()):
        if is_apart[row] or (not is_usual[row] and _soars(reach)):
            step, course = _takeoff(reach), courses[case]
            magnitudes = course.traces[key].magnitude
            fact = (
                f"It blows up at {course.when(step)}: it is at most {shown_number(magnitudes[:step].max())} "
                f"before, and reaches {shown_number(magnitudes.max())}."
            )
            yield CaseFinding(case, key, "blow-up", f"{fact} Did the run diverge?", step)


def _soars(reach: Floats) -> bool:
    """An instability that grows from noise levels off, and then stays near its peak."""
    before = reach[: reach.argmax()]
    if len(before := before[before > 0]) < 2:
        return False
    is_brief = 4 * np.count_nonzero(reach > reach.max() / 10) <= len(reach)
    return bool(is_brief and reach.max() > _SOARING * np.quantile(before, 0.25))


def _takeoff(reach: Floats) -> int:
    """The first step of the rise to the peak that is well above the steps before that rise."""
    start = int(np.argmax(reach > reach.max() / 10))
    while start > 1 and reach[start - 1] > 1.2 * reach[start - 2] > 0:
        start -= 1
    return max(1, int(np.argmax(reach > min(2 * reach[: max(start, 1)].max(), 0.99 * reach.max()))))


class _Stall(NamedTuple):
    form: Literal["never moves", "blank", "frozen", "repeated"]
    steps: range


def find_stalls(courses: Courses, outputs: list[str]) -> Iterator[CaseFinding]:
    """Where most cases stop alike, that is how they end; but no sound run repeats a step and goes on."""
    found = {
        (case, key): stall
        for case, course in courses.items()
        for key in outputs
        if key in course.traces and (stall := _first_stall(course.traces[key]))
    }
    counts = Counter((key, stall.form) for (_, key), stall in found.items())
    for (case, key), (form, steps) in found.items():
        course, count = courses[case], counts[key, form]
        is_meant = form != "repeated" and 2 * count > len(courses) and count > 1
        if form == "never moves":
            is_meant = 2 * count > len(courses) and bool((course.digests != course.digests[0]).any())
        if is_meant:
            continue
        first, more = (
            course.when(steps[0]),
            f" and the {counted(len(steps) - 1, 'step')} after it" * (len(steps) > 1),
        )
        message = {
            "never moves": f"It is the same in all {len(course.times)} steps. Is one step read for all?",
            "blank": f"It is 0 everywhere at {first}{more}. Was that never written?",
            "frozen": f"It stops changing at {first}, all at once. Did the run stall, or was it padded?",
            "repeated": f"It is as in the step before at {first}{more}. Did a restart write it twice?",
        }[form]
        yield CaseFinding(case, key, "missing" if form == "blank" else "frozen", message, steps[0])


def _first_stall(trace: KeyCourse) -> _Stall | None:
    change, count = trace.change, len(trace.change)
    if not change.any():
        return _Stall("never moves", range(count)) if count > 1 else None
    is_abrupt = (change > _ABRUPT * np.maximum.accumulate(change)) & (change > _ROUNDING * trace.magnitude)
    for steps in _stretches(trace.magnitude == 0) if trace.spread.any() else ():
        if (start := steps.start) > 1 and is_abrupt[start] and change[start] > 2 * change[start - 1]:
            return _Stall("blank", steps)
    for steps in _stretches(change == 0, start=1):
        # A field may rest at one value, as before a source is switched on or once all has melted.
        if not trace.spread[steps.start] and (trace.spread.any() or steps.start == 1):
            continue
        has_moved = is_abrupt[steps.start - 1] or steps == range(1, 2)
        if steps.stop < count and has_moved and is_abrupt[steps.stop]:
            return _Stall("repeated", steps)
        # Steps that lie far apart may reach a steady state in one.
        if steps.stop == count and has_moved and np.count_nonzero(change) > 1:
            return _Stall("frozen", steps)
    return None


def _stretches(mask: Mask, start: int = 0) -> Iterator[range]:
    ends = np.flatnonzero(np.diff(mask[start:], prepend=False, append=False)) + start
    return (range(first, stop) for first, stop in ends.reshape(-1, 2).tolist())


def find_overlaps(
    courses: Courses, time: TimeConfig, splits: Splits, may_overlap: bool
) -> Iterator[tuple[CaseFinding, Overlap]]:
    """Held-out cases that share a window with another split. A start that most cases share is meant."""
    split_of = held_out_cases(splits)
    for each in overlaps({case: course.digests for case, course in courses.items()}, splits, may_overlap):
        is_rare = each.sharers <= max(2, len(courses) // 2)
        if len(each.steps) >= span(time) and (
            each.is_piece or (is_rare and len(each.steps) >= _FEWEST_SHARED)
        ):
            fact = (
                f"Its steps {each.steps[0]} to {each.steps[-1]} are the steps {each.other_steps[0]} to "
                f"{each.other_steps[-1]} of {quoted(each.other)}. That is in "
                f"{quoted(split_of.get(each.other, 'train'))}, and this in {quoted(split_of[each.case])}."
            )
            yield CaseFinding(each.case, None, "overlap", fact, each.steps[0]), each
