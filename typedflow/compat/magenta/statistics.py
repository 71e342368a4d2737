"""The names of Magenta's module `statistics`."""

import logging
from collections.abc import Callable, Iterable

from typedflow import Counter, Histogram, MergeStatisticsError, Statistic, merge_statistics

__all__ = [
    "Counter",
    "Histogram",
    "MergeStatisticsError",
    "Statistic",
    "log_statistics_list",
    "merge_statistics",
]


def log_statistics_list(
    stats_list: Iterable[Statistic], logger_fn: Callable[[str], object] | None = None
) -> None:
    """Log each statistic, in the order of their names.

    Args:
        stats_list: The statistics, which are not merged.
        logger_fn: Takes each one's text. By default that goes to the `typedflow` logger, at level INFO.

    >>> log_statistics_list([Counter("notes", 7), Counter("bars", 2)], print)
    bars: 2
    notes: 7
    """
    for statistic in sorted(stats_list, key=lambda statistic: statistic.name):
        (logger_fn or logging.getLogger("typedflow").info)(str(statistic))
