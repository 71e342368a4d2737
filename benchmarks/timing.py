"""Timing contenders in turn, so that a busy machine slows all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

Job = Callable[[], object]
Clock = Callable[[], float]


def medians(
    jobs: Mapping[str, Job], rounds: int = 31, slice_seconds: float = 0.01, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """Seconds for one call of each job. In each round, every job runs for about `slice_seconds`."""
    repeats = {}
    for name, job in jobs.items():
        job()
        repeats[name] = max(1, int(slice_seconds / min(time_of(job, 1) for _ in range(3))))
    return in_turn({name: partial(time_of, job, repeats[name], clock) for name, job in jobs.items()}, rounds)


def in_turn(measures: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of what each measure returns."""
    results = [{name: measure() for name, measure in measures.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in results) for name in measures}


def time_of(job: Job, repeats: int, clock: Clock = time.perf_counter) -> float:
    started = clock()
    for _ in range(repeats):
        job()
    return (clock() - started) / repeats


def report(work: str, times: Mapping[str, float], subject: str = "typedflow") -> None:
    """Print the subject's time as a ratio to each of the others."""
    print(f"{work}: {subject} {_duration(times[subject])}")
    for name, seconds in times.items():
        if name != subject:
            ratio = times[subject] / seconds
            compared = f"{ratio:.2f} times" if ratio > 0.1 else f"1/{1 / ratio:.0f} of"
            print(f"    {compared} {name} ({_duration(seconds)})", flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"
