"""Statistics that stages report about their calls."""

import bisect
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from typedflow.schema.errors import CheckError, InvalidStatisticsException, MergeStatisticsError
from typedflow.schema.wording import quoted


class Statistic(ABC):
    """A measurement that can be copied, merged and printed: write `_merge_from` and `_pretty_print`.

    Args:
        name: Statistics of one name are merged.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def _merge_from(self, other: Self) -> None: ...

    @abstractmethod
    def _pretty_print(self, name: str) -> str: ...

    def copy(self) -> Self:
        """A copy that can be changed without changing this statistic."""
        return copy.deepcopy(self)

    def merge_from(self, other: Self) -> None:
        """Add `other` to this statistic, in place.

        Raises:
            MergeStatisticsError: If the two differ in class or in name.
        """
        if type(other) is not type(self):
            kinds = f"{type(other).__name__} into the {type(self).__name__}"
            raise MergeStatisticsError(f"Cannot merge a {kinds} {quoted(self.name)}.")
        if other.name != self.name:
            raise MergeStatisticsError(
                f"Cannot merge {quoted(other.name)} into {quoted(self.name)}: the names differ."
            )
        self._merge_from(other)

    def __str__(self) -> str:
        return self._pretty_print(self.name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {' '.join(str(self).split())}>"


class Counter(Statistic):
    """A count, which `increment` raises and merging adds up.

    Args:
        name: What is counted.
        start_value: The count so far.

    >>> print(Counter("dropped", 2))
    dropped: 2
    """

    def __init__(self, name: str, start_value: int = 0) -> None:
        super().__init__(name)
        self.count = start_value

    def increment(self, inc: int = 1) -> None:
        """Add `inc` to the count."""
        self.count += inc

    def copy(self) -> Self:
        return copy.copy(self)

    def _merge_from(self, other: Self) -> None:
        self.count += other.count

    def _pretty_print(self, name: str) -> str:
        return f"{name}: {self.count}"


class Histogram(Statistic):
    """Counts by bucket. `counters` maps each bucket's inclusive lower bound to its count.

    Args:
        name: What is measured.
        buckets: The lower bounds. One more bucket takes all that lies below them.
        verbose_pretty_print: Whether empty buckets are printed too.

    >>> lengths = Histogram("lengths", [0, 10])
    >>> lengths.increment(12)
    >>> lengths.counters
    {-inf: 0, 0: 0, 10: 1}
    """

    def __init__(self, name: str, buckets: Iterable[float], verbose_pretty_print: bool = False) -> None:
        super().__init__(name)
        self.buckets = sorted({-math.inf, *buckets})
        self.counters = dict.fromkeys(self.buckets, 0)
        self.verbose_pretty_print = verbose_pretty_print

    def increment(self, value: float, inc: int = 1) -> None:
        """Add `inc` to the count of the bucket that `value` falls into. NaN is refused."""
        if math.isnan(value):
            raise CheckError(f"NaN falls into no bucket of the histogram {quoted(self.name)}.")
        self.counters[self.buckets[bisect.bisect_right(self.buckets, value) - 1]] += inc

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.buckets, twin.counters = list(self.buckets), dict(self.counters)
        return twin

    def _merge_from(self, other: Self) -> None:
        if other.buckets != self.buckets:
            raise MergeStatisticsError(
                f"Histogram buckets do not match. Expected {self.buckets}, got {other.buckets}"
            )
        for bound, count in other.counters.items():
            self.counters[bound] += count

    def _pretty_print(self, name: str) -> str:
        rows = [
            f"  [{lower},{upper}): {self.counters[lower]}"
            for lower, upper in zip(self.buckets, [*self.buckets[1:], math.inf], strict=True)
            if self.verbose_pretty_print or self.counters[lower]
        ]
        return "\n".join([f"{name}:", *rows])


class Timing(Statistic):
    """What `profile` reports of one stage.

    Args:
        name: The stage's path.
        seconds: The time that it took, with that of its own stages.
        items_in: How many items it was given.
        items_out: How many it gave.
    """

    def __init__(self, name: str, seconds: float = 0.0, items_in: int = 0, items_out: int = 0) -> None:
        super().__init__(name)
        self.seconds = seconds
        self.items_in = items_in
        self.items_out = items_out

    def _merge_from(self, other: Self) -> None:
        self.seconds += other.seconds
        self.items_in += other.items_in
        self.items_out += other.items_out

    def _pretty_print(self, name: str) -> str:
        return f"{name}: {self.seconds * 1000:.2f} ms, {self.items_in} in, {self.items_out} out"


def merge_statistics(stats_list: Iterable[Statistic]) -> list[Statistic]:
    """One statistic for each name, in order of first appearance.

    Args:
        stats_list: The statistics to merge, which stay as they are.

    >>> merge_statistics([Counter("kept", 1), Counter("kept", 2)])
    [<Counter kept: 3>]
    """
    by_name: dict[str, Statistic] = {}
    for statistic in stats_list:
        if statistic.name in by_name:
            by_name[statistic.name].merge_from(statistic)
        else:
            by_name[statistic.name] = statistic.copy()
    return list(by_name.values())


def require_statistics(stats: object, stage: str) -> list[Statistic]:
    if not isinstance(stats, Iterable) or isinstance(stats, str | bytes):
        raise InvalidStatisticsException(
            f"{stage} must report a list of statistics, not {type(stats).__name__}."
        )
    found = list(stats)
    for each in found:
        if not isinstance(each, Statistic):
            raise InvalidStatisticsException(
                f"{stage} reported a {type(each).__name__}, which is no Statistic."
            )
    return found


def prefixed(stats: Iterable[Statistic], prefix: str) -> list[Statistic]:
    copies = [statistic.copy() for statistic in stats]
    for each in copies:
        each.name = f"{prefix}_{each.name}"
    return copies
