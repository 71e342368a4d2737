"""The names of Magenta's module `statistics`."""

from typedflow.compat.magenta import (
    Counter,
    Histogram,
    MergeStatisticsError,
    Statistic,
    log_statistics_list,
    merge_statistics,
)

__all__ = [
    "Counter",
    "Histogram",
    "MergeStatisticsError",
    "Statistic",
    "log_statistics_list",
    "merge_statistics",
]
